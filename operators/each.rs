//! `each(…)`: a row counts once under each element of a list.

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use super::messages::Round;
use crate::model::{Event, each_key};
use crate::query::schema::Schema;

/// Gives a copy of each event to every key and entity of its row. The filters have taken a list of
/// keys as one key, which is sound, since a row then only loses to rows that share all its keys.
pub fn each<'scope>(
    events: StreamVec<'scope, Round, Event>,
    schema: &Arc<Schema>,
) -> StreamVec<'scope, Round, Event> {
    let (of_keys, of_entities) = schema.has_each();
    if !of_keys && !of_entities {
        return events;
    }
    events.flat_map(move |Event { row, kind }: Event| {
        let copies = places(row.key(), row.id(), (of_keys, of_entities));
        copies
            .map(|(key, id, position)| kind.of(Arc::new(row.renamed(key, id, row.n + position))))
            .collect::<Vec<_>>()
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
