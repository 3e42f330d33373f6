//! The JSON that the page gets for a result. Keep it in step with the types in `page/state.js`.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::changes::{RecentChange, names, sentences};
use super::what_if::{self, WhatIf};
use crate::kernel::plan::Goal;
use crate::model::{Chance, Datum, GroupScore, Preview, Ranked, Row, SAMPLE_ROWS};
use crate::query::results::selected::Style;
use crate::sink::describe::Describer;
use crate::sink::merits::rated;
use crate::sink::plot::chart::{Chart, Point, clipped, key_name, name};
use crate::sink::plot::curve::Curves;
use crate::sink::settings::OutputSettings;

/// The most columns of the input that are sent, and the most characters of a cell.
const COLUMNS: usize = 60;
pub const CELL_LENGTH: usize = 1000;

/// This many of the largest keys have scales of their own.
const SCALED_KEYS: usize = 50;

#[derive(Serialize)]
struct PageData<'a> {
    #[serde(flatten)]
    rest: Value,
    #[serde(rename = "whatIf")]
    what_if: Option<WhatIf<'a>>,
    rows: Vec<PageRow<'a>>,
}

#[derive(Serialize)]
struct PageRow<'a> {
    id: Cow<'a, str>,
    name: String,
    /// The row number, as a string because a JavaScript number could round it.
    n: String,
    key: Option<usize>,
    layer: u32,
    /// For uncertain rows: the row's own `probability`, and its `chance` of being in the result, unless the result is
    /// of groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    probability: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chance: Option<Chance>,
    /// The row's position in the chart's order of importance. A page that cannot draw all rows drops the highest first.
    spare: usize,
    at: &'a [Option<f64>],
    /// For each preference, a number of which less is better. An infinity is the largest float.
    costs: Vec<Option<f64>>,
    values: Vec<Cow<'a, str>>,
    cells: Vec<String>,
}

/// The rows of a job that a page draws beside the result.
#[derive(Default)]
pub struct Others {
    /// Empty for a job whose rows can be replaced. Its previews have the rows instead.
    pub rows: Vec<Row>,
    /// Whether the job has read its whole input, and skipped no row.
    pub is_complete: bool,
    /// Whether `rows` has every live row, and not just a sample.
    pub has_all: bool,
}

/// Gives the drawn rows their merits, which `--select` may show. Does nothing if some rows are not drawn.
fn rate(result: &mut Preview, settings: &OutputSettings) {
    if settings.schema.selection.merits.is_empty() || result.total > result.drawn.len() as u64 {
        return;
    }
    let mut drawn = Vec::from_iter(&mut result.drawn);
    drawn.sort_by(|a, b| (a.row.key(), a.row.n()).cmp(&(b.row.key(), b.row.n())));
    for drawn in drawn.chunk_by_mut(|a, b| a.row.key() == b.row.key()) {
        let rows = Vec::from_iter(drawn.iter().map(|own| (&own.row, own.standing.layer)));
        // The job's own result fails in the same way, so the error can be ignored here.
        let copies = rated(&rows, settings).unwrap_or_default();
        drawn.iter_mut().zip(copies).for_each(|(own, copy)| own.row = copy);
    }
}

/// A message to the page: how far the job has come, and its [`page_data`] or null.
pub fn message(progress: &Value, scene: &str) -> String {
    format!(r#"{{"progress":{progress},"scene":{scene}}}"#)
}

pub fn page_data(
    mut result: Preview,
    others: &Others,
    recent: &[RecentChange],
    curves: &Curves,
    describer: &Describer,
) -> String {
    let settings = &describer.settings;
    rate(&mut result, settings);
    let has_all = others.is_complete && what_if::applies(&result, others.has_all, settings);
    let chart = Chart::new(
        &result,
        &others.rows,
        if has_all { usize::MAX } else { SAMPLE_ROWS },
        describer,
    );
    let query = &settings.schema.query;
    let mut points: Vec<_> = chart.points.iter().chain(&chart.others).enumerate().collect();
    points.sort_by_key(|(_, point)| (point.layer == 0, point.layer, point.row.n()));
    let what_if = has_all.then(|| {
        WhatIf::new(&Vec::from_iter(points.iter().map(|(_, point)| point.row)), describer)
    });
    let mut columns: Vec<String> = Vec::new();
    let mut rows = Vec::with_capacity(points.len());
    for (spare, Point { row, key, layer, chance, at }) in points {
        let details = describer.details(row);
        let mut costs = vec![None; query.preferences.len()];
        for (&preference, score) in query.layout.iter().zip(row.scores()) {
            let position = query.preferences[preference].position(score);
            costs[preference] = position.map(|position| position.clamp(f64::MIN, f64::MAX));
        }
        rows.push(PageRow {
            id: describer.id(row),
            name: name(row, &details, describer),
            n: row.n().to_string(),
            key: *key,
            layer: *layer,
            probability: settings.schema.is_uncertain().then_some(row.probability()),
            chance: *chance,
            spare,
            at,
            costs,
            values: row.values().take(query.operands.len()).map(|value| value.shown()).collect(),
            cells: cells(details, &mut columns),
        });
    }

    let group = |(members, score): &(Vec<Row>, Option<GroupScore>)| {
        let numbers: Vec<_> = members.iter().map(|row| row.n().to_string()).collect();
        let rows: Vec<_> = members.iter().collect();
        let aggregate = describer.aggregate(&rows, Style::Shown);
        json!({ "name": names(members, describer), "members": numbers, "key": key_name(members[0].key()), "score": score.and_then(GroupScore::dominated), "chance": score.and_then(GroupScore::chance), "aggregate": Vec::from_iter(aggregate.iter().map(Datum::text)) })
    };
    let counts = result.counts.iter().map(|(key, count)| (key_name(key), count));
    let dimensions = query.shape.dimensions().iter().map(|span| &query.layout[span.clone()]);
    let own_frames = if chart.keys.len() > 1 { chart.keys.len().min(SCALED_KEYS) } else { 0 };
    let rest = json!({
        "title": settings.title, "curve": settings.is_measure.then(|| curves.draw(describer)),
        "by": settings.schema.key_name(),
        "goal": match settings.goal {
            _ if describer.rows_have_chances() => "likely",
            _ if settings.has_near_rows => "near",
            Goal::Skyband { k: 1, .. } => "skyline",
            Goal::Skyband { .. } => "band",
            Goal::Layers { .. } => "layers",
            _ => "groups",
        },
        "entities": settings.schema.entities.is_some(),
        "fields": describer.field_names().collect::<Vec<_>>(),
        "columns": columns,
        "axes": chart.axes,
        "dimensions": dimensions.collect::<Vec<_>>(),
        "total": chart.total,
        "totalKeys": chart.total_keys,
        "keys": chart.keys,
        "frame": frame(&chart, None),
        "keyFrames": (0..own_frames).map(|key| frame(&chart, Some(key))).collect::<Vec<_>>(),
        "pick": settings.shortlist.pick,
        "weights": settings.shortlist.weights,
        "groups": result.groups.iter().map(group).collect::<Vec<_>>(),
        "counts": counts.collect::<Vec<_>>(),
        "changes": sentences(recent, describer),
    });
    // Writing to memory cannot fail.
    serde_json::to_string(&PageData { rest, what_if, rows }).unwrap_or_default()
}

/// A row's cells in the order of `columns`, which gains any that are new.
fn cells(details: Vec<(String, String)>, columns: &mut Vec<String>) -> Vec<String> {
    let mut cells = Vec::with_capacity(columns.len());
    for (name, text) in details {
        let column = columns.iter().position(|known| *known == name).unwrap_or(columns.len());
        if column < COLUMNS {
            if column == columns.len() {
                columns.push(name);
            }
            cells.resize(cells.len().max(column + 1), String::new());
            cells[column] =
                if text.len() > CELL_LENGTH { clipped(&text, CELL_LENGTH) } else { text };
        }
    }
    cells
}

/// The scales of all axes, as `[result alone, result and sample]`. Each of the two has `[linear, logarithmic]` for
/// every axis. With a `key`, only that key's points count.
fn frame(chart: &Chart, key: Option<usize>) -> Value {
    let scales = |others: &[Point]| {
        let points = chart.points.iter().chain(others);
        let points: Vec<_> = points.filter(|point| key.is_none() || point.key == key).collect();
        let both = |axis: usize| {
            let may_log = chart.axes[axis].can_be_logarithmic();
            let scale = |logarithmic| chart.scale(axis, &points, logarithmic);
            json!([scale(false), may_log.then(|| scale(true))])
        };
        (0..chart.axes.len()).map(both).collect::<Vec<_>>()
    };
    json!([scales(&[]), scales(&chart.others)])
}
