//! The rows of all keys as one plain list, which is ranked when a result is due.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::rank::{FEW, rank_again};
use crate::kernel::plan::{Goal, Plan, Reach, Removals};
use crate::model::{Ranked, Score, Ties, prefetch};

/// What the list holds for a row, with its spare room and its share of a ranking.
const ROW_BYTES: usize = 90;
/// The most memory for rows that wait to be ranked, unless the result itself is larger.
const BACKLOG_BYTES: usize = 100 << 20;
const LEAST_BACKLOG: usize = 2 << 10;

/// A row, with what a removal or a grouping needs without visiting it.
struct Listed<R> {
    n: u64,
    /// A hash of its key; 0 for the empty one.
    key: u32,
    /// Whether it was there at the last thinning.
    is_settled: bool,
    row: R,
}

/// Rows, of which some may have lost or been removed since the list was last thinned.
pub struct Unranked<R> {
    rows: Vec<Listed<R>>,
    /// Each number and key with the length of the list then, since a later row may have them again.
    removed: HashMap<(u64, Box<[u8]>), usize>,
    hasher: RandomState,
    bytes: usize,
    /// The size at which the list is next thinned.
    thin_at: usize,
}

impl<R: Ranked> Unranked<R> {
    /// No rows.
    pub fn new() -> Unranked<R> {
        Unranked {
            rows: Vec::new(),
            removed: HashMap::default(),
            hasher: RandomState::default(),
            bytes: 0,
            thin_at: LEAST_BACKLOG,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn insert(&mut self, row: R) {
        self.bytes += ROW_BYTES + row.size();
        let key = if row.key().is_empty() { 0 } else { self.hasher.hash_one(row.key()) as u32 | 1 };
        self.rows.push(Listed { n: row.n(), key, is_settled: false, row });
    }

    /// Removes a row, if it is held.
    pub fn remove(&mut self, row: &R) {
        self.removed.insert((row.n(), row.key().into()), self.rows.len());
        if self.removed.len() > self.rows.len() / 2 {
            self.apply_removals();
        }
    }

    pub fn rows(&mut self) -> impl Iterator<Item = &R> {
        self.apply_removals();
        self.rows.iter().map(|listed| &listed.row)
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
        let lost = self.rows.extract_if(.., |listed| {
            listed.is_settled = true;
            ranks.next() == Some(0)
        });
        self.bytes -= lost.map(|listed| ROW_BYTES + listed.row.size()).sum::<usize>();
        // Each thinning sorts the winners again, so it is rare where they are many or most.
        let backlog = if self.rows.len() < 1000 { 0 } else { (32 * self.bytes).min(BACKLOG_BYTES) };
        let room = plan.limits.max_bytes.saturating_sub(self.bytes) / 4;
        let growth = if self.bytes > before / 10 * 9 { 7 * self.bytes } else { self.bytes / 2 };
        let wait =
            if plan.is_frugal { self.bytes / 4 } else { backlog.max(growth).max(LEAST_BACKLOG) };
        self.thin_at = self.bytes + wait.min(room);
    }

    /// The rows of the result, each with its layer.
    pub fn ranked(&mut self, plan: &Plan) -> impl Iterator<Item = (&R, u32)> + use<'_, R> {
        self.apply_removals();
        let ranks = self.ranks(plan, 1);
        self.rows.iter().map(|listed| &listed.row).zip(ranks).filter(|&(_, layer)| layer > 0)
    }

    fn apply_removals(&mut self) {
        if !self.removed.is_empty() {
            let (removed, mut positions) = (std::mem::take(&mut self.removed), 1..);
            let removed: HashMap<_, _> =
                removed.iter().map(|((n, key), length)| ((*n, &**key), *length)).collect();
            let gone = self.rows.extract_if(.., |listed| {
                let key = if listed.key == 0 { &[] } else { listed.row.key() };
                positions.next() <= removed.get(&(listed.n, key)).copied()
            });
            self.bytes -= gone.map(|listed| ROW_BYTES + listed.row.size()).sum::<usize>();
        }
    }

    /// The layer of each row, or 0 if it is out. `--ties` leaves `shown` of equal rows in.
    fn ranks(&mut self, plan: &Plan, shown: usize) -> Vec<u32> {
        self.rows.sort_by_key(|listed| listed.n);
        let (k, ties) = match plan.goal {
            Goal::Skyband { k, ties } => (Some(k as usize), ties),
            _ => (None, Ties::All),
        };
        let (rows, shown) = (&self.rows, if ties == Ties::All { usize::MAX } else { shown });
        // By key, and within one so that the first of equal rows are those that stay.
        let mut order: Vec<(u32, u32)> = rows.iter().map(|listed| listed.key).zip(0..).collect();
        order.sort_unstable();
        if ties == Ties::Last {
            order.reverse();
        }

        let (mut ranks, listed) = (vec![0; rows.len()], |&(_, at): &(u32, u32)| &rows[at as usize]);
        let (mut start, mut fetched) = (0, 0);
        while start < order.len() {
            let hash = order[start].0;
            let end = start + order[start..].iter().take_while(|(other, _)| *other == hash).count();
            if hash != 0 && end > fetched {
                fetched = order.len().min(start + 64);
                prefetch(order[start..fetched].iter().map(|at| listed(at).n));
                prefetch(order[start..fetched].iter().map(|at| listed(at).row.n()));
                prefetch(order[start..fetched].iter().map(|at| listed(at).row.key().len()));
            }
            let (same_hash, key) =
                (
                    &mut order[start..end],
                    |at: &(u32, u32)| if hash == 0 { &[] } else { listed(at).row.key() },
                );
            same_hash.sort_by_key(key);
            for of_key in same_hash.chunk_by(|a, b| key(a) == key(b)) {
                let vectors: Vec<&[Score]> =
                    of_key.iter().map(|at| listed(at).row.scores()).collect();
                let settled: Vec<bool> = of_key
                    .iter()
                    .filter(|_| of_key.len() > FEW)
                    .map(|at| listed(at).is_settled)
                    .collect();
                let found = rank_again(
                    &plan.shape,
                    &vectors,
                    &settled,
                    (k, shown),
                    (plan.threads, &plan.interrupt),
                );
                of_key.iter().zip(found).for_each(|(&(_, at), rank)| ranks[at as usize] = rank);
            }
            start = end;
        }
        ranks
    }
}
