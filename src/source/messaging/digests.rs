//! Digests of the most recent messages, by which a source recognises messages that a server sends again.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Every block carries a position with all digests. To make copies cheap, they share chunks of this many digests.
const CHUNK: usize = 1024;

/// Stored as a list, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub struct Digests {
    chunks: VecDeque<Arc<Vec<u64>>>,
    /// How many digests at the start of the first chunk are forgotten, and how many digests follow them.
    forgotten: usize,
    length: usize,
    /// How many digests this run has added or loaded in all, so that a journal can write only the new ones.
    pub count: u64,
}

impl Digests {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn push(&mut self, digest: u64) {
        match self.chunks.back_mut().filter(|last| last.len() < CHUNK) {
            Some(last) => Arc::make_mut(last).push(digest),
            None => self.chunks.push_back(Arc::new(vec![digest])),
        }
        (self.length, self.count) = (self.length + 1, self.count + 1);
    }

    /// Forgets all but the last `length` digests.
    pub fn keep(&mut self, length: usize) {
        self.forgotten += self.length.saturating_sub(length);
        self.length = self.length.min(length);
        self.chunks.drain(..self.forgotten / CHUNK);
        self.forgotten %= CHUNK;
    }

    /// The last `length` digests, oldest first.
    pub fn last(&self, length: usize) -> impl Iterator<Item = u64> {
        let end = self.forgotten + self.length;
        (end - length.min(self.length)..end).map(|at| self.chunks[at / CHUNK][at % CHUNK])
    }

    pub fn all(&self) -> impl Iterator<Item = u64> {
        self.last(self.length)
    }
}

impl From<Vec<u64>> for Digests {
    fn from(list: Vec<u64>) -> Digests {
        let mut digests = Digests::default();
        list.into_iter().for_each(|digest| digests.push(digest));
        digests
    }
}

impl From<Digests> for Vec<u64> {
    fn from(digests: Digests) -> Vec<u64> {
        digests.all().collect()
    }
}
