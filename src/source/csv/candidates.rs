//! Rates the first lines of an input as possible headers.
//!
//! Each line is split with each possible delimiter, and each result is a `Candidate`. The best candidate lacks the
//! fewest of the job's fields. Ties go by `HeaderLikeness`, then by the number of names that are words, and then to the
//! earlier line. For a job that reads `price`:
//!
//! ```text
//! Hotels in May     a title, which lacks the field
//! name;price        the header, when split at semicolons
//! Ritz;260
//! ```

use std::cmp::Reverse;

use super::drawn::{has_box_bar, is_box_rule};
use super::markdown;
use super::record::{Ending, cell_texts, is_blank, line_span, split};
use crate::source::cutting::text::{comment_text, filled_lines};
use crate::source::decoding::columns::{is_quantity, lacking};
use crate::source::settings::InputSettings;

pub const DELIMITERS: [u8; 5] = *b",;\t| ";

/// The header must be among this many first lines, not counting comments.
const HEADER_LINES: usize = 200;

/// The header must also be among this many first lines that are not blank, counting comments.
const ALL_LINES: usize = 5000;

/// A possible header: one line, split with one delimiter.
pub struct Candidate {
    /// The delimiter of the rows below. A header in a comment may itself use another one.
    pub delimiter: u8,
    pub start: usize,
    pub newline: usize,
    pub names: Vec<String>,
    /// How many of the fields that the job needs are not among `names`.
    pub lacking: usize,
    pub standing: HeaderLikeness,
}

/// How much a line looks like a header, regardless of the job's fields. Ordered from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeaderLikeness {
    /// A comment or title that does not fit the rows below it.
    Remark,
    /// The line fits the rows, but a `Plain` header further down, before the rows begin, is preferred.
    Possible,
    Plain,
}

impl Candidate {
    fn fit(&self) -> impl Ord + use<> {
        let is_word = |name: &&String| !is_blank(name.as_bytes()) && !is_quantity(name);
        let is_spaced = self.delimiter == b' ' && self.standing == HeaderLikeness::Plain;
        let words = self.names.iter().filter(is_word).count();
        let words = if is_spaced { words.min(1) } else { words };
        let most = if self.lacking == 0 { HeaderLikeness::Plain } else { HeaderLikeness::Possible };
        // Keep a leading `#` in the first name only if the job's fields are all found that way.
        let is_unmarked =
            self.lacking > 0 && !self.names.iter().take(1).any(|name| name.starts_with('#'));
        (Reverse(self.lacking), self.standing.min(most), words, is_unmarked)
    }
}

/// The delimiters that the input may have.
pub fn delimiters(settings: &InputSettings) -> &[u8] {
    settings.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref)
}

/// Splits the record at `start` with each of the `delimiters`. Returns nothing if any of them gives only blank cells.
pub fn readings(sample: &[u8], start: usize, delimiters: &[u8]) -> Vec<Candidate> {
    let read = |&delimiter: &u8| {
        let Ending::Whole(newline) = split(sample, start, delimiter, &mut Vec::new()) else {
            return None;
        };
        let names = cell_texts(&sample[line_span(sample, start, newline).range()], delimiter);
        let names = names.iter().map(|name| name.trim().to_owned()).collect();
        Some(Candidate {
            delimiter,
            start,
            newline,
            names,
            lacking: 0,
            standing: HeaderLikeness::Plain,
        })
    };
    let readings: Vec<Candidate> = delimiters.iter().filter_map(read).collect();
    if readings.iter().any(|reading| named(&reading.names) == 0) { Vec::new() } else { readings }
}

/// The best header for delimited text, and whether the search is over, so that a longer sample would not help.
pub fn best_line(sample: &[u8], settings: &InputSettings) -> (Option<Candidate>, bool) {
    let text_of = |line| comment_text(line, settings.comment.as_deref());
    let filled = filled_lines(sample).filter(|(_, line)| !is_blank(line));
    let all: Vec<(usize, &[u8])> = filled.take(ALL_LINES).collect();
    let plain: Vec<_> = all.iter().copied().filter(|(_, line)| text_of(line).is_none()).collect();
    let (mut best, mut lines, mut numeric_lines) = (None::<Candidate>, 0, 0);
    for &(start, line) in &all {
        let mut found = readings(sample, start, delimiters(settings));
        let Some(end) = found.first().map(|reading| reading.newline) else { continue };
        let after = |lines: &[(usize, _)]| lines.partition_point(|&(start, _)| start <= end);
        let below = Below {
            next: all.get(after(&all)).map(|&(_, line)| line),
            plain: plain[after(&plain)..].iter().take(4).map(|&(_, line)| line).collect(),
        };
        let has_numbers = found.iter().any(|reading| has_number(&reading.names));
        let mut is_row = false;
        if let Some(text) = text_of(line) {
            found
                .iter_mut()
                .for_each(|reading| reading.standing = below.under_marked(reading, settings));
            let drops_mark = settings.comment.is_some() || settings.demand.is_exploring;
            let at = if drops_mark { 0 } else { found.len() };
            found.splice(at..at, uncommented(sample, start, line, text, &below, settings));
            found.retain(|reading| {
                reading.delimiter != b' ' || reading.standing > HeaderLikeness::Remark
            });
        } else {
            (lines, is_row) = (lines + 1, has_numbers);
            numeric_lines += usize::from(has_numbers);
            found.retain_mut(|reading| {
                if reading.delimiter == b' ' && settings.delimiter.is_none() {
                    reading.standing = below.under_spaced(&reading.names);
                }
                reading.standing > HeaderLikeness::Remark
            });
        }
        for mut reading in found {
            reading.lacking = lacking(&settings.demand, &reading.names);
            if best.as_ref().is_none_or(|best| reading.fit() > best.fit()) {
                best = Some(reading);
            }
        }
        let enough = if is_row { HeaderLikeness::Possible } else { HeaderLikeness::Plain };
        if lines == HEADER_LINES
            || best.as_ref().is_some_and(|best| best.lacking == 0 && best.standing >= enough)
        {
            return (best, true);
        }
    }
    (best, numeric_lines > 8 || all.len() == ALL_LINES)
}

/// The candidates from a comment line, with its mark removed. The names may use another delimiter than the rows.
fn uncommented(
    sample: &[u8],
    start: usize,
    line: &[u8],
    text: &[u8],
    below: &Below,
    settings: &InputSettings,
) -> Vec<Candidate> {
    let text = &text[text.iter().take_while(|byte| b"# ".contains(byte)).count()..];
    // As in `# Columns: x y`.
    let label = text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let texts = [Some(text), text[label..].strip_prefix(b": ")].into_iter().flatten();
    let tried: Vec<u8> = settings.delimiter.into_iter().chain(DELIMITERS).collect();
    let readings = texts.flat_map(|text| readings(sample, start + line.len() - text.len(), &tried));
    let placed = |reading: Candidate| {
        let own = delimiters(settings).iter().filter(|&&delimiter| delimiter == reading.delimiter);
        let others = if reading.names.len() > 1 { delimiters(settings) } else { &[] };
        let is_fitting =
            |&&delimiter: &&u8| below.next.is_none() || below.fits(&reading.names, delimiter);
        let delimiter = *own.chain(others).find(is_fitting)?;
        let is_split = |name: &String| reading.delimiter == b' ' && name.contains([',', ';']);
        let is_whole = !reading.names.iter().any(is_split);
        is_whole.then_some(Candidate {
            delimiter,
            start,
            standing: HeaderLikeness::Possible,
            ..reading
        })
    };
    readings.filter_map(placed).collect()
}

/// The lines below a possible header.
struct Below<'a> {
    next: Option<&'a [u8]>,
    /// Up to four following lines that are not comments: perhaps units, and then rows.
    plain: Vec<&'a [u8]>,
}

impl Below<'_> {
    /// Whether the first row has a cell for each of `names`.
    fn fits(&self, names: &[String], delimiter: u8) -> bool {
        let row = self.plain.iter().find(|line| has_number(&cells_of(line, delimiter)));
        row.or(self.plain.first()).is_some_and(|row| is_as_wide(row, names, delimiter))
    }

    /// Rates `names` that were split at spaces. A title splits into words too, so the lines below must have as many
    /// cells.
    fn under_spaced(&self, names: &[String]) -> HeaderLikeness {
        let has_row_names = |row: &&[u8]| {
            let cells = cells_of(row, b' ');
            named(&cells) == named(names) + 1 && has_number(&cells) && !row.contains(&b'\t')
        };
        if names.iter().any(|name| name.contains([',', ';'])) {
            HeaderLikeness::Remark
        } else if self.next.is_none_or(|line| is_as_wide(line, names, b' ')) {
            HeaderLikeness::Plain
        } else if self.fits(names, b' ') || self.plain.first().is_some_and(has_row_names) {
            HeaderLikeness::Possible
        } else {
            HeaderLikeness::Remark
        }
    }

    /// Rates a line that starts with a comment mark. A real header may start with `#`, and so may its rows.
    fn under_marked(&self, reading: &Candidate, settings: &InputSettings) -> HeaderLikeness {
        let Candidate { names, delimiter, .. } = reading;
        let is_marked_row = |line: &[u8]| {
            line.strip_prefix(b"#").is_some_and(|rest| !rest.starts_with(b" "))
                && is_as_wide(line, names, *delimiter)
                && has_number(&cells_of(line, *delimiter))
        };
        if *delimiter == b' ' && names.iter().any(|name| name.contains([',', ';'])) {
            HeaderLikeness::Remark
        } else if settings.comment.is_none() && self.next.is_some_and(is_marked_row) {
            HeaderLikeness::Plain
        } else if self.fits(names, *delimiter) {
            HeaderLikeness::Possible
        } else {
            HeaderLikeness::Remark
        }
    }
}

/// The headers of the Markdown tables that lack the fewest fields. Each header includes the rule below it.
pub fn best_tables(sample: &[u8], settings: &InputSettings) -> Vec<Candidate> {
    if !delimiters(settings).contains(&b'|') {
        return Vec::new();
    }
    let lines: Vec<(usize, &[u8])> = filled_lines(sample).collect();
    // A table drawn with box characters may list the columns' types between their names and the rule.
    let head = |at: usize| {
        let (header, is_boxed) = (lines[at], at > 0 && is_box_rule(lines[at - 1].1));
        let is_types = |(_, line): &&(usize, &[u8])| {
            has_box_bar(line) && !is_box_rule(line) && !has_number(&markdown::cells(line))
        };
        let most = if is_boxed { 3 } else { 0 };
        let types = lines[at + 1..].iter().take(most).take_while(is_types).count();
        let rule = *lines.get(at + 1 + types)?;
        let is_bottom =
            || String::from_utf8_lossy(rule.1).trim_start().starts_with(['└', '╚', '┗', '╰', '╘']);
        (markdown::is_head(header.1, rule.1) && !(types > 0 && is_bottom()))
            .then_some((header, rule))
    };
    let tables = (0..lines.len()).filter_map(head);
    let candidate = |((start, header), (rule, _)): ((usize, &[u8]), (usize, _))| {
        let (names, newline) =
            (markdown::names(header), rule + memchr::memchr(b'\n', &sample[rule..])?);
        let (lacking, standing) = (lacking(&settings.demand, &names), HeaderLikeness::Plain);
        Some(Candidate { delimiter: b'|', start, newline, names, lacking, standing })
    };
    let mut tables = Vec::from_iter(tables.filter_map(candidate));
    let fewest = tables.iter().map(|table| table.lacking).min();
    tables.retain(|table| Some(table.lacking) == fewest);
    tables
}

pub fn cells_of(line: &[u8], delimiter: u8) -> Vec<String> {
    cell_texts(if delimiter == b' ' { line.trim_ascii() } else { line }, delimiter)
}

/// Whether the line has a cell for each of `names`, and no other.
pub fn is_as_wide(line: &[u8], names: &[String], delimiter: u8) -> bool {
    let cells = cells_of(line, delimiter);
    match delimiter {
        b' ' => named(&cells) == named(names),
        _ => named(&cells) <= names.len() && cells.len() >= named(names),
    }
}

pub fn has_number(cells: &[String]) -> bool {
    cells.iter().any(|cell| is_quantity(cell))
}

/// The number of cells up to the last that is not blank.
pub fn named(names: &[String]) -> usize {
    names.iter().rposition(|name| !is_blank(name.as_bytes())).map_or(0, |last| last + 1)
}
