//! The directed skyline graph over the points of a result, kept up to date.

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

/// The shown points. Whatever dominates a shown point is shown too, so no edge is missing.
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

    /// Where the edges from a point lead.
    pub fn above(&self, id: PointId) -> &[PointId] {
        self.above.get(id as usize).map_or(&[], |above| above)
    }

    /// Applies a batch: points that `left`, `entered`, or stayed but were `altered` in their rows.
    /// Returns the points whose edges, or the rows at their far ends, may have changed.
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

    /// Whether a parent of `lower` stands between it and `upper`. Should that parent have left,
    /// `lower` is revisited on its account.
    fn is_screened(&self, vectors: &Vectors, lower: PointId, upper: PointId) -> bool {
        self.edges == Edges::Direct
            && self.above(lower).iter().any(|&parent| vectors.dominates(upper, parent))
    }
}
