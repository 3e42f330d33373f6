//! The scores of a batch's rows, by column.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::column::gather;
use super::score::Score;

/// Rows are filtered this many at a time, one to each bit of a word.
pub const GROUP: usize = 64;

/// One of a preference's few classes; 0 is best.
pub type Class = u16;

/// The scores under one preference, in the narrowest form that holds them. Lower is better.
pub enum ScoreColumn {
    /// For a preference with few classes.
    Classes(Vec<Class>),
    /// NaN is missing.
    Floats(Vec<f64>),
    /// For all else.
    Exact(Vec<Score>),
}

impl ScoreColumn {
    /// The score of a row.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Score {
        match self {
            ScoreColumn::Classes(classes) => Score::lowest(classes[row]),
            ScoreColumn::Floats(floats) => Score::lowest(floats[row]),
            ScoreColumn::Exact(scores) => scores[row],
        }
    }
}

/// Most rows lose on the prefixes of their scores, and never have their vector put together.
pub struct ScoreTable {
    rows: usize,
    columns: Vec<ScoreColumn>,
    /// For each position in a vector, its column.
    layout: Vec<usize>,
    /// For each group of rows, the prefixes at each position.
    prefixes: OnceCell<Vec<[i32; GROUP]>>,
    /// Empty where all rows are certain.
    probabilities: Vec<f64>,
}

impl ScoreTable {
    /// The first `rows` of `columns`, which fill the positions of a vector as `layout` says.
    pub fn new(rows: usize, columns: Vec<ScoreColumn>, layout: Vec<usize>) -> ScoreTable {
        ScoreTable { rows, columns, layout, prefixes: OnceCell::new(), probabilities: Vec::new() }
    }

    /// The same, where each row is true with one of these `probabilities`.
    pub fn with_probabilities(self, probabilities: Vec<f64>) -> ScoreTable {
        ScoreTable { probabilities, ..self }
    }

    /// The probability that a row is true.
    #[inline]
    pub fn probability(&self, row: usize) -> f64 {
        self.probabilities.get(row).copied().unwrap_or(1.0)
    }

    /// A table of whole vectors.
    pub fn from_vectors(vectors: &[impl AsRef<[Score]>], width: usize) -> ScoreTable {
        let is_even = vectors.iter().all(|vector| vector.as_ref().len() == width);
        assert!(is_even, "every item needs the same number of scores");
        let column = |position: usize| {
            ScoreColumn::Exact(vectors.iter().map(|vector| vector.as_ref()[position]).collect())
        };
        ScoreTable::new(vectors.len(), (0..width).map(column).collect(), (0..width).collect())
    }

    /// A table of these `rows`, in which `own` may give another column in the place of each.
    pub fn gather(&self, rows: &[u32], own: impl Fn(usize) -> Option<Vec<Score>>) -> ScoreTable {
        let column = |(position, column): (usize, &ScoreColumn)| match (own(position), column) {
            (Some(scores), _) => ScoreColumn::Exact(scores),
            (_, ScoreColumn::Classes(classes)) => ScoreColumn::Classes(gather(classes, rows)),
            (_, ScoreColumn::Floats(floats)) => ScoreColumn::Floats(gather(floats, rows)),
            (_, ScoreColumn::Exact(scores)) => ScoreColumn::Exact(gather(scores, rows)),
        };
        ScoreTable::new(
            rows.len(),
            self.columns.iter().enumerate().map(column).collect(),
            self.layout.clone(),
        )
        .with_probabilities(gather(&self.probabilities, rows))
    }

    /// The scores under one preference.
    pub fn column(&self, preference: usize) -> &ScoreColumn {
        &self.columns[preference]
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The scores of a row, put into `vector`.
    #[inline(always)]
    pub fn vector<'a>(&self, row: usize, vector: &'a mut Vec<Score>) -> &'a [Score] {
        vector.clear();
        vector.extend(self.layout.iter().map(|&column| self.columns[column].get(row)));
        vector
    }

    /// The columns of a table whose scores are all classes.
    pub fn classes(&self) -> impl Iterator<Item = Cow<'_, [Class]>> {
        self.columns.iter().map(|column| match column {
            ScoreColumn::Classes(classes) => classes[..self.rows].into(),
            other => (0..self.rows).map(|row| other.get(row).coarse() as Class).collect(),
        })
    }

    /// For each [`GROUP`] of rows in turn, the prefixes at each position of the vector.
    pub fn prefixes(&self) -> &[[i32; GROUP]] {
        self.prefixes.get_or_init(|| {
            let width = self.layout.len();
            let mut all = vec![[i32::MAX; GROUP]; self.rows.div_ceil(GROUP) * width];
            for (index, prefixes) in all.iter_mut().enumerate() {
                let rows = index / width * GROUP..self.rows;
                match &self.columns[self.layout[index % width]] {
                    ScoreColumn::Floats(floats) => (prefixes.iter_mut().zip(&floats[rows]))
                        .for_each(|(prefix, &float)| *prefix = Score::lowest(float).prefix()),
                    other => (prefixes.iter_mut().zip(rows))
                        .for_each(|(prefix, row)| *prefix = other.get(row).prefix()),
                }
            }
            all
        })
    }
}
