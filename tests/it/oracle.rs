//! Brute force, written from the definitions. Each report is computed from nothing.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::scenario::{Goal, Preference, Row, Scenario, Window};

/// `Less` if `a` is better, `None` if neither is and they are not equal.
fn compare(preference: &Preference, a: &Row, b: &Row) -> Option<Ordering> {
    match preference {
        &Preference::Column(column, highest) => {
            let badness = |row: &Row| {
                row.values[column].map_or(i64::MAX, |value| if highest { -value } else { value })
            };
            Some(badness(a).cmp(&badness(b)))
        }
        Preference::Equally(parts) => {
            parts.iter().try_fold(Ordering::Equal, |so_far, part| match compare(part, a, b)? {
                order if order == so_far.reverse() && order.is_ne() => None,
                order => Some(so_far.then(order)),
            })
        }
        Preference::Then(first, second) => compare(first, a, b)
            .and_then(|order| if order.is_eq() { compare(second, a, b) } else { Some(order) }),
    }
}

/// A row with its layer and parents, a group with its score, or a count. Rows are positions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Row(usize, usize, Vec<usize>),
    Group(Vec<usize>, Option<usize>),
    Count(usize),
}

type Outcome = BTreeMap<&'static str, Vec<Item>>;

pub struct Oracle<'a> {
    scenario: &'a Scenario,
    order: Vec<Vec<Option<Ordering>>>,
    /// When each row joins and expires.
    lives: Vec<(i64, i64)>,
}

impl Oracle<'_> {
    pub fn new(scenario: &Scenario) -> Oracle<'_> {
        let rows = &scenario.rows;
        let life = |index: usize| match scenario.window {
            Window::Rows { size, .. } => {
                (index as i64 + 1, size.map_or(i64::MAX, |size| index as i64 + 1 + size))
            }
            Window::Time { size, lateness, .. } => {
                let watermark = rows[..index]
                    .iter()
                    .map(|row| row.time)
                    .max()
                    .zip(lateness)
                    .map(|(newest, lateness)| newest - lateness);
                (rows[index].time.max(watermark.unwrap_or(0)), rows[index].time + size)
            }
        };
        let order = rows
            .iter()
            .map(|a| rows.iter().map(|b| compare(&scenario.preference, a, b)).collect())
            .collect();
        Oracle { scenario, order, lives: (0..rows.len()).map(life).collect() }
    }

    /// The lines of `--emit changes`, without `row`.
    pub fn changes(&self) -> Vec<Value> {
        let (mut lines, mut before, mut last) = (Vec::new(), Outcome::new(), i64::MIN);
        for at in self.reports() {
            let now = self.outcome(at);
            let keys: BTreeSet<&str> = before.keys().chain(now.keys()).copied().collect();
            let label = match self.scenario.window {
                Window::Rows { .. } => json!(at),
                Window::Time { .. } => json!(jiff::Timestamp::from_second(at).unwrap().to_string()),
            };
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
                    line["at"] = label.clone();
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
        let mut outcome = self.reports().last().map(|&at| self.outcome(at)).unwrap_or_default();
        if let (Goal::Groups { count: true, .. }, false) = (self.scenario.goal, self.scenario.by) {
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
        let (first, last, period) = match self.scenario.window {
            Window::Rows { chunk, .. } => (1, self.lives.len() as i64, chunk),
            Window::Time { slide, .. } => {
                let times = || self.scenario.rows.iter().map(|row| row.time);
                (times().min().unwrap_or(1), times().max().unwrap_or(0), slide.unwrap_or(1))
            }
        };
        (first..=last).filter(|at| at % period == 0 || *at == last).collect()
    }

    fn dominates(&self, a: usize, b: usize) -> bool {
        self.order[a][b] == Some(Ordering::Less)
    }

    fn is_replaced(&self, row: usize, at: i64) -> bool {
        let rows = &self.scenario.rows;
        let recency = |row: usize| {
            (if let Window::Time { .. } = self.scenario.window { rows[row].time } else { 0 }, row)
        };
        self.scenario.latest_by
            && (0..rows.len()).any(|other| {
                rows[other].sensor == rows[row].sensor
                    && self.lives[other].0 <= at
                    && recency(other) > recency(row)
            })
    }

    fn outcome(&self, at: i64) -> Outcome {
        let mut live: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, (row, &(joins, expires))) in
            self.scenario.rows.iter().zip(&self.lives).enumerate()
        {
            if (joins..expires).contains(&at)
                && !self.is_replaced(index, at)
                && (row.passes || !self.scenario.filters)
            {
                live.entry(if self.scenario.by { row.key } else { "" }).or_default().push(index);
            }
        }
        let result = |live: &[usize]| match self.scenario.goal {
            Goal::Skyline { band, ties } => self.band(live, band, ties),
            Goal::Layers { depth, top, parents } => self.layers(live, depth, top, parents),
            Goal::Groups { k, count, best } => self.groups(live, k, count, best),
        };
        live.into_iter().map(|(key, live)| (key, result(&live))).collect()
    }

    fn band(&self, live: &[usize], band: usize, ties: &str) -> Vec<Item> {
        let is_preferred = |other: usize, row: usize| {
            self.order[other][row] == Some(Ordering::Equal)
                && (ties == "first" && other < row || ties == "last" && other > row)
        };
        let is_shown = |&&row: &&usize| {
            live.iter().filter(|&&other| self.dominates(other, row)).nth(band - 1).is_none()
                && !live.iter().any(|&other| is_preferred(other, row))
        };
        live.iter().filter(is_shown).map(|&row| Item::Row(row, 1, Vec::new())).collect()
    }

    fn layers(
        &self,
        live: &[usize],
        depth: Option<usize>,
        top: Option<usize>,
        parents: bool,
    ) -> Vec<Item> {
        let parents_of = |row: usize| {
            let above: Vec<usize> = live
                .iter()
                .copied()
                .filter(|&other| parents && self.dominates(other, row))
                .collect();
            above
                .iter()
                .copied()
                .filter(|&parent| !above.iter().any(|&between| self.dominates(parent, between)))
                .collect()
        };
        let (mut items, mut rest, mut layer) = (Vec::new(), live.to_vec(), 1);
        while !rest.is_empty()
            && depth.is_none_or(|depth| layer <= depth)
            && top.is_none_or(|top| items.len() < top)
        {
            let (deeper, skyline): (Vec<usize>, _) =
                rest.iter().partition(|&&row| rest.iter().any(|&other| self.dominates(other, row)));
            items.extend(skyline.into_iter().map(|row| Item::Row(row, layer, parents_of(row))));
            (rest, layer) = (deeper, layer + 1);
        }
        items
    }

    /// Whether some permutation of `a` is as good as `b` place by place, and better in one.
    fn g_dominates(&self, a: &[usize], used: u32, b: &[usize], is_better: bool) -> bool {
        let Some((&next, rest)) = b.split_first() else { return is_better };
        let pairs_with = |place: usize| {
            self.order[a[place]][next].is_some_and(|order| {
                order.is_le()
                    && self.g_dominates(a, used | 1 << place, rest, is_better || order.is_lt())
            })
        };
        (0..a.len()).filter(|place| used & 1 << place == 0).any(pairs_with)
    }

    fn groups(&self, live: &[usize], k: usize, count: bool, best: Option<usize>) -> Vec<Item> {
        let mut sets = vec![Vec::new()];
        for _ in 0..k {
            sets = sets
                .iter()
                .flat_map(|set: &Vec<usize>| {
                    live.iter()
                        .filter(|&row| Some(row) > set.last())
                        .map(move |&row| [&set[..], &[row]].concat())
                })
                .collect();
        }
        let groups = sets
            .iter()
            .filter(|set| !sets.iter().any(|other| self.g_dominates(other, 0, set, false)));
        if count {
            return vec![Item::Count(groups.count())];
        }
        let score = |group: &[usize]| {
            live.iter()
                .filter(|row| {
                    !group.contains(row)
                        && group.iter().any(|&member| self.dominates(member, **row))
                })
                .count()
        };
        let mut scored: Vec<_> =
            groups.map(|group| (best.map(|_| score(group)), group.clone())).collect();
        scored.sort_by_key(|&(score, _)| std::cmp::Reverse(score));
        scored
            .into_iter()
            .take(best.unwrap_or(usize::MAX))
            .map(|(score, group)| Item::Group(group, score))
            .collect()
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
            true if self.lives[row].0 > last => "arrived",
            true => "promoted",
            false if self.lives[row].1 <= at => "expired",
            false if self.is_replaced(row, at) => "replaced",
            false if has_moved => "moved",
            false if rows().any(|shown| self.order[shown][row] == Some(Ordering::Equal)) => "tied",
            false => {
                line["by"] = id(rows().filter(|&shown| self.dominates(shown, row)).min().unwrap());
                "dominated"
            }
        });
    }

    fn line(&self, key: &str, item: &Item) -> Value {
        let ids = |rows: &[usize]| rows.iter().copied().map(id).collect::<Vec<_>>();
        let mut line = match (item, self.scenario.goal) {
            (Item::Row(row, layer, parents), Goal::Layers { parents: true, .. }) => {
                json!({ "id": id(*row), "n": row + 1, "layer": layer, "parents": ids(parents) })
            }
            (Item::Row(row, layer, _), Goal::Layers { .. }) => {
                json!({ "id": id(*row), "n": row + 1, "layer": layer })
            }
            (Item::Row(row, ..), _) => json!({ "id": id(*row), "n": row + 1 }),
            (Item::Group(members, _), _) => {
                json!({ "group": ids(members), "n": members.iter().map(|row| row + 1).collect::<Vec<_>>() })
            }
            (Item::Count(count), _) => json!({ "count": count }),
        };
        if let Item::Group(_, Some(score)) = item {
            line["score"] = json!(score);
        }
        if self.scenario.by {
            line["key"] = json!(Some(key).filter(|key| !key.is_empty()));
        }
        line
    }
}

fn id(row: usize) -> Value {
    json!(format!("r{}", row + 1))
}
