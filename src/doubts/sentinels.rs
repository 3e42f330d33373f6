//! A best value that stands for "no reading", as -9999 often does.

use serde::{Deserialize, Serialize};

use crate::kernel::accumulator::Reduction;
use crate::model::{Column, Error, RowStatus, Tick, Value, Values, quoted};
use crate::query::expression::Expr;
use crate::query::schema::Schema;
use crate::query::scored::ScoredBatch;

/// A doubtful value is a sentinel once it has come so often, among so many others.
const REPEATS: u8 = 3;
const OTHERS: usize = 3;

/// Whether loggers write `value` for a missing one, and hardly anything else has it. A price may
/// be 999 or 999.99.
fn is_nines(value: f64) -> bool {
    if value.abs() < 999.0 || value == 999.0 || value.abs() % 100.0 < 99.0 {
        return false;
    }
    let text = value.abs().to_string();
    let decimals = text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    text.bytes().all(|byte| b"9.".contains(&byte)) && (decimals < 2 || value < 0.0)
}

/// Whether it is one that is real often enough.
fn is_doubtful(value: f64) -> bool {
    value < -98.0 && value.fract() == 0.0
        || value >= 1e20
        || [32767.0, 65535.0, 2_147_483_647.0].contains(&value)
}

/// The ends of a preference's values, signed so that lower is better. Checkpoints store this by its
/// names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extremes {
    /// The best few, each with how often it has come.
    best: Vec<(f64, u8)>,
    worst: f64,
    /// Where the best stands, if that could be a sentinel.
    place: Option<String>,
    /// While it is one: the first report that would show it.
    pub due: Option<Tick>,
}

/// A value that changes the extremes of its block, as only such a one can change those of all rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub row: usize,
    pub preference: usize,
    /// The time of its row, and the newest in its block before that.
    pub times: [Option<Tick>; 2],
    cost: f64,
    place: Option<String>,
}

impl Extremes {
    /// Returns how often the value has now come, if that changes anything.
    fn add(&mut self, cost: f64, sign: f64) -> Option<u8> {
        let is_worst = self.best.is_empty() || cost > self.worst;
        self.worst = if is_worst { cost } else { self.worst };
        let at = self.best.partition_point(|&(known, _)| known < cost);
        match self.best.get_mut(at) {
            Some((known, count)) if *known == cost => {
                (*count < REPEATS && is_doubtful(sign * cost)).then(|| *count += 1).map(|()| *count)
            }
            _ if at > OTHERS => is_worst.then_some(1),
            _ => {
                self.best.insert(at, (cost, 1));
                self.best.truncate(OTHERS + 1);
                Some(1)
            }
        }
    }

    /// Whether the best value is a sentinel, and farther from the others than they are spread.
    fn has_sentinel(&self, sign: f64) -> bool {
        let Some((&(best, count), others)) = self.best.split_first() else { return false };
        let is_one = is_nines(sign * best) || count >= REPEATS && others.len() >= OTHERS;
        // Another sentinel must not hide it.
        let next = others.iter().find(|(cost, _)| !is_nines(sign * cost));
        is_one && next.is_some_and(|(next, _)| next - best > self.worst - next)
    }

    /// Takes in a step. `due` gives the first report that would show it, given whether it is the best.
    pub fn take(&mut self, step: Step, sign: f64, due: impl FnOnce(bool) -> Tick) {
        let is_news = self.add(step.cost, sign).is_some();
        let is_best = self.best[0].0 == step.cost;
        if is_best && is_news && self.best[0].1 == 1 {
            self.place = step.place;
        }
        self.due = self.has_sentinel(sign).then(|| self.due.unwrap_or_else(|| due(is_best)));
    }

    /// The error for the sentinel of this preference.
    pub fn error(&self, preference: usize, schema: &Schema) -> Error {
        let sign = schema.query.preferences[preference].sign();
        let field =
            watched_field(preference, schema).map_or("", |(field, _)| &schema.fields[field].name);
        let mut text = Vec::new();
        Value::Number((sign * self.best[0].0).into()).write(&mut text);
        let value = String::from_utf8_lossy(&text);
        let error = Error::data(format!(
            "field {}: {value} would be the best value, and lies far from all others; if it stands for a missing value, pass --null={value}, and if it is real, --as-is",
            quoted(field)
        ));
        self.place.iter().fold(error, Error::in_input)
    }
}

/// The field whose best value a preference wants, and the aggregate through which it does.
fn watched_field(preference: usize, schema: &Schema) -> Option<(usize, Option<usize>)> {
    let preference = Some(&schema.query.preferences[preference]).filter(|it| it.is_unbounded())?;
    let Expr::Field(field) = schema.query.operands[preference.operand].expr else { return None };
    let Some(entities) = &schema.entities else { return Some((field, None)) };
    let aggregate = &entities.aggregates[field];
    let opposite = if preference.prefers_higher() { Reduction::Min } else { Reduction::Max };
    match aggregate.argument.expr {
        _ if aggregate.reduction.counts() || aggregate.reduction == opposite => None,
        Expr::Field(argument) => Some((argument, Some(field))),
        _ => None,
    }
}

/// The steps of a block, in input order. Unless `each_counts`, only those that last to its end.
pub fn steps(schema: &Schema, scored: &ScoredBatch, each_counts: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    for (position, preference) in schema.query.preferences.iter().enumerate() {
        let values = watched_field(position, schema).and_then(|(_, aggregate)| match aggregate {
            Some(aggregate) => scored.arguments(aggregate),
            None => {
                scored.field_values.iter().find(|(of, _)| *of == position).map(|(_, values)| values)
            }
        });
        let Some(values) = values else { continue };
        let (sign, (extremes, mut found)) =
            (preference.sign(), scan(values, &scored.statuses, preference.sign()));
        found.retain(|&(_, cost)| {
            each_counts || cost == extremes.worst || extremes.best.iter().any(|best| best.0 == cost)
        });
        steps.extend(found.into_iter().map(|(row, cost)| {
            let is_suspect = is_nines(sign * cost) || is_doubtful(sign * cost);
            let place = is_suspect.then(|| scored.batch.cells.place(row).to_string());
            Step { row, preference: position, times: [None; 2], cost, place }
        }));
    }
    steps.sort_by_key(|step| step.row);
    steps
}

/// The extremes of a column, and the rows that made them.
fn scan(values: &Column, statuses: &[RowStatus], sign: f64) -> (Extremes, Vec<(usize, f64)>) {
    const RUN: usize = 32;
    let (mut extremes, mut found) = (Extremes::default(), Vec::new());
    for start in (0..statuses.len()).step_by(RUN) {
        let rows = start..statuses.len().min(start + RUN);
        // Nearly all runs of rows hold nothing new, which vectors can tell.
        let bound = extremes.best.get(OTHERS).map_or(f64::INFINITY, |&(bound, _)| bound);
        let is_settled =
            |&&(cost, count): &&(f64, u8)| count >= REPEATS || !is_doubtful(sign * cost);
        let known: [f64; OTHERS] = std::array::from_fn(|at| {
            extremes.best.get(at).filter(is_settled).map_or(f64::NAN, |&(cost, _)| cost)
        });
        let is_old = |cost: f64| {
            known.iter().fold((cost >= bound) & (cost <= extremes.worst), |is_old, &known| {
                is_old | (cost == known)
            })
        };
        let are_old = match &values.values {
            Values::Floats(all) => {
                all[rows.clone()].iter().fold(true, |all, value| all & is_old(sign * value))
            }
            Values::Integers(all) => {
                all[rows.clone()].iter().all(|&value| is_old(sign * value as f64))
            }
            _ => false,
        };
        if are_old {
            continue;
        }
        for row in rows.filter(|&row| statuses[row] == RowStatus::Ranked) {
            if let Ok(value @ (Value::Number(_) | Value::Decimal(_))) = values.get(row)
                && let Some(cost) =
                    value.float().map(|value| sign * value).filter(|cost| cost.is_finite())
                && extremes.add(cost, sign).is_some()
            {
                found.push((row, cost));
            }
        }
    }
    (extremes, found)
}
