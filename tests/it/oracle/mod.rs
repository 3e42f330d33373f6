//! Brute force, written from the definitions. Each report is computed from nothing.

mod aggregates;
mod chances;
pub mod decisions;
mod entities;
mod feeds;
mod lists;
mod lives;
mod measures;
pub mod order;
mod results;
mod values;
mod why;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::scenario::{Feed, Goal, Scenario, Window};
use lives::{Fate, Life};
use results::{Item, Order};

/// The result of each key.
type Outcome<'a> = BTreeMap<&'a [String], Vec<Item>>;

pub struct Oracle<'a> {
    scenario: &'a Scenario,
    rows: Vec<Life>,
    /// What competes, by `n`, id and key: each row under each of its keys, or the entities.
    lives: Vec<Life>,
    order: Order,
}

impl Oracle<'_> {
    pub fn new(scenario: &Scenario) -> Oracle<'_> {
        let rows = lives::lives(scenario);
        let lives = lives::keyed(scenario, &rows);
        let mut oracle = Oracle { scenario, rows, lives, order: Order(Vec::new()) };
        if let Some(per) = &scenario.formulas.per {
            oracle.lives = match scenario.goal {
                Goal::Why { at } => {
                    entities::past_and_present(scenario, per, &oracle.lives, oracle.asked(at))
                }
                _ => entities::lives(scenario, per, &oracle.lives, &oracle.reports()),
            };
        }
        let compare = |a: &Life, b: &Life| match (&a.fate, &b.fate) {
            // An entity has many lives, and few pairs of them meet.
            _ if a.end() <= b.joins || b.end() <= a.joins => None,
            (Fate::Ranked(a), Fate::Ranked(b)) => order::compare(&scenario.query.preference, a, b),
            _ => None,
        };
        let lives = &oracle.lives;
        oracle.order =
            Order(lives.iter().map(|a| lives.iter().map(|b| compare(a, b)).collect()).collect());
        oracle
    }

    /// Whether an entity in a group is ever replaced under the same number.
    pub fn renews_a_member(&self) -> bool {
        let is_renewed = |&member: &usize| {
            let (life, next) = (&self.lives[member], self.lives.get(member + 1));
            next.is_some_and(|next| {
                (next.n, &next.id, Some(next.joins)) == (life.n, &life.id, life.replaced)
            })
        };
        let items =
            self.reports().into_iter().flat_map(|at| self.outcome(at).into_values().flatten());
        items
            .into_iter()
            .any(|item| matches!(item, Item::Group(members, _) if members.iter().any(is_renewed)))
    }

    /// Whether the first preference meets the sentinel in this row, and other values that are spread
    /// over less than their distance from it.
    pub fn ranks_a_sentinel(&self, planted: usize) -> bool {
        let value = |row: usize| {
            let is_met = matches!(self.rows[row].fate, Fate::Ranked(_));
            let text = order::present(&self.scenario.rows[row].values[0]).filter(|_| is_met)?;
            text.parse::<f64>().ok().filter(|value| value.is_finite())
        };
        let Some(sentinel) = value(planted) else { return false };
        let others = (0..self.rows.len()).filter(|&row| row != planted).filter_map(value);
        let gaps: Vec<f64> = others.map(|other| (sentinel - other) * sentinel.signum()).collect();
        let [near, far] = [f64::min, f64::max].map(|end| gaps.iter().copied().reduce(end));
        near.zip(far).is_some_and(|(near, far)| near > far - near)
    }

    /// The rows that the summary counts as skipped.
    pub fn skipped(&self) -> usize {
        self.rows.iter().filter(|life| matches!(life.fate, Fate::Bad | Fate::Incomplete)).count()
    }

    /// The lines of `--emit changes`. Here and in the other outputs, only `--select` gives a `row`.
    pub fn changes(&self) -> Vec<Value> {
        let (mut lines, mut before, mut last) = (Vec::new(), Outcome::new(), i64::MIN);
        for at in self.reports() {
            let now = self.outcome(at);
            let keys: BTreeSet<&[String]> = before.keys().chain(now.keys()).copied().collect();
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
                    if enters {
                        self.add_chance(item, at, &mut line);
                    } else {
                        line.as_object_mut().unwrap().retain(|name, _| {
                            !["aggregate", "aggregates", "row", "rows"].contains(&name.as_str())
                        });
                    }
                    lines.push(line);
                }
            }
            (before, last) = (now, at);
        }
        lines
    }

    /// The lines of `--emit final`.
    pub fn last_result(&self) -> Vec<Value> {
        if let Goal::Why { at } = self.scenario.goal {
            return self.verdicts(at);
        }
        let mut outcome = self.reports().last().map(|&at| self.outcome(at)).unwrap_or_default();
        if let (Goal::Groups { count: true, .. }, false) =
            (self.scenario.goal, self.scenario.stages.by)
        {
            outcome.entry(&[]).or_insert(vec![Item::Count(0)]);
        }
        self.list(&outcome, self.reports().last().copied().unwrap_or_default())
    }

    fn reports(&self) -> Vec<i64> {
        if let Some(size) = self.scenario.tumble() {
            // The last second of each window.
            let times = self.rows.iter().filter_map(|life| life.time);
            let lasts: BTreeSet<i64> = times.map(|time| time - time % size + size - 1).collect();
            return lasts.into_iter().collect();
        }
        let (first, last, period) = match self.scenario.stages.window {
            Window::Rows { chunk, .. } => (1, self.rows.len() as i64, chunk.unwrap_or(1000)),
            Window::Time { slide, .. } => {
                let times = || self.rows.iter().filter_map(|life| life.time);
                (times().min().unwrap_or(1), times().max().unwrap_or(0), slide.unwrap_or(1))
            }
        };
        (first..=last).filter(|at| at % period == 0 || *at == last).collect()
    }

    fn outcome(&self, at: i64) -> Outcome<'_> {
        let mut live: BTreeMap<&[String], Vec<usize>> = BTreeMap::new();
        for (row, life) in self.lives.iter().enumerate().filter(|(_, life)| life.competes(at)) {
            live.entry(&life.key).or_default().push(row);
        }
        let ids_decide = matches!(self.scenario.acting.feed, Feed::Members { .. });
        let result = |live: &[usize]| match self.scenario.goal {
            _ if self.scenario.threshold.is_some() => self.likely(live, ids_decide),
            Goal::Skyline { band, ties } => {
                self.order.band(live, band.unwrap_or(1), ties.unwrap_or("all"))
            }
            Goal::Layers { depth, top, parents } => {
                let mut items = self.order.layers(live, depth, top, parents);
                items.iter_mut().for_each(|item| self.identify_parents(item));
                items
            }
            Goal::Groups { k, best: Some(best), .. } if ids_decide => {
                let mut items =
                    self.order.groups(live, (k, false, Some(usize::MAX)), self.is_kept(live, k));
                items.sort_by_cached_key(|item| (Reverse(item.score()), self.sorted_ids(item)));
                items.truncate(best);
                items
            }
            Goal::Groups { k, count, best } => {
                self.order.groups(live, (k, count, best), self.is_kept(live, k))
            }
            Goal::Why { .. } => self.order.band(live, 1, "all"),
        };
        live.into_iter().map(|(key, live)| (key, result(&live))).collect()
    }

    /// A parent is known by its `n` and id, so a change in its aggregates alone moves no child.
    fn identify_parents(&self, item: &mut Item) {
        let Item::Row(_, _, parents) = item else { return };
        let name = |row: usize| (self.lives[row].n, &self.lives[row].key, &self.lives[row].id);
        for parent in parents {
            while *parent > 0 && name(*parent - 1) == name(*parent) {
                *parent -= 1;
            }
        }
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
            false if self.scenario.threshold.is_some() => "unlikely",
            false if has_moved => "moved",
            false if rows().any(|shown| self.order.are_equal(shown, row)) => "tied",
            false => {
                line["by"] = self
                    .id(rows().filter(|&shown| self.order.dominates(shown, row)).min().unwrap());
                "dominated"
            }
        });
    }

    fn line(&self, key: &[String], item: &Item) -> Value {
        let ids = |rows: &[usize]| rows.iter().map(|&row| self.id(row)).collect::<Vec<_>>();
        let mut line = match (item, self.scenario.goal) {
            (Item::Row(row, layer, parents), Goal::Layers { parents: true, .. }) => {
                json!({ "id": self.id(*row), "n": self.lives[*row].n, "layer": layer, "parents": ids(parents) })
            }
            (Item::Row(row, layer, _), Goal::Layers { .. }) => {
                json!({ "id": self.id(*row), "n": self.lives[*row].n, "layer": layer })
            }
            (Item::Row(row, ..), _) => json!({ "id": self.id(*row), "n": self.lives[*row].n }),
            (Item::Group(members, _), _) => {
                json!({ "group": ids(members), "n": self.numbers(members) })
            }
            (Item::Count(count), _) => json!({ "count": count }),
        };
        if let (Item::Group(members, _), Some(_)) = (item, self.scenario.aggregate) {
            line["aggregate"] = self.aggregate_json(members);
        }
        if let Some(score) = item.score() {
            line["score"] = json!(score);
        }
        match (item, self.scenario.acting.select.is_empty()) {
            (&Item::Row(row, ..), false) => line["row"] = self.selection(row),
            (Item::Group(members, _), false) => {
                line["rows"] = members.iter().map(|&row| self.selection(row)).collect()
            }
            (&Item::Row(row, ..), true) if !self.lives[row].aggregates.is_null() => {
                line["aggregates"] = self.lives[row].aggregates.clone()
            }
            _ => {}
        }
        add_key(key, &mut line);
        line
    }

    fn id(&self, row: usize) -> Value {
        json!(self.lives[row].id)
    }

    fn numbers(&self, rows: &[usize]) -> Vec<usize> {
        rows.iter().map(|&row| self.lives[row].n).collect()
    }

    fn moment(&self, at: i64) -> Value {
        match self.scenario.stages.window {
            Window::Rows { .. } => json!(at),
            Window::Time { .. } => json!(jiff::Timestamp::from_second(at).unwrap().to_string()),
        }
    }
}

fn add_key(key: &[String], line: &mut Value) {
    let parts: Vec<_> = key.iter().map(|part| Some(part).filter(|part| !part.is_empty())).collect();
    match parts[..] {
        [] => {}
        [part] => line["key"] = json!(part),
        _ => line["key"] = json!(parts),
    }
}
