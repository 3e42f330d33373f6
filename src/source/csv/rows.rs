//! Tells rows from blank lines, titles and repeated headers, and extracts their cells.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use memchr::{memchr, memrchr, memrchr_iter};

use super::layout::CsvLayout;
use super::record::{Cell, Ending, is_blank, is_numeric, line_span, split};
use crate::model::{Cause, Span};
use crate::source::table::Table;

/// A title and blank lines may take this many lines above a repeated header.
const TITLE_LINES: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Blank,
    Header,
    /// A title if a header follows, and otherwise a row.
    MaybeTitle,
    Row,
}

fn classify(bytes: &[u8], cells: &[Cell], layout: &CsvLayout) -> Kind {
    let texts = || cells.iter().map(|cell| &bytes[cell.span.range()]);
    let filled = texts().filter(|text| !is_blank(text)).take(2).count();
    let names_match = || texts().zip(&layout.names).all(|(text, name)| is_name(text, name));
    let is_short = cells.len() < layout.names.len()
        || filled == 1 && layout.names.len() > 1 && !texts().take(1).all(is_blank);
    if filled == 0 {
        Kind::Blank
    } else if cells.len() >= layout.names.len() && names_match() {
        Kind::Header
    } else if is_short && !texts().any(is_numeric) {
        Kind::MaybeTitle
    } else {
        Kind::Row
    }
}

/// Files joined end to end leave a byte order mark before each header.
fn is_name(text: &[u8], name: &str) -> bool {
    let unmarked = text.strip_prefix("\u{feff}".as_bytes()).map(|text| {
        text.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(text)
    });
    unmarked.unwrap_or(text).trim_ascii().eq_ignore_ascii_case(name.as_bytes())
}

/// The end of the last whole record in `bytes`, short of a title that a header may yet follow.
pub fn last_record_end(bytes: &[u8], layout: &CsvLayout) -> usize {
    let tail = memrchr_iter(b'\n', bytes).nth(2 * TITLE_LINES).map_or(0, |newline| newline + 1);
    let (mut position, mut cells) = (0, Vec::new());
    // The starts of the last records that might belong to a title.
    let mut held: Vec<usize> = Vec::new();
    loop {
        if position < tail {
            // Before the next quote, every line is a record.
            let quote =
                memchr(b'"', &bytes[position..tail]).map_or(tail, |distance| position + distance);
            position += memrchr(b'\n', &bytes[position..quote]).map_or(0, |newline| newline + 1);
        }
        let (newline, kind) = match split(bytes, position, layout.delimiter, &mut cells) {
            Ending::Open => return held.first().copied().unwrap_or(position),
            Ending::Whole(newline) if newline >= tail => (newline, classify(bytes, &cells, layout)),
            Ending::Whole(newline) | Ending::StrayQuote(newline) => (newline, Kind::Row),
        };
        match kind {
            Kind::MaybeTitle => held.push(position),
            Kind::Blank if !held.is_empty() => held.push(position),
            _ => held.clear(),
        }
        if held.len() > TITLE_LINES {
            held.remove(0);
        }
        position = newline + 1;
    }
}

/// Adds the rows of a block to `table`, given the column of each of the job's fields.
pub fn split_rows(bytes: &[u8], layout: &CsvLayout, columns: &[Option<usize>], table: &mut Table) {
    table.counts.present.fill(true);
    let mut parser = Parser { bytes, layout, columns, table, cells: Vec::new() };
    if layout.delimiter != b' ' && memchr(b'"', bytes).is_none() {
        return parser.unquoted();
    }
    let mut position = 0;
    while position < bytes.len() {
        position = parser.record(position) + 1;
    }
}

struct Parser<'a> {
    bytes: &'a [u8],
    layout: &'a CsvLayout,
    columns: &'a [Option<usize>],
    table: &'a mut Table,
    cells: Vec<Cell>,
}

impl Parser<'_> {
    /// Without quotes every delimiter and line break counts, so they are found 64 bytes at a time.
    fn unquoted(&mut self) {
        let (bytes, layout) = (self.bytes, self.layout);
        let (ends, lines) =
            dispatch!(Level::new(), simd => separators(simd, bytes, layout.delimiter));
        // An absent column reads as the empty stretch before a line's first cell.
        let columns: Vec<(usize, usize)> = self
            .columns
            .iter()
            .map(|column| column.map_or((0, 0), |column| (column, column + 1)))
            .collect();
        let last_column = self.columns.iter().position(|&column| column == Some(layout.width - 1));
        let may_be_header = self
            .columns
            .iter()
            .flatten()
            .next()
            .map(|&column| (column, layout.names[column].as_str()));
        self.table.records.reserve(lines.len());
        self.table.cells.reserve(lines.len() * columns.len());
        let mut first = 0;
        for &last in &lines {
            // Where each cell starts, and where the next line does.
            let starts = &ends[first..=last as usize];
            first = last as usize;
            let start = starts[0] as usize;
            let cell =
                |column: usize| &bytes[starts[column] as usize..starts[column + 1] as usize - 1];
            let is_filled = |column: usize| cell(column).first().is_some_and(|&byte| byte > b',');
            let is_plain = starts.len() == layout.width + 1
                && is_filled(usize::from(layout.width > 1))
                && may_be_header.is_none_or(|(column, name)| {
                    cell(column).first().is_some_and(|&byte| {
                        byte.is_ascii_digit() && !name.as_bytes().starts_with(&[byte])
                    }) || !is_name(cell(column), name)
                });
            if !is_plain {
                self.record(start);
                continue;
            }
            let record = line_span(bytes, start, starts[layout.width] as usize - 1);
            self.table.records.push(record);
            let row = self.table.cells.len();
            self.table.cells.extend(columns.iter().map(|&(from, to)| Span {
                start: starts[from],
                end: starts[to] - u32::from(to > 0),
            }));
            if let Some(field) = last_column {
                self.table.cells[row + field].end = record.end;
            }
        }
    }

    /// Reads the record at `start`, whatever it is, and returns the position of its line break.
    fn record(&mut self, start: usize) -> usize {
        let (bytes, layout) = (self.bytes, self.layout);
        let newline = match split(bytes, start, layout.delimiter, &mut self.cells) {
            Ending::Whole(newline) => newline,
            ending => {
                let newline =
                    memchr(b'\n', &bytes[start..]).map_or(bytes.len(), |length| start + length);
                let message = "a quote is not closed at the end of its cell; a quote within a quoted cell is written twice".to_owned();
                self.table.push_bad(
                    line_span(bytes, start, newline),
                    Cause::StrayQuote,
                    message,
                    ending == Ending::Open,
                );
                return newline;
            }
        };
        let record = line_span(bytes, start, newline);
        match classify(bytes, &self.cells, layout) {
            Kind::Blank | Kind::Header => return newline,
            Kind::MaybeTitle if self.header_follows(newline + 1) => {
                self.table.counts.titles += 1;
                return newline;
            }
            Kind::MaybeTitle | Kind::Row => {}
        }
        let (found, expected) = (self.cells.len(), layout.names.len());
        let source = if layout.header.is_some() { "the header" } else { "--columns" };
        if found < expected {
            self.table.push_bad(
                record,
                Cause::TooFewCells,
                format!("the row has {found} of the {expected} cells that {source} names"),
                true,
            );
        } else if self
            .cells
            .iter()
            .skip(layout.width)
            .any(|cell| !is_blank(&bytes[cell.span.range()]))
        {
            let message = format!(
                "the row has {found} cells, but {source} names {expected}; a cell that holds the delimiter needs quotes, and decimal commas need --decimal-comma"
            );
            self.table.push_bad(record, Cause::TooManyCells, message, false);
        } else {
            self.table.records.push(record);
            for column in self.columns {
                let span = match column.map(|column| self.cells[column]) {
                    Some(cell) if cell.escaped => self.table.spell(|text| cell.write(bytes, text)),
                    cell => cell.map(|cell| cell.span).unwrap_or_default(),
                };
                self.table.cells.push(span);
            }
        }
        newline
    }

    fn header_follows(&self, mut position: usize) -> bool {
        let mut cells = Vec::new();
        for _ in 0..TITLE_LINES {
            let Ending::Whole(newline) =
                split(self.bytes, position, self.layout.delimiter, &mut cells)
            else {
                return false;
            };
            match classify(self.bytes, &cells, self.layout) {
                Kind::Blank | Kind::MaybeTitle => position = newline + 1,
                kind => return kind == Kind::Header,
            }
        }
        false
    }
}

/// The position after each delimiter and line break, preceded by 0; and which of those positions
/// follow line breaks.
#[inline(always)]
fn separators<S: Simd>(simd: S, bytes: &[u8], delimiter: u8) -> (Vec<u32>, Vec<u32>) {
    let (mut ends, mut lines) =
        (vec![0; bytes.len() / 16 + 128], Vec::with_capacity(bytes.len() / 32));
    let (chunks, rest) = bytes.as_chunks::<64>();
    let mut padded = [0; 64];
    padded[..rest.len()].copy_from_slice(rest);
    let mut count = 1;
    for index in 0..=chunks.len() {
        let chunk = u8x64::simd_from(simd, *chunks.get(index).unwrap_or(&padded));
        let mut newlines = chunk.simd_eq(u8x64::splat(simd, b'\n')).to_bitmask();
        let mut all = newlines | chunk.simd_eq(u8x64::splat(simd, delimiter)).to_bitmask();
        while newlines != 0 {
            lines.push(count as u32 + (all & (newlines ^ (newlines - 1))).count_ones() - 1);
            newlines &= newlines - 1;
        }
        if ends.len() < count + 66 {
            ends.resize(2 * ends.len(), 0);
        }
        // Writing six at a time, some in vain, spares a branch that could not be foreseen.
        let found = all.count_ones() as usize;
        for slots in ends[count..].as_chunks_mut::<6>().0.iter_mut().take(found.div_ceil(6)) {
            for slot in slots {
                *slot = 64 * index as u32 + 1 + all.trailing_zeros();
                all &= all.wrapping_sub(1);
            }
        }
        count += found;
    }
    ends.truncate(count);
    (ends, lines)
}
