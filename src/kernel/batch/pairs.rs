//! The k-skyband of a few vectors, by comparing each vector with sixteen others at a time.
//!
//! The SIMD comparison uses 32-bit prefixes of the scores, and only finds possible dominators. The exact scores
//! confirm each of them. The work is quadratic, so `rank.rs` uses this only for small inputs.

use std::cmp::Ordering;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i32x16, mask32x16};

use crate::model::{Shape, Vector};

const LANES: usize = 16;

/// For each vector: 1 if fewer than `k` vectors dominate it and fewer than `shown` earlier vectors equal it, and
/// otherwise 0.
pub fn pairwise_skyband(shape: &Shape, vectors: &[Vector], k: usize, shown: usize) -> Vec<u32> {
    let (axes, rows) = (shape.dimensions(), vectors.len());
    let mut prefixes = vec![[i32::MAX; LANES]; rows.div_ceil(LANES) * axes.len()];
    for (group, vectors) in prefixes.chunks_mut(axes.len()).zip(vectors.chunks(LANES)) {
        for (lanes, span) in group.iter_mut().zip(axes) {
            lanes
                .iter_mut()
                .zip(vectors)
                .for_each(|(to, from)| *to = from.get(span.start).prefix());
        }
    }
    let (mut ranks, mut copies) = (vec![0; rows], vec![0; rows]);
    dispatch!(Level::new(), simd => 'rows: for (row, vector) in vectors.iter().enumerate() {
        let (own, mut dominators) = (&prefixes[row / LANES * axes.len()..][..axes.len()], 0);
        for (group, first) in prefixes.chunks(axes.len()).zip((0..).step_by(LANES)) {
            let mut at_most = mask32x16::splat(simd, true);
            for (lanes, own) in group.iter().zip(own) {
                at_most &= i32x16::simd_from(simd, *lanes).simd_le(i32x16::splat(simd, own[row % LANES]));
            }
            let mut candidates = at_most.to_bitmask() & ((1 << LANES.min(rows - first)) - 1);
            while candidates != 0 {
                let other = first + candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                match shape.compare_vectors(vectors[other], *vector) {
                    Some(Ordering::Less) if dominators + 1 == k => continue 'rows,
                    Some(Ordering::Less) => dominators += 1,
                    Some(Ordering::Equal) if other < row => {
                        copies[other] += 1;
                        ranks[row] = ranks[other] & u32::from(copies[other] < shown);
                        continue 'rows;
                    }
                    _ => {}
                }
            }
        }
        ranks[row] = 1;
    });
    ranks
}
