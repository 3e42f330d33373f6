//! The times of a batch's rows.

use crate::model::{Batch, LocalTime, RECENT, Tick, TimeSpelling, Type, Value};
use crate::query::schema::Timing;

/// No zone sets its clocks back by more than this.
const LONGEST_REPEAT: Tick = 3 * 3600 * 1_000_000_000;

/// The time of each row of `batch`; empty where rows have none.
pub fn row_times(timing: &Timing, batch: &Batch) -> Vec<Option<Tick>> {
    let (cells, rows) = (&batch.cells, 0..batch.counts.rows as usize);
    match timing.fields(batch.is_posts) {
        [] => batch.arrival.map_or(Vec::new(), |now| vec![Some(now); rows.len()]),
        &[field] => {
            let column = cells.column(field, Type::Time);
            let time =
                |row| if let Ok(Value::Time(tick)) = column.get(row) { Some(tick) } else { None };
            rows.map(time).collect()
        }
        fields => rows
            .map(|row| joined(batch, fields, row))
            .map(|(text, is_missing)| cells.spelling().time.parse(&text).filter(|_| !is_missing))
            .collect(),
    }
}

/// The texts of `fields` with spaces between, and whether any is missing.
pub fn joined(batch: &Batch, fields: &[usize], row: usize) -> (Vec<u8>, bool) {
    let texts: Vec<&[u8]> =
        fields.iter().map(|&field| batch.cells.text(row, field).trim_ascii()).collect();
    (texts.join(&b' '), texts.iter().any(|text| batch.cells.spelling().is_missing(text)))
}

/// For a job with a time zone: the rows that the sequencer needs in order to tell the two passes of a repeated hour
/// apart. These are the rows in that hour, a few rows around them, and the rows at the batch's ends.
pub fn local_times(
    timing: &Timing,
    batch: &Batch,
    times: &[Option<Tick>],
) -> Vec<(usize, LocalTime)> {
    let (spelling, fields) = (&batch.cells.spelling().time, timing.fields(batch.is_posts));
    let Some(zone) = &spelling.zone else { return Vec::new() };
    if fields.is_empty() {
        return Vec::new();
    }
    let timed = times.iter().enumerate().filter_map(|(row, time)| Some((row, (*time)?)));
    let own = batch.cells.spelling().of_field(fields[0]).time;
    let second_pass = TimeSpelling { is_second_pass: true, ..own };
    // Caches the zone lookup: the range from an earlier row's time to the next change of the clocks after it.
    let mut change = 0..0;
    let mut shift = |row: usize, time: Tick| {
        if !change.contains(&time) {
            let now = jiff::Timestamp::from_nanosecond(time).ok();
            let next = now.and_then(|now| zone.following(now).next());
            change = time..next.map_or(Tick::MAX, |next| next.timestamp().as_nanosecond());
        }
        let is_near = change.end.saturating_sub(time) <= LONGEST_REPEAT;
        let later = is_near.then(|| second_pass.parse(&joined(batch, fields, row).0));
        later.flatten().map_or(0, |later| later - time)
    };
    let all = Vec::from_iter(timed.map(|(row, time)| (row, (time, shift(row, time)))));
    let is_followed = |&at: &usize| {
        at == 0
            || at + RECENT >= all.len()
            || all[at - 1..=at + RECENT].iter().any(|(_, (_, shift))| *shift != 0)
    };
    (0..all.len()).filter(is_followed).map(|at| all[at]).collect()
}
