//! `each(…)`: a row counts once under each element of a list.

use std::sync::Arc;

use timely::dataflow::StreamVec;

use super::rounds::at_barriers;
use crate::model::{Event, Ranked, each_key};
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome, Round};
use timely::dataflow::channels::pact::Pipeline;

/// Gives a copy of each event to every key and entity of its row. The filters have taken a list of
/// keys as one key, which is sound, since a row then only loses to rows that share all its keys.
pub fn each<'scope>(
    events: StreamVec<'scope, Round, Event>,
    barriers: StreamVec<'scope, Round, Barrier>,
    has_each: (bool, bool),
    context: &Arc<Context>,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let context = context.clone();
    at_barriers("Each", (events, Pipeline), barriers, move |arrivals, _, events, outcomes| {
        // The copies count until they are sent on. One row may have millions.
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

/// Each key and id that a row counts under, and the id's position among them.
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
