//! `--latest-by`: each row replaces the one before it with the same value.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;

use super::by_query::{Asking, ByQuery, QueryState};
use super::rounds::at_barriers;
use crate::kernel::filter::screen::screen;
use crate::kernel::pending::Pending;
use crate::kernel::plan::Plan;
use crate::model::Error;
use crate::model::{
    EVERY_MARK, Event, EventKind, Ranked, Row, ScoreTable, Tick, are_one_table, is_matched,
    split_table,
};
use crate::runtime::context::{Context, Viewer};
use crate::runtime::messages::{Barrier, Outcome, Round};
use crate::runtime::wire::route;

/// What the table holds for each value, beyond its row.
const ENTRY_BYTES: usize = 60;
/// The fewest values worth a sweep for those that have expired.
const MIN_SWEEP: usize = 1024;

/// Turns arrivals into joins and replacements, on the worker of each value.
pub fn latest_by<'scope>(
    events: StreamVec<'scope, Round, Event>,
    barriers: StreamVec<'scope, Round, Barrier>,
    asking: &Asking,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let peers = events.scope().peers();
    let is_pattern = |row: &Row| row.latest_by().first() == Some(&EVERY_MARK);
    // Each worker gets a retraction of all rows, under its own number as the id.
    let copies = move |event: Event| {
        let workers = if event.kind == EventKind::Arrives && is_pattern(&event.row) {
            0..peers
        } else {
            0..0
        };
        let copy = |worker: usize| Event {
            row: event.row.renamed(&[], &worker.to_le_bytes(), event.row.n),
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
    let input =
        (if peers > 1 { events.flat_map(copies) } else { events }, Exchange::new(to_worker));
    let mut states = ByQuery::new(asking, |context, _| {
        // Where only the last result counts, the merge need not hear of the rows that come and go before it.
        let follows_each = context.output.tracks_changes()
            || context.plan.has_entities
            || context.watched.is_some()
            || context.clock.tumbles.is_some();
        Replacer {
            context,
            latest: Latest { holds_back: !follows_each, ..Latest::default() },
            pending: Pending::default(),
            accounted: 0,
        }
    });
    at_barriers("LatestBy", input, barriers, move |arrivals, barrier, events, outcomes| {
        states.step(arrivals.into_iter().flatten(), barrier, events, outcomes)
    })
}

struct Replacer {
    context: Arc<Context>,
    latest: Latest,
    pending: Pending<Row>,
    accounted: usize,
}

impl QueryState for Replacer {
    type In = Event;
    type Out = Event;
    type Row = Row;

    fn admit(
        &mut self,
        arrivals: impl Iterator<Item = Event>,
        _: &Barrier,
        events: &mut Vec<Event>,
    ) -> Result<(), Error> {
        for event in arrivals {
            match event.kind {
                EventKind::Arrives => self.pending.push(event, ()),
                EventKind::Latest => self.latest.add(self.latest.hash(&event.row), event.row, true),
                _ => events.push(event),
            }
        }
        Ok(())
    }

    fn run(
        &mut self,
        barrier: &Barrier,
        _: Tick,
        events: &mut Vec<Event>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<bool, Error> {
        let Replacer { context, latest, pending, accounted } = self;
        loop {
            let due: Vec<Row> =
                std::iter::from_fn(|| Some(pending.pop(barrier.due())?.0.row)).take(64).collect();
            if due.is_empty() {
                break;
            }
            latest.offer(due, events);
        }
        if barrier.checkpoint || latest.slots.len() >= latest.sweep_at {
            latest.sweep(barrier.closed);
        }
        if barrier.checkpoint || barrier.preview || barrier.gives_result || barrier.finish {
            // A picture also shows the rows that lose, and a checkpoint takes them all as sent.
            let is_whole = barrier.checkpoint || context.viewer == Viewer::Picture;
            latest.release(barrier.due(), Some(&context.plan).filter(|_| !is_whole), events);
        }
        if barrier.checkpoint {
            let rows = latest.slots.iter().map(|slot| EventKind::Latest.of(slot.row.clone()));
            outcomes.push(Outcome::Saved(rows.chain(pending.save()).collect()));
        }
        context.account(accounted, latest.bytes + pending.bytes()).map(|()| true)
    }

    fn next_work(&self) -> Option<Tick> {
        self.pending.next_tick()
    }

    fn accounted(&mut self) -> &mut usize {
        &mut self.accounted
    }
}

/// The latest row of a value. It may have been filtered out, or have expired.
struct Slot {
    row: Row,
    hash: u32,
    /// Whether the merge has heard of it.
    is_sent: bool,
}

impl Slot {
    #[inline]
    fn retract(self, now: Tick, events: &mut Vec<Event>) {
        if self.is_sent && self.row.expires() > now && !self.row.is_filtered() {
            events.push(EventKind::Replaced(now).of(self.row));
        }
    }
}

#[derive(Default)]
struct Latest {
    slots: HashTable<Slot>,
    hasher: RandomState,
    holds_back: bool,
    bytes: usize,
    sweep_at: usize,
}

/// The table takes its buckets from the low bits, and its tags from the high ones.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Latest {
    fn hash(&self, row: &Row) -> u32 {
        self.hasher.hash_one(split_table(row.latest_by()).0) as u32
    }

    fn add(&mut self, hash: u32, row: Row, is_sent: bool) {
        self.bytes += ENTRY_BYTES + row.size();
        self.slots
            .insert_unique(widened(hash), Slot { row, hash, is_sent }, |slot| widened(slot.hash));
    }

    /// Weighs each row against the latest of its value, if that is still live when the row joins.
    fn offer(&mut self, rows: Vec<Row>, events: &mut Vec<Event>) {
        let hashes: Vec<u32> = rows.iter().map(|row| self.hash(row)).collect();
        let rival =
            |&hash: &u32| Some(&self.slots.find(widened(hash), |slot| slot.hash == hash)?.row);
        Row::prefetch(hashes.iter().filter_map(rival).collect::<Vec<_>>().into_iter());
        for (row, hash) in rows.into_iter().zip(hashes) {
            let (now, is_sent) = (row.joins(), !self.holds_back);
            let (value, table) = split_table(row.latest_by());
            if let [EVERY_MARK, pattern @ ..] = value {
                let is_gone = |slot: &mut Slot| {
                    let (own, own_table) = split_table(slot.row.latest_by());
                    is_matched(pattern, own)
                        && are_one_table(table, own_table)
                        && (slot.row.time(), slot.row.n) < (row.time(), row.n)
                };
                for old in self.slots.extract_if(is_gone) {
                    self.bytes -= ENTRY_BYTES + old.row.size();
                    old.retract(now, events);
                }
                continue;
            }
            let found = self.slots.find_mut(widened(hash), |slot| {
                slot.hash == hash && {
                    let (own, own_table) = split_table(slot.row.latest_by());
                    own == value && are_one_table(table, own_table)
                }
            });
            let rival = found.as_ref().map(|slot| &slot.row).filter(|rival| rival.expires() > now);
            if rival.is_some_and(|rival| (rival.time(), rival.n) > (row.time(), row.n)) {
                if is_sent {
                    events.push(EventKind::Replaced(now).of(row));
                }
                continue;
            }
            if is_sent && !row.is_filtered() {
                events.push(EventKind::Joins.of(row.clone()));
            }
            let Some(slot) = found else {
                self.add(hash, row, is_sent);
                continue;
            };
            self.bytes = self.bytes + row.size() - slot.row.size();
            std::mem::replace(slot, Slot { row, hash, is_sent }).retract(now, events);
        }
    }

    /// Sends the rows that have been held back and are live `now`, or with a `plan` those within its reach.
    fn release(&mut self, now: Tick, plan: Option<&Plan>, events: &mut Vec<Event>) {
        if !self.holds_back {
            return;
        }
        let is_live = |slot: &&mut Slot| !slot.row.is_filtered() && slot.row.expires() > now;
        let mut live: Vec<&mut Slot> = self.slots.iter_mut().filter(is_live).collect();
        let mut wanted = Vec::from_iter(0..live.len());
        if let Some((plan, reach)) = plan.and_then(|plan| Some((plan, plan.screens()?))) {
            let vectors: Vec<_> = live.iter().map(|slot| slot.row.scores()).collect();
            let probabilities = live.iter().map(|slot| slot.row.probability).collect();
            let table = ScoreTable::from_vectors(&vectors, plan.shape.width())
                .with_probabilities(probabilities);
            wanted = screen(plan, reach, &table, wanted, |at| live[at].row.key());
        }
        wanted.sort_by_cached_key(|&at| live[at].row.n);
        for at in wanted {
            if !std::mem::replace(&mut live[at].is_sent, true) {
                events.push(EventKind::Joins.of(live[at].row.clone()));
            }
        }
    }

    fn sweep(&mut self, now: Tick) {
        let expired = self.slots.extract_if(|slot| slot.row.expires() <= now);
        self.bytes -= expired.map(|slot| ENTRY_BYTES + slot.row.size()).sum::<usize>();
        self.sweep_at = (self.slots.len() * 3 / 2).max(MIN_SWEEP);
    }
}
