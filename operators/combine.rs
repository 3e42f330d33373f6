//! The first step of `--per`: each worker turns its rows into partials, and sends each partial to the worker that
//! owns the entity. A partial is what some rows add to an entity's aggregates.
//!
//! Usually each row is sent as a partial of its own. If no row ever leaves, changes are not tracked, and no
//! aggregate needs every value, the worker first combines its rows into one partial for each entity. It sends those
//! when a result, preview or checkpoint is due, or when its table is full.

use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;

use super::by_query::{Asking, ByQuery, OfQuery, QueryState};
use super::candidates::Candidates;
use super::each::places;
use super::rounds::at_barriers;
use super::watermarks::TimedBatch;
use crate::kernel::accumulator::{Accumulator, Reduction};
use crate::kernel::filter::local_filter::MAX_CACHED_KEYS;
use crate::kernel::key_table::KeyTable;
use crate::kernel::partials::NamedPartials;
use crate::model::{EARLIEST, Error, Event, NEVER, Ranked, entity_number};
use crate::model::{EventKind, RowStatus};
use crate::model::{QueryId, Row, Tick};
use crate::query::scoring::entities::Entities;
use crate::runtime::context::Context;
use crate::runtime::messages::Arrival;
use crate::runtime::messages::{Barrier, Outcome, Round};
use crate::runtime::queries::QueryForm;
use crate::runtime::wire::route;

/// Estimated bytes for an entity's table entry and outgoing partial, not counting its accumulators.
const ENTITY_BYTES: usize = 200;

impl OfQuery for Arrival {
    fn query(&mut self) -> &mut QueryId {
        match self {
            Arrival::Partials(.., query) | Arrival::Event(Event { query, .. }, _) => query,
        }
    }
}

/// Addresses an event to the worker that owns its entity or row. A `Replaced` event knows only the row's number, so
/// each of the `workers` gets a copy.
pub fn arrivals(event: Event, workers: u64) -> impl Iterator<Item = Arrival> {
    let row = &event.row;
    let own = match row.id() {
        [] => row.n(),
        id => route_of([row.key(), id]),
    };
    let all = if let EventKind::Replaced(_) = event.kind { 0..=workers - 1 } else { own..=own };
    all.map(move |worker| Arrival::Event(event.clone(), worker))
}

fn route_of([key, id]: [&[u8]; 2]) -> u64 {
    route(key).wrapping_add(route(id))
}

pub fn combine<'scope>(
    batches: StreamVec<'scope, Round, (QueryId, Rc<TimedBatch>)>,
    barriers: StreamVec<'scope, Round, Barrier>,
    asking: &Asking,
) -> (StreamVec<'scope, Round, Arrival>, StreamVec<'scope, Round, Outcome>) {
    let peers = batches.scope().peers();
    let mut combiners = ByQuery::new(asking, move |QueryForm { schema, context, .. }| {
        let reductions = schema.entities.as_ref().map_or(Vec::new(), Entities::reductions);
        Combiner {
            sums_up: !context.output.tracks_changes()
                && context.clock.window.is_none()
                && !context.plan.has_latest_by
                && !reductions.iter().any(|it| it.holds_values()),
            context: context.clone(),
            has_each: schema.has_each(),
            reductions,
            outgoing: vec![NamedPartials::default(); peers],
            table: KeyTable::default(),
            numbers: Vec::new(),
            totals: Vec::new(),
            bytes: 0,
            accounted: 0,
        }
    });
    at_barriers("Combine", batches, Pipeline, barriers, move |batches, barrier, out, outcomes| {
        combiners.step(batches.into_iter().flatten(), barrier, out, outcomes)
    })
}

struct Combiner {
    context: Arc<Context>,
    sums_up: bool,
    has_each: (bool, bool),
    reductions: Vec<Reduction>,
    /// The partials that wait to be sent, indexed by destination worker.
    outgoing: Vec<NamedPartials>,
    /// Gives a slot to each entity (key and id) that is combined here. By slot, `numbers` has the entity's highest
    /// row number, and `totals` has one accumulator for each reduction.
    table: KeyTable<(), 2>,
    numbers: Vec<u64>,
    totals: Vec<Accumulator>,
    bytes: usize,
    accounted: usize,
}

/// Calls `visit(row, [key, id], number)` for each ranked row, once for every key and id that the row counts under.
/// `number` is the number that the row gives to that entity.
#[inline(always)]
fn each_place(
    batch: &TimedBatch,
    has_each: (bool, bool),
    mut visit: impl FnMut(usize, [&[u8]; 2], u64) -> Result<(), Error>,
) -> Result<(), Error> {
    let unreplaced = batch.plan().has_latest_by.then(|| batch.unreplaced());
    let rows = unreplaced.is_none().then(|| batch.rows()).into_iter().flatten();
    // An unranked row takes part only to replace an earlier row, and adds nothing to an entity.
    let is_ranked = |&row: &usize| batch.scored.statuses[row] == RowStatus::Ranked;
    for row in rows.chain(unreplaced.into_iter().flatten().filter(is_ranked)) {
        let (key, id, n) = (batch.key(row), batch.scored.id(row), entity_number(batch.n(row)));
        match has_each {
            (false, false) => visit(row, [key, id], n)?,
            _ => places(key, id, has_each)
                .try_for_each(|(key, id, position)| visit(row, [key, id], n + position))?,
        }
    }
    Ok(())
}

#[inline(always)]
fn outgoing_of<'a>(outgoing: &'a mut [NamedPartials], name: [&[u8]; 2]) -> &'a mut NamedPartials {
    let worker = if outgoing.len() == 1 { 0 } else { route_of(name) % outgoing.len() as u64 };
    &mut outgoing[worker as usize]
}

impl QueryState for Combiner {
    type In = (QueryId, Rc<TimedBatch>);
    type Out = Arrival;
    type Row = Row;

    fn admit(
        &mut self,
        batches: impl Iterator<Item = Self::In>,
        _: &Barrier,
        arrivals: &mut Vec<Arrival>,
    ) -> Result<(), Error> {
        for (_, batch) in batches {
            if self.sums_up { self.sum_up(&batch) } else { self.pass_on(&batch) }?;
            self.send(arrivals);
        }
        Ok(())
    }

    fn run(
        &mut self,
        barrier: &Barrier,
        _: Tick,
        arrivals: &mut Vec<Arrival>,
        _: &mut Vec<Outcome>,
    ) -> Result<bool, Error> {
        let is_due =
            barrier.checkpoint || barrier.preview || barrier.gives_result || barrier.finish;
        let most_bytes = self.context.plan.limits.max_bytes / 8 / self.outgoing.len();
        let is_full = self.numbers.len() > MAX_CACHED_KEYS || self.bytes > most_bytes;
        if self.sums_up && (is_due || is_full) {
            let (table, totals) =
                (std::mem::take(&mut self.table), std::mem::take(&mut self.totals));
            let mut totals = totals.iter();
            for (slot, n) in (0..).zip(self.numbers.drain(..)) {
                let name = table.key(slot);
                let partials = outgoing_of(&mut self.outgoing, name).push(name, n, EARLIEST, NEVER);
                for (&reduction, total) in self.reductions.iter().zip(&mut totals) {
                    partials.push_partial(|out| total.write_partial(reduction, out));
                }
            }
            self.bytes = 0;
            self.send(arrivals);
        }
        self.context.account(&mut self.accounted, self.bytes).map(|()| true)
    }

    fn next_work(&mut self) -> Option<Tick> {
        None
    }

    fn accounted(&mut self) -> &mut usize {
        &mut self.accounted
    }
}

impl Combiner {
    fn send(&mut self, arrivals: &mut Vec<Arrival>) {
        for (named, worker) in self.outgoing.iter_mut().zip(0..) {
            if !named.partials.parts.is_empty() {
                arrivals.push(Arrival::Partials(Box::new(std::mem::take(named)), worker, 0));
            }
        }
    }

    fn pass_on(&mut self, batch: &TimedBatch) -> Result<(), Error> {
        let (workers, has_each) = (self.outgoing.len(), self.has_each != (false, false));
        let room =
            if workers == 1 { batch.scored.len() } else { batch.scored.len() / workers * 9 / 8 };
        self.outgoing.fill_with(|| NamedPartials::with_capacity(room, self.reductions.len()));
        each_place(batch, self.has_each, |row, name, n| {
            let named = outgoing_of(&mut self.outgoing, name);
            let (joins, expires) = batch.life(row);
            batch.scored.share(row, batch.n(row), named.push(name, n, joins, expires));
            // With `each(…)`, one row may count under millions of entities, so check the memory within the row.
            if has_each {
                self.context.account_in_steps(&mut self.accounted, named.bytes() * workers)?;
            }
            Ok(())
        })
    }

    fn sum_up(&mut self, batch: &TimedBatch) -> Result<(), Error> {
        let mut slots = Vec::with_capacity(batch.scored.len());
        each_place(batch, self.has_each, |row, [key, id], n| {
            let slot = self.table.slot([key, id], |_| {
                self.bytes += ENTITY_BYTES
                    + 2 * (self.reductions.len() * size_of::<Accumulator>() + key.len() + id.len());
                self.numbers.push(0);
                let blank = |&reduction| Accumulator::new(reduction, false);
                self.totals.extend(self.reductions.iter().map(blank));
            });
            self.numbers[slot as usize] = n.max(self.numbers[slot as usize]);
            slots.push((row as u32, slot));
            self.context.account_in_steps(&mut self.accounted, self.bytes + size_of_val(&slots[..]))
        })?;
        batch.scored.accumulate(&slots, |row| batch.n(row), &mut self.totals);
        Ok(())
    }
}
