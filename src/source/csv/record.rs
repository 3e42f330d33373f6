//! Splits one record into cells.

use memchr::{memchr, memchr3};

use crate::model::Span;

/// A cell, without its enclosing quotes.
#[derive(Clone, Copy)]
pub struct Cell {
    pub span: Span,
    /// Whether it holds doubled quotes.
    pub escaped: bool,
}

impl Cell {
    /// Appends the text of the cell.
    pub fn write(self, bytes: &[u8], text: &mut Vec<u8>) {
        let mut pieces =
            bytes[self.span.range()].split_inclusive(|&byte| byte == b'"' && self.escaped);
        while let Some(piece) = pieces.next() {
            text.extend_from_slice(piece);
            pieces.next();
        }
    }
}

/// How a record ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// With the line break at this position.
    Whole(usize),
    /// A closing quote is followed by more text. Only the first line is taken as the record.
    StrayQuote(usize),
    /// The record does not end within the bytes given.
    Open,
}

/// Finds the cells of the record at `start`. If the delimiter is a space, a run of spaces and tabs is one delimiter.
pub fn split(bytes: &[u8], start: usize, delimiter: u8, cells: &mut Vec<Cell>) -> Ending {
    let skip = |mut position: usize, padding: &[u8]| {
        while bytes.get(position).is_some_and(|byte| padding.contains(byte)) {
            position += 1;
        }
        position
    };
    cells.clear();
    let also = if delimiter == b' ' { b'\t' } else { delimiter };
    let mut position = start;
    loop {
        let first = skip(position, if delimiter == b' ' { b" \t" } else { b" " });
        let end = if bytes.get(first) == Some(&b'"') {
            let (mut close, mut escaped) = (first, false);
            loop {
                let Some(distance) = memchr(b'"', &bytes[close + 1..]) else { return Ending::Open };
                close += distance + 1;
                if bytes.get(close + 1) != Some(&b'"') {
                    break;
                }
                (close, escaped) = (close + 1, true);
            }
            cells.push(Cell { span: Span::new(first + 1, close), escaped });
            skip(close + 1, if delimiter == b' ' { b"\r" } else { b" \r" })
        } else {
            let from = if delimiter == b' ' { first } else { position };
            let Some(length) = memchr3(delimiter, also, b'\n', &bytes[from..]) else {
                return Ending::Open;
            };
            let end = from + length;
            let is_last = bytes[end] == b'\n';
            let span = if is_last { line_span(bytes, from, end) } else { Span::new(from, end) };
            cells.push(Cell { span, escaped: false });
            end
        };
        match bytes.get(end) {
            Some(b'\n') => return Ending::Whole(end),
            Some(&byte) if byte == delimiter || byte == also => position = end + 1,
            Some(_) => {
                return memchr(b'\n', &bytes[start..])
                    .map_or(Ending::Open, |length| Ending::StrayQuote(start + length));
            }
            None => return Ending::Open,
        }
    }
}

/// From `start` to the line break at `newline`, without carriage returns before it.
#[inline(always)]
pub fn line_span(bytes: &[u8], start: usize, newline: usize) -> Span {
    let mut end = newline;
    while end > start && bytes[end - 1] == b'\r' {
        end -= 1;
    }
    Span::new(start, end)
}

/// The text of each cell of a record that has no terminator.
pub fn cell_texts(record: &[u8], delimiter: u8) -> Vec<String> {
    let line = [record, b"\n"].concat();
    let mut cells = Vec::new();
    split(&line, 0, delimiter, &mut cells);
    let text = |cell: &Cell| {
        let mut text = Vec::new();
        cell.write(&line, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    };
    cells.iter().map(text).collect()
}

/// Whether a cell holds nothing but commas and spaces.
pub fn is_blank(text: &[u8]) -> bool {
    text.iter().all(|&byte| byte == b',' || byte.is_ascii_whitespace())
}

/// Whether a cell is a number, with either decimal mark.
pub fn is_numeric(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
        && text.trim_ascii().iter().all(|byte| b"0123456789+-.,eE".contains(byte))
}
