//! Helpers for groups that are stored as an explicit list: keeping the best groups, and comparing two lists.
//!
//! A list holds the members of all its groups concatenated, `k` for each group, as positions in a list of rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::{Change, GroupChange, GroupScore, Ranked, display, row_label};

/// Keeps the groups of highest score. Ties go by ids if asked, and then by input order.
pub struct Ranking {
    wanted: usize,
    /// For each row, the rank of its id among all ids in text order. Empty unless ties go by ids.
    ids: Vec<u32>,
    /// Each kept group as (score, sorted id ranks, members). The worst group is on top of the heap.
    kept: BinaryHeap<(Reverse<GroupScore>, Vec<u32>, Vec<u32>)>,
}

impl Ranking {
    /// A ranking that keeps the `wanted` best groups of `rows`. See
    /// [`Plan::ties_by_id`](crate::kernel::plan::Plan).
    pub fn new<R: Ranked>(wanted: usize, rows: &[R], ties_by_id: Option<bool>) -> Ranking {
        let id = |row: &R, partitioned| match row.id() {
            [] => row_label(row.n(), partitioned),
            id => display(id).into_owned(),
        };
        let all = |partitioned| rows.iter().map(|row| id(row, partitioned)).collect();
        let texts: Vec<String> = ties_by_id.map(all).unwrap_or_default();
        let mut sorted: Vec<&String> = texts.iter().collect();
        sorted.sort_unstable();
        let place = |text| sorted.partition_point(|&other| other < text) as u32;
        Ranking { wanted, ids: texts.iter().map(place).collect(), kept: BinaryHeap::new() }
    }

    /// The least score that can still be kept, once there are enough groups.
    #[inline]
    pub fn bar(&self) -> Option<GroupScore> {
        if self.kept.len() != self.wanted {
            return None;
        }
        self.kept.peek().map(|(score, ..)| score.0)
    }

    pub fn offer(&mut self, members: &[u32], score: GroupScore) {
        let ids = members.iter().filter_map(|&member| self.ids.get(member as usize).copied());
        let mut ids: Vec<u32> = ids.collect();
        ids.sort_unstable();
        self.kept.push((Reverse(score), ids, members.to_vec()));
        if self.kept.len() > self.wanted {
            self.kept.pop();
        }
    }

    /// The kept groups, best first: their concatenated members, and their scores.
    pub fn finish(self) -> (Vec<u32>, Vec<GroupScore>) {
        let best = self.kept.into_sorted_vec();
        let members = best.iter().flat_map(|(.., members)| members).copied().collect();
        (members, best.iter().map(|(score, ..)| score.0).collect())
    }
}

/// Builds a `GroupChange` from groups whose `members` are positions in `all`. Only the rows that are members are
/// copied, and the positions are renumbered to match.
pub fn compact<R: Ranked>(
    enters: bool,
    all: &[R],
    k: usize,
    (mut members, scores): (Vec<u32>, Vec<GroupScore>),
) -> GroupChange<R> {
    let mut rows = Vec::new();
    let mut positions = vec![u32::MAX; all.len()];
    for member in &mut members {
        let position = &mut positions[*member as usize];
        if *position == u32::MAX {
            *position = rows.len() as u32;
            rows.push(all[*member as usize].clone());
        }
        *member = *position;
    }
    GroupChange { enters, rows, k, members, scores, is_rescored: false }
}

/// The groups that are in `these` but not in `those`. With `scores_count`, also the groups whose score differs
/// between the two lists.
pub fn difference<R: Ranked>(
    enters: bool,
    (these, those): (&GroupChange<R>, &GroupChange<R>),
    scores_count: bool,
) -> impl Iterator<Item = Change<R>> {
    let k = these.k;
    let [ours, theirs] =
        [these, those].map(|list| list.rows.iter().map(R::identity).collect::<Vec<_>>());
    fn numbers<'a, T: Copy>(members: &'a [u32], of: &'a [T]) -> impl Iterator<Item = T> {
        members.iter().map(|&member| of[member as usize])
    }
    let other = |group: u32| numbers(&those.members[group as usize * k..][..k], &theirs);
    let mut known: Vec<u32> = (0..(those.members.len() / k) as u32).collect();
    known.sort_unstable_by(|&a, &b| other(a).cmp(other(b)));
    // The members and the scores of the groups that differ, and of those that differ only in their chance.
    let mut lists: [(Vec<u32>, Vec<GroupScore>); 2] = Default::default();
    for (group, score) in these.groups() {
        let twin = known.binary_search_by(|&twin| other(twin).cmp(numbers(group, &ours)));
        let is_alike =
            |at: usize| !scores_count || those.scores.get(known[at] as usize).copied() == score;
        if !twin.is_ok_and(is_alike) {
            let is_rescored = twin.is_ok() && matches!(score, Some(GroupScore::Chance(_)));
            let (members, scores) = &mut lists[usize::from(is_rescored)];
            members.extend(group);
            scores.extend(score);
        }
    }
    let filled = lists.into_iter().zip([false, true]).filter(|(list, _)| !list.0.is_empty());
    filled.map(move |(list, is_rescored)| {
        Change::Groups(Box::new(GroupChange {
            is_rescored,
            ..compact(enters, &these.rows, k, list)
        }))
    })
}
