//! Judges the `Evidence` of each block in input order, because a doubt depends on the rows before it.
//!
//! `Memory::weigh` ends the job by cutting a block short and setting its `failure`. It skips rows by listing them in
//! the `Verdict`. For example, take a bare `512` in a field that has had `8GB`. In a file, the job ends before that
//! row. On a live input with `--on-error skip`, the row is skipped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::benchmarks::Runs;
use super::evidence::{Evidence, Rules, Spot};
use super::keys::Tables;
use super::repeats::Recent;
use super::sentinels::{Extremes, watches};
use super::suspects::Suspects;
use super::times::{SplitProgress, unclear_pass};
use super::unit_columns::FirstUnits;
use crate::model::{
    AsIs, Cause, Check, Error, ErrorKind, MINUTE, NEVER, Newest, PARTITION_SHIFT, Passes, Suspect,
    Tick, watermark,
};
use crate::query::expressions::units::FirstUse;
use crate::query::schema::Schema;

const GOOD_ROWS_PER_EXCEPTION: u64 = 20;
/// Past this many suspects, the next one stops the job whether or not it would enter the result.
const MAX_SUSPECTS: usize = 10_000;
pub const SKIP_ADVICE: &str = "to pass over such rows, use --on-error skip";

/// What the checks remember of all rows so far. Checkpoints store the field names, so do not rename them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    unit_columns: FirstUnits,
    /// The extreme values of each watched field, by the watch's position in `watches`.
    extremes: BTreeMap<usize, Extremes>,
    /// For each partition: its most recent tweets, and (in `forecasts`) whether its first time lay in the future.
    recent: BTreeMap<usize, Recent>,
    forecasts: BTreeMap<usize, bool>,
    pub suspects: Suspects,
    benchmarks: Runs,
    pub tables: Tables,
}

/// What came before a block in the input.
pub struct Past<'a> {
    pub partition: usize,
    pub rows: u64,
    pub standing: SplitProgress,
    pub units: &'a mut Vec<FirstUse>,
    /// How the block's split has moved through the hour that a local clock repeats.
    pub passes: &'a mut Passes,
    /// For one of many queries: the verdict that holds for all of them.
    pub shared: Option<&'a Verdict>,
}

/// The changes to make to a block's rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Verdict {
    /// The rows in the second pass of a repeated hour, with their times.
    pub second_pass: Vec<(usize, Tick)>,
    pub repeats: Vec<usize>,
    /// The rows that the input declares to be summaries.
    pub totals: Vec<usize>,
    /// The rows to skip, each with its cause. `first_refusal` is the error of the earliest.
    pub refused: BTreeMap<usize, Cause>,
    pub first_refusal: Option<Error>,
    /// Set if rows from the future wait for the clock: the machine's time when the block came. `ahead` is the latest
    /// time among the waiting rows.
    pub present: Option<Tick>,
    pub ahead: Option<Tick>,
}

/// Collects what the user must be told: warnings at once, and a suspect's error only if its row enters a result.
pub struct Notes<'a> {
    pub warnings: &'a mut Vec<String>,
    pub suspects: &'a mut Vec<(u64, Suspect)>,
}

/// One block while it is judged.
struct Trial<'a> {
    block: &'a mut Evidence,
    rules: Rules<'a>,
    verdict: Verdict,
    shared: Option<&'a Verdict>,
}

impl Trial<'_> {
    /// Whether doubted rows are skipped. On a finished input they never are, because the user can settle the doubt
    /// and run the job again.
    fn skips(&self) -> bool {
        self.block.is_live && self.rules.schema.skip_bad_rows
    }

    /// Skips the `rows` that have this `error`, if doubted rows are skipped. Otherwise ends the job at `spot`.
    fn condemn(&mut self, spot: Spot, rows: &[usize], error: Error) {
        if self.skips() && !rows.is_empty() {
            rows.iter().for_each(|&row| self.refuse(row, Cause::Doubted, &error));
        } else if self.block.is_live && error.kind() == ErrorKind::Data {
            self.block.end_at(spot, error.because(ErrorKind::Data, SKIP_ADVICE));
        } else {
            self.block.end_at(spot, error);
        }
    }

    fn refuse(&mut self, row: usize, cause: Cause, error: &Error) {
        let Verdict { refused, first_refusal, .. } = &mut self.verdict;
        if row as u64 >= self.block.rows {
            return;
        }
        if refused.keys().next().is_none_or(|&first| row < first) {
            *first_refusal = Some(error.clone());
        }
        refused.entry(row).or_insert(cause);
    }

    /// Whether a row still takes part: it has not been cut off, refused, or taken out as a summary.
    fn has(&self, row: usize) -> bool {
        let keeps = |verdict: &Verdict| {
            !verdict.refused.contains_key(&row) && verdict.totals.binary_search(&row).is_err()
        };
        (row as u64) < self.block.rows && keeps(&self.verdict) && self.shared.is_none_or(keeps)
    }
}

impl Memory {
    /// What the second input of `compare` inherits from the first, so that their values are judged together.
    pub fn of_values(self) -> Memory {
        Memory { unit_columns: self.unit_columns, extremes: self.extremes, ..Memory::default() }
    }

    /// Judges a block, and cuts it short if the job is to end within it.
    pub fn weigh(
        &mut self,
        block: &mut Evidence,
        mut past: Past,
        rules: Rules,
        notes: Notes,
    ) -> Verdict {
        if let Some(error) = block.opening_fault.take()
            && past.rows == 0
        {
            block.rows += 1;
            block.end_at((0, None), error);
        }
        let mut trial = Trial { block, rules, verdict: Verdict::default(), shared: past.shared };
        for (row, declared) in std::mem::take(&mut trial.block.declared) {
            if self.benchmarks.is_summary(declared) {
                trial.verdict.totals.push(row);
            }
        }
        self.check_keys(&mut trial, past.rows == 0, notes.warnings);
        self.check_units(&mut trial, past.units);
        self.note_suspects(&mut trial, &past, notes.suspects);
        offer_to_skip(trial.block, past.rows);
        trial.verdict.second_pass = follow_local_times(trial.block, past.passes, notes.warnings);
        trial.block.digests.truncate(trial.block.rows as usize);
        if !trial.block.digests.is_empty() {
            trial.verdict.repeats =
                self.recent.entry(past.partition).or_default().repeats(&trial.block.digests);
        }
        self.check_times(&mut trial, &mut past);
        self.follow_extremes(&mut trial, &past);
        trial.verdict
    }

    fn check_keys(&mut self, trial: &mut Trial, is_first: bool, warnings: &mut Vec<String>) {
        let is_live = trial.block.is_live;
        let tables = std::mem::take(&mut trial.block.matches);
        for (table, (matches, before)) in tables.into_iter().enumerate() {
            match self.tables.take(table, matches, is_first, is_live) {
                Some((_, error)) if is_live => warnings.push(error.to_string()),
                Some((row, error)) if trial.has(row) => trial.block.end_at((row, before), error),
                _ => {}
            }
        }
    }

    fn check_units(&mut self, trial: &mut Trial, units: &mut Vec<FirstUse>) {
        let schema = trial.rules.schema;
        for (spot, rows, first) in std::mem::take(&mut trial.block.first_uses) {
            if let Err(error) = first.admit(units, schema.as_is) {
                trial.condemn(spot, &rows, error);
            }
        }
        for (spot, first) in std::mem::take(&mut trial.block.unit_uses) {
            if let Err(error) = first.admit(&mut self.unit_columns, schema) {
                trial.condemn(spot, &first.rows, error);
            }
        }
    }

    /// Remembers the block's suspects, so that results can be checked for them. A suspect is condemned at once if
    /// doubted rows are skipped, if the result lists no rows and so cannot show whether it mattered, or if there are
    /// too many.
    fn note_suspects(&mut self, trial: &mut Trial, past: &Past, new: &mut Vec<(u64, Suspect)>) {
        for (spot @ (row, _), suspect) in std::mem::take(&mut trial.block.suspects) {
            if !trial.has(row) {
                continue;
            }
            if trial.skips() || !trial.rules.lists_rows || self.suspects.len() >= MAX_SUSPECTS {
                trial.condemn(spot, &[row], suspect.error);
            } else {
                let n = (past.partition as u64) << PARTITION_SHIFT | (past.rows + row as u64 + 1);
                self.suspects.insert(n, suspect.clone());
                new.push((n, suspect));
            }
        }
    }

    fn check_times(&mut self, trial: &mut Trial, past: &mut Past) {
        let (block, rules, standing) = (&mut *trial.block, trial.rules, &mut past.standing);
        if let Some((first, now)) = standing.newest[0].or(block.first_time).zip(standing.now) {
            let is_forecast = self.forecasts.entry(past.partition).or_insert(first > now + MINUTE);
            *is_forecast &= !standing.holds_early_rows;
            if *is_forecast {
                standing.now = None;
            }
        }
        trial.verdict.present = standing.now.filter(|_| standing.holds_early_rows);
        let Some(mut times) = block.times.take() else { return };
        let skips = rules.schema.skip_bad_rows;
        times.amend(block.rows, &trial.verdict.second_pass, &trial.verdict.repeats);
        let judged = times.judge(rules.times, rules.clock, *standing, block.is_live, skips);
        (block.newest, trial.verdict.ahead) = (judged.newest, judged.ahead);
        for (row, cause, error) in judged.refused {
            if skips {
                trial.refuse(row, cause, &error);
                trial.verdict.refused.insert(row, cause);
            } else {
                trial.block.rows = row as u64;
                trial.block.failure = Some(error.because(ErrorKind::Data, SKIP_ADVICE));
            }
        }
    }

    /// Updates the extremes with the block's steps. Later rows may show a doubted value to be real, so the job ends
    /// only when a report that would show the value is due.
    fn follow_extremes(&mut self, trial: &mut Trial, past: &Past) {
        let Rules { schema, clock, is_feed, .. } = trial.rules;
        let SplitProgress { newest, lateness, floor, .. } = past.standing;
        let (steps, skips) = (std::mem::take(&mut trial.block.steps), trial.skips());
        if steps.is_empty() {
            return;
        }
        let watches = watches(schema);
        // Skipping a row cannot be undone, so record the block's ordinary values before judging the doubtful ones.
        let numbered = steps.iter().enumerate();
        let first = numbered.clone().filter(|(_, step)| !(skips && step.is_doubtful()));
        let last = numbered.filter(|(_, step)| skips && step.is_doubtful());
        let mut due = self.first_due().map(|(due, _)| due);
        for (position, step) in first.chain(last) {
            let [own, before] = trial.block.step_times.get(position).copied().unwrap_or_default();
            let (row, watched) = (step.row as usize, step.watch as usize);
            let Some(watch) = watches[watched] else { continue };
            if !trial.has(row) {
                continue;
            }
            let before = before.min(trial.block.newest.as_ref().map(|newest| newest.time));
            // The first tick that has not been reported when the row comes.
            let open = match clock.timed {
                true => watermark(newest[1].max(before), lateness).max(floor),
                false => Tick::from(past.rows + row as u64 + 1),
            };
            if due.is_some_and(|due| due < open)
                && let Some((_, error)) = self.sentinel(schema, trial.block.is_live)
            {
                return trial.block.end_at((row, before), error);
            }
            let extremes = self.extremes.entry(watched).or_default();
            if skips
                && step.is_doubtful()
                && let Some(error) = extremes.refusal(step, watch, schema)
            {
                trial.refuse(row, Cause::Doubted, &error);
                continue;
            }
            let was_due = extremes.due;
            extremes.take(step, watch, |is_best| match own {
                _ if !is_feed => NEVER,
                Some(own) if is_best && clock.timed => clock.first_showing(own.max(open)),
                _ => clock.first_showing(open),
            });
            if extremes.due != was_due {
                due = self.first_due().map(|(due, _)| due);
            }
        }
    }

    /// The first report that would show a sentinel, and the position of its watch.
    fn first_due(&self) -> Option<(Tick, usize)> {
        self.extremes.iter().filter_map(|(&watch, found)| Some((found.due?, watch))).min()
    }

    /// If a value is a sentinel: the first report that would show it, and the error.
    pub fn sentinel(&self, schema: &Schema, is_live: bool) -> Option<(Tick, Error)> {
        if !schema.as_is.checks(Check::Sentinels) {
            return None;
        }
        let (due, position) = self.first_due()?;
        let extremes = &self.extremes[&position];
        let error = extremes.error((*watches(schema).get(position)?)?, schema);
        let can_skip = is_live && !extremes.is_hindsight;
        Some((due, if can_skip { error.because(ErrorKind::Data, SKIP_ADVICE) } else { error }))
    }

    /// Whether a value is doubted, or with `more_rows` to come may soon be. A checkpoint must not hold such a
    /// value: the rows that it has beaten are gone, and `--null` could not bring them back.
    pub fn is_unsettled(&self, more_rows: bool) -> bool {
        let is_open = |found: &Extremes| found.due.is_some() || more_rows && found.awaits_others();
        self.extremes.values().any(is_open)
    }

    /// Drops the doubts that a resumed job settles with `--as-is` or with new `--null` numbers. Returns one of the
    /// `nulls` that has been a field's best value, if any has.
    pub fn settle(&mut self, as_is: AsIs, nulls: &[f64]) -> Option<f64> {
        self.suspects.retain(|_, suspect| as_is.checks(suspect.check));
        self.extremes.retain(|_, _| as_is.checks(Check::Sentinels));
        let mut ranked = None;
        for extremes in self.extremes.values_mut() {
            for &null in nulls {
                if extremes.forget(null) {
                    ranked = Some(null);
                }
            }
        }
        ranked
    }
}

/// Adds the advice to use `--on-error skip` to the block's failure, but only if bad rows are rare among good ones.
fn offer_to_skip(block: &mut Evidence, rows_before: u64) {
    let Some((bad, rows)) = block.skippable else { return };
    let good = rows_before + rows - bad;
    if bad == 1 && good >= 2 || good >= GOOD_ROWS_PER_EXCEPTION * bad {
        block.failure =
            block.failure.take().map(|error| error.because(ErrorKind::Data, SKIP_ADVICE));
    }
}

/// Returns the rows of a block that are in the second pass of a repeated hour.
fn follow_local_times(
    block: &mut Evidence,
    passes: &mut Passes,
    warnings: &mut Vec<String>,
) -> Vec<(usize, Tick)> {
    let (mut second_pass, mut unclear) = (Vec::new(), None);
    for (row, local, place) in block.local_times.drain(..) {
        let time = passes.next(local, &mut unclear);
        if time != local.0 {
            second_pass.push((row, time));
        }
        let before = block.newest.as_ref().map(|newest| newest.time);
        if before < Some(time) {
            block.newest = Some(Newest::new(time, place, before));
        }
    }
    warnings.extend(unclear.map(unclear_pass));
    second_pass
}
