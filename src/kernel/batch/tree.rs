//! An append-only tree over points in Z-order, for finding dominators.
//!
//! A node holds the lowest corner of the bounding box of each of its 32 children. A child can hold a dominator only
//! if that corner is at most the searched point, so a node costs one SIMD comparison for each dimension. Neighbours
//! on the curve are near in space, which keeps the corners tight.

use fearless_simd::prelude::*;
use fearless_simd::{i16x32, mask16x32, u64x4};

use super::probes::{Mask, Probes};

use super::z_order::ZOrder;

const FANOUT: usize = 32;
/// Up to this many points, the tree has no nodes, because comparing with each point is quicker.
const FEW: usize = 4;
/// Deeper than any tree over 32-bit positions.
const MAX_HEIGHT: usize = 7;

/// One dimension of a node's children.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lanes([i16; FANOUT]);

/// Above every key, for a child that is not there.
const UNUSED: Lanes = Lanes([i16::MAX; FANOUT]);

#[derive(Clone, Default)]
pub struct Tree {
    points: Vec<u32>,
    /// Leaves first. In a level, node `i` owns the `dimensions` entries from `i * dimensions` on. Its children are
    /// the nodes from `i * FANOUT` on in the level below, or for a leaf those positions in `points`.
    levels: Vec<Vec<Lanes>>,
}

impl Tree {
    pub fn points(&self) -> impl Iterator<Item = usize> {
        self.points.iter().map(|&point| point as usize)
    }

    /// Appends a point, which must come after all points of the tree in Z-order.
    pub fn push(&mut self, sorted: &ZOrder, point: usize) {
        self.points.push(point as u32);
        let first = match self.points.len() {
            length if length <= FEW => return,
            length if length == FEW + 1 => 0,
            length => length - 1,
        };
        (first..self.points.len()).for_each(|position| self.index(sorted, position));
    }

    fn index(&mut self, sorted: &ZOrder, position: usize) {
        let (keys, dimensions) = (sorted.keys(self.points[position] as usize), sorted.dimensions);
        if position == 0 || position == FANOUT.pow(self.levels.len() as u32) {
            let mut root = vec![UNUSED; dimensions];
            for (lanes, below) in root.iter_mut().zip(self.levels.last().into_iter().flatten()) {
                lanes.0[0] = below.0.into_iter().fold(i16::MAX, i16::min);
            }
            self.levels.push(root);
        }
        let mut child = position;
        for level in &mut self.levels {
            let (first, lane) = (child / FANOUT * dimensions, child % FANOUT);
            if first == level.len() {
                level.resize(first + dimensions, UNUSED);
            }
            for (lanes, &key) in level[first..].iter_mut().zip(keys) {
                lanes.0[lane] = lanes.0[lane].min(key);
            }
            child /= FANOUT;
        }
    }

    /// A bit for each child of a node that may hold a point at most `keys`.
    #[inline(always)]
    fn passing<S: Simd>(&self, simd: S, keys: &[i16], height: usize, node: usize) -> u32 {
        let mut failing = mask16x32::splat(simd, false);
        for (lanes, &key) in self.levels[height][node * keys.len()..][..keys.len()].iter().zip(keys)
        {
            failing |= i16x32::simd_from(simd, lanes.0).simd_gt(i16x32::splat(simd, key));
        }
        !(failing.to_bitmask() as u32)
    }

    /// Searches for the dominators of up to 256 points at once. Each entry of `points` is a point and the number of
    /// further dominators that would make it lose. The dominating rows found here are subtracted from that number,
    /// down to 0.
    #[inline(always)]
    pub fn count_down<S: Simd>(&self, simd: S, sorted: &ZOrder, points: &mut [(usize, usize)]) {
        let Some(root) = self.levels.len().checked_sub(1) else {
            for rival in self.points() {
                points.iter_mut().for_each(|point| _ = loses_to(sorted, rival, point));
            }
            return;
        };
        let (probes, width) =
            (Probes::new(sorted, points.iter().map(|&(point, _)| point)), sorted.dimensions);
        let mut alive: Mask = std::array::from_fn(|word| {
            u64::MAX.unbounded_shr((64 * word + 64).saturating_sub(points.len()) as u32)
        });
        let (mut open, mut cells) = (vec![(root, 0, alive)], vec![[0; FANOUT]; width]);
        while let Some((height, node, among)) = open.pop() {
            let among = u64x4::simd_from(simd, among) & u64x4::simd_from(simd, alive);
            let mut lanes = self.passing(simd, &probes.highest, height, node);
            if lanes == 0 || is_empty(among) {
                continue;
            }
            let corners = self.levels[height][node * width..].iter().map(|lanes| &lanes.0);
            probes.locate(corners, &mut cells);
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize;
                lanes &= lanes - 1;
                let (above, child) =
                    (probes.above(simd, &cells, lane, among), node * FANOUT + lane);
                if is_empty(above) {
                    continue;
                }
                if height > 0 {
                    open.push((height - 1, child, above.into()));
                    continue;
                }
                let rival = self.points[child] as usize;
                for (word, bits) in Mask::from(above).into_iter().enumerate() {
                    let mut bits = bits & alive[word];
                    while bits != 0 {
                        let bit = bits.trailing_zeros();
                        bits &= bits - 1;
                        let point = &mut points[64 * word + bit as usize];
                        alive[word] ^= u64::from(loses_to(sorted, rival, point)) << bit;
                    }
                }
            }
        }
    }

    /// Whether any point here dominates `point`. The newest are searched first, since they are the nearest.
    #[inline(always)]
    pub fn dominates<S: Simd>(&self, simd: S, sorted: &ZOrder, point: usize) -> bool {
        let keys = sorted.keys(point);
        if self.levels.is_empty() {
            return self.points().any(|rival| sorted.dominates(rival, point));
        }
        let (root, mut open) = (self.levels.len() - 1, [0; MAX_HEIGHT]);
        let (mut height, mut node, mut lanes) = (root, 0, self.passing(simd, keys, root, 0));
        loop {
            if let Some(lane) = lanes.checked_ilog2() {
                lanes ^= 1 << lane;
                let child = node * FANOUT + lane as usize;
                if height == 0 {
                    if sorted.dominates(self.points[child] as usize, point) {
                        return true;
                    }
                } else if let below @ 1.. = self.passing(simd, keys, height - 1, child) {
                    open[height] = lanes;
                    (height, node, lanes) = (height - 1, child, below);
                }
            } else if height == root {
                return false;
            } else {
                (height, node, lanes) = (height + 1, node / FANOUT, open[height + 1]);
            }
        }
    }
}

#[inline(always)]
fn is_empty<S: Simd>(mask: u64x4<S>) -> bool {
    mask.simd_eq(u64x4::splat(mask.simd, 0)).to_bitmask() == 15
}

/// If `rival` dominates `point`, subtracts the rival's rows from `needed`. Returns whether the point has lost.
#[inline(always)]
fn loses_to(sorted: &ZOrder, rival: usize, (point, needed): &mut (usize, usize)) -> bool {
    if sorted.dominates(rival, *point) {
        *needed = if *needed == 1 { 0 } else { needed.saturating_sub(sorted.rows(rival).len()) };
    }
    *needed == 0
}
