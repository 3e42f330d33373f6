//! What the first lines under a header show: units, and a column that the header does not name.

use std::collections::BTreeSet;

use super::candidates::{cells_of, has_number, named};
use super::comments::bad_records;
use super::layout::CsvLayout;
use crate::source::cutting::fence::is_fence;

use super::drawn::is_underline;
use super::record::{Ending, is_blank, split};
use crate::model::{Place, is_known_unit};
use crate::source::cutting::text::{comment_text, filled_lines};
use crate::source::decoding::columns::is_quantity;
use crate::source::settings::InputSettings;

const UNIT_LINES: usize = 3;

/// A line whose ranked cells hold only these placeholders is a row that needs `--null`, and not a line of units.
const PLACEHOLDERS: [&str; 6] = ["", "-", "--", "?", "\\N", "MM"];

/// How many lines are looked at.
const LINES: usize = 100;

/// The lines of units at the start of `rows`, such as `kg,m/s`. `None` if more lines are needed to decide.
///
/// A line of units has no numbers, and would be a bad row if read as data. It counts as units only if a row follows.
pub fn units(rows: &[u8], layout: &CsvLayout, settings: &InputSettings) -> Option<Vec<Vec<u8>>> {
    let place = Place { input: "-".to_owned(), ..Place::default() };
    let is_bad =
        |line| layout.is_comment(line) || !bad_records([line], layout, settings, &place).is_empty();
    let (mut units, columns) = (Vec::new(), layout.columns_of(&settings.demand));
    for (position, (start, line)) in filled_lines(rows).enumerate() {
        let comment = comment_text(line, layout.asides.comment.as_deref());
        let cells = layout.texts(comment.unwrap_or(line));
        if layout.extents.is_some() && is_underline(&String::from_utf8_lossy(line)) {
            continue;
        }
        let is_full = cells.len() >= layout.names.len();
        if comment.is_some() && position < LINES && is_bad(line) {
            let is_units = cells.len() == layout.names.len() && !has_number(&cells);
            if is_units && position < UNIT_LINES {
                units.push(line.to_vec());
            }
            continue;
        }
        let past_break = (start + line.len() + 2).min(rows.len());
        let ending = split(&rows[..past_break], start, layout.delimiter, &mut Vec::new());
        // A line of another width that has digits is likelier to be a broken row.
        let is_broken = !layout.has_plain_lines() && !matches!(ending, Ending::Whole(_))
            || (!is_full || named(&cells) > layout.width) && line.iter().any(u8::is_ascii_digit);
        let ranked = settings.demand.ranked.iter().flat_map(|&field| &columns[field]);
        let mut values = ranked.filter_map(|&column| cells.get(column)).map(|cell| cell.trim());
        let is_blanked = values.clone().any(|value| !value.is_empty())
            && values.all(|value| PLACEHOLDERS.contains(&value));
        if has_number(&cells) || is_broken || is_blanked || comment.is_some() || !is_bad(line) {
            units.retain(|units| {
                layout.is_marked(units) || are_units(&layout.texts(units), &cells, &layout.names)
            });
            return Some(units);
        }
        if units.len() == UNIT_LINES {
            return Some(Vec::new());
        }
        units.push(line.to_vec());
    }
    None
}

/// Whether `line`, which has no numbers, gives the units of the numbers in the first `row`. A single word that is not a
/// known unit, such as `Free`, is a value instead.
fn are_units(line: &[String], row: &[String], names: &[String]) -> bool {
    let is_filled = |text: &&String| !text.trim().is_empty();
    let over_numbers =
        line.iter().zip(row).take(names.len()).filter(|(_, value)| is_quantity(value));
    let texts: Vec<&String> = over_numbers.map(|(text, _)| text).filter(is_filled).collect();
    match texts[..] {
        [] => {
            line.iter().filter(is_filled).any(|text| is_known_unit(text))
                || line.len() < names.len()
        }
        [text] => is_known_unit(text),
        _ => true,
    }
}

/// Whether each row starts with an extra cell, a row name, for which the header has no column.
pub fn has_row_names(rows: &[u8], layout: &CsvLayout) -> bool {
    let lines = filled_lines(rows).map(|(_, line)| line).take(LINES);
    let lines = lines.take_while(|line| !is_fence(line));
    let lines: Vec<&[u8]> =
        lines.filter(|line| !is_blank(line) && !layout.is_marked(line)).collect();
    let (all, width) =
        (lines.iter().map(|line| cells_of(line, layout.delimiter)), layout.names.len());
    let longer: Vec<Vec<String>> = all.clone().filter(|cells| cells.len() == width + 1).collect();
    let is_filled = |cells: &Vec<String>| named(cells) == width + 1;
    let names: BTreeSet<&str> = longer.iter().map(|cells| &*cells[0]).collect();
    let is_shaped = all.clone().next().is_some_and(|first| is_filled(&first))
        && 2 * longer.iter().filter(|cells| is_filled(cells)).count() > lines.len()
        && names.len() == longer.len();
    if !is_shaped {
        return false;
    }
    let is_quoted =
        layout.header.iter().any(|header| header.starts_with('"')) && lines[0].starts_with(b"\"");
    // The extra comma may instead be part of a number, as in `1,234`.
    let has_points = longer.iter().flatten().any(|cell| cell.contains('.'));
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_one_number = |cells: &Vec<String>, at: usize| {
        let digits = cells[at + 1].bytes().take_while(u8::is_ascii_digit).count();
        is_digits(cells[at].trim_start_matches(|sign: char| !sign.is_alphanumeric()))
            && (digits == 3 || digits > 0 && !has_points)
    };
    let is_counted = longer.iter().zip(1..).all(|(cells, number)| cells[0] == format!("{number}"));
    let may_be_split = |at| longer.iter().all(|cells| is_one_number(cells, at));
    let is_plain =
        layout.delimiter != b',' || is_counted && longer.len() > 2 || !(0..width).any(may_be_split);
    // The extra cell may instead be the unit of a number, as in `8 GB`.
    let has_unit = |at: usize| {
        let is_unit = |cell: &str| is_known_unit(cell) && !is_quantity(cell);
        longer.iter().all(|cells| is_quantity(&cells[at]) && is_unit(&cells[at + 1]))
    };
    is_quoted || longer.len() > 1 && is_plain && (is_counted || !(1..width).any(has_unit))
}
