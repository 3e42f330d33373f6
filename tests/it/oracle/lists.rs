//! A whole result as it is written: in order, picked, sorted, limited and selected.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::lives::Fate;
use super::order::{Rating, number, present};
use super::results::Item;
use super::values::{Datum, evaluate};
use super::{Oracle, Outcome};
use crate::scenario::{Expr, Goal, Row};

/// Squared distances that are this near, relatively, are ties.
const TOLERANCE: f64 = 1e-12;

/// A value that is not missing, as `--sort` sees it.
#[derive(PartialEq, PartialOrd)]
enum Rank {
    Number((f64, i128)),
    Text(String),
}

impl Oracle<'_> {
    pub(super) fn list(&self, outcome: &Outcome, at: i64) -> Vec<Value> {
        let acting = &self.scenario.acting;
        let mut entries: Vec<(&[String], &Item, Option<usize>)> = Vec::new();
        for (&key, items) in outcome {
            let mut own: Vec<_> = match acting.pick {
                Some(count) => self.picks(items, count).into_iter().zip((1..).map(Some)).collect(),
                None => items.iter().map(|item| (item, None)).collect(),
            };
            if !acting.sort.is_empty() {
                own.sort_by(|(a, _), (b, _)| self.sorts(a.row(), b.row()));
            }
            entries.extend(own.into_iter().map(|(item, pick)| (key, item, pick)));
        }
        if acting.pick.is_none() && acting.sort.is_empty() {
            entries.sort_by_key(|(_, item, _)| match item {
                &&Item::Row(row, layer, _) => vec![layer, row],
                _ if matches!(self.scenario.goal, Goal::Groups { best: Some(_), .. }) => Vec::new(),
                Item::Group(members, _) => members.clone(),
                _ => Vec::new(),
            });
        }
        let mut written = BTreeMap::new();
        entries.retain(|&(key, ..)| {
            let count = written.entry(key).or_insert(0);
            *count += 1;
            acting.limit.is_none_or(|limit| *count <= limit)
        });
        let line = |(key, item, pick): (_, _, Option<usize>)| {
            let mut line = self.line(key, item);
            self.add_chance(item, at, &mut line);
            if let Some(pick) = pick {
                line["pick"] = json!(pick);
            }
            line
        };
        entries.into_iter().map(line).collect()
    }

    /// What `--select` makes of a row or an entity. Every number is a float.
    pub(super) fn selection(&self, row: usize) -> Value {
        let member = |item: &Expr| {
            let value = match evaluate(item, &self.sources(row)).unwrap() {
                Datum::Missing => Value::Null,
                Datum::Number(number) => json!(number),
                Datum::Truth(truth) => json!(truth),
                text => json!(text.text()),
            };
            (item.to_string(), value)
        };
        self.scenario.acting.select.iter().map(member).collect()
    }

    pub(super) fn sources(&self, row: usize) -> Vec<&Row> {
        self.lives[row].sources.iter().map(|n| &self.scenario.rows[n - 1]).collect()
    }

    fn sorts(&self, a: usize, b: usize) -> Ordering {
        let order = |(item, direction): &(Expr, &str)| match [a, b].map(|row| self.rank(item, row))
        {
            [Some(a), Some(b)] if *direction == " max" => b.partial_cmp(&a).unwrap(),
            [Some(a), Some(b)] => a.partial_cmp(&b).unwrap(),
            [a, b] => a.is_none().cmp(&b.is_none()),
        };
        self.scenario.acting.sort.iter().map(order).find(|order| order.is_ne()).unwrap_or(a.cmp(&b))
    }

    fn rank(&self, item: &Expr, row: usize) -> Option<Rank> {
        let rows = self.sources(row);
        let text = match *item {
            // As it is written, which may be finer than a float.
            Expr::Column(column) => present(&rows[0].values[column])?.to_owned(),
            _ => evaluate(item, &rows).unwrap().text()?,
        };
        Some(number(&text).map_or(Rank::Text(text), Rank::Number))
    }

    fn picks<'a>(&self, skyline: &'a [Item], count: usize) -> Vec<&'a Item> {
        let points = self.scaled(skyline);
        let origin = vec![0.0; self.scenario.query.terms.len()];
        let squared =
            |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
        let mut picks: Vec<usize> = Vec::new();
        while picks.len() < count.min(points.len()) {
            let merit = |place: usize| {
                let gaps = picks.iter().map(|&pick| squared(&points[place], &points[pick]));
                gaps.reduce(f64::min).unwrap_or(-squared(&points[place], &origin))
            };
            let rest = || (0..points.len()).filter(|place| !picks.contains(place));
            let best = rest().map(merit).reduce(f64::max).unwrap();
            let next = rest().find(|&place| merit(place) >= best - best.abs() * TOLERANCE);
            picks.push(next.unwrap());
        }
        picks.into_iter().map(|place| &skyline[place]).collect()
    }

    /// Each row's preferences as floats, from 0 for the best to their weights for the worst.
    fn scaled(&self, skyline: &[Item]) -> Vec<Vec<f64>> {
        let rating = |item: &Item, term: usize| match &self.lives[item.row()].fate {
            Fate::Ranked(ratings) => match ratings[term] {
                // A class or a distance.
                Rating::Value(0.0, whole) => whole as f64,
                Rating::Value(float, _) => float,
                Rating::Missing => f64::INFINITY,
            },
            fate => unreachable!("{fate:?} is in the skyline"),
        };
        let scale = |item: &Item, term: usize| {
            let finite =
                || skyline.iter().map(|item| rating(item, term)).filter(|value| value.is_finite());

            let value = rating(item, term);
            let share = match (finite().reduce(f64::min), finite().reduce(f64::max)) {
                _ if value.is_infinite() => f64::from(value > 0.0),
                (Some(best), Some(worst)) if best != worst => share(value, best, worst),
                _ => 0.0,
            };
            share * self.scenario.acting.weights.get(term).unwrap_or(&1.0)
        };
        let terms = 0..self.scenario.query.terms.len();
        skyline.iter().map(|item| terms.clone().map(|term| scale(item, term)).collect()).collect()
    }
}

/// How far `value` lies along the way from `best` to `worst`.
fn share(value: f64, best: f64, worst: f64) -> f64 {
    // The way from the least float to the greatest is longer than a float holds.
    let unit = if (worst - best).is_finite() { 1.0 } else { 2.0 };
    (value / unit - best / unit) / (worst / unit - best / unit)
}
