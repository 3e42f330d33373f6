//! The k-skyband of a stream that only grows, for any scores.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::index::Index;
use super::score::{Score, Shape};
use super::score_table::{GROUP, ScoreTable};
use super::shield::Shield;
use super::vectors::{PointId, Vectors, slot};

/// After this many losses that it did not stop, the shield learns from only a few of them.
const EAGER_LESSONS: u32 = 2048;

/// The distinct vectors that have fewer than `k` dominators so far.
pub struct Front {
    k: u32,
    vectors: Vectors,
    index: Index,
    tallies: Vec<Tally>,
    shield: Option<Box<Shield>>,
    losses: u32,
    beaten: Vec<PointId>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    rows: u32,
    dominators: u32,
}

/// What became of an offered row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It has `k` dominators.
    Lost,
    /// It is in the band, behind `k` equal rows that already decide all that it could.
    Surplus,
    /// It is in the band.
    Kept,
}

impl Front {
    /// An empty band; `k` is 1 for a skyline.
    pub fn new(shape: Arc<Shape>, k: u32) -> Front {
        Front {
            k,
            vectors: Vectors::new(shape),
            index: Index::default(),
            tallies: Vec::new(),
            shield: None,
            losses: 0,
            beaten: Vec::new(),
        }
    }

    /// The number of distinct vectors in the band.
    #[cfg(feature = "internals")]
    pub fn points(&self) -> usize {
        self.index.len()
    }

    /// Forgets every row.
    pub fn clear(&mut self) {
        self.vectors.clear();
        self.losses = 0;
        self.index = Index::default();
        self.shield.iter_mut().for_each(|shield| shield.clear());
    }

    /// Offers the rows of `table` in turn, and visits those that do not lose.
    pub fn filter(&mut self, table: &ScoreTable, mut keep: impl FnMut(usize, Verdict)) {
        let mut from = 0;
        while let Some((group, mut passing)) = match &mut self.shield {
            Some(shield) => shield.next_breach(table, from),
            None => Some((from, u64::MAX)),
        } {
            while passing != 0 {
                let row = group * GROUP + passing.trailing_zeros() as usize;
                passing &= passing - 1;
                if row >= table.rows() {
                    return;
                }
                match self.place(table.vector(row)) {
                    Verdict::Lost => {}
                    verdict => keep(row, verdict),
                }
            }
            from = group + 1;
        }
    }

    /// Offers one row.
    #[inline]
    pub fn offer(&mut self, vector: &[Score]) -> Verdict {
        if self.is_shielded_from(vector) { Verdict::Lost } else { self.place(vector) }
    }

    /// Whether `vector` would lose, without offering it.
    pub fn beats(&mut self, vector: &[Score]) -> bool {
        self.is_shielded_from(vector) || self.look_up(vector).is_none()
    }

    #[inline]
    fn is_shielded_from(&mut self, vector: &[Score]) -> bool {
        self.shield.as_mut().is_some_and(|shield| shield.stops(vector))
    }

    /// Unless `vector` loses: its number of dominators, and the point equal to it.
    #[inline]
    fn look_up(&mut self, vector: &[Score]) -> Option<(u32, Option<PointId>)> {
        let (mut dominators, mut twin) = (0, None);
        let mut winners: SmallVec<[PointId; 4]> = SmallVec::new();
        let search = self.index.at_or_above(&self.vectors, vector, 0, |id, equal| {
            if equal {
                // It is in the band, so its twin is too.
                twin = Some(id);
                return ControlFlow::Break(());
            }
            winners.push(id);
            dominators += self.tallies[id as usize].rows;
            if dominators >= self.k { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if search.is_continue() || twin.is_some() {
            return Some((dominators, twin));
        }
        // A shield pays only where many rows lose.
        self.losses = self.losses.wrapping_add(1);
        if self.losses > 32 && (self.losses < EAGER_LESSONS || self.losses.is_multiple_of(16)) {
            let shape = self.vectors.shape();
            let shield = self.shield.get_or_insert_with(|| Box::new(Shield::new(shape)));
            shield.learn(winners.iter().map(|&id| self.vectors.get(id)));
        }
        None
    }

    fn place(&mut self, vector: &[Score]) -> Verdict {
        match self.look_up(vector) {
            None => return Verdict::Lost,
            Some((_, Some(twin))) if self.tallies[twin as usize].rows == self.k => {
                return Verdict::Surplus;
            }
            Some((_, Some(twin))) => self.tallies[twin as usize].rows += 1,
            Some((dominators, None)) => {
                let id = self.vectors.add(vector);
                *slot(&mut self.tallies, id) = Tally { rows: 1, dominators };
                self.index.insert(&self.vectors, id);
            }
        }
        self.index.below(&self.vectors, vector, &mut self.beaten);
        for id in self.beaten.drain(..) {
            let tally = &mut self.tallies[id as usize];
            tally.dominators += 1;
            if tally.dominators >= self.k {
                self.index.remove(&self.vectors, id);
                self.vectors.release(id);
            }
        }
        Verdict::Kept
    }
}
