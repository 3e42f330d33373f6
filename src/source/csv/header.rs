//! Finds the header and the delimiter at the start of an input.
//!
//! Three kinds of table compete: delimited text, a Markdown or drawn table, and text aligned with spaces. The job's
//! fields guide the choice, so two jobs may read the same file differently. For a job that reads `mass`:
//!
//! ```text
//! Trial 7        a title, skipped
//! name,mass      the header
//! ,kg            a line of units, skipped
//! probe,12.5     the first row
//! ```
//!
//! Only a sample is examined. `candidates.rs` limits how far down the header of delimited text may be.

use super::below::{has_row_names, units};
use super::candidates::{
    Candidate, DELIMITERS, HeaderLikeness, best_line, best_tables, cells_of, delimiters,
    has_number, is_as_wide, named, readings,
};
use super::headings::choose;
use super::layout::{Asides, CsvLayout};
use super::markdown::is_head;
use crate::source::cutting::fence::is_fence;

use super::aligned::{self, Aligned};
use super::record::{is_blank, line_span};
use crate::model::{Error, ErrorKind, quoted};
use crate::source::cutting::text::{comment_text, filled_lines};
use crate::source::decoding::columns::{check_columns, columns_named, has_word, lacking};
use crate::source::decoding::table::count_lines;
use crate::source::settings::InputSettings;

/// How many bytes of a page are searched for a Markdown table that has the job's fields.
const PAGE_BYTES: usize = 4 << 20;

/// The layout of the input that starts with `sample`, and where its rows begin.
///
/// The header is the first line that has every field of the job. `None` asks for a longer
/// sample, or, if the sample is `complete`, says that the input is blank.
pub fn find_header(
    sample: &[u8],
    settings: &InputSettings,
    complete: bool,
) -> Result<Option<(CsvLayout, usize)>, Error> {
    let found = match &settings.columns {
        Some(columns) => headerless(sample, settings, columns, complete)?,
        None => with_header(sample, settings, complete)?,
    };
    let is_filler = |byte: &u8| DELIMITERS.contains(byte) || byte.is_ascii_whitespace();
    if found.is_none() && complete && !sample.iter().all(is_filler) {
        return Err(Error::data("the header has a quote that is never closed"));
    }
    Ok(found)
}

fn with_header(
    sample: &[u8],
    settings: &InputSettings,
    complete: bool,
) -> Result<Option<(CsvLayout, usize)>, Error> {
    let (line, has_begun) = best_line(sample, settings);
    let mut tables = best_tables(sample, settings);
    if tables.first().zip(line.as_ref()).is_some_and(|(table, line)| outweighs(line, table, sample))
    {
        tables.clear();
    }
    let chosen = match settings.sheet.as_deref().filter(|&sheet| sheet != "*" && !tables.is_empty())
    {
        Some(_) if !complete && sample.len() < PAGE_BYTES => return Ok(None),
        Some(sheet) if tables[0].lacking == 0 => choose(&tables, sample, sheet)?,
        _ => 0,
    };
    let table = tables.into_iter().nth(chosen);
    let markdown = table.is_some();
    let aligned = if markdown || settings.delimiter.is_some() {
        None
    } else {
        aligned::best(sample, &settings.demand, settings.comment.as_deref())
            .filter(|aligned| is_better(aligned, line.as_ref(), sample, settings))
    };
    let extents = aligned.as_ref().map(|aligned| aligned.extents.clone());
    let aligned = aligned.map(|Aligned { start, newline, mut names, .. }| {
        if names[0].is_empty() {
            names[0] = name_of_first_column(&names).to_owned();
        }
        let lacking = lacking(&settings.demand, &names);
        Candidate {
            delimiter: b' ',
            start,
            newline,
            names,
            lacking,
            standing: HeaderLikeness::Plain,
        }
    });
    let Some(mut header) = aligned.or(table).or(line) else { return Ok(None) };
    let rows = &sample[header.newline + 1..];
    if settings.delimiter.is_none() && mixes_spaces_and_tabs(&header, rows) {
        header.delimiter = b' ';
        header.names.retain(|name| !name.is_empty());
    }
    // A live input is not kept waiting for a header once rows have plainly begun.
    let is_settled = match header.lacking {
        0 => markdown || has_begun || header.standing > HeaderLikeness::Remark,
        _ if markdown => sample.len() >= PAGE_BYTES || settings.missing_columns,
        _ => has_begun || stands_over_row(&header, sample),
    };
    if !is_settled && !complete {
        return Ok(None);
    }
    let line = &sample[line_span(sample, header.start, header.newline).range()];
    if header.lacking > 0 && str::from_utf8(line).is_err() || line.contains(&0) {
        // In UTF-16, ASCII text has a zero in every other byte.
        let is_wide = line.chunks_exact(2).all(|pair| pair.contains(&0) && pair != [0, 0]);
        let is_control = |byte: &u8| *byte < b' ' && !b"\t\r\n\x1b".contains(byte);
        let has_controls = sample.iter().take(1024).any(is_control);
        let encoding = if has_controls { "utf-16le" } else { "windows-1252" };
        return Err(Error::data(if has_controls && !is_wide {
            "this is binary data, and no text; unpack it if it is an archive, or save it as CSV, JSON or Parquet".to_owned()
        } else {
            format!("the header is not UTF-8 text; name its encoding, as in --encoding {encoding}")
        }));
    }
    let mut layout = layout(settings, header.delimiter, header.names);
    let is_one_column = layout.width == 1 && settings.delimiter.is_none() && !markdown;
    let above = || filled_lines(&sample[..header.start]).map(|(_, line)| line);
    let text = String::from_utf8_lossy(line);
    layout.header = Some(if markdown { text.replace('\r', "") } else { text.into_owned() });
    (layout.markdown, layout.extents) = (markdown, extents);
    layout.fenced = !markdown && above().filter(|line| is_fence(line)).count() % 2 == 1;
    if !layout.has_plain_lines() && !is_one_column && has_row_names(rows, &layout) {
        name_first_column(&mut layout);
    }
    if is_one_column && (settings.decimal_comma || header.delimiter != b',') {
        layout.delimiter = b';';
    }
    let number = 1 + count_lines(&sample[..header.start]);
    let is_uncommented = sample[..header.start].last().is_some_and(|byte| b"#% ".contains(byte));
    check(&layout, settings, is_uncommented).map_err(|error| error.on_line(number))?;
    let comments = above().filter(|line| layout.is_marked(line)).count() as u64;
    if comments > 0 && !markdown && !layout.fenced {
        layout.asides.comments_above = Some((number + count_lines(line) + 1, comments));
    }
    let Some(units) = units(rows, &layout, settings).or(complete.then(Vec::new)) else {
        return Ok(None);
    };
    layout.asides.units = units;
    Ok(Some((layout, header.newline + 1)))
}

/// Whether the header is tab-separated, but the `rows` fit it only if spaces count as delimiters too.
fn mixes_spaces_and_tabs(header: &Candidate, rows: &[u8]) -> bool {
    if header.delimiter != b'\t' || header.names.iter().any(|name| name.contains(' ')) {
        return false;
    }
    let words = header.names.iter().filter(|name| !name.is_empty()).count();
    let mut rows =
        filled_lines(rows).map(|(_, row)| row).filter(|row| !row.starts_with(b"#")).take(200);
    let is_misplaced = |row: &[u8]| {
        let cells = cells_of(row, b'\t');
        let is_under_name =
            |(cell, name): (&String, &String)| cell.trim().is_empty() == name.is_empty();
        named(&cells) != named(&header.names) || !cells.iter().zip(&header.names).all(is_under_name)
    };
    let has_empty_cell =
        |row: &[u8]| row.contains(&b' ') && cells_of(row, b'\t').len() == header.names.len();
    rows.clone().all(|row| named(&cells_of(row, b' ')) == words)
        && rows.any(|row| is_misplaced(row) && !has_empty_cell(row))
}

fn line_under<'a>(header: &Candidate, sample: &'a [u8]) -> Option<&'a [u8]> {
    filled_lines(&sample[header.newline + 1..]).next().map(|(_, line)| line)
}

fn stands_over_row(header: &Candidate, sample: &[u8]) -> bool {
    let Candidate { names, delimiter, standing, .. } = header;
    let is_row = |row| is_as_wide(row, names, *delimiter) && has_number(&cells_of(row, *delimiter));
    *standing > HeaderLikeness::Remark && line_under(header, sample).is_some_and(is_row)
}

/// Whether to read the input as delimited text with the header `line`, although it also has a Markdown `table`.
fn outweighs(line: &Candidate, table: &Candidate, sample: &[u8]) -> bool {
    let text = &sample[line.start..line.newline];
    let is_first = line.start < table.start && line.lacking <= table.lacking;
    let is_only = line.lacking == 0 && table.lacking > 0 && line.standing == HeaderLikeness::Plain;
    !line_under(line, sample).is_some_and(|rule| is_head(text, rule))
        && (is_only || is_first && line.delimiter != b' ' && stands_over_row(line, sample))
}

/// Whether to read the input as `aligned` text, rather than as delimited text with the header `line`.
fn is_better(
    aligned: &Aligned,
    line: Option<&Candidate>,
    sample: &[u8],
    settings: &InputSettings,
) -> bool {
    let Some(line) = line else { return true };
    let lacks = lacking(&settings.demand, &aligned.names);
    if lacks != line.lacking || line.delimiter != b' ' || line.start != aligned.start {
        return lacks < line.lacking || lacks == line.lacking && line.names.len() == 1 && lacks > 0;
    }
    // If every cell is one word, prefer splitting at spaces: it is faster, and later lines need not stay aligned.
    let words = |row: &&str| cells_of(row.as_bytes(), b' ');
    let cells = |row: &&str| aligned::cells(row, &aligned.extents, aligned.names.len());
    let are_words =
        aligned.rows.iter().all(|row| cells(row).is_some_and(|cells| cells == words(row)));
    let has_a_word_for_each = aligned.rows.iter().all(|row| words(row).len() == named(&line.names));
    let rows = &sample[line.newline + 1..];
    match () {
        _ if aligned.is_underlined || aligned.newline != line.newline => true,
        _ if aligned.names[0].is_empty() => {
            !(are_words && has_row_names(rows, &layout(settings, b' ', line.names.clone())))
        }
        _ => !(are_words || has_a_word_for_each && aligned.names.len() < named(&line.names)),
    }
}

fn name_of_first_column(names: &[String]) -> &'static str {
    if columns_named(names, "id").is_empty() { "id" } else { "row.names" }
}

/// Adds a column for the row names, which R leaves out of its header.
fn name_first_column(layout: &mut CsvLayout) {
    let name = name_of_first_column(&layout.names);
    layout.names.insert(0, name.to_owned());
    (layout.width, layout.row_names) = (layout.names.len(), true);
    // Add the name to an unquoted header. Otherwise an output of only a few rows might not be read back with this
    // column.
    if let Some(header) = &mut layout.header
        && !header.starts_with(['"', '#'])
    {
        *header = format!("{name}{}{}", layout.delimiter as char, header.trim_start());
    }
}

/// Fails, with advice, if the header lacks a field that the job needs or has it twice. `is_uncommented` says that
/// the header is the text of a comment.
fn check(layout: &CsvLayout, settings: &InputSettings, is_uncommented: bool) -> Result<(), Error> {
    let (demand, header) = (&settings.demand, layout.header.as_deref().unwrap_or_default());
    let lacks = lacking(demand, &layout.names);
    if demand.is_exploring && lacks > 0 {
        let mut words = layout.names.iter().flat_map(|name| name.split_whitespace());
        let is_commented = layout.is_marked(header.as_bytes()) || is_uncommented;
        if is_commented || words.all(|word| word.parse::<f64>().is_ok()) {
            return Err(Error::usage(
                "no line looks like a header; name the columns, as in --columns x,y",
            ));
        }
    }
    let mark = &header[..header.len() - header.trim_start_matches(['%', '/', ';', '!']).len()];
    let is_hidden =
        |name: &str| has_word(header, name) && columns_named(&layout.names, name).is_empty();
    let first = layout.names.first().filter(|first| !mark.is_empty() && first.starts_with(mark));
    let hidden =
        demand.fields.iter().find(|field| lacks > 0 && first.is_some() && is_hidden(&field.name));
    if settings.comment.is_none()
        && let Some(field) = hidden
    {
        return Err(Error::usage(format!(
            "there is no column {}; the header is commented, so pass --comment '{mark}'",
            quoted(&field.name)
        )));
    }
    // Even with `--missing-columns`, reject a header that has numbers and none of the fields. It is probably a row,
    // which would be lost.
    if settings.missing_columns && lacks == lacking(demand, &[]) && has_number(&layout.names) {
        let strict =
            InputSettings { missing_columns: false, several_inputs: false, ..settings.clone() };
        return check_columns(&layout.names, &strict);
    }
    let is_comment = lacks > 0 && layout.is_marked(header.as_bytes());
    let advice = "if that comment is no header, name the columns with --columns";
    check_columns(&layout.names, settings)
        .map_err(|error| if is_comment { error.because(ErrorKind::Usage, advice) } else { error })
}

/// The layout for `--columns`. Chooses the delimiter that splits the first row into the closest number of cells.
fn headerless(
    sample: &[u8],
    settings: &InputSettings,
    columns: &[String],
    complete: bool,
) -> Result<Option<(CsvLayout, usize)>, Error> {
    let fence = filled_lines(sample).next().filter(|(_, line)| is_fence(line));
    let rows =
        fence.and_then(|(start, _)| Some(start + memchr::memchr(b'\n', &sample[start..])? + 1));
    let text = |line| comment_text(line, settings.comment.as_deref());
    let lines =
        filled_lines(sample).filter(|&(start, line)| start >= rows.unwrap_or(0) && !is_blank(line));
    let read = |(start, _)| {
        Some(readings(sample, start, delimiters(settings))).filter(|all| !all.is_empty())
    };
    // `#1,2` may be a row. `# Run 1` says nothing of the delimiter.
    let is_row = |line: &[u8], all: &[Candidate]| {
        let fits = |reading: &Candidate| {
            named(&reading.names) == columns.len() && has_number(&reading.names)
        };
        settings.comment.is_none() && !line.starts_with(b"# ") && all.iter().any(fits)
    };
    let first =
        lines.clone().filter(|(_, line)| text(line).is_none()).find_map(read).or_else(|| {
            lines.clone().find_map(|line| read(line).filter(|all| complete || is_row(line.1, all)))
        });
    let Some(readings) = first else { return Ok(None) };
    // On a tie, a comma is chosen last, because it may be a decimal mark.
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
    let layout =
        CsvLayout { fenced: rows.is_some(), ..layout(settings, delimiter, columns.to_vec()) };
    check_columns(&layout.names, settings)?;
    Ok(Some((layout, rows.unwrap_or(0))))
}

pub(super) fn layout(settings: &InputSettings, delimiter: u8, mut names: Vec<String>) -> CsvLayout {
    let width = names.len();
    let asides = Box::new(Asides { comment: settings.comment.clone(), ..Asides::default() });
    names.truncate(named(&names).max(1));
    CsvLayout { delimiter, names, width, asides, ..CsvLayout::default() }
}
