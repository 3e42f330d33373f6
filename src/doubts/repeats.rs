//! Tweets that a stream has delivered twice.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::Batch;

/// A repeat is looked for among this many rows before it.
const RECENT_ROWS: usize = 1000;

/// A hash for each of the first `rows` rows, or nothing if the batch has no line hashes. One line can hold a page of
/// many tweets, so the hash combines the line's hash with the row's offset in the line.
pub fn digests(batch: &Batch, rows: usize) -> Vec<u64> {
    let digest = |row| {
        let offset = batch.cells.offset(row);
        let lines = &batch.lines[..batch.lines.partition_point(|&(start, _)| start <= offset)];
        match lines.last() {
            Some(&(start, hash)) if !batch.cells.record(row).is_empty() => {
                hash.wrapping_add((offset - start) as u64)
            }
            _ => 0,
        }
    };
    (0..if batch.lines.is_empty() { 0 } else { rows }).map(digest).collect()
}

/// The digests of a partition's last rows. Checkpoints store the field names, so do not rename them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recent {
    digests: VecDeque<u64>,
    #[serde(skip)]
    counts: HashMap<u64, u32>,
}

impl Recent {
    /// Records the `digests` of the next rows, and returns the positions of the rows that repeat a recent row. A
    /// digest of 0 stands for a row without a record, which is never a repeat.
    pub fn repeats(&mut self, digests: &[u64]) -> Vec<usize> {
        if self.counts.is_empty() {
            self.digests.iter().for_each(|&digest| *self.counts.entry(digest).or_default() += 1);
        }
        let mut is_repeat = |digest: u64| {
            let count = self.counts.entry(digest).and_modify(|count| *count += 1).or_insert(1);
            let is_repeat = *count > 1 && digest != 0;
            self.digests.push_back(digest);
            if self.digests.len() > RECENT_ROWS
                && let Some(old) = self.digests.pop_front()
                && let Some(count @ 2..) = self.counts.remove(&old)
            {
                self.counts.insert(old, count - 1);
            }
            is_repeat
        };
        (0..digests.len()).filter(|&row| is_repeat(digests[row])).collect()
    }
}
