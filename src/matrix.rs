//! `Matrix`: the batch kernels for a program that has all its points at hand and ranks them once.

use std::sync::Arc;

use crate::kernel::batch::rank::{FEW, rank};
use crate::kernel::filter::local_filter::LocalFilter;
use crate::kernel::filter::runs::Run;
use crate::kernel::plan::Reach;
use crate::model::{Error, Interrupt, Score, ScoreTable, Shape, Vector, in_parts, require};
use crate::query::results::measures::volume;

/// How many rows are scored and filtered at a time. Also the fewest rows that are worth a thread of their own.
const BLOCK: usize = 4096;

/// Points with equally important scores, which are read where they lie. Nothing is kept, and with
/// one thread none is started.
///
/// ```
/// use skystream::{Matrix, Score};
///
/// let hotels = [[4, 400], [16, 60], [8, 500]];
/// let matrix = Matrix::new(hotels.len(), 2, |row, column| Score::lowest(hotels[row][column]));
/// assert_eq!(matrix.skyline()?, [true, true, false]);
/// assert_eq!(matrix.layers()?, [1, 1, 2]);
/// # Ok::<(), skystream::Error>(())
/// ```
pub struct Matrix<F> {
    rows: usize,
    columns: usize,
    score: F,
    threads: usize,
    interrupt: Interrupt,
}

impl<F: Fn(usize, usize) -> Score + Sync> Matrix<F> {
    /// A matrix of `rows` points with `columns` scores each. `score(row, column)` gives one score; both indices
    /// count from 0.
    pub fn new(rows: usize, columns: usize, score: F) -> Matrix<F> {
        Matrix { rows, columns, score, threads: 1, interrupt: Interrupt::default() }
    }

    /// Lets the ranking use up to `threads` threads. Raising `interrupt` makes a running computation return an
    /// error.
    #[must_use]
    pub fn with_threads(self, threads: usize, interrupt: Interrupt) -> Matrix<F> {
        Matrix { threads: threads.max(1), interrupt, ..self }
    }

    /// The volume that the points dominate, up to a `reference` that is scored as they are.
    ///
    /// # Errors
    ///
    /// As [`Self::skyline`], and if the reference does not fit, a score is infinitely good, or the work would take too long.
    pub fn hypervolume(&self, reference: &[Score]) -> Result<f64, Error> {
        self.shape()?;
        let cost = |score: Score| {
            if score == Score::MISSING { f64::INFINITY.into() } else { score.number() }
        };
        let reference = Vec::from_iter(reference.iter().copied().map(cost));
        require(
            reference.len() == self.columns && reference.iter().all(|end| end.nearest.is_finite()),
            format!("the reference needs a finite value for each of the {} columns", self.columns),
        )?;
        let costs = |row| (0..self.columns).map(move |column| cost((self.score)(row, column)));
        let is_boundless = |&row: &usize| costs(row).any(|cost| cost.nearest == f64::NEG_INFINITY);
        if let Some(row) = (0..self.rows).find(is_boundless) {
            let message = format!("row {} is infinitely good, so the front has no volume", row + 1);
            return Err(Error::data(message));
        }
        volume((0..self.rows).map(costs), &reference, &self.interrupt)
    }

    /// For each point, whether no other dominates it.
    ///
    /// # Errors
    ///
    /// If there are no columns or more than 64, or 2^32 rows, or it is interrupted.
    pub fn skyline(&self) -> Result<Vec<bool>, Error> {
        let shape = self.shape()?;
        if self.rows <= FEW {
            let ranks = self.rank(&shape, 0..self.rows, Some(1))?;
            return Ok(ranks.into_iter().map(|rank| rank > 0).collect());
        }
        let mut mask = vec![false; self.rows];
        let part = self.rows.div_ceil(self.threads).max(BLOCK);
        let mut parts: Vec<&mut [bool]> = mask.chunks_mut(part).collect();
        in_parts(self.threads, 1, &mut parts, |first, parts| {
            for (mask, start) in parts.iter_mut().zip((first * part..).step_by(part)) {
                self.filter(&shape, start, mask);
            }
        });
        let survivors: Vec<usize> = (0..self.rows).filter(|&row| mask[row]).collect();
        let ranks = self.rank(&shape, survivors.iter().copied(), Some(1))?;
        survivors.into_iter().zip(ranks).for_each(|(row, rank)| mask[row] = rank > 0);
        Ok(mask)
    }

    /// For each point, its layer. The skyline is layer 1.
    ///
    /// # Errors
    ///
    /// As [`skyline`](Self::skyline).
    pub fn layers(&self) -> Result<Vec<u32>, Error> {
        self.rank(&*self.shape()?, 0..self.rows, None)
    }

    fn shape(&self) -> Result<Arc<Shape>, Error> {
        require((1..=64).contains(&self.columns), "a point has from 1 to 64 values")?;
        require(self.rows < u32::MAX as usize, "there must be fewer than 2^32 points")?;
        Ok(Arc::new(Shape::plain(self.columns)))
    }

    /// Sets `mask[i]` for each row `start + i` that passes the filter. Every skyline row passes, and so may some
    /// rows that lose.
    fn filter(&self, shape: &Arc<Shape>, start: usize, mask: &mut [bool]) {
        let mut filter = LocalFilter::new(shape.clone(), Reach::Skyband(1));
        for (mask, start) in mask.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
            if self.interrupt.is_raised() {
                return;
            }
            let score = |row, column| (self.score)(start + row, column);
            let table = ScoreTable::from_fn(mask.len(), self.columns, score, Vec::new());
            filter.filter(&table, &Run::all(mask.len()), true, |row, _| mask[row] = true);
        }
    }

    fn rank(
        &self,
        shape: &Shape,
        rows: impl ExactSizeIterator<Item = usize>,
        band: Option<usize>,
    ) -> Result<Vec<u32>, Error> {
        let mut scores = Vec::with_capacity(rows.len() * self.columns);
        rows.for_each(|row| {
            scores.extend((0..self.columns).map(|column| (self.score)(row, column)))
        });
        let vectors = Vec::from_iter(scores.chunks(self.columns).map(Vector::Exact));
        let ranks = rank(shape, &vectors, band, usize::MAX, self.threads, &self.interrupt);
        if self.interrupt.is_raised() { Err(Error::interrupted()) } else { Ok(ranks) }
    }
}
