//! Lines that look like rows but are not: comments, and the units under a header.
//!
//! A line that starts with the mark of `--comment` is always skipped. Any other such line is skipped only if it would
//! be a bad row. So `# measured in May` is a comment, but `#1,250` may be a row.

use memchr::{memchr, memchr_iter, memchr2, memchr2_iter};

use super::layout::CsvLayout;
use super::record::{Cell, Ending, split};
use super::rows::split_rows;
use crate::model::Place;
use crate::source::cutting::text::{after_mark, comment_text};
use crate::source::decoding::table::TextTable;
use crate::source::settings::InputSettings;

/// The most lines that a quoted record may span if it starts with a comment mark.
const RECORD_LINES: usize = 100;

impl CsvLayout {
    /// Whether the line starts with `#` or with the mark of `--comment`. It may still be a row.
    pub(super) fn is_marked(&self, line: &[u8]) -> bool {
        comment_text(line, self.asides.comment.as_deref()).is_some()
    }

    /// Whether the line starts with the mark of `--comment`, and so is never a row.
    pub(super) fn is_comment(&self, line: &[u8]) -> bool {
        self.asides.comment.as_ref().is_some_and(|mark| after_mark(line, mark).is_some())
    }

    /// The first bytes of the two comment marks: `#`, and that of `--comment` (or `#` again).
    pub(super) fn initials(&self) -> (u8, u8) {
        (b'#', self.asides.comment.iter().flat_map(|mark| mark.bytes()).next().unwrap_or(b'#'))
    }

    /// A quick test: false if no line of `bytes` can start with a comment mark.
    pub(super) fn may_have_comments(&self, bytes: &[u8]) -> bool {
        let (usual, given) = self.initials();
        if usual == given { memchr(usual, bytes) } else { memchr2(usual, given, bytes) }.is_some()
    }

    /// The offset of the first line from `from` on that has a comment mark and a quote, or else the end of `bytes`. The
    /// SIMD scanner must stop there, because only `Self::split` can tell where that record ends.
    pub(super) fn next_quoting_comment(&self, bytes: &[u8], from: usize) -> usize {
        let ((usual, given), rest) = (self.initials(), &bytes[from..]);
        let mut starts = memchr2_iter(usual, given, rest)
            .map(|mark| mark - rest[..mark].iter().rev().take_while(|&&byte| byte == b' ').count());
        let start = starts.find(|&start| {
            let line = &rest[start..];
            (start == 0 || rest[start - 1] == b'\n')
                && self.is_marked(line)
                && memchr2(b'"', b'\n', line).is_some_and(|first| line[first] == b'"')
        });
        from + start.unwrap_or(rest.len())
    }

    /// Like `record::split`, except that an unclosed quote in a comment does not swallow the following lines.
    pub(super) fn split(&self, bytes: &[u8], start: usize, cells: &mut Vec<Cell>) -> Ending {
        let rest = &bytes[start..];
        if !self.is_marked(rest) {
            return split(bytes, start, self.delimiter, cells);
        }
        let mut ends = memchr_iter(b'\n', rest).map(|end| start + end);
        let Some(newline) = ends.next() else { return Ending::Open };
        match split(&bytes[..=newline], start, self.delimiter, cells) {
            Ending::Open if self.is_comment(rest) => return Ending::StrayQuote(newline),
            Ending::Open => {}
            ending => return ending,
        }
        let last = ends.nth(RECORD_LINES - 2);
        match split(last.map_or(bytes, |last| &bytes[..=last]), start, self.delimiter, cells) {
            Ending::Whole(end) if cells.len() >= self.names.len() => Ending::Whole(end),
            Ending::Open if last.is_none() => Ending::Open,
            _ => Ending::StrayQuote(newline),
        }
    }
}

/// Removes the comments and lines of units from `table`, which holds the rows of `bytes`, and counts them.
pub fn pass_over(
    bytes: &[u8],
    layout: &CsvLayout,
    settings: &InputSettings,
    start: &Place,
    table: &mut TextTable,
) {
    let record = |row: usize| &bytes[table.records[row].range()];
    let is_units = |row: &&usize| layout.asides.units.iter().any(|units| units == record(**row));
    let suspects =
        (0..table.records.len()).filter(|row| layout.is_marked(record(*row)) || is_units(&row));
    let (mut passed, doubtful): (Vec<usize>, Vec<usize>) =
        suspects.partition(|&row| table.is_bad(row) || layout.is_comment(record(row)));
    if !doubtful.is_empty() {
        let bad = bad_records(doubtful.iter().map(|&row| record(row)), layout, settings, start);
        passed.extend(bad.into_iter().map(|position| doubtful[position]));
        passed.sort_unstable();
    }
    let unit_lines = passed.iter().filter(is_units).count() as u64;
    table.counts.unit_lines += unit_lines;
    table.counts.comments += passed.len() as u64 - unit_lines;
    table.remove(&passed);
}

/// The indexes of those `records` that would be bad rows for this job.
pub fn bad_records<'a>(
    records: impl IntoIterator<Item = &'a [u8]>,
    layout: &CsvLayout,
    settings: &InputSettings,
    start: &Place,
) -> Vec<usize> {
    let bytes = records.into_iter().flat_map(|record| [record, b"\n"]).collect::<Vec<_>>().concat();
    let mut table = TextTable::new(settings, layout, start.clone(), bytes.len());
    split_rows(&bytes, layout, &layout.columns_of(&settings.demand), true, &mut table);
    settings.demand.bad_rows(table.finish(bytes, false, false))
}
