//! Dominance searches in the tree: narrow keys with SIMD, exact scores only to confirm.

use std::ops::ControlFlow;

use multiversion::multiversion;

use super::narrow::Key;
use super::tree::{LANES, Lanes, Tree, mask};
use crate::kernel::score::Score;
use crate::kernel::vectors::{PointId, Vectors};

/// Deeper than any tree over 32-bit ids.
const MAX_HEIGHT: usize = 12;

/// Walks the lanes that `passing` selects in each node, and visits those of the leaves.
#[inline(always)]
fn walk(
    tree: &Tree,
    spin: u32,
    passing: impl Fn(usize, u32) -> u32,
    mut visit: impl FnMut(u32, usize) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut path = [(0u32, 0u16); MAX_HEIGHT];
    let mut height = tree.root();
    let (mut node, mut lanes) = (0, passing(height, 0) as u16);
    loop {
        while lanes == 0 {
            if height == tree.root() {
                return ControlFlow::Continue(());
            }
            height += 1;
            (node, lanes) = path[height];
        }
        let turn = (spin >> (4 * height % 32)) % LANES as u32;
        let lane = (lanes.rotate_right(turn).trailing_zeros() + turn) as usize % LANES;
        lanes &= !(1 << lane);
        if height == 0 {
            visit(node, lane)?;
        } else {
            path[height] = (node, lanes);
            node = tree.levels[height].children[node as usize][lane];
            height -= 1;
            lanes = passing(height, node) as u16;
        }
    }
}

/// Whether a lane differs from `key` in every dimension, so that the narrow test was exact.
#[inline(always)]
fn is_apart(corners: &[Lanes], lane: usize, key: &[f32]) -> bool {
    corners.iter().zip(key).all(|(lanes, &value)| lanes.0[lane] != value)
}

#[multiversion(targets("x86_64+avx2+bmi1"))]
pub fn above<F: FnMut(PointId, bool) -> ControlFlow<()>>(
    tree: &Tree,
    vectors: &Vectors,
    vector: &[Score],
    spin: u32,
    visit: &mut F,
) -> ControlFlow<()> {
    let key = tree.narrowing.key(vector);
    let key = &key[..];
    let passing = |height, node| mask(tree.low(height, node), key, |low, value| low <= value);
    walk(tree, spin, passing, |leaf, lane| {
        let id = tree.levels[0].children[leaf as usize][lane];
        if is_apart(tree.low(0, leaf), lane, key) {
            return visit(id, false);
        }
        match vectors.shape().compare(vectors.get(id), vector) {
            Some(order) if order.is_le() => visit(id, order.is_eq()),
            _ => ControlFlow::Continue(()),
        }
    })
}

#[multiversion(targets("x86_64+avx2+bmi1"))]
pub fn below(tree: &Tree, vectors: &Vectors, vector: &[Score], found: &mut Vec<PointId>) {
    let key = tree.narrowing.key(vector);
    let key = &key[..];
    let passing = |height, node| mask(tree.high(height, node), key, |high, value| high >= value);
    let _ = walk(tree, 0, passing, |leaf, lane| {
        let id = tree.levels[0].children[leaf as usize][lane];
        if is_apart(tree.low(0, leaf), lane, key)
            || vectors.shape().dominates(vector, vectors.get(id))
        {
            found.push(id);
        }
        ControlFlow::Continue(())
    });
}

/// Dominators of `vector`: all the direct ones, and few others.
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
    key: Key,
    found: Vec<(PointId, Key)>,
}

impl Nearest<'_> {
    /// Takes the nearest boxes first, and skips those wholly above a dominator already found.
    fn descend(&mut self, height: usize, node: u32) {
        let tree = self.tree;
        let high = tree.high(height, node);
        let mut open = mask(tree.low(height, node), &self.key, |low, value| low <= value);
        let mut nearness = [0.0f32; LANES];
        for (lanes, &value) in high.iter().zip(&self.key) {
            nearness.iter_mut().zip(lanes.0).for_each(|(sum, corner)| *sum += corner.min(value));
        }
        let mut checked = 0;
        while open != 0 {
            for (_, between) in &self.found[checked..] {
                open &= !mask(high, between, |high, value| high < value);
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
