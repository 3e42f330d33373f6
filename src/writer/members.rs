//! `--emit members` and `--hold`: from changes of rows to changes of ids that have lasted.

use std::collections::{BTreeMap, BTreeSet};

use crate::checkpoint::state::Held;
use crate::kernel::gskyline::enumerate::visit_groups;
use crate::model::QueryId;
use crate::model::{Change, Error, Ranked, Report, Row, Tick};
use crate::sink::describe::Describer;
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Entry};
use crate::sink::output::Outputs;

/// What the table holds for a member, and for each of its ids.
const MEMBER_BYTES: usize = 200;
const ID_BYTES: usize = 50;

/// A key, and the sorted ids of a row or a group.
type Member = (Box<[u8]>, Vec<String>);

#[derive(Default)]
struct Standing {
    /// The rows or groups of the result that have these ids.
    count: i64,
    /// Whether the feed has last said that it is in.
    is_shown: bool,
    /// Since when the result has said otherwise.
    since: Option<Tick>,
    /// With `--select`: those rows or groups, by their numbers, each in the order of its ids.
    rows: BTreeMap<Vec<u64>, Vec<Row>>,
}

pub struct Members {
    hold: Tick,
    standings: BTreeMap<Member, Standing>,
    waiting: BTreeSet<(Tick, Member)>,
}

impl Members {
    /// Goes on from what a checkpoint `held`.
    pub fn new(hold: Tick, held: Vec<Held>) -> Members {
        let mut members = Members { hold, standings: BTreeMap::new(), waiting: BTreeSet::new() };
        for Held { key, ids, enters, since, .. } in held {
            let member: Member = (key.into_vec().into(), ids);
            members.waiting.insert((since, member.clone()));
            members.standings.insert(
                member,
                Standing { count: 0, is_shown: !enters, since: Some(since), rows: BTreeMap::new() },
            );
        }
        members
    }

    pub fn save(&self, query: QueryId) -> Vec<Held> {
        let held = |(since, member): &(Tick, Member)| Held {
            key: member.0.to_vec().into(),
            ids: member.1.clone(),
            enters: !self.standings[member].is_shown,
            since: *since,
            query,
        };
        self.waiting.iter().map(held).collect()
    }

    pub fn bytes(&self) -> usize {
        let ids = self.standings.first_key_value().map_or(0, |((_, ids), _)| ids.len());
        (self.standings.len() + self.waiting.len()) * (MEMBER_BYTES + ID_BYTES * ids)
    }

    /// Takes in the parts of one report.
    pub fn apply(&mut self, reports: &[Report], describer: &Describer) -> Result<(), Error> {
        let mut changes: BTreeMap<Member, i64> = BTreeMap::new();
        let mut selected = Vec::new();
        for report in reports {
            let mut note = |enters: bool, rows: &mut dyn Iterator<Item = &Row>| {
                let mut rows: Vec<(String, &Row)> =
                    rows.map(|row| (describer.id(row).into_owned(), row)).collect();
                rows.sort_by(|a, b| a.0.cmp(&b.0));
                let (ids, rows): (Vec<String>, Vec<&Row>) = rows.into_iter().unzip();
                if describer.selects() {
                    selected.push((
                        enters,
                        (report.key.clone(), ids.clone()),
                        Vec::from_iter(rows.into_iter().cloned()),
                    ));
                }
                *changes.entry((report.key.clone(), ids)).or_default() +=
                    if enters { 1 } else { -1 };
            };
            for change in &report.changes {
                if let Change::Row(change) = change {
                    note(change.enters, &mut [&change.row].into_iter());
                }
                visit_groups(change, describer.settings.goal, |enters, rows, _| {
                    note(enters, &mut rows.into_iter())
                })?;
            }
        }
        for (member, change) in changes.into_iter().filter(|&(_, change)| change != 0) {
            let standing = self.standings.entry(member.clone()).or_default();
            standing.count += change;
            if reports[0].is_restored() {
                standing.is_shown |= standing.since.is_none();
            } else if standing.is_shown != (standing.count > 0) {
                self.waiting.insert((*standing.since.get_or_insert(reports[0].tick), member));
            } else if let Some(since) = standing.since.take() {
                (standing.count == 0).then(|| self.standings.remove(&member));
                self.waiting.remove(&(since, member));
            }
        }
        selected.sort_by_key(|(enters, ..)| *enters);
        for (enters, member, rows) in selected {
            let numbers = rows.iter().map(|row| row.n()).collect();
            if let Some(standing) = self.standings.get_mut(&member) {
                _ = if enters {
                    standing.rows.insert(numbers, rows)
                } else {
                    standing.rows.remove(&numbers)
                };
            }
        }
        Ok(())
    }

    /// The first tick at which a change will have lasted long enough.
    pub fn next_lasting(&self) -> Option<Tick> {
        self.waiting.first().map(|(since, _)| since + self.hold)
    }

    /// Writes the changes that have lasted long enough by `tick`, whose label is `at`.
    pub fn write(&mut self, tick: Tick, at: &str, sink: &mut Outputs) -> Result<(), Halt> {
        let mut due = Vec::new();
        while self.waiting.first().is_some_and(|(since, _)| since + self.hold <= tick)
            && let Some((_, member)) = self.waiting.pop_first()
            && let Some(Standing { count, rows, .. }) = self.standings.remove(&member)
        {
            // Of several rows with an id, the latest speaks for it.
            let latest = rows.last_key_value().map_or(Vec::new(), |(_, rows)| rows.clone());
            if count > 0 {
                self.standings
                    .insert(member.clone(), Standing { count, is_shown: true, since: None, rows });
            }
            due.push((count > 0, member, latest));
        }
        due.sort_unstable_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        due.iter().try_for_each(|(enters, (key, ids), rows)| {
            sink.write(&Entry {
                change: Some((at, *enters)),
                ..Entry::new(key, Body::Ids(ids, rows))
            })
        })
    }
}
