//! Drops the text around a table that is part of a Markdown page or inside a code fence.

use super::candidates::has_number;
use super::drawn::{has_bar, is_rule};
use super::headings::{Headings, listed};
use super::layout::CsvLayout;
use super::markdown::{cells, is_head, repeats};
use crate::model::{Error, counted};
use crate::source::cutting::fence::is_fence;
use crate::source::cutting::text::LineFilter;

/// Keeps the rows of one table, and those of later tables that have the same header and heading.
///
/// A table with the same header under another heading may measure something else. That is an error, unless `--sheet`
/// chooses one table or joins them all.
#[derive(Default)]
pub struct Page {
    layout: CsvLayout,
    in_table: bool,
    /// The previous line, while outside the table.
    previous: Vec<u8>,
    /// Whether the lines are those of a table with another header.
    in_other: bool,
    /// A line that looks like a row but is separated from the table. It is held back, and kept unless a rule follows
    /// it.
    stray: Vec<u8>,
    /// How many lines with bars have been dropped, not counting rules and repeated headers.
    others: u64,
    headings: Headings,
    /// The table's heading, followed by each other heading under which the same header has appeared.
    paths: Vec<String>,
    sheet: Option<String>,
}

impl Page {
    /// The filter for a table with this `layout`, if it is Markdown or fenced. `above` is the text before its rows.
    pub fn around(layout: &CsvLayout, above: &[u8], sheet: Option<&str>) -> Option<Page> {
        let mut headings = Headings::default();
        headings.read(above);
        let page = || Page {
            paths: vec![headings.path()],
            headings,
            sheet: sheet.map(str::to_owned),
            layout: layout.clone(),
            in_table: true,
            ..Page::default()
        };
        (layout.markdown || layout.fenced).then(page)
    }

    fn resumes(&mut self, line: &[u8]) -> bool {
        let (layout, previous) = (&self.layout, &self.previous);
        if layout.markdown {
            if !is_head(previous, line) || !repeats(previous, &layout.names) {
                return false;
            }
            let path = self.headings.path();
            let is_joined = path == self.paths[0] || self.sheet.as_deref() == Some("*");
            if !is_joined && !self.paths.contains(&path) {
                self.paths.push(path);
            }
            return is_joined;
        }
        let is_header = |header: &String| header.as_bytes().trim_ascii() == line.trim_ascii();
        is_fence(previous) && layout.header.as_ref().is_some_and(is_header)
    }
}

impl LineFilter for Page {
    fn line(&mut self, line: &[u8], out: &mut Vec<u8>) {
        let is_markdown = self.layout.markdown;
        if !self.stray.is_empty() && is_head(&self.stray, line) {
            (self.stray, self.others) = (vec![b'\n'], self.others + 1);
        }
        self.flush(out);
        if !(self.in_table && is_markdown && is_rule(line)) {
            if self.in_table && if is_markdown { has_bar(line) } else { !is_fence(line) } {
                return out.extend_from_slice(line);
            }
            self.headings.read(line);
            self.in_table = !self.in_table && self.resumes(line);
            let is_head = is_head(&self.previous, line);
            self.in_other =
                !self.in_table && (is_head || self.in_other && (has_bar(line) || is_rule(line)));
            line.clone_into(&mut self.previous);
            let is_row =
                |cells: Vec<String>| cells.len() == self.layout.width && has_number(&cells);
            if self.in_table {
                self.others = self.others.saturating_sub(1);
            } else if is_markdown && !self.in_other && line.starts_with(b"|") && is_row(cells(line))
            {
                return line.clone_into(&mut self.stray);
            } else if is_markdown && has_bar(line) && !is_head && !is_rule(line) {
                self.others += 1;
            }
        }
        if line.ends_with(b"\n") {
            out.push(b'\n');
        }
    }

    fn held(&self) -> usize {
        self.stray.len()
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.stray);
    }

    fn fault(&self) -> Option<Error> {
        (self.paths.len() > 1 && self.sheet.is_none()).then(|| {
            Error::usage(format!(
                "tables with the same header stand under different headings, and may measure different things: {}; choose one by its number or by a part of its heading, as in --sheet 1, or join them with --sheet '*'",
                listed(&self.paths)
            ))
        })
    }

    fn warning(&self) -> Option<String> {
        let lines = counted(self.others, "later line");
        let is_chosen = self.sheet.as_deref().is_some_and(|sheet| sheet != "*");
        (self.others > 0 && !is_chosen)
            .then(|| format!("left out {lines} with bars, not under the same header"))
    }
}
