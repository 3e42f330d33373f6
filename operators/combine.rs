//! `--per`, where no row leaves and only the last result counts: each worker sums up its own rows.

use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;

use super::candidates::{Candidates, MAX_CACHED_KEYS};
use super::each::places;
use super::rounds::at_barriers;
use super::watermarks::TimedBatch;
use crate::kernel::accumulator::Accumulator;
use crate::kernel::entity_table::EntityTable;
use crate::model::{Event, EventKind, entity_number};
use crate::query::entities::{Entities, Totals};
use crate::query::schema::Schema;
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome, Round};

/// What the table holds for an entity beyond its accumulators, and what its partial will take.
const ENTITY_BYTES: usize = 350;

/// Sends a partial for each entity when a result or a checkpoint is due, or it holds too many.
pub fn combine<'scope>(
    batches: StreamVec<'scope, Round, Rc<TimedBatch>>,
    barriers: StreamVec<'scope, Round, Barrier>,
    (schema, entities): (&Arc<Schema>, &Entities),
    context: &Arc<Context>,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let (has_each, entities, context) = (schema.has_each(), entities.clone(), context.clone());
    let most_bytes = context.plan.limits.max_bytes / 8 / batches.scope().peers();
    let (mut bytes, mut accounted) = (0, 0);
    let width = entities.aggregates.len();
    // By slot: each entity's number, and its accumulators.
    let (mut table, mut numbers, mut totals) = (EntityTable::default(), Vec::new(), Vec::new());
    let logic = move |batches: Vec<Vec<Rc<TimedBatch>>>,
                      barrier: &Barrier,
                      events: &mut Vec<Event>,
                      outcomes: &mut Vec<Outcome>| {
        for batch in batches.into_iter().flatten() {
            let mut slots = Vec::with_capacity(batch.scored.len());
            let mut add = |row, (key, id, position): (&[u8], &[u8], u64)| {
                let slot = table.slot(key, id, || {
                    bytes += ENTITY_BYTES
                        + 2 * (width * size_of::<Accumulator>() + key.len() + id.len());
                    numbers.push(0);
                    totals.extend(entities.accumulators(false));
                }) as usize;
                numbers[slot] = (entity_number(batch.n(row)) + position).max(numbers[slot]);
                slots.push((row as u32, slot as u32));
                context.account_in_steps(&mut accounted, bytes + size_of_val(&slots[..]))
            };
            let added = batch.rows().try_for_each(|row| {
                let (key, id) = (batch.key(row), batch.scored.id(row));
                match has_each {
                    (false, false) => add(row, (key, id, 0)),
                    _ => places(key, id, has_each).try_for_each(|place| add(row, place)),
                }
            });
            if let Err(error) = added {
                outcomes.push(Outcome::Failed(error));
                return true;
            }
            batch.scored.accumulate(&slots, batch.n(0), &mut totals);
        }
        if barrier.checkpoint
            || barrier.preview
            || barrier.gives_result
            || barrier.finish
            || numbers.len() > MAX_CACHED_KEYS
            || bytes > most_bytes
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
            (totals, bytes) = (Vec::new(), 0);
        }
        outcomes.extend(context.account(&mut accounted, bytes).err().map(Outcome::Failed));
        true
    };
    at_barriers("Combine", (batches, Pipeline), barriers, logic)
}
