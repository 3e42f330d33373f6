//! The stages before the query: which rows count, and from when to when.

use std::collections::BTreeMap;

use serde_json::Value;

use super::chances::probability;
use super::entities::owners;
use super::order::{Rating, rate};
use super::values::{evaluate, holds, keys};
use crate::scenario::{Expr, Lateness, Retraction, Row, Scenario, Window};

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Ranked(Vec<Rating>),
    /// By `--where` or `--having`.
    Filtered,
    /// By `--missing skip`, or for want of an entity.
    Incomplete,
    Bad,
    /// An entity without rows.
    Gone,
}

/// Ticks are seconds under `--window`, and row numbers otherwise.
#[derive(Clone)]
pub struct Life {
    pub n: usize,
    pub id: String,
    pub fate: Fate,
    /// With which rows it competes. A missing part is empty.
    pub key: Vec<String>,
    /// `None` if the row has none, or the job reads none.
    pub time: Option<i64>,
    pub joins: i64,
    pub expires: i64,
    pub replaced: Option<i64>,
    /// Those of an entity, by name.
    pub aggregates: Value,
    /// Its own `n`, or those of an entity's rows from first to last.
    pub sources: Vec<usize>,
}

impl Life {
    pub fn is_replaced(&self, at: i64) -> bool {
        self.replaced.is_some_and(|replaced| replaced <= at)
    }

    pub fn end(&self) -> i64 {
        self.replaced.unwrap_or(self.expires)
    }

    pub fn competes(&self, at: i64) -> bool {
        matches!(self.fate, Fate::Ranked(_))
            && (self.joins..self.expires).contains(&at)
            && !self.is_replaced(at)
    }
}

/// One for each row, without its key.
pub fn lives(scenario: &Scenario) -> Vec<Life> {
    let stages = &scenario.stages;
    let mut lives: Vec<Life> = Vec::new();
    for (row, n) in scenario.rows.iter().zip(1..) {
        let time = row.time.filter(|_| stages.time && !row.is_broken);
        let (joins, expires) = match (stages.window, time) {
            (Window::Rows { size, .. }, _) => (n, size.map_or(i64::MAX, |size| n + size)),
            (Window::Time { .. }, None) => (0, 0),
            (Window::Time { size, lateness, .. }, Some(time)) => {
                // Bad rows move the watermark too.
                let newest = lives.iter().filter_map(|life| life.time).max();
                let watermark = match lateness.unwrap_or(Lateness::All) {
                    Lateness::Seconds(lateness) => newest.map(|newest| newest - lateness),
                    Lateness::All => None,
                };
                let from = scenario.tumble().map_or(time, |size| time - time % size);
                (time.max(watermark.unwrap_or(time)), from + size)
            }
        };
        lives.push(Life {
            n: n as usize,
            id: row.id.clone(),
            fate: fate(scenario, row).unwrap_or(Fate::Bad),
            key: Vec::new(),
            time,
            joins,
            expires,
            replaced: None,
            aggregates: Value::Null,
            sources: vec![n as usize],
        });
    }
    if stages.latest_by {
        replace(scenario, &mut lives);
    }
    lives
}

/// Each life once under each of its keys.
pub fn keyed(scenario: &Scenario, lives: &[Life]) -> Vec<Life> {
    let copies = |life: &Life| {
        let unread = || vec![vec![String::new(); by(scenario).len()]];
        let keys = keys(by(scenario), &scenario.rows[life.n - 1]).unwrap_or_else(unread);
        keys.into_iter().map(|key| Life { key, ..life.clone() }).collect::<Vec<_>>()
    };
    lives.iter().flat_map(copies).collect()
}

fn by(scenario: &Scenario) -> &[Expr] {
    if scenario.stages.by { &scenario.formulas.by } else { &[] }
}

/// `None` if the row is bad.
fn fate(scenario: &Scenario, row: &Row) -> Option<Fate> {
    let Scenario { stages, formulas, .. } = scenario;
    if row.is_broken || stages.time && row.time.is_none() {
        return None;
    }
    if row.retracts.is_some() {
        return Some(Fate::Filtered);
    }
    // The query never sees a filtered row, so its values cannot make that row bad.
    if stages.filters && !holds(&formulas.condition, &[row])? {
        return Some(Fate::Filtered);
    }
    if stages.latest_by && keys(&formulas.latest_by, row)?[0].contains(&String::new()) {
        return None;
    }
    keys(by(scenario), row)?;
    let Some(per) = &formulas.per else { return ranked(scenario, &[row]) };
    if owners(per, row)?.is_empty() {
        return Some(Fate::Incomplete);
    }
    let mut aggregates =
        scenario.nodes().into_iter().filter(|node| matches!(node, Expr::Aggregate(..)));
    aggregates
        .all(|aggregate| evaluate(aggregate, &[row]).is_some())
        .then_some(Fate::Ranked(Vec::new()))
}

/// What the query makes of one row, or of an entity's.
pub fn ranked(scenario: &Scenario, rows: &[&Row]) -> Option<Fate> {
    let ratings = rate(&scenario.query, rows)?;
    probability(scenario, rows)?;
    let is_skipped = scenario.stages.skips_missing && ratings.contains(&Rating::Missing);
    Some(if is_skipped { Fate::Incomplete } else { Fate::Ranked(ratings) })
}

/// Rows are taken as they join. Each meets its sensor's latest row only if that is still in the
/// window; the greater by time and row number stays, and the other is replaced for good.
fn replace(Scenario { rows, formulas, .. }: &Scenario, lives: &mut [Life]) {
    let mut arrivals: Vec<usize> = (0..rows.len())
        .filter(|&row| lives[row].fate != Fate::Bad && lives[row].joins < lives[row].expires)
        .collect();
    arrivals.sort_by_key(|&row| lives[row].joins);
    let mut latest: BTreeMap<_, usize> = BTreeMap::new();
    for row in arrivals {
        let (sensor, now) = (keys(&formulas.latest_by, &rows[row]), lives[row].joins);
        if rows[row].retracts == Some(Retraction::All) {
            let own = (lives[row].time, row);
            for (_, rival) in
                Vec::from_iter(latest.extract_if(.., |_, rival| (lives[*rival].time, *rival) < own))
            {
                lives[rival].replaced = Some(now).filter(|&now| now < lives[rival].expires);
            }
            continue;
        }
        let mut stays = row;
        if let Some(&rival) = latest.get(&sensor).filter(|&&rival| now < lives[rival].expires) {
            let mut pair = [rival, row];
            pair.sort_by_key(|&row| (lives[row].time, row));
            lives[pair[0]].replaced = Some(now);
            stays = pair[1];
        }
        latest.insert(sensor, stays);
    }
}
