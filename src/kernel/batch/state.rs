//! The rows of one key as a plain list, which is ranked when a result is due.

use foldhash::HashMap;

use super::rank::rank;
use crate::kernel::plan::{Goal, Plan, Reach, Removals};
use crate::model::{Ranked, Score, Ties};

/// What the list holds for a row, with its spare room and its share of a ranking.
const ROW_BYTES: usize = 60;
/// The most memory for rows that wait to be ranked, unless the result itself is larger.
const BACKLOG_BYTES: usize = 100 << 20;
const LEAST_BACKLOG: usize = 2 << 10;

/// Rows, of which some may have lost or been removed since the list was last thinned.
pub struct Unranked<R> {
    /// Each with its number, so that a removal need not visit the others.
    rows: Vec<(u64, R)>,
    /// Each number with the length of the list then, since a later row may have it again.
    removed: Vec<(u64, usize)>,
    bytes: usize,
    /// The size at which the list is next thinned.
    thin_at: usize,
}

impl<R: Ranked> Unranked<R> {
    /// No rows.
    pub fn new() -> Unranked<R> {
        Unranked { rows: Vec::new(), removed: Vec::new(), bytes: 0, thin_at: LEAST_BACKLOG }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn insert(&mut self, row: R) {
        self.bytes += ROW_BYTES + row.size();
        self.rows.push((row.n(), row));
    }

    /// Removes a row, if it is held.
    pub fn remove(&mut self, row: &R) {
        self.removed.push((row.n(), self.rows.len()));
        if self.removed.len() > self.rows.len() / 2 {
            self.apply_removals();
        }
    }

    pub fn rows(&mut self) -> impl Iterator<Item = &R> {
        self.apply_removals();
        self.rows.iter().map(|(_, row)| row)
    }

    /// Drops the rows that have lost for good, if enough have come since the last time.
    pub fn thin(&mut self, plan: &Plan) {
        let (Some(Reach::Skyband(k)), Removals::Never) = (plan.reach, plan.removals) else {
            return;
        };
        if self.bytes < self.thin_at {
            return;
        }
        let (before, mut ranks) = (self.bytes, self.ranks(plan, k as usize).into_iter());
        let lost = self.rows.extract_if(.., |_| ranks.next() == Some(0));
        self.bytes -= lost.map(|(_, row)| ROW_BYTES + row.size()).sum::<usize>();
        // Each thinning tests the winners again, so it is rare where they are many or most.
        let backlog = if self.rows.len() < 1000 { 0 } else { (32 * self.bytes).min(BACKLOG_BYTES) };
        let room = plan.limits.max_bytes.saturating_sub(self.bytes) / 4;
        let growth = if self.bytes > before / 10 * 9 { 7 * self.bytes } else { self.bytes / 2 };
        self.thin_at = self.bytes + backlog.max(growth).max(LEAST_BACKLOG).min(room);
    }

    /// The rows of the result, each with its layer.
    pub fn ranked(&mut self, plan: &Plan) -> impl Iterator<Item = (&R, u32)> + use<'_, R> {
        self.apply_removals();
        let ranks = self.ranks(plan, 1);
        self.rows.iter().map(|(_, row)| row).zip(ranks).filter(|&(_, layer)| layer > 0)
    }

    fn apply_removals(&mut self) {
        if !self.removed.is_empty() {
            let (removed, mut positions): (HashMap<u64, usize>, _) =
                (self.removed.drain(..).collect(), 1..);
            let gone =
                self.rows.extract_if(.., |(n, _)| positions.next().as_ref() <= removed.get(n));
            self.bytes -= gone.map(|(_, row)| ROW_BYTES + row.size()).sum::<usize>();
        }
    }

    /// The layer of each row, or 0 if it is out. `--ties` leaves `shown` of equal rows in.
    fn ranks(&mut self, plan: &Plan, shown: usize) -> Vec<u32> {
        self.rows.sort_by_key(|&(n, _)| n);
        let mut vectors: Vec<&[Score]> = self.rows.iter().map(|(_, row)| row.scores()).collect();
        let (k, ties) = match plan.goal {
            Goal::Skyband { k, ties } => (Some(k as usize), ties),
            _ => (None, Ties::All),
        };
        // Below, the first of equal rows are the ones that stay.
        let shown = if ties == Ties::All { usize::MAX } else { shown };
        if ties == Ties::Last {
            vectors.reverse();
        }
        let mut ranks = rank(&plan.shape, &vectors, (k, shown), (plan.threads, &plan.interrupt));
        if ties == Ties::Last {
            ranks.reverse();
        }
        ranks
    }
}
