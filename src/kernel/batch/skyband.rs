//! The k-skyband of sorted points.

use fearless_simd::{Level, dispatch};

use super::tree::Tree;
use super::z_order::ZOrder;
use crate::model::{Interrupt, in_parts};

/// The points that are tested at once.
const SLICE: usize = 8192;
/// The least of them worth a thread.
const PART: usize = 256;

/// For each point, 1 if fewer than `k` rows dominate it, and otherwise 0.
///
/// A slice is tested against itself and the band before it. Neither changes meanwhile, so the
/// threads share nothing but reads.
pub fn sorted_skyband(
    sorted: &ZOrder,
    k: usize,
    threads: usize,
    interrupt: &Interrupt,
) -> Vec<u32> {
    let (mut ranks, mut band) = (vec![0; sorted.len()], Tree::default());
    for (ranks, start) in ranks.chunks_mut(SLICE).zip((0..).step_by(SLICE)) {
        if interrupt.is_raised() {
            break;
        }
        let mut slice = Tree::default();
        (start..start + ranks.len()).for_each(|point| slice.push(sorted, point));
        in_parts(threads, PART, ranks, |first, ranks| {
            dispatch!(Level::new(), simd => for (rank, offset) in ranks.iter_mut().zip(first..) {
                let mut found = slice.dominators(simd, sorted, start + offset, offset, k);
                if found < k {
                    found += band.dominators(simd, sorted, start + offset, usize::MAX, k - found);
                }
                *rank = u32::from(found < k);
            })
        });
        slice
            .points()
            .filter(|point| ranks[point - start] == 1)
            .for_each(|point| band.push(sorted, point));
    }
    ranks
}
