//! A balanced tree of bounding boxes over narrow keys, with up to sixteen children for each node.
//!
//! Nodes split as in a B-tree, so sorted input cannot make the tree deep. Inserts make the boxes overlap, which
//! slows searches down. So the tree becomes *stale* after a number of inserts that grows with its size, and `Index`
//! must then build a new one.

use fearless_simd::dispatch;
use smallvec::SmallVec;

use super::lanes::{LANES, Lanes, UNUSED, bound, mask, nearest_lane};
use super::narrow::{NarrowKey, Narrowing, blank_key};
use crate::kernel::vectors::{PointId, Vectors};

/// How full a fresh node is, leaving room for inserts.
const FILL: usize = 14;

/// A point, or a subtree with its box.
struct TreeEntry {
    child: u32,
    low: NarrowKey,
    high: NarrowKey,
}

/// The nodes at one height. In `low` and `high`, node `i` owns the `dimensions` entries from `i * dimensions` on.
#[derive(Default)]
pub struct Level {
    pub children: Vec<[u32; LANES]>,
    lengths: Vec<u8>,
    low: Vec<Lanes>,
    /// Empty for leaves, where a box is a point.
    high: Vec<Lanes>,
}

pub struct Tree {
    pub narrowing: Narrowing,
    /// The vector instructions that this processor has.
    pub simd: fearless_simd::Level,
    /// Leaves first. The last level holds only the root.
    pub levels: SmallVec<[Level; 2]>,
    dimensions: usize,
    len: usize,
    inserts_left: usize,
}

impl Tree {
    pub fn build(vectors: &Vectors, ids: &[PointId]) -> Tree {
        let narrowing = Narrowing::learn(vectors, ids);
        let dimensions = vectors.shape().dimensions().len();
        let mut points: Vec<(NarrowKey, PointId)> =
            ids.iter().map(|&id| (narrowing.key(vectors.get(id)), id)).collect();
        let mut height = 0;
        while ids.len() > FILL.pow(height + 1) {
            height += 1;
        }
        // In two dimensions, splits alone keep the boxes apart.
        let inserts_left = (ids.len() * if dimensions <= 2 { 15 } else { 1 }).max(256);
        let levels = (0..=height).map(|_| Level::default()).collect();
        let simd = fearless_simd::Level::new();
        let mut tree = Tree { narrowing, simd, levels, dimensions, len: ids.len(), inserts_left };
        tree.pack(height as usize, &mut points);
        tree
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_stale(&self) -> bool {
        self.inserts_left == 0
    }

    pub fn root(&self) -> usize {
        self.levels.len() - 1
    }

    /// The low corners of all nodes at a height, or the high ones.
    #[inline(always)]
    pub fn corners(&self, height: usize, low: bool) -> &[Lanes] {
        let level = &self.levels[height];
        if low || height == 0 { &level.low } else { &level.high }
    }

    #[inline(always)]
    pub fn low(&self, height: usize, node: u32) -> &[Lanes] {
        &self.corners(height, true)[node as usize * self.dimensions..][..self.dimensions]
    }

    #[inline(always)]
    pub fn high(&self, height: usize, node: u32) -> &[Lanes] {
        &self.corners(height, false)[node as usize * self.dimensions..][..self.dimensions]
    }

    pub fn ids(&self) -> Vec<PointId> {
        let leaves = self.levels[0].children.iter().zip(&self.levels[0].lengths);
        leaves.flat_map(|(ids, &length)| &ids[..length.into()]).copied().collect()
    }

    pub fn insert(&mut self, vectors: &Vectors, id: PointId) {
        let key = self.narrowing.key(vectors.get(id));
        let root = self.root();
        if let Some(sibling) = self.insert_under(root, 0, &key, id) {
            let halves = [self.summarize(root, 0), sibling];
            self.levels.push(Level::default());
            self.add_node(root + 1, &halves);
        }
        self.len += 1;
        self.inserts_left -= 1;
    }

    pub fn remove(&mut self, vectors: &Vectors, id: PointId) {
        let key = self.narrowing.key(vectors.get(id));
        if self.remove_under(self.root(), 0, &key, id) {
            self.len -= 1;
        }
    }

    fn length(&self, height: usize, node: u32) -> usize {
        self.levels[height].lengths[node as usize].into()
    }

    /// Builds the subtree of `points`, and returns its node.
    fn pack(&mut self, height: usize, points: &mut [(NarrowKey, PointId)]) -> u32 {
        let node = self.add_node(height, &[]);
        if height == 0 {
            for (key, id) in points {
                self.append(0, node, *id, key, key);
            }
        } else {
            let parts = points.len().div_ceil(FILL.pow(height as u32));
            self.pack_children(height, node, points, parts);
        }
        node
    }

    fn pack_children(
        &mut self,
        height: usize,
        node: u32,
        points: &mut [(NarrowKey, PointId)],
        parts: usize,
    ) {
        if parts == 1 {
            let child = self.pack(height - 1, points);
            let TreeEntry { child, low, high } = self.summarize(height - 1, child);
            return self.append(height, node, child, &low, &high);
        }
        let sample = points.iter().step_by(points.len().div_ceil(128)).map(|(key, _)| &key[..]);
        let axis = most_spread(self.dimensions, sample);
        let cut = points.len() * (parts / 2) / parts;
        points.select_nth_unstable_by(cut, |a, b| a.0[axis].total_cmp(&b.0[axis]));
        let (left, right) = points.split_at_mut(cut);
        self.pack_children(height, node, left, parts / 2);
        self.pack_children(height, node, right, parts - parts / 2);
    }

    /// Returns the new sibling of `node`, if it had to split.
    fn insert_under(
        &mut self,
        height: usize,
        node: u32,
        key: &NarrowKey,
        id: PointId,
    ) -> Option<TreeEntry> {
        if height == 0 {
            return self.append_or_split(0, node, id, key, key);
        }
        let lane = dispatch!(self.simd, simd => nearest_lane(simd, self.low(height, node), self.high(height, node), key));
        let child = self.levels[height].children[node as usize][lane];
        let Some(sibling) = self.insert_under(height - 1, child, key, id) else {
            let (level, first) = (&mut self.levels[height], node as usize * self.dimensions);
            let corners = level.low[first..].iter_mut().zip(&mut level.high[first..]);
            for ((low, high), &value) in corners.zip(key) {
                low.0[lane] = low.0[lane].min(value);
                high.0[lane] = high.0[lane].max(value);
            }
            return None;
        };
        self.tighten(height, node, lane);
        self.append_or_split(height, node, sibling.child, &sibling.low, &sibling.high)
    }

    fn append_or_split(
        &mut self,
        height: usize,
        node: u32,
        child: u32,
        low: &NarrowKey,
        high: &NarrowKey,
    ) -> Option<TreeEntry> {
        if self.length(height, node) < LANES {
            self.append(height, node, child, low, high);
            return None;
        }
        let mut entries: Vec<TreeEntry> =
            (0..LANES).rev().map(|lane| self.take(height, node, lane)).collect();
        entries.push(TreeEntry { child, low: low.clone(), high: high.clone() });
        let axis = most_spread(self.dimensions, entries.iter().map(|entry| &entry.low[..]));
        entries.sort_unstable_by(|a, b| a.low[axis].total_cmp(&b.low[axis]));
        let (kept, moved) = entries.split_at(LANES / 2);
        for entry in kept {
            self.append(height, node, entry.child, &entry.low, &entry.high);
        }
        let sibling = self.add_node(height, moved);
        Some(self.summarize(height, sibling))
    }

    fn remove_under(&mut self, height: usize, node: u32, key: &[f32], id: PointId) -> bool {
        let children = self.levels[height].children[node as usize];
        let children = &children[..self.length(height, node)];
        if height == 0 {
            let lane = children.iter().position(|&child| child == id);
            return lane.map(|lane| self.take(0, node, lane)).is_some();
        }
        let (low, high) = (self.low(height, node), self.high(height, node));
        let mut holding = dispatch!(self.simd, simd => mask::<_, true>(simd, low, key) & mask::<_, false>(simd, high, key));
        while holding != 0 {
            let lane = holding.trailing_zeros() as usize;
            holding &= holding - 1;
            if self.remove_under(height - 1, children[lane], key, id) {
                if self.length(height - 1, children[lane]) == 0 {
                    self.take(height, node, lane);
                } else {
                    self.tighten(height, node, lane);
                }
                return true;
            }
        }
        false
    }

    fn add_node(&mut self, height: usize, entries: &[TreeEntry]) -> u32 {
        let level = &mut self.levels[height];
        level.children.push([0; LANES]);
        level.lengths.push(0);
        level.low.resize(level.low.len() + self.dimensions, UNUSED);
        if height > 0 {
            level.high.resize(level.low.len(), UNUSED);
        }
        let node = level.lengths.len() as u32 - 1;
        for entry in entries {
            self.append(height, node, entry.child, &entry.low, &entry.high);
        }
        node
    }

    fn append(&mut self, height: usize, node: u32, child: u32, low: &[f32], high: &[f32]) {
        let lane = self.length(height, node);
        let level = &mut self.levels[height];
        level.lengths[node as usize] += 1;
        level.children[node as usize][lane] = child;
        self.set_box(height, node, lane, low, high);
    }

    /// Removes a lane, moving the last one into its place.
    fn take(&mut self, height: usize, node: u32, lane: usize) -> TreeEntry {
        let last = self.length(height, node) - 1;
        let (level, first) = (&mut self.levels[height], node as usize * self.dimensions);
        let vacate = |lanes: &mut Lanes| {
            lanes.0.swap(lane, last);
            std::mem::replace(&mut lanes.0[last], f32::NAN)
        };
        let corner = |lanes: &mut [Lanes]| -> NarrowKey {
            lanes[first..][..self.dimensions].iter_mut().map(vacate).collect()
        };
        let low = corner(&mut level.low);
        let high = if height == 0 { low.clone() } else { corner(&mut level.high) };
        level.lengths[node as usize] -= 1;
        let children = &mut level.children[node as usize];
        children.swap(lane, last);
        TreeEntry { child: children[last], low, high }
    }

    fn set_box(&mut self, height: usize, node: u32, lane: usize, low: &[f32], high: &[f32]) {
        let (level, first) = (&mut self.levels[height], node as usize * self.dimensions);
        level.low[first..].iter_mut().zip(low).for_each(|(lanes, &value)| lanes.0[lane] = value);
        if height > 0 {
            let lanes = level.high[first..].iter_mut();
            lanes.zip(high).for_each(|(lanes, &value)| lanes.0[lane] = value);
        }
    }

    /// Shrinks the box in `lane` to what its child holds.
    fn tighten(&mut self, height: usize, node: u32, lane: usize) {
        let entry = self.summarize(height - 1, self.levels[height].children[node as usize][lane]);
        self.set_box(height, node, lane, &entry.low, &entry.high);
    }

    fn summarize(&self, height: usize, node: u32) -> TreeEntry {
        let (low, high) = (self.low(height, node), self.high(height, node));
        let mut entry =
            TreeEntry { child: node, low: blank_key(low.len()), high: blank_key(low.len()) };
        dispatch!(self.simd, simd => bound(simd, low, high, [&mut entry.low, &mut entry.high]));
        entry
    }
}

/// The dimension in which `keys` vary most.
fn most_spread<'a>(dimensions: usize, keys: impl Iterator<Item = &'a [f32]>) -> usize {
    let mut sums: SmallVec<[(f64, f64); 8]> = SmallVec::from_elem((0.0, 0.0), dimensions);
    let mut count = 0.0;
    for key in keys {
        count += 1.0;
        for ((sum, squares), &value) in sums.iter_mut().zip(key) {
            *sum += f64::from(value);
            *squares += f64::from(value).powi(2);
        }
    }
    let spread = |axis: usize| sums[axis].1 - sums[axis].0.powi(2) / count;
    (1..dimensions).fold(0, |best, axis| if spread(axis) > spread(best) { axis } else { best })
}
