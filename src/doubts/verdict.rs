//! What can be decided about a block's rows only once those before it are known.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Rules};
use super::repeats::Recent;
use super::sentinels::Extremes;
use super::times::{Refusal, Standing, unclear_pass};
use super::unit_columns::FirstUnits;
use crate::model::{Error, ErrorKind, MINUTE, NEVER, Newest, Passes, Tick, watermark};
use crate::query::schema::Schema;
use crate::query::units::FirstUse;

const GOOD_ROWS_PER_EXCEPTION: u64 = 20;
const SKIP_ADVICE: &str = "to pass over such rows, use --on-error skip";

/// What the checks remember of all rows. Checkpoints store this by its names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    unit_columns: FirstUnits,
    /// By preference.
    extremes: BTreeMap<usize, Extremes>,
    /// By partition: its last tweets, and whether its first time lay in the future.
    recent: BTreeMap<usize, Recent>,
    forecasts: BTreeMap<usize, bool>,
}

/// Where a block stands among all rows.
pub struct Past<'a> {
    pub partition: usize,
    pub rows: u64,
    pub standing: Standing,
    pub units: &'a mut Vec<FirstUse>,
    /// Those of its split.
    pub passes: &'a mut Passes,
}

/// What is to be changed of a block's rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Verdict {
    /// The rows in the second pass of a repeated hour, with their times.
    pub second_pass: Vec<(usize, Tick)>,
    pub repeats: Vec<usize>,
    /// The rows to skip.
    pub refused: Vec<Refusal>,
}

impl Memory {
    /// Judges a block, and cuts it short if the job is to end within it.
    pub fn weigh(
        &mut self,
        block: &mut Evidence,
        mut past: Past,
        rules: Rules,
        warnings: &mut Vec<String>,
    ) -> Verdict {
        if let Some(error) = block.opening_fault.take().filter(|_| past.rows == 0) {
            block.rows += 1;
            block.end_at((0, None), error);
        }
        self.check_units(block, past.units, rules.schema);
        offer_to_skip(block, past.rows);
        let mut verdict = Verdict {
            second_pass: follow_local_times(block, past.passes, warnings),
            ..Verdict::default()
        };
        block.digests.truncate(block.rows as usize);
        if !block.digests.is_empty() {
            verdict.repeats =
                self.recent.entry(past.partition).or_default().repeats(&block.digests);
        }
        if let Some((first, now)) =
            past.standing.newest[0].or(block.first_time).zip(past.standing.now)
            && *self.forecasts.entry(past.partition).or_insert(first > now + MINUTE)
        {
            past.standing.now = None;
        }
        if let Some(mut times) = block.times.take() {
            let skips = rules.schema.skip_bad_rows;
            times.amend(block.rows, &verdict.second_pass, &verdict.repeats);
            (verdict.refused, block.newest) =
                times.judge((rules.times, rules.clock), past.standing, skips);
            if let Some(Refusal { row, error, .. }) = verdict.refused.pop_if(|_| !skips) {
                (block.rows, block.failure) =
                    (row as u64, Some(error.because(ErrorKind::Data, SKIP_ADVICE)));
            }
        }
        self.follow_extremes(block, &past, rules, &verdict.refused);
        verdict
    }

    fn check_units(&mut self, block: &mut Evidence, units: &mut Vec<FirstUse>, schema: &Schema) {
        let mut uses = std::mem::take(&mut block.first_uses).into_iter();
        let of_cells =
            uses.find_map(|(spot, first)| Some((spot, first.admit(units, schema.is_as_is).err()?)));
        let mut uses = std::mem::take(&mut block.unit_uses).into_iter();
        let of_columns = uses.find_map(|(spot, first)| {
            Some((spot, first.admit(&mut self.unit_columns, schema).err()?))
        });
        of_cells.into_iter().chain(of_columns).for_each(|(spot, error)| block.end_at(spot, error));
    }

    /// A sentinel may turn out to be none, until a report would show it.
    fn follow_extremes(
        &mut self,
        block: &mut Evidence,
        past: &Past,
        rules: Rules,
        refused: &[Refusal],
    ) {
        let (clock, Standing { newest, lateness, floor, .. }) = (rules.clock, past.standing);
        for step in std::mem::take(&mut block.steps) {
            let ([own, before], row) = (step.times, step.row);
            if row as u64 >= block.rows || refused.binary_search_by_key(&row, |bad| bad.row).is_ok()
            {
                continue;
            }
            // The first tick that has not been reported when the row comes.
            let open = match clock.timed {
                true => watermark(newest[1].max(before), lateness).max(floor),
                false => Tick::from(past.rows + row as u64 + 1),
            };
            if let Some((_, error)) = self.sentinel(rules.schema).filter(|(due, _)| *due < open) {
                return block.end_at((row, before), error);
            }
            let due = |is_best: bool| match own.filter(|_| is_best && clock.timed) {
                _ if !rules.is_feed => NEVER,
                own => clock.first_showing(own.map_or(open, |own| own.max(open))),
            };
            let sign = rules.schema.query.preferences[step.preference].sign();
            self.extremes.entry(step.preference).or_default().take(step, sign, due);
        }
    }

    /// If a preference's best value is a sentinel: the first report that would show it, and the error.
    pub fn sentinel(&self, schema: &Schema) -> Option<(Tick, Error)> {
        let found = self.extremes.iter().filter(|_| !schema.is_as_is);
        let (due, &preference) =
            found.filter_map(|(preference, found)| Some((found.due?, preference))).min()?;
        Some((due, self.extremes[&preference].error(preference, schema)))
    }
}

/// Offers to skip a bad row only if it is an exception among good ones.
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
