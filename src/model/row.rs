//! A row that has survived the local filter.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::clock::{NEVER, Tick};
use super::prefetch::prefetch;
use super::score::Score;

/// Row numbers take the low bits of [`Row::n`], and the partition the rest.
pub const PARTITION_SHIFT: u32 = 48;

/// What the kernels need to know of a row. Clones should be cheap.
pub trait Ranked: Clone {
    /// The row's place in the input. No two live rows share one.
    fn n(&self) -> u64;
    /// Tells it from any other row that has been live. An entity keeps its number when it is replaced.
    fn identity(&self) -> (u64, usize) {
        (self.n(), 0)
    }

    /// Its scores, laid out by the query's [`Shape`](super::Shape).
    fn scores(&self) -> &[Score];
    /// Rows with different keys have separate results.
    fn key(&self) -> &[u8] {
        &[]
    }
    /// Its id; empty where its number serves.
    fn id(&self) -> &[u8] {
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
    /// The probability that it is true.
    fn probability(&self) -> f64 {
        1.0
    }
    /// The memory that it holds, in bytes.
    fn size(&self) -> usize {
        0
    }
}

/// Names a layout by its content, so that every process agrees.
pub type LayoutId = u64;

/// Marks the word of a text that lies within the record: 16 bits of offset, then 15 of length.
const WITHIN: u32 = 1 << 31;

/// Ends the query's values. No text is that long.
const SELECTED: u32 = WITHIN - 1;

/// A row, shared between the tables that hold it.
pub type SharedRow = Arc<Row>;

/// All that later stages and the output need of a row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// The probability that it is true; 1 without `--probability`.
    pub probability: f64,
    pub layout: LayoutId,
    /// The record, the key, the id, the `--latest-by` value, the query's values and those that
    /// are selected. Each has a word
    /// that gives its length, or where in the record it lies.
    #[serde(with = "serde_bytes")]
    pub texts: Box<[u8]>,
}

impl Row {
    /// Lays a record and the `others` out as [`Row::texts`].
    pub fn pack<'a>(record: &'a [u8], others: impl Iterator<Item = &'a [u8]>) -> Box<[u8]> {
        Row::pack_selected(record, others, std::iter::empty())
    }

    /// The same, with the texts that [`Row::selected`] gives.
    pub fn pack_selected<'a>(
        record: &'a [u8],
        others: impl Iterator<Item = &'a [u8]>,
        selected: impl Iterator<Item = &'a [u8]>,
    ) -> Box<[u8]> {
        let mut rest: SmallVec<[u8; 128]> = SmallVec::new();
        let add = |part: &[u8], rest: &mut SmallVec<[u8; 128]>| {
            let offset = part.as_ptr().addr().wrapping_sub(record.as_ptr().addr());
            if offset < record.len().min(1 << 16)
                && part.len() <= (record.len() - offset).min(0x7fff)
            {
                rest.extend_from_slice(
                    &(WITHIN | (offset << 15 | part.len()) as u32).to_le_bytes(),
                );
            } else {
                rest.extend_from_slice(&(part.len() as u32).to_le_bytes());
                rest.extend_from_slice(part);
            }
        };
        others.for_each(|part| add(part, &mut rest));
        for (position, part) in selected.enumerate() {
            rest.extend((position == 0).then_some(SELECTED.to_le_bytes()).into_iter().flatten());
            add(part, &mut rest);
        }
        [&(record.len() as u32).to_le_bytes(), record, &rest].concat().into()
    }

    #[inline]
    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.texts[..];
        std::iter::from_fn(move || self.next_part(&mut rest))
    }

    #[inline(always)]
    fn next_part<'a>(&'a self, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let (word, part);
        (word, *rest) =
            rest.split_first_chunk().map(|(word, rest)| (u32::from_le_bytes(*word), rest))?;
        if word & WITHIN != 0 {
            return self
                .texts
                .get(4 + (word >> 15 & 0xffff) as usize..)?
                .get(..word as usize & 0x7fff);
        }
        (part, *rest) = rest.split_at_checked(word as usize)?;
        Some(part)
    }

    #[inline(always)]
    fn part(&self, position: usize) -> &[u8] {
        let mut parts = self.parts();
        (0..position).for_each(|_| _ = parts.next());
        parts.next().unwrap_or_default()
    }

    /// Its `--by` value; empty where that is missing.
    pub fn key(&self) -> &[u8] {
        self.part(1)
    }

    /// Its id; empty where the row number serves.
    pub fn id(&self) -> &[u8] {
        self.part(2)
    }

    /// Its `--latest-by` value.
    pub fn latest_by(&self) -> &[u8] {
        self.part(3)
    }

    /// The record, without its terminator.
    pub fn record(&self) -> &[u8] {
        self.part(0)
    }

    /// The text of each of the query's fields.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.parts().skip(4)
    }

    /// The text of each field that `--select` and `--sort` read.
    pub fn selected(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.texts[..];
        while self.next_part(&mut rest).is_some() {}
        std::iter::from_fn(move || self.next_part(&mut rest))
    }

    /// The same row under another key, id and number.
    pub fn renamed(&self, key: &[u8], id: &[u8], n: u64) -> Row {
        let texts = Row::pack_selected(
            self.record(),
            [key, id, self.latest_by()].into_iter().chain(self.values()),
            self.selected(),
        );
        Row { n, texts, scores: self.scores.clone(), ..*self }
    }

    /// Touches rows that are about to be read, so that their cache misses overlap.
    pub fn prefetch<'a>(rows: impl Iterator<Item = &'a Row>) {
        let touch =
            |row: &Row| row.texts.iter().step_by(64).take(4).fold(0, |all, byte| all | byte);
        prefetch(rows.map(touch));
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

/// The most keys or entities that one row counts under.
pub const MAX_ELEMENTS: usize = 1 << ELEMENT_BITS;
const ELEMENT_BITS: u32 = 14;

/// The number of an entity whose last row is `n`. That row may be the last of several entities, so
/// there is room to add the position among them. Forty bits are left for the row.
pub fn entity_number(n: u64) -> u64 {
    let (partition, number) = split_number(n);
    (partition << 40 | number) << ELEMENT_BITS
}

/// The `n` that an [`entity_number`] was made from.
pub fn last_row(entity: u64) -> u64 {
    let n = entity >> ELEMENT_BITS;
    (n >> 40) << PARTITION_SHIFT | n & ((1 << 40) - 1)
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

    fn identity(&self) -> (u64, usize) {
        (self.n, Arc::as_ptr(self).addr())
    }

    fn scores(&self) -> &[Score] {
        &self.scores
    }

    fn key(&self) -> &[u8] {
        Row::key(self)
    }

    fn id(&self) -> &[u8] {
        Row::id(self)
    }

    fn joins(&self) -> Tick {
        self.joins
    }

    fn expires(&self) -> Tick {
        self.expires
    }

    fn probability(&self) -> f64 {
        self.probability
    }

    fn size(&self) -> usize {
        // The three allocations' headers and the reference counts.
        const OVERHEAD: usize = 64;
        OVERHEAD + size_of::<Row>() + size_of_val(&*self.scores) + self.texts.len()
    }
}
