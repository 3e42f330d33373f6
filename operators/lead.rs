//! `--max-lead`: finds the rows whose clocks are too far ahead to be believed.

use serde::{Deserialize, Serialize};

use crate::model::{Cause, Newest, Place, RowStatus, Tick, format_time};
use crate::query::scored::ScoredBatch;

/// The times of a block's rows, which only the sequencer can compare with those before.
#[derive(Clone, Serialize, Deserialize)]
pub struct RowTimes {
    /// The place of the first row.
    place: Place,
    /// Each row's time and line.
    rows: Vec<(Option<Tick>, Option<u64>)>,
}

/// A row that is too far ahead.
#[derive(Clone, Serialize, Deserialize)]
pub struct Leading {
    pub row: usize,
    pub place: Place,
    time: Tick,
    newest: Tick,
}

impl RowTimes {
    /// None where the rows have no times of their own.
    pub fn of(scored: &ScoredBatch) -> Option<RowTimes> {
        let cells = &scored.batch.cells;
        let rows =
            scored.times.iter().enumerate().map(|(row, &time)| (time, cells.place(row).line));
        (!scored.times.is_empty() && scored.batch.arrival.is_none())
            .then(|| RowTimes { place: cells.place(0), rows: rows.collect() })
    }

    /// Keeps the first `rows`, of which those in the `second_pass` of an hour have other times.
    pub fn amend(&mut self, rows: u64, second_pass: &[(usize, Tick)]) {
        second_pass.iter().for_each(|&(row, time)| self.rows[row].0 = Some(time));
        self.rows.truncate(rows as usize);
    }

    /// The rows that lead by more than `limit`, and the newest time among the others. Unless such
    /// rows are `skipped`, the block ends at the first.
    pub fn judge(
        &self,
        before: Option<Tick>,
        limit: Tick,
        skipped: bool,
    ) -> (Vec<Leading>, Option<Newest>) {
        let place = |line| Place { line, ..self.place.clone() };
        let (mut leading, mut own) = (Vec::new(), None::<(Tick, Option<Tick>, Option<u64>)>);
        for (row, &(time, line)) in self.rows.iter().enumerate() {
            let (Some(time), own_time) = (time, own.map(|own| own.0)) else { continue };
            if let Some(newest) = before.max(own_time).filter(|newest| time - newest > limit) {
                leading.push(Leading { row, place: place(line), time, newest });
                if !skipped {
                    break;
                }
            } else if Some(time) > own_time {
                own = Some((time, own_time, line));
            }
        }
        let newest = |(time, before, line)| Newest { time, before, place: place(line).to_string() };
        (leading, own.map(newest))
    }
}

impl Leading {
    pub fn message(&self) -> String {
        format!(
            "its time, {}, is more than --max-lead ahead of the newest so far, {}; if the time is right, raise --max-lead",
            format_time(self.time),
            format_time(self.newest)
        )
    }

    /// Makes it a bad row, without a time.
    pub fn skip(&self, scored: &mut ScoredBatch) {
        let counts = &mut scored.batch.counts;
        scored.times[self.row] = None;
        match std::mem::replace(&mut scored.statuses[self.row], RowStatus::Bad) {
            RowStatus::Bad => return,
            RowStatus::Filtered => counts.filtered -= 1,
            RowStatus::Incomplete => counts.skipped.retain(|cause, rows| {
                *rows -= u64::from(matches!(cause, Cause::Incomplete | Cause::NoEntity));
                *rows > 0
            }),
            RowStatus::Ranked => {}
        }
        *counts.skipped.entry(Cause::TooFarAhead).or_default() += 1;
        counts.first_bad.get_or_insert_with(|| format!("{}: {}", self.place, self.message()));
    }
}
