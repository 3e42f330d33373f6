//! Maps exact vectors to `f32` keys that keep their order, though not every difference.
//!
//! A lower key proves a lower score; equal keys prove nothing. The map is learned from the points
//! so that keys stay distinct (timestamps differ only in their last digits) and dimensions get
//! comparable extents.

use std::ops::Range;

use smallvec::SmallVec;

use crate::kernel::vectors::{PointId, Vectors};
use crate::model::Score;

/// One narrow key for each dimension.
pub type NarrowKey = SmallVec<[f32; 8]>;

#[inline(always)]
pub fn blank_key(dimensions: usize) -> NarrowKey {
    if dimensions <= 8 {
        NarrowKey::from_buf_and_len([0.0; 8], dimensions)
    } else {
        vec![0.0; dimensions].into()
    }
}

/// Keys are clamped to this magnitude, so that sums of keys stay finite.
const EXTENT: f64 = 1e30;

enum Axis {
    Linear {
        position: usize,
        origin: f64,
        scale: f64,
    },
    /// For a lexicographic dimension, whose first score alone says too little.
    Rank {
        span: Range<usize>,
        marks: Vec<Box<[Score]>>,
    },
}

pub struct Narrowing(Vec<Axis>);

impl Narrowing {
    pub fn learn(vectors: &Vectors, ids: &[PointId]) -> Narrowing {
        let sample =
            |size: usize| ids.iter().step_by(ids.len().div_ceil(size)).map(|&id| vectors.get(id));
        let axis = |span: &Range<usize>| {
            if span.len() > 1 {
                let mut marks: Vec<Box<[Score]>> =
                    sample(1 << 14).map(|vector| vector[span.clone()].into()).collect();
                marks.sort_unstable();
                return Axis::Rank { span: span.clone(), marks };
            }
            let values = sample(64).map(|vector| vector[span.start].coarse());
            let mut values: Vec<f64> = values.filter(|value| value.is_finite()).collect();
            values.sort_unstable_by(f64::total_cmp);
            values.dedup();
            let quantile =
                |eighths: usize| values.get(values.len() * eighths / 8).copied().unwrap_or(0.0);
            let scale = (quantile(7) - quantile(1)).recip();
            let scale = if scale.is_normal() { scale } else { 1.0 };
            Axis::Linear { position: span.start, origin: quantile(4), scale }
        };
        Narrowing(vectors.shape().dimensions().iter().map(axis).collect())
    }

    #[inline(always)]
    pub fn key(&self, vector: &[Score]) -> NarrowKey {
        let mut key = blank_key(self.0.len());
        for (narrow, axis) in key.iter_mut().zip(&self.0) {
            *narrow = match axis {
                Axis::Linear { position, origin, scale } => {
                    ((vector[*position].coarse() - origin) * scale).clamp(-EXTENT, EXTENT) as f32
                }
                Axis::Rank { span, marks } => rank(marks, &vector[span.clone()]),
            };
        }
        key
    }
}

#[inline(never)]
fn rank(marks: &[Box<[Score]>], scores: &[Score]) -> f32 {
    marks.partition_point(|mark| **mark < *scores) as f32 / marks.len() as f32
}
