//! `--latest-by`: each row replaces the one before it with the same value.
//!
//! Each value has a slot, which its latest row overwrites. Of two rows, the one with the later time is
//! the latest, and of two with one time, the one that was read last. A row that `--where` leaves out still
//! takes the slot, so the readings `a,30` and `a,error` leave the sensor `a` without a row in the result.

use std::sync::Arc;

use smallvec::SmallVec;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;

use super::by_query::{Asking, ByQuery, QueryState};
use super::rounds::at_barriers;
use crate::kernel::filter::local_filter::screen;
use crate::kernel::key_table::{KeyTable, LOOKAHEAD};
use crate::kernel::pending::Pending;
use crate::kernel::plan::Plan;
use crate::model::Error;
use crate::model::{
    EVERY_MARK, Event, EventKind, Ranked, Row, ScoreTable, Tick, are_one_table, is_matched,
    prefetch, split_table,
};
use crate::runtime::context::{Context, Viewer};
use crate::runtime::messages::{Barrier, Outcome, Round};
use crate::runtime::queries::Form;
use crate::runtime::wire::route;

/// The most memory that replaced rows may keep alive in their chunks, unless the latest rows take more.
const GARBAGE_BYTES: usize = 48 << 20;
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
    let input =
        (if peers > 1 { events.flat_map(copies) } else { events }, Exchange::new(to_worker));
    let mut states = ByQuery::new(asking, |Form { context, .. }| {
        // Where only the last result counts, the merge need not hear of the rows that come and go before it.
        let follows_each = context.output.tracks_changes()
            || context.plan.has_entities
            || context.watched.is_some()
            || context.clock.tumbles.is_some();
        Replacer {
            context: context.clone(),
            latest: Latest { holds_back: !follows_each, ..Latest::default() },
            pending: Pending::default(),
            has_begun: false,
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
    /// Whether the first round is over, which may bring the rows of a checkpoint in any order.
    has_begun: bool,
    accounted: usize,
}

impl QueryState for Replacer {
    type In = Event;
    type Out = Event;
    type Row = Row;

    fn admit(
        &mut self,
        arrivals: impl Iterator<Item = Event>,
        barrier: &Barrier,
        events: &mut Vec<Event>,
    ) -> Result<(), Error> {
        // Rows that one reader has numbered come in their order, so those that are due need not queue.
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
        let mut due = Vec::new();
        loop {
            due.extend(
                std::iter::from_fn(|| Some(pending.pop(barrier.due())?.0.row)).take(LOOKAHEAD),
            );
            if due.is_empty() {
                break;
            }
            latest.offer(&mut due, events);
        }
        if barrier.checkpoint || latest.table.len() >= latest.sweep_at {
            latest.sweep(barrier.closed);
        }
        latest.compact(&context.plan);
        if barrier.checkpoint || barrier.preview || barrier.gives_result || barrier.finish {
            // A picture also shows the rows that lose, and a checkpoint takes them all as sent.
            let is_whole = barrier.checkpoint || context.viewer == Viewer::Picture;
            latest.release(barrier.due(), Some(&context.plan).filter(|_| !is_whole), events);
        }
        if barrier.checkpoint {
            let rows = latest.slots().map(|slot| EventKind::Latest.of(slot.row.clone()));
            outcomes.push(Outcome::Saved(rows.chain(pending.save()).collect()));
        }
        context
            .account(accounted, latest.bytes + latest.table.bytes() + pending.bytes())
            .map(|()| true)
    }

    fn next_work(&mut self) -> Option<Tick> {
        self.pending.next_tick()
    }

    fn accounted(&mut self) -> &mut usize {
        &mut self.accounted
    }
}

/// The latest row of a value. It may have been filtered out, or have expired.
struct Slot {
    row: Row,
    /// Its number, which is here so that replacing the row need not visit its chunk.
    n: u64,
    /// Whether the merge has heard of it.
    is_sent: bool,
}

impl Slot {
    fn new(row: Row, is_sent: bool) -> Slot {
        Slot { n: row.n(), row, is_sent }
    }

    /// Whether its row is of this database `table`.
    #[inline]
    fn is_of(&self, table: &[u8]) -> bool {
        table.is_empty() || are_one_table(table, split_table(self.row.latest_by()).1)
    }

    #[inline]
    fn retract(&self, now: Tick, events: &mut Vec<Event>) {
        if self.is_sent && self.row.expires() > now && !self.row.is_filtered() {
            events.push(EventKind::Replaced(now).of(self.row.clone()));
        }
    }
}

#[derive(Default)]
struct Latest {
    /// Change events of several database tables may have the same value, and each table has its own slot.
    table: KeyTable<SmallVec<[Slot; 1]>>,
    /// Whether the merge hears of rows only when a result is due.
    holds_back: bool,
    /// The size of the latest rows, and that of the rows which have gone since chunks were last compacted.
    bytes: usize,
    garbage: usize,
    sweep_at: usize,
}

impl Latest {
    fn slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.table.iter_mut().flat_map(|(_, slots)| slots)
    }

    fn restore(&mut self, row: Row) {
        let slot = self.table.slot([split_table(row.latest_by()).0], |_| SmallVec::new());
        self.bytes += row.size();
        self.table.value(slot).push(Slot::new(row, true));
    }

    /// Weighs each row against the latest of its value, if that is still live when the row joins.
    fn offer(&mut self, rows: &mut Vec<Row>, events: &mut Vec<Event>) {
        while !rows.is_empty() {
            let (mut values, mut count, mut has_tables) = ([&[][..]; LOOKAHEAD], 0, false);
            for value in rows
                .iter()
                .map(Row::latest_by)
                .take_while(|value| value.first() != Some(&EVERY_MARK))
            {
                let (value, table) = split_table(value);
                (values[count], count, has_tables) =
                    (value, count + 1, has_tables | !table.is_empty());
            }
            let slots =
                self.table.slots(count, |at| [values[at]], usize::MAX).into_iter().flatten();
            prefetch(slots.clone().map(|slot| {
                self.table.value(slot).first().map_or(0, |own| own.n ^ own.row.layout())
            }));
            rows.drain(..count)
                .zip(slots)
                .for_each(|(row, slot)| self.replace(row, (slot, has_tables), events));
            // A retraction of all rows frees slots, so the rows after it are looked up afresh.
            if !rows.is_empty() {
                self.clear(&rows.remove(0), events);
            }
        }
    }

    /// Takes back the earlier rows whose values match the pattern of `row`.
    fn clear(&mut self, row: &Row, events: &mut Vec<Event>) {
        let (pattern, table) = split_table(&row.latest_by()[1..]);
        self.remove(|own, slot| {
            let is_gone = is_matched(pattern, own)
                && slot.is_of(table)
                && (slot.row.time(), slot.n) < (row.time(), row.n());
            is_gone.then(|| slot.retract(row.joins(), events)).is_some()
        });
    }

    #[inline]
    fn replace(&mut self, row: Row, (slot, may_have_table): (u32, bool), events: &mut Vec<Event>) {
        let (now, is_sent, recency) = (row.joins(), !self.holds_back, (row.time(), row.n()));
        let (slots, table) = (
            self.table.value(slot),
            if may_have_table { split_table(row.latest_by()).1 } else { &[] },
        );
        let found = slots.iter_mut().find(|slot| slot.is_of(table));
        if found
            .as_ref()
            .is_some_and(|rival| (rival.row.time(), rival.n) > recency && rival.row.expires() > now)
        {
            self.garbage += row.size();
            events.extend(is_sent.then(|| EventKind::Replaced(now).of(row)));
            return;
        }
        if is_sent && !row.is_filtered() {
            events.push(EventKind::Joins.of(row.clone()));
        }
        self.bytes += row.size();
        match found {
            None => slots.push(Slot::new(row, is_sent)),
            Some(slot) => {
                slot.retract(now, events);
                let size = std::mem::replace(slot, Slot::new(row, is_sent)).row.size();
                (self.bytes, self.garbage) = (self.bytes - size, self.garbage + size);
            }
        }
    }

    /// Sends the rows that have been held back and are live `now`, or with a `plan` those within its reach.
    fn release(&mut self, now: Tick, plan: Option<&Plan>, events: &mut Vec<Event>) {
        if !self.holds_back {
            return;
        }
        let mut live = Vec::from_iter(
            self.slots().filter(|slot| !slot.row.is_filtered() && slot.row.expires() > now),
        );
        let mut wanted = Vec::from_iter(0..live.len());
        if let Some((plan, reach)) = plan.and_then(|plan| Some((plan, plan.screens()?))) {
            let vectors = Vec::from_iter(live.iter().map(|slot| slot.row.vector()));
            let probabilities = live.iter().map(|slot| slot.row.probability()).collect();
            let score = |at: usize, position| vectors[at].get(position);
            let table = ScoreTable::from_fn(live.len(), plan.shape.width(), score, probabilities);
            wanted = screen(&plan.shape, reach, &table, wanted, |at| live[at].row.key());
        }
        wanted.sort_by_cached_key(|&at| live[at].n);
        for at in wanted {
            if !std::mem::replace(&mut live[at].is_sent, true) {
                events.push(EventKind::Joins.of(live[at].row.clone()));
            }
        }
    }

    /// Empties each slot that `is_gone`, given its value.
    fn remove(&mut self, mut is_gone: impl FnMut(&[u8], &Slot) -> bool) {
        let mut freed = 0;
        self.table.retain(|[value], slots| {
            slots.retain(|slot| is_gone(value, slot).then(|| freed += slot.row.size()).is_none());
            !slots.is_empty()
        });
        (self.bytes, self.garbage) = (self.bytes - freed, self.garbage + freed);
    }

    fn sweep(&mut self, now: Tick) {
        self.remove(|_, slot| slot.row.expires() <= now);
        self.sweep_at = (self.table.len() * 3 / 2).max(MIN_SWEEP);
    }

    /// Frees the chunks that hold many replaced rows, once those may take much memory.
    fn compact(&mut self, plan: &Plan) {
        let usual = if plan.is_frugal { self.bytes } else { self.bytes.max(GARBAGE_BYTES) };
        if self.garbage > usual.min(plan.limits.max_bytes / 4) {
            Row::compact(self.slots().map(|slot| &mut slot.row));
            self.bytes = self.slots().map(|slot| slot.row.size()).sum();
            self.garbage = 0;
        }
    }
}
