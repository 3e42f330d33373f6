//! `--per`: keeps the aggregates of each entity, and gives the merge a row for it at each report.

use std::collections::BTreeMap;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;

use super::rounds::at_barriers;
use crate::kernel::accumulator::Accumulator;
use crate::kernel::entity_table::EntityTable;
use crate::kernel::pending::Pending;
use crate::model::{
    EARLIEST, Error, Event, EventKind, NEVER, Ranked, Row, RowStatus, SharedRow, Tick, display,
};
use crate::query::entities::{Entities, Totals};
use crate::query::schema::Schema;
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome, Round};
use crate::runtime::tumble::OpenWindow;
use crate::runtime::wire::route;

/// What the tables hold for an entity and for each of its aggregates, beyond its rows.
const ENTITY_BYTES: usize = 600;
const AGGREGATE_BYTES: usize = 120;
/// The fewest changed entities worth a sweep for those that have gone.
const MIN_SWEEP: usize = 1024;

/// Turns the events of partials into those of entities, on the worker of each entity.
pub fn per<'scope>(
    events: StreamVec<'scope, Round, Event>,
    barriers: StreamVec<'scope, Round, Barrier>,
    (schema, entities): (&Arc<Schema>, &Entities),
    context: &Arc<Context>,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let to = |event: &Event| route(event.row.key()).wrapping_add(route(event.row.id()));
    let mut state = Some(Aggregator {
        schema: schema.clone(),
        entities: entities.clone(),
        context: context.clone(),

        table: EntityTable::default(),
        live: BTreeMap::new(),
        pending: Pending::default(),
        changed: Vec::new(),
        sweep_at: MIN_SWEEP,
        gone: BTreeMap::new(),
        reported: EARLIEST,
        window: OpenWindow::default(),
        bytes: 0,
        accounted: 0,
    });
    at_barriers(
        "Per",
        (events, Exchange::new(to)),
        barriers,
        move |arrivals, barrier, events, outcomes| {
            // After a failure, the job is about to end.
            let failure = state
                .as_mut()
                .and_then(|state| state.run(arrivals, barrier, events, outcomes).err());
            state.take_if(|_| failure.is_some());
            outcomes.extend(failure.map(Outcome::Failed));
            true
        },
    )
}

struct Entity {
    accumulators: Vec<Accumulator>,
    /// The numbers of the live partials that may yet be the last, and when each expires.
    numbers: BTreeMap<u64, Tick>,
    /// Its row at the last report.
    shown: Option<(SharedRow, RowStatus)>,
    has_changed: bool,
}

struct Aggregator {
    schema: Arc<Schema>,
    entities: Entities,
    context: Arc<Context>,

    table: EntityTable<Entity>,
    /// The partials that can leave, by expiry, number and entity.
    live: BTreeMap<(Tick, u64, u32), SharedRow>,
    pending: Pending<SharedRow>,
    changed: Vec<u32>,
    sweep_at: usize,
    /// For `why`: by key, the entity asked about, as of the last of its rows to leave.
    gone: BTreeMap<Vec<u8>, SharedRow>,
    reported: Tick,
    window: OpenWindow,
    bytes: usize,
    accounted: usize,
}

impl Aggregator {
    /// Makes the same reports as the merge will.
    fn run(
        &mut self,
        arrivals: Vec<Vec<Event>>,
        barrier: &Barrier,
        events: &mut Vec<Event>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Error> {
        for event in arrivals.into_iter().flatten() {
            match event.kind {
                EventKind::Live => {
                    self.window.0 = Some(event.row.expires);
                    self.join(event.row)
                }
                EventKind::Watched(..) => _ = self.gone.insert(event.row.key().to_vec(), event.row),
                _ => self.pending.push(event, ()),
            }
        }
        let context = self.context.clone();
        if context.tracks_changes {
            // Only a checkpoint's rows can have come in since the last report.
            self.publish(self.reported, EventKind::Live, events)?;
            let next = |state: &Self| {
                context
                    .clock
                    .next_report(state.reported, [state.pending.next_tick(), state.next_expiry()])
            };
            while let Some(tick) = next(self).filter(|&tick| tick <= barrier.closed) {
                self.advance(tick)?;
                self.publish(tick, EventKind::Joins, events)?;
                self.reported = tick;
            }
        }
        while let Some(end) =
            self.window.next_complete(&context.clock, self.pending.next_tick(), barrier)
        {
            self.advance(end - 1)?;
            self.publish(barrier.due().min(end - 1), EventKind::Joins, events)?;
            (self.table, self.live, self.bytes) = Default::default();
        }
        if barrier.flush.is_some() || !context.tracks_changes {
            self.advance(barrier.due())?;
        }
        if context.tracks_changes || barrier.finish || barrier.preview || barrier.gives_result {
            self.publish(barrier.due(), EventKind::Joins, events)?;
        }
        if self.changed.len() >= self.sweep_at {
            self.sweep();
        }
        self.reported = barrier.closed;
        let watched = |row: &SharedRow| EventKind::Watched(RowStatus::Ranked, None).of(row.clone());
        if barrier.checkpoint {
            outcomes
                .push(Outcome::Saved(self.save().chain(self.gone.values().map(watched)).collect()));
        }
        if barrier.finish {
            let shown = self
                .table
                .iter()
                .filter(|(_, id, _)| self.is_watched(id))
                .filter_map(|(.., entity)| entity.shown.clone());
            let is_gone = |row: &&SharedRow| self.table.find(row.key(), row.id()).is_none();
            let gone = self.gone.values().filter(is_gone).map(watched);
            events.extend(
                shown.map(|(row, status)| EventKind::Watched(status, None).of(row)).chain(gone),
            );
        }
        context.account(&mut self.accounted, self.bytes + self.pending.bytes())
    }

    fn is_watched(&self, id: &[u8]) -> bool {
        self.context.watched.as_ref().is_some_and(|wanted| display(id) == *wanted)
    }

    fn next_expiry(&self) -> Option<Tick> {
        self.live
            .first_key_value()
            .map(|(&(expires, ..), _)| expires)
            .filter(|&expires| expires != NEVER)
    }

    /// Takes in, in order, all that happens up to `tick`.
    fn advance(&mut self, tick: Tick) -> Result<(), Error> {
        while let Some((event, ())) = self.pending.pop(tick) {
            self.expire(event.tick());
            let row = event.row;
            match event.kind {
                EventKind::Replaced(at) => {
                    let slot = self.table.find(row.key(), row.id());
                    let held = slot
                        .filter(|&slot| self.live.remove(&(row.expires, row.n, slot)).is_some());
                    held.into_iter().for_each(|slot| self.leave(slot, &row, at));
                }
                _ if row.expires > tick || self.is_watched(row.id()) => self.join(row),
                _ => {}
            }
            self.account()?;
        }
        self.expire(tick);
        Ok(())
    }

    fn account(&mut self) -> Result<(), Error> {
        self.context.account_in_steps(&mut self.accounted, self.bytes + self.pending.bytes())
    }

    fn entity_bytes(entities: &Entities) -> usize {
        ENTITY_BYTES + AGGREGATE_BYTES * entities.aggregates.len()
    }

    /// Forgets the entities that have come and gone since the last report.
    fn sweep(&mut self) {
        self.changed.retain(|&slot| {
            let entity = self.table.value(slot);
            let matters = entity.shown.is_some() || !entity.numbers.is_empty();
            if !matters {
                self.bytes -= Self::entity_bytes(&self.entities) + self.table.remove(slot);
            }
            matters
        });
        self.sweep_at = (self.changed.len() * 3 / 2).max(MIN_SWEEP);
    }

    fn expire(&mut self, now: Tick) {
        while let Some(entry) = self.live.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((expires, _, slot), row) = entry.remove_entry();
            self.leave(slot, &row, expires);
        }
    }

    fn join(&mut self, row: SharedRow) {
        let slot = self.table.slot(row.key(), row.id(), || {
            self.bytes += Self::entity_bytes(&self.entities) + row.key().len() + row.id().len();
            Entity {
                accumulators: self.entities.accumulators(self.context.rows_leave()),
                numbers: BTreeMap::new(),
                shown: None,
                has_changed: false,
            }
        });
        self.apply(slot, &row, 1);
        let numbers = &mut self.table.value(slot).numbers;
        // Unless rows can be replaced, one that a later one outlives is never the last.
        let outlives = |(&n, &expires): (&u64, &Tick), (other, until): (u64, Tick)| {
            !self.context.plan.has_latest_by && n > other && expires >= until
        };
        if !numbers.last_key_value().is_some_and(|last| outlives(last, (row.n, row.expires))) {
            numbers.insert(row.n, row.expires);
            while let Some((&n, &expires)) = numbers.range(..row.n).next_back()
                && outlives((&row.n, &row.expires), (n, expires))
            {
                numbers.remove(&n);
            }
        }
        if self.context.rows_leave() {
            self.bytes += 2 * row.size();
            self.live.insert((row.expires, row.n, slot), row);
        }
    }

    fn leave(&mut self, slot: u32, row: &SharedRow, at: Tick) {
        self.apply(slot, row, -1);
        self.bytes -= 2 * row.size();
        self.table.value(slot).numbers.remove(&row.n);
        // A row that is replaced as it joins was never live.
        let is_later = |other: &SharedRow| (other.expires, other.n) < (at, row.n);
        if self.is_watched(row.id())
            && at > row.joins
            && self.gone.get(row.key()).is_none_or(is_later)
        {
            let last = self.entities.expired_row(&self.schema.query, row, at);
            self.gone.insert(row.key().to_vec(), Arc::new(last));
        }
    }

    fn apply(&mut self, slot: u32, row: &Row, times: i64) {
        let entity = self.table.value(slot);
        for ((aggregate, accumulator), partial) in
            self.entities.aggregates.iter().zip(&mut entity.accumulators).zip(row.values())
        {
            // A missing value has no partial.
            (!partial.is_empty())
                .then(|| accumulator.merge(aggregate.reduction, partial, row.n, times));
        }
        if !std::mem::replace(&mut entity.has_changed, true) {
            self.changed.push(slot);
        }
    }

    fn totals<'a>((key, id, entity): (&'a [u8], &'a [u8], &'a Entity)) -> Option<Totals<'a>> {
        Some(Totals {
            key,
            id,
            n: *entity.numbers.last_key_value()?.0,
            accumulators: &entity.accumulators,
        })
    }

    /// Withdraws the rows of the entities that have changed, and sends their new ones as `kind`.
    fn publish(
        &mut self,
        tick: Tick,
        kind: EventKind,
        events: &mut Vec<Event>,
    ) -> Result<(), Error> {
        for slots in std::mem::take(&mut self.changed).chunks(4096) {
            let totals: Vec<_> =
                slots.iter().filter_map(|&slot| Self::totals(self.table.get(slot)?)).collect();
            let mut rows = self
                .entities
                .rows(&self.schema.query, self.schema.missing, &totals, tick)
                .into_iter();
            for &slot in slots {
                let entity = self.table.value(slot);
                let (has_expired, ranked) = (entity.numbers.is_empty(), |(row, status)| {
                    Some(row).filter(|_| status == RowStatus::Ranked)
                });
                let new = if has_expired { None } else { rows.next().transpose()? };
                entity.has_changed = false;
                let both = entity.shown.as_ref().zip(new.as_ref());
                if both.is_some_and(|((old, _), (new, _))| {
                    old.n == new.n && old.record() == new.record()
                }) {
                    continue;
                }
                let new = new.map(|(row, status)| (Arc::new(row), status));
                let size = |shown: &Option<(SharedRow, _)>| {
                    shown.as_ref().map_or(0, |(row, _)| row.size())
                };
                self.bytes = self.bytes + size(&new) - size(&entity.shown);
                let old = std::mem::replace(&mut entity.shown, new);
                events.extend(
                    old.and_then(ranked).map(|row| EventKind::Withdrawn(tick, has_expired).of(row)),
                );
                events.extend(entity.shown.clone().and_then(ranked).map(|row| kind.of(row)));
                if has_expired {
                    self.bytes -= Self::entity_bytes(&self.entities) + self.table.remove(slot);
                }
            }
            self.account()?;
        }
        Ok(())
    }

    /// The live partials, or where none leaves one for each entity, and those that wait.
    fn save(&self) -> impl Iterator<Item = Event> {
        let totals =
            self.table.iter().filter(|_| !self.context.rows_leave()).filter_map(Self::totals);
        let expires = self.window.0.unwrap_or(NEVER);
        let totals = totals
            .map(move |entity| Arc::new(Row { expires, ..self.entities.partial_row(&entity) }));
        self.live
            .values()
            .cloned()
            .chain(totals)
            .map(|row| EventKind::Live.of(row))
            .chain(self.pending.save())
    }
}
