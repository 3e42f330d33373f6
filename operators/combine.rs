//! `--per`, where no row leaves and only the last result counts: each worker sums up its own rows.

use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;

use super::candidates::{Candidates, MAX_CACHED_KEYS};
use super::each::places;
use super::messages::{Barrier, Outcome, Round};
use super::rounds::at_barriers;
use super::watermarks::TimedBatch;
use crate::kernel::entity_table::EntityTable;
use crate::model::{Event, EventKind, entity_number};
use crate::query::entities::{Entities, Totals};
use crate::query::schema::Schema;

/// Sends a partial for each entity when a result or a checkpoint is due, or it holds too many.
pub fn combine<'scope>(
    batches: StreamVec<'scope, Round, Rc<TimedBatch>>,
    barriers: StreamVec<'scope, Round, Barrier>,
    schema: &Arc<Schema>,
    entities: &Entities,
) -> StreamVec<'scope, Round, Event> {
    let (has_each, entities) = (schema.has_each(), entities.clone());
    let width = entities.aggregates.len();
    // By slot: each entity's number, and its accumulators.
    let (mut table, mut numbers, mut totals) = (EntityTable::default(), Vec::new(), Vec::new());
    let logic = move |batches: Vec<Vec<Rc<TimedBatch>>>,
                      barrier: &Barrier,
                      events: &mut Vec<Event>,
                      _: &mut Vec<Outcome>| {
        for batch in batches.into_iter().flatten() {
            let mut slots = Vec::with_capacity(batch.scored.len());
            let mut add = |row, (key, id, position): (&[u8], &[u8], u64)| {
                let slot = table.slot(key, id, || {
                    numbers.push(0);
                    totals.extend(entities.accumulators(false));
                }) as usize;
                numbers[slot] = (entity_number(batch.n(row)) + position).max(numbers[slot]);
                slots.push((row as u32, slot as u32));
            };
            for row in batch.rows() {
                let (key, id) = (batch.key(row), batch.scored.id(row));
                if has_each == (false, false) {
                    add(row, (key, id, 0));
                } else {
                    places(key, id, has_each).for_each(|place| add(row, place));
                }
            }
            batch.scored.accumulate(&slots, batch.n(0), &mut totals);
        }
        if barrier.checkpoint
            || barrier.preview
            || barrier.gives_result
            || barrier.finish
            || numbers.len() > MAX_CACHED_KEYS
        {
            for (slot, ((key, id, ()), n)) in
                std::mem::take(&mut table).iter().zip(numbers.drain(..)).enumerate()
            {
                let partial = entities.partial_row(&Totals {
                    key,
                    id,
                    n,
                    accumulators: &totals[slot * width..][..width],
                });
                events.push(EventKind::Joins.of(Arc::new(partial)));
            }
            totals.clear();
        }
        true
    };
    at_barriers("Combine", (batches, Pipeline), barriers, logic).0
}
