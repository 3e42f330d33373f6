//! What `why` says of the rows with the id that is asked for.

use serde_json::{Value, json};

use super::Oracle;
use super::lives::{Fate, Life};
use super::results::Item;
use crate::scenario::{TARGET, Window};

impl Oracle<'_> {
    /// The lines of `why`, without `row`, `values` and `better`.
    pub(super) fn verdicts(&self, at: Option<i64>) -> Vec<Value> {
        let now = self.asked(at);
        let skylines =
            if self.scenario.threshold.is_none() { self.outcome(now) } else { Default::default() };
        let is_asked = |life: &Life| life.id == TARGET && !self.scenario.rows[life.n - 1].is_broken;
        let lines: Vec<Value> = (0..self.lives.len())
            .filter(|&row| is_asked(&self.lives[row]))
            .map(|row| {
                let skyline = skylines.get(&*self.lives[row].key);
                self.verdict(row, now, skyline.map_or(&[], Vec::as_slice))
            })
            .collect();
        if lines.is_empty() {
            return vec![json!({ "id": TARGET, "skyline": false, "why": "not found" })];
        }
        lines
    }

    /// The moment that `why` speaks of.
    pub(super) fn asked(&self, at: Option<i64>) -> i64 {
        let last = self.reports().last().copied().unwrap_or_default();
        match (at, self.scenario.stages.window) {
            (None, _) => last,
            (Some(at), Window::Rows { .. }) => at.min(last),
            (Some(at), Window::Time { .. }) => at,
        }
    }

    fn verdict(&self, row: usize, now: i64, skyline: &[Item]) -> Value {
        let life = &self.lives[row];
        let mut line = self.line(&life.key, &Item::Row(row, 1, Vec::new()));
        let winner = |item: &Item| match *item {
            Item::Row(other, ..) if self.order.dominates(other, row) => {
                Some(json!({ "id": self.id(other), "n": self.lives[other].n }))
            }
            _ => None,
        };
        let winners: Vec<Value> = skyline.iter().filter_map(winner).collect();
        line["skyline"] = json!(life.competes(now) && winners.is_empty());
        let (why, at) = match life.fate {
            Fate::Bad => ("skipped", None),
            Fate::Filtered | Fate::Incomplete => ("filtered out", None),
            _ if life.is_replaced(now) => ("replaced", life.replaced),
            _ if life.expires <= now => ("expired", Some(life.expires)),
            _ if life.joins > now => ("not yet arrived", Some(life.joins)),
            _ if self.scenario.threshold.is_some() => {
                self.weigh(row, now, &mut line);
                return line;
            }
            _ if winners.is_empty() => return line,
            _ => {
                line["by"] = json!(winners);
                ("dominated", None)
            }
        };
        line["why"] = json!(why);
        if let Some(at) = at {
            line["at"] = self.moment(at);
        }
        line
    }
}
