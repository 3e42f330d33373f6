//! Checks of row times. A time is refused if it is far ahead of the others, or lies in a tumbling window that has
//! been written. Numbers such as 2024, which are unlikely to be seconds since 1970, are refused too.

use serde::{Deserialize, Serialize};

use crate::model::{
    Cause, Clock, DAY, Error, Holds, MINUTE, Newest, Place, RowStatus, Tick, covering, format_time,
    quoted, watermark,
};
use crate::query::schema::Schema;
use crate::query::scoring::scored::ScoredBatch;

/// The rules that the times of a job's rows must follow.
#[derive(Clone, Copy, Default)]
pub struct TimeRules {
    /// `--max-lead`.
    pub max_lead: Option<Tick>,
    /// Whether a row is bad if its tumbling window has been written.
    pub refuses_late: bool,
}

impl TimeRules {
    /// The default for `--max-lead`: how far a row may be ahead of both the machine's clock and all earlier rows.
    ///
    /// `None` if there is no default limit. That includes tumbling windows over a finished input, where a wrong date
    /// only adds one more window.
    pub fn usual_lead(self, clock: &Clock, is_live: bool) -> Option<Tick> {
        let applies =
            clock.timed && self.max_lead.is_none() && (is_live || clock.tumbles.is_none());
        if applies { clock.window.map(|window| window.max(5 * MINUTE)) } else { None }
    }
}

/// Whether a live row's `time` is within a minute of the moment at which it was `received`.
pub fn is_current(time: Tick, received: Tick) -> bool {
    (time - received).abs() <= MINUTE
}

/// Fails if the times look like years or a spreadsheet's day numbers, no flag says what they mean, and the window is
/// a day or longer. Read as seconds since 1970, such times would all fall into one window.
pub fn check_scale(schema: &Schema, scored: &ScoredBatch, clock: &Clock) -> Result<(), Error> {
    let (cells, &[field]) = (&scored.batch.cells, schema.timing.fields(false)) else {
        return Ok(());
    };
    let spelling = cells.spelling().of_field(field);
    let is_unclear = matches!(spelling.holds, Holds::Years | Holds::DayNumbers)
        && spelling.time.guesses_numbers()
        && clock.timed
        && clock.window >= Some(DAY);
    if !is_unclear || scored.len() == 0 {
        return Ok(());
    }
    let message = format!(
        "field {}: times such as {} may not be seconds; pass --time-format '%Y' for years or '%Y%m' for months, --time-unit spreadsheet for a spreadsheet's day numbers, or --time-unit s for seconds",
        quoted(&schema.fields[field].name),
        quoted(cells.text(0, field))
    );
    Err(Error::usage(message).at(cells.place(0)))
}

/// The times of a block's rows, which only the sequencer can compare with those before.
#[derive(Clone, Serialize, Deserialize)]
pub struct RowTimes {
    /// The place of the first row.
    place: Place,
    /// Each row's time, its line number, and whether the row can affect a result.
    rows: Vec<(Option<Tick>, Option<u64>, bool)>,
}

/// How far a split (a part of a source with its own watermark) had come before a block.
#[derive(Clone, Copy)]
pub struct SplitProgress {
    /// The newest time that the process has read, including rows that wait for the clock; and the newest time that
    /// has moved this split's watermark.
    pub newest: [Option<Tick>; 2],
    pub lateness: Option<Tick>,
    /// The first tick that has not been reported.
    pub floor: Tick,
    /// The machine's time when the block came. `None` for a forecast: an input whose first time lay in the future.
    pub now: Option<Tick>,
    /// Whether a row whose time is ahead of `now` waits until that time, and does not move the watermark.
    pub holds_early_rows: bool,
}

/// The outcome of checking the times of a block.
#[derive(Default)]
pub struct Judged {
    /// The rows that are bad for their times.
    pub refused: Vec<(usize, Cause, Error)>,
    /// The latest time among the rows that wait for the clock.
    pub ahead: Option<Tick>,
    /// The newest time among all other rows.
    pub newest: Option<Newest>,
}

impl RowTimes {
    pub fn of(schema: &Schema, scored: &ScoredBatch) -> RowTimes {
        let cells = &scored.batch.cells;
        let row = |(row, &time): (usize, _)| {
            let status = scored.statuses[row];
            let matters = status == RowStatus::Ranked
                || schema.latest_by.is_some() && status != RowStatus::Bad;
            (time, cells.place(row).line, matters)
        };
        RowTimes { place: cells.place(0), rows: scored.times.iter().enumerate().map(row).collect() }
    }

    /// Keeps only the first `rows` rows. Rows in the `second_pass` of a repeated hour get their corrected times, and
    /// `repeats` lose their times, so that they are not judged.
    pub fn amend(&mut self, rows: u64, second_pass: &[(usize, Tick)], repeats: &[usize]) {
        second_pass.iter().for_each(|&(row, time)| self.rows[row].0 = Some(time));
        repeats.iter().for_each(|&row| self.rows[row].0 = None);
        self.rows.truncate(rows as usize);
    }

    /// Checks each row's time against the `rules` and the rows before it. Stops at the first refused row, unless
    /// such rows are `skipped`.
    pub fn judge(
        &self,
        rules: TimeRules,
        clock: &Clock,
        before: SplitProgress,
        is_live: bool,
        skipped: bool,
    ) -> Judged {
        let place = |line| Place { line, ..self.place.clone() };
        let (mut judged, mut own) = (Judged::default(), None::<(Tick, Option<Tick>, Option<u64>)>);
        let usual_lead = rules.usual_lead(clock, is_live).zip(before.now);
        for (row, &(time, line, matters)) in self.rows.iter().enumerate() {
            let (Some(time), own_time) = (time, own.map(|own| own.0)) else { continue };
            let [newest, of_split] = before.newest.map(|newest| newest.max(own_time));
            let newest = newest.max(judged.ahead);
            let passed = watermark(of_split, before.lateness).max(before.floor);
            let lead = newest.map_or(0, |newest| time - newest);
            let ahead = |what: &str, advice: &str| {
                let newest = format_time(newest.unwrap_or(time));
                format!("{what} the newest so far, {newest}; if the time is right, {advice}")
            };
            let may_be_late = rules.refuses_late && matters && time < passed;
            let (cause, complaint) = if rules.max_lead.is_some_and(|limit| lead > limit) {
                (Cause::TooFarAhead, ahead("is more than --max-lead ahead of", "raise --max-lead"))
            } else if usual_lead.is_some_and(|(limit, now)| lead.min(time - now) > limit) {
                let advice = format!("pass --max-lead {}", covering(lead));
                (Cause::TooFarAhead, ahead("is far ahead of this machine's clock and of", &advice))
            } else if may_be_late && clock.expiry(time) <= passed {
                let lag = covering(of_split.unwrap_or(passed).max(passed) - time);
                let complaint = format!(
                    "lies in a window that has been written; to wait for such rows, pass --lateness {lag} or more, and to drop them, --late FILE or --lateness 0"
                );
                (Cause::TooLate, complaint)
            } else {
                if before.holds_early_rows && before.now.is_some_and(|now| time > now) {
                    judged.ahead = judged.ahead.max(Some(time));
                } else if Some(time) > own_time {
                    own = Some((time, own_time, line));
                }
                continue;
            };
            let error = Error::data(format!("its time, {}, {complaint}", format_time(time)));
            judged.refused.push((row, cause, error.at(place(line))));
            if !skipped {
                break;
            }
        }
        judged.newest =
            own.map(|(time, before, line)| Newest::new(time, place(line).to_string(), before));
        judged
    }
}

/// The warning for a repeated hour that began at `time`.
pub fn unclear_pass(time: Tick) -> String {
    format!(
        "the local hour around {} came twice, as the clocks went back, and the order of the rows does not show which pass they are in; to be sure, write times with their offsets",
        format_time(time)
    )
}
