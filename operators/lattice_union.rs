//! The union of the workers' BTGs.

use std::sync::Arc;

use timely::ExchangeData;
use timely::dataflow::channels::pact::{DistributorPact, Pipeline};
use timely::dataflow::operators::Operator;
use timely::dataflow::{Stream, StreamVec};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::rounds::at_barriers;
use crate::kernel::pending::Pending;
use crate::kernel::sls::btg::Status;
use crate::kernel::sls::domain::{Domain, Node};
use crate::kernel::sls::keyed::KeyedBtg;
use crate::model::{Event, EventKind, Ranked};
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome};
use crate::runtime::wire::{ByKey, LatticeWords};

/// Sends the nodes that the workers have occupied to the worker of their key, where one BTG takes
/// them in, in input order. Passes on the rows that enter the skyline, and the nodes that they
/// displace from it.
pub fn lattice_union<'scope, T: Timestamp + TotalOrder, R: Ranked + ExchangeData>(
    events: StreamVec<'scope, T, Event<R>>,
    barriers: StreamVec<'scope, T, Barrier>,
    domain: &Domain,
    context: &Arc<Context>,
) -> (StreamVec<'scope, T, Event<R>>, StreamVec<'scope, T, Outcome<R>>) {
    let (mut union, domain, context) =
        (KeyedBtg::new(domain.clone()), domain.clone(), context.clone());
    let words: Stream<'scope, T, LatticeWords<R>> =
        events.unary(Pipeline, "LatticeWords", |_, _| {
            move |input, output| {
                input.for_each(|capability, events| {
                    let word = |event: &Event<R>| u64::from(domain.node_of(event.row.scores()));
                    let words = events.iter().map(word).collect();
                    output.session(&capability).give_container(&mut LatticeWords {
                        words,
                        events: std::mem::take(events),
                    });
                });
            }
        });

    let (mut pending, mut accounted) = (Pending::default(), 0);
    let input = (words, DistributorPact(|_| ByKey));
    at_barriers("LatticeUnion", input, barriers, move |arrivals, barrier, events, outcomes| {
        for LatticeWords { words, events } in arrivals {
            events
                .into_iter()
                .zip(words)
                .for_each(|(event, word)| pending.push(event, word as Node));
        }
        while let Some((event, node)) = pending.pop(barrier.due()) {
            let displace = |node| events.push(EventKind::Displaces(node).of(event.row.clone()));
            if union.offer(event.row.key(), node, displace) != Status::Dominated {
                events.push(event);
            }
        }
        if barrier.checkpoint {
            outcomes.push(Outcome::Saved(pending.save().collect()));
        }
        let bytes = union.bytes() + pending.bytes();
        outcomes.extend(context.account(&mut accounted, bytes).err().map(Outcome::Failed));
        true
    })
}
