//! Reads the rows of Markdown, drawn and aligned tables, which have one row on each line and no quoting.

use super::candidates::{cells_of, has_number};
use super::layout::CsvLayout;
use super::{aligned, drawn, markdown};
use crate::model::{Cause, Span};
use crate::source::cutting::text::filled_lines;
use crate::source::decoding::table::TextTable;

impl CsvLayout {
    pub fn has_plain_lines(&self) -> bool {
        self.markdown || self.extents.is_some()
    }

    /// The text of each cell of a line. Empty if a line of aligned text does not fit the columns.
    pub(super) fn texts(&self, line: &[u8]) -> Vec<String> {
        match &self.extents {
            Some(extents) => aligned::cells(&String::from_utf8_lossy(line), extents, self.width)
                .unwrap_or_default(),
            None if self.markdown => markdown::cells(line),
            None => cells_of(line, self.delimiter),
        }
    }

    fn is_aside(&self, line: &[u8], cells: &[String]) -> bool {
        let header = self.header.as_deref().unwrap_or_default();
        if !self.markdown {
            return aligned::is_aside(&String::from_utf8_lossy(line), header);
        }
        // Skip empty rows, repeated headers, and captions. A caption is one cell that spans a whole box.
        cells.iter().all(String::is_empty)
            || !has_number(cells) && markdown::repeats(line, &self.names)
            || header.lines().any(|header| header.as_bytes() == line)
            || cells.len() == 1 && self.width > 1 && drawn::has_box_bar(line)
    }
}

/// Adds the rows of a block to `table`. As in rendered Markdown, a short row is filled up with empty cells.
pub fn split_rows(
    bytes: &[u8],
    layout: &CsvLayout,
    columns: &[Option<usize>],
    table: &mut TextTable,
) {
    for (start, line) in filled_lines(bytes) {
        let (record, cells) = (Span::new(start, start + line.len()), layout.texts(line));
        let (found, expected) = (cells.len(), layout.names.len());
        if layout.is_aside(line, &cells) {
            continue;
        } else if cells.is_empty() {
            let message = format!(
                "the row does not line up with the {expected} columns of the header; put two spaces or more between its cells, and none such within one"
            );
            table.push_bad(record, Cause::TooManyCells, message, false);
            continue;
        } else if cells.iter().skip(layout.width).any(|cell| !cell.is_empty()) {
            let message = format!(
                "the row has {found} cells, but the header names {expected}; a bar within a cell is written \\|"
            );
            table.push_bad(record, Cause::TooManyCells, message, false);
            continue;
        }
        let row = table.push_empty(record);
        table.truncated = (found < expected && !line.ends_with(b"|")).then_some(row);
        for (field, column) in columns.iter().enumerate() {
            if let Some(cell) = column.and_then(|column| cells.get(column)) {
                table.columns[field][row] = table.spell(|text| text.extend(cell.bytes()));
            }
        }
    }
}
