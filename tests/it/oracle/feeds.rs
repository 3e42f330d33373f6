//! The feeds other than that of changes: snapshots, tumbling windows and members.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Oracle;
use super::results::Item;
use crate::scenario::{Feed, Goal};

/// A key, and the id of a row or the sorted ids of a group.
type Member<'a> = (&'a [String], Vec<&'a str>);

impl Oracle<'_> {
    /// The lines of `--emit snapshots`, which `--tumble` writes too.
    pub fn snapshots(&self) -> Vec<Value> {
        let (mut lines, mut before) = (Vec::new(), Vec::new());
        for at in self.reports() {
            let mut now = self.list(&self.outcome(at), at);
            now.retain(|line| line["count"] != 0);
            let stamped = |name: &str, at: i64, mut line: Value| {
                line[name] = self.moment(at);
                line
            };
            let written = now.iter().cloned();
            match self.scenario.tumble() {
                Some(size) => lines.extend(
                    written.map(|line| stamped("from", at + 1 - size, stamped("at", at + 1, line))),
                ),
                None if now == before => {}
                None if now.is_empty() => lines.push(stamped("at", at, json!({ "empty": true }))),
                None => lines.extend(written.map(|line| stamped("at", at, line))),
            }
            before = now;
        }
        lines
    }

    /// The lines of `--emit members`.
    pub fn members(&self) -> Vec<Value> {
        let Feed::Members { hold } = self.scenario.acting.feed else { unreachable!() };
        let seen: BTreeMap<i64, BTreeSet<Member>> =
            self.reports().into_iter().map(|at| (at, self.members_at(at))).collect();
        let (mut lines, mut told) = (Vec::new(), BTreeSet::new());
        for (&at, now) in &seen {
            // The last report that is at least a hold ago.
            let Some((&since, _)) = seen.range(..=at - hold.unwrap_or(0)).next_back() else {
                continue;
            };
            let has_lasted = |&member: &&Member| {
                seen.range(since..=at)
                    .all(|(_, then)| then.contains(member) == now.contains(member))
            };
            let news: Vec<Member> = told
                .difference(now)
                .chain(now.difference(&told))
                .filter(has_lasted)
                .cloned()
                .collect();
            for member in news {
                let mut line = match self.scenario.goal {
                    Goal::Groups { .. } => json!({ "group": member.1 }),
                    _ => json!({ "id": member.1[0] }),
                };
                super::add_key(member.0, &mut line);
                line["at"] = self.moment(at);
                line["op"] = json!(if now.contains(&member) { "+" } else { "-" });
                if now.contains(&member) && !self.scenario.acting.select.is_empty() {
                    self.add_selection(&member, at, &mut line);
                }
                lines.push(line);
                if !told.remove(&member) {
                    told.insert(member);
                }
            }
        }
        lines
    }

    /// Of several rows or groups with a member's ids, the latest speaks for it.
    fn add_selection(&self, (key, ids): &Member, at: i64, line: &mut Value) {
        let rows = |item: &Item| {
            let mut rows =
                if let Item::Group(members, _) = item { members.clone() } else { vec![item.row()] };
            rows.sort_by_key(|&row| &self.lives[row].id);
            rows
        };
        let outcome = self.outcome(at);
        let all = outcome[key].iter().filter(|item| self.sorted_ids(item) == *ids).map(rows);
        let latest = all.max_by_key(|rows| self.numbers(rows)).unwrap();
        match self.scenario.goal {
            Goal::Groups { .. } => {
                line["rows"] = latest.iter().map(|&row| self.selection(row)).collect()
            }
            _ => line["row"] = self.selection(latest[0]),
        }
    }

    fn members_at(&self, at: i64) -> BTreeSet<Member<'_>> {
        let mut members = BTreeSet::new();
        for (key, items) in self.outcome(at) {
            members.extend(items.iter().map(|item| (key, self.sorted_ids(item))));
        }
        members
    }

    pub(super) fn sorted_ids(&self, item: &Item) -> Vec<&str> {
        let rows = match item {
            Item::Group(members, _) => members,
            _ => &vec![item.row()],
        };
        let mut ids: Vec<&str> = rows.iter().map(|&row| self.lives[row].id.as_str()).collect();
        ids.sort();
        ids
    }
}
