//! A row that has survived the local filter: a place in a [chunk](super::chunk).
//!
//! A chunk lives for as long as any of its rows does, so one row can keep up to 1,023 dropped rows in memory. Code
//! that holds many rows and drops them one by one must call [`Ranked::compact`] now and then. An index, which holds
//! rows for long, calls [`Ranked::detach`] on each.

use std::cell::Cell;

use bytemuck::{cast_slice, pod_read_unaligned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};
use triomphe::ThinArc;

use super::chunk::{Chunk, Columns, Draft, Head, LayoutId};
use super::clock::Tick;
use super::envelope::Provenance;
use super::parts::{FIRST_VALUE, PartReader, PartWriter};
use super::prefetch::prefetch;
use super::ranked::Ranked;
use super::score::{Score, Vector};
use super::value::Value;

/// Set in `Place::at` for a row that has no scores.
const FILTERED: u16 = 1 << 15;
/// A chunk is full at `CHUNK_ROWS` rows or `CHUNK_TEXT` bytes of text. Both keep the fields of `Place` within 16
/// bits.
const CHUNK_ROWS: usize = 1024;
const CHUNK_TEXT: usize = 48 << 10;

/// All that later stages and the output need of a row. Clones share its chunk.
///
/// It holds its record, key, id and `--latest-by` value, the query's values, and the values that are selected.
/// A computed value keeps its type. A field's value is a text, unless a typed input gave a number or a boolean.
#[derive(Clone)]
pub struct Row {
    chunk: Chunk,
    place: Place,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Place {
    /// The row's position in the columns, perhaps with [`FILTERED`].
    at: u16,
    /// Where its texts start among the chunk's, and their total length in bytes.
    start: u16,
    length: u32,
}

/// Copies rows into chunks.
#[derive(Default)]
pub struct Packer {
    /// Whether rows are to share chunks. If not, each row gets its own.
    is_shared: bool,
    columns: Columns,
    places: Vec<Place>,
    rows: Vec<Row>,
}

thread_local! {
    /// This thread's packer while it is not in use. It is kept so that its buffers are reused.
    static IDLE: Cell<Option<Box<Packer>>> = const { Cell::new(None) };
}

impl Packer {
    /// Runs `work` with this thread's packer. `work` must take out the rows that it adds, or the next caller gets
    /// them.
    #[inline]
    pub fn with<T>(is_shared: bool, work: impl FnOnce(&mut Packer) -> T) -> T {
        let mut packer = IDLE.take().unwrap_or_default();
        packer.is_shared = is_shared;
        let done = work(&mut packer);
        IDLE.set(Some(packer));
        done
    }

    /// Adds the row of `record`. Its `names` are its key, id and `--latest-by` value.
    #[inline]
    pub fn push<'a>(
        &mut self,
        draft: &Draft,
        record: &[u8],
        names: [&[u8]; 3],
        values: impl IntoIterator<Item = Value<'a>>,
        selected: impl IntoIterator<Item = Value<'a>>,
    ) {
        self.push_with(draft, |bytes| {
            let mut parts = PartWriter::new(record, bytes);
            names.iter().for_each(|name| parts.text(name));
            values.into_iter().for_each(|value| parts.value(value));
            for (position, value) in selected.into_iter().enumerate() {
                if position == 0 {
                    parts.start_selected();
                }
                parts.value(value);
            }
            !names[0].is_empty()
        });
    }

    /// `write` appends the row's parts, and returns whether the row may have a key.
    #[inline]
    fn push_with(&mut self, draft: &Draft, write: impl FnOnce(&mut Vec<u8>) -> bool) {
        let Columns { texts, .. } = &self.columns;
        let has_room = self.is_shared && self.places.len() < CHUNK_ROWS && texts.len() < CHUNK_TEXT;
        if !has_room || !self.columns.fits(draft) {
            self.seal();
        }
        let (at, start) = (self.columns.rows() as u16, self.columns.texts.len());
        self.columns.push(draft);
        self.columns.has_keys |= write(&mut self.columns.texts);
        self.places.push(Place {
            at: if draft.scores.is_empty() { at | FILTERED } else { at },
            start: start as u16,
            length: (self.columns.texts.len() - start) as u32,
        });
    }

    fn copy(&mut self, row: &Row) {
        self.push_with(&row.draft(&row.scores()), |bytes| {
            bytes.extend_from_slice(row.texts());
            row.chunk.head().has_keys
        });
    }

    fn seal(&mut self) {
        if !self.places.is_empty() {
            let chunks = std::iter::repeat_n(self.columns.seal(), self.places.len());
            let placed = chunks.zip(self.places.drain(..));
            self.rows.extend(placed.map(|(chunk, place)| Row { chunk, place }));
        }
    }

    /// The rows that have been added, in their order.
    pub fn rows(&mut self) -> std::vec::Drain<'_, Row> {
        self.seal();
        self.rows.drain(..)
    }

    /// The one row that `add` adds, in a chunk of its own.
    pub fn single(add: impl FnOnce(&mut Packer)) -> Row {
        Packer::with(false, |packer| {
            add(packer);
            packer.rows().next().expect("a row has been added")
        })
    }
}

impl Draft<'_> {
    /// The row in a chunk of its own, with parts as [`Packer::push`] takes them.
    pub fn with_parts<'a>(
        self,
        record: &[u8],
        names: [&[u8]; 3],
        values: impl IntoIterator<Item = Value<'a>>,
        selected: impl IntoIterator<Item = Value<'a>>,
    ) -> Row {
        Packer::single(|packer| packer.push(&self, record, names, values, selected))
    }
}

/// A row crosses to another process in a chunk of its own.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut own = self.clone();
        own.detach();
        (own.chunk.head(), own.place, Bytes::new(cast_slice(&own.chunk.0.slice)))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Row, D::Error> {
        let (head, place, bytes) = <(Head, Place, ByteBuf)>::deserialize(deserializer)?;
        let words = bytes.chunks_exact(16).map(pod_read_unaligned);
        Ok(Row { chunk: Chunk(ThinArc::from_header_and_iter(head, words)), place })
    }
}

impl Row {
    #[inline(always)]
    fn at(&self) -> usize {
        (self.place.at & !FILTERED).into()
    }

    fn draft<'a>(&self, scores: &'a [Score]) -> Draft<'a> {
        let [time, joins, expires] = self.chunk.ticks(self.at());
        let (n, probability, layout) = (self.n(), self.probability(), self.layout());
        Draft { n, time, joins, expires, scores, probability, layout }
    }

    /// The layout of the input that its record is from.
    #[inline]
    pub fn layout(&self) -> LayoutId {
        self.chunk.head().layout
    }

    /// Its own time, or 0 if it has none.
    #[inline]
    pub fn time(&self) -> Tick {
        self.chunk.ticks(self.at())[0]
    }

    /// All its parts, as they are laid out.
    #[inline]
    pub fn texts(&self) -> &[u8] {
        &self.chunk.texts()[self.place.start.into()..][..self.place.length as usize]
    }

    #[inline(always)]
    fn part(&self, position: usize) -> &[u8] {
        PartReader::new(self.texts(), position).next_text().unwrap_or_default()
    }

    /// Its `--latest-by` value.
    #[inline]
    pub fn latest_by(&self) -> &[u8] {
        self.part(3)
    }

    /// The record, without its terminator.
    #[inline]
    pub fn record(&self) -> &[u8] {
        self.part(0)
    }

    /// The value of each of the query's operands. A text is as the input spells it, and is empty if it is missing.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        PartReader::new(self.texts(), FIRST_VALUE)
    }

    /// The value of one of the query's operands. Missing if the row has not kept its values.
    pub fn value(&self, operand: usize) -> Value<'_> {
        self.values().nth(operand).unwrap_or(Value::Missing)
    }

    /// The value of each field that `--select` and `--sort` read.
    pub fn selected(&self) -> impl Iterator<Item = Value<'_>> {
        let mut parts = PartReader::new(self.texts(), FIRST_VALUE);
        parts.by_ref().for_each(drop);
        parts
    }

    /// Where the row is from, if it is kept as history.
    pub fn provenance(&self) -> Option<Provenance> {
        Provenance::from_text(self.selected().last()?.text())
    }

    /// A copy of the row with a query's `scores`, which `joins` that query at the given tick. The copy keeps only
    /// the first `values` of the query's values, and no `--latest-by` value.
    pub fn rescored(&self, scores: &[Score], joins: Tick, values: usize) -> Row {
        let (draft, names) = (Draft { joins, ..self.draft(scores) }, [self.key(), self.id(), &[]]);
        draft.with_parts(self.record(), names, self.values().take(values), self.selected())
    }

    /// The same row under another key, id and number.
    pub fn renamed(&self, key: &[u8], id: &[u8], n: u64) -> Row {
        let (names, scores) = ([key, id, self.latest_by()], self.scores());
        let draft = Draft { n, ..self.draft(&scores) };
        draft.with_parts(self.record(), names, self.values(), self.selected())
    }

    /// A copy of the row with one more selected text.
    pub fn with_last_text(&self, text: &[u8]) -> Row {
        let (names, scores) = ([self.key(), self.id(), self.latest_by()], self.scores());
        let selected = self.selected().chain([Value::Text(text)]);
        self.draft(&scores).with_parts(self.record(), names, self.values(), selected)
    }

    /// Touches rows that are about to be read, so that their cache misses overlap.
    pub fn prefetch<'a>(rows: impl Iterator<Item = &'a Row> + Clone) {
        // The texts can be found only once the chunk's head is there.
        prefetch(rows.clone().map(Row::layout));
        let touch = |row: &Row| {
            let (texts, last) = (row.texts(), row.place.length as usize - 1);
            [0, 64, 128, last].iter().fold(row.n() as u8, |all, &at| all ^ texts[at.min(last)])
        };
        prefetch(rows.map(touch));
    }

    /// Whether `--where` or `--missing skip` has left it out.
    #[inline]
    pub fn is_filtered(&self) -> bool {
        self.place.at & FILTERED != 0
    }
}

impl Ranked for Row {
    #[inline]
    fn n(&self) -> u64 {
        self.chunk.number(self.at())
    }

    #[inline]
    fn identity(&self) -> (u64, usize) {
        (self.n(), self.chunk.0.heap_ptr().addr())
    }

    #[inline]
    fn vector(&self) -> Vector<'_> {
        if self.is_filtered() { Vector::Exact(&[]) } else { self.chunk.vector(self.at()) }
    }

    #[inline]
    fn key(&self) -> &[u8] {
        if self.chunk.head().has_keys { self.part(1) } else { &[] }
    }

    #[inline]
    fn id(&self) -> &[u8] {
        self.part(2)
    }

    #[inline]
    fn joins(&self) -> Tick {
        self.chunk.ticks(self.at())[1]
    }

    #[inline]
    fn expires(&self) -> Tick {
        self.chunk.ticks(self.at())[2]
    }

    #[inline]
    fn probability(&self) -> f64 {
        self.chunk.probability(self.at())
    }

    #[inline]
    fn size(&self) -> usize {
        (self.chunk.head().row_bytes + self.place.length) as usize
    }

    #[inline]
    fn detach(&mut self) {
        if self.chunk.head().rows > 1 {
            *self = Packer::single(|packer| packer.copy(self));
        }
    }

    fn compact<'a>(rows: impl Iterator<Item = &'a mut Row>) {
        // The reference count gives the number of live rows in a chunk. Each row assumes that they are all as large
        // as itself. If no row then finds its chunk sparse, at least three quarters of the chunk is live.
        let is_sparse = |row: &&mut Row| {
            4 * ThinArc::strong_count(&row.chunk.0) * row.size()
                < 3 * size_of_val(&row.chunk.0.slice)
        };
        let mut sparse = rows.filter(is_sparse).peekable();
        // A few at a time, so that old chunks are freed while new ones are filled.
        while sparse.peek().is_some() {
            let some = Vec::from_iter(sparse.by_ref().take(4 * CHUNK_ROWS));
            Packer::with(true, |packer| {
                for rows in some.chunks(32) {
                    Row::prefetch(rows.iter().map(|row| &**row));
                    rows.iter().for_each(|row| packer.copy(row));
                }
                some.into_iter().zip(packer.rows()).for_each(|(row, copy)| *row = copy);
            });
        }
    }
}
