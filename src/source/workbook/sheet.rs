//! The cells of one sheet as CSV, in which texts are quoted, and numbers and booleans are not.

use std::io::Write;

use calamine::{Data, Dimensions, ExcelDateTime};
use std::collections::BTreeSet;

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
    /// The first row that has a number.
    numbers_from: Option<u32>,
    /// Times in the first year of the spreadsheet's calendar, which may be durations. `dated` has the columns with
    /// later dates.
    early: Vec<((u32, u32), ExcelDateTime)>,
    dated: BTreeSet<u32>,
}

impl Sheet {
    /// Adds a cell, and returns whether the sheet is still within its limit.
    pub fn add(&mut self, position: (u32, u32), value: &Data) -> bool {
        let (out, start) =
            (&mut self.text, self.cells.last().map_or(0, |(_, span)| span.end as usize));
        let _ = match value {
            Data::Empty => return true,
            Data::String(text) => {
                // A line break in a cell becomes a carriage return, so that line numbers stay equal to row numbers.
                let is_heading = self.numbers_from.is_none() && position.0 < HEADING_ROWS;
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
            Data::DateTime(time) if time.is_datetime() && (1.0..366.0).contains(&time.as_f64()) => {
                self.early.push((position, *time));
                return true;
            }
            Data::DateTime(time) => {
                if time.is_datetime() && time.as_f64() >= 1.0 {
                    self.dated.insert(position.1);
                }
                write!(out, "\"{}\"", time_text(time))
            }
            Data::DurationIso(text) => match text.parse::<jiff::SignedDuration>() {
                Ok(duration) => write!(out, "\"{}\"", clock_text(duration.as_secs_f64())),
                Err(_) => return self.add(position, &Data::String(text.clone())),
            },
            other => return self.add(position, &Data::String(other.to_string())),
        };
        if !matches!(value, Data::String(_)) {
            self.numbers_from.get_or_insert(position.0);
        }
        self.cells.push((position, Span::new(start, out.len())));
        out.len() + self.cells.len() <= MOST_BYTES
    }

    /// Copies the value of each `merged` cell into the cells that it covers. `None` if that would exceed the size
    /// limit.
    fn fill(&mut self, merged: &[Dimensions]) -> Option<()> {
        let last_row = self.cells.last().map_or(0, |&((row, _), _)| row);
        let mut covered = Vec::new();
        for &Dimensions { start, end } in merged {
            let Ok(at) = self.cells.binary_search_by_key(&start, |&(position, _)| position) else {
                continue;
            };
            let (span, in_row) = (self.cells[at].1, |other: Option<&((u32, u32), Span)>| {
                other.is_some_and(|(position, _)| position.0 == start.0)
            });
            // A heading, title or note is not copied sideways, so that a heading names only one column.
            let is_alone = !in_row(self.cells[..at].last()) && !in_row(self.cells.get(at + 1));
            let is_caption = self.text[span.range()].starts_with(b"\"")
                && (is_alone || self.numbers_from.is_none_or(|row| start.0 < row));
            let (rows, columns) =
                (start.0..=end.0.min(last_row), start.1..=if is_caption { start.1 } else { end.1 });
            let count = rows.clone().count().checked_mul(columns.clone().count())?;
            if covered.len().checked_add(count)? >= MOST_BYTES / 32 {
                return None;
            }
            covered.extend(
                rows.flat_map(|row| columns.clone().map(move |column| ((row, column), span))),
            );
        }
        self.cells.splice(..0, covered);
        Some(())
    }

    /// The sheet as CSV, from the first used column to the last. `None` if that would exceed `MOST_BYTES`.
    pub fn into_csv(mut self, merged: &[Dimensions]) -> Option<Vec<u8>> {
        // In a column without later dates, the early times are clock times of 24 hours or more.
        for (position, time) in std::mem::take(&mut self.early) {
            let is_date = self.dated.contains(&position.1);
            let text =
                if is_date { time_text(&time) } else { clock_text(time.as_f64() * 86_400.0) };
            self.add(position, &Data::String(text));
        }
        self.cells.sort_by_key(|&(position, _)| position);
        self.fill(merged)?;
        self.cells.sort_by_key(|&(position, _)| position);
        self.cells.dedup_by_key(|&mut (position, _)| position);
        let columns = || self.cells.iter().map(|&((_, column), _)| column as usize);
        let (left, right) = (columns().min().unwrap_or(0), columns().max().unwrap_or(0));
        let rows = || self.cells.chunk_by(|a, b| a.0.0 == b.0.0);
        let lines = self.cells.last().map_or(0, |&((row, _), _)| row as usize + 1);
        let size = rows().count().checked_mul(right - left)?
            + lines
            + self.cells.iter().map(|(_, span)| span.range().len()).sum::<usize>();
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
    // A time of day is stored as a fraction of day 0.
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
    let (hour, minute, second) = (whole / 3600, whole / 60 % 60, whole % 60);
    let text = format!("{sign}{hour:02}:{minute:02}:{second:02}.{:03}", millis % 1000);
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
