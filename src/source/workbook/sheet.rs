//! The cells of one sheet as CSV, in which texts are quoted, and numbers and booleans are not.

use std::io::Write;

use calamine::{Data, ExcelDateTime};

use crate::model::{Span, Value};

/// The most bytes that a workbook may unpack to, and that a sheet may come to as CSV.
pub const MOST_BYTES: usize = 1_000_000_000;

/// Above the first number and within this many rows, a line break is taken for a wrapped heading.
const HEADING_ROWS: u32 = 20;

#[derive(Default)]
pub struct Sheet {
    text: Vec<u8>,
    /// The row and column of each cell that has a value, and its text.
    cells: Vec<((u32, u32), Span)>,
    has_number: bool,
}

impl Sheet {
    /// Adds a cell, and returns whether the sheet is still within its limit.
    pub fn add(&mut self, position: (u32, u32), value: &Data) -> bool {
        let (out, start) =
            (&mut self.text, self.cells.last().map_or(0, |(_, span)| span.end as usize));
        let _ = match value {
            Data::Empty => return true,
            Data::String(text) => {
                // As a carriage return, a line break leaves lines and rows with the same numbers.
                let is_heading = !self.has_number && position.0 < HEADING_ROWS;
                let text =
                    text.replace("\r\n", "\n").replace('\n', if is_heading { " " } else { "\r" });
                write!(out, "\"{}\"", text.replace('"', "\"\""))
            }
            Data::Int(whole) => write!(out, "{whole}"),
            Data::Float(number) if number.is_finite() => {
                Value::Number((*number).into()).write(out);
                Ok(())
            }
            Data::Bool(truth) => write!(out, "{truth}"),
            Data::DateTime(time) => write!(out, "\"{}\"", time_text(time)),
            Data::DurationIso(text) => match text.parse::<jiff::SignedDuration>() {
                Ok(duration) => write!(out, "\"{}\"", clock_text(duration.as_secs_f64())),
                Err(_) => return self.add(position, &Data::String(text.clone())),
            },
            other => return self.add(position, &Data::String(other.to_string())),
        };
        self.has_number |= !matches!(value, Data::String(_));
        self.cells.push((position, Span::new(start, out.len())));
        out.len() + self.cells.len() <= MOST_BYTES
    }

    /// All its rows, from the first column that has a value to the last, unless that passes the limit.
    pub fn into_csv(mut self) -> Option<Vec<u8>> {
        self.cells.sort_by_key(|&(position, _)| position);
        self.cells.dedup_by_key(|&mut (position, _)| position);
        let columns = || self.cells.iter().map(|&((_, column), _)| column as usize);
        let (left, right) = (columns().min().unwrap_or(0), columns().max().unwrap_or(0));
        let rows = || self.cells.chunk_by(|a, b| a.0.0 == b.0.0);
        let lines = self.cells.last().map_or(0, |&((row, _), _)| row as usize + 1);
        let size = rows().count().checked_mul(right - left)? + lines + self.text.len();
        let (mut csv, mut line) =
            (Vec::with_capacity(Some(size).filter(|&size| size <= MOST_BYTES)?), 0);
        for cells in rows() {
            let (row, mut at) = (cells[0].0.0 as usize, left);
            csv.resize(csv.len() + row - line, b'\n');
            for &((_, column), span) in cells {
                csv.resize(csv.len() + column as usize - at, b',');
                csv.extend_from_slice(&self.text[span.range()]);
                at = column as usize;
            }
            csv.resize(csv.len() + right - at, b',');
            csv.push(b'\n');
            line = row + 1;
        }
        Some(csv)
    }
}

fn time_text(time: &ExcelDateTime) -> String {
    // A time of day is stored as one on the day before the first.
    if time.is_duration() || time.as_f64() < 1.0 {
        return clock_text(time.as_f64() * 86_400.0);
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => date,
        (.., 0) => format!("{date}T{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}

fn clock_text(seconds: f64) -> String {
    let millis = (seconds.abs() * 1000.0).round() as u64;
    let (sign, whole) = (if seconds < 0.0 { "-" } else { "" }, millis / 1000);
    let text = format!(
        "{sign}{:02}:{:02}:{:02}.{:03}",
        whole / 3600,
        whole / 60 % 60,
        whole % 60,
        millis % 1000
    );
    text.strip_suffix(".000").unwrap_or(&text).to_owned()
}

/// The cells of one line, each with whether it is a text.
pub fn cells(line: &[u8]) -> impl Iterator<Item = (String, bool)> {
    let mut in_quotes = false;
    let is_end = move |&byte: &u8| {
        in_quotes ^= byte == b'"';
        byte == b',' && !in_quotes
    };
    line.split(is_end).map(|cell| match cell {
        [b'"', text @ .., b'"'] => {
            (String::from_utf8_lossy(text).replace("\"\"", "\"").replace('\r', "\n"), true)
        }
        _ => (String::from_utf8_lossy(cell).into_owned(), false),
    })
}
