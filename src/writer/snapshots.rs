//! `--emit snapshots`: the whole result, kept up to date from its changes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::kernel::gskyline::enumerate::visit_groups;
use crate::model::{
    Change, Error, GroupChange, GroupScore, Ranked, Reason, Report, Row, RowChange,
};
use crate::sink::describe::Describer;
use crate::sink::shortlist::{SortKey, shortlist, sort_keys};

/// What the tables hold for a row or a member of a group.
const ENTRY_BYTES: usize = 120;

#[derive(Default)]
pub struct Snapshots {
    results: BTreeMap<Box<[u8]>, KeyResult>,
    /// What was last written of each key.
    shown: BTreeMap<Box<[u8]>, Vec<Change<Row>>>,
    entries: usize,
}

/// The score, if that ranks the groups, and the members' numbers.
type GroupOrder = (Reverse<Option<GroupScore>>, Vec<u64>);

#[derive(Default)]
struct KeyResult {
    /// In the order of `--sort`, or else by layer; then by number.
    rows: BTreeMap<(Option<SortKey>, u32, u64), RowChange<Row>>,
    /// The score of each.
    groups: BTreeMap<GroupOrder, Option<GroupScore>>,
    /// Each row of those, and how many it is in.
    members: BTreeMap<u64, (Row, usize)>,
    /// The count or the measure that stands for all of that.
    total: Option<Change<Row>>,
}

impl Snapshots {
    pub fn bytes(&self) -> usize {
        self.entries * ENTRY_BYTES
    }

    /// Takes in the parts of one report. Returns whether the result differs from the last.
    pub fn apply(&mut self, reports: &[Report], describer: &Describer) -> Result<bool, Error> {
        let mut differs = false;
        for parts in reports.chunk_by(|a, b| a.key == b.key) {
            let (key, changes) = (&parts[0].key, || parts.iter().flat_map(|part| &part.changes));
            let mut result = self.results.remove(key).unwrap_or_default();
            self.entries -= result.entries();
            for enters in [false, true] {
                changes().try_for_each(|change| result.apply(change, enters, describer))?;
            }
            self.entries += result.entries();
            let (before, now) =
                (self.shown.remove(key).unwrap_or_default(), result.lines(describer));
            differs |= before.len() != now.len()
                || before.iter().zip(&now).any(|(a, b)| !is_same(a, b, describer));
            if !now.is_empty() {
                self.shown.insert(key.clone(), now);
                self.results.insert(key.clone(), result);
            }
        }
        Ok(differs)
    }

    /// The changes that take back all rows and groups.
    pub fn removal(&self) -> Vec<Report> {
        let of_key = |(key, result): (&Box<[u8]>, &KeyResult)| {
            let rows = result.rows.values().map(|change| {
                Change::Row(RowChange { enters: false, reason: Reason::Removed, ..change.clone() })
            });
            Report::new(0, key, rows.chain(result.groups(false)).collect())
        };
        self.results.iter().map(of_key).collect()
    }

    /// The result to write.
    pub fn result(&self) -> Vec<Report> {
        self.shown.iter().map(|(key, changes)| Report::new(0, key, changes.clone())).collect()
    }
}

impl KeyResult {
    fn entries(&self) -> usize {
        self.rows.len() + self.groups.len() + self.members.len()
    }

    /// Takes in a change if it `enters`, or else if it leaves.
    fn apply(
        &mut self,
        change: &Change<Row>,
        enters: bool,
        describer: &Describer,
    ) -> Result<(), Error> {
        let (goal, picks) = (describer.settings.goal, describer.settings.shortlist.pick.is_some());
        match change {
            Change::Row(change) if change.enters != enters => {}
            Change::Row(change) => {
                // Picks are sorted only once they are made.
                let key = sort_keys(&[&change.row], describer).pop().filter(|_| !picks);
                let layer = if key.is_some() { 0 } else { change.layer };
                match enters {
                    true => self.rows.insert((key, layer, change.row.n()), change.clone()),
                    false => self.rows.remove(&(key, layer, change.row.n())),
                };
            }
            Change::Count(count) => self.total = (count != "0").then(|| change.clone()),
            Change::Measure(size, _) => self.total = (*size > 0).then(|| change.clone()),
            Change::Groups(groups) if groups.enters != enters => {}
            Change::AllGroups(_) if !enters => {}
            groups => visit_groups(groups, goal, |_, rows, score| {
                let rank = Reverse(score.filter(|_| goal.ranks_groups()));
                let group = (rank, rows.iter().map(|row| row.n()).collect());
                _ = if enters {
                    self.groups.insert(group, score)
                } else {
                    self.groups.remove(&group)
                };
                for row in rows {
                    let (known, groups) = self.members.remove(&row.n()).unwrap_or((row.clone(), 0));
                    let member = if enters {
                        (row.clone(), groups + 1)
                    } else {
                        (known, groups.saturating_sub(1))
                    };
                    if member.1 > 0 {
                        self.members.insert(row.n(), member);
                    }
                }
            })?,
        }
        Ok(())
    }

    fn lines(&self, describer: &Describer) -> Vec<Change<Row>> {
        let wanted = &describer.settings.shortlist;
        let limit = wanted.limit.unwrap_or(usize::MAX);
        let rows = match wanted.pick {
            Some(_) => shortlist(&self.rows.values().collect::<Vec<_>>(), describer),
            None => self.rows.values().take(limit).cloned().collect(),
        };
        let groups = self.groups(true).take(limit);
        rows.into_iter().map(Change::Row).chain(groups).chain(self.total.clone()).collect()
    }

    fn groups(&self, enters: bool) -> impl Iterator<Item = Change<Row>> {
        self.groups.iter().map(move |((_, numbers), score)| {
            let rows = numbers.iter().map(|n| self.members[n].0.clone()).collect();
            let (k, scores) = (numbers.len(), score.iter().copied().collect());
            let members = (0..k as u32).collect();
            Change::Groups(Box::new(GroupChange { enters, rows, k, members, scores }))
        })
    }
}

/// Whether both would be written alike. A group shows its members' values only if they are selected.
fn is_same(a: &Change<Row>, b: &Change<Row>, describer: &Describer) -> bool {
    let json = |row: &Row| {
        let mut json = Vec::new();
        describer.write_json(row, &mut json);
        json
    };
    let same_values =
        |a: &Row, b: &Row| a.texts() == b.texts() || describer.selects() && json(a) == json(b);
    let same_rows = |a: &[Row], b: &[Row], with_values: bool| {
        a.len() == b.len()
            && a.iter().zip(b).all(|(a, b)| {
                (a.n(), a.id()) == (b.n(), b.id()) && (!with_values || same_values(a, b))
            })
    };
    match (a, b) {
        (Change::Row(a), Change::Row(b)) => {
            let [above_a, above_b] =
                [a, b].map(|change| change.parents.as_deref().map_or(&[][..], |parents| parents));
            (a.layer, a.pick, a.chance) == (b.layer, b.pick, b.chance)
                && same_rows(std::slice::from_ref(&a.row), std::slice::from_ref(&b.row), true)
                && same_rows(above_a, above_b, false)
        }
        (Change::Groups(a), Change::Groups(b)) => {
            let aggregate = |rows: &[Row]| -> Vec<String> {
                describer
                    .aggregate(&rows.iter().collect::<Vec<_>>())
                    .map(|value| value.cell())
                    .collect()
            };
            a.scores == b.scores
                && same_rows(&a.rows, &b.rows, describer.selects())
                && aggregate(&a.rows) == aggregate(&b.rows)
        }
        (Change::Count(a), Change::Count(b)) => a == b,
        (Change::Measure(a, x), Change::Measure(b, y)) => (a, x) == (b, y),
        _ => false,
    }
}
