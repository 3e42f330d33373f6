//! `--latest-by`: each row replaces the one before it with the same value.
//!
//! Each value has a slot, which its latest row overwrites. Of two rows, the one with the later time is
//! the latest, and of two with one time, the one that was read last. A row that `--where` leaves out still
//! takes the slot, so the readings `a,30` and `a,error` leave the sensor `a` without a row in the result.
//!
//! For one query of rows, a slot holds the row, and the merge hears when rows join and are replaced. Where rows go
//! to [pools](super::pool), a slot holds only the row's number and time, and the pools hear which numbers are
//! replaced. Many queries then share one table.

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;

use super::by_query::{Asking, ByQuery, QueryState};
use super::latest_table::{Holder, Latest};
use super::rounds::at_barriers;
use crate::kernel::key_table::LOOKAHEAD;
use crate::kernel::pending::Pending;
use crate::model::{EVERY_MARK, Error, Event, EventKind, Ranked, Row, Tick, split_table};
use crate::runtime::context::{Context, Viewer};
use crate::runtime::messages::{Barrier, Outcome, Round};
use crate::runtime::queries::QueryForm;
use crate::runtime::wire::route;

/// Turns arrivals into joins and replacements, on the worker of each value.
pub fn latest_by<'scope>(
    events: StreamVec<'scope, Round, Event>,
    barriers: StreamVec<'scope, Round, Barrier>,
    asking: &Asking,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let context = &asking.context;
    match context.plan.has_pools() && !context.control.history.has_latest_rows() {
        true => replace::<()>(events, barriers, asking),
        false => replace::<Option<Row>>(events, barriers, asking),
    }
}

fn replace<'scope, H: Holder>(
    events: StreamVec<'scope, Round, Event>,
    barriers: StreamVec<'scope, Round, Barrier>,
    asking: &Asking,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let peers = events.scope().peers();
    // A retraction by pattern may match values on any worker. So each worker gets a copy, whose id is the number of
    // that worker.
    let copies = move |event: Event| {
        let is_pattern = event.row.latest_by().first() == Some(&EVERY_MARK);
        let workers = if event.kind == EventKind::Arrives && is_pattern { 0..peers } else { 0..0 };
        let copy = |worker: usize| Event {
            row: event.row.renamed(&[], &worker.to_le_bytes(), event.row.n()),
            ..event
        };
        let copies = Vec::from_iter(workers.map(copy));
        copies.is_empty().then_some(event).into_iter().chain(copies)
    };
    let to_worker = move |Event { row, .. }: &Event| match row.latest_by() {
        _ if peers == 1 => 0,
        [EVERY_MARK, ..] => {
            row.id().first_chunk().map_or(0, |&number| usize::from_le_bytes(number) as u64)
        }
        value => route(split_table(value).0),
    };
    let input = if peers > 1 { events.flat_map(copies) } else { events };
    let pact = Exchange::new(to_worker);
    let mut states = ByQuery::new(asking, |QueryForm { context, .. }| Replacer {
        context: context.clone(),
        latest: Latest::<H>::new(context.clone()),
        pending: Pending::default(),
        has_begun: false,
        accounted: 0,
    });
    at_barriers("LatestBy", input, pact, barriers, move |arrivals, barrier, events, outcomes| {
        states.step(arrivals.into_iter().flatten(), barrier, events, outcomes)
    })
}

struct Replacer<H> {
    context: Arc<Context>,
    latest: Latest<H>,
    pending: Pending<Row>,
    /// Whether the first round is over. That round may bring the rows of a checkpoint, in any order.
    has_begun: bool,
    accounted: usize,
}

impl<H: Holder> QueryState for Replacer<H> {
    type In = Event;
    type Out = Event;
    type Row = Row;

    fn admit(
        &mut self,
        arrivals: impl Iterator<Item = Event>,
        barrier: &Barrier,
        events: &mut Vec<Event>,
    ) -> Result<(), Error> {
        // Untimed rows from a single reader arrive in input order, so rows that are already due can skip the queue.
        let is_in_order = !self.context.clock.timed
            && self.context.partitions == 1
            && self.pending.next_tick().is_none()
            && std::mem::replace(&mut self.has_begun, true);
        let mut due = Vec::new();
        for event in arrivals {
            match event.kind {
                EventKind::Arrives if is_in_order && event.row.joins() <= barrier.due() => {
                    due.push(event.row);
                    if due.len() == LOOKAHEAD {
                        self.latest.offer(&mut due, events);
                    }
                }
                EventKind::Arrives => self.pending.push(event, ()),
                EventKind::Latest => self.latest.restore(event.row),
                _ => events.push(event),
            }
        }
        self.latest.offer(&mut due, events);
        Ok(())
    }

    fn run(
        &mut self,
        barrier: &Barrier,
        _: Tick,
        events: &mut Vec<Event>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<bool, Error> {
        let Replacer { context, latest, pending, accounted, .. } = self;
        // Replayed rows arrive after their time has been closed. Hold back a row that joins after the last report,
        // or it would hide an older row of its value that has yet to be replayed.
        let now = match barrier.catches_up {
            Some(tick) if barrier.is_muted => tick,
            _ => barrier.due(),
        };
        let mut due = Vec::new();
        loop {
            due.extend(std::iter::from_fn(|| Some(pending.pop(now)?.0.row)).take(LOOKAHEAD));
            if due.is_empty() {
                break;
            }
            latest.offer(&mut due, events);
        }
        latest.tidy(barrier.closed.min(now));
        if barrier.checkpoint || barrier.preview || barrier.gives_result || barrier.finish {
            // Send the losing rows too if a picture will show them, or for a checkpoint, since `restore` assumes
            // that every saved row has been sent.
            let is_whole = barrier.checkpoint || context.viewer == Viewer::Picture;
            latest.release(barrier.due(), is_whole, events);
        }
        if barrier.checkpoint {
            outcomes.push(Outcome::Saved(pending.save().collect()));
            outcomes.extend(latest.save(barrier.closed));
        }
        if barrier.gives_latest_rows {
            let waiting = pending.save().map(|event| event.row);
            outcomes.push(Outcome::LatestRows(
                latest.rows().map(|row| row.clone()).chain(waiting).collect(),
            ));
        }
        context.account(accounted, latest.bytes() + pending.bytes()).map(|()| true)
    }

    fn next_work(&mut self) -> Option<Tick> {
        self.pending.next_tick()
    }

    fn accounted(&mut self) -> &mut usize {
        &mut self.accounted
    }
}
