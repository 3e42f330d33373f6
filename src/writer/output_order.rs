//! The order in which the lines of a result are written, whichever workers they come from.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::kernel::plan::Goal;
use crate::model::{Change, GroupChange, Ranked, Report, Row, RowChange};
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Label, OutputLine};

fn groups(change: &GroupChange<Row>) -> impl Iterator<Item = Body<'_>> {
    change.groups().map(|(members, score)| Body::Group(members, &change.rows, score))
}

/// Visits the changes of one report, whose parts are sorted by key: removals first, then by key
/// and input order.
pub fn each_change(
    reports: &mut [Report],
    at: &Label,
    mut visit: impl FnMut(OutputLine) -> Result<(), Halt>,
) -> Result<(), Halt> {
    for report in &mut *reports {
        report.changes.sort_by_cached_key(|change| change.row().map_or(0, |change| change.row.n()));
    }
    let each_report = |enters| reports.iter().map(move |report| (enters, report));
    for (enters, report) in [false, true].into_iter().flat_map(each_report) {
        let mut visit = |body| {
            visit(OutputLine { change: Some((at, enters)), ..OutputLine::new(&report.key, body) })
        };
        for change in &report.changes {
            match change {
                Change::Row(change) if change.enters == enters => visit(Body::Row(change))?,
                Change::Count(count) if enters => visit(Body::Count(count))?,
                Change::Measure(measured) if enters => visit(Body::Measure(measured))?,
                Change::Groups(change) if change.enters == enters && change.scores.is_empty() => {
                    groups(change).try_for_each(&mut visit)?
                }
                Change::Groups(change) if change.enters == enters => {
                    let mut best: Vec<Body> = groups(change).collect();
                    best.sort_by_cached_key(member_numbers);
                    best.into_iter().try_for_each(&mut visit)?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// The rows of a whole result, in input order. For the goal of layers, they come by layer first.
pub fn result_rows(results: &[Report], goal: Goal) -> Vec<&RowChange<Row>> {
    let all = || results.iter().flat_map(|report| &report.changes).filter_map(Change::row);
    // One worker's rows mostly come in input order, and then need no sort.
    let mut rows = Vec::with_capacity(results.iter().map(|report| report.changes.len()).sum());
    rows.extend(all());
    if !all().map(|change| change.row.n()).is_sorted_by(|a, b| a < b) {
        rows.sort_by_cached_key(|change| change.row.n());
        rows.chunk_by_mut(|a, b| a.row.n() == b.row.n())
            .for_each(|rows| rows.sort_by_key(|change| change.row.key()));
    }
    if matches!(goal, Goal::Layers { .. }) && rows.iter().any(|change| change.layer > 1) {
        rows.sort_by_cached_key(|change| change.layer);
    }
    rows
}

/// Visits the lines of a whole result that are not rows: counts, measures and groups. Counts, measures and ranked
/// groups come by key, and other groups in input order. Each key gives at most `limit` groups.
pub fn each_group(
    results: &mut [Report],
    goal: Goal,
    limit: Option<usize>,
    mut visit: impl FnMut(OutputLine) -> Result<(), Halt>,
) -> Result<(), Halt> {
    let k = if let Goal::Groups { k, .. } = goal { k as usize } else { 1 };
    let mut visit = |key, body: Body| visit(OutputLine::new(key, body));
    let limit = limit.unwrap_or(usize::MAX);
    results.sort_by(|a, b| a.key.cmp(&b.key));
    let (mut enumerators, mut listed) = (Vec::new(), Vec::new());
    for (key, change) in
        results.iter().flat_map(|report| report.changes.iter().map(|change| (&*report.key, change)))
    {
        match change {
            Change::Row(_) => {}
            Change::Count(count) => visit(key, Body::Count(count))?,
            Change::Measure(measured) => visit(key, Body::Measure(measured))?,
            Change::Groups(change) if goal.ranks_groups() => {
                groups(change).take(limit).try_for_each(|body| visit(key, body))?
            }
            Change::Groups(change) => {
                listed.extend(groups(change).take(limit).map(|body| (key, body)))
            }
            Change::AllGroups(set) => enumerators.push((key, &set.rows, set.groups(k), limit)),
        }
    }
    listed.sort_by_cached_key(|(_, body)| member_numbers(body).first().copied());
    listed.into_iter().try_for_each(|(key, body)| visit(key, body))?;

    // Merge the keys' groups. Each key enumerates its groups in order, so the heap needs only one group per key,
    // ordered by the first member's row number and then by key. An entry without members is a placeholder that fetches
    // the key's first group.
    let mut heads: BinaryHeap<Reverse<(u64, usize, Vec<u32>)>> =
        (0..enumerators.len()).map(|index| Reverse((0, index, Vec::new()))).collect();
    while let Some(Reverse((_, index, mut members))) = heads.pop() {
        let (key, rows, enumerator, left) = &mut enumerators[index];
        if !members.is_empty() {
            visit(key, Body::Group(&members, rows, None))?;
        }
        if *left > 0
            && let Some(next) = enumerator.next_group()?
        {
            *left -= 1;
            next.clone_into(&mut members);
            heads.push(Reverse((rows[members[0] as usize].n(), index, members)));
        }
    }
    Ok(())
}

fn member_numbers(body: &Body) -> Vec<u64> {
    let Body::Group(members, rows, _) = body else { return Vec::new() };
    members.iter().map(|&member| rows[member as usize].n()).collect()
}
