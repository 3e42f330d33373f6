//! A bounded view of the result of a running job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::row::{Ranked, SharedRow};
use super::sampler::Sampler;

/// The most rows shown of a running job, and of a finished one.
const RUNNING_ROWS: usize = 2000;
pub const FINAL_ROWS: usize = 20_000;

/// The start of the result that one worker holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Preview<R = SharedRow> {
    /// By layer, then in input order. For groups, the rows that they are made of.
    pub rows: Vec<(R, u32)>,
    pub total: u64,
    pub groups: Vec<(Vec<R>, Option<u64>)>,
    pub counts: BTreeMap<Box<[u8]>, String>,
    /// Where rows are replaced, only the merge knows which are live, so they give the sample.
    pub sample: Vec<R>,
    pub is_last: bool,
}

impl<R: Ranked> Preview<R> {
    pub fn new(is_last: bool) -> Preview<R> {
        let (rows, groups, counts, sample) = Default::default();
        Preview { rows, total: 0, groups, counts, sample, is_last }
    }

    /// The previews of several workers as one.
    pub fn union<'a>(parts: impl Iterator<Item = &'a Preview<R>>) -> Preview<R>
    where
        R: 'a,
    {
        let (mut whole, mut sample) = (Preview::new(false), Sampler::default());
        for part in parts {
            whole.rows.extend(part.rows.iter().cloned());
            part.sample.iter().for_each(|row| _ = sample.offer(row.n(), row.expires(), row));
            whole.total += part.total;
            whole.groups.extend(part.groups.iter().cloned());
            whole.counts.extend(part.counts.clone());
            whole.is_last |= part.is_last;
        }
        whole.sample = sample.items().map(|&row| row.clone()).collect();
        whole.trim();
        whole
    }

    /// Keeps the first rows.
    pub fn trim(&mut self) {
        self.rows.sort_by_cached_key(|(row, layer)| (*layer, row.n(), row.key().to_vec()));
        self.rows.truncate(if self.is_last { FINAL_ROWS } else { RUNNING_ROWS });
    }
}
