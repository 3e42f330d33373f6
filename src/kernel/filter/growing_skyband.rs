//! The k-skyband of a stream that only grows, for any scores.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::kernel::index::Index;
use crate::kernel::uncertain::threshold::{Threshold, UNIT};
use crate::kernel::vectors::{PointId, Vectors, slot};
use crate::model::{Score, Shape};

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
    /// For each point, its rough cost in each dimension, rounded up.
    bounds: Vec<f32>,
    /// The points that the last row to lose has lost to.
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
            bounds: Vec::new(),
            winners: Vec::new(),
            beaten: Vec::new(),
        }
    }

    /// The same for uncertain rows, whose dominators may weigh less than `k` units.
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

    /// A pivot for the last loss: a row beyond it in every dimension loses to the same rows.
    pub fn beyond_winners(&self) -> impl Iterator<Item = f32> {
        let width = self.vectors.shape().dimensions().len();
        (0..width).map(move |dimension| {
            let bounds =
                self.winners.iter().map(|&id| self.bounds[id as usize * width + dimension]);
            bounds.fold(f32::NEG_INFINITY, f32::max)
        })
    }

    /// Unless `vector` loses: its number of dominators, and the point equal to it.
    #[inline]
    fn look_up(&mut self, vector: &[Score]) -> Option<(u32, Option<PointId>)> {
        let (mut dominators, mut twin) = (0, None);
        self.winners.clear();
        let search = self.index.at_or_above(&self.vectors, vector, 0, |id, equal| {
            if equal {
                // It is in the band, so its twin is too.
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
