//! What the kernels need to know of a row.

use super::clock::{NEVER, Tick};
use super::score::{ScoreList, Vector};

/// What the kernels need to know of a row. Clones should be cheap.
pub trait Ranked: Clone {
    /// The row's place in the input. No two live rows share one.
    fn n(&self) -> u64;
    /// Tells it from any other row that has been live. An entity keeps its number when it is replaced.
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
    /// Its id; empty where its number serves.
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

    /// Makes it share no memory with other rows, so that it can be held for long.
    fn detach(&mut self) {}

    /// Moves rows out of memory of which much belongs to rows that have gone.
    fn compact<'a>(_rows: impl Iterator<Item = &'a mut Self>)
    where
        Self: 'a,
    {
    }
}
