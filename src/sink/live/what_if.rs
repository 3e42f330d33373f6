//! What the page needs to find the front for other preferences by itself. Keep it in step with `page/whatif.js`.
//!
//! The page never parses a value. It gets each row's *rank* in each preference and in each numeric column, so it
//! compares exactly as the job would, also for times and for integers that a JavaScript number cannot hold.

use serde::Serialize;

use crate::kernel::plan::Goal;
use crate::model::{
    COMPUTED, Datum, Measure, Number, Preview, Ranked, Row, Score, Spelling, Type, Unit, Value,
};
use crate::query::expressions::expression::{Expr, Operand};
use crate::query::expressions::function::Function;
use crate::query::results::selected::Selected;
use crate::query::scoring::preference::{Missing, Preference};
use crate::sink::describe::Describer;
use crate::sink::plot::axis::Axis;
use crate::sink::plot::scale::Scale;
use crate::sink::settings::{OutputSettings, Rerun};

/// The most columns that can be added as preferences.
const MOST_COLUMNS: usize = 40;

#[derive(Serialize)]
pub struct WhatIf<'a> {
    command: &'a Rerun,
    preferences: Vec<OwnPreference<'a>>,
    columns: Vec<NumericColumn>,
}

#[derive(Serialize)]
struct OwnPreference<'a> {
    /// The expression, and the words after it.
    texts: &'a [String; 2],
    /// Whether it is a bare `min` or `max`.
    reversible: bool,
    ranks: Ranks,
}

#[derive(Serialize)]
struct NumericColumn {
    axis: Axis,
    /// The column as it is typed in a query.
    term: String,
    at: Vec<Option<f64>>,
    ranks: Ranks,
    /// The linear scale, and the logarithmic one if there is one.
    scales: (Scale, Option<Scale>),
}

/// For each row of the page: how many distinct values are lower than its own. `None` for a missing value.
type Ranks = Vec<Option<u32>>;

/// A value that can be ranked, or a missing one, with its unit.
type Cell = (Value<'static>, Unit);

/// Whether a job that has read all its input can answer "what if". `has_all` says whether the writer's sample has all
/// rows.
pub fn applies(result: &Preview, has_all: bool, settings: &OutputSettings) -> bool {
    let schema = &settings.schema;
    let has_all = match schema.entities.is_some() || schema.latest_by.is_some() {
        // An entity that `--missing skip` leaves out is not counted as skipped.
        true => {
            result.sample.len() as u64 == result.live
                && (schema.entities.is_none() || schema.missing == Missing::Worst)
        }
        false => has_all,
    };
    let is_skyline = settings.goal == Goal::SKYLINE
        && !settings.is_measure
        && !settings.has_near_rows
        && !schema.is_uncertain();
    let is_one_result = !settings.has_queries
        && !settings.has_tumbling_windows
        && schema.has_each() == (false, false);
    has_all && is_skyline && is_one_result && schema.query.shape.is_plain() && result.total > 0
}

fn ranks(scores: Vec<Option<Score>>) -> Ranks {
    let mut distinct = Vec::from_iter(scores.iter().flatten().copied());
    distinct.sort_unstable();
    distinct.dedup();
    scores.into_iter().map(|score| Some(distinct.binary_search(&score?).ok()? as u32)).collect()
}

/// Reads a value as a preference would. `None` if it is neither missing nor a value that can be ranked.
fn cell(value: Value, spelling: &Spelling) -> Option<Cell> {
    let column = spelling.column_of(1, COMPUTED, Type::Number, |_| value);
    Some((column.get(0).ok()?.without_text(), column.unit(0).cloned().unwrap_or_default()))
}

/// As [`cell`], for one of a row's details, which may have its type already.
fn detail_cell(detail: &Datum, spelling: &Spelling) -> Option<Cell> {
    let value = match *detail {
        Datum::Boolean(truth) => Value::Boolean(truth),
        Datum::Integer(whole) => Value::Number(Number::whole(whole)),
        Datum::Float(float) => Value::Number(float.into()).rounded(),
        Datum::Time(tick) => Value::Time(tick),
        _ => return cell(Value::Text(detail.text().as_bytes()), spelling),
    };
    cell(value, spelling)
}

/// A field's name as it is typed in a query. It is in quotes unless it can only mean that field.
fn term(name: &str, lets: &[String]) -> String {
    let is_word = name.starts_with(char::is_alphabetic)
        && name.chars().all(|next| next.is_alphanumeric() || next == '_');
    if is_word && !lets.iter().any(|taken| taken == name) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

/// A column that the page shows. `cells` is `None` unless each of its values can be ranked.
struct Candidate {
    name: String,
    term: String,
    cells: Option<Vec<Cell>>,
}

fn selected_items(rows: &[&Row], describer: &Describer) -> Vec<Candidate> {
    let (schema, lets) = (describer.schema(), &describer.settings.rerun.lets);
    let is_merit = |expr: &Expr| matches!(expr, Expr::Call(Function::Merit(_), _));
    let is_offered = |(item, _): &(&Operand, &String)| {
        !item.expr.has(&is_merit) && !schema.query.operands.contains(item)
    };
    let candidate = |(item, source): (&Operand, &String)| {
        let read = |(value, row): (Selected, &&Row)| match value {
            Selected::Value(value, None) => Some((value, Unit::default())),
            Selected::Value(_, Some(text)) | Selected::Labelled(_, text) => {
                cell(Value::Text(text.as_bytes()), &describer.spelling(row))
            }
            Selected::Text(_) => None,
        };
        let term = match item.expr {
            Expr::Field(field) | Expr::Either(field, _)
                if schema.entities.is_none()
                    && describer
                        .format(rows[0].layout())
                        .has_column(&schema.fields[field].name) =>
            {
                term(&schema.fields[field].name, lets)
            }
            _ => source.clone(),
        };
        // The `--per` value is selected under its own name, and is no aggregate.
        let is_entity =
            schema.per().is_some_and(|per| per.operand.name == source.trim_matches('"'));
        let cells = describer.values(item, rows).into_iter().zip(rows).map(read).collect();
        Candidate { name: item.name.clone(), term, cells: if is_entity { None } else { cells } }
    };
    schema
        .selection
        .items
        .iter()
        .zip(&schema.selection.sources)
        .filter(is_offered)
        .map(candidate)
        .collect()
}

fn fields(rows: &[&Row], describer: &Describer) -> Vec<Candidate> {
    let (schema, mut candidates) = (describer.schema(), Vec::<Candidate>::new());
    let has_entities = schema.entities.is_some();
    for (position, row) in rows.iter().enumerate() {
        let format = describer.format(row.layout());
        let spelling = if has_entities { Spelling::default() } else { describer.spelling(row) };
        // The first field of an entity is its id.
        for (name, value) in describer.typed_details(row).into_iter().skip(has_entities.into()) {
            let name = name.into_owned();
            let at =
                candidates.iter().position(|known| known.name == name).unwrap_or(candidates.len());
            if at == candidates.len() {
                let is_ranked = describer.field_names().any(|own| own.eq_ignore_ascii_case(&name));
                let can_be_named = has_entities
                    || !format.is_posts()
                        && (format.columns().is_none() || format.has_column(&name));
                let term = if has_entities {
                    name.clone()
                } else {
                    term(&name, &describer.settings.rerun.lets)
                };
                let cells = (can_be_named && !is_ranked && at < 4 * MOST_COLUMNS)
                    .then(|| vec![(Value::Missing, Unit::default()); rows.len()]);
                candidates.push(Candidate { name, term, cells });
            }
            if let Some(cells) = &mut candidates[at].cells {
                match detail_cell(&value, &spelling) {
                    Some(cell) => cells[position] = cell,
                    None => candidates[at].cells = None,
                }
            }
        }
        candidates.truncate(4 * MOST_COLUMNS);
    }
    candidates
}

impl NumericColumn {
    /// `None` if the job would refuse the column as a preference, or if all its values are equal.
    fn new(
        Candidate { name, term, cells }: Candidate,
        describer: &Describer,
    ) -> Option<NumericColumn> {
        let cells = cells?;
        let filled = Vec::from_iter(cells.iter().filter(|(value, _)| value.number().is_some()));
        let is_time = |value: &Value| matches!(value, Value::Time(_));
        let (time, unit) = (
            is_time(&filled.first()?.0),
            filled.iter().map(|(_, unit)| unit).find(|unit| !unit.is_bare()),
        );
        let unit = unit.cloned().unwrap_or_default();
        let is_alike =
            filled.iter().all(|(value, own)| is_time(value) == time && own.goes_with(&unit));
        let ranks =
            ranks(cells.iter().map(|(value, _)| value.number().map(Score::lowest)).collect());
        let may_lack = describer.schema().missing == Missing::Worst;
        if !is_alike || !ranks.contains(&Some(1)) || filled.len() < cells.len() && !may_lack {
            return None;
        }
        let at = Vec::from_iter(
            cells.iter().map(|(value, _)| value.float().filter(|at| at.abs() < 1e300)),
        );
        let is_binary = unit.measure == Measure::Bytes
            && at.iter().flatten().all(|at| at % 1024.0 == 0.0 && at % 1000.0 != 0.0);
        let axis = Axis { name, unit, is_binary, ..Axis::plain(time, describer) }.fitted(&at);
        let values = Vec::from_iter(at.iter().flatten().copied());
        let scales = (
            Scale::new(&axis, &values, false),
            axis.can_be_logarithmic().then(|| Scale::new(&axis, &values, true)),
        );
        Some(NumericColumn { axis, term, at, ranks, scales })
    }
}

impl<'a> WhatIf<'a> {
    /// `rows` are all rows of the job, in the order of the page.
    pub fn new(rows: &[&Row], describer: &'a Describer) -> WhatIf<'a> {
        let query = &describer.schema().query;
        let own = |(at, texts)| {
            let preference: &Preference = &query.preferences[at];
            let score = |row: &&Row| {
                Some(row.vector().get(at)).filter(|&score| preference.position(score).is_some())
            };
            OwnPreference {
                texts,
                reversible: preference.is_plain(),
                ranks: ranks(rows.iter().map(score).collect()),
            }
        };
        let candidates = if describer.selects() {
            selected_items(rows, describer)
        } else {
            fields(rows, describer)
        };
        let columns =
            candidates.into_iter().filter_map(|candidate| NumericColumn::new(candidate, describer));
        WhatIf {
            command: &describer.settings.rerun,
            preferences: query.texts.iter().enumerate().map(own).collect(),
            columns: columns.take(MOST_COLUMNS).collect(),
        }
    }
}
