//! A sample of the rows that lose, for pictures.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::clock::Tick;

pub const SAMPLE_ROWS: usize = 2000;
/// The most rows of a job for which its page holds them all.
const ALL_ROWS: u64 = 20_000;

/// Keeps the live rows whose numbers hash lowest: a uniform sample that is the same however the
/// rows are shared among workers.
pub struct Sampler<T = ()> {
    /// Maps the hash of a row's number to the row's expiry and its item.
    kept: BTreeMap<u64, (Tick, T)>,
    offered: u64,
    /// Whether it has kept every row so far, even beyond `SAMPLE_ROWS`.
    keeps_all: bool,
}

impl<T> Default for Sampler<T> {
    fn default() -> Self {
        Sampler { kept: BTreeMap::new(), offered: 0, keeps_all: false }
    }
}

impl<T> Sampler<T> {
    /// A sampler that keeps every row, until it has been offered more than `ALL_ROWS`.
    pub fn of_all() -> Sampler<T> {
        Sampler { keeps_all: true, ..Sampler::default() }
    }

    pub fn keeps_all(&self) -> bool {
        self.keeps_all
    }

    pub fn offered(&self) -> u64 {
        self.offered
    }

    /// From now on, keeps only a sample.
    pub fn thin(&mut self) {
        self.keeps_all = false;
        while self.kept.len() > SAMPLE_ROWS {
            self.kept.pop_last();
        }
    }

    /// Returns whether the row is kept, for now.
    pub fn offer(&mut self, n: u64, expires: Tick, item: T) -> bool {
        let hash = FixedState::default().hash_one(n);
        self.offered += 1;
        if self.keeps_all && self.offered > ALL_ROWS {
            self.thin();
        }
        if !self.keeps_all && self.kept.len() == SAMPLE_ROWS {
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

    /// The rows that are kept. The first `SAMPLE_ROWS` of them are a uniform sample.
    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.kept.values().map(|(_, item)| item)
    }
}

impl Sampler {
    /// Drops the rows that have expired by `now`, and offers new ones. Each offer is a position, a row number and an
    /// expiry. Returns the positions that were accepted, some of which a later offer may have displaced. While it
    /// keeps all rows, it accepts expired ones too, so that the writer can count them.
    pub fn draw(
        &mut self,
        now: Tick,
        offers: impl Iterator<Item = (usize, u64, Tick)>,
    ) -> Vec<usize> {
        self.expire(now);
        let kept = offers.filter(|&(_, n, expires)| {
            (expires > now || self.keeps_all) && self.offer(n, expires, ())
        });
        kept.map(|(position, ..)| position).collect()
    }
}
