//! Progress and the current result, redrawn in place on standard error.

use bytesize::ByteSize;
use console::{Term, style, truncate_str};

use super::state::LiveState;
use crate::kernel::gskyline::MAX_K;
use crate::model::{Counts, Reason, Row, RowChange, counted, format_time, grouped};
use crate::sink::describe::Describer;
use crate::sink::entry::{Body, Entry};
use crate::sink::print::table::{Line, Table};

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
        let (shown, width) = (
            usize::from(height / 2).saturating_sub(2).min(ROWS),
            usize::from(width).saturating_sub(1).max(1),
        );
        let result = live.result();
        let line = |key: &[u8], body: Body| Line::of(&Entry { change: None, key, body }, describer);
        let lines: Vec<Line> = if result.counts.is_empty() {
            let change = |(row, layer): &(_, u32)| RowChange {
                enters: true,
                row: Clone::clone(row),
                layer: *layer,
                parents: None,
                reason: Reason::Arrived,
                by: None,
            };
            result
                .rows
                .iter()
                .take(shown)
                .map(change)
                .map(|change| line(Row::key(&change.row), Body::Row(&change)))
                .collect()
        } else {
            let positions: Vec<u32> = (0..MAX_K).collect();
            result
                .groups
                .iter()
                .take(shown)
                .map(|(members, score)| {
                    line(
                        members[0].key(),
                        Body::Group(&positions[..members.len()], members, *score),
                    )
                })
                .collect()
        };

        let (row_rate, byte_rate) = live.rates(counts.rows);
        let size = |bytes: u64| ByteSize(bytes).display().si();
        let mut facts =
            vec![counted(counts.rows, "row"), format!("{}/s", grouped(row_rate as u64))];
        match describer.settings.input_bytes {
            Some(total) if byte_rate > 0.0 => {
                facts.push(format!("{} of {}", size(live.bytes()), size(total)));
                facts.push(format!(
                    "{:.0}s left",
                    (total.saturating_sub(live.bytes()) as f64 / byte_rate).ceil()
                ));
            }
            _ => facts.push(size(live.bytes()).to_string()),
        }
        facts.push(format!("front {}", grouped(result.total)));
        facts.extend(
            result
                .counts
                .values()
                .next()
                .filter(|_| result.counts.len() == 1)
                .map(|count| format!("{} groups", grouped(count))),
        );
        facts.extend(
            live.now
                .filter(|_| describer.settings.timed)
                .map(|now| format_time(now - now.rem_euclid(1_000_000_000))),
        );
        let status = style(truncate_str(&facts.join(" · "), width, "…").into_owned())
            .for_stderr()
            .cyan()
            .to_string();

        let table = Table::with_width(Some(width)).lay_out(&lines);
        self.paint([String::new()].into_iter().chain(table).chain([status]).collect());
    }

    /// Takes the panel off the screen, so that other lines can be written above it.
    pub fn clear(&mut self) {
        if !std::mem::replace(&mut self.hidden, true) && !self.lines.is_empty() {
            let _ = Term::stderr().clear_last_lines(self.lines.len());
        }
    }

    /// Puts it back.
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
