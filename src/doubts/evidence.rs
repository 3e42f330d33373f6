//! What a worker can find out about a block without knowing the rows before it.
//!
//! Blocks are parsed in parallel, but most checks depend on input order. So a worker only collects `Evidence`, and
//! the sequencer judges it later, in `verdict.rs`. For example, a worker notes that `8GB` is its block's first size
//! in the field `memory`. Only the sequencer knows that an earlier block had a bare `512` there.

use serde::{Deserialize, Serialize};

use super::benchmarks::{self, Declared};
use super::keys::Matches;
use super::sentinels::{Known, Step, Wanted};
use super::times::{RowTimes, TimeRules, check_scale, is_current};
use super::unit_columns::UnitUse;
use super::{repeats, sentinels, unit_columns};
use crate::model::{Check, Clock, Error, LocalTime, Newest, RowStatus, Suspect, Tick};
use crate::query::demand::Demand;
use crate::query::expressions::units::FirstUse;
use crate::query::schema::Schema;
use crate::query::scoring::scored::{ScoredBatch, UnitColumn};
use crate::query::scoring::times::local_times;

/// What a job's checks depend on.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub schema: &'a Schema,
    pub clock: &'a Clock,
    pub times: TimeRules,
    /// Whether the job writes results before its final one.
    pub is_feed: bool,
    /// Whether a row affects the answer only by being listed in it. False for a sum, a count or a volume.
    pub lists_rows: bool,
}

/// The columns of an input that are read for the checks: columns of units, and Google Benchmark's.
pub struct Witnesses {
    /// The job's demand, extended by these columns.
    pub demand: Demand,
    pub units: Vec<UnitColumn>,
    /// The positions of Google Benchmark's columns, if the input has them.
    benchmarks: Vec<usize>,
}

impl Witnesses {
    /// Whether the input may declare rows to be summaries, which are then taken out.
    pub fn may_withdraw(&self) -> bool {
        !self.benchmarks.is_empty()
    }

    /// Finds the columns that the checks need among an input's column `names`.
    pub fn of(names: &[String], demand: &Demand) -> Witnesses {
        let (units, declaring) =
            (unit_columns::find(names, demand, ""), benchmarks::columns(names, demand));
        let wanted =
            Vec::from_iter(units.iter().flat_map(|unit| unit.names()).chain(&declaring).cloned());
        let (demand, positions) = demand.reading_also(&wanted);
        let position =
            |name: &String| positions[wanted.iter().take_while(|other| *other != name).count()];
        Witnesses {
            demand,
            units: units.iter().map(|unit| unit.placed(position)).collect(),
            benchmarks: declaring.iter().map(position).collect(),
        }
    }
}

/// What is known of a block apart from its rows.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// The time at which this machine read the block. `None` if the block's times are checked elsewhere, once for
    /// all queries.
    pub received: Option<Tick>,
    /// Whether the job's lateness is known to cover the block's rows, so that none can be too late.
    pub is_surveyed: bool,
    /// Whether the sequencer may still take rows out of the block. Such a row must not hide a sentinel in another
    /// row.
    pub may_lose_rows: bool,
}

/// A point at which a job can end: a row of a block, and the newest time in that block before the row.
pub type Spot = (usize, Option<Tick>);

/// All that the sequencer needs of a block's rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub rows: u64,
    pub newest: Option<Newest>,
    pub failure: Option<Error>,
    /// An error that counts only if the block's first row is the first row of its partition.
    pub opening_fault: Option<Error>,
    /// On a live input: the earliest row time that is within a minute of the time at which the block was read.
    pub first_current: Option<Tick>,
    pub(super) is_live: bool,
    /// Set if `--on-error skip` would avoid `failure`: the number of bad rows in the block, and of all its rows.
    pub(super) skippable: Option<(u64, u64)>,
    pub(super) first_time: Option<Tick>,
    /// The first value in each unit of each field, with the rows in that unit: all of them if rows may be skipped,
    /// and otherwise only the first.
    pub(super) first_uses: Vec<(Spot, Vec<usize>, FirstUse)>,
    pub(super) unit_uses: Vec<(Spot, UnitUse)>,
    pub(super) steps: Vec<Step>,
    /// For each step: the time of its row, and the newest time in the block before that row. Empty without times.
    pub(super) step_times: Vec<[Option<Tick>; 2]>,
    pub(super) suspects: Vec<(Spot, Suspect)>,
    pub(super) declared: Vec<(usize, Declared)>,
    /// For each table of `--lookup`: how the rows matched, and the block's newest time before the near miss.
    pub(super) matches: Vec<(Matches, Option<Tick>)>,
    pub(super) digests: Vec<u64>,
    /// The rows around an hour that the local clock repeats, each with its place in the input, for messages.
    pub(super) local_times: Vec<(usize, LocalTime, String)>,
    /// The time of every row. Collected only if a row may be refused for its time, or be ahead of the machine's
    /// clock.
    pub(super) times: Option<RowTimes>,
}

impl Evidence {
    /// Collects the evidence of a scored block.
    ///
    /// `known` has the extreme values of this worker's earlier blocks, which need not be sent again. Pass it only if
    /// the sequencer is sure to have seen those values too.
    pub fn of(
        scored: &ScoredBatch,
        rules: Rules,
        block: Circumstances,
        known: Option<&mut Known>,
    ) -> Evidence {
        let Rules { schema, clock, times, is_feed, .. } = rules;
        let (batch, newest) = (&scored.batch, newest(scored));
        let (is_live, skips) = (batch.is_live, batch.is_live && schema.skip_bad_rows);
        let received =
            block.received.filter(|_| !scored.times.is_empty() && batch.arrival.is_none());
        let lists_times = received.is_some_and(|received| {
            let lead = newest.as_ref().map_or(0, |newest| newest.time - received);
            times.max_lead.is_some()
                || times.usual_lead(clock, is_live).is_some_and(|limit| lead > limit)
                || is_live && clock.timed && lead > 0
                || times.refuses_late && !block.is_surveyed
        });
        let may_be_skipped = skips || block.may_lose_rows || lists_times && schema.skip_bad_rows;
        let (mut steps, mut fresh) = (Vec::new(), Known::default());
        if schema.as_is.checks(Check::Sentinels) && !batch.is_posts {
            let known = known.unwrap_or(&mut fresh);
            let wanted = Wanted { each_counts: is_feed, may_be_skipped };
            steps = sentinels::steps(schema, scored, wanted, known);
        }
        let mut spot = spots(&scored.times);
        let step_times = Vec::from_iter(steps.iter().map_while(|step| {
            Some([*scored.times.get(step.row as usize)?, spot(step.row as usize).1])
        }));
        let first_current = match received {
            Some(received) if is_live && clock.timed => {
                let times = scored.times.iter().flatten().copied();
                times.filter(|&time| is_current(time, received)).min()
            }
            _ => None,
        };
        let is_ranked = |row: usize| scored.statuses.get(row) == Some(&RowStatus::Ranked);
        let local_times = local_times(&schema.timing, batch, &scored.times).into_iter();
        let mut evidence = Evidence {
            rows: scored.len() as u64,
            newest,
            failure: batch.failure.clone(),
            opening_fault: None,
            first_current,
            is_live,
            skippable: scored.skippable,
            first_time: scored.times.iter().find_map(|&time| time),
            first_uses: (scored.first_uses.iter())
                .map(|(rows, first)| {
                    (spot(rows.first().map_or(0, |&row| row)), rows.clone(), first.clone())
                })
                .collect(),
            unit_uses: (unit_columns::uses(scored, schema, skips).into_iter())
                .map(|first| (spot(first.rows[0]), first))
                .collect(),
            steps,
            step_times,
            suspects: (batch.suspects.iter().filter(|(row, _)| is_ranked(*row)))
                .map(|(row, suspect)| (spot(*row), suspect.clone()))
                .collect(),
            declared: Vec::new(),
            matches: Vec::new(),
            digests: repeats::digests(batch, scored.len()),
            local_times: local_times
                .map(|(row, time)| (row, time, batch.cells.place(row).to_string()))
                .collect(),
            times: lists_times.then(|| RowTimes::of(schema, scored)),
        };
        if let Err(error) = check_scale(schema, scored, clock) {
            evidence.end_at((0, None), error);
        }
        evidence
    }

    /// Adds the evidence that is the same for all of a job's queries: which rows declare themselves to be benchmark
    /// runs or summaries, and the rows' `matches` in each lookup table.
    pub fn with_input(
        mut self,
        scored: &ScoredBatch,
        witnesses: &Witnesses,
        matches: Vec<Matches>,
    ) -> Evidence {
        self.declared =
            benchmarks::declared(&*scored.batch.cells, scored.len(), &witnesses.benchmarks);
        let mut spot = spots(&scored.times);
        let timed = |own: Matches| {
            let before = own.near_miss.as_ref().and_then(|(row, _)| spot(*row).1);
            (own, before)
        };
        self.matches = matches.into_iter().map(timed).collect();
        self
    }

    /// Whether the sequencer may take out some of the rows: as summaries, or under `--on-error skip` for their times.
    pub fn may_lose_rows(&self, schema: &Schema) -> bool {
        !self.declared.is_empty() || self.times.is_some() && schema.skip_bad_rows
    }

    /// The rows that the block itself shows to be summaries, in order.
    pub fn summaries(&self) -> Vec<usize> {
        let mut runs = benchmarks::Runs::default();
        let summaries = self.declared.iter().filter(|&&(_, row)| runs.is_summary(row));
        summaries.map(|&(row, _)| row).collect()
    }

    /// Drops the suspects. With many queries, each query reports its own, because its condition may filter them out.
    pub fn without_suspects(self) -> Evidence {
        Evidence { suspects: Vec::new(), ..self }
    }

    /// Converts the evidence of a query that saw only some `rows` of a block to the row positions of the whole
    /// block.
    ///
    /// `length` is the number of rows in the block, and `before` has the newest time before each row. The other
    /// checks of times have been made once for all queries.
    pub fn of_some(mut self, rows: &[u32], length: usize, before: &[Option<Tick>]) -> Evidence {
        let spot = |own: usize| {
            let row = rows.get(own).map_or(length, |&row| row as usize);
            (row, before.get(row).copied().flatten())
        };
        let of_cells = self.first_uses.iter_mut().map(|(at, rows, _)| (at, &mut rows[..]));
        let of_columns = self.unit_uses.iter_mut().map(|(at, first)| (at, &mut first.rows[..]));
        let of_suspects = self.suspects.iter_mut().map(|(at, _)| (at, &mut [][..]));
        for (at, rows) in of_cells.chain(of_columns).chain(of_suspects) {
            *at = spot(at.0);
            rows.iter_mut().for_each(|row| *row = spot(*row).0);
        }
        if !before.is_empty() {
            self.step_times.resize(self.steps.len(), [None; 2]);
        }
        for (position, step) in self.steps.iter_mut().enumerate() {
            let (row, newest) = spot(step.row as usize);
            step.row = row as u32;
            if let Some(times) = self.step_times.get_mut(position) {
                times[1] = newest;
            }
        }
        let (end, newest) = spot(self.rows as usize);
        let newest = newest.map(|time| Newest::new(time, String::new(), None));
        Evidence { rows: end as u64, newest, ..self }
    }

    /// Cuts the block short before `row`, and ends the job there with `error`. A failure at an earlier row wins.
    pub(super) fn end_at(&mut self, (row, newest): Spot, error: Error) {
        if (row as u64) < self.rows || self.failure.is_none() {
            self.newest = newest.map(|time| Newest::new(time, String::new(), None));
            (self.rows, self.failure, self.skippable) = (row as u64, Some(error), None);
            self.local_times.retain(|&(at, ..)| at < row);
        }
    }
}

/// Returns a function from a row to its `Spot`. Asking for rows in ascending order takes one pass over `times`.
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
