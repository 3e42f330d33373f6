//! The filter of one key among many: a short list, and an index only once the key has grown.

use std::sync::Arc;

use smallvec::SmallVec;

use super::growing_skyband::Admission;
use super::local_filter::LocalFilter;
use crate::kernel::plan::Reach;
use crate::model::{GROUP, Score, ScoreTable, Shape};

/// The most rows in the list.
const PIVOTS: usize = 16;
/// After this many rows have passed the list, the key gets an exact filter behind it.
const LARGE_KEY: u32 = 48;

/// Says of each row of a key whether those before it put it out of reach.
#[derive(Default)]
pub struct KeyFilter {
    /// For some rows that passed, the prefix of each dimension's first score.
    pivots: SmallVec<[i32; 10]>,
    passed: u32,
    exact: Option<Box<LocalFilter>>,
}

impl KeyFilter {
    /// The size of the list.
    pub fn len(&self) -> usize {
        self.pivots.len()
    }

    /// Offers a row of `table`. `vector` is room for its scores.
    #[inline]
    pub fn offer(
        &mut self,
        shape: &Arc<Shape>,
        reach: Reach,
        table: &ScoreTable,
        row: usize,
        vector: &mut Vec<Score>,
    ) -> Admission {
        let (columns, width) =
            (&table.prefixes()[row / GROUP * shape.width()..], shape.dimensions().len());
        let prefixes: SmallVec<[i32; 8]> =
            shape.dimensions().iter().map(|span| columns[span.start][row % GROUP]).collect();
        let beats =
            |a: &[i32], b: &[i32]| a.iter().zip(b).fold(true, |beats, (a, b)| beats & (a < b));
        let k = if let Reach::Skyband(k) = reach { k as usize } else { usize::MAX };
        if self.pivots.chunks_exact(width).filter(|pivot| beats(pivot, &prefixes)).count() >= k {
            return Admission::Lost;
        }
        self.passed = self.passed.saturating_add(1);
        let admission = match self.passed > LARGE_KEY {
            true => self
                .exact
                .get_or_insert_with(|| Box::new(LocalFilter::new(shape.clone(), reach)))
                .offer_row(table, row, vector),
            false => Admission::Kept,
        };
        if admission == Admission::Kept {
            for start in (0..self.pivots.len()).step_by(width).rev() {
                if k == 1 && beats(&prefixes, &self.pivots[start..]) {
                    self.pivots.drain(start..start + width);
                }
            }
            if self.pivots.len() == PIVOTS * width {
                self.pivots.drain(..width);
            }
            self.pivots.extend_from_slice(&prefixes);
        }
        admission
    }
}
