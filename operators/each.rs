//! `each(…)`: a row counts once under each element of a list.
//!
//! For example, with `--by 'each(tags)'` a row with two tags becomes two rows, one under each tag.

use std::sync::Arc;

use timely::dataflow::StreamVec;

use super::rounds::at_barriers;
use crate::model::{Event, Ranked, each_key};
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome, Round};
use timely::dataflow::channels::pact::Pipeline;

/// Copies each event once for every key and id of its row. `has_each` says whether the key, and whether the id, is
/// a list.
///
/// The filters have treated a list of keys as a single key. That is sound, because a row then loses only to rows
/// that share all of its keys.
pub fn each<'scope>(
    events: StreamVec<'scope, Round, Event>,
    barriers: StreamVec<'scope, Round, Barrier>,
    has_each: (bool, bool),
    context: &Arc<Context>,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let context = context.clone();
    at_barriers("Each", events, Pipeline, barriers, move |arrivals, _, events, outcomes| {
        // The copies count towards the memory limit until they are sent on, since one row may have millions.
        let (mut bytes, mut accounted) = (0, 0);
        let copied =
            arrivals.into_iter().flatten().try_for_each(|Event { row, kind, query }: Event| {
                places(row.key(), row.id(), has_each).try_for_each(|(key, id, position)| {
                    let copy = row.renamed(key, id, row.n() + position);
                    bytes += size_of::<Event>() + copy.size();
                    events.push(Event { row: copy, kind, query });
                    context.account_in_steps(&mut accounted, bytes)
                })
            });
        if let Err(error) = copied.and(context.account(&mut accounted, 0)) {
            events.clear();
            outcomes.push(Outcome::Failed(error));
        }
        true
    })
}

/// Each pair of a key and an id that a row counts under, with the id's position in the row's list of ids.
/// `has_each` says whether `keys`, and whether `ids`, is a list.
#[inline]
pub fn places<'a>(
    keys: &'a [u8],
    ids: &'a [u8],
    has_each: (bool, bool),
) -> impl Iterator<Item = (&'a [u8], &'a [u8], u64)> {
    let split = |list: &'a [u8], is_list: bool| {
        is_list.then(|| each_key(list)).into_iter().flatten().chain((!is_list).then_some(list))
    };
    split(keys, has_each.0).flat_map(move |key| {
        split(ids, has_each.1).zip(0..).map(move |(id, position)| (key, id, position))
    })
}
