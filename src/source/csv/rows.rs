//! Splits a block of delimited text into rows, and skips blank lines, titles and repeated headers.
//!
//! ```text
//! a,b        the header, which is not part of a block
//! 1,2        a row
//! Part two   a title, because a header follows. Otherwise it would be a bad row
//! a,b        a repeated header
//! 3,4        a row
//! ```
//!
//! Ordinary rows take a fast path: `scan.rs` finds their cells, which are then added a column at a time. Any other
//! record is split a cell at a time, by `record::split`.

use memchr::{memchr, memrchr, memrchr_iter};

use super::layout::CsvLayout;
use super::lines;
use super::record::{Cell, Ending, is_blank, is_numeric, line_span};
use super::scan::{find_cells, skip_records};
use crate::model::{Cause, Span};
use crate::source::decoding::table::TextTable;
use crate::source::files::input::unmarked;

/// The most lines that a title and blank lines may take above a repeated header.
const TITLE_LINES: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum LineKind {
    Blank,
    Header,
    /// A title if a header follows, and otherwise a row.
    MaybeTitle,
    Row,
}

fn classify(bytes: &[u8], cells: &[Cell], layout: &CsvLayout) -> LineKind {
    let texts = || cells.iter().map(|cell| &bytes[cell.span.range()]);
    let filled = texts().filter(|text| !is_blank(text)).take(2).count();
    let unnamed = usize::from(layout.row_names);
    let names = &layout.names[unnamed..];
    let names_match = || texts().zip(names).all(|(text, name)| is_name(text, name));
    let is_short = cells.len() < layout.names.len()
        || filled == 1 && layout.names.len() > 1 && !texts().take(1).all(is_blank);
    if filled == 0 {
        LineKind::Blank
    } else if cells.len() >= names.len() && names_match() {
        LineKind::Header
    } else if is_short && !texts().any(is_numeric) {
        LineKind::MaybeTitle
    } else {
        LineKind::Row
    }
}

fn unquoted(cell: &[u8]) -> &[u8] {
    cell.trim_ascii_end()
        .strip_prefix(b"\"")
        .and_then(|text| text.strip_suffix(b"\""))
        .unwrap_or(cell)
}

fn is_name(text: &[u8], name: &str) -> bool {
    // After a byte order mark, the splitter does not recognise the opening quote, so strip the quotes here.
    let text = if unmarked(text) == text { text } else { unquoted(unmarked(text)) };
    text.trim_ascii().eq_ignore_ascii_case(name.as_bytes())
}

/// The end of the last whole record in `bytes`. Stops before trailing lines that may be a title, because a title and
/// the header below it must be in the same block.
pub fn last_record_end(bytes: &[u8], layout: &CsvLayout) -> usize {
    let tail = memrchr_iter(b'\n', bytes).nth(2 * TITLE_LINES).map_or(0, |newline| newline + 1);
    let (mut position, mut cells) = (0, Vec::new());
    // The starts of the last records that might belong to a title.
    let mut held: Vec<usize> = Vec::new();
    let mut comment: Option<usize> = None;
    loop {
        if position < tail {
            // Before the next quote, every line is a record.
            let quote =
                memchr(b'"', &bytes[position..tail]).map_or(tail, |distance| position + distance);
            position += memrchr(b'\n', &bytes[position..quote]).map_or(0, |newline| newline + 1);
            if quote < tail {
                comment.take_if(|start| *start < position);
                let end = *comment
                    .get_or_insert_with(|| layout.next_quoting_comment(&bytes[..tail], position));
                position += skip_records(&bytes[position..end], layout.delimiter);
            }
        }
        let (newline, kind) = match layout.split(bytes, position, &mut cells) {
            Ending::Open => return held.first().copied().unwrap_or(position),
            Ending::Whole(newline) if newline >= tail => (newline, classify(bytes, &cells, layout)),
            Ending::Whole(newline) | Ending::StrayQuote(newline) => (newline, LineKind::Row),
        };
        match kind {
            LineKind::MaybeTitle => held.push(position),
            LineKind::Blank if !held.is_empty() => held.push(position),
            _ => held.clear(),
        }
        if held.len() > TITLE_LINES {
            held.remove(0);
        }
        position = newline + 1;
    }
}

/// Adds the rows of a block to `table`. `columns` has the column of each of the job's fields. `has_marks` says whether
/// the block may contain comments.
pub fn split_rows(
    bytes: &[u8],
    layout: &CsvLayout,
    columns: &[Option<usize>],
    has_marks: bool,
    table: &mut TextTable,
) {
    table.counts.present = columns.iter().map(Option::is_some).collect();
    if layout.has_plain_lines() {
        return lines::split_rows(bytes, layout, columns, table);
    }
    let mut parser = Parser { bytes, layout, columns, table, cells: Vec::new(), has_quotes: false };
    let (mut position, mut room) = (0, Vec::new());
    let mut end = if has_marks { layout.next_quoting_comment(bytes, 0) } else { bytes.len() };
    while position < bytes.len() {
        if end < position {
            end = layout.next_quoting_comment(bytes, position);
        }
        let (starts, lines, has_quotes) =
            find_cells(&bytes[..end], position, layout.delimiter, &mut room);
        parser.has_quotes = has_quotes;
        let is_first = position == 0;
        position = match lines.last() {
            Some(&last) => {
                parser.add_scanned(starts, lines);
                starts[last as usize] as usize
            }
            None => parser.record(position) + 1,
        };
        if is_first {
            parser.table.reserve(position.min(bytes.len()));
        }
    }
}

struct Parser<'a> {
    bytes: &'a [u8],
    layout: &'a CsvLayout,
    columns: &'a [Option<usize>],
    table: &'a mut TextTable,
    cells: Vec<Cell>,
    /// Whether the records being added may have quoted cells.
    has_quotes: bool,
}

impl Parser<'_> {
    /// Adds the records that `find_cells` found. `starts` has the offset of each cell, and `lines` has, for each
    /// record, the index in `starts` just past its last cell.
    fn add_scanned(&mut self, starts: &[u32], lines: &[u32]) {
        let (bytes, layout, width) = (self.bytes, self.layout, self.layout.width);
        let column = self.columns.iter().flatten().next().copied().unwrap_or(0);
        let (name, second) = (layout.names[column].as_str(), usize::from(width > 1));
        let initial = name.bytes().next();
        // A cheap test that a record is a full row, and not a blank line, a title or a repeated header.
        let is_plain = |starts: &[u32]| {
            let cell = |column: usize| {
                unquoted(&bytes[starts[column] as usize..starts[column + 1] as usize - 1])
            };
            let first = |column: usize| bytes[starts[column] as usize];
            starts.len() == width + 1
                && (first(second) > b',' && first(second) != layout.delimiter
                    || !is_blank(cell(second)))
                && (first(column).is_ascii_digit() && Some(first(column)) != initial
                    || !is_name(cell(column), name))
        };
        let (mut run, mut first) = (0, 0);
        for &last in lines {
            if !is_plain(&starts[first..=last as usize]) {
                self.add_plain(&starts[run..=first]);
                self.record(starts[first] as usize);
                run = last as usize;
            }
            first = last as usize;
        }
        self.add_plain(&starts[run..=first]);
    }

    /// Adds rows that all have the header's number of cells, a column at a time.
    fn add_plain(&mut self, starts: &[u32]) {
        let (bytes, width, table) = (self.bytes, self.layout.width, &mut *self.table);
        let rows = || starts.chunks_exact(width).zip(starts[1..].chunks_exact(width));
        let first = table.records.len();
        let record = |(starts, nexts): (&[u32], &[u32])| {
            line_span(bytes, starts[0] as usize, nexts[width - 1] as usize - 1)
        };
        table.records.extend(rows().map(record));
        for (field, column) in self.columns.iter().enumerate() {
            let cells = &mut table.columns[field];
            match *column {
                None => cells.resize(table.records.len(), Span::default()),
                Some(column) if column + 1 == width => {
                    cells.extend(rows().zip(&table.records[first..]).map(
                        |((starts, _), record)| Span { start: starts[column], end: record.end },
                    ))
                }
                Some(column) => {
                    cells.extend(rows().map(|(starts, nexts)| Span {
                        start: starts[column],
                        end: nexts[column] - 1,
                    }))
                }
            }
            for row in if self.has_quotes { first..cells.len() } else { 0..0 } {
                let Span { start, end } = table.columns[field][row];
                if end > start && bytes[start as usize] == b'"' {
                    let span = Span { start: start + 1, end: end - 1 };
                    let cell = Cell { span, escaped: bytes[span.range()].contains(&b'"') };
                    table.columns[field][row] = if cell.escaped {
                        table.spell(|text| cell.write(bytes, text))
                    } else {
                        span
                    };
                }
            }
        }
    }

    /// Reads the record at `start`, whatever it is, and returns the position of its line break.
    fn record(&mut self, start: usize) -> usize {
        let (bytes, layout) = (self.bytes, self.layout);
        let newline = match layout.split(bytes, start, &mut self.cells) {
            Ending::Whole(newline) => newline,
            ending => {
                let newline =
                    memchr(b'\n', &bytes[start..]).map_or(bytes.len(), |length| start + length);
                let message = "a quote is not closed at the end of its cell; a quote within a quoted cell is written twice".to_owned();
                let record = line_span(bytes, start, newline);
                self.table.push_bad(record, Cause::StrayQuote, message, ending == Ending::Open);
                return newline;
            }
        };
        let record = line_span(bytes, start, newline);
        match classify(bytes, &self.cells, layout) {
            LineKind::Blank | LineKind::Header => return newline,
            LineKind::MaybeTitle if self.header_follows(newline + 1) => {
                self.table.counts.titles += 1;
                return newline;
            }
            LineKind::MaybeTitle | LineKind::Row => {}
        }
        let (found, expected) = (self.cells.len(), layout.names.len());
        let source = if layout.header.is_some() { "the header" } else { "--columns" };
        let mut surplus = self.cells.iter().skip(layout.width);
        if found < expected {
            let message =
                format!("the row has {found} of the {expected} cells that {source} names");
            self.table.push_bad(record, Cause::TooFewCells, message, true);
        } else if surplus.any(|cell| !is_blank(&bytes[cell.span.range()])) {
            // Suggest `--decimal-comma` only for a single column, the one case in which decimal commas need no quotes.
            let may_be_decimal = layout.width == 1 && found == 2 && !bytes.contains(&b'.');
            let commas =
                if may_be_decimal { ", and decimal commas need --decimal-comma" } else { "" };
            let message = format!(
                "the row has {found} cells, but {source} names {expected}; a cell that holds the delimiter needs quotes{commas}"
            );
            self.table.push_bad(record, Cause::TooManyCells, message, false);
        } else {
            self.table.records.push(record);
            for (field, column) in self.columns.iter().enumerate() {
                let span = match column.map(|column| self.cells[column]) {
                    Some(cell) if cell.escaped => self.table.spell(|text| cell.write(bytes, text)),
                    cell => cell.map(|cell| cell.span).unwrap_or_default(),
                };
                self.table.columns[field].push(span);
            }
        }
        newline
    }

    fn header_follows(&self, mut position: usize) -> bool {
        let mut cells = Vec::new();
        for _ in 0..TITLE_LINES {
            let Ending::Whole(newline) = self.layout.split(self.bytes, position, &mut cells) else {
                return false;
            };
            match classify(self.bytes, &cells, self.layout) {
                LineKind::Blank | LineKind::MaybeTitle => position = newline + 1,
                kind => return kind == LineKind::Header,
            }
        }
        false
    }
}
