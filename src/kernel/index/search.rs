//! Dominance searches in the tree.
//!
//! A search compares narrow `f32` keys with SIMD, which can give false hits but never misses a point. The exact
//! scores are read only to confirm a hit.

use std::ops::ControlFlow;

use fearless_simd::{Simd, dispatch};

use super::lanes::{LANES, Lanes, mask, plain_mask};
use super::narrow::NarrowKey;
use super::tree::Tree;
use crate::kernel::vectors::{PointId, Vectors};
use crate::model::Score;

/// Deeper than any tree over 32-bit ids.
const MAX_HEIGHT: usize = 12;

/// Calls `visit(leaf, lane)` for each point whose key is at most `key` in every dimension, or at least `key` if
/// `AT_MOST` is false. `rotation` varies the order of the visits.
#[inline(always)]
fn walk<S: Simd, const AT_MOST: bool>(
    simd: S,
    tree: &Tree,
    key: &[f32],
    rotation: u32,
    mut visit: impl FnMut(u32, usize) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let (root, dimensions, leaves) = (tree.root(), key.len(), tree.corners(0, AT_MOST));
    let mut path = [(0u32, 0u16); MAX_HEIGHT];
    let (mut height, mut node) = (root, 0);
    let mut lanes = mask::<S, AT_MOST>(simd, tree.corners(root, AT_MOST), key) as u16;
    loop {
        let turn = (rotation >> (4 * height % 32)) % LANES as u32;
        if height <= 1 {
            // Most of the time is spent here, scanning leaves of which few have a hit.
            let children = &tree.levels[height].children[node as usize];
            while lanes != 0 {
                let lane = take_lane(&mut lanes, turn);
                let (leaf, mut hits) = match height {
                    0 => (node, 1 << lane),
                    _ => {
                        let corners = &leaves[children[lane] as usize * dimensions..];
                        (children[lane], mask::<S, AT_MOST>(simd, corners, key) as u16)
                    }
                };
                while hits != 0 {
                    visit(leaf, take_lane(&mut hits, rotation % LANES as u32))?;
                }
            }
        }
        if lanes != 0 {
            let lane = take_lane(&mut lanes, turn);
            path[height] = (node, lanes);
            (node, height) = (tree.levels[height].children[node as usize][lane], height - 1);
            let corners = &tree.corners(height, AT_MOST)[node as usize * dimensions..];
            lanes = mask::<S, AT_MOST>(simd, corners, key) as u16;
        } else if height < root {
            height += 1;
            (node, lanes) = path[height];
        } else {
            return ControlFlow::Continue(());
        }
    }
}

/// Clears and returns the first set lane at or after `turn`, wrapping around.
#[inline(always)]
fn take_lane(lanes: &mut u16, turn: u32) -> usize {
    let lane = (lanes.rotate_right(turn).trailing_zeros() + turn) as usize % LANES;
    *lanes &= !(1 << lane);
    lane
}

/// Whether a lane differs from `key` in every dimension, so that the narrow test was exact.
#[inline(always)]
fn is_apart(corners: &[Lanes], lane: usize, key: &[f32]) -> bool {
    corners.iter().zip(key).all(|(lanes, &value)| lanes.0[lane] != value)
}

pub fn above(
    tree: &Tree,
    vectors: &Vectors,
    vector: &[Score],
    rotation: u32,
    visit: &mut dyn FnMut(PointId, bool) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let key = &tree.narrowing.key(vector)[..];
    let confirm = |leaf: u32, lane: usize| {
        let id = tree.levels[0].children[leaf as usize][lane];
        if is_apart(tree.low(0, leaf), lane, key) {
            return visit(id, false);
        }
        match vectors.shape().compare(vectors.get(id), vector) {
            Some(order) if order.is_le() => visit(id, order.is_eq()),
            _ => ControlFlow::Continue(()),
        }
    };
    dispatch!(tree.simd, simd => walk::<_, true>(simd, tree, key, rotation, confirm))
}

pub fn below(tree: &Tree, vectors: &Vectors, vector: &[Score], found: &mut Vec<PointId>) {
    let (key, shape) = (&tree.narrowing.key(vector)[..], vectors.shape());
    let confirm = |leaf: u32, lane: usize| {
        let id = tree.levels[0].children[leaf as usize][lane];
        if is_apart(tree.low(0, leaf), lane, key) || shape.dominates(vector, vectors.get(id)) {
            found.push(id);
        }
        ControlFlow::Continue(())
    };
    let _ = dispatch!(tree.simd, simd => walk::<_, false>(simd, tree, key, 0, confirm));
}

/// Some dominators of `vector`: every direct one, and usually few others.
pub fn near_above(tree: &Tree, vectors: &Vectors, vector: &[Score]) -> Vec<PointId> {
    let mut search =
        Nearest { tree, vectors, vector, key: tree.narrowing.key(vector), found: Vec::new() };
    search.descend(tree.root(), 0);
    search.found.into_iter().map(|(id, _)| id).collect()
}

struct Nearest<'a> {
    tree: &'a Tree,
    vectors: &'a Vectors,
    vector: &'a [Score],
    key: NarrowKey,
    found: Vec<(PointId, NarrowKey)>,
}

impl Nearest<'_> {
    /// Takes the nearest boxes first, and skips those wholly above a dominator already found.
    fn descend(&mut self, height: usize, node: u32) {
        let tree = self.tree;
        let high = tree.high(height, node);
        let mut open = plain_mask(tree.low(height, node), &self.key, |low, value| low <= value);
        let mut nearness = [0.0f32; LANES];
        for (lanes, &value) in high.iter().zip(&self.key) {
            nearness.iter_mut().zip(lanes.0).for_each(|(sum, corner)| *sum += corner.min(value));
        }
        let mut checked = 0;
        while open != 0 {
            for (_, between) in &self.found[checked..] {
                open &= !plain_mask(high, between, |high, value| high < value);
            }
            checked = self.found.len();
            let lanes = (0..LANES).filter(|lane| open & 1 << lane != 0);
            let Some(lane) = lanes.max_by(|&a, &b| nearness[a].total_cmp(&nearness[b])) else {
                return;
            };
            open &= !(1 << lane);
            let child = tree.levels[height].children[node as usize][lane];
            if height > 0 {
                self.descend(height - 1, child);
            } else if self.vectors.shape().dominates(self.vectors.get(child), self.vector) {
                self.found.push((child, high.iter().map(|lanes| lanes.0[lane]).collect()));
            }
        }
    }
}
