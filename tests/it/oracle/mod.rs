//! Brute force, written from the definitions. Each report is computed from nothing.

mod lives;
pub mod order;
mod results;
mod why;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::scenario::{Goal, Scenario, Window};
use lives::{Fate, Life};
use results::{Item, Order};

/// The result of each key.
type Outcome<'a> = BTreeMap<&'a str, Vec<Item>>;

pub struct Oracle<'a> {
    scenario: &'a Scenario,
    lives: Vec<Life>,
    order: Order,
}

impl Oracle<'_> {
    pub fn new(scenario: &Scenario) -> Oracle<'_> {
        let lives = lives::lives(scenario);
        let compare = |a: &Life, b: &Life| match (&a.fate, &b.fate) {
            (Fate::Ranked(a), Fate::Ranked(b)) => order::compare(&scenario.query.preference, a, b),
            _ => None,
        };
        let order = lives.iter().map(|a| lives.iter().map(|b| compare(a, b)).collect()).collect();
        Oracle { scenario, lives, order: Order(order) }
    }

    /// The rows that the summary counts as skipped.
    pub fn skipped(&self) -> usize {
        self.lives.iter().filter(|life| matches!(life.fate, Fate::Bad | Fate::Incomplete)).count()
    }

    /// The lines of `--emit changes`, without `row`.
    pub fn changes(&self) -> Vec<Value> {
        let (mut lines, mut before, mut last) = (Vec::new(), Outcome::new(), i64::MIN);
        for at in self.reports() {
            let now = self.outcome(at);
            let keys: BTreeSet<&str> = before.keys().chain(now.keys()).copied().collect();
            for (enters, key) in [false, true]
                .into_iter()
                .flat_map(|enters| keys.iter().map(move |&key| (enters, key)))
            {
                let nothing = || {
                    if matches!(self.scenario.goal, Goal::Groups { count: true, .. }) {
                        vec![Item::Count(0)]
                    } else {
                        Vec::new()
                    }
                };
                let [old, new] = [&before, &now]
                    .map(|outcome| outcome.get(key).cloned().unwrap_or_else(nothing));
                let (these, those) = if enters { (&new, &old) } else { (&old, &new) };
                for item in
                    these.iter().filter(|item| !those.contains(item)).collect::<BTreeSet<_>>()
                {
                    let mut line = self.line(key, item);
                    line["at"] = self.moment(at);
                    match item {
                        Item::Count(_) if !enters => continue,
                        Item::Count(_) => {}
                        _ => line["op"] = json!(if enters { "+" } else { "-" }),
                    }
                    if let &Item::Row(row, ..) = item {
                        self.explain(row, enters, (last, at), those, &mut line);
                    }
                    lines.push(line);
                }
            }
            (before, last) = (now, at);
        }
        lines
    }

    /// The lines of `--emit final`, without `row`.
    pub fn last_result(&self) -> Vec<Value> {
        if let Goal::Why { at } = self.scenario.goal {
            return self.verdicts(at);
        }
        let mut outcome = self.reports().last().map(|&at| self.outcome(at)).unwrap_or_default();
        if let (Goal::Groups { count: true, .. }, false) =
            (self.scenario.goal, self.scenario.stages.by)
        {
            outcome.entry("").or_insert(vec![Item::Count(0)]);
        }
        let mut items: Vec<(&str, &Item)> = outcome
            .iter()
            .flat_map(|(&key, items)| items.iter().map(move |item| (key, item)))
            .collect();
        items.sort_by_key(|(_, item)| match item {
            &&Item::Row(row, layer, _) => vec![layer, row],
            Item::Group(members, None) => members.clone(),
            _ => Vec::new(),
        });
        items.into_iter().map(|(key, item)| self.line(key, item)).collect()
    }

    fn reports(&self) -> Vec<i64> {
        let (first, last, period) = match self.scenario.stages.window {
            Window::Rows { chunk, .. } => (1, self.lives.len() as i64, chunk.unwrap_or(1000)),
            Window::Time { slide, .. } => {
                let times = || self.lives.iter().filter_map(|life| life.time);
                (times().min().unwrap_or(1), times().max().unwrap_or(0), slide.unwrap_or(1))
            }
        };
        (first..=last).filter(|at| at % period == 0 || *at == last).collect()
    }

    fn outcome(&self, at: i64) -> Outcome<'_> {
        let mut live: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (row, life) in self.lives.iter().enumerate().filter(|(_, life)| life.competes(at)) {
            live.entry(&life.key).or_default().push(row);
        }
        let result = |live: &[usize]| match self.scenario.goal {
            Goal::Skyline { band, ties } => {
                self.order.band(live, band.unwrap_or(1), ties.unwrap_or("all"))
            }
            Goal::Layers { depth, top, parents } => self.order.layers(live, depth, top, parents),
            Goal::Groups { k, count, best } => self.order.groups(live, k, count, best),
            Goal::Why { .. } => self.order.band(live, 1, "all"),
        };
        live.into_iter().map(|(key, live)| (key, result(&live))).collect()
    }

    /// Gives the reason for a row's change. `other` is the result that lacks it.
    fn explain(
        &self,
        row: usize,
        enters: bool,
        (last, at): (i64, i64),
        other: &[Item],
        line: &mut Value,
    ) {
        let rows = || {
            other
                .iter()
                .filter_map(|item| if let &Item::Row(row, ..) = item { Some(row) } else { None })
        };
        let has_moved = rows().any(|shown| shown == row);
        line["why"] = json!(match enters {
            true if has_moved => "moved",
            true if self.lives[row].joins > last => "arrived",
            true => "promoted",
            false if self.lives[row].expires <= at => "expired",
            false if self.lives[row].is_replaced(at) => "replaced",
            false if has_moved => "moved",
            false if rows().any(|shown| self.order.are_equal(shown, row)) => "tied",
            false => {
                line["by"] = self
                    .id(rows().filter(|&shown| self.order.dominates(shown, row)).min().unwrap());
                "dominated"
            }
        });
    }

    fn line(&self, key: &str, item: &Item) -> Value {
        let ids = |rows: &[usize]| rows.iter().map(|&row| self.id(row)).collect::<Vec<_>>();
        let mut line = match (item, self.scenario.goal) {
            (Item::Row(row, layer, parents), Goal::Layers { parents: true, .. }) => {
                json!({ "id": self.id(*row), "n": row + 1, "layer": layer, "parents": ids(parents) })
            }
            (Item::Row(row, layer, _), Goal::Layers { .. }) => {
                json!({ "id": self.id(*row), "n": row + 1, "layer": layer })
            }
            (Item::Row(row, ..), _) => json!({ "id": self.id(*row), "n": row + 1 }),
            (Item::Group(members, _), _) => {
                json!({ "group": ids(members), "n": members.iter().map(|row| row + 1).collect::<Vec<_>>() })
            }
            (Item::Count(count), _) => json!({ "count": count }),
        };
        if let Item::Group(_, Some(score)) = item {
            line["score"] = json!(score);
        }
        if self.scenario.stages.by {
            line["key"] = json!(Some(key).filter(|key| !key.is_empty()));
        }
        line
    }

    fn id(&self, row: usize) -> Value {
        json!(self.scenario.rows[row].id)
    }

    fn moment(&self, at: i64) -> Value {
        match self.scenario.stages.window {
            Window::Rows { .. } => json!(at),
            Window::Time { .. } => json!(jiff::Timestamp::from_second(at).unwrap().to_string()),
        }
    }
}
