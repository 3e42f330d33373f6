//! What the kernels need to know of a row.

use super::clock::{NEVER, Tick};
use super::score::{ScoreList, Vector};

/// What the kernels need to know of a row. Clones should be cheap.
pub trait Ranked: Clone {
    /// The row's place in the input. No two live rows share one.
    fn n(&self) -> u64;
    /// Tells the row from any other that has been live. `n` is not enough, because an entity's row can be replaced
    /// by one with the same number.
    fn identity(&self) -> (u64, usize) {
        (self.n(), 0)
    }

    /// Its scores, laid out by the query's [`Shape`](super::Shape).
    fn vector(&self) -> Vector<'_>;

    /// A copy of its scores.
    #[inline]
    fn scores(&self) -> ScoreList {
        self.vector().to_list()
    }
    /// Rows with different keys have separate results.
    fn key(&self) -> &[u8] {
        &[]
    }
    /// The row's id, or empty if the row is identified by its number.
    fn id(&self) -> &[u8] {
        &[]
    }

    /// The first tick at which it is live.
    fn joins(&self) -> Tick {
        0
    }
    /// The first tick at which it is no longer live.
    fn expires(&self) -> Tick {
        NEVER
    }
    /// The probability that it is true.
    fn probability(&self) -> f64 {
        1.0
    }
    /// The memory that it holds, in bytes.
    fn size(&self) -> usize {
        0
    }

    /// Gives the row memory of its own, so that holding it for long does not keep other rows' memory alive.
    fn detach(&mut self) {}

    /// Copies rows out of shared memory that mostly or partly belongs to dropped rows, so that it can be freed.
    fn compact<'a>(_rows: impl Iterator<Item = &'a mut Self>)
    where
        Self: 'a,
    {
    }
}
