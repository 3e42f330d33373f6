//! The directed skyline graph (DSG): for each point of a result, edges to the points that dominate it.
//!
//! Groups and uncertain rows need the edges to all dominators, and the parents of layers need only the direct ones.
//! If `a` dominates `b` and `b` dominates `c`, then `c` has edges to `a` and `b` with `Edges::All`, and only to `b`
//! with `Edges::Direct`. An update recomputes the edges only of new points and of points below a changed one.

use smallvec::SmallVec;

use super::index::Index;
use super::vectors::{PointId, Vectors, slot};

/// Which edges the graph keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edges {
    /// None: only the index of the points is wanted.
    None,
    /// From each point to its dominators with no other between.
    Direct,
    /// From each point to all its dominators.
    All,
}

/// The graph over the points of a result. Every dominator of such a point is in the result too, so no edge is
/// missing.
pub struct Dsg {
    edges: Edges,
    index: Index,
    above: Vec<SmallVec<[PointId; 4]>>,
}

impl Dsg {
    /// An empty graph.
    pub fn new(edges: Edges) -> Dsg {
        Dsg { edges, index: Index::default(), above: Vec::new() }
    }

    /// The points of the graph.
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// The dominators of a point: all of them or only the direct ones, depending on `Edges`.
    pub fn above(&self, id: PointId) -> &[PointId] {
        self.above.get(id as usize).map_or(&[], |above| above)
    }

    /// Applies a batch of changes: the points that `left` the result, `entered` it, or stayed with `altered` rows.
    /// Returns the points whose edges, or whose dominators' rows, may have changed.
    pub fn update(
        &mut self,
        vectors: &Vectors,
        left: &[PointId],
        entered: &[PointId],
        altered: &[PointId],
    ) -> Vec<PointId> {
        left.iter().for_each(|&id| self.index.remove(vectors, id));
        let mut affected = Vec::new();
        if self.edges != Edges::None {
            let mut below = Vec::new();
            for &id in left.iter().chain(entered).chain(altered) {
                self.index.below(vectors, vectors.get(id), &mut below);
                affected
                    .extend(below.drain(..).filter(|&lower| !self.is_screened(vectors, lower, id)));
                if affected.len() > 2 * self.index.len() {
                    affected.sort_unstable();
                    affected.dedup();
                }
            }
            affected.extend(entered);
            affected.sort_unstable();
            affected.dedup();
        }
        entered.iter().for_each(|&id| self.index.insert(vectors, id));
        for &id in &affected {
            let above = slot(&mut self.above, id);
            above.clear();
            let vector = vectors.get(id);
            match self.edges {
                Edges::Direct => above.extend(self.index.directly_above(vectors, vector)),
                _ => self.index.each_above(vectors, vector, |dominator| above.push(dominator)),
            }
        }
        affected
    }

    /// Whether `upper` dominates a parent of `lower`, so that `upper` cannot be a direct dominator of `lower`. If
    /// that parent has itself left, its own removal causes `lower` to be revisited.
    fn is_screened(&self, vectors: &Vectors, lower: PointId, upper: PointId) -> bool {
        self.edges == Edges::Direct
            && self.above(lower).iter().any(|&parent| vectors.dominates(upper, parent))
    }
}
