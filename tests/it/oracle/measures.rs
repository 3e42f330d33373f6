//! `measure`: the hypervolume as a count of the cells of a grid.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::values::{Datum, evaluate};
use super::{Item, Oracle, add_key};
use crate::scenario::{Rule, Term};

impl Oracle<'_> {
    /// For each preference: how much better the row is than the reference, from 0 to 4.
    pub(super) fn gains(&self, row: usize) -> Vec<Option<f64>> {
        let gain = |term: &Term| match (evaluate(&term.operand, &self.sources(row)), &term.rule) {
            (Some(Datum::Number(value)), Rule::Max(_)) => Some(value),
            (Some(Datum::Number(value)), _) => Some(4.0 - value),
            _ => None,
        };
        self.scenario.query.terms.iter().map(gain).collect()
    }

    pub(super) fn volume(&self, rows: &[usize]) -> f64 {
        let (width, steps) = (self.scenario.query.terms.len() as u32, self.scenario.grid.unwrap());
        let side = |gain: Option<f64>| (gain.unwrap_or(0.0) * steps as f64) as i64;
        let boxes = Vec::from_iter(
            rows.iter().map(|&row| Vec::from_iter(self.gains(row).into_iter().map(side))),
        );
        let covers = |sides: &[i64], cell: i64| {
            sides
                .iter()
                .zip(0..)
                .all(|(&side, axis)| cell / (4 * steps).pow(axis) % (4 * steps) < side)
        };
        let cells = (0..(4 * steps).pow(width))
            .filter(|&cell| boxes.iter().any(|sides| covers(sides, cell)));
        cells.count() as f64 / steps.pow(width) as f64
    }

    /// For each key that has rows, its line.
    fn measures_at(&self, at: i64) -> BTreeMap<&[String], Value> {
        let line = |(key, items): (_, Vec<Item>)| {
            (
                key,
                keyed(key, items.len(), self.volume(&Vec::from_iter(items.iter().map(Item::row)))),
            )
        };
        self.outcome(at).into_iter().map(line).collect()
    }

    pub fn measures(&self, emit: &str) -> Vec<Value> {
        let (mut lines, mut before) = (Vec::new(), BTreeMap::new());
        if emit == "final" {
            let last = self.reports().last().map(|&at| self.measures_at(at)).unwrap_or_default();
            let nothing = (last.is_empty() && !self.scenario.stages.by).then(|| keyed(&[], 0, 0.0));
            return last.into_values().chain(nothing).collect();
        }
        for at in self.reports() {
            let now = self.measures_at(at);
            let due = match self.scenario.tumble() {
                Some(_) => now.clone(),
                None if now == before => BTreeMap::new(),
                None if emit == "snapshots" && now.is_empty() => {
                    [(&[][..], json!({ "empty": true }))].into()
                }
                None if emit == "snapshots" => now.clone(),
                None => {
                    let all =
                        before.keys().map(|&key| (key, keyed(key, 0, 0.0))).chain(now.clone());
                    BTreeMap::from_iter(all)
                        .into_iter()
                        .filter(|(key, line)| before.get(key) != Some(line))
                        .collect()
                }
            };
            for mut line in due.into_values() {
                line["at"] = self.moment(at + i64::from(self.scenario.tumble().is_some()));
                self.scenario
                    .tumble()
                    .iter()
                    .for_each(|size| line["from"] = self.moment(at + 1 - size));
                lines.push(line);
            }
            before = now;
        }
        lines
    }
}

fn keyed(key: &[String], size: usize, volume: f64) -> Value {
    let mut line = json!({ "size": size, "hypervolume": volume });
    add_key(key, &mut line);
    line
}
