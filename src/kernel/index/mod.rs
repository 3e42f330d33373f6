//! A set of points that can be searched by dominance.
//!
//! Throughout the kernels, a point is *above* a vector if it dominates the vector, and *below* if the vector
//! dominates it. Lower scores are better, so a point that is above has the lower scores.
//!
//! A small set is a plain list. A larger one is a tree over approximate `f32` keys, whose hits are confirmed with
//! the exact scores, so every answer is exact.

mod lanes;
mod narrow;
mod search;
mod tree;

use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::vectors::{PointId, Vectors};
use crate::model::Score;
use tree::Tree;

/// Up to this many points, comparing with each is quicker than a tree.
const FEW: usize = 8;

/// A set of ids of distinct vectors. The vectors themselves are in a `Vectors` arena, which callers pass in.
pub struct Index(IndexStructure);

enum IndexStructure {
    Few(SmallVec<[PointId; 4]>),
    Many(Box<Tree>),
}

impl Default for Index {
    fn default() -> Index {
        Index(IndexStructure::Few(SmallVec::new()))
    }
}

impl Index {
    /// The number of points.
    pub fn len(&self) -> usize {
        match &self.0 {
            IndexStructure::Few(ids) => ids.len(),
            IndexStructure::Many(tree) => tree.len(),
        }
    }

    /// Whether there is no point.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every point, in no particular order.
    pub fn ids(&self) -> Vec<PointId> {
        match &self.0 {
            IndexStructure::Few(ids) => ids.to_vec(),
            IndexStructure::Many(tree) => tree.ids(),
        }
    }

    /// Adds a point that is not in the set.
    pub fn insert(&mut self, vectors: &Vectors, id: PointId) {
        match &mut self.0 {
            IndexStructure::Few(ids) if ids.len() < FEW => ids.push(id),
            IndexStructure::Many(tree) if !tree.is_stale() => tree.insert(vectors, id),
            _ => {
                let mut ids = self.ids();
                ids.push(id);
                self.0 = IndexStructure::Many(Box::new(Tree::build(vectors, &ids)));
            }
        }
    }

    /// Removes a point, whose vector must still be in the arena.
    pub fn remove(&mut self, vectors: &Vectors, id: PointId) {
        match &mut self.0 {
            IndexStructure::Few(ids) => ids.retain(|other| *other != id),
            IndexStructure::Many(tree) => {
                tree.remove(vectors, id);
                if tree.len() <= FEW / 4 {
                    self.0 = IndexStructure::Few(tree.ids().into());
                }
            }
        }
    }

    /// Visits the points that dominate or equal `vector`, with `true` for an equal one.
    ///
    /// The order of the visit varies with `rotation`.
    #[inline]
    pub fn at_or_above(
        &self,
        vectors: &Vectors,
        vector: &[Score],
        rotation: u32,
        mut visit: impl FnMut(PointId, bool) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match &self.0 {
            IndexStructure::Few(ids) => ids.iter().try_for_each(|&id| {
                match vectors.shape().compare(vectors.get(id), vector) {
                    Some(order) if order.is_le() => visit(id, order.is_eq()),
                    _ => ControlFlow::Continue(()),
                }
            }),
            IndexStructure::Many(tree) => {
                search::above(tree, vectors, vector, rotation, &mut visit)
            }
        }
    }

    /// Some point that dominates `vector`.
    pub fn any_above(&self, vectors: &Vectors, vector: &[Score], rotation: u32) -> Option<PointId> {
        let mut found = None;
        let _ = self.at_or_above(vectors, vector, rotation, |id, equal| {
            if equal {
                return ControlFlow::Continue(());
            }
            found = Some(id);
            ControlFlow::Break(())
        });
        found
    }

    /// Visits every point that dominates `vector`.
    pub fn each_above(&self, vectors: &Vectors, vector: &[Score], mut visit: impl FnMut(PointId)) {
        let _ = self.at_or_above(vectors, vector, 0, |id, equal| {
            if !equal {
                visit(id);
            }
            ControlFlow::Continue(())
        });
    }

    /// Appends every point that `vector` dominates.
    pub fn below(&self, vectors: &Vectors, vector: &[Score], found: &mut Vec<PointId>) {
        let is_below = |&&id: &&PointId| vectors.shape().dominates(vector, vectors.get(id));
        match &self.0 {
            IndexStructure::Few(ids) => found.extend(ids.iter().filter(is_below)),
            IndexStructure::Many(tree) => search::below(tree, vectors, vector, found),
        }
    }

    /// The points that dominate `vector` with no other point between.
    pub fn directly_above(&self, vectors: &Vectors, vector: &[Score]) -> Vec<PointId> {
        let mut candidates = Vec::new();
        match &self.0 {
            IndexStructure::Few(_) => self.each_above(vectors, vector, |id| candidates.push(id)),
            IndexStructure::Many(tree) => candidates = search::near_above(tree, vectors, vector),
        }
        // Worst first, so that any point between a candidate and `vector` is visited before that candidate.
        candidates.sort_unstable_by(|&a, &b| vectors.get(b).cmp(vectors.get(a)));
        let mut direct: Vec<PointId> = Vec::new();
        for id in candidates {
            if !direct.iter().any(|&between| vectors.dominates(id, between)) {
                direct.push(id);
            }
        }
        direct
    }
}
