//! The k-skyband of a stream that only grows, for any scores.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::pivot_filter::PivotFilter;
use crate::kernel::index::Index;
use crate::kernel::vectors::{PointId, Vectors, slot};
use crate::model::{GROUP, Score, ScoreTable, Shape};

/// After this many losses that it did not stop, the pivots learns from only a few of them.
const EAGER_LOSSES: u32 = 2048;

/// The distinct vectors that have fewer than `k` dominators so far.
pub struct GrowingSkyband {
    k: u32,
    vectors: Vectors,
    index: Index,
    counters: Vec<Counter>,
    pivots: Option<Box<PivotFilter>>,
    losses: u32,
    beaten: Vec<PointId>,
}

#[derive(Clone, Copy, Default)]
struct Counter {
    rows: u32,
    dominators: u32,
}

/// What became of an offered row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It has `k` dominators.
    Lost,
    /// It is in the band, behind `k` equal rows that already decide all that it could.
    Duplicate,
    /// It is in the band.
    Kept,
}

impl GrowingSkyband {
    /// An empty band; `k` is 1 for a skyline.
    pub fn new(shape: Arc<Shape>, k: u32) -> GrowingSkyband {
        GrowingSkyband {
            k,
            vectors: Vectors::new(shape),
            index: Index::default(),
            counters: Vec::new(),
            pivots: None,
            losses: 0,
            beaten: Vec::new(),
        }
    }

    /// The number of distinct vectors in the band.
    #[cfg(feature = "internals")]
    pub fn points(&self) -> usize {
        self.index.len()
    }

    /// Forgets every row.
    pub fn clear(&mut self) {
        self.vectors.clear();
        self.losses = 0;
        self.index = Index::default();
        self.pivots.iter_mut().for_each(|pivots| pivots.clear());
    }

    /// Offers the rows of `table` in turn, and visits those that do not lose.
    pub fn filter(&mut self, table: &ScoreTable, mut keep: impl FnMut(usize, Admission)) {
        let (mut from, mut vector) = (0, Vec::new());
        while let Some((group, mut passing)) = match &mut self.pivots {
            Some(pivots) => pivots.next_passing(table, from),
            None => Some((from, u64::MAX)),
        } {
            while passing != 0 {
                let row = group * GROUP + passing.trailing_zeros() as usize;
                passing &= passing - 1;
                if row >= table.rows() {
                    return;
                }
                match self.place(table.vector(row, &mut vector)) {
                    Admission::Lost => {}
                    admission => keep(row, admission),
                }
            }
            from = group + 1;
        }
    }

    /// Offers one row.
    #[inline]
    pub fn offer(&mut self, vector: &[Score]) -> Admission {
        if self.is_stopped(vector) { Admission::Lost } else { self.place(vector) }
    }

    /// Whether `vector` would lose, without offering it.
    pub fn beats(&mut self, vector: &[Score]) -> bool {
        self.is_stopped(vector) || self.look_up(vector).is_none()
    }

    #[inline]
    fn is_stopped(&mut self, vector: &[Score]) -> bool {
        self.pivots.as_mut().is_some_and(|pivots| pivots.stops(vector))
    }

    /// Unless `vector` loses: its number of dominators, and the point equal to it.
    #[inline]
    fn look_up(&mut self, vector: &[Score]) -> Option<(u32, Option<PointId>)> {
        let (mut dominators, mut twin) = (0, None);
        let mut winners: SmallVec<[PointId; 4]> = SmallVec::new();
        let search = self.index.at_or_above(&self.vectors, vector, 0, |id, equal| {
            if equal {
                // It is in the band, so its twin is too.
                twin = Some(id);
                return ControlFlow::Break(());
            }
            winners.push(id);
            dominators += self.counters[id as usize].rows;
            if dominators >= self.k { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if search.is_continue() || twin.is_some() {
            return Some((dominators, twin));
        }
        // A pivots pays only where many rows lose.
        self.losses = self.losses.wrapping_add(1);
        if self.losses > 32 && (self.losses < EAGER_LOSSES || self.losses.is_multiple_of(16)) {
            let shape = self.vectors.shape();
            let pivots = self.pivots.get_or_insert_with(|| Box::new(PivotFilter::new(shape)));
            pivots.learn(winners.iter().map(|&id| self.vectors.get(id)));
        }
        None
    }

    fn place(&mut self, vector: &[Score]) -> Admission {
        match self.look_up(vector) {
            None => return Admission::Lost,
            Some((_, Some(twin))) if self.counters[twin as usize].rows == self.k => {
                return Admission::Duplicate;
            }
            Some((_, Some(twin))) => self.counters[twin as usize].rows += 1,
            Some((dominators, None)) => {
                let id = self.vectors.add(vector);
                *slot(&mut self.counters, id) = Counter { rows: 1, dominators };
                self.index.insert(&self.vectors, id);
            }
        }
        self.index.below(&self.vectors, vector, &mut self.beaten);
        for id in self.beaten.drain(..) {
            let counter = &mut self.counters[id as usize];
            counter.dominators += 1;
            if counter.dominators >= self.k {
                self.index.remove(&self.vectors, id);
                self.vectors.release(id);
            }
        }
        Admission::Kept
    }
}
