//! The k-skyband of a stream that only grows, for any scores.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use smallvec::SmallVec;

use super::pivot_filter::PivotFilter;
use crate::kernel::index::Index;
use crate::kernel::uncertain::threshold::{Threshold, UNIT};
use crate::kernel::vectors::{PointId, Vectors, slot};
use crate::model::{GROUP, Score, ScoreTable, Shape};

/// After this many losses that they did not stop, the pivots learn from only a few of them.
const EAGER_LOSSES: u32 = 2048;

/// In a smaller band, a search costs less than copying the row.
const LARGE_BAND: usize = 2048;

/// Weights are rounded down to this many parts of a unit, which bounds the length of a search.
const PARTS: u32 = 1 << 10;

/// The distinct vectors that have fewer than `k` dominators so far.
pub struct GrowingSkyband {
    k: u32,
    /// With this, an uncertain row counts as so many [`PARTS`] as it weighs.
    threshold: Option<Threshold>,
    vectors: Vectors,
    index: Index,
    counters: Vec<Counter>,
    pivots: Option<Box<PivotFilter>>,
    losses: u32,
    /// The rows that have been filtered, and how many there must be before it searches again.
    offered: usize,
    aside_until: usize,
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
            threshold: None,
            vectors: Vectors::new(shape),
            index: Index::default(),
            counters: Vec::new(),
            pivots: None,
            losses: 0,
            offered: 0,
            aside_until: 0,
            beaten: Vec::new(),
        }
    }

    /// The same for uncertain rows, whose dominators may weigh less than `k` units.
    pub fn weighted(shape: Arc<Shape>, k: u32, threshold: Threshold) -> GrowingSkyband {
        GrowingSkyband { threshold: Some(threshold), ..GrowingSkyband::new(shape, k * PARTS) }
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

    /// Offers some `rows` of `table` in turn, the last first if `BACKWARD`, and visits those that do
    /// not lose.
    ///
    /// If it `may_step_aside`, a large band that many rows enter is not searched for a while: only
    /// the pivots stop rows.
    pub fn filter<const BACKWARD: bool>(
        &mut self,
        table: &ScoreTable,
        rows: Range<usize>,
        may_step_aside: bool,
        mut keep: impl FnMut(usize, Admission),
    ) {
        let (is_aside, mut kept, mut vector) = (self.offered < self.aside_until, 0, Vec::new());
        let mut all = rows.start / GROUP..rows.end.div_ceil(GROUP);
        let mut groups = std::iter::from_fn(|| if BACKWARD { all.next_back() } else { all.next() });
        while let Some((group, mut passing)) = match &mut self.pivots {
            Some(pivots) => pivots.next_passing(table, &mut groups),
            None => groups.next().map(|group| (group, u64::MAX)),
        } {
            while passing != 0 {
                let bit = if BACKWARD { passing.ilog2() } else { passing.trailing_zeros() };
                passing ^= 1 << bit;
                let admission = match group * GROUP + bit as usize {
                    row if !rows.contains(&row) => Admission::Lost,
                    _ if is_aside => Admission::Kept,
                    row => self.place(table.vector(row, &mut vector), table.probability(row)),
                };
                if admission != Admission::Lost {
                    kept += 1;
                    keep(group * GROUP + bit as usize, admission);
                }
            }
        }
        self.offered += rows.len();
        if may_step_aside && !is_aside && self.index.len() > LARGE_BAND && kept > rows.len() / 12 {
            self.aside_until = 32 * self.offered;
        }
    }

    /// Offers one row, which is true with this `probability`.
    #[inline]
    pub fn offer(&mut self, vector: &[Score], probability: f64) -> Admission {
        if self.is_stopped(vector) { Admission::Lost } else { self.place(vector, probability) }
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
        // Pivots pay only where many rows lose.
        self.losses = self.losses.wrapping_add(1);
        if self.losses > 32 && (self.losses < EAGER_LOSSES || self.losses.is_multiple_of(16)) {
            let shape = self.vectors.shape();
            let pivots = self.pivots.get_or_insert_with(|| Box::new(PivotFilter::new(shape)));
            pivots.learn(winners.iter().map(|&id| self.vectors.get(id)));
        }
        None
    }

    fn place(&mut self, vector: &[Score], probability: f64) -> Admission {
        let Some((dominators, twin)) = self.look_up(vector) else { return Admission::Lost };
        let parts = |threshold: Threshold| threshold.weight(probability) * u64::from(PARTS) / UNIT;
        let rows = self.threshold.map_or(1, parts) as u32;
        match twin {
            _ if rows == 0 => return Admission::Kept,
            Some(twin) if self.counters[twin as usize].rows >= self.k => {
                return Admission::Duplicate;
            }
            Some(twin) => self.counters[twin as usize].rows += rows,
            None => {
                let id = self.vectors.add(vector);
                *slot(&mut self.counters, id) = Counter { rows, dominators };
                self.index.insert(&self.vectors, id);
            }
        }
        self.index.below(&self.vectors, vector, &mut self.beaten);
        for id in self.beaten.drain(..) {
            let counter = &mut self.counters[id as usize];
            counter.dominators += rows;
            if counter.dominators >= self.k {
                self.index.remove(&self.vectors, id);
                self.vectors.release(id);
            }
        }
        Admission::Kept
    }
}
