//! SIMD operations on the sixteen children of a tree node. Each child is one *lane* of a vector.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, mask32x16};

pub const LANES: usize = 16;

/// One dimension of a node's children. Unused lanes hold NaN, which fails every comparison.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Lanes(pub [f32; LANES]);

pub const UNUSED: Lanes = Lanes([f32::NAN; LANES]);

/// A bit for each lane that is at most `key` in every dimension. If `AT_MOST` is false, at least `key` instead.
#[inline(always)]
pub fn mask<S: Simd, const AT_MOST: bool>(simd: S, corners: &[Lanes], key: &[f32]) -> u32 {
    let mut passing = mask32x16::splat(simd, true);
    for (lanes, &value) in corners.iter().zip(key) {
        let (lanes, value) = (f32x16::simd_from(simd, lanes.0), f32x16::splat(simd, value));
        passing &= if AT_MOST { lanes.simd_le(value) } else { lanes.simd_ge(value) };
    }
    passing.to_bitmask() as u32
}

/// Like `mask`, but for any `test` and without explicit SIMD. For calls that are too rare to be worth a dispatch.
pub fn plain_mask(corners: &[Lanes], key: &[f32], test: impl Fn(f32, f32) -> bool) -> u32 {
    let passing = |lanes: &Lanes, value| {
        lanes.0.iter().rev().fold(0, |bits, &corner| bits << 1 | u32::from(test(corner, value)))
    };
    corners.iter().zip(key).fold(u32::MAX, |bits, (lanes, &value)| bits & passing(lanes, value))
}

/// Fills in the corners of the box around all lanes.
#[inline(always)]
pub fn bound<S: Simd>(simd: S, low: &[Lanes], high: &[Lanes], corners: [&mut [f32]; 2]) {
    let [lowest, highest] = corners;
    // The `precise` reductions ignore the NaN in unused lanes.
    for (least, lanes) in lowest.iter_mut().zip(low) {
        *least = f32x16::simd_from(simd, lanes.0).reduce_min_precise();
    }
    for (most, lanes) in highest.iter_mut().zip(high) {
        *most = f32x16::simd_from(simd, lanes.0).reduce_max_precise();
    }
}

/// The lane whose box must grow least to contain `key`. A small penalty on size favours smaller boxes.
#[inline(always)]
pub fn nearest_lane<S: Simd>(simd: S, low: &[Lanes], high: &[Lanes], key: &[f32]) -> usize {
    let mut costs = f32x16::splat(simd, 0.0);
    for ((low, high), &value) in low.iter().zip(high).zip(key) {
        let (low, high) = (f32x16::simd_from(simd, low.0), f32x16::simd_from(simd, high.0));
        let outside = (low - value).abs() + (high - value).abs() - (high - low);
        costs += outside + (high - low) * (1.0 / 64.0);
    }
    let least = f32x16::splat(simd, costs.reduce_min_precise());
    costs.simd_eq(least).to_bitmask().trailing_zeros() as usize % LANES
}
