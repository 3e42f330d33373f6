//! Merges the workers' lattices.

use std::sync::Arc;

use timely::dataflow::channels::pact::DistributorPact;
use timely::dataflow::operators::{Concat, Operator};
use timely::dataflow::{Stream, StreamVec};

use super::context::Context;
use super::merge::merge;
use super::messages::{Barrier, Event, Outcome};
use super::rounds::Time;
use crate::kernel::sls::btg::{Domain, Node};
use crate::model::{Row, Score};
use crate::runtime::wire::{LatticeWords, ToFirstWorker};

/// Gathers the nodes that the workers have occupied on worker 0. There a lattice of their union
/// takes them in, epoch by epoch, and retracts the rows of each node that it comes to dominate.
pub fn lattice_union<'scope>(
    words: Stream<'scope, Time, LatticeWords>,
    restored: StreamVec<'scope, Time, Event>,
    barriers: StreamVec<'scope, Time, Barrier>,
    domain: Domain,
    context: &Arc<Context>,
) -> StreamVec<'scope, Time, Outcome> {
    let events: StreamVec<'scope, Time, Event> =
        words.unary(DistributorPact(|_| ToFirstWorker), "LatticeUnion", |_, _| {
            move |input, output| {
                input.for_each(|capability, LatticeWords { words, rows }| {
                    let event = |(node, mut row): (u64, Row)| {
                        row.scores = domain.classes(node as Node).map(Score::lowest).collect();
                        Event::Joins(Arc::new(row))
                    };
                    output
                        .session(&capability)
                        .give_iterator(words.drain(..).zip(rows.drain(..)).map(event));
                });
            }
        });
    merge(events.concat(restored), barriers, context)
}
