//! Lists the G-Skyline groups one at a time, without storing them.
//!
//! A `GroupSet` is a snapshot of the k-skyband: its rows in input order, each with the positions of all its
//! dominators. A group is any `k` of those rows that include every dominator of each member.

use crate::kernel::dsg::Dsg;
use crate::kernel::limits::{Limits, MAX_STEPS};
use crate::kernel::plan::Goal;
use crate::kernel::points::Points;
use crate::model::{Change, Dominators, Error, GroupScore, GroupSet, Ranked};

impl<R: Ranked> GroupSet<R> {
    pub(super) fn new(points: &Points<R>, dsg: &Dsg) -> GroupSet<R> {
        let rows_at = |id| points.rows(id).iter().map(move |held| (held.row.n(), id, &held.row));
        let mut rows: Vec<_> = dsg.index().ids().into_iter().flat_map(rows_at).collect();
        rows.sort_unstable_by_key(|&(n, ..)| n);
        let dominators = |id| {
            let numbers =
                dsg.above(id).iter().flat_map(|&above| points.rows(above)).map(|held| held.row.n());
            let mut positions: Dominators =
                numbers.map(|n| rows.partition_point(|row| row.0 < n) as u32).collect();
            positions.sort_unstable();
            positions
        };
        GroupSet {
            above: rows.iter().map(|&(_, id, _)| dominators(id)).collect(),
            rows: rows.iter().map(|&(.., row)| row.clone()).collect(),
        }
    }

    /// Whether nothing dominates the row at `position`.
    pub(super) fn in_skyline(&self, position: usize) -> bool {
        self.above[position].is_empty()
    }

    /// Every group of `k` rows.
    pub fn groups(&self, k: usize) -> GroupEnumerator<'_> {
        let mut enumerator = GroupEnumerator::new(&self.above, k);
        enumerator.start(None);
        enumerator
    }

    /// The groups of `self` that are not groups of `other`, sorted and concatenated. Each group found uses up one
    /// of `allowance`, and it is an error to run out.
    ///
    /// Such a group holds a row that `other` lacks, or a row that has a dominator in `other` which it does not have
    /// here. This covers both the point-arriving and the point-expiring step of the paper, for a batch of any size.
    pub(super) fn groups_not_in(
        &self,
        other: &GroupSet<R>,
        k: usize,
        allowance: &mut u64,
        limits: Limits,
    ) -> Result<Vec<u32>, Error> {
        let mut enumerator = GroupEnumerator::new(&self.above, k);
        let mut members = Vec::new();
        let mut twin = 0;
        for (position, row) in self.rows.iter().enumerate() {
            while other.rows.get(twin).is_some_and(|other| other.n() < row.n()) {
                twin += 1;
            }
            let dominates_here = |&theirs: &u32| {
                let theirs = other.rows[theirs as usize].identity();
                let mut ours = self.above[position].iter();
                ours.any(|&ours| self.rows[ours as usize].identity() == theirs)
            };
            if other.rows.get(twin).is_some_and(|other| other.identity() == row.identity())
                && other.above[twin].iter().all(dominates_here)
            {
                continue;
            }
            enumerator.start(Some(position as u32));
            while let Some(group) = enumerator.next_group()? {
                let excess = || limits.too_many_groups("more groups change in one report than");
                *allowance = allowance.checked_sub(1).ok_or_else(excess)?;
                members.extend_from_slice(group);
                // Sorting takes a slice for each group, and a copy.
                let member_bytes = 2 * size_of::<u32>() + size_of::<&[u32]>() / k;
                limits.check_bytes(members.len() * member_bytes)?;
            }
            enumerator.marks[position] = Mark::Barred;
        }
        if members.chunks(k).is_sorted() {
            return Ok(members);
        }
        let mut groups: Vec<&[u32]> = members.chunks(k).collect();
        groups.sort();
        Ok(groups.concat())
    }
}

/// Visits each group of a change: whether it enters, its members and its score.
pub fn visit_groups<R: Ranked>(
    change: &Change<R>,
    goal: Goal,
    mut visit: impl FnMut(bool, Vec<&R>, Option<GroupScore>),
) -> Result<(), Error> {
    fn rows<'a, R>(members: &[u32], rows: &'a [R]) -> Vec<&'a R> {
        members.iter().map(|&member| &rows[member as usize]).collect()
    }
    match (change, goal) {
        (Change::Groups(change), _) => change
            .groups()
            .for_each(|(members, score)| visit(change.enters, rows(members, &change.rows), score)),
        (Change::AllGroups(set), Goal::Groups { k, .. }) => {
            let mut enumerator = set.groups(k as usize);
            while let Some(members) = enumerator.next_group()? {
                visit(true, rows(members, &set.rows), None);
            }
        }
        _ => {}
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Free,
    Chosen,
    Barred,
}

/// A depth-first search over the rows in input order. Choosing a row brings in its dominators,
/// and is allowed only if none of them has been passed over.
#[derive(Default)]
pub struct GroupEnumerator<'a> {
    above: &'a [Dominators],
    k: usize,
    marks: Vec<Mark>,
    chosen: Vec<u32>,
    /// For each open choice: the next row to try, and how many rows were chosen before it.
    choices: Vec<(usize, usize)>,
    /// Whether `chosen` is a group that has not been returned yet.
    complete: bool,
    group: Vec<u32>,
}

impl<'a> GroupEnumerator<'a> {
    fn new(above: &'a [Dominators], k: usize) -> GroupEnumerator<'a> {
        let marks = vec![Mark::Free; above.len()];
        GroupEnumerator { above, k, marks, ..GroupEnumerator::default() }
    }

    /// Starts listing the groups that contain the row `seed`, or all groups if it is `None`.
    fn start(&mut self, seed: Option<u32>) {
        if seed.is_none_or(|seed| self.choose(seed as usize, 0)) {
            self.complete = self.chosen.len() == self.k;
            if !self.complete {
                self.choices.push((0, self.chosen.len()));
            }
        }
    }

    /// The next group, as ascending positions in the set.
    pub fn next_group(&mut self) -> Result<Option<&[u32]>, Error> {
        let mut steps = 0;
        while !std::mem::take(&mut self.complete) {
            let Some((from, kept)) = self.choices.pop() else {
                self.keep(0);
                return Ok(None);
            };
            self.keep(kept);
            let end = (self.above.len() + kept + 1).saturating_sub(self.k);
            let row = (from..end).find(|&row| self.choose(row, row));
            steps += 8 + row.unwrap_or(end).saturating_sub(from) as u64;
            if steps > MAX_STEPS {
                return Err(Limits::NONE.too_entangled());
            }
            if let Some(row) = row {
                self.complete = self.chosen.len() == self.k;
                self.choices.push((row + 1, kept));
                if !self.complete {
                    self.choices.push((row + 1, self.chosen.len()));
                }
            }
        }
        self.group.clone_from(&self.chosen);
        self.group.sort_unstable();
        Ok(Some(&self.group))
    }

    /// Chooses `row` together with its dominators, and returns whether that was possible. It is not if they do not
    /// fit into the group, if one of them is barred, or if a dominator that is not yet chosen comes before `floor`.
    #[inline]
    fn choose(&mut self, row: usize, floor: usize) -> bool {
        if self.marks[row] != Mark::Free {
            return false;
        }
        let mut room = self.k - self.chosen.len() - 1;
        for &dominator in &self.above[row] {
            match self.marks[dominator as usize] {
                Mark::Chosen => {}
                Mark::Free if room > 0 && dominator as usize >= floor => room -= 1,
                _ => return false,
            }
        }
        for &member in [row as u32].iter().chain(&self.above[row]) {
            if std::mem::replace(&mut self.marks[member as usize], Mark::Chosen) == Mark::Free {
                self.chosen.push(member);
            }
        }
        true
    }

    fn keep(&mut self, count: usize) {
        self.chosen.drain(count..).for_each(|row| self.marks[row as usize] = Mark::Free);
    }
}
