//! A tree over points in Z-order that is only appended to.
//!
//! A node holds the least corner of each of its children, so a search costs one vector comparison
//! a dimension. Neighbours on the curve are near in space, which keeps the corners tight.

use fearless_simd::prelude::*;
use fearless_simd::{i16x32, mask16x32};

use super::z_order::ZOrder;

const FANOUT: usize = 32;
/// Up to this many points, comparing with each is quicker, and there is no node.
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
    /// Leaves first. Node `i` owns the lanes `i * dimensions..`; its children follow from `i`.
    levels: Vec<Vec<Lanes>>,
}

impl Tree {
    pub fn points(&self) -> impl Iterator<Item = usize> {
        self.points.iter().map(|&point| point as usize)
    }

    /// Appends a point that comes after all here.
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

    /// A bit for each child of a node that may hold, among the first `length` points, one at most `keys`.
    #[inline(always)]
    fn passing<S: Simd>(
        &self,
        simd: S,
        keys: &[i16],
        length: usize,
        height: usize,
        node: usize,
    ) -> u32 {
        let mut failing = mask16x32::splat(simd, false);
        for (lanes, &key) in self.levels[height][node * keys.len()..][..keys.len()].iter().zip(keys)
        {
            failing |= i16x32::simd_from(simd, lanes.0).simd_gt(i16x32::splat(simd, key));
        }
        let last = ((length - 1) >> (FANOUT.ilog2() as usize * height)) - node * FANOUT;
        !(failing.to_bitmask() as u32) & u32::MAX >> (FANOUT - 1).saturating_sub(last)
    }

    /// The rows here that dominate `point`, counted only until there are `enough`. Only the first
    /// `length` points are searched, the newest first, since they are the nearest.
    #[inline(always)]
    pub fn dominators<S: Simd>(
        &self,
        simd: S,
        sorted: &ZOrder,
        point: usize,
        length: usize,
        enough: usize,
    ) -> usize {
        let (keys, length, mut found) = (sorted.keys(point), length.min(self.points.len()), 0);
        let mut is_enough = |position: usize| {
            let other = self.points[position] as usize;
            if sorted.dominates(other, point) {
                found += if enough == 1 { 1 } else { sorted.rows(other).len() };
            }
            found >= enough
        };
        if self.levels.is_empty() || length == 0 {
            (0..length).any(is_enough);
            return found;
        }

        let (root, mut open) = (self.levels.len() - 1, [0; MAX_HEIGHT]);
        let (mut height, mut node, mut lanes) =
            (root, 0, self.passing(simd, keys, length, root, 0));
        loop {
            if let Some(lane) = lanes.checked_ilog2() {
                lanes ^= 1 << lane;
                let child = node * FANOUT + lane as usize;
                if height == 0 {
                    if is_enough(child) {
                        return found;
                    }
                } else if let below @ 1.. = self.passing(simd, keys, length, height - 1, child) {
                    open[height] = lanes;
                    (height, node, lanes) = (height - 1, child, below);
                }
            } else if height == root {
                return found;
            } else {
                (height, node, lanes) = (height + 1, node / FANOUT, open[height + 1]);
            }
        }
    }
}
