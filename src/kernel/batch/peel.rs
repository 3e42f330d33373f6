//! Assigns each point of a batch to its skyline layer.
//!
//! In Z-order every dominator comes first, so a point's layer is final as soon as the point is placed: it is the
//! first layer that holds no dominator of the point. The layers that do hold a dominator always form a prefix,
//! which allows a binary search.

use fearless_simd::{Level, Simd, dispatch};

use super::tree::Tree;
use super::z_order::ZOrder;
use crate::model::{Interrupt, Vector, in_parts};

/// How many points are placed in one step.
const SLICE: usize = 4096;
/// The fewest points that are worth a thread of their own.
const PART: usize = 256;

/// The layer of each point, counted from 1.
///
/// For each slice, the threads first find how deep the earlier slices push each point. One thread then moves each
/// point below its dominators in the same slice, which is quick because a slice is small.
pub fn peel(sorted: &ZOrder, threads: usize, interrupt: &Interrupt) -> Vec<u32> {
    let (mut depths, mut layers) = (vec![0; sorted.len()], Vec::<Tree>::new());
    for (depths, start) in depths.chunks_mut(SLICE).zip((0..).step_by(SLICE)) {
        if interrupt.is_raised() {
            break;
        }
        in_parts(threads, PART, depths, |first, depths| {
            let mut depth = layers.len() / 2;
            dispatch!(Level::new(), simd => for (found, point) in depths.iter_mut().zip(start + first..) {
                depth = first_free(simd, sorted, &layers, point, depth);
                *found = depth as u32;
            })
        });
        let top = depths.iter().min().map_or(0, |&top| top as usize);
        let mut recent = Vec::<Tree>::new();
        dispatch!(Level::new(), simd => for (depth, point) in depths.iter_mut().zip(start..) {
            let least = *depth as usize - top;
            let place = least + first_free(simd, sorted, recent.get(least..).unwrap_or_default(), point, 0);
            recent.resize(recent.len().max(place + 1), Tree::default());
            recent[place].push(sorted, point);
            *depth = (top + place + 1) as u32;
        });
        layers.resize(layers.len().max(top + recent.len()), Tree::default());
        for (layer, recent) in layers[top..].iter_mut().zip(recent) {
            recent.points().for_each(|point| layer.push(sorted, point));
        }
    }
    depths
}

/// The first of `layers` in which nothing dominates `point`. The search widens from `guess`.
#[inline(always)]
fn first_free<S: Simd>(
    simd: S,
    sorted: &ZOrder,
    layers: &[Tree],
    point: usize,
    guess: usize,
) -> usize {
    let (mut low, mut high, mut step) = (0, layers.len(), 1);
    let mut probe = guess.min(high.saturating_sub(1));
    while low < high {
        if layers[probe].dominates(simd, sorted, point) {
            (low, probe) = (probe + 1, probe + step);
        } else {
            (high, probe) = (probe, probe.wrapping_sub(step));
        }
        step *= 2;
        if !(low..high).contains(&probe) {
            (probe, step) = (low.midpoint(high), layers.len());
        }
    }
    low
}

/// The layer of each vector, for two plain dimensions. In sorted order, the last point of a layer has the layer's
/// lowest `y`, so that point alone decides whether the layer dominates the next vector.
pub fn peel_flat(vectors: &[Vector]) -> Vec<u32> {
    let mut order: Vec<(u64, u32)> =
        vectors.iter().map(|vector| vector.get(0).high()).zip(0..).collect();
    order.sort_unstable_by_key(|&(high, _)| high);
    let scores = |row: u32| [0, 1].map(|axis| vectors[row as usize].get(axis));
    let mut sorted = Vec::from_iter(order.into_iter().map(|(_, row)| (scores(row), row)));
    sorted.chunk_by_mut(|a, b| a.0[0].high() == b.0[0].high()).for_each(<[_]>::sort_unstable);
    let (mut lowest, mut depths) = (Vec::new(), vec![0; vectors.len()]);
    for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
        let y = equal[0].0[1];
        let place = lowest.partition_point(|&other| other <= y);
        lowest.resize(lowest.len().max(place + 1), y);
        lowest[place] = y;
        equal.iter().for_each(|&(_, row)| depths[row as usize] = place as u32 + 1);
    }
    depths
}
