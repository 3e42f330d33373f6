//! The batch kernel's state: the rows of all keys in one plain list, which is ranked when a result is due.
//!
//! Inserting only appends, and removals are applied lazily. If no row can ever be removed, the list is *thinned*
//! from time to time: it is ranked, and the rows that have lost for good are dropped.

use foldhash::HashMap;

use super::rank::{FEW, rank_again};
use crate::kernel::key_table::{LOOKAHEAD, group_by_key};
use crate::kernel::plan::{Goal, Plan, Reach, Removals};
use crate::model::{Ranked, Ties, prefetch};

/// Estimated bytes for a row's place in the list, including spare capacity and the scratch space for ranking it.
const ROW_BYTES: usize = 100;
/// The most memory that the list takes before it is thinned, unless the result itself takes most of this.
const BUDGET_BYTES: usize = 140 << 20;
const LEAST_BACKLOG: usize = 2 << 10;

/// Rows, of which some may have lost or been removed since the list was last thinned.
pub struct Unranked<R> {
    rows: Vec<R>,
    /// How many rows at the start of `rows` survived the last thinning together.
    settled: usize,
    /// The removals not yet applied, by row number and key. The value is the length of `rows` at the time of the
    /// removal: a row added later may have the same number and key, and must stay.
    removed: HashMap<(u64, Box<[u8]>), usize>,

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
            settled: 0,
            bytes: 0,
            thin_at: LEAST_BACKLOG,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn insert(&mut self, row: R) {
        self.bytes += ROW_BYTES + row.size();
        self.rows.push(row);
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
        self.rows.iter()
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
        self.retain(|_| ranks.next() != Some(0));
        self.settled = self.rows.len();
        // Each thinning sorts the winners again, so thin less often if there are many winners or most rows win.
        let budget = if self.rows.len() < 1000 { 0 } else { (256 * self.bytes).min(BUDGET_BYTES) };
        let backlog = budget.saturating_sub(self.bytes);
        let room = plan.limits.max_bytes.saturating_sub(self.bytes) / 4;
        let growth = if self.bytes > before / 10 * 9 { 7 * self.bytes } else { self.bytes / 2 };
        let wait =
            if plan.is_frugal { self.bytes / 4 } else { backlog.max(growth).max(LEAST_BACKLOG) };
        self.thin_at = self.bytes + wait.min(room);
    }

    /// The rows of the result, each with its layer.
    pub fn ranked(&mut self, plan: &Plan) -> impl Iterator<Item = (&R, u32)> + use<'_, R> {
        self.apply_removals();
        let ranks = if plan.keeps_losers { vec![1; self.rows.len()] } else { self.ranks(plan, 1) };
        self.rows.iter().zip(ranks).filter(|&(_, layer)| layer > 0)
    }

    fn apply_removals(&mut self) {
        if !self.removed.is_empty() {
            let (removed, mut positions) = (std::mem::take(&mut self.removed), 1..);
            let removed: HashMap<_, _> =
                removed.iter().map(|((n, key), length)| ((*n, &**key), *length)).collect();
            self.retain(|row| positions.next() > removed.get(&(row.n(), row.key())).copied());
        }
    }

    fn retain(&mut self, keep: impl FnMut(&R) -> bool) {
        self.rows.retain(keep);
        R::compact(self.rows.iter_mut());
        self.bytes = self.rows.iter().map(|row| ROW_BYTES + row.size()).sum();
    }

    /// The layer of each row, or 0 if the row is not in the result. With `--ties first` or `last`, only `shown`
    /// rows of each set of equal rows are in the result.
    fn ranks(&mut self, plan: &Plan, shown: usize) -> Vec<u32> {
        if !self.rows.is_sorted_by_key(R::n) {
            self.rows.sort_by_cached_key(R::n);
            self.settled = 0;
        }
        let (k, ties) = match plan.goal {
            Goal::Skyband { k, ties } => (Some(k as usize), ties),
            _ => (None, Ties::All),
        };
        let (rows, shown) = (&self.rows, if ties == Ties::All { usize::MAX } else { shown });
        // Of equal rows, the kernel keeps those that come first.
        let mut order = Vec::from_iter(0..rows.len() as u32);
        if ties == Ties::Last {
            order.reverse();
        }
        let keys = match rows.iter().all(|row| row.key().is_empty()) {
            true => Vec::from_iter(Some(0..rows.len())),
            false => group_by_key(&mut order, |at| rows[at].key()),
        };
        let (mut ranks, mut vectors, mut settled) = (vec![0; rows.len()], Vec::new(), Vec::new());
        for keys in keys.chunks(LOOKAHEAD) {
            let all = keys[0].start..keys[keys.len() - 1].end;
            vectors.clear();
            vectors.extend(order[all.clone()].iter().map(|&at| rows[at as usize].vector()));
            prefetch(vectors.iter().take(FEW * LOOKAHEAD).map(|vector| vector.get(0).high()));
            for key in keys {
                let (own, vectors) =
                    (&order[key.clone()], &vectors[key.start - all.start..key.end - all.start]);
                settled.clear();
                if own.len() > FEW {
                    settled.extend(own.iter().map(|&at| (at as usize) < self.settled));
                }
                let Plan { shape, threads, interrupt, .. } = plan;
                let found = rank_again(shape, vectors, &settled, k, shown, *threads, interrupt);
                own.iter().zip(found).for_each(|(&at, rank)| ranks[at as usize] = rank);
            }
        }
        ranks
    }
}
