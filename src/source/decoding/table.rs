//! `TextTable`: the cells that a job needs from one block of a text format.
//!
//! A decoder adds a row for each record, and a cell for each of the job's fields. A cell is a span of byte offsets, so
//! most text is never copied. Text that must be rewritten, such as `"a""b"`, is written by `spell` and gets offsets
//! past the end of the block. `finish` appends that text to the block, so cells can be read only after `finish`.

use std::rc::Rc;

use bytesize::ByteSize;

use memchr::memchr_iter;

use crate::model::{
    BadRow, Batch, Cause, Counts, Error, ErrorKind, InputCells, Place, Span, Spelling,
};
use crate::model::{Envelope, envelope_of};
use crate::query::demand::MESSAGE_FIELDS;
use crate::source::files::hive;
use crate::source::format::Format;
use crate::source::settings::InputSettings;

/// The span that stands for an empty list. No real value of a JSON record has this span.
pub const EMPTY_LIST: Span = Span { start: 1, end: 1 };

/// Rows of cells, which point into the block's bytes wherever they can.
#[derive(Default)]
pub struct TextTable {
    /// Set by `finish`: the block's bytes, followed by the text that `spell` wrote.
    pub(in crate::source) bytes: Rc<Vec<u8>>,
    pub records: Vec<Span>,
    /// For each of the job's fields, its cell in each record.
    pub columns: Vec<Vec<Span>>,
    pub counts: Counts,
    /// Whether a cell may be [`EMPTY_LIST`].
    pub has_lists: bool,
    /// For posts: where each line starts, and a hash of it.
    pub lines: Vec<(usize, u64)>,
    /// Whether the text was transcoded, so that U+FFFD marks bytes that were invalid in the source encoding.
    is_decoded: bool,
    /// Whether the block is known to be ASCII, so that its encoding needs no check.
    pub is_ascii: bool,
    bad_rows: Vec<BadRow>,
    /// The last row that looks cut off. `finish` drops it if it is the final row of an unterminated input.
    pub truncated: Option<usize>,
    /// The text that `spell` has written. It will start at offset `block_length` in `bytes`.
    unescaped: Vec<u8>,
    block_length: usize,
    max_record: usize,
    pub(in crate::source) spelling: Spelling,
    start: Place,
    /// The fields that the input's path fills where a record does not, and their values.
    path_fields: Vec<(usize, String)>,
    /// For each field that message metadata can fill: its index, its name, and whether a column has the same name.
    pub(in crate::source) message_fields: Vec<(usize, &'static str, bool)>,
    pub(in crate::source) envelopes: Vec<Envelope>,
    pub(in crate::source) retractions: Vec<usize>,
    pub(in crate::source) clearings: Vec<usize>,
    /// For change events: where each record starts, and the name of its database table.
    pub(in crate::source) source_tables: Vec<(u32, Span)>,
    /// A cache for `place`: the last byte offset that was asked for, and the number of line breaks before it.
    last_asked: std::cell::Cell<(usize, u64)>,
}

impl TextTable {
    /// An empty table for a block of the given length, which begins at `start`.
    pub fn new(
        settings: &InputSettings,
        format: &dyn Format,
        start: Place,
        length: usize,
    ) -> TextTable {
        let (width, spelling) = (settings.demand.fields.len(), format.spelling(&settings.spelling));
        let message_field =
            |name| Some((settings.demand.field_named(name)?, name, format.has_column(name)));
        let mut path_fields = hive::values(&settings.demand, &start.input);
        path_fields.retain(|&(field, _)| !format.has_column(&settings.demand.fields[field].name));
        TextTable {
            columns: vec![Vec::new(); width],
            counts: Counts { present: vec![false; width], ..Counts::default() },
            is_decoded: settings.encoding.is_some_and(|encoding| encoding != encoding_rs::UTF_8),
            block_length: length,
            max_record: settings.max_record,
            spelling,
            start,
            path_fields,
            message_fields: MESSAGE_FIELDS.into_iter().filter_map(message_field).collect(),
            ..TextTable::default()
        }
    }

    /// Adds a row that cannot be read.
    pub fn push_bad(&mut self, record: Span, cause: Cause, message: String, is_truncated: bool) {
        let row = self.records.len();
        self.bad_rows.push(BadRow { row, cause, message, empty_field: None });
        self.truncated = is_truncated.then_some(row);
        self.push_empty(record);
    }

    /// Marks the last row as bad.
    pub fn spoil_last(&mut self, cause: Cause, message: &str) {
        let (row, message) = (self.records.len() - 1, message.to_owned());
        self.bad_rows.push(BadRow { row, cause, message, empty_field: None });
    }

    /// Copies the cells of the last row out of `bytes`, a buffer that was parsed in place of the block. `bytes` must be
    /// shorter than the block, so that its spans differ from those of `spell`.
    pub fn detach_last(&mut self, bytes: &[u8]) {
        let row = self.records.len() - 1;
        for field in 0..self.columns.len() {
            let cell = self.columns[field][row].range();
            if !cell.is_empty() && cell.start < self.block_length {
                self.columns[field][row] = self.spell(|text| text.extend_from_slice(&bytes[cell]));
            }
        }
    }

    /// Adds a row whose cells are yet to be filled in, and returns its position.
    #[inline(always)]
    pub fn push_empty(&mut self, record: Span) -> usize {
        self.columns.iter_mut().for_each(|cells| cells.push(Span::default()));
        self.records.push(record);
        self.records.len() - 1
    }

    /// Whether the row is known to be unreadable, whatever its values are.
    pub fn is_bad(&self, row: usize) -> bool {
        self.bad_rows.binary_search_by_key(&row, |bad| bad.row).is_ok()
    }

    /// Removes records that turned out not to be rows. `rows` must be in ascending order.
    pub fn remove(&mut self, rows: &[usize]) {
        for spans in self.columns.iter_mut().chain([&mut self.records]) {
            let (mut numbers, mut removed) = (0.., rows.iter().copied().peekable());
            spans.retain(|_| numbers.next().and_then(|row| removed.next_if_eq(&row)).is_none());
        }
        let moved = |row: usize| rows.binary_search(&row).err().map(|before| row - before);
        self.bad_rows.retain_mut(|bad| moved(bad.row).map(|row| bad.row = row).is_some());
        self.truncated = self.truncated.and_then(moved);
    }

    /// Reserves room for the whole block, extrapolating from the rows in its first `position` bytes.
    pub fn reserve(&mut self, position: usize) {
        let more = self.records.len() * (self.block_length - position) / position.max(1) * 9 / 8;
        self.columns.iter_mut().chain([&mut self.records]).for_each(|spans| spans.reserve(more));
    }

    /// Makes a cell from text that is not in the block. `write` appends that text.
    pub fn spell(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = self.block_length + self.unescaped.len();
        write(&mut self.unescaped);
        Span::new(start, self.block_length + self.unescaped.len())
    }

    /// Turns the table and its `block` into a batch, once all rows have been added.
    ///
    /// Fills in the fields from the path, checks the encoding, and drops a cut-off last record. An oversized record, or
    /// broken JSON in a document, ends the batch with a failure.
    pub fn finish(mut self, mut block: Vec<u8>, may_be_cut_off: bool, is_document: bool) -> Batch {
        for (field, name) in std::mem::take(&mut self.path_fields) {
            let name = self.spell(|text| text.extend(name.bytes()));
            let empty = self.columns[field].iter_mut().filter(|cell| **cell == Span::default());
            empty.for_each(|cell| *cell = name);
            self.counts.present[field] = true;
        }
        block.append(&mut self.unescaped);
        self.bytes = Rc::new(block);
        self.check_encoding(may_be_cut_off);

        let cut_off = self.truncated.filter(|&row| may_be_cut_off && row + 1 == self.records.len());
        let warning = cut_off.map(|row| {
            let lines = count_lines(self.record(row)) + 1;
            let extent =
                if lines > 1 { format!(" with all its {lines} lines") } else { String::new() };
            let warning =
                format!("{}: the last record is cut off, and is left out{extent}", self.place(row));
            self.truncate(row);
            warning
        });

        let suspects = if self.block_length > self.max_record { &self.records[..] } else { &[] };
        let oversized = suspects.iter().position(|record| record.range().len() > self.max_record);
        // Nothing shows where the next record of a broken document starts.
        let broken = self.bad_rows.iter().find(|bad| is_document && bad.cause == Cause::NotJson);
        let broken = broken.map(|bad| {
            (bad.row, Error::data(format!("{}; a document cannot be read past that", bad.message)))
        });
        let failures =
            oversized.map(|row| (row, too_long(self.max_record))).into_iter().chain(broken);
        let failure = failures.min_by_key(|&(row, _)| row).map(|(row, error)| {
            let error = error.at(self.place(row));
            self.truncate(row);
            error
        });

        let (rows, cut_off) = (self.records.len() as u64, u64::from(cut_off.is_some()));
        let counts = Counts { rows, cut_off, ..std::mem::take(&mut self.counts) };
        let lines = std::mem::take(&mut self.lines);
        let (bad_rows, cells) = (std::mem::take(&mut self.bad_rows), Box::new(self));
        Batch { lines, bad_rows, warning, failure, ..Batch::new(cells, counts) }
    }

    fn truncate(&mut self, rows: usize) {
        self.records.truncate(rows);
        self.retractions.retain(|&row| row < rows);
        self.clearings.retain(|&row| row < rows);
        self.columns.iter_mut().for_each(|cells| cells.truncate(rows));
        self.bad_rows.truncate(self.bad_rows.partition_point(|bad| bad.row < rows));
    }

    /// Marks as bad each row that is not in the input's encoding.
    fn check_encoding(&mut self, may_be_cut_off: bool) {
        let is_sound = |bytes: &[u8]| {
            simdutf8::basic::from_utf8(bytes).is_ok()
                && !(self.is_decoded
                    && memchr::memmem::find(bytes, "\u{fffd}".as_bytes()).is_some())
        };
        if self.is_ascii || is_sound(&self.bytes[..self.block_length]) {
            return;
        }
        // A record that is cut off may end within a character.
        let is_cut = |row: usize| {
            let invalid_length = || str::from_utf8(self.record(row)).err()?.error_len();
            may_be_cut_off && self.truncated == Some(row) && invalid_length().is_none()
        };
        let is_garbled = |&row: &usize| !is_sound(self.record(row)) && !is_cut(row);
        let garbled: Vec<usize> = (0..self.records.len()).filter(is_garbled).collect();
        self.bad_rows.retain(|bad| garbled.binary_search(&bad.row).is_err());
        self.truncated.take_if(|row| garbled.contains(row));
        for row in garbled {
            let message = match self.record(row) {
                record if record.contains(&0) => {
                    "this is binary data, and no text; save it as CSV or JSON Lines"
                }
                _ if self.is_decoded => {
                    "the text is not in the encoding that --encoding names; name the right one"
                }
                _ => "the text is not UTF-8; name its encoding, as in --encoding windows-1252",
            };
            let message = message.to_owned();
            self.bad_rows.push(BadRow { row, cause: Cause::NotUtf8, message, empty_field: None });
            self.columns.iter_mut().for_each(|cells| cells[row] = Span::default());
        }
        self.bad_rows.sort_by_key(|bad| bad.row);
    }
}

impl InputCells for TextTable {
    fn record(&self, row: usize) -> &[u8] {
        &self.bytes[self.records[row].range()]
    }

    fn retractions(&self) -> &[usize] {
        &self.retractions
    }

    fn envelope(&self, row: usize) -> Option<&Envelope> {
        envelope_of(&self.envelopes, self.records[row])
    }

    fn clearings(&self) -> &[usize] {
        &self.clearings
    }

    fn source_table(&self, row: usize) -> &[u8] {
        let found =
            self.source_tables.binary_search_by_key(&self.records[row].start, |table| table.0);
        found.map_or(&[], |at| &self.bytes[self.source_tables[at].1.range()])
    }

    fn lines(&self, row: usize) -> u64 {
        1 + count_lines(self.record(row))
    }

    fn offset(&self, row: usize) -> usize {
        self.records[row].start as usize
    }

    fn place(&self, row: usize) -> Place {
        if let Some(envelope) = envelope_of(&self.envelopes, self.records[row]) {
            return Place { line: Some(envelope.offset), ..self.start.clone() };
        }
        let position = self.offset(row);
        let (from, lines) =
            Some(self.last_asked.get()).filter(|&(from, _)| from <= position).unwrap_or_default();
        let lines = lines + count_lines(&self.bytes[from..position]);
        self.last_asked.set((position, lines));
        Place { line: self.start.line.map(|first| first + lines), ..self.start.clone() }
    }
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}

/// The error for a record past `--max-record`.
pub fn too_long(limit: usize) -> Error {
    let limit = ByteSize(limit as u64).display().si();
    Error::new(
        ErrorKind::Limit,
        format!(
            "a record is longer than {limit}; look for an unclosed quote or missing line breaks, name a document's array with --records, or raise --max-record"
        ),
    )
}
