//! Sentinels: numbers such as -9999 that stand for "no reading".
//!
//! A value is doubted if it looks like a sentinel, is out of scale among its field's other values, and would affect
//! the answer. In `30, 31, -9999`, the -9999 is doubted. In `9999, 14500`, the 9999 is taken for a price.
//!
//! Each [`Watch`] follows the low or the high end of one field. The code works with costs: a cost is the value,
//! negated at the high end, so the most extreme ("best") value always has the lowest cost. A worker sends the
//! sequencer only the [`Step`]s of a block, which are the few values that can change what is known about that end.
//!
//! Only the best value at each end is ever doubted. A sentinel in the middle of a field's range goes unnoticed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::kernel::accumulator::Reduction;
use crate::model::{Column, Error, RowStatus, Tick, Value, Values, quoted};
use crate::query::expressions::expression::Expr;
use crate::query::schema::Schema;
use crate::query::scoring::scored::ScoredBatch;

/// A whole number below -98 looks like a sentinel once it has come this often.
const REPEATS: u8 = 3;
/// A candidate that is not a run of nines, such as -1, is often real. It is doubted only once the field has had this
/// many other values.
const MANY: usize = 20;
/// A field's median magnitude is estimated from this many of its first values.
const SAMPLE: usize = 64;
/// A value with the same sign as the others is out of scale only at this many times their median magnitude.
const SCALE: f64 = 5.0;
/// How many of the best values are remembered. One is not enough, because the runners-up may be sentinels too.
const BEST: usize = 4;

/// Whether `value` is a run of nines that loggers write, such as -999 or 9999.9. Excludes 999 and 999.99, which are
/// common prices.
#[inline]
fn is_nines(value: f64) -> bool {
    let is_all_nines = || {
        let text = value.abs().to_string();
        let decimals = text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        text.bytes().all(|byte| b"9.".contains(&byte)) && (decimals < 2 || value < 0.0)
    };
    value.abs() as i64 % 1000 == 999 && value != 999.0 && is_all_nines()
}

/// Whether `value` is a well-known sentinel. These never count among a field's other values, so that one
/// cannot hide another.
#[inline]
fn is_marker(value: f64) -> bool {
    [-1.0, -99.0, -99.9, -127.0, -32768.0, 32767.0, 65535.0, 2_147_483_647.0].contains(&value)
        || value >= 1e20
        || is_nines(value)
}

/// Whether `value` looks like a sentinel if it repeats, as -200 does.
fn is_low_whole(value: f64) -> bool {
    value < -98.0 && value.fract() == 0.0
}

fn is_doubtful(value: f64) -> bool {
    is_marker(value) || is_low_whole(value)
}

/// One end of one field, at which a sentinel would affect the answer.
#[derive(Clone, Copy, PartialEq)]
pub struct Watch {
    field: usize,
    /// 1 for the low end and -1 for the high end. A value times this is its cost.
    sign: f64,
    /// The position of the computed preference that reads the field, if any. A sentinel then matters only in the row
    /// with that preference's best value.
    computed: Option<usize>,
}

/// The ends of fields that a job watches. Checkpoints identify a watch by its position in this list, so each
/// preference has an entry, which is `None` if it needs no watch. The watches of computed values and aggregates
/// follow.
pub fn watches(schema: &Schema) -> Vec<Option<Watch>> {
    let (query, entities) = (&schema.query, schema.entities.as_ref());
    let (mut own, mut others) = (Vec::new(), Vec::new());
    let mut watch_both_ends = |expr: &Expr, computed| {
        for field in expr.terms() {
            others.extend([1.0, -1.0].map(|sign| Some(Watch { field, sign, computed })));
        }
    };
    let is_summed = |reduction: Reduction, is_numeric: bool| is_numeric && !reduction.counts();
    for (position, preference) in query.preferences.iter().enumerate() {
        let expr = match (&query.operands[preference.operand].expr, entities) {
            _ if !preference.is_unbounded() => None,
            (&Expr::Field(at), Some(entities)) => Some(&entities.aggregates[at])
                .filter(|aggregate| is_summed(aggregate.reduction, aggregate.is_numeric))
                .map(|aggregate| &aggregate.argument.expr),
            (_, Some(_)) => None,
            (expr, None) => Some(expr),
        };
        own.push(match expr {
            Some(&Expr::Field(field)) => {
                Some(Watch { field, sign: preference.sign(), computed: None })
            }
            Some(expr) if entities.is_none() => {
                watch_both_ends(expr, Some(position));
                None
            }
            _ => None,
        });
    }
    for aggregate in entities.into_iter().flat_map(|entities| &entities.aggregates) {
        if is_summed(aggregate.reduction, aggregate.is_numeric) {
            watch_both_ends(&aggregate.argument.expr, None);
        }
    }
    for watch in others {
        if !own.contains(&watch) {
            own.push(watch);
        }
    }
    own
}

/// What is known about the end that one watch follows. All values are costs. Checkpoints store the field names, so
/// do not rename them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extremes {
    /// The lowest `BEST` distinct costs, ascending, each with a count. Only low whole numbers are counted beyond 1,
    /// and only up to `REPEATS`.
    best: Vec<(f64, u8)>,
    /// The highest cost whose value is not a well-known sentinel (`is_marker`).
    worst: Option<f64>,
    /// The first `SAMPLE` costs whose values are not well-known sentinels. They give the median magnitude.
    first: Vec<f64>,
    /// For a computed preference: its lowest cost, and the cost of the field in that row.
    leader: Option<(f64, f64)>,
    /// The place of the best value in the input, if that value looks like a sentinel.
    place: Option<String>,
    /// While the best value is doubted: the first report that would show it.
    pub due: Option<Tick>,
    /// Whether only later rows showed the best value to be out of scale. By then its row could no longer be skipped.
    pub is_hindsight: bool,
}

/// A value that changes the `Extremes` which its worker has seen. No other value can change those of the whole
/// input. If each row beats the one before, every value is a step, so keep this struct small.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub row: u32,
    pub watch: u32,
    cost: f64,
    /// The cost of the watch's computed preference in this row.
    computed: Option<f64>,
    /// The row's place in the input. Set only if the value looks like a sentinel.
    place: Option<Box<str>>,
}

impl Step {
    pub fn is_doubtful(&self) -> bool {
        self.place.is_some()
    }
}

impl Extremes {
    /// Records one cost. Returns whether anything changed, and whether the cost was added to the sample in `first`.
    #[inline]
    fn add(&mut self, cost: f64, computed: Option<f64>, sign: f64) -> (bool, bool) {
        let value = sign * cost;
        let copies = || self.first.iter().filter(|&&known| known == cost).count();
        let is_sampled = self.first.len() < SAMPLE
            && !is_marker(value)
            && !(is_low_whole(value) && copies() >= REPEATS.into());
        if is_sampled {
            self.first.push(cost);
        }
        let is_worst = self.worst.is_none_or(|worst| cost > worst) && !is_marker(value);
        if is_worst {
            self.worst = Some(cost);
        }
        let leads = computed.filter(|&own| self.leader.is_none_or(|(lowest, _)| own < lowest));
        if let Some(own) = leads {
            self.leader = Some((own, cost));
        }
        if let [first, second, third, _] = self.best[..]
            && cost < first.0
        {
            self.best.copy_from_slice(&[(cost, 1), first, second, third]);
            return (true, is_sampled);
        }
        let at = self.best.partition_point(|&(known, _)| known < cost);
        let is_among_best = match self.best.get_mut(at) {
            Some((known, count)) if *known == cost => {
                let is_counted = *count < REPEATS && is_low_whole(value);
                *count += u8::from(is_counted);
                is_counted
            }
            _ => {
                self.best.insert(at, (cost, 1));
                self.best.truncate(BEST);
                at < BEST
            }
        };
        (is_sampled || is_worst || leads.is_some() || is_among_best, is_sampled)
    }

    /// Whether the best value looks like a sentinel, is out of scale, and affects the answer.
    fn has_sentinel(&self, sign: f64) -> bool {
        let Some((&(best, count), rest)) = self.best.split_first() else { return false };
        let value = sign * best;
        if !(is_marker(value) || is_low_whole(value) && count >= REPEATS)
            || self.leader.is_some_and(|(_, cost)| cost != best)
        {
            return false;
        }
        let next = rest.iter().map(|&(cost, _)| cost).find(|&cost| !is_marker(sign * cost));
        let Some((next, worst)) = next.zip(self.worst) else { return false };
        let mut sizes =
            Vec::from_iter(self.first.iter().filter(|&&cost| cost != best).map(|cost| cost.abs()));
        if !is_nines(value) && (sizes.len() < MANY || next == worst) {
            return false;
        }
        sizes.sort_unstable_by(f64::total_cmp);
        let median = match sizes.len() {
            0 => next.abs(),
            length => sizes[(length - 1) / 2].midpoint(sizes[length / 2]),
        };
        next - best > worst - next && (best < 0.0 && next >= 0.0 || best.abs() >= SCALE * median)
    }

    /// Records a step. If the best value now becomes doubted, calls `due` for the first report that would show it.
    /// The argument of `due` says whether this step's own value is the doubted one.
    pub fn take(&mut self, step: &Step, watch: Watch, due: impl FnOnce(bool) -> Tick) {
        if self.best.first().is_none_or(|&(best, _)| step.cost < best) {
            self.place = step.place.as_deref().map(String::from);
        }
        self.add(step.cost, step.computed, watch.sign);
        if !self.has_sentinel(watch.sign) {
            self.due = None;
        } else if self.due.is_none() {
            self.is_hindsight = self.best[0].0 != step.cost;
            self.due = Some(due(!self.is_hindsight));
        }
    }

    /// The error for a step whose own value would be doubted if the step were recorded. Records nothing.
    pub fn refusal(&self, step: &Step, watch: Watch, schema: &Schema) -> Option<Error> {
        let mut trial = Extremes { place: step.place.as_deref().map(String::from), ..self.clone() };
        trial.add(step.cost, step.computed, watch.sign);
        (trial.best[0].0 == step.cost && trial.has_sentinel(watch.sign))
            .then(|| trial.error(watch, schema))
    }

    /// Whether the best value looks like a sentinel, and too few others have come to judge it.
    pub fn awaits_others(&self) -> bool {
        self.place.is_some() && self.first.len() < MANY
    }

    /// Forgets a number that `--null` now makes missing, with either sign. Returns whether it was the best value.
    pub fn forget(&mut self, null: f64) -> bool {
        let was_best = self.best.first().is_some_and(|(cost, _)| cost.abs() == null.abs());
        self.best.retain(|(cost, _)| cost.abs() != null.abs());
        self.first.retain(|cost| cost.abs() != null.abs());
        if was_best {
            (self.place, self.due, self.leader) = (None, None, None);
        }
        was_best
    }

    /// The error that reports the best value as a sentinel. Panics if no value has been recorded.
    pub fn error(&self, watch: Watch, schema: &Schema) -> Error {
        let mut text = Vec::new();
        Value::Number((watch.sign * self.best[0].0).into()).write(&mut text);
        let value = String::from_utf8_lossy(&text);
        let effect = match (&schema.entities, watch.computed) {
            (Some(_), _) => "go into an aggregate",
            (None, Some(_)) => "give the best computed value",
            (None, None) => "be the best value",
        };
        let error = Error::data(format!(
            "field {}: {value} would {effect}, and lies far from all other values; if it stands for a missing value, pass --null={value}, and if it is real, --as-is=sentinels",
            quoted(&schema.fields[watch.field].name)
        ));
        match &self.place {
            Some(place) => error.in_input(place),
            None => error,
        }
    }
}

/// The extremes that one worker has seen, for each watch. A value that changes none of them need not be sent.
#[derive(Default)]
pub struct Known(Vec<(Option<Watch>, Extremes)>);

/// Which of a block's steps the sequencer needs.
#[derive(Clone, Copy)]
pub struct Wanted {
    /// Whether a report may fall anywhere in the block, so that every step counts. Otherwise only the steps that
    /// still matter at the block's end are kept.
    pub each_counts: bool,
    /// Whether rows may still be skipped. Every value that looks like a sentinel is then a step and stays out of
    /// `Known`, so that a row which is skipped later cannot hide another sentinel.
    pub may_be_skipped: bool,
}

/// The columns that one watch reads in a block.
struct Watched<'a> {
    position: usize,
    costs: Costs<'a>,
    computed: Option<Costs<'a>>,
}

/// The steps of a block, in input order.
pub fn steps(
    schema: &Schema,
    scored: &ScoredBatch,
    wanted: Wanted,
    known: &mut Known,
) -> Vec<Step> {
    if known.0.is_empty() {
        known.0.extend(watches(schema).into_iter().map(|watch| (watch, Extremes::default())));
    }
    let columns = |(position, (watch, _)): (usize, &(Option<Watch>, _))| {
        let Watch { field, sign, computed } = (*watch)?;
        let computed = computed.and_then(|preference| {
            Some((scored.values_of(preference)?, schema.query.preferences[preference].sign()))
        });
        Some(Watched { position, costs: (scored.numbers_of(field)?, sign), computed })
    };
    let watched = Vec::from_iter(known.0.iter().enumerate().filter_map(columns));
    // `must_stay` says for each step whether it is needed even if a later value outdoes it.
    let (mut steps, mut must_stay, mut moved) = (Vec::new(), Vec::new(), Vec::new());
    for start in (0..scored.len()).step_by(RUN) {
        let rows = start..scored.len().min(start + RUN);
        moved.clear();
        moved.extend(watched.iter().filter(|own| {
            let extremes = &known.0[own.position].1;
            !extremes.knows_all(own.costs, own.computed, rows.clone(), wanted.may_be_skipped)
        }));
        if moved.is_empty() {
            continue;
        }
        for row in rows.filter(|&row| scored.statuses[row] == RowStatus::Ranked) {
            for &&Watched { position, costs, computed } in &moved {
                let Some(cost) = cost_of(costs, row) else { continue };
                let computed = computed.map(|costs| cost_of(costs, row).unwrap_or(f64::INFINITY));
                let is_doubtful = is_doubtful(costs.1 * cost);
                let (is_step, is_needed) = match wanted.may_be_skipped && is_doubtful {
                    true => (true, true),
                    false => known.0[position].1.add(cost, computed, costs.1),
                };
                if is_step {
                    let place =
                        is_doubtful.then(|| scored.batch.cells.place(row).to_string().into());
                    steps.push(Step {
                        row: row as u32,
                        watch: position as u32,
                        cost,
                        computed,
                        place,
                    });
                    must_stay.push(is_needed);
                }
            }
        }
    }
    if !wanted.each_counts {
        let mut must_stay = must_stay.into_iter();
        steps.retain(|step| {
            must_stay.next() == Some(true) || known.0[step.watch as usize].1.remembers(step)
        });
    }
    steps
}

/// Rows are tested this many at a time, so that `knows_all` can skip a whole run.
const RUN: usize = 32;

/// A column, and the sign that makes costs of its values.
type Costs<'a> = (&'a Column, f64);

#[inline]
fn cost_of((values, sign): Costs, row: usize) -> Option<f64> {
    let Ok(value @ (Value::Number(_) | Value::Decimal(_))) = values.get(row) else { return None };
    Some(sign * value.float()?).filter(|cost| cost.is_finite())
}

/// Whether `holds` is true for the cost of each of the `rows`. Always false for a column that is not a plain array
/// of numbers, so that the caller checks it row by row.
#[inline(always)]
fn are_all((values, sign): Costs, rows: Range<usize>, holds: impl Fn(f64) -> bool) -> bool {
    match &values.values {
        Values::Floats(all) | Values::Decimals(all, ..) => {
            all[rows].iter().fold(true, |all, value| all & holds(sign * value))
        }
        Values::Integers(all) => all[rows].iter().all(|&value| holds(sign * value as f64)),
        _ => false,
    }
}

impl Extremes {
    /// Whether the value of `step` is still among the best, the worst or the leader.
    fn remembers(&self, step: &Step) -> bool {
        self.worst == Some(step.cost)
            || self.leader.is_some_and(|(lowest, _)| step.computed == Some(lowest))
            || self.best.iter().any(|best| best.0 == step.cost)
    }

    /// Whether none of the `rows` can change these extremes. This is the fast path, and nearly all runs take it.
    fn knows_all(
        &self,
        costs: Costs,
        computed: Option<Costs>,
        rows: Range<usize>,
        may_be_skipped: bool,
    ) -> bool {
        if self.first.len() != SAMPLE {
            return false;
        }
        let Some(worst) = self.worst else { return false };
        let bound = self.best.get(BEST - 1).map_or(f64::INFINITY, |&(bound, _)| bound);
        let is_settled = |&&(cost, count): &&(f64, u8)| {
            !may_be_skipped && count >= REPEATS || !is_low_whole(costs.1 * cost)
        };
        let known: [f64; BEST - 1] = std::array::from_fn(|at| {
            self.best.get(at).filter(is_settled).map_or(f64::NAN, |&(cost, _)| cost)
        });
        let is_old = |cost: f64| {
            let is_between = (cost >= bound) & (cost <= worst);
            known.iter().fold(is_between, |is_old, &known| is_old | (cost == known))
        };
        let lowest = self.leader.map_or(f64::INFINITY, |(lowest, _)| lowest);
        are_all(costs, rows.clone(), is_old)
            && computed.is_none_or(|computed| are_all(computed, rows, |cost| cost >= lowest))
    }
}
