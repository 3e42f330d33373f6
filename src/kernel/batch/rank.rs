//! Ranks a complete set of vectors, and chooses the algorithm for it.
//!
//! A small skyband is found by comparing pairs, and layers in two dimensions by one sort. Everything else is sorted
//! along a Z-curve first.

use super::pairs::pairwise_skyband;
use super::peel::{peel, peel_flat};
use super::skyband::sorted_skyband;
use super::z_order::ZOrder;
use crate::model::{Interrupt, Shape, Vector};

/// Up to this many rows, comparing each pair is quicker than sorting.
pub const FEW: usize = 256;

/// With `k` set, gives 1 for each vector in the k-skyband and 0 for the others. With `k` as `None`, gives each
/// vector's layer. Among equal vectors, all but the first `shown` get 0, except that layers in two plain dimensions
/// ignore `shown`. After an `interrupt`, the ranks are meaningless.
pub fn rank(
    shape: &Shape,
    vectors: &[Vector],
    k: Option<usize>,
    shown: usize,
    threads: usize,
    interrupt: &Interrupt,
) -> Vec<u32> {
    rank_again(shape, vectors, &[], k, shown, threads, interrupt)
}

/// Like `rank`, but `settled` marks the vectors that were in the band together at an earlier ranking. For a
/// skyline, those need not be compared with each other again. `settled` may be empty.
pub fn rank_again(
    shape: &Shape,
    vectors: &[Vector],
    settled: &[bool],
    k: Option<usize>,
    shown: usize,
    threads: usize,
    interrupt: &Interrupt,
) -> Vec<u32> {
    match k {
        _ if vectors.is_empty() => return Vec::new(),
        Some(k) if vectors.len() <= FEW => return pairwise_skyband(shape, vectors, k, shown),
        None if shape.is_plain() && shape.width() == 2 => return peel_flat(vectors),
        _ => {}
    }
    let (sorted, mut ranks) = (ZOrder::new(shape, vectors, threads), vec![0; vectors.len()]);
    let by_point = match k {
        None => peel(&sorted, threads, interrupt),
        Some(1) => sorted_skyband(&sorted, settled, 1, threads, interrupt),
        Some(k) => sorted_skyband(&sorted, &[], k, threads, interrupt),
    };
    for (point, rank) in by_point.into_iter().enumerate().filter(|&(_, rank)| rank > 0) {
        sorted.rows(point).iter().take(shown).for_each(|&row| ranks[row as usize] = rank);
    }
    ranks
}
