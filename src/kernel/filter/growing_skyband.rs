//! The k-skyband of a stream that only grows, on exact scores. This is the index behind the filter's pivots.
//!
//! It stores the distinct vectors in the band and counts each one's dominators, but stores no rows. No row ever
//! leaves, so a vector that reaches `k` dominators is forgotten for good.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::kernel::index::Index;
use crate::kernel::uncertain::threshold::{Threshold, UNIT};
use crate::kernel::vectors::{PointId, Vectors, slot};
use crate::model::{Score, Shape};

/// The weights of uncertain rows are rounded down to multiples of `1 / PARTS` of a unit, and a row that rounds to 0
/// is not stored. This bounds the number of dominators that one search must visit.
const PARTS: u32 = 1 << 10;

/// The distinct vectors that have fewer than `k` dominators so far.
pub struct GrowingSkyband {
    k: u32,
    /// Set for uncertain rows. A row then counts as its weight in [`PARTS`] rather than as 1, and `k` is in parts
    /// too.
    threshold: Option<Threshold>,
    vectors: Vectors,
    index: Index,
    counters: Vec<Counter>,
    /// For each point, its rough cost in each dimension, rounded up.
    bounds: Vec<f32>,
    /// The dominators found by the most recent search.
    winners: Vec<PointId>,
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
    /// The row has at least `k` dominators.
    Lost,
    /// The row is in the band, but so are `k` earlier equal rows, so it cannot change the fate of any other row.
    Duplicate,
    /// The row is in the band.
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
            bounds: Vec::new(),
            winners: Vec::new(),
            beaten: Vec::new(),
        }
    }

    /// An empty band for uncertain rows. A row stays in the band while its dominators weigh less than `k` units.
    pub fn weighted(shape: Arc<Shape>, k: u32, threshold: Threshold) -> GrowingSkyband {
        GrowingSkyband { threshold: Some(threshold), ..GrowingSkyband::new(shape, k * PARTS) }
    }

    /// The number of distinct vectors in the band.
    pub fn points(&self) -> usize {
        self.index.len()
    }

    /// Whether `vector` would lose, without offering it.
    pub fn beats(&mut self, vector: &[Score]) -> bool {
        self.look_up(vector).is_none()
    }

    /// A pivot made from the dominators of the row that has just lost: their highest cost in each dimension. Any
    /// row beyond this pivot in every dimension loses to the same dominators.
    pub fn beyond_winners(&self) -> impl Iterator<Item = f32> {
        let width = self.vectors.shape().dimensions().len();
        (0..width).map(move |dimension| {
            let bounds =
                self.winners.iter().map(|&id| self.bounds[id as usize * width + dimension]);
            bounds.fold(f32::NEG_INFINITY, f32::max)
        })
    }

    /// `None` if `vector` has `k` dominators. Otherwise, its number of dominators and the point equal to it, if
    /// any. The count may be incomplete if there is an equal point.
    #[inline]
    fn look_up(&mut self, vector: &[Score]) -> Option<(u32, Option<PointId>)> {
        let (mut dominators, mut twin) = (0, None);
        self.winners.clear();
        let search = self.index.at_or_above(&self.vectors, vector, 0, |id, equal| {
            if equal {
                // An equal point is in the band, so `vector` is in the band too.
                twin = Some(id);
                return ControlFlow::Break(());
            }
            self.winners.push(id);
            dominators += self.counters[id as usize].rows;
            if dominators >= self.k { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        (search.is_continue() || twin.is_some()).then_some((dominators, twin))
    }

    /// Offers one row, which is true with this `probability`. Its `bounds` are kept for [`Self::beyond_winners`].
    pub fn offer(&mut self, vector: &[Score], bounds: &[f32], probability: f64) -> Admission {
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
                let end = (id as usize + 1) * bounds.len();
                self.bounds.resize(self.bounds.len().max(end), 0.0);
                self.bounds[end - bounds.len()..end].copy_from_slice(bounds);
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
