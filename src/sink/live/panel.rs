//! Progress and the current result, redrawn in place on standard error.

use bytesize::ByteSize;
use console::{Term, style, truncate_str};

use super::state::LiveState;
use crate::kernel::gskyline::MAX_K;
use crate::model::{Counts, Ranked, RowChange, counted, format_time, grouped};
use crate::sink::describe::Describer;
use crate::sink::entry::{Body, OutputLine};
use crate::sink::print::table::{Line, TablePrinter};

/// The most rows of the result that are shown.
const ROWS: usize = 15;

#[derive(Default)]
pub struct Panel {
    /// The lines now on the screen.
    lines: Vec<String>,
    hidden: bool,
}

impl Panel {
    pub fn draw(&mut self, live: &LiveState, describer: &Describer, counts: &Counts) {
        let (height, width) = Term::stderr().size();
        let shown = usize::from(height / 2).saturating_sub(2).min(ROWS);
        let width = usize::from(width).saturating_sub(1).max(1);
        let result = live.result();
        let line = |key: &[u8], body: Body| Line::of(&OutputLine::new(key, body), describer);
        let mut lines = Vec::new();
        if result.counts.is_empty() {
            for (row, standing) in result.rows.iter().take(shown) {
                let change =
                    RowChange { chance: standing.chance, ..RowChange::shown(row, standing.layer) };
                lines.push(line(change.row.key(), Body::Row(&change)));
            }
        } else {
            let positions: Vec<u32> = (0..MAX_K).collect();
            for (members, score) in result.groups.iter().take(shown) {
                let group = Body::Group(&positions[..members.len()], members, *score);
                lines.push(line(members[0].key(), group));
            }
        }

        let (row_rate, byte_rate) = live.rates(counts.rows);
        let size = |bytes: u64| ByteSize(bytes).display().si();
        let rate = format!("{}/s", grouped(row_rate as u64));
        let mut facts = vec![counted(counts.rows, "row"), rate];
        match describer.settings.input_bytes {
            Some(total) if byte_rate > 0.0 => {
                facts.push(format!("{} of {}", size(live.bytes()), size(total)));
                let seconds = total.saturating_sub(live.bytes()) as f64 / byte_rate;
                facts.push(format!("{:.0}s left", seconds.ceil()));
            }
            _ => facts.push(size(live.bytes()).to_string()),
        }
        facts.push(format!("front {}", grouped(result.total)));
        if result.counts.len() == 1 {
            facts.extend(result.counts.values().map(|count| format!("{} groups", grouped(count))));
        }
        if describer.settings.timed
            && let Some(now) = live.now
        {
            facts.push(format_time(now - now.rem_euclid(1_000_000_000)));
        }
        let facts = facts.join(" · ");
        let status = style(truncate_str(&facts, width, "…")).for_stderr().cyan().to_string();

        let table = TablePrinter::with_width(Some(width)).lay_out(&lines);
        self.paint([String::new()].into_iter().chain(table).chain([status]).collect());
    }

    /// Takes the panel off the screen, so that other lines can be written above it.
    pub fn clear(&mut self) {
        if !std::mem::replace(&mut self.hidden, true) && !self.lines.is_empty() {
            let _ = Term::stderr().clear_last_lines(self.lines.len());
        }
    }

    /// Redraws the panel if `clear` has hidden it.
    pub fn restore(&mut self) {
        if self.hidden {
            self.paint(self.lines.clone());
        }
    }

    fn paint(&mut self, lines: Vec<String>) {
        // One write, so that the screen does not flicker.
        let terminal = Term::buffered_stderr();
        let cleared = terminal.clear_last_lines(if self.hidden { 0 } else { self.lines.len() });
        let _ = cleared
            .and_then(|()| lines.iter().try_for_each(|line| terminal.write_line(line)))
            .and_then(|()| terminal.flush());
        (self.lines, self.hidden) = (lines, false);
    }
}
