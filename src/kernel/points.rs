//! The live rows of one key, grouped into *points*. A point is a distinct score vector with all the rows that share
//! it.
//!
//! The kernels rank points rather than rows, so ties cost little. A point keeps its id and its vector after its
//! last row is taken, until `release`, because the indexes need the vector to remove the point.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::uncertain::threshold::{Threshold, Weight};
use super::vectors::{PointId, Vectors, slot};
use crate::model::{Ranked, Score, Shape};

/// A row at its point.
pub struct StoredRow<R> {
    /// The row.
    pub row: R,
    /// Whether it joined since the last report.
    pub fresh: bool,
}

/// Distinct vectors, each with the rows that share it.
pub struct Points<R> {
    /// The vector of each point.
    pub vectors: Vectors,
    by_vector: HashTable<PointId>,
    /// The rows of each point, in input order, which is usually the order of expiry too.
    rows: Vec<VecDeque<StoredRow<R>>>,
    /// Only where rows are uncertain: the threshold, and the weight of each point.
    weights: Option<Box<(Threshold, Vec<Weight>)>>,
    len: usize,
    bytes: usize,
}

fn hash(vector: &[Score]) -> u64 {
    FixedState::default().hash_one(vector)
}

impl<R: Ranked> Points<R> {
    /// No rows.
    pub fn new(shape: Arc<Shape>, threshold: Option<Threshold>) -> Points<R> {
        Points {
            vectors: Vectors::new(shape),
            by_vector: HashTable::new(),
            rows: Vec::new(),
            weights: threshold.map(|threshold| Box::new((threshold, Vec::new()))),
            len: 0,
            bytes: 0,
        }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.len
    }

    /// The number of points.
    pub fn point_count(&self) -> usize {
        self.by_vector.len()
    }

    /// The memory that the rows hold.
    pub fn row_bytes(&self) -> usize {
        self.bytes
    }

    /// Every point that has rows.
    pub fn ids(&self) -> impl Iterator<Item = PointId> {
        (0..self.rows.len() as PointId).filter(|&id| self.weight(id) > 0)
    }

    /// The rows at a point, in input order.
    pub fn rows(&self, id: PointId) -> &VecDeque<StoredRow<R>> {
        &self.rows[id as usize]
    }

    /// The number of rows at a point, or their total weight if rows are uncertain. It is 0 only if the point has no
    /// rows.
    #[inline]
    pub fn weight(&self, id: PointId) -> Weight {
        match self.weights.as_deref() {
            Some((_, weights)) => weights[id as usize],
            None => self.rows[id as usize].len() as Weight,
        }
    }

    /// What one row adds to the weight of its point.
    #[inline]
    fn weight_of(&self, row: &R) -> Weight {
        self.weights.as_deref().map_or(1, |(threshold, _)| threshold.weight(row.probability()))
    }

    /// The point of `vector`.
    pub fn find(&self, vector: &[Score]) -> Option<PointId> {
        self.by_vector.find(hash(vector), |&id| self.vectors.get(id) == vector).copied()
    }

    /// The row numbered `n` at a point.
    pub fn row(&self, id: PointId, n: u64) -> Option<&StoredRow<R>> {
        self.position(id, n).ok().map(|position| &self.rows[id as usize][position])
    }

    /// Adds a row. Returns the row's point, and the weight that the point had before.
    pub fn add(&mut self, mut held: StoredRow<R>) -> (PointId, Weight) {
        held.row.detach();
        let (row, scores) = (&held.row, held.row.scores());
        let id = self.find(&scores).unwrap_or_else(|| {
            let id = self.vectors.add(&scores);
            self.by_vector.insert_unique(hash(&scores), id, |&id| hash(self.vectors.get(id)));
            slot(&mut self.rows, id).reserve_exact(1);
            id
        });
        let weight = self.weight_of(row);
        if let Some(weights) = &mut self.weights {
            *slot(&mut weights.1, id) += weight;
        }
        self.len += 1;
        self.bytes += row.size();
        let (Ok(position) | Err(position)) = self.position(id, row.n());
        self.rows[id as usize].insert(position, held);
        (id, self.weight(id) - weight)
    }

    /// Notes that a row has been through a report.
    pub fn mark_reported(&mut self, id: PointId, n: u64) {
        if let Ok(position) = self.position(id, n) {
            self.rows[id as usize][position].fresh = false;
        }
    }

    /// Takes a row out. Its point stays until it is released.
    pub fn take(&mut self, id: PointId, n: u64) -> Option<StoredRow<R>> {
        let position = self.position(id, n).ok()?;
        let held = self.rows[id as usize].remove(position)?;
        let weight = self.weight_of(&held.row);
        if let Some(weights) = &mut self.weights {
            weights.1[id as usize] -= weight;
        }
        self.len -= 1;
        self.bytes -= held.row.size();
        Some(held)
    }

    /// Forgets a point and any rows still at it.
    pub fn release(&mut self, id: PointId) {
        let Ok(entry) = self.by_vector.find_entry(hash(self.vectors.get(id)), |&other| other == id)
        else {
            return;
        };
        entry.remove();
        self.vectors.release(id);
        if let Some(weights) = &mut self.weights {
            weights.1[id as usize] = 0;
        }
        let rows = &mut self.rows[id as usize];
        self.len -= rows.len();
        self.bytes -= rows.drain(..).map(|held| held.row.size()).sum::<usize>();
        rows.shrink_to(1);
    }

    fn position(&self, id: PointId, n: u64) -> Result<usize, usize> {
        let rows = &self.rows[id as usize];
        match (rows.front(), rows.back()) {
            (Some(first), _) if first.row.n() == n => Ok(0),
            (_, Some(last)) if last.row.n() < n => Err(rows.len()),
            _ => rows.binary_search_by_key(&n, |held| held.row.n()),
        }
    }
}
