//! A sample of the rows that lose, for pictures.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::clock::Tick;

const SAMPLE_ROWS: usize = 2000;

/// Keeps the live rows whose numbers hash lowest: a uniform sample that is the same however the
/// rows are shared among workers.
pub struct Sampler<T = ()> {
    /// Maps the hash of a row's number to the row's expiry and its item.
    kept: BTreeMap<u64, (Tick, T)>,
}

impl<T> Default for Sampler<T> {
    fn default() -> Self {
        Sampler { kept: BTreeMap::new() }
    }
}

impl<T> Sampler<T> {
    /// Returns whether the row is kept, for now.
    pub fn offer(&mut self, n: u64, expires: Tick, item: T) -> bool {
        let hash = FixedState::default().hash_one(n);
        if self.kept.len() == SAMPLE_ROWS {
            match self.kept.last_entry() {
                Some(last) if *last.key() > hash => _ = last.remove(),
                _ => return false,
            }
        }
        self.kept.insert(hash, (expires, item));
        true
    }

    pub fn expire(&mut self, now: Tick) {
        self.kept.retain(|_, (expires, _)| *expires > now);
    }

    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.kept.values().map(|(_, item)| item)
    }
}

impl Sampler {
    /// Drops the rows that have expired by `now`, and offers new ones. Each offer is a position, a row number and an
    /// expiry. Returns the positions that were accepted, some of which a later offer may have displaced.
    pub fn draw(
        &mut self,
        now: Tick,
        offers: impl Iterator<Item = (usize, u64, Tick)>,
    ) -> Vec<usize> {
        self.expire(now);
        let kept = offers.filter(|&(_, n, expires)| expires > now && self.offer(n, expires, ()));
        kept.map(|(position, ..)| position).collect()
    }
}
