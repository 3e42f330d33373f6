//! `--per`: keeps the aggregates of each entity, and at each report gives the merge the rows of those that may matter.

use std::collections::BTreeMap;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;

use super::by_query::{Asking, ByQuery, QueryState};
use super::combine::Arrival;
use super::reports::{Occasion, Outputs, Reporter, Schedule};
use super::rounds::at_barriers;
use crate::kernel::aggregates::{Aggregates, Leaving};
use crate::kernel::filter::local_filter::screen;
use crate::kernel::partials::{NamedPartials, Part};
use crate::kernel::pending::Pending;
use crate::kernel::vectors::slot;
use crate::model::{
    Draft, EARLIEST, Error, Event, EventKind, NEVER, Ranked, Row, RowStatus, Tick, display,
};
use crate::query::entities::{Entities, PARTIAL};
use crate::query::schema::Schema;
use crate::runtime::context::{Context, Viewer};
use crate::runtime::messages::{Barrier, Outcome, Round};
use crate::runtime::queries::Form;

/// A report that changes one entity in this many ranks them all afresh.
const MUCH: usize = 4;

/// Turns partials into the events of entities, on the worker of each entity.
pub fn per<'scope>(
    arrivals: StreamVec<'scope, Round, Arrival>,
    barriers: StreamVec<'scope, Round, Barrier>,

    asking: &Asking,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let context = &asking.context;
    let leaving = match context.clock.window.filter(|_| context.clock.tumbles.is_none()) {
        _ if context.plan.has_latest_by => Leaving::AtAnyTime,
        Some(_) => Leaving::ByExpiry,
        None => Leaving::Together,
    };
    let mut states = ByQuery::new(asking, move |Form { schema, context, .. }| {
        let entities =
            schema.entities.as_ref().expect("every query of a job with --per has entities");
        Aggregator {
            schema: schema.clone(),
            entities: entities.clone(),
            context: context.clone(),
            is_restoring: false,
            aggregates: Aggregates::new(entities.reductions(), leaving),
            replacements: Pending::default(),
            sent: Vec::new(),
            holds_back: false,
            gone: BTreeMap::new(),
            schedule: Schedule::new(),
            bytes: 0,
            accounted: 0,
        }
    });
    at_barriers(
        "Per",
        (arrivals, Exchange::new(Arrival::route)),
        barriers,
        move |arrivals, barrier, events, outcomes| {
            states.step(arrivals.into_iter().flatten(), barrier, events, outcomes)
        },
    )
}

struct Aggregator {
    schema: Arc<Schema>,
    entities: Entities,
    context: Arc<Context>,
    aggregates: Aggregates,
    replacements: Pending<Row>,
    /// By slot: the row that the merge has of an entity.
    sent: Vec<Option<Row>>,
    /// Whether it lacks some, which were out of reach.
    holds_back: bool,
    /// For `why`: by key, the entity asked about, as of the last of its rows to leave.
    gone: BTreeMap<Vec<u8>, Row>,
    is_restoring: bool,
    schedule: Schedule,
    /// The size of the rows sent.
    bytes: usize,
    accounted: usize,
}

impl QueryState for Aggregator {
    type In = Arrival;
    type Out = Event;
    type Row = Row;

    fn admit(
        &mut self,
        arrivals: impl Iterator<Item = Arrival>,
        _: &Barrier,
        _: &mut Vec<Event>,
    ) -> Result<(), Error> {
        for arrival in arrivals {
            self.is_restoring |=
                matches!(arrival, Arrival::Event(Event { kind: EventKind::Live, .. }));
            self.take_in(arrival);
            self.context.account_in_steps(&mut self.accounted, self.aggregates.bytes())?;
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

        if std::mem::take(&mut self.is_restoring) {
            self.aggregates.join(EARLIEST);
            if context.output.tracks_changes() {
                self.publish(since, EventKind::Live, events)?;
            }
        }
        self.make_reports(&context, (barrier, since), (events, outcomes))?;
        if context.output.tracks_changes()
            || barrier.finish
            || barrier.preview
            || barrier.gives_result
        {
            self.publish(barrier.due(), EventKind::Joins, events)?;
        }
        self.aggregates.sweep();
        if barrier.checkpoint {
            outcomes.push(Outcome::Saved(self.save()));
        }
        if barrier.finish && context.watched.is_some() {
            self.explain(barrier.due(), events)?;
        }
        context
            .account(
                &mut self.accounted,
                self.bytes + self.aggregates.bytes() + self.replacements.bytes(),
            )
            .map(|()| true)
    }

    fn next_work(&mut self) -> Option<Tick> {
        self.next_due()
    }

    fn accounted(&mut self) -> &mut usize {
        &mut self.accounted
    }
}

impl Reporter for Aggregator {
    fn schedule(&mut self) -> &mut Schedule {
        &mut self.schedule
    }

    fn waits(&self) -> [Option<Tick>; 2] {
        let events = self.aggregates.next_join().into_iter().chain(self.replacements.next_tick());
        [events.min(), self.aggregates.next_expiry()]
    }

    fn advance(
        &mut self,
        tick: Tick,
        occasion: Occasion,
        barrier: &Barrier,
        (events, _): Outputs<Self>,
    ) -> Result<usize, Error> {
        self.catch_up(tick);
        if occasion != Occasion::Flush {
            self.publish(tick.min(barrier.due()), EventKind::Joins, events)?;
        }
        if occasion == Occasion::WindowEnd {
            self.aggregates.reset();
            (self.sent, self.bytes, self.holds_back) = Default::default();
        }
        Ok(0)
    }
}

impl Aggregator {
    fn take_in(&mut self, arrival: Arrival) {
        let named = match arrival {
            Arrival::Partials(named, ..) => *named,
            Arrival::Event(Event { row, kind: EventKind::Watched(..), .. }) => {
                return drop(self.gone.insert(row.key().to_vec(), row));
            }
            Arrival::Event(event @ Event { kind: EventKind::Replaced(_), .. }) => {
                return self.replacements.push(event, ());
            }
            Arrival::Event(Event { row, kind, .. }) => {
                let joins = if kind == EventKind::Live { EARLIEST } else { row.joins() };
                if kind == EventKind::Live {
                    self.schedule.window_end = Some(row.expires());
                }
                let mut named = NamedPartials::with_capacity(1, self.entities.aggregates.len());
                let partials = named.push([row.key(), row.id()], row.n(), (joins, row.expires()));
                row.values().for_each(|partial| {
                    partials.push_partial(|out| out.extend_from_slice(partial))
                });
                named
            }
        };
        self.aggregates.admit(named, |id| is_watched(&self.context, id));
    }

    /// Takes in all that happens up to `tick`.
    fn catch_up(&mut self, tick: Tick) {
        self.aggregates.join(tick);
        while let Some((event, ())) = self.replacements.pop(tick) {
            let row = &event.row;
            self.aggregates.replace([row.key(), row.id()], (row.n(), row.expires()), event.tick());
        }
        self.aggregates.expire(tick);
        for (part, at) in std::mem::take(&mut self.aggregates.departures) {
            let name = self.aggregates.table().key(part.slot);
            if self
                .gone
                .get(name[0])
                .is_none_or(|other| (other.expires(), other.n()) < (at, part.n))
            {
                let draft = Draft { n: part.n, joins: part.joins, expires: at, ..Draft::BLANK };
                self.gone.insert(
                    name[0].to_vec(),
                    self.entities.expired_row(&self.schema.query, name, draft),
                );
            }
        }
    }

    /// Withdraws the rows of the entities that have changed, and sends as `kind` the new ones that may matter.
    fn publish(
        &mut self,
        tick: Tick,
        kind: EventKind,
        events: &mut Vec<Event>,
    ) -> Result<(), Error> {
        let mut changed = self.aggregates.report();
        if changed.is_empty() {
            return Ok(());
        }
        changed.sort_unstable();
        for &entity in &changed {
            if let Some(old) = self.sent.get_mut(entity as usize).and_then(Option::take) {
                self.bytes -= old.size();
                events.push(
                    EventKind::Withdrawn(tick, self.aggregates.number(entity).is_none()).of(old),
                );
            }
        }
        let (aggregates, asked) = (&self.aggregates, (&self.schema.query, self.schema.missing));
        // A picture also shows those that lose.
        let is_worth = MUCH * changed.len() >= aggregates.reported_count()
            && self.context.viewer != Viewer::Picture;
        let reach = self.context.plan.screens().filter(|_| is_worth);
        let mut wanted: Vec<u32> =
            match std::mem::replace(&mut self.holds_back, reach.is_some()) || reach.is_some() {
                true => aggregates.reported().collect(),
                false => changed
                    .iter()
                    .copied()
                    .filter(|&entity| aggregates.number(entity).is_some())
                    .collect(),
            };
        if let Some(reach) = reach {
            let (statuses, table) =
                self.entities.judge(asked, &self.entities.cells(aggregates, &wanted))?;
            let ranked =
                (0..wanted.len()).filter(|&row| statuses[row] == RowStatus::Ranked).collect();
            let is_keyed = self.schema.key.is_some();
            let key =
                |row: usize| if is_keyed { aggregates.table().key(wanted[row])[0] } else { &[] };
            wanted = screen(&self.context.plan.shape, reach, &table, ranked, key)
                .into_iter()
                .map(|row| wanted[row])
                .collect();
        }
        wanted.retain(|&entity| self.sent.get(entity as usize).is_none_or(Option::is_none));
        for slots in wanted.chunks(4096) {
            let rows = self.entities.rows(asked, &self.entities.cells(aggregates, slots), tick)?;
            for (&entity, (row, _)) in
                slots.iter().zip(rows).filter(|(_, (_, status))| *status == RowStatus::Ranked)
            {
                self.bytes += row.size();
                let kind =
                    if changed.binary_search(&entity).is_ok() { kind } else { EventKind::Surfaces };
                events.push(kind.of(slot(&mut self.sent, entity).insert(row).clone()));
            }
            self.context.account_in_steps(&mut self.accounted, self.bytes + aggregates.bytes())?;
        }
        Ok(())
    }

    /// Sends the entities that `why` asks about.
    fn explain(&self, tick: Tick, events: &mut Vec<Event>) -> Result<(), Error> {
        let (aggregates, table) = (&self.aggregates, self.aggregates.table());
        let slots: Vec<u32> = aggregates
            .reported()
            .filter(|&slot| is_watched(&self.context, table.key(slot)[1]))
            .collect();
        let rows = self.entities.rows(
            (&self.schema.query, self.schema.missing),
            &self.entities.cells(aggregates, &slots),
            tick,
        )?;
        let is_gone = |row: &&Row| {
            table.find([row.key(), row.id()]).and_then(|slot| aggregates.number(slot)).is_none()
        };
        let gone = self.gone.values().filter(is_gone).map(|row| (row.clone(), RowStatus::Ranked));
        events.extend(
            rows.into_iter()
                .chain(gone)
                .map(|(row, status)| EventKind::Watched(status, None).of(row)),
        );
        Ok(())
    }

    fn save(&self) -> Vec<Event> {
        let watched = |row: &Row| EventKind::Watched(RowStatus::Ranked, None).of(row.clone());
        let mut saved: Vec<Event> =
            self.gone.values().map(watched).chain(self.replacements.save()).collect();
        self.aggregates.save(
            self.schedule.window_end.unwrap_or(NEVER),
            |is_live, Part { joins, expires, n, slot }, partials| {
                let ([key, id], draft) = (
                    self.aggregates.table().key(slot),
                    Draft { n, joins, expires, scores: &[PARTIAL], ..Draft::BLANK },
                );
                let row = draft.with_texts(
                    &[],
                    [key, id, &[]].into_iter().chain(partials.iter().map(Vec::as_slice)),
                    [],
                );
                saved.push(if is_live { EventKind::Live } else { EventKind::Joins }.of(row));
            },
        );
        saved
    }
}

fn is_watched(context: &Context, id: &[u8]) -> bool {
    context.watched.as_ref().is_some_and(|wanted| display(id) == *wanted)
}
