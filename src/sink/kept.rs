//! The kept result: the whole result of one query, kept up to date from its changes.
//!
//! Snapshots, members, the stored table, a program's `result` and the server's answers are all read off a
//! [`KeptResult`]. So are the removals that are written when a query ends.
//!
//! The result is held in memory in full, with every group listed. `--pick` and `--limit` apply only when it is read.

use std::cmp::Reverse;
use std::collections::btree_map::{BTreeMap, Entry};

use foldhash::HashMap;
use num_bigint::BigUint;

use super::describe::Describer;
use super::settings::Emit;
use super::shortlist::{SortKey, shortlist, sort_keys, weighs_rows};
use crate::kernel::gskyline::enumerate::visit_groups;
use crate::model::{
    Change, Error, GroupChange, GroupScore, NOTHING_MEASURED, Ranked, Reason, Report, Row,
    RowChange,
};

/// An estimate for memory accounting: the average bytes that the maps use for one row or group.
const ENTRY_BYTES: usize = 120;

#[derive(Clone, Default)]
pub struct KeptResult {
    keys: BTreeMap<Box<[u8]>, KeyResult>,
    entries: usize,
}

/// The sort key of a group: its score if groups are ranked (highest first), and then its members' row numbers.
type GroupOrder = (Reverse<Option<GroupScore>>, Vec<u64>);

#[derive(Clone, Default)]
struct KeyResult {
    /// The rows in output order: by `--sort`, or without it by layer, and then by row number.
    rows: BTreeMap<(Option<SortKey>, u32, u64), RowChange<Row>>,
    /// The groups in output order, each with its score.
    groups: BTreeMap<GroupOrder, Option<GroupScore>>,
    /// The rows that are in groups, by row number, each with the number of groups that it is in. With `--emit members`,
    /// single rows are here too.
    by_number: BTreeMap<u64, (Row, usize)>,
    /// The key's count or measure, in a job that reports one. `None` if it is 0.
    total: Option<Change<Row>>,
}

impl KeptResult {
    pub fn bytes(&self) -> usize {
        self.entries * ENTRY_BYTES
    }

    /// Applies the parts of one report, which must be grouped by key. Calls `note(key, enters, rows)` for each row or
    /// group that leaves or enters. Within a key, the exits come first.
    pub fn apply(
        &mut self,
        reports: &[Report],
        describer: &Describer,
        mut note: impl FnMut(&[u8], bool, &[&Row]),
    ) -> Result<(), Error> {
        for parts in reports.chunk_by(|a, b| a.key == b.key) {
            let key = &parts[0].key;
            let result = self.keys.entry(key.clone()).or_default();
            self.entries -= result.entries();
            for enters in [false, true] {
                for change in parts.iter().flat_map(|part| &part.changes) {
                    result.apply(change, enters, describer, |rows| note(key, enters, rows))?;
                }
            }
            self.entries += result.entries();
            if result.entries() == 0 && result.total.is_none() {
                self.keys.remove(key);
            }
        }
        Ok(())
    }

    /// What is written of one key, after `--pick`, `--sort` and `--limit`.
    pub fn lines(&self, key: &[u8], describer: &Describer) -> Result<Vec<Change<Row>>, Error> {
        let Some(result) = self.keys.get(key) else { return Ok(Vec::new()) };
        let limit = describer.settings.shortlist.limit.unwrap_or(usize::MAX);
        let rows = match weighs_rows(&describer.settings) {
            true => shortlist(&result.rows.values().collect::<Vec<_>>(), describer)?,
            false => result.rows.values().take(limit).cloned().collect(),
        };
        let groups = result.groups(true, limit);
        Ok(rows.into_iter().map(Change::Row).chain(groups).chain(result.total.clone()).collect())
    }

    /// The row with the number `n`, if it is in the result of `key` as a member or in a group.
    pub fn row(&self, key: &[u8], n: u64) -> Option<&Row> {
        self.keys.get(key)?.by_number.get(&n).map(|(row, _)| row)
    }

    /// The whole result, before `--pick`, `--sort` and `--limit`.
    pub fn whole(&self) -> Vec<Report> {
        self.reports(|result| {
            let rows = result.rows.values().cloned().map(Change::Row);
            rows.chain(result.groups(true, usize::MAX)).chain(result.total.clone()).collect()
        })
    }

    /// The whole result as arrivals, for a reader that has seen none of it.
    pub fn arrival(&self) -> Vec<Report> {
        self.reports(|result| {
            let rows = result.rows.values().map(|change| {
                Change::Row(RowChange { reason: Reason::Arrived, by: None, ..change.clone() })
            });
            rows.chain(result.groups(true, usize::MAX)).chain(result.total.clone()).collect()
        })
    }

    /// The whole result as removals. A count or a measure becomes 0.
    pub fn removal(&self) -> Vec<Report> {
        self.reports(|result| {
            let rows = result.rows.values().map(|change| {
                Change::Row(RowChange { enters: false, reason: Reason::Removed, ..change.clone() })
            });
            let total = result.total.iter().map(|total| match total {
                Change::Count(_) => Change::Count(BigUint::ZERO),
                _ => Change::Measure(NOTHING_MEASURED.clone()),
            });
            rows.chain(result.groups(false, usize::MAX)).chain(total).collect()
        })
    }

    fn reports(&self, changes: impl Fn(&KeyResult) -> Vec<Change<Row>>) -> Vec<Report> {
        self.keys.iter().map(|(key, result)| Report::new(0, key, changes(result))).collect()
    }
}

impl KeyResult {
    fn entries(&self) -> usize {
        self.groups.len() + self.by_number.len().max(self.rows.len())
    }

    /// Applies `change` only if its direction matches `enters`. Calls `note` with the row, or with each group's
    /// members.
    fn apply(
        &mut self,
        change: &Change<Row>,
        enters: bool,
        describer: &Describer,
        mut note: impl FnMut(&[&Row]),
    ) -> Result<(), Error> {
        let (goal, is_sorted_later) = (describer.settings.goal, weighs_rows(&describer.settings));
        match change {
            Change::Row(change) if change.enters != enters => {}
            Change::Row(change) => {
                // If a row's place depends on the other rows, `shortlist` sorts them later.
                let key =
                    if is_sorted_later { None } else { sort_keys(&[&change.row], describer).pop() };
                let layer = if key.is_some() { 0 } else { change.layer };
                match enters {
                    true => self.rows.insert((key, layer, change.row.n()), change.clone()),
                    false => self.rows.remove(&(key, layer, change.row.n())),
                };
                if describer.settings.emit == Emit::Members {
                    self.count(&change.row, enters);
                }
                note(&[&change.row]);
            }
            Change::Count(count) => self.total = (*count != BigUint::ZERO).then(|| change.clone()),
            Change::Measure(measured) => self.total = (measured.size > 0).then(|| change.clone()),
            Change::Groups(groups) if groups.enters != enters => {}
            Change::AllGroups(_) if !enters => {}
            groups => visit_groups(groups, goal, |_, rows, score| {
                let rank = Reverse(score.filter(|_| goal.ranks_groups()));
                let group = (rank, rows.iter().map(|row| row.n()).collect());
                match enters {
                    true => self.groups.insert(group, score),
                    false => self.groups.remove(&group),
                };
                rows.iter().for_each(|row| self.count(row, enters));
                note(&rows);
            })?,
        }
        Ok(())
    }

    /// Raises or lowers the reference count of `row` in `by_number`, and drops the row at 0.
    fn count(&mut self, row: &Row, enters: bool) {
        match self.by_number.entry(row.n()) {
            Entry::Vacant(place) if enters => _ = place.insert((row.clone(), 1)),
            Entry::Vacant(_) => {}
            Entry::Occupied(mut known) if enters => {
                _ = known.insert((row.clone(), known.get().1 + 1))
            }
            Entry::Occupied(known) if known.get().1 == 1 => _ = known.remove(),
            Entry::Occupied(mut known) => known.get_mut().1 -= 1,
        }
    }

    /// The first groups, up to a `limit`, as one change.
    fn groups(&self, enters: bool, limit: usize) -> Option<Change<Row>> {
        let k = self.groups.first_key_value()?.0.1.len();
        let (mut rows, mut members, mut scores) = (Vec::new(), Vec::new(), Vec::new());
        let mut positions = HashMap::default();
        for ((_, numbers), score) in self.groups.iter().take(limit) {
            scores.extend(score);
            for n in numbers {
                members.push(*positions.entry(n).or_insert_with(|| {
                    rows.push(self.by_number[n].0.clone());
                    rows.len() as u32 - 1
                }));
            }
        }
        let change = GroupChange { enters, rows, k, members, scores, is_rescored: false };
        Some(Change::Groups(Box::new(change)))
    }
}
