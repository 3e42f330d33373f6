//! The score vectors of a block's rows, laid out for filtering.

use super::score::Score;

/// Rows are filtered this many at a time, one to each bit of a word.
pub const GROUP: usize = 64;

/// Whole vectors by row, and their prefixes by column. Most rows lose on the prefixes alone.
#[derive(Default)]
pub struct ScoreTable {
    rows: usize,
    width: usize,
    scores: Vec<Score>,
    /// For each group of rows, a column for each position in the vector.
    prefixes: Vec<[i32; GROUP]>,
}

impl ScoreTable {
    /// Rows whose every value is missing.
    pub fn new(rows: usize, width: usize) -> ScoreTable {
        ScoreTable {
            rows,
            width,
            scores: vec![Score::MISSING; rows * width],
            prefixes: vec![[Score::MISSING.prefix(); GROUP]; rows.div_ceil(GROUP) * width],
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Leaves out the rows from `rows` on.
    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
    }

    /// Stores one score.
    #[inline(always)]
    pub fn set(&mut self, row: usize, position: usize, score: Score) {
        self.scores[row * self.width + position] = score;
        self.prefixes[row / GROUP * self.width + position][row % GROUP] = score.prefix();
    }

    /// The scores of a row.
    #[inline(always)]
    pub fn vector(&self, row: usize) -> &[Score] {
        &self.scores[row * self.width..][..self.width]
    }

    /// The prefix columns of the rows from `group * GROUP` on.
    #[inline(always)]
    pub fn group(&self, group: usize) -> &[[i32; GROUP]] {
        &self.prefixes[group * self.width..][..self.width]
    }
}
