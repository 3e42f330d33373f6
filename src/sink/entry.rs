//! Results as they reach the sink, and the order in which their lines are written.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use super::destination::Halt;
use crate::kernel::plan::{Goal, GroupForm, TooLarge};
use crate::model::{Change, Error, GroupChange, RowChange, SharedRow, Tick, grouped};

/// What changed for one key at one report.
#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    /// Whether it is off the schedule: on silence, or at the end.
    pub extra: bool,
    pub tick: Tick,
    pub key: Box<[u8]>,
    pub changes: Vec<Change<SharedRow>>,
}

/// What `why` finds for one row.
#[derive(Clone, Serialize, Deserialize)]
pub struct Explanation {
    pub row: SharedRow,
    pub finding: Finding,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Finding {
    InSkyline,
    /// By these skyline rows, in input order.
    Beaten(Vec<SharedRow>),
    Expired(Tick),
    Replaced(Tick),
    /// It joins only at this tick.
    Pending(Tick),
    Filtered,
    Incomplete,
    Unreadable,
}

/// One line of output.
pub struct Entry<'a> {
    /// For a change: the label of its report, and whether it enters.
    pub change: Option<(&'a str, bool)>,
    pub key: &'a [u8],
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Row(&'a RowChange<SharedRow>),
    /// The members, as positions in a list of rows, and the score.
    Group(&'a [u32], &'a [SharedRow], Option<u64>),
    Count(&'a str),
}

/// The error for a G-Skyline beyond its limits.
pub fn too_many_groups(excess: &TooLarge, form: GroupForm, limit: u64) -> Error {
    let smaller = "a smaller k or window, or coarser preferences (step, buckets)";
    let limit = grouped(limit);
    Error::data(match (excess, form) {
        (TooLarge::Groups(Some(count)), GroupForm::Best(_)) => format!(
            "there are {} groups, too many to rank under --max-groups ({limit}); use --count, {smaller}",
            grouped(count)
        ),
        (TooLarge::Groups(Some(count)), _) => format!(
            "there are {} groups, more than --max-groups ({limit}); use --count, {smaller}",
            grouped(count)
        ),
        (TooLarge::Groups(None), _) => format!(
            "more groups change in one report than --max-groups ({limit}); use --count, {smaller}"
        ),
        _ => format!(
            "the groups are too entangled to count or list in reasonable time; use {smaller}"
        ),
    })
}

fn group_size(goal: Goal) -> usize {
    if let Goal::Groups { k, .. } = goal { k as usize } else { 1 }
}

fn groups(change: &GroupChange<SharedRow>, k: usize) -> impl Iterator<Item = Body<'_>> {
    change.members.chunks(k).enumerate().map(|(index, members)| {
        Body::Group(members, &change.rows, change.scores.get(index).copied())
    })
}

/// Visits the changes of one report, whose parts are sorted by key: removals first, then by key
/// and input order.
pub fn each_change(
    reports: &mut [Report],
    at: &str,
    goal: Goal,
    mut visit: impl FnMut(Entry) -> Result<(), Halt>,
) -> Result<(), Halt> {
    for report in &mut *reports {
        report.changes.sort_by_cached_key(|change| {
            if let Change::Row(change) = change { change.row.n } else { 0 }
        });
    }
    for (enters, report) in [false, true]
        .into_iter()
        .flat_map(|enters| reports.iter().map(move |report| (enters, report)))
    {
        let mut visit = |body| visit(Entry { change: Some((at, enters)), key: &report.key, body });
        for change in &report.changes {
            match change {
                Change::Row(change) if change.enters == enters => visit(Body::Row(change))?,
                Change::Count(count) if enters => visit(Body::Count(count))?,
                Change::Groups(change) if change.enters == enters && change.scores.is_empty() => {
                    groups(change, group_size(goal)).try_for_each(&mut visit)?
                }
                Change::Groups(change) if change.enters == enters => {
                    let mut best: Vec<Body> = groups(change, group_size(goal)).collect();
                    best.sort_by_cached_key(|body| {
                        if let Body::Group(members, rows, _) = body {
                            numbers(members, rows)
                        } else {
                            Vec::new()
                        }
                    });
                    best.into_iter().try_for_each(&mut visit)?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// Visits a whole result: rows by layer and input order, groups in input order, and counts and
/// best groups by key.
pub fn each_result(
    results: &mut [Report],
    goal: Goal,
    is_keyed: bool,
    mut visit: impl FnMut(Entry) -> Result<(), Halt>,
) -> Result<(), Halt> {
    let mut visit = |key, body: Body| visit(Entry { change: None, key, body });
    if results.is_empty()
        && !is_keyed
        && matches!(goal, Goal::Groups { form: GroupForm::Count, .. })
    {
        return visit(&[], Body::Count("0"));
    }
    results.sort_by(|a, b| a.key.cmp(&b.key));
    let (mut rows, mut enumerators) = (Vec::new(), Vec::new());
    for (key, change) in
        results.iter().flat_map(|report| report.changes.iter().map(|change| (&*report.key, change)))
    {
        match change {
            Change::Row(change) => rows.push((change.layer, change.row.n, change)),
            Change::Count(count) => visit(key, Body::Count(count))?,
            Change::Groups(change) => {
                groups(change, group_size(goal)).try_for_each(|body| visit(key, body))?
            }
            Change::AllGroups(set) => {
                enumerators.push((key, &set.rows, set.groups(group_size(goal))))
            }
        }
    }
    rows.sort_unstable_by_key(|&(layer, n, _)| (layer, n));
    rows.into_iter().try_for_each(|(.., change)| visit(change.row.key(), Body::Row(change)))?;

    // Each key lists its groups in order, and no two share a row, so first members decide the merge.
    let mut heads: BinaryHeap<Reverse<(u64, usize, Vec<u32>)>> =
        (0..enumerators.len()).map(|index| Reverse((0, index, Vec::new()))).collect();
    while let Some(Reverse((_, index, mut members))) = heads.pop() {
        let (key, rows, enumerator) = &mut enumerators[index];
        if !members.is_empty() {
            visit(key, Body::Group(&members, rows, None))?;
        }
        if let Some(next) = enumerator
            .next_group()
            .map_err(|excess| too_many_groups(&excess, GroupForm::List, 0))?
        {
            next.clone_into(&mut members);
            heads.push(Reverse((rows[members[0] as usize].n, index, members)));
        }
    }
    Ok(())
}

fn numbers(members: &[u32], rows: &[SharedRow]) -> Vec<u64> {
    members.iter().map(|&member| rows[member as usize].n).collect()
}
