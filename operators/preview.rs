//! Builds previews for a viewer or a picture: the first rows or groups of the result, and a sample of the other
//! rows.
//!
//! A preview is best effort: an error in computing one is ignored here.

use std::rc::Rc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use super::candidates::Candidates;
use super::watermarks::TimedBatch;
use crate::kernel::key_state::KeyState;
use crate::kernel::keyed_state::KeyedState;
use crate::kernel::limits::Limits;
use crate::kernel::plan::{Goal, GroupForm, Plan, Removals};
use crate::model::{Change, Preview, Ranked, RowRank, RowStatus, Sampler};
use crate::runtime::context::Context;
use crate::runtime::messages::{Outcome, Round};

/// The most groups of a key that are shown.
const GROUPS: usize = 20;

/// Draws each worker's sample of the rows.
pub fn sample<'scope>(
    batches: StreamVec<'scope, Round, Rc<TimedBatch>>,
) -> StreamVec<'scope, Round, Outcome> {
    let mut sampler = Sampler::of_all();
    batches.flat_map(move |batch| {
        let (now, _) = batch.life(batch.scored.len().checked_sub(1)?);
        let ranked =
            (0..batch.scored.len()).filter(|&row| batch.scored.statuses[row] == RowStatus::Ranked);
        let drawn = sampler.draw(now, ranked.map(|row| (row, batch.n(row), batch.life(row).1)));
        Some(Outcome::Sampled(drawn.into_iter().map(|row| batch.copy(row)).collect()))
    })
}

/// The preview of the keys that one worker holds.
pub fn preview<R: Ranked>(
    context: &Context,
    keys: &mut KeyedState<R>,
    is_last: bool,
) -> Preview<R> {
    let (plan, mut preview) = (&context.plan, Preview::new(is_last));
    let mut sample = if is_last { Sampler::of_all() } else { Sampler::default() };
    for (_, state) in keys.iter_mut() {
        if plan.removals == Removals::Any {
            state.rows().for_each(|row| _ = sample.offer(row.n(), row.expires(), row.clone()));
        }
        if let Some(measures) = context.nearness() {
            for rows in state.rows_by_key(plan) {
                let near = measures.near_front(rows, plan).into_iter();
                preview.add(near.map(|(row, layer)| (row, RowRank::in_layer(layer))).collect());
            }
        } else if plan.threshold.is_some() && plan.goal == Goal::SKYLINE {
            let mut changes = Vec::new();
            // The error can be ignored here, because the job's own result fails in the same way.
            let _ = state.result(plan, &mut changes);
            let standing = |chance| RowRank { layer: 1, chance };
            let rows = changes.iter().filter_map(Change::row);
            preview.add(rows.map(|change| (&change.row, standing(change.chance))).collect());
        } else {
            let mut rows: Vec<_> =
                state.ranked(plan).map(|(row, layer)| (row, RowRank::in_layer(layer))).collect();
            // The batch kernel holds the rows of all keys in one state.
            rows.sort_by_key(|(row, _)| row.key());
            rows.chunk_by(|a, b| a.0.key() == b.0.key())
                .for_each(|rows| preview.add(rows.to_vec()));
        }
    }
    (preview.sample, preview.live) = (sample.items().cloned().collect(), sample.offered());
    preview.trim();
    if let Goal::Groups { k, form } = plan.goal {
        let shown = preview.group_keys();
        let is_shown = |key: &[u8]| shown.iter().any(|one| **one == *key);
        for (key, state) in keys.iter_mut().filter(|(key, _)| is_shown(key)) {
            add_groups(&mut preview, plan, key, state, k, form);
        }
    }
    preview
}

fn add_groups<R: Ranked>(
    preview: &mut Preview<R>,
    plan: &Plan,
    key: &[u8],
    state: &mut KeyState<R>,
    k: u32,
    form: GroupForm,
) {
    let shown = match form {
        GroupForm::Best(wanted) => (GroupForm::Best(wanted.min(GROUPS)), plan.limits.max_groups),
        _ if plan.threshold.is_some() => (GroupForm::Best(GROUPS), u64::MAX),
        _ => (GroupForm::List, u64::MAX),
    };
    let mut changes = Vec::new();
    for (form, max_groups) in [(GroupForm::Count, u64::MAX), shown] {
        let limits = Limits { max_groups, ..plan.limits };
        let plan = Plan { goal: Goal::Groups { k, form }, limits, ..plan.clone() };
        // Ignore a limit error: a result that is too large to show now may be small again by the end of the job.
        let _ = state.result(&plan, &mut changes);
    }
    let rows = |members: &[u32], rows: &[R]| {
        members.iter().map(|&member| rows[member as usize].clone()).collect()
    };
    for change in changes {
        match change {
            Change::Count(count) => _ = preview.counts.insert(key.into(), count.to_string()),
            Change::Groups(best) => {
                let groups = best.groups().map(|(group, score)| (rows(group, &best.rows), score));
                preview.groups.extend(groups.take(GROUPS));
            }
            Change::AllGroups(set) => {
                let mut enumerator = set.groups(k as usize);
                let next = || Some((rows(enumerator.next_group().ok()??, &set.rows), None));
                preview.groups.extend(std::iter::from_fn(next).take(GROUPS));
            }
            Change::Row(_) | Change::Measure(..) => {}
        }
    }
}
