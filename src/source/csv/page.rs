//! Leaves out the page of text around a Markdown table or a code fence.

use super::candidates::has_number;
use super::drawn::{has_bar, is_rule};
use super::layout::CsvLayout;
use super::markdown::{cells, is_head, repeats};
use crate::model::counted;
use crate::source::fence::is_fence;
use crate::source::text::LineFilter;

/// Passes on the rows of a table from its first on, and those of later tables with its header.
pub struct Page {
    layout: CsvLayout,
    in_table: bool,
    /// Outside a table, the line before.
    previous: Vec<u8>,
    /// Whether the lines are those of a table with another header.
    in_other: bool,
    /// A line that has been parted from the table. It is a row, unless a rule follows.
    stray: Vec<u8>,
    /// The lines with bars that have been left out, rules and repeated headers aside.
    others: u64,
}

impl Page {
    /// The filter for the rows of `layout`, if they stand in a page.
    pub fn around(layout: &CsvLayout) -> Option<Page> {
        let page = || Page {
            layout: layout.clone(),
            in_table: true,
            previous: Vec::new(),
            in_other: false,
            stray: Vec::new(),
            others: 0,
        };
        (layout.markdown || layout.fenced).then(page)
    }

    fn resumes(&self, line: &[u8]) -> bool {
        let (layout, previous) = (&self.layout, &self.previous);
        if layout.markdown {
            return is_head(previous, line) && repeats(previous, &layout.names);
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

    fn warning(&self) -> Option<String> {
        let lines = counted(self.others, "later line");
        (self.others > 0).then(|| format!("left out {lines} with bars, not under the same header"))
    }
}
