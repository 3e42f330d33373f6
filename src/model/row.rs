//! A row that has survived the local filter.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::clock::{NEVER, Tick};
use super::score::Score;

/// Row numbers take the low bits of [`Row::n`], and the partition the rest.
pub const PARTITION_SHIFT: u32 = 48;

/// What the kernels need to know of a row. Clones should be cheap.
pub trait Ranked: Clone {
    /// The row's place in the input. No two live rows share one.
    fn n(&self) -> u64;
    /// Its scores, laid out by the query's [`Shape`](super::Shape).
    fn scores(&self) -> &[Score];
    /// Rows with different keys have separate results.
    fn key(&self) -> &[u8] {
        &[]
    }
    /// The first tick at which it is live.
    fn joins(&self) -> Tick {
        0
    }
    /// The first tick at which it is no longer live.
    fn expires(&self) -> Tick {
        NEVER
    }
    /// The memory that it holds, in bytes.
    fn size(&self) -> usize {
        0
    }
}

/// Names a layout by its content, so that every process agrees.
pub type LayoutId = u64;

/// A row, shared between the tables that hold it.
pub type SharedRow = Arc<Row>;

/// All that later stages and the output need of a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// Its place in the input: by partition, then from 1.
    pub n: u64,
    /// Its own time, or 0 if it has none.
    pub time: Tick,
    /// It is live from `joins` up to, not including, `expires`.
    pub joins: Tick,
    pub expires: Tick,
    /// Empty for a row that is filtered out, but still replaces its predecessor or is asked about.
    pub scores: Box<[Score]>,
    pub layout: LayoutId,
    /// The key, the id, the `--latest-by` value, the record and the query's values, each after its
    /// length. One allocation serves them all.
    #[serde(with = "serde_bytes")]
    pub texts: Box<[u8]>,
}

impl Row {
    /// Lays `parts` out as [`Row::texts`].
    pub fn pack<'a>(parts: impl Iterator<Item = &'a [u8]> + Clone) -> Box<[u8]> {
        let mut texts = Vec::with_capacity(parts.clone().map(|part| 4 + part.len()).sum());
        for part in parts {
            texts.extend((part.len() as u32).to_le_bytes());
            texts.extend(part);
        }
        texts.into()
    }

    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.texts[..];
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let part;
            (part, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(part)
        })
    }

    fn part(&self, position: usize) -> &[u8] {
        self.parts().nth(position).unwrap_or_default()
    }

    /// Its `--by` value; empty where that is missing.
    pub fn key(&self) -> &[u8] {
        self.part(0)
    }

    /// Its id; empty where the row number serves.
    pub fn id(&self) -> &[u8] {
        self.part(1)
    }

    /// Its `--latest-by` value.
    pub fn latest_by(&self) -> &[u8] {
        self.part(2)
    }

    /// The record, without its terminator.
    pub fn record(&self) -> &[u8] {
        self.part(3)
    }

    /// The text of each of the query's fields.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.parts().skip(4)
    }

    /// Whether `--where` or `--missing skip` has left it out.
    pub fn is_filtered(&self) -> bool {
        self.scores.is_empty()
    }
}

/// The partition of the row numbered `n`, and its number there.
pub fn split_number(n: u64) -> (u64, u64) {
    (n >> PARTITION_SHIFT, n & ((1 << PARTITION_SHIFT) - 1))
}

/// The id of a row that has none of its own.
pub fn row_label(n: u64, partitioned: bool) -> String {
    let (partition, number) = split_number(n);
    if partitioned { format!("{partition}:{number}") } else { number.to_string() }
}

impl Ranked for SharedRow {
    fn n(&self) -> u64 {
        self.n
    }

    fn scores(&self) -> &[Score] {
        &self.scores
    }

    fn key(&self) -> &[u8] {
        Row::key(self)
    }

    fn joins(&self) -> Tick {
        self.joins
    }

    fn expires(&self) -> Tick {
        self.expires
    }

    fn size(&self) -> usize {
        // The three allocations' headers and the reference counts.
        const OVERHEAD: usize = 64;
        OVERHEAD + size_of::<Row>() + size_of_val(&*self.scores) + self.texts.len()
    }
}
