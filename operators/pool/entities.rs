//! `--per`: a pool of entities, with each aggregate that any of its queries uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::members::{Asker, Members};
use crate::checkpoint::bulk::Bulk;
use crate::kernel::aggregates::{Aggregates, Leaving};
use crate::kernel::partials::NamedPartials;
use crate::model::{
    Cells, Draft, EARLIEST, Error, Event, EventKind, NEVER, Ranked, Row, RowStatus, ScoreTable,
    Target, Tick, Type, display, entity_numbers,
};
use crate::query::many::condition_index::{ConditionIndex, Matches};
use crate::query::schema::Schema;
use crate::query::scoring::entities::{Entities, EntityCells};
use crate::runtime::context::Context;
use crate::runtime::messages::{Arrival, Outcome};
use crate::runtime::queries::QueryForm;

pub struct EntityPool {
    schema: Arc<Schema>,
    context: Arc<Context>,
    aggregates: Aggregates,
    /// The identity mapping `0, 1, 2, …`: the `Asker::places` for reading every aggregate of the pool.
    places: Vec<usize>,
    /// For `why`: under each key, the watched entity as it was when the last of its rows left.
    gone: BTreeMap<Vec<u8>, Row>,
}

fn entities(schema: &Schema) -> &Entities {
    schema.entities.as_ref().expect("every query of a job with --per has entities")
}

fn is_watched(context: &Context, id: &[u8]) -> bool {
    context.watched.as_ref().is_some_and(|wanted| display(id) == *wanted)
}

impl EntityPool {
    pub fn new(QueryForm { schema, context, .. }: &QueryForm) -> EntityPool {
        let leaving = if context.plan.has_latest_by {
            Leaving::AtAnyTime
        } else if context.clock.window.is_some() && context.clock.tumbles.is_none() {
            Leaving::ByExpiry
        } else {
            Leaving::Together
        };
        EntityPool {
            aggregates: Aggregates::new(entities(schema).reductions(), leaving),
            places: (0..schema.aggregates().len()).collect(),
            schema: schema.clone(),
            context: context.clone(),
            gone: BTreeMap::new(),
        }
    }
}

impl Members for EntityPool {
    fn admit(&mut self, arrival: Arrival) {
        let named = match arrival {
            Arrival::Partials(named, ..) => *named,
            Arrival::Event(Event { row, kind: EventKind::Watched(..), .. }, _) => {
                return drop(self.gone.insert(row.key().to_vec(), row));
            }
            Arrival::Event(Event { row, kind, .. }, _) => {
                let joins = if kind == EventKind::Live { EARLIEST } else { row.joins() };
                let mut named = NamedPartials::with_capacity(1, self.places.len());
                let partials = named.push([row.key(), row.id()], row.n(), joins, row.expires());
                for partial in row.values() {
                    partials.push_partial(|out| out.extend_from_slice(partial.text()));
                }
                named
            }
        };
        self.aggregates.admit(named, |id| is_watched(&self.context, id));
    }

    fn waits(&self) -> [Option<Tick>; 2] {
        [self.aggregates.next_join(), self.aggregates.next_expiry()]
    }

    fn join(&mut self, tick: Tick) {
        self.aggregates.join(tick);
    }

    fn replace(&mut self, replaced: &Event) {
        let row = &replaced.row;
        self.aggregates.replace(entity_numbers(row.n()), row.expires(), replaced.tick());
    }

    fn expire(&mut self, tick: Tick) {
        self.aggregates.expire(tick);
        for (part, at) in std::mem::take(&mut self.aggregates.departures) {
            let name = self.aggregates.table().key(part.slot);
            let earlier = self.gone.get(name[0]);
            if earlier.is_none_or(|other| (other.expires(), other.n()) < (at, part.n)) {
                let draft = Draft { n: part.n, joins: EARLIEST, expires: at, ..Draft::BLANK };
                let row = entities(&self.schema).expired_row(&self.schema.query, name, draft);
                self.gone.insert(name[0].to_vec(), row);
            }
        }
    }

    fn reset(&mut self) {
        self.aggregates.reset();
    }

    fn report(&mut self) -> Vec<u32> {
        self.aggregates.report()
    }

    fn count(&self) -> usize {
        self.aggregates.reported_count()
    }

    fn slots(&self) -> Vec<u32> {
        self.aggregates.reported().collect()
    }

    fn is_live(&self, slot: u32) -> bool {
        self.aggregates.number(slot).is_some()
    }

    fn has_expired(&self, slot: u32) -> bool {
        !self.is_live(slot)
    }

    fn key(&self, slot: u32) -> &[u8] {
        self.aggregates.table().key(slot)[0]
    }

    fn matches(&self, index: &mut ConditionIndex, slots: &[u32]) -> Vec<Matches> {
        let cells = EntityCells::new(&self.aggregates, slots, &self.places);
        let is_plain = |aggregate| cells.column(aggregate, Type::Number).is_plain();
        index.find(cells.evaluator(), is_plain, &Vec::from_iter(0..slots.len() as u32))
    }

    fn judge(&self, asker: &Asker, slots: &[u32]) -> Result<(Vec<RowStatus>, ScoreTable), Error> {
        let (schema, cells) =
            (&asker.form.schema, EntityCells::new(&self.aggregates, slots, asker.places));
        entities(schema).judge(&schema.query, schema.missing, &cells)
    }

    fn rows(
        &self,
        asker: &Asker,
        variant: &[(usize, Target)],
        slots: &[u32],
        tick: Tick,
    ) -> Result<Vec<Row>, Error> {
        let (schema, cells) =
            (&asker.form.schema, EntityCells::new(&self.aggregates, slots, asker.places));
        let rows = entities(schema).rows(&schema.query, schema.missing, &cells, variant, tick)?;
        Ok(rows.into_iter().map(|(row, _)| row).collect())
    }

    fn tidy(&mut self) -> usize {
        self.aggregates.sweep();
        self.aggregates.bytes()
    }

    fn save(&self, window_end: Option<Tick>, outcomes: &mut Vec<Outcome>) {
        let watched = |row: &Row| EventKind::Watched(RowStatus::Ranked, None).of(row.clone());
        outcomes.push(Outcome::Saved(self.gone.values().map(watched).collect()));
        let parts = self.aggregates.save(window_end.unwrap_or(NEVER));
        outcomes.push(Outcome::SavedInBulk(0, Box::new(Bulk::Parts(Box::new(parts)))));
    }

    fn explain(&self, tick: Tick, events: &mut Vec<Event>) -> Result<(), Error> {
        let (schema, table, mut slots) = (&self.schema, self.aggregates.table(), self.slots());
        slots.retain(|&slot| is_watched(&self.context, table.key(slot)[1]));
        let cells = EntityCells::new(&self.aggregates, &slots, &self.places);
        let live = entities(schema).rows(&schema.query, schema.missing, &cells, &[], tick)?;
        let is_gone =
            |row: &&Row| !table.find([row.key(), row.id()]).is_some_and(|slot| self.is_live(slot));
        let gone = self.gone.values().filter(is_gone).map(|row| (row.clone(), RowStatus::Ranked));
        let watched = |(row, status)| EventKind::Watched(status, None).of(row);
        events.extend(live.into_iter().chain(gone).map(watched));
        Ok(())
    }
}
