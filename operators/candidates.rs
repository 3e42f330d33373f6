//! A batch of rows, as the filters see it.

use std::rc::Rc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use crate::kernel::plan::Plan;
use crate::model::{Event, EventKind, NEVER, ScoreTable, Tick};

/// Rows of further keys pass unfiltered, so that a filter's cache stays small beside the result.
pub const MAX_CACHED_KEYS: usize = 220_000;

/// Scored rows, of which only the survivors are to be copied.
pub trait Candidates: 'static {
    type Row: 'static;
    fn plan(&self) -> &Plan;
    fn scores(&self) -> &ScoreTable;
    fn is_keyed(&self) -> bool;
    /// Whether every row takes part, under the empty key, so that whole columns can be filtered.
    fn is_uniform(&self) -> bool {
        !self.is_keyed()
    }
    /// Whether the rows join, and expire, in their order.
    fn is_ordered(&self) -> bool {
        true
    }
    fn takes_part(&self, _row: usize) -> bool {
        true
    }
    fn key(&self, row: usize) -> &[u8];
    /// When the row joins and when it expires.
    fn life(&self, _row: usize) -> (Tick, Tick) {
        (0, NEVER)
    }
    fn copy(&self, row: usize) -> Self::Row;

    /// The rows that take part, less any that a later row of the batch replaces unseen.
    fn unreplaced(&self) -> Vec<usize> {
        self.rows().collect()
    }

    /// The rows that take part.
    fn rows(&self) -> impl Iterator<Item = usize> {
        (0..self.scores().rows()).filter(|&row| self.takes_part(row))
    }
}

/// An operator that sends on the rows of each batch that `survivors` names.
pub fn filter_batches<'scope, T: Timestamp + TotalOrder, B: Candidates>(
    name: &str,
    batches: StreamVec<'scope, T, Rc<B>>,
    mut survivors: impl FnMut(&B) -> Vec<usize> + 'static,
) -> StreamVec<'scope, T, Event<B::Row>> {
    batches.unary(Pipeline, name, |_, _| {
        let mut newest = T::minimum();
        move |input, output| {
            input.for_each(|capability, batches| {
                let Some(time) = capability.least() else { return };
                // A row cannot be dropped for losing to one of a later time.
                let in_order = newest <= *time;
                newest = time.clone().max(newest.clone());
                for batch in batches.drain(..) {
                    let rows = if in_order { survivors(&batch) } else { batch.rows().collect() };
                    let events = rows.into_iter().map(|row| EventKind::Arrives.of(batch.copy(row)));
                    output.session(&capability).give_container(&mut events.collect());
                }
            });
        }
    })
}
