//! Combines the workers' lattice filters into one exact skyline for each key.
//!
//! Each worker has filtered only its own rows, with its own better-than graph (BTG, see `kernel/sls/btg.rs`). A
//! survivor may therefore still lose to a row of another worker. This operator offers all survivors of a key to one
//! more BTG, so the merge only has to apply the additions and removals that it is sent.

use std::sync::Arc;

use timely::ExchangeData;
use timely::dataflow::channels::pact::{DistributorPact, Pipeline};
use timely::dataflow::operators::Operator;
use timely::dataflow::{Stream, StreamVec};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::by_query::{Asking, ByQuery, QueryState};
use super::rounds::at_barriers;
use crate::kernel::pending::Pending;
use crate::kernel::plan::Filter;
use crate::kernel::sls::btg::Status;
use crate::kernel::sls::domain::Node;
use crate::kernel::sls::keyed::ArrayBytes;
use crate::kernel::sls::keyed::KeyedBtg;
use crate::model::{Error, QueryId, Tick};
use crate::model::{Event, EventKind, Ranked};
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome};
use crate::runtime::queries::{QueryForm, StandingQueries};
use crate::runtime::wire::{ByKey, LatticeWords};

/// Sends each row, with its lattice node, to the worker of its key, where one BTG takes the rows in input order.
/// Passes on the rows that enter the skyline, and a `Displaces` event for each node that they push out.
pub fn lattice_union<'scope, T: Timestamp + TotalOrder, R: Ranked + ExchangeData>(
    events: StreamVec<'scope, T, Event<R>>,
    barriers: StreamVec<'scope, T, Barrier>,
    asking: &Asking,
) -> (StreamVec<'scope, T, Event<R>>, StreamVec<'scope, T, Outcome<R>>) {
    let context = asking.context.clone();
    let words: Stream<'scope, T, LatticeWords<R>> =
        events.unary(Pipeline, "LatticeWords", |_, _| {
            move |input, output| {
                input.for_each(|capability, events| {
                    let word = |event: &Event<R>| match &context.plan.filter {
                        Filter::Sls(domain) => u64::from(domain.node_of(&event.row.scores())),
                        _ => NO_NODE,
                    };
                    let words = events.iter().map(word).collect();
                    let mut both = LatticeWords { words, events: std::mem::take(events) };
                    output.session(&capability).give_container(&mut both);
                });
            }
        });

    let arrays = ArrayBytes::default();
    let mut unions = ByQuery::new(asking, move |QueryForm { context, .. }| Union {
        btgs: match &context.plan.filter {
            Filter::Sls(domain) => Some(KeyedBtg::new(domain.clone(), arrays.clone())),
            _ => None,
        },
        context: context.clone(),
        pending: Pending::default(),
        accounted: 0,
    });
    let pact = DistributorPact(|_| ByKey);
    let uses_lattice = |standings: &StandingQueries| {
        standings.all.iter().any(|own| matches!(own.form.context.plan.filter, Filter::Sls(_)))
    };
    let (mut has_lattice, asking) = (uses_lattice(&asking.first), asking.clone());
    at_barriers(
        "LatticeUnion",
        words,
        pact,
        barriers,
        move |arrivals, barrier, events, outcomes| {
            if let Some(Ok(standings)) =
                barrier.roster.as_ref().map(|roster| asking.standings(roster))
            {
                has_lattice |= uses_lattice(&standings);
            }
            if !has_lattice {
                arrivals.into_iter().for_each(|mut arrived| events.append(&mut arrived.events));
                return true;
            }
            let pairs = arrivals.into_iter().flat_map(|own| own.events.into_iter().zip(own.words));
            let arrivals = pairs.map(|(event, word)| (event.query, (event, word)));
            unions.step(arrivals, barrier, events, outcomes)
        },
    )
}

/// Sent in place of a node when the job's own plan has no lattice, as with `--queries`. The receiver then computes
/// the node from the query's lattice, if the query has one.
const NO_NODE: u64 = u64::MAX;

struct Union<R> {
    context: Arc<Context>,
    /// `None` for a query without a lattice, whose rows pass straight through.
    btgs: Option<KeyedBtg>,
    pending: Pending<R, Node>,
    accounted: usize,
}

impl<R: Ranked> QueryState for Union<R> {
    type In = (QueryId, (Event<R>, u64));
    type Out = Event<R>;
    type Row = R;

    fn admit(
        &mut self,
        items: impl Iterator<Item = Self::In>,
        _: &Barrier,
        events: &mut Vec<Event<R>>,
    ) -> Result<(), Error> {
        for (_, (event, word)) in items {
            match &self.btgs {
                None => events.push(event),
                Some(btgs) if word == NO_NODE => {
                    let node = btgs.domain().node_of(&event.row.scores());
                    self.pending.push(event, node)
                }
                Some(_) => self.pending.push(event, word as Node),
            }
        }
        Ok(())
    }

    fn run(
        &mut self,
        barrier: &Barrier,
        _: Tick,
        events: &mut Vec<Event<R>>,
        outcomes: &mut Vec<Outcome<R>>,
    ) -> Result<bool, Error> {
        let Some(btgs) = &mut self.btgs else { return Ok(true) };
        while let Some((event, node)) = self.pending.pop(barrier.due()) {
            let displace = |node| events.push(EventKind::Displaces(node).of(event.row.clone()));
            if btgs.offer(event.row.key(), node, displace) != Status::Dominated {
                events.push(event);
            }
        }
        if barrier.checkpoint {
            outcomes.push(Outcome::Saved(self.pending.save().collect()));
        }
        self.context.account(&mut self.accounted, btgs.bytes() + self.pending.bytes())?;
        Ok(true)
    }

    fn next_work(&mut self) -> Option<Tick> {
        self.pending.next_tick()
    }

    fn accounted(&mut self) -> &mut usize {
        &mut self.accounted
    }

    fn is_blank(&self) -> bool {
        self.btgs.is_none()
    }
}
