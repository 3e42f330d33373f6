//! Pools: what several queries share is held once, and each query gets only what may matter to it.
//!
//! Under `--per`, a pool holds [`entities`]. Under `--latest-by` with many queries, it holds [`rows`]. The one query
//! of `-q` is its own pool. Up to this operator, the id on an event is that of a pool. After it, the id is that of a query.

mod entities;
mod members;
mod rows;
mod subscribers;

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;

use self::entities::EntityPool;
use self::members::Members;
use self::rows::RowPool;
use self::subscribers::{Publication, Subscribers};
use super::by_query::{Asking, ByQuery, QueryState};
use super::reports::{Occasion, Reporter, Schedule};
use super::rounds::at_barriers;
use crate::kernel::pending::Pending;
use crate::model::{EARLIEST, Error, Event, EventKind, QueryId, Ranked, Row, Tick};
use crate::runtime::context::Context;
use crate::runtime::messages::{Arrival, Barrier, Outcome, Round};
use crate::runtime::queries::StandingQueries;

/// Turns the rows of pools into the events of their queries, on the worker of each entity or row.
pub fn pools<'scope>(
    arrivals: StreamVec<'scope, Round, Arrival>,
    barriers: StreamVec<'scope, Round, Barrier>,
    asking: &Asking,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let mut states = ByQuery::new(asking, |form| Pool {
        context: form.context.clone(),
        members: match form.schema.entities {
            Some(_) => Box::new(EntityPool::new(form)),
            None => Box::new(RowPool::default()),
        },
        subscribers: Subscribers::default(),
        replacements: Pending::default(),
        is_restoring: false,
        schedule: Schedule::new(),
        accounted: 0,
    });
    let pact = Exchange::new(Arrival::worker);
    at_barriers("Pools", arrivals, pact, barriers, move |arrivals, barrier, events, outcomes| {
        let is_replacement = |arrival: &Arrival| {
            matches!(arrival, Arrival::Event(Event { kind: EventKind::Replaced(_), .. }, _))
        };
        let (mut replaced, others): (Vec<_>, Vec<_>) =
            arrivals.into_iter().flatten().partition(is_replacement);
        replaced.sort_by_key(Arrival::pool);
        // A replacement has the id of its table, and goes to each pool that follows the table.
        let standings = states.standings_at(barrier);
        let copies = replaced.chunk_by(|a, b| a.pool() == b.pool()).flat_map(|replaced| {
            let pools = standings.followers(replaced[0].pool(), &barrier.starts).into_iter();
            pools.flat_map(move |pool| replaced.iter().map(move |arrival| arrival.for_pool(pool)))
        });
        states.step(others.into_iter().chain(copies), barrier, events, outcomes)
    })
}

struct Pool {
    context: Arc<Context>,
    members: Box<dyn Members>,
    subscribers: Subscribers,
    replacements: Pending<Row>,
    is_restoring: bool,
    schedule: Schedule,
    accounted: usize,
}

impl Pool {
    fn publish(
        &mut self,
        tick: Tick,
        kind: EventKind,
        events: &mut Vec<Event>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Error> {
        let mut changed = self.members.report();
        changed.sort_unstable();
        let report = Publication { members: &*self.members, changed: &changed, tick, kind };
        self.subscribers.publish(&report, events, outcomes)
    }
}

impl QueryState for Pool {
    type In = Arrival;
    type Out = Event;
    type Row = Row;

    const NAMES_QUERIES: bool = true;

    fn renew(&mut self, pool: QueryId, standings: &StandingQueries) {
        if let Some(standing) = standings.get(pool) {
            self.subscribers.renew(&standing.form, standings.subscribers(pool));
        }
    }

    fn admit(
        &mut self,
        arrivals: impl Iterator<Item = Arrival>,
        _: &Barrier,
        _: &mut Vec<Event>,
    ) -> Result<(), Error> {
        for arrival in arrivals {
            if let Arrival::Event(event, _) = &arrival {
                if let EventKind::Replaced(_) = event.kind {
                    self.replacements.push(event.clone(), ());
                    continue;
                } else if event.kind == EventKind::Live {
                    (self.is_restoring, self.schedule.window_end) =
                        (true, Some(event.row.expires()));
                }
            }
            self.members.admit(arrival);
        }
        Ok(())
    }

    fn run(
        &mut self,
        barrier: &Barrier,
        since: Tick,
        events: &mut Vec<Event>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<bool, Error> {
        let context = self.context.clone();
        let tracks_changes = context.output.tracks_changes();
        if std::mem::take(&mut self.is_restoring) {
            self.members.join(EARLIEST);
            if tracks_changes {
                self.publish(since, EventKind::Live, events, outcomes)?;
            }
        }
        self.make_reports(&context, barrier, since, events, outcomes)?;
        if (tracks_changes || barrier.finish || barrier.preview || barrier.gives_result)
            && !barrier.is_muted
        {
            let tick = barrier.flush.or(barrier.catches_up).unwrap_or(barrier.closed);
            self.publish(tick, EventKind::Joins, events, outcomes)?;
        }
        if barrier.checkpoint {
            self.members.save(self.schedule.window_end, outcomes);
            outcomes.push(Outcome::Saved(self.replacements.save().collect()));
        }
        if barrier.finish && context.watched.is_some() {
            self.members.explain(barrier.due(), events)?;
        }
        let own = self.members.tidy() + self.replacements.bytes();
        match context.account(&mut self.accounted, own + self.subscribers.bytes) {
            // With many queries, the rows sent to a query are charged to that query. The pool fails only if its own
            // members exceed the limit.
            Err(_) if context.has_queries => context.plan.limits.check_bytes(own).map(|()| true),
            accounted => accounted.map(|()| true),
        }
    }

    fn next_work(&mut self) -> Option<Tick> {
        self.next_due()
    }

    fn accounted(&mut self) -> &mut usize {
        &mut self.accounted
    }

    fn passed_on(&self) -> usize {
        self.subscribers.bytes
    }
}

impl Reporter for Pool {
    fn schedule(&mut self) -> &mut Schedule {
        &mut self.schedule
    }

    fn waits(&self) -> [Option<Tick>; 2] {
        let [join, expiry] = self.members.waits();
        [join.into_iter().chain(self.replacements.next_tick()).min(), expiry]
    }

    fn advance(
        &mut self,
        tick: Tick,
        occasion: Occasion,
        barrier: &Barrier,
        events: &mut Vec<Event>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<usize, Error> {
        self.members.join(tick);
        while let Some((replaced, ())) = self.replacements.pop(tick) {
            self.members.replace(&replaced);
        }
        self.members.expire(tick);
        if occasion != Occasion::Flush && !barrier.is_muted {
            self.publish(tick.min(barrier.due()), EventKind::Joins, events, outcomes)?;
        }
        if occasion == Occasion::WindowEnd {
            self.members.reset();
            self.subscribers.reset();
        }
        Ok(0)
    }
}
