//! `--within`, and the functions that describe a row's place on its front.

use serde_json::{Value, json};

use super::results::Item;
use super::{Oracle, add_key};
use crate::scenario::{Decision, Rule};

/// The gap between two floats that count as equal is far below this.
pub fn rough(number: f64) -> Value {
    if number.is_finite() { json!((number * 1e7).round() / 1e7) } else { json!("inf") }
}

impl Oracle<'_> {
    /// The lines of the final result.
    pub fn decisions(&self, decision: Decision) -> Vec<Value> {
        let Some(&at) = self.reports().last() else { return Vec::new() };
        let mut lines = Vec::new();
        for (key, items) in self.outcome(at) {
            let front = Vec::from_iter(items.iter().map(Item::row));
            let is_live =
                |row: &usize| self.lives[*row].competes(at) && self.lives[*row].key == key;
            let live = Vec::from_iter((0..self.lives.len()).filter(is_live));
            for &row in &live {
                let mut line = self.line(key, &Item::Row(row, 1, Vec::new()));
                match decision {
                    Decision::Within(margin) if self.is_near(row, &live, margin) => {
                        line["skyline"] = json!(front.contains(&row));
                    }
                    Decision::Merits if front.contains(&row) => {
                        line = json!({ "id": line["id"], "n": line["n"], "row": self.merits(row, &front) });
                        add_key(key, &mut line);
                    }
                    _ => continue,
                }
                lines.push((row, line));
            }
        }
        lines.sort_by_key(|&(row, _)| row);
        lines.into_iter().map(|(_, line)| line).collect()
    }

    /// For each preference: from 0, the best value, to 4. A missing value is infinite.
    fn costs(&self, row: usize) -> Vec<f64> {
        self.gains(row)
            .into_iter()
            .map(|gain| gain.map_or(f64::INFINITY, |gain| 4.0 - gain))
            .collect()
    }

    fn is_near(&self, row: usize, live: &[usize], margin: f64) -> bool {
        let mut improved = self.costs(row);
        for (cost, term) in improved.iter_mut().zip(&self.scenario.query.terms) {
            // No distance from a target is below 0.
            let least = if let Rule::Around(_) = term.rule { 0.0 } else { f64::MIN };
            *cost = (*cost - margin).max(least);
        }
        let dominates =
            |costs: Vec<f64>| costs != improved && costs.iter().zip(&improved).all(|(a, b)| a <= b);
        !live.iter().any(|&other| dominates(self.costs(other)))
    }

    fn merits(&self, row: usize, front: &[usize]) -> Value {
        let others = Vec::from_iter(front.iter().copied().filter(|&other| other != row));
        let (mut room, mut far) = (if front.len() > 2 { 0.0 } else { f64::INFINITY }, 0.0);
        for term in 0..self.scenario.query.terms.len() {
            let mut sorted = Vec::from_iter(front.iter().map(|&row| (self.costs(row)[term], row)));
            sorted.sort_by(|a, b| a.partial_cmp(b).unwrap());
            let (best, last) = (sorted[0].0, sorted.len() - 1);
            let worst = sorted.iter().map(|&(cost, _)| cost).rfind(|cost| cost.is_finite());
            let scaled = |place: usize| match (sorted[place].0, worst) {
                (f64::INFINITY, _) => 1.0,
                (cost, Some(worst)) if worst > best => (cost - best) / (worst - best),
                _ => 0.0,
            };
            let place = sorted.iter().position(|&(_, other)| other == row).unwrap();
            far += scaled(place).powi(2);
            room += match place {
                _ if best == sorted[last].0 => 0.0,
                _ if place == 0 || place == last => f64::INFINITY,
                _ => scaled(place + 1) - scaled(place - 1),
            };
        }
        let gain = self.volume(front) - self.volume(&others);
        json!({ "gain": rough(gain), "room": rough(room), "far": rough(f64::sqrt(far)) })
    }
}
