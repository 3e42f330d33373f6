//! Delimited text as an input format.

use std::borrow::Cow;
use std::sync::Arc;

use super::comments::pass_over;
use super::layout::CsvLayout;
use super::record::cell_texts;
use super::rows::{last_record_end, split_rows};
use crate::doubts::suspects::commented;
use crate::model::{Check, DecimalMark, Spelling};
use crate::source::cutting::census::is_ascii_without;
use crate::source::decoding::table::TextTable;
use crate::source::format::{Decoder, Format};
use crate::source::settings::InputSettings;

impl Format for CsvLayout {
    fn last_cut(&self, bytes: &[u8]) -> usize {
        if self.has_plain_lines() { bytes.len() } else { last_record_end(bytes, self) }
    }

    fn decoder(&self, settings: &Arc<InputSettings>) -> Decoder {
        let columns = self.columns_of(&settings.demand);
        let (layout, settings) = (self.clone(), settings.clone());
        Box::new(move |bytes, start, unterminated| {
            let mut table = TextTable::new(&settings, &layout, start.clone(), bytes.len());
            table.is_ascii = is_ascii_without(&bytes, layout.initials());
            let has_marks = !table.is_ascii && layout.may_have_comments(&bytes);
            split_rows(&bytes, &layout, &columns, has_marks, &mut table);
            if has_marks || !layout.asides.units.is_empty() {
                pass_over(&bytes, &layout, &settings, &start, &mut table);
            }
            let is_first = |&(line, _): &(u64, u64)| start.line == Some(line) && !bytes.is_empty();
            table.counts.comments +=
                layout.asides.comments_above.filter(is_first).map_or(0, |(_, all)| all);
            // An unclosed quote makes only its own line bad. The input counts as cut off only if that line is the last.
            let end = bytes.trim_ascii_end().len().saturating_sub(2);
            let is_last = table.records.last().is_some_and(|record| record.end as usize >= end);
            let mut batch = table.finish(bytes, unterminated && is_last, false);
            if has_marks && settings.demand.as_is.checks(Check::Comments) {
                let cells = &batch.cells;
                let suspect = |row| Some((row, commented(cells.record(row), || cells.place(row))?));
                batch.suspects = (0..batch.counts.rows as usize).filter_map(suspect).collect();
            }
            batch
        })
    }

    fn spelling(&self, given: &Spelling) -> Spelling {
        let mut spelling = given.of_input(self.decimal_mark, &self.conventions);
        // Files with semicolons often use decimal commas, so there `1.234` is ambiguous until a mark is proven.
        spelling.has_unclear_points = self.delimiter == b';'
            && self.names.len() > 1
            && spelling.decimal_mark == DecimalMark::Point
            && !given.is_mark_given
            && self.conventions.proven_mark.is_none();
        spelling
    }

    fn columns(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn header(&self) -> Option<&str> {
        self.header.as_deref()
    }

    fn cells<'a>(&self, record: &'a [u8]) -> Vec<Cow<'a, str>> {
        let mut cells = Vec::with_capacity(self.width);
        match simdutf8::basic::from_utf8(record) {
            _ if self.has_plain_lines() => {
                cells.extend(self.texts(record).into_iter().map(Cow::from));
                cells.resize(self.names.len(), Cow::default());
            }
            Ok(text) if self.delimiter != b' ' && !record.contains(&b'"') => {
                let mut start = 0;
                for end in memchr::memchr_iter(self.delimiter, record).chain([text.len()]) {
                    cells.push(text[std::mem::replace(&mut start, end + 1)..end].into());
                }
            }
            _ => cells.extend(cell_texts(record, self.delimiter).into_iter().map(Cow::from)),
        }
        cells.truncate(self.names.len());
        cells
    }
}
