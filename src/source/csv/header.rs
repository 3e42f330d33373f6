//! Finds the header and the delimiter at the start of an input.

use std::cmp::Reverse;

use memchr::memchr_iter;

use super::layout::CsvLayout;
use super::record::{Ending, cell_texts, is_blank, is_numeric, line_span, split};
use crate::model::Error;
use crate::source::columns::{check_columns, lacking};
use crate::source::settings::InputSettings;
use crate::source::table::count_lines;

const DELIMITERS: [u8; 5] = *b",;\t| ";

/// The header must be among this many lines.
const HEADER_LINES: usize = 200;

/// A line, read with one delimiter.
struct Candidate {
    delimiter: u8,
    start: usize,
    newline: usize,
    names: Vec<String>,
}

/// The layout of the input that starts with `sample`, and where its rows begin.
///
/// The header is the first line that has every field of the job. `None` asks for a longer
/// sample, or, if the sample is `complete`, says that the input is blank.
pub fn find_header(
    sample: &[u8],
    settings: &InputSettings,
    complete: bool,
) -> Result<Option<(CsvLayout, usize)>, Error> {
    let (given, schema) = (settings.delimiter, &settings.schema);
    let delimiters = given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let starts = std::iter::once(0).chain(memchr_iter(b'\n', sample).map(|newline| newline + 1));
    let mut best: Option<((Reverse<usize>, usize), Candidate)> = None;
    let (mut lines, mut numeric_lines, mut cells) = (0, 0, Vec::new());
    for start in starts {
        let read = |&delimiter: &u8| {
            let Ending::Whole(newline) = split(sample, start, delimiter, &mut cells) else {
                return None;
            };
            let names = cell_texts(&sample[line_span(sample, start, newline).range()], delimiter);
            let names = names.iter().map(|name| name.trim().to_owned()).collect();
            Some(Candidate { delimiter, start, newline, names })
        };
        let mut readings: Vec<Candidate> = delimiters.iter().filter_map(read).collect();
        if readings.is_empty() || readings.iter().any(|reading| named(&reading.names) == 0) {
            continue;
        }
        if let Some(columns) = &settings.columns {
            return headerless(settings, columns, readings).map(Some);
        }
        // Words of a title are not columns, so spaces delimit only above a line of as many cells.
        if given.is_none() {
            let below = &sample[readings[0].newline + 1..];
            let next_line =
                below.split_inclusive(|&byte| byte == b'\n').find(|line| !is_blank(line));
            let like_next = |names: &[String], line: &[u8]| {
                named(&cell_texts(line.trim_ascii(), b' ')) == named(names)
                    && !line.contains(&b'\t')
            };
            let are_columns = |names: &[String]| {
                next_line.is_none_or(|line| like_next(names, line))
                    && !names.iter().any(|name| name.contains([',', ';']))
            };
            readings.retain(|reading| reading.delimiter != b' ' || are_columns(&reading.names));
        }
        lines += 1;
        numeric_lines += usize::from(readings.iter().any(|reading| has_number(&reading.names)));
        for reading in readings {
            let lacking = lacking(schema, &reading.names);
            let names = reading.names.iter().map(String::as_bytes);
            let words = names.filter(|name| !is_blank(name) && !is_numeric(name)).count();
            let fit =
                (Reverse(lacking), if reading.delimiter == b' ' { words.min(1) } else { words });
            if best.as_ref().is_none_or(|&(best_fit, _)| fit > best_fit) {
                best = Some((fit, reading));
            }
        }
        if lines == HEADER_LINES || best.as_ref().is_some_and(|&((lacking, _), _)| lacking.0 == 0) {
            break;
        }
    }
    let Some(((Reverse(lacking), _), mut header)) = best else {
        let is_filler = |byte: &u8| DELIMITERS.contains(byte) || byte.is_ascii_whitespace();
        if complete && !sample.iter().all(is_filler) {
            return Err(Error::data("the header has a quote that is never closed"));
        }
        return Ok(None);
    };
    let rows = &sample[header.newline + 1..];
    // A live input is not kept waiting for a header once rows have plainly begun.
    let first_row = whole_lines(rows).next();
    let is_under_header =
        |cells: Vec<String>| cells.len() == header.names.len() && has_number(&cells);
    let has_begun = lines == HEADER_LINES
        || numeric_lines > 8
        || first_row.is_some_and(|row| is_under_header(cell_texts(row, header.delimiter)));
    let enough = if lacking == 0 { first_row.is_some() } else { has_begun };
    if !enough && !complete {
        return Ok(None);
    }
    let line = &sample[line_span(sample, header.start, header.newline).range()];
    if lacking > 0 && str::from_utf8(line).is_err() || line.contains(&0) {
        return Err(Error::data(
            "the header is not UTF-8 text; unpack the file if it is an archive, or name its encoding, as in --encoding windows-1252 or --encoding utf-16le",
        ));
    }
    let is_one_column = header.names.len() == 1 && given.is_none();
    if is_one_column && (settings.decimal_comma || header.delimiter != b',') {
        header.delimiter = b';';
    }
    let number = 1 + count_lines(&sample[..header.start]);
    let text = String::from_utf8_lossy(line).into_owned();
    let layout = layout(settings, header.delimiter, header.names, Some(text));
    Ok(Some((layout.map_err(|error| error.on_line(number))?, header.newline + 1)))
}

/// With `--columns`, the delimiter is the one that gives the first line as many cells.
fn headerless(
    settings: &InputSettings,
    columns: &[String],
    readings: Vec<Candidate>,
) -> Result<(CsvLayout, usize), Error> {
    // A comma is the least telling, since it may be a decimal mark.
    let misfit = |reading: &&Candidate| {
        let weakness = [b' ', b','].iter().position(|&weak| weak == reading.delimiter);
        (named(&reading.names).abs_diff(columns.len()), weakness)
    };
    let spaced_commas = |reading: &&Candidate| {
        let has_commas = reading.names.iter().any(|name| name.ends_with(','));
        reading.delimiter == b' ' && readings.len() > 1 && has_commas
    };
    let best = readings.iter().filter(|reading| !spaced_commas(reading)).min_by_key(misfit);
    let delimiter = best.map_or(b',', |reading| reading.delimiter);
    Ok((layout(settings, delimiter, columns.to_vec(), None)?, 0))
}

fn layout(
    settings: &InputSettings,
    delimiter: u8,
    mut names: Vec<String>,
    header: Option<String>,
) -> Result<CsvLayout, Error> {
    let width = names.len();
    names.truncate(named(&names));
    check_columns(&names, settings)?;
    let (decimal_mark, conventions) = Default::default();
    Ok(CsvLayout { delimiter, names, width, header, decimal_mark, conventions })
}

/// The lines that have ended, without their line breaks.
fn whole_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(b"\n"))
}

fn has_number(cells: &[String]) -> bool {
    cells.iter().any(|cell| is_numeric(cell.as_bytes()))
}

/// The number of cells up to the last that is not blank.
fn named(names: &[String]) -> usize {
    names.iter().rposition(|name| !is_blank(name.as_bytes())).map_or(0, |last| last + 1)
}
