//! The k-skyband of sorted points.

use fearless_simd::{Level, dispatch};

use super::tree::Tree;
use super::z_order::ZOrder;
use crate::model::{Interrupt, in_parts};

/// The points that are tested at once. Short slices are quicker, but each starts the threads anew.
const SLICE: usize = 1024;
const SHARED_SLICE: usize = 8192;
/// The least of them worth a thread.
const PART: usize = 256;

/// For each point, 1 if fewer than `k` rows dominate it, and otherwise 0.
///
/// A slice is tested against the band before it, and what is left against itself: whatever a loser
/// dominates has lost to the same band. No tree changes during a test, so the threads only read.
pub fn sorted_skyband(
    sorted: &ZOrder,
    k: usize,
    threads: usize,
    interrupt: &Interrupt,
) -> Vec<u32> {
    let (mut ranks, mut band) = (vec![0; sorted.len()], Tree::default());
    let length = if threads > 1 { SHARED_SLICE } else { SLICE };
    for (ranks, start) in ranks.chunks_mut(length).zip((0..).step_by(length)) {
        if interrupt.is_raised() {
            break;
        }
        let mut left: Vec<_> = (start..start + ranks.len()).map(|point| (point, k)).collect();
        drop_losers(sorted, threads, &mut left, &band, |_| usize::MAX);
        let mut slice = Tree::default();
        left.iter().for_each(|&(point, _)| slice.push(sorted, point));
        drop_losers(sorted, threads, &mut left, &slice, |position| position);
        for (point, _) in left {
            ranks[point - start] = 1;
            band.push(sorted, point);
        }
    }
    ranks
}

/// `left` holds points, each with the number of further dominators by which it loses. The one at
/// a position is tested against the first `length(position)` points of the `tree`.
fn drop_losers(
    sorted: &ZOrder,
    threads: usize,
    left: &mut Vec<(usize, usize)>,
    tree: &Tree,
    length: impl Fn(usize) -> usize + Sync,
) {
    in_parts(threads, PART, left, |first, left| {
        dispatch!(Level::new(), simd => for ((point, needed), position) in left.iter_mut().zip(first..) {
            let found = tree.dominators(simd, sorted, *point, length(position), *needed);
            *needed = needed.saturating_sub(found);
        })
    });
    left.retain(|&(_, needed)| needed > 0);
}
