//! Merges the workers' lattices.

use std::sync::Arc;

use timely::dataflow::channels::pact::DistributorPact;
use timely::dataflow::operators::{Concat, Operator};
use timely::dataflow::{Stream, StreamVec};

use super::Setup;
use super::merge::merge;
use super::messages::{Event, Order, Outcome};
use super::rounds::Time;
use crate::kernel::lattice::{Domain, Node};
use crate::kernel::score::Score;
use crate::runtime::wire::{LatticeWords, ToFirstWorker};
use crate::source::row::Row;

/// Gathers the nodes that the workers have occupied on worker 0. There a lattice of their union
/// takes them in, epoch by epoch, and retracts the rows of each node that it comes to dominate.
pub fn lattice_union<'scope>(
    words: Stream<'scope, Time, LatticeWords>,
    restored: StreamVec<'scope, Time, Event>,
    orders: StreamVec<'scope, Time, Order>,
    domain: Domain,
    setup: &Arc<Setup>,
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
    merge(events.concat(restored), orders, setup)
}
