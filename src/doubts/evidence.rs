//! What a worker can tell of a block by itself.

use serde::{Deserialize, Serialize};

use super::sentinels::Step;
use super::times::{RowTimes, TimeRules, check_scale};
use super::unit_columns::UnitUse;
use super::{repeats, sentinels, unit_columns};
use crate::model::{Clock, Error, LocalTime, Newest, Tick, wall_clock};
use crate::query::schema::Schema;
use crate::query::scored::ScoredBatch;
use crate::query::times::local_times;
use crate::query::units::FirstUse;

/// What a job's checks depend on.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub schema: &'a Schema,
    pub clock: &'a Clock,
    pub times: TimeRules,
    /// Whether it writes results before its last.
    pub is_feed: bool,
}

/// A row of a block, and the newest time there before it. A job can end at one.
pub type Spot = (usize, Option<Tick>);

/// All that the sequencer needs of a block's rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub rows: u64,
    pub newest: Option<Newest>,
    pub failure: Option<Error>,
    /// What is wrong if its first row is the first of all.
    pub opening_fault: Option<Error>,
    /// If skipping would mend the failure: the block's bad rows, and all its rows.
    pub(super) skippable: Option<(u64, u64)>,
    pub(super) first_time: Option<Tick>,
    pub(super) first_uses: Vec<(Spot, FirstUse)>,
    pub(super) unit_uses: Vec<(Spot, UnitUse)>,
    pub(super) steps: Vec<Step>,
    pub(super) digests: Vec<u64>,
    /// The rows around a repeated hour, each with its place.
    pub(super) local_times: Vec<(usize, LocalTime, String)>,
    /// Only where a row may be bad for its time.
    pub(super) times: Option<RowTimes>,
}

impl Evidence {
    /// If the block `is_surveyed`, no row of it can be late.
    pub fn of(scored: &ScoredBatch, rules: Rules, is_surveyed: bool) -> Evidence {
        let Rules { schema, clock, times, is_feed } = rules;
        let (batch, newest) = (&scored.batch, newest(scored));
        let is_doubted = !schema.is_as_is && !batch.is_posts;
        let mut steps =
            if is_doubted { sentinels::steps(schema, scored, is_feed) } else { Vec::new() };
        let mut spot = spots(&scored.times);
        for step in &mut steps {
            step.times = [scored.times.get(step.row).copied().flatten(), spot(step.row).1];
        }
        let may_lead =
            |limit| newest.as_ref().is_some_and(|newest| newest.time - wall_clock() > limit);
        let lists_times = times.max_lead.is_some()
            || times.usual_lead(clock).is_some_and(may_lead)
            || times.refuses_late && !is_surveyed;
        let has_own_times = !scored.times.is_empty() && batch.arrival.is_none();
        let local_times = local_times(&schema.timing, batch, &scored.times).into_iter();
        let mut evidence = Evidence {
            rows: scored.len() as u64,
            newest,
            failure: batch.failure.clone(),
            opening_fault: None,
            skippable: scored.skippable,
            first_time: scored.times.iter().find_map(|&time| time),
            first_uses: scored
                .first_uses
                .iter()
                .map(|(row, first)| (spot(*row), first.clone()))
                .collect(),
            unit_uses: unit_columns::uses(scored)
                .into_iter()
                .map(|first| (spot(first.row), first))
                .collect(),
            steps,
            digests: repeats::digests(batch, scored.len()),
            local_times: local_times
                .map(|(row, time)| (row, time, batch.cells.place(row).to_string()))
                .collect(),
            times: (lists_times && has_own_times).then(|| RowTimes::of(schema, scored)),
        };
        if let Err(error) = check_scale(schema, scored, clock) {
            evidence.end_at((0, None), error);
        }
        evidence
    }

    /// The same of a query that has met only these `rows` of a block. The block has a length, and for each row
    /// the newest time before it; what else its times show has been weighed for all queries.
    pub fn of_some(mut self, rows: &[u32], (length, before): (usize, &[Option<Tick>])) -> Evidence {
        let spot = |own: usize| {
            let row = rows.get(own).map_or(length, |&row| row as usize);
            (row, before.get(row).copied().flatten())
        };
        let spots = self
            .first_uses
            .iter_mut()
            .map(|(at, _)| at)
            .chain(self.unit_uses.iter_mut().map(|(at, _)| at));
        spots.for_each(|at| *at = spot(at.0));
        self.steps.iter_mut().for_each(|step| (step.row, step.times[1]) = spot(step.row));
        let (end, newest) = spot(self.rows as usize);
        Evidence {
            rows: end as u64,
            newest: newest.map(|time| Newest::new(time, String::new(), None)),
            times: None,
            ..self
        }
    }

    /// Ends the job with `error` before a row, unless it ends earlier.
    pub(super) fn end_at(&mut self, (row, newest): Spot, error: Error) {
        if (row as u64) < self.rows || self.failure.is_none() {
            self.newest = newest.map(|time| Newest::new(time, String::new(), None));
            (self.rows, self.failure, self.skippable) = (row as u64, Some(error), None);
            self.local_times.retain(|&(at, ..)| at < row);
        }
    }
}

/// Gives the spot of each row that it is asked for, quickly if those come in order.
fn spots(times: &[Option<Tick>]) -> impl FnMut(usize) -> Spot {
    let mut last: Spot = (0, None);
    move |row| {
        let (from, newest) = if last.0 <= row { last } else { (0, None) };
        last = (row, times.iter().take(row).skip(from).copied().fold(newest, Option::max));
        last
    }
}

fn newest(scored: &ScoredBatch) -> Option<Newest> {
    let times =
        scored.times.iter().enumerate().filter_map(|(row, time)| Some(((*time)?, row, None)));
    let (time, row, before) =
        times.reduce(
            |newest, (time, row, _)| {
                if time > newest.0 { (time, row, Some(newest.0)) } else { newest }
            },
        )?;
    // Rows that arrive together are complete, so the arrival clock is just past them.
    let time = time + Tick::from(scored.batch.arrival.is_some());
    Some(Newest::new(time, scored.batch.cells.place(row).to_string(), before))
}
