//! Drops rows that can never be in a result, with or without a window.

use std::ops::Range;
use std::sync::Arc;

use super::growing_skyband::{Admission, GrowingSkyband};
use crate::kernel::plan::Reach;
use crate::model::{Score, ScoreTable, Shape, Tick};

/// Below this many rows, filtering a window's segment costs more than it saves.
pub const MIN_SEGMENT: usize = 48;

/// Says of each row whether those offered before it put it out of reach.
pub struct LocalFilter {
    /// One band, or one skyline for each layer, whose members lie in that layer or deeper.
    levels: Vec<GrowingSkyband>,
    shape: Arc<Shape>,
    depth: usize,
}

/// When a row is live.
#[derive(Clone, Copy, Debug)]
pub struct Life {
    /// The caller's name for the row.
    pub row: u32,
    /// The first tick at which it is live.
    pub joins: Tick,
    /// The first tick at which it no longer is.
    pub expires: Tick,
}

impl LocalFilter {
    /// An empty filter.
    pub fn new(shape: Arc<Shape>, reach: Reach) -> LocalFilter {
        let (first, depth) = match reach {
            Reach::Skyband(k) => (GrowingSkyband::new(shape.clone(), k), 1),
            Reach::Likely(k, threshold) => {
                (GrowingSkyband::weighted(shape.clone(), k, threshold), 1)
            }
            Reach::Layers(depth) => (GrowingSkyband::new(shape.clone(), 1), depth as usize),
        };
        LocalFilter { levels: vec![first], shape, depth }
    }

    /// Forgets every row.
    pub fn clear(&mut self) {
        self.levels.iter_mut().for_each(GrowingSkyband::clear);
    }

    /// Offers a row of `table`. `vector` is room for its scores.
    #[inline]
    pub fn offer_row(
        &mut self,
        table: &ScoreTable,
        row: usize,
        vector: &mut Vec<Score>,
    ) -> Admission {
        self.offer(table.vector(row, vector), table.probability(row))
    }

    /// Offers one row, which is true with this `probability`.
    #[inline]
    pub fn offer(&mut self, vector: &[Score], probability: f64) -> Admission {
        if self.depth == 1 {
            return self.levels[0].offer(vector, probability);
        }
        if self.levels.get_mut(self.depth - 1).is_some_and(|deepest| deepest.beats(vector)) {
            return Admission::Lost;
        }
        for level in 0..self.depth {
            if level == self.levels.len() {
                self.levels.push(GrowingSkyband::new(self.shape.clone(), 1));
            }
            if self.levels[level].offer(vector, probability) != Admission::Lost {
                return Admission::Kept;
            }
        }
        Admission::Lost
    }

    /// As [`GrowingSkyband::filter`].
    pub fn filter<const BACKWARD: bool>(
        &mut self,
        table: &ScoreTable,
        mut rows: Range<usize>,
        may_step_aside: bool,
        mut keep: impl FnMut(usize, Admission),
    ) {
        if self.depth == 1 {
            return self.levels[0].filter::<BACKWARD>(table, rows, may_step_aside, keep);
        }
        let mut vector = Vec::new();
        while let Some(row) = if BACKWARD { rows.next_back() } else { rows.next() } {
            if self.offer_row(table, row, &mut vector) != Admission::Lost {
                keep(row, Admission::Kept);
            }
        }
    }

    /// As [`Self::filter_window`], for all rows of a table, if they join and expire in their order.
    pub fn filter_ordered_window(
        &mut self,
        table: &ScoreTable,
        life: impl Fn(usize) -> (Tick, Tick),
        keep: &mut [bool],
    ) {
        for Range { start, end } in segments(table.rows(), life) {
            if end - start < MIN_SEGMENT {
                keep[start..end].fill(true);
            } else {
                self.clear();
                self.filter::<false>(table, start..end, false, |row, _| keep[row] = true);
                self.clear();
                self.filter::<true>(table, start..end, false, |row, _| keep[row] = true);
            }
        }
    }

    /// Marks in `keep` the rows of a window that may ever be in its result.
    ///
    /// The rows are cut into segments that are all live together at some instant. A row is dropped
    /// if those that joined before it beat it until that instant, and those that expire after it
    /// beat it from then on.
    pub fn filter_window(&mut self, table: &ScoreTable, lives: &mut [Life], keep: &mut [bool]) {
        lives.sort_by_key(|life| life.joins);
        let (mut rest, mut vector) = (lives, Vec::new());
        while !rest.is_empty() {
            let mut first_expiry = Tick::MAX;
            let together = rest.iter().take_while(|life| {
                first_expiry = first_expiry.min(life.expires);
                life.joins < first_expiry
            });
            let length = together.count().max(1);
            let segment;
            (segment, rest) = rest.split_at_mut(length);
            if length < MIN_SEGMENT {
                segment.iter().for_each(|life| keep[life.row as usize] = true);
                continue;
            }
            let mut pass = |lives: &mut dyn Iterator<Item = &Life>| {
                self.clear();
                for life in lives {
                    let row = life.row as usize;
                    keep[row] |= self.offer_row(table, row, &mut vector) != Admission::Lost;
                }
            };
            pass(&mut segment.iter());
            segment.sort_by_key(|life| life.expires);
            pass(&mut segment.iter().rev());
        }
    }
}

/// Cuts so many `rows`, which join and expire in their order, into runs that are all live together at some instant.
pub fn segments(
    rows: usize,
    life: impl Fn(usize) -> (Tick, Tick),
) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = Some(end).filter(|&start| start < rows)?;
        let is_together = |row: &usize| life(*row).0 < life(start).1;
        end = if is_together(&(rows - 1)) {
            rows
        } else {
            start + (start..).take_while(is_together).count().max(1)
        };
        Some(start..end)
    })
}
