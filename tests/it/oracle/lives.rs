//! The stages before the query: which rows count, and from when to when.

use std::collections::BTreeMap;

use super::order::{Rating, present, rate};
use crate::scenario::{Lateness, Row, Scenario, Window};

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Ranked(Vec<Rating>),
    /// By `--where`.
    Filtered,
    /// By `--missing skip`.
    Incomplete,
    Bad,
}

/// Ticks are seconds under `--window`, and row numbers otherwise.
pub struct Life {
    pub fate: Fate,
    /// With which rows it competes. Empty where the key is missing.
    pub key: String,
    /// `None` if the row has none, or the job reads none.
    pub time: Option<i64>,
    pub joins: i64,
    pub expires: i64,
    pub replaced: Option<i64>,
}

impl Life {
    pub fn is_replaced(&self, at: i64) -> bool {
        self.replaced.is_some_and(|replaced| replaced <= at)
    }

    pub fn competes(&self, at: i64) -> bool {
        matches!(self.fate, Fate::Ranked(_))
            && (self.joins..self.expires).contains(&at)
            && !self.is_replaced(at)
    }
}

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
                let watermark = match lateness.unwrap_or(Lateness::Seconds(0)) {
                    Lateness::Seconds(lateness) => newest.map(|newest| newest - lateness),
                    Lateness::All => None,
                };
                (time.max(watermark.unwrap_or(time)), time + size)
            }
        };
        let key = present(&row.key).filter(|_| stages.by).unwrap_or_default().to_owned();
        lives.push(Life { fate: fate(scenario, row), key, time, joins, expires, replaced: None });
    }
    if stages.latest_by {
        replace(&scenario.rows, &mut lives);
    }
    lives
}

fn fate(Scenario { stages, query, .. }: &Scenario, row: &Row) -> Fate {
    if row.is_broken
        || stages.time && row.time.is_none()
        || stages.latest_by && present(&row.sensor).is_none()
    {
        return Fate::Bad;
    }
    // The query never sees a filtered row, so its values cannot make that row bad.
    if stages.filters && present(&row.passes) != Some("true") {
        return Fate::Filtered;
    }
    match rate(query, row) {
        None => Fate::Bad,
        Some(ratings) if stages.skips_missing && ratings.contains(&Rating::Missing) => {
            Fate::Incomplete
        }
        Some(ratings) => Fate::Ranked(ratings),
    }
}

/// Rows are taken as they join. Each meets its sensor's latest row only if that is still in the
/// window; the greater by time and row number stays, and the other is replaced for good.
fn replace(rows: &[Row], lives: &mut [Life]) {
    let mut arrivals: Vec<usize> = (0..rows.len())
        .filter(|&row| lives[row].fate != Fate::Bad && lives[row].joins < lives[row].expires)
        .collect();
    arrivals.sort_by_key(|&row| lives[row].joins);
    let mut latest: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    for row in arrivals {
        let (sensor, now) = (present(&rows[row].sensor), lives[row].joins);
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
