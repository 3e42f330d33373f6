//! The k-skyband of points that are sorted in Z-order.
//!
//! Every dominator comes before the points that it dominates, so a point that enters the band never leaves it.

use fearless_simd::{Level, dispatch};

use super::probes::PROBES;
use super::tree::Tree;
use super::z_order::ZOrder;
use crate::model::{Interrupt, in_parts};

/// How many points are tested in one step: `SLICE` on one thread, and `SHARED_SLICE` on several. Short slices need
/// fewer comparisons, but the threads are started again for each slice.
const SLICE: usize = 2048;
const SHARED_SLICE: usize = 8192;

/// For each point, 1 if fewer than `k` rows dominate it, and otherwise 0.
///
/// Each slice is tested against the band so far, and its survivors are then tested against each other. The losers
/// can be ignored, because any point that a loser dominates has lost to the same band. No tree changes during a
/// test, so the threads only read.
///
/// No `settled` vector dominates another, so a settled vector is tested only against the band's unsettled points.
pub fn sorted_skyband(
    sorted: &ZOrder,
    settled: &[bool],
    k: usize,
    threads: usize,
    interrupt: &Interrupt,
) -> Vec<u32> {
    let (has_settled, mut entrants) = (settled.contains(&true), Tree::default());
    let is_settled = |point: usize| has_settled && settled[sorted.rows(point)[0] as usize];
    let (mut ranks, mut band) = (vec![0; sorted.len()], Tree::default());
    let length = if threads > 1 { SHARED_SLICE } else { SLICE };
    for (ranks, start) in ranks.chunks_mut(length).zip((0..).step_by(length)) {
        if interrupt.is_raised() {
            break;
        }
        let mut left: Vec<_> = (start..start + ranks.len()).map(|point| (point, k)).collect();
        let mut old = Vec::from_iter(left.extract_if(.., |&mut (point, _)| is_settled(point)));
        drop_losers(sorted, threads, &mut old, &entrants);
        drop_losers(sorted, threads, &mut left, &band);
        left.append(&mut old);
        left.sort();
        let mut slice = Tree::default();
        left.iter().for_each(|&(point, _)| slice.push(sorted, point));
        drop_losers(sorted, threads, &mut left, &slice);
        for (point, _) in left {
            ranks[point - start] = 1;
            band.push(sorted, point);
            if has_settled && !is_settled(point) {
                entrants.push(sorted, point);
            }
        }
    }
    ranks
}

/// Removes from `left` the points that lose to `rivals`. Each entry is a point and the number of further dominators
/// that would put it out of the band; that number is counted down.
fn drop_losers(sorted: &ZOrder, threads: usize, left: &mut Vec<(usize, usize)>, rivals: &Tree) {
    in_parts(threads, 1, &mut Vec::from_iter(left.chunks_mut(PROBES)), |_, parts| {
        dispatch!(Level::new(), simd => for points in parts {
            rivals.count_down(simd, sorted, points);
        })
    });
    left.retain(|&(_, needed)| needed > 0);
}
