//! Finds the header, the delimiter and the decimal mark at the start of an input.

use memchr::memchr_iter;

use super::layout::{CsvLayout, columns_named};
use super::record::{Ending, cell_texts, is_blank, is_numeric, line_span, split};
use crate::model::{DecimalMark, Error, inert, nearest, quoted};
use crate::query::field::Field;
use crate::source::settings::InputSettings;
use crate::source::table::count_lines;

const DELIMITERS: [u8; 5] = *b",;\t| ";

/// The header must be among this many lines.
const HEADER_LINES: usize = 200;

/// The decimal mark is settled from this many bytes after the header.
const EVIDENCE_BYTES: usize = 32 << 10;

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
    let given = settings.delimiter;
    let delimiters = given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let starts = std::iter::once(0).chain(memchr_iter(b'\n', sample).map(|newline| newline + 1));
    let mut best: Option<(usize, usize, Candidate)> = None;
    let (mut lines, mut numeric_lines, mut cells) = (0, 0, Vec::new());
    for start in starts {
        let read = |&delimiter: &u8| {
            let Ending::Whole(newline) = split(sample, start, delimiter, &mut cells) else {
                return None;
            };
            let names = cell_texts(&sample[line_span(sample, start, newline).range()], delimiter);
            Some(Candidate {
                delimiter,
                start,
                newline,
                names: names.iter().map(|name| name.trim().to_owned()).collect(),
            })
        };
        let mut readings: Vec<Candidate> = delimiters.iter().filter_map(read).collect();
        if readings.is_empty() || readings.iter().any(|reading| named(&reading.names) == 0) {
            continue;
        }
        if let Some(columns) = &settings.columns {
            return headerless(sample, settings, columns, readings).map(Some);
        }
        // Words of a title are not columns, so spaces delimit only above a line of as many cells.
        if given.is_none() {
            let next_line = sample[readings[0].newline + 1..]
                .split_inclusive(|&byte| byte == b'\n')
                .find(|line| !is_blank(line));
            let like_next = |names: &[String]| {
                next_line.is_none_or(|line| {
                    named(&cell_texts(line.trim_ascii(), b' ')) == named(names)
                        && !line.contains(&b'\t')
                })
            };
            readings.retain(|reading| {
                reading.delimiter != b' '
                    || like_next(&reading.names)
                        && !reading.names.iter().any(|name| name.contains([',', ';']))
            });
        }
        lines += 1;
        numeric_lines += usize::from(
            readings
                .iter()
                .any(|reading| reading.names.iter().any(|name| is_numeric(name.as_bytes()))),
        );
        for reading in readings {
            let found = settings.schema.fields[..settings.schema.required]
                .iter()
                .filter(|field| !columns_named(&reading.names, &field.name).is_empty())
                .count();
            let words = reading
                .names
                .iter()
                .filter(|name| !is_blank(name.as_bytes()) && !is_numeric(name.as_bytes()))
                .count();
            let words = if reading.delimiter == b' ' { words.min(1) } else { words };
            if best.as_ref().is_none_or(|&(most_found, most_words, _)| {
                (found, words) > (most_found, most_words)
            }) {
                best = Some((found, words, reading));
            }
        }
        if lines == HEADER_LINES
            || best.as_ref().is_some_and(|&(found, ..)| found == settings.schema.required)
        {
            break;
        }
    }
    let Some((found, _, mut header)) = best else {
        let is_stuck = complete
            && !sample.iter().all(|byte| DELIMITERS.contains(byte) || byte.is_ascii_whitespace());
        return if is_stuck {
            Err(Error::data("the header has a quote that is never closed"))
        } else {
            Ok(None)
        };
    };
    let rows = &sample[header.newline + 1..];
    // A live input is not kept waiting for a header once rows have plainly begun.
    let first_row = rows
        .split_inclusive(|&byte| byte == b'\n')
        .next()
        .and_then(|line| line.strip_suffix(b"\n"));
    let is_under_header = |cells: Vec<String>| {
        cells.len() == header.names.len() && cells.iter().any(|cell| is_numeric(cell.as_bytes()))
    };
    let has_begun = lines == HEADER_LINES
        || numeric_lines > 8
        || first_row.is_some_and(|row| is_under_header(cell_texts(row, header.delimiter)));
    let enough = if found == settings.schema.required { first_row.is_some() } else { has_begun };
    if !enough && !complete {
        return Ok(None);
    }
    let line = &sample[line_span(sample, header.start, header.newline).range()];
    if found < settings.schema.required && str::from_utf8(line).is_err() || line.contains(&0) {
        return Err(Error::data(
            "the header is not UTF-8 text; unpack the file if it is an archive, or name its encoding, as in --encoding windows-1252 or --encoding utf-16le",
        ));
    }
    if header.names.len() == 1
        && given.is_none()
        && (settings.decimal_comma || header.delimiter != b',')
    {
        header.delimiter = b';';
    }
    let number = 1 + count_lines(&sample[..header.start]);
    let layout = layout(
        settings,
        header.delimiter,
        header.names,
        Some(String::from_utf8_lossy(line).into_owned()),
        rows,
    );
    Ok(Some((layout.map_err(|error| error.on_line(number))?, header.newline + 1)))
}

/// With `--columns`, the delimiter is the one that gives the first line as many cells.
fn headerless(
    sample: &[u8],
    settings: &InputSettings,
    columns: &[String],
    readings: Vec<Candidate>,
) -> Result<(CsvLayout, usize), Error> {
    // A comma is the least telling, since it may be a decimal mark.
    let misfit = |reading: &&Candidate| {
        (
            named(&reading.names).abs_diff(columns.len()),
            [b' ', b','].iter().position(|&weak| weak == reading.delimiter),
        )
    };
    let spaced_commas = |reading: &&Candidate| {
        reading.delimiter == b' '
            && readings.len() > 1
            && reading.names.iter().any(|name| name.ends_with(','))
    };
    let delimiter = readings
        .iter()
        .filter(|reading| !spaced_commas(reading))
        .min_by_key(misfit)
        .map_or(b',', |reading| reading.delimiter);
    Ok((layout(settings, delimiter, columns.to_vec(), None, sample)?, 0))
}

fn layout(
    settings: &InputSettings,
    delimiter: u8,
    mut names: Vec<String>,
    header: Option<String>,
    rows: &[u8],
) -> Result<CsvLayout, Error> {
    let width = names.len();
    names.truncate(named(&names));
    let column = |(position, field): (usize, &Field)| match columns_named(&names, &field.name)[..] {
        [] if position < settings.schema.required => {
            Err(no_such_column(&field.name, &names, settings.schema.quoting_advice(position)))
        }
        [first, second, ..] if position < settings.schema.required => Err(Error::data(format!(
            "columns {} and {} are both named {}; rename one",
            first + 1,
            second + 1,
            quoted(&field.name)
        ))),
        ref found => Ok(found.first().copied()),
    };
    let columns: Vec<Option<usize>> =
        settings.schema.fields.iter().enumerate().map(column).collect::<Result<_, _>>()?;
    let decimal_mark = match delimiter {
        _ if settings.decimal_comma => DecimalMark::Comma,
        b',' => DecimalMark::Point,
        _ => decimal_mark(rows, delimiter, &columns[..settings.schema.query.fields.len()]),
    };
    Ok(CsvLayout { delimiter, names, width, header, decimal_mark })
}

/// The first proof in the query's own columns, or else in any.
fn decimal_mark(rows: &[u8], delimiter: u8, preferred: &[Option<usize>]) -> DecimalMark {
    let lines = rows[..rows.len().min(EVIDENCE_BYTES)]
        .split_inclusive(|&byte| byte == b'\n')
        .filter_map(|line| line.strip_suffix(b"\n"));
    let records: Vec<Vec<String>> = lines.map(|line| cell_texts(line, delimiter)).collect();
    let proof = |cell: &String| DecimalMark::proven_by(cell.as_bytes());
    let own = || {
        records
            .iter()
            .flat_map(|cells| preferred.iter().flatten().filter_map(|&column| cells.get(column)))
    };
    // Another column's commas do not outweigh points in the query's, such as 0.5 or 12.345.
    let others = || {
        records
            .iter()
            .flatten()
            .find_map(proof)
            .filter(|&mark| mark == DecimalMark::Comma || !own().any(|cell| cell.contains(',')))
    };
    own().find_map(proof).or_else(others).unwrap_or_default()
}

/// The number of cells up to the last that is not blank.
fn named(names: &[String]) -> usize {
    names.iter().rposition(|name| !is_blank(name.as_bytes())).map_or(0, |last| last + 1)
}

fn no_such_column(wanted: &str, names: &[String], other_advice: Option<String>) -> Error {
    const LISTED: usize = 20;
    let advice = match nearest(wanted, names.iter().map(String::as_str)) {
        Some(name) => format!("did you mean {}?", quoted(name)),
        None if names.iter().any(|name| is_numeric(name.as_bytes())) => {
            "if the input has no header, name its columns with --columns".to_owned()
        }
        None if names.len() == 1 => format!(
            "the only column is {}; see --delimiter, --columns and --format",
            quoted(&names[0])
        ),
        None => {
            let listed: String =
                inert(&names[..names.len().min(LISTED)].join(", ")).chars().take(400).collect();
            format!("the columns are {listed}{}", if names.len() > LISTED { ", …" } else { "" })
        }
    };
    Error::usage(format!(
        "there is no column {}; {}",
        quoted(wanted),
        other_advice.unwrap_or(advice)
    ))
}
