//! The lines of a Markdown table.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::layout::CsvLayout;
use crate::model::{Cause, Span};
use crate::source::table::Table;
use crate::source::text::filled_lines;

/// The HTML that people style cells with. Any other is text, as in `Vec<u8>`.
const STYLE_TAGS: [&str; 16] = [
    "a", "b", "center", "code", "div", "em", "font", "i", "img", "ins", "mark", "small", "span",
    "strong", "sub", "u",
];

/// The cells of a line, as they are written.
fn written_cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let line = line.trim_ascii();
    let line = line.strip_prefix(b"|").unwrap_or(line);
    let line = line.strip_suffix(b"|").filter(|rest| !rest.ends_with(b"\\")).unwrap_or(line);
    let mut before = 0;
    let is_bar = move |&byte: &u8| std::mem::replace(&mut before, byte) != b'\\' && byte == b'|';
    line.split(is_bar).map(<[u8]>::trim_ascii)
}

/// The text that each cell of a line shows.
pub fn cells(line: &[u8]) -> Vec<String> {
    written_cells(line).map(shown).collect()
}

fn shown(cell: &[u8]) -> String {
    let written = String::from_utf8_lossy(cell);
    if !written.contains(['*', '_', '`', '[', '<', '\\', '&', '~']) {
        return written.into_owned();
    }
    // A footnote's number, or a price that is struck out, must not run into the value beside it.
    let (mut text, mut aside, mut is_aside) = (String::new(), String::new(), false);
    let table = format!("|{written}|\n|-|");
    for event in Parser::new_ext(&table, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        let out = if is_aside { &mut aside } else { &mut text };
        match event {
            Event::Text(part) | Event::Code(part) => *out += &part,
            Event::Start(Tag::Strikethrough) => is_aside = true,
            Event::End(TagEnd::Strikethrough) => is_aside = false,
            Event::InlineHtml(html) => {
                let name = html.trim_start_matches(['<', '/']).split([' ', '/', '>']).next();
                match name.unwrap_or_default().to_lowercase().as_str() {
                    "sup" => is_aside = !html.starts_with("</"),
                    "br" => out.push(' '),
                    name if STYLE_TAGS.contains(&name) => {}
                    _ => *out += &html,
                }
            }
            _ => {}
        }
    }
    if text.trim().is_empty() { aside } else { text }.trim().to_owned()
}

/// Whether the line could only be a rule, such as `|---|--:|` or `---+---`.
pub fn is_rule(line: &[u8]) -> bool {
    is_drawn(line) && line.windows(3).any(|part| part == b"---" || part == b"===")
}

fn is_drawn(line: &[u8]) -> bool {
    line.trim_ascii().iter().all(|byte| b"|+-=: \t".contains(byte))
        && line.iter().any(|byte| b"|+".contains(byte))
}

/// Whether these two lines begin a table.
pub fn is_head(header: &[u8], rule: &[u8]) -> bool {
    // Under a header, `|-|-|` will do. `-|-` is a row of missing values.
    let is_short_rule = || {
        is_drawn(rule)
            && written_cells(rule).all(|cell| cell.contains(&b'-'))
            && written_cells(rule).count() == written_cells(header).count()
            && (rule.trim_ascii().starts_with(b"|")
                || written_cells(rule).any(|cell| cell.len() > 1))
    };
    (is_rule(rule) || is_short_rule()) && header.contains(&b'|') && !is_drawn(header)
}

/// Whether `cells` are the header's.
pub fn repeats(cells: &[String], names: &[String]) -> bool {
    let (same, rest) = cells.split_at(names.len().min(cells.len()));
    same.len() == names.len()
        && same.iter().zip(names).all(|(cell, name)| cell.eq_ignore_ascii_case(name))
        && rest.iter().all(String::is_empty)
}

/// Adds the rows of a block to `table`. As on the page, a short row ends in empty cells.
pub fn split_rows(bytes: &[u8], layout: &CsvLayout, columns: &[Option<usize>], table: &mut Table) {
    for (start, line) in filled_lines(bytes) {
        let (record, cells) = (Span::new(start, start + line.len()), cells(line));
        if cells.iter().all(String::is_empty) || repeats(&cells, &layout.names) {
            continue;
        }
        if cells.iter().skip(layout.width).any(|cell| !cell.is_empty()) {
            let (found, expected) = (cells.len(), layout.names.len());
            let message = format!(
                "the row has {found} cells, but the header names {expected}; a bar within a cell is written \\|"
            );
            table.push_bad(record, Cause::TooManyCells, message, false);
            continue;
        }
        let row = table.push_empty(record);
        table.truncated =
            (cells.len() < layout.names.len() && !line.ends_with(b"|")).then_some(row);
        for (field, column) in columns.iter().enumerate() {
            if let Some(cell) = column.and_then(|column| cells.get(column)) {
                table.columns[field][row] = table.spell(|text| text.extend(cell.bytes()));
            }
        }
    }
}
