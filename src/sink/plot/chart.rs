//! What a picture or a page shows of a result.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::axis::Axis;
use super::scale::Scale;
use crate::model::{Chance, Preview, Ranked, Row, display, each_key, parse_number};
use crate::sink::describe::Describer;

/// A result in the user's own units, with one axis for each preference.
pub struct Chart<'a> {
    pub axes: Vec<Axis>,
    /// Whether rows are certain and the preferences equally important, so that two make a staircase.
    pub pareto: bool,
    /// The rows of the result, ordered so that any prefix still shows the result's shape.
    pub points: Vec<Point<'a>>,
    /// The number of rows in the result, and of its keys. The chart may have fewer.
    pub total: u64,
    pub total_keys: u64,
    /// Largest first.
    pub keys: Vec<ChartKey>,
    /// A sample of the other rows.
    pub others: Vec<Point<'a>>,
}

#[derive(Serialize)]
pub struct ChartKey {
    pub name: String,
    /// The number of rows in this key's whole result.
    pub rows: u64,
}

pub struct Point<'a> {
    pub row: &'a Row,
    /// A position in the chart's keys.
    pub key: Option<usize>,
    /// The row's layer, from 1. A sampled row outside the result has 0.
    pub layer: u32,
    /// The chance of an uncertain row in the result.
    pub chance: Option<Chance>,
    /// The row's coordinate on each axis. `None` for a missing or infinite value.
    pub at: Vec<Option<f64>>,
}

impl<'a> Chart<'a> {
    /// The other rows are the first `most` of `sample`, or of the result's own sample, that are not in the result.
    pub fn new(
        result: &'a Preview,
        sample: &'a [Row],
        most: usize,
        describer: &Describer,
    ) -> Chart<'a> {
        let schema = &describer.settings.schema;
        let drawn = result.drawn.iter().map(|drawn| (&drawn.row, drawn.standing.layer));
        let winners: HashSet<u64> = drawn.clone().map(|(row, _)| row.n()).collect();
        let others = sample
            .iter()
            .chain(&result.sample)
            .take(most)
            .filter(|row| !winners.contains(&row.n()));
        let (rows, layers): (Vec<&Row>, Vec<u32>) = drawn.chain(others.map(|row| (row, 0))).unzip();
        let read = |preference| Axis::read(preference, &rows, describer);
        let (axes, columns): (_, Vec<_>) = schema.query.preferences.iter().map(read).unzip();

        let keys = result.largest_keys();
        let places: HashMap<&[u8], usize> = keys.iter().map(|(key, _)| *key).zip(0..).collect();
        let point = |(index, (&row, layer)): (usize, (&&'a Row, u32))| {
            // With `each(…)`, a sampled row still has the list of all its keys. Draw it under the first.
            let key = each_key(row.key()).next().filter(|_| schema.has_each().0);
            let key = places.get(key.unwrap_or(row.key())).copied();
            let drawn = result.drawn.get(index).filter(|_| describer.rows_have_chances());
            let chance = drawn.map(|drawn| drawn.standing.chance);
            let at = columns.iter().map(|column| column[index]).collect();
            Point { row, key, layer, chance, at }
        };
        let mut points: Vec<Point> = rows.iter().zip(layers).enumerate().map(point).collect();
        let others = points.split_off(result.drawn.len());
        let key = |&(key, rows): &(&[u8], u64)| ChartKey { name: key_name(key), rows };
        Chart {
            axes,
            pareto: schema.query.shape.is_plain() && !schema.is_uncertain(),
            points,
            total: result.total,
            total_keys: result.keys,
            keys: keys.iter().map(key).collect(),
            others,
        }
    }

    /// A scale of one axis that holds these points.
    pub fn scale(&self, axis: usize, points: &[&Point], logarithmic: bool) -> Scale {
        let values: Vec<f64> = points.iter().filter_map(|point| point.at[axis]).collect();
        Scale::new(&self.axes[axis], &values, logarithmic)
    }
}

pub fn key_name(key: &[u8]) -> String {
    if key.is_empty() { "(none)".to_owned() } else { display(key).into() }
}

/// What a person would call a row with these `details`: `node 11`, `@author`, or `Apple #9`.
pub fn name(row: &Row, details: &[(String, String)], describer: &Describer) -> String {
    let (schema, id) = (describer.schema(), describer.id(row));
    let is_number = |text: &str| parse_number(text.as_bytes()).is_some();
    if schema.needs_id || schema.entities.is_some() {
        let is_short = is_number(&id) && id.len() <= 6 && schema.id_name() != "id";
        return if is_short { format!("{} {id}", schema.id_name()) } else { id.into() };
    }
    if describer.format(row.layout()).is_posts() {
        let author = details.iter().find(|(name, _)| name == "author");
        return author.map_or(id.into(), |(_, author)| format!("@{author}"));
    }
    if !row.id().is_empty() && !is_number(&id) {
        return id.into();
    }
    // Look for a name in the first three columns only, since later texts are seldom names.
    let is_word = |(name, text): &&(String, String)| {
        text.starts_with(char::is_alphabetic)
            && !describer.spelling(row).is_missing(text.as_bytes())
            && schema.key_name() != Some(name)
    };
    let word = details.iter().take(3).find(is_word).map(|(_, text)| clipped(text, 40) + " ");
    format!("{}#{id}", word.unwrap_or_default())
}

pub fn clipped(text: &str, length: usize) -> String {
    if text.len() > length && text.chars().count() > length {
        text.chars().take(length - 1).chain(['…']).collect()
    } else {
        text.to_owned()
    }
}
