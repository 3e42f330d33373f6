//! A row that has survived the local filter.

use std::cell::RefCell;
use std::ops::Deref;

use bytemuck::{cast_slice, pod_read_unaligned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};
use triomphe::ThinArc;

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

/// All that later stages and the output need of a row, in one allocation that clones share.
///
/// After its [`Head`] come its scores; then its time and life, unless those follow from its number; then its
/// record, key, id and `--latest-by` value, the query's values and those that are selected. Each text has a
/// word that gives its length, or where in the record it lies.
#[derive(Clone)]
pub struct Row(ThinArc<Head, Score>);

/// What every row has.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Head {
    /// Its place in the input: by partition, then from 1.
    pub n: u64,
    /// The probability that it is true; 1 without `--probability`.
    pub probability: f64,
    pub layout: LayoutId,
    /// The number of its scores.
    scores: u16,
    /// Whether its time and life are stored.
    has_ticks: bool,
    has_key: bool,
    /// That of its texts.
    length: u32,
}

/// A row without its texts.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    pub n: u64,
    /// Its own time, or 0 if it has none.
    pub time: Tick,
    /// It is live from `joins` up to, not including, `expires`.
    pub joins: Tick,
    pub expires: Tick,
    /// Empty for a row that is filtered out, but still replaces its predecessor or is asked about.
    pub scores: &'a [Score],
    pub probability: f64,
    pub layout: LayoutId,
}

impl Draft<'_> {
    pub const BLANK: Draft<'static> =
        Draft { n: 0, time: 0, joins: 0, expires: NEVER, scores: &[], probability: 1.0, layout: 0 };

    /// The row of `record`. The `others` are its key, id and `--latest-by` value, and then the query's values.
    #[inline]
    pub fn with_texts<'a>(
        self,
        record: &'a [u8],
        others: impl IntoIterator<Item = &'a [u8]>,
        selected: impl IntoIterator<Item = &'a [u8]>,
    ) -> Row {
        ROOM.with_borrow_mut(|(bytes, words)| {
            bytes.clear();
            bytes.extend_from_slice(&(record.len() as u32).to_le_bytes());
            bytes.extend_from_slice(record);
            let add = |part: &[u8], bytes: &mut Vec<u8>| {
                let offset = part.as_ptr().addr().wrapping_sub(record.as_ptr().addr());
                if offset < record.len().min(1 << 16)
                    && part.len() <= (record.len() - offset).min(0x7fff)
                {
                    bytes.extend_from_slice(
                        &(WITHIN | (offset << 15 | part.len()) as u32).to_le_bytes(),
                    );
                } else {
                    bytes.extend_from_slice(&(part.len() as u32).to_le_bytes());
                    bytes.extend_from_slice(part);
                }
            };
            let mut has_key = None;
            for part in others {
                has_key.get_or_insert(!part.is_empty());
                add(part, bytes);
            }
            for (position, part) in selected.into_iter().enumerate() {
                if position == 0 {
                    bytes.extend_from_slice(&SELECTED.to_le_bytes());
                }
                add(part, bytes);
            }
            let row = self.packed(has_key == Some(true), bytes, words);
            if bytes.capacity() > 1 << 20 {
                (*bytes, *words) = Default::default();
            }
            row
        })
    }

    fn packed(self, has_key: bool, texts: &mut Vec<u8>, words: &mut Vec<Score>) -> Row {
        let Draft { n, time, joins, expires, scores, probability, layout } = self;
        let has_ticks = (time, joins, expires) != (0, split_number(n).1.into(), NEVER);
        let head = Head {
            n,
            probability,
            layout,
            scores: scores.len() as u16,
            has_ticks,
            has_key,
            length: texts.len() as u32,
        };
        words.clear();
        words.extend_from_slice(scores);
        if has_ticks {
            words.extend_from_slice(cast_slice(&[time, joins, expires]));
        }
        texts.extend([0; 15]);
        words
            .extend(texts.as_chunks::<16>().0.iter().map(|word| pod_read_unaligned::<Score>(word)));
        Row(ThinArc::from_header_and_slice(head, words))
    }
}

thread_local! {
    /// Where the texts and the words of a row are put together.
static ROOM: RefCell<(Vec<u8>, Vec<Score>)> = const { RefCell::new((Vec::new(), Vec::new())) };
}

impl Deref for Row {
    type Target = Head;

    #[inline]
    fn deref(&self) -> &Head {
        &self.0.header.header
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self, Bytes::new(cast_slice(&self.0.slice))).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Row, D::Error> {
        let (head, bytes) = <(Head, ByteBuf)>::deserialize(deserializer)?;
        Ok(Row(ThinArc::from_header_and_iter(head, bytes.chunks_exact(16).map(pod_read_unaligned))))
    }
}

impl Row {
    pub fn draft(&self) -> Draft<'_> {
        let Head { n, probability, layout, .. } = **self;
        let [time, joins, expires] = self.ticks();
        Draft { n, time, joins, expires, scores: self.scores(), probability, layout }
    }

    #[inline]
    fn ticks(&self) -> [Tick; 3] {
        match *cast_slice(&self.0.slice[self.scores.into()..]) {
            [time, joins, expires, ..] if self.has_ticks => [time, joins, expires],
            _ => [0, split_number(self.n).1.into(), NEVER],
        }
    }

    /// Its own time, or 0 if it has none.
    #[inline]
    pub fn time(&self) -> Tick {
        self.ticks()[0]
    }

    /// The first tick at which it is live.
    #[inline]
    pub fn joins(&self) -> Tick {
        self.ticks()[1]
    }

    /// The first tick at which it no longer is.
    #[inline]
    pub fn expires(&self) -> Tick {
        self.ticks()[2]
    }

    #[inline]
    pub fn scores(&self) -> &[Score] {
        &self.0.slice[..self.scores.into()]
    }

    /// All its texts, as they are laid out.
    #[inline]
    pub fn texts(&self) -> &[u8] {
        let start = usize::from(self.scores) + if self.has_ticks { 3 } else { 0 };
        &cast_slice(&self.0.slice[start..])[..self.length as usize]
    }

    #[inline]
    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.texts();
        std::iter::from_fn(move || self.next_part(&mut rest))
    }

    #[inline(always)]
    fn next_part<'a>(&'a self, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let (word, part);
        (word, *rest) =
            rest.split_first_chunk().map(|(word, rest)| (u32::from_le_bytes(*word), rest))?;
        if word & WITHIN != 0 {
            return self
                .texts()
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
    #[inline]
    pub fn key(&self) -> &[u8] {
        if self.has_key { self.part(1) } else { &[] }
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
        let mut rest = self.texts();
        while self.next_part(&mut rest).is_some() {}
        std::iter::from_fn(move || self.next_part(&mut rest))
    }

    /// The same row under another key, id and number.
    pub fn renamed(&self, key: &[u8], id: &[u8], n: u64) -> Row {
        let others = [key, id, self.latest_by()].into_iter().chain(self.values());
        Draft { n, ..self.draft() }.with_texts(self.record(), others, self.selected())
    }

    /// Touches rows that are about to be read, so that their cache misses overlap.
    pub fn prefetch<'a>(rows: impl Iterator<Item = &'a Row> + Clone) {
        // The rest can be found only once the head is there.
        prefetch(rows.clone().map(|row| row.n));
        prefetch(rows.map(|row| {
            row.0.slice.iter().step_by(4).take(5).fold(0, |all, word| all ^ word.high())
        }));
    }

    /// Whether `--where` or `--missing skip` has left it out.
    pub fn is_filtered(&self) -> bool {
        self.scores == 0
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

impl Ranked for Row {
    #[inline]
    fn n(&self) -> u64 {
        self.n
    }

    #[inline]
    fn identity(&self) -> (u64, usize) {
        (self.n, self.0.heap_ptr().addr())
    }

    #[inline]
    fn scores(&self) -> &[Score] {
        Row::scores(self)
    }

    #[inline]
    fn key(&self) -> &[u8] {
        Row::key(self)
    }

    #[inline]
    fn id(&self) -> &[u8] {
        Row::id(self)
    }

    #[inline]
    fn joins(&self) -> Tick {
        Row::joins(self)
    }

    #[inline]
    fn expires(&self) -> Tick {
        Row::expires(self)
    }

    #[inline]
    fn probability(&self) -> f64 {
        self.probability
    }

    #[inline]
    fn size(&self) -> usize {
        // With its count, its length, and what the allocator rounds up.
        size_of::<Head>() + 32 + size_of_val(&self.0.slice)
    }
}
