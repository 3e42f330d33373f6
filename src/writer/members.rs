//! `--emit members` and `--hold`: turns changes of rows into changes of ids, and delays each until it has lasted.
//!
//! A *member* is the id of a row, or the sorted ids of a group, under one key. A member is in the result while any row
//! or group with those ids is. So replacing a row by a newer row with the same id writes nothing. With `--hold`, a
//! change that is reversed in time is never written:
//!
//! ```text
//! --hold 10s   0s: a enters    4s: a leaves               nothing is written
//!              5s: b enters   15s: b is still there       "+ b" is written
//! ```

use std::collections::{BTreeMap, BTreeSet};

use super::board::SharedResult;
use crate::checkpoint::state::Held;
use crate::model::{Error, QueryId, Ranked, Report, Tick};
use crate::sink::describe::Describer;
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Label, OutputLine};
use crate::sink::kept::KeptResult;
use crate::sink::output::Outputs;

/// Estimates for memory accounting: the bytes for each member, and for each of a member's ids.
const MEMBER_BYTES: usize = 200;
const ID_BYTES: usize = 50;

/// A key, and the sorted ids of a row or a group.
type MemberIds = (Box<[u8]>, Vec<String>);

#[derive(Default)]
struct Membership {
    /// The rows or groups of the kept result that have these ids. Each is given as its row numbers, in the order of the
    /// ids. The member is in the result if this set is not empty.
    lines: BTreeSet<Vec<u64>>,
    /// Whether the output has last shown the member as being in the result.
    is_shown: bool,
    /// The tick since which the result has disagreed with `is_shown`. `None` if they agree.
    since: Option<Tick>,
}

pub struct Members {
    hold: Tick,
    standings: BTreeMap<MemberIds, Membership>,
    waiting: BTreeSet<(Tick, MemberIds)>,
}

impl Members {
    /// `hold` is the duration of `--hold`. `held` has the changes that were still being delayed at the checkpoint.
    pub fn new(hold: Tick, held: Vec<Held>) -> Members {
        let mut members = Members { hold, standings: BTreeMap::new(), waiting: BTreeSet::new() };
        for Held { key, ids, enters, since, .. } in held {
            let member: MemberIds = (key.into_vec().into(), ids);
            members.waiting.insert((since, member.clone()));
            let standing =
                Membership { lines: BTreeSet::new(), is_shown: !enters, since: Some(since) };
            members.standings.insert(member, standing);
        }
        members
    }

    pub fn save(&self, query: QueryId) -> Vec<Held> {
        let held = |(since, member): &(Tick, MemberIds)| Held {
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

    /// Applies the parts of one report to the `result`, and notes which ids have come or gone.
    pub fn apply(
        &mut self,
        result: &mut KeptResult,
        reports: &[Report],
        describer: &Describer,
    ) -> Result<(), Error> {
        let mut touched = BTreeSet::<MemberIds>::new();
        result.apply(reports, describer, |key, enters, rows| {
            let mut rows =
                Vec::from_iter(rows.iter().map(|row| (describer.id(row).into_owned(), row.n())));
            rows.sort_by(|a, b| a.0.cmp(&b.0));
            let (ids, numbers) = rows.into_iter().unzip();
            let member: MemberIds = (key.into(), ids);
            let lines = &mut self.standings.entry(member.clone()).or_default().lines;
            _ = if enters { lines.insert(numbers) } else { lines.remove(&numbers) };
            touched.insert(member);
        })?;
        for member in touched {
            let Some(standing) = self.standings.get_mut(&member) else { continue };
            let is_in = !standing.lines.is_empty();
            if reports[0].is_restored() {
                standing.is_shown |= standing.since.is_none();
            } else if standing.is_shown != is_in {
                self.waiting.insert((*standing.since.get_or_insert(reports[0].tick), member));
            } else if let Some(since) = standing.since.take() {
                if !is_in {
                    self.standings.remove(&member);
                }
                self.waiting.remove(&(since, member));
            }
        }
        Ok(())
    }

    /// The earliest tick at which a delayed change becomes due.
    pub fn next_lasting(&self) -> Option<Tick> {
        self.waiting.first().map(|(since, _)| since + self.hold)
    }

    /// Writes the changes that have lasted long enough by `tick`, whose label is `at`.
    pub fn write(
        &mut self,
        result: &SharedResult,
        tick: Tick,
        at: &Label,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        let mut due = Vec::new();
        while self.waiting.first().is_some_and(|(since, _)| since + self.hold <= tick)
            && let Some((_, member)) = self.waiting.pop_first()
            && let Some(Membership { lines, .. }) = self.standings.remove(&member)
        {
            // If several rows have this id, `--select` shows the values of the latest.
            let mut rows = Vec::new();
            if sink.describer().selects()
                && let Some(latest) = lines.last()
            {
                let row = |&n| result.lock().kept.row(&member.0, n).cloned();
                rows.extend(latest.iter().filter_map(row));
            }
            let enters = !lines.is_empty();
            if enters {
                self.standings
                    .insert(member.clone(), Membership { lines, is_shown: true, since: None });
            }
            due.push((enters, member, rows));
        }
        due.sort_unstable_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        due.iter().try_for_each(|(enters, (key, ids), rows)| {
            let entry = OutputLine::new(key, Body::Ids(ids, rows));
            sink.write(&OutputLine { change: Some((at, *enters)), ..entry })
        })
    }
}
