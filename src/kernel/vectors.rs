//! An arena of score vectors, which indexes refer to by id.

use std::sync::Arc;

use crate::model::{Score, Shape};

/// Names a stored vector. Ids are reused once freed.
pub type PointId = u32;

/// Score vectors of one shape, side by side in memory.
pub struct Vectors {
    shape: Arc<Shape>,
    scores: Vec<Score>,
    free: Vec<PointId>,
}

impl Vectors {
    /// An empty arena.
    pub fn new(shape: Arc<Shape>) -> Vectors {
        Vectors { shape, scores: Vec::new(), free: Vec::new() }
    }

    /// The shape of every vector here.
    #[inline]
    pub fn shape(&self) -> &Arc<Shape> {
        &self.shape
    }

    /// The vector stored as `id`.
    #[inline]
    pub fn get(&self, id: PointId) -> &[Score] {
        let width = self.shape.width();
        &self.scores[id as usize * width..][..width]
    }

    /// Whether the vector `a` dominates the vector `b`.
    #[inline]
    pub fn dominates(&self, a: PointId, b: PointId) -> bool {
        self.shape.dominates(self.get(a), self.get(b))
    }

    /// Stores a copy of `vector`.
    pub fn add(&mut self, vector: &[Score]) -> PointId {
        if let Some(id) = self.free.pop() {
            self.scores[id as usize * vector.len()..][..vector.len()].copy_from_slice(vector);
            return id;
        }
        if self.scores.is_empty() {
            self.scores.reserve_exact(vector.len());
        }
        self.scores.extend_from_slice(vector);
        (self.scores.len() / vector.len() - 1) as PointId
    }

    /// Lets `id` be used again.
    pub fn release(&mut self, id: PointId) {
        self.free.push(id);
    }
}

/// The entry for `id` in a table that grows on demand.
#[inline]
pub fn slot<T: Default>(table: &mut Vec<T>, id: PointId) -> &mut T {
    let index = id as usize;
    if index >= table.len() {
        // With a million keys, most tables hold one entry.
        if table.is_empty() {
            table.reserve_exact(index + 1);
        }
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}

/// Makes room for `more` items in a vector that may grow to millions. A large vector grows eightfold, because each
/// reallocation leaves the old allocation behind, whereas capacity that is never written takes no physical memory.
/// A small vector is left to grow as usual.
#[inline]
pub fn make_room<T>(items: &mut Vec<T>, more: usize) {
    if items.len() >= 1 << 14 && items.len() + more > items.capacity() {
        items.reserve_exact(7 * items.len());
    }
}
