//! The table of [`--latest-by`](super::latest_by): one slot for each value, which holds the value's latest row.
//!
//! The next operator must hear of the replacement of every live row that it has been sent; `Head::is_sent` marks
//! those rows. If only the last result is wanted, rows are held back in their slots until `release`, so the merge
//! never sees the rows that are replaced before then.

use std::sync::Arc;

use crate::checkpoint::bulk::{Bulk, SavedKeys, SavedSlot};
use crate::kernel::filter::local_filter::LocalFilter;
use crate::kernel::filter::runs::Run;
use crate::kernel::key_table::{KeyTable, LOOKAHEAD};
use crate::model::{
    Draft, EVERY_MARK, Event, EventKind, Ranked, Row, ScoreTable, TABLE_MARK, Tick, are_one_table,
    is_matched, prefetch, split_number, split_table,
};
use crate::runtime::context::Context;
use crate::runtime::messages::Outcome;

/// The most memory that replaced rows may keep alive in their chunks, unless the latest rows take more.
const GARBAGE_BYTES: usize = 48 << 20;
/// The fewest values worth a sweep for those that have expired.
const MIN_SWEEP: usize = 1024;

/// What a slot keeps of its row: `Option<Row>` for the whole row, or `()` if pools hold the rows and no history
/// needs them.
pub trait Holder: Default + 'static {
    fn of(row: Row) -> Self;
    fn row(&self) -> Option<&Row>;
    fn row_mut(&mut self) -> Option<&mut Row>;
}

impl Holder for Option<Row> {
    #[inline]
    fn of(row: Row) -> Self {
        Some(row)
    }

    #[inline]
    fn row(&self) -> Option<&Row> {
        self.as_ref()
    }

    fn row_mut(&mut self) -> Option<&mut Row> {
        self.as_mut()
    }
}

impl Holder for () {
    fn of(_: Row) {}

    fn row(&self) -> Option<&Row> {
        None
    }

    fn row_mut(&mut self) -> Option<&mut Row> {
        None
    }
}

/// The latest row of a value, which may have been filtered out or have expired. An empty slot has row number 0.
#[derive(Default)]
struct Slot<H> {
    head: Head,
    held: H,
}

/// The number and time of a slot's row. There may be millions of slots, so the struct is packed, and keeps only the
/// low 80 bits of the time, which are enough for any year.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Head {
    n: u64,
    low_time: u64,
    high_time: i16,
    /// Whether the next operator takes the row to be live, and so must hear when it is replaced.
    is_sent: bool,
}

impl<H: Holder> Slot<H> {
    #[inline]
    fn n(&self) -> u64 {
        self.head.n
    }

    #[inline]
    fn time(&self) -> Tick {
        Tick::from(self.head.high_time) << 64 | Tick::from(self.head.low_time)
    }

    #[inline]
    fn size(&self) -> usize {
        self.held.row().map_or(0, Row::size)
    }

    #[inline]
    fn expires(&self, context: &Context) -> Tick {
        let clock = &context.clock;
        clock.expiry(if clock.timed { self.time() } else { split_number(self.n()).1.into() })
    }

    #[inline]
    fn retract(&self, now: Tick, context: &Context, events: &mut Vec<Event>) {
        if !self.head.is_sent || self.expires(context) <= now {
            return;
        }
        let row = self.held.row().cloned().unwrap_or_else(|| {
            let draft = Draft { n: self.n(), expires: self.expires(context), ..Draft::BLANK };
            draft.with_parts(&[], [&[]; 3], [], [])
        });
        events.push(EventKind::Replaced(now).of(row));
    }
}

pub struct Latest<H> {
    context: Arc<Context>,
    /// A key is a value, followed by its database table if its row is a change event.
    table: KeyTable<Slot<H>>,
    database_tables: Vec<Box<[u8]>>,
    /// Whether the merge hears of rows only when a result is due.
    holds_back: bool,
    /// `bytes` is the size of the latest rows. `garbage` is the size of the rows dropped since the last compaction,
    /// whose chunks may still be alive.
    bytes: usize,
    garbage: usize,
    sweep_at: usize,
}

impl<H: Holder> Latest<H> {
    pub fn new(context: Arc<Context>) -> Self {
        // Where only the last result counts, the merge need not hear of the rows that come and go before it.
        let follows_each = context.output.tracks_changes()
            || context.plan.has_pools()
            || context.watched.is_some()
            || context.clock.tumbles.is_some();
        let (table, database_tables) = Default::default();
        Latest {
            context,
            table,
            database_tables,
            holds_back: !follows_each,
            bytes: 0,
            garbage: 0,
            sweep_at: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.table.bytes()
    }

    pub fn rows(&mut self) -> impl Iterator<Item = &mut Row> {
        self.table.iter_mut().filter_map(|(_, slot)| slot.held.row_mut())
    }

    #[inline]
    fn slot_of(&self, row: Row, is_sent: bool) -> Slot<H> {
        let (n, time, is_sent) = (row.n(), row.time(), is_sent && !row.is_filtered());
        Slot {
            head: Head { n, low_time: time as u64, high_time: (time >> 64) as i16, is_sent },
            held: H::of(row),
        }
    }

    pub fn restore(&mut self, row: Row) {
        let at = self.find(row.latest_by());
        let slot = self.slot_of(row, true);
        self.bytes += slot.size();
        *self.table.value(at) = slot;
    }

    /// Finds or creates the slot for `key`. A key without a database table, such as a tombstone's, matches the same
    /// value in any table.
    fn find(&mut self, key: &[u8]) -> u32 {
        let (value, table) = split_table(key);
        if !table.is_empty() && !self.database_tables.iter().any(|known| **known == *table) {
            self.database_tables.push(table.into());
        }
        let in_table = |table: &[u8]| self.table.find([&[value, &[TABLE_MARK], table].concat()]);
        let found = self.table.find([key]).or_else(|| match table {
            [] => self.database_tables.iter().find_map(|table| in_table(table)),
            _ => None,
        });
        found.unwrap_or_else(|| {
            let without_table = self.table.find([value]).and_then(|slot| self.table.remove(slot));
            self.table.slot([key], |_| without_table.unwrap_or_default())
        })
    }

    /// Drains `rows`. Each row replaces the latest row of its value, unless that row is newer and is still live
    /// when the offered row joins.
    pub fn offer(&mut self, rows: &mut Vec<Row>, events: &mut Vec<Event>) {
        while !rows.is_empty() {
            let is_plain =
                |key: &&[u8]| key.first() != Some(&EVERY_MARK) && !key.contains(&TABLE_MARK);
            let (mut keys, mut count) = ([&[][..]; LOOKAHEAD], 0);
            if self.database_tables.is_empty() {
                for key in rows.iter().map(Row::latest_by).take_while(is_plain) {
                    (keys[count], count) = (key, count + 1);
                }
            }
            if count == 0 {
                let row = rows.remove(0);
                if row.latest_by().first() == Some(&EVERY_MARK) {
                    self.clear(&row, events);
                } else {
                    let slot = self.find(row.latest_by());
                    self.replace(row, slot, events);
                    self.forget_if_empty(slot);
                }
                continue;
            }
            let slots = self.table.slots(count, |at| [keys[at]], usize::MAX).into_iter().flatten();
            prefetch(
                slots.clone().map(|slot| self.table.value(slot).held.row().map_or(0, Row::layout)),
            );
            rows.drain(..count)
                .zip(slots.clone())
                .for_each(|(row, slot)| self.replace(row, slot, events));
            slots.for_each(|slot| self.forget_if_empty(slot));
        }
    }

    #[inline]
    fn forget_if_empty(&mut self, slot: u32) {
        if self.table.entry(slot).is_some_and(|(_, slot)| slot.n() == 0) {
            self.table.remove(slot);
        }
    }

    /// Takes back the earlier rows whose values match the pattern of `row`.
    fn clear(&mut self, row: &Row, events: &mut Vec<Event>) {
        let ((pattern, table), context) =
            (split_table(&row.latest_by()[1..]), self.context.clone());
        self.remove(|key, slot| {
            let (value, own_table) = split_table(key);
            let is_gone = is_matched(pattern, value)
                && are_one_table(table, own_table)
                && (slot.time(), slot.n()) < (row.time(), row.n());
            if is_gone {
                slot.retract(row.joins(), &context, events);
            }
            is_gone
        });
    }

    #[inline]
    fn replace(&mut self, row: Row, at: u32, events: &mut Vec<Event>) {
        let (now, size) = (row.joins(), row.size());
        let rival = self.table.value(at);
        let is_older = (rival.time(), rival.n()) > (row.time(), row.n()) && rival.n() > 0;
        if is_older && rival.expires(&self.context) > now {
            self.garbage += size;
            if !self.holds_back {
                events.push(EventKind::Replaced(now).of(row));
            }
            return;
        }
        if !self.holds_back && !row.is_filtered() && !self.context.plan.has_pools() {
            events.push(EventKind::Joins.of(row.clone()));
        }
        let new = if self.is_of_no_use(&row) {
            Slot::default()
        } else {
            self.slot_of(row, !self.holds_back)
        };
        let kept = new.size();
        let old = std::mem::replace(self.table.value(at), new);
        old.retract(now, &self.context, events);
        self.bytes = self.bytes + kept - old.size();
        self.garbage += size - kept + old.size();
    }

    /// Whether a row only deletes its predecessor, and so needs no slot. Rows without times arrive in order, so
    /// there is no need to remember the deletion in case an older row follows. A row that `--where` leaves out is
    /// kept if it serves as history, because a job with another `--where` may need it.
    #[inline]
    fn is_of_no_use(&self, row: &Row) -> bool {
        row.is_filtered()
            && row.time() == 0
            && !self.context.has_times
            && self.context.partitions == 1
            && row.provenance().is_none_or(|provenance| provenance.is_retraction)
    }

    /// Sends the held-back rows that are live at `now`: all of them if `is_whole`, and otherwise only those that
    /// pass the plan's filter.
    pub fn release(&mut self, now: Tick, is_whole: bool, events: &mut Vec<Event>) {
        if !self.holds_back {
            return;
        }
        let (plan, slots) = (&self.context.plan, self.table.iter_mut());
        let mut live = Vec::from_iter(slots.filter_map(|(_, Slot { head, held })| {
            let row = held.row().filter(|row| !row.is_filtered() && row.expires() > now)?;
            Some((head.n, row, &mut head.is_sent))
        }));
        let mut wanted = Vec::from_iter(0..live.len());
        if !is_whole && let Some(reach) = plan.screens() {
            let vectors = Vec::from_iter(live.iter().map(|(_, row, _)| row.vector()));
            let probabilities = live.iter().map(|(_, row, _)| row.probability()).collect();
            let score = |at: usize, position| vectors[at].get(position);
            let table = ScoreTable::from_fn(live.len(), plan.shape.width(), score, probabilities);
            let is_keyed = live.iter().any(|(_, row, _)| !row.key().is_empty());
            let key = is_keyed.then_some(|at: usize| live[at].1.key());
            wanted = LocalFilter::new(plan.shape.clone(), reach).screen(
                &table,
                &Run::all(live.len()),
                key,
            );
        }
        wanted.sort_by_key(|&at| live[at].0);
        for at in wanted {
            if !std::mem::replace(live[at].2, true) {
                events.push(EventKind::Joins.of(live[at].1.clone()));
            }
        }
    }

    /// What a checkpoint needs of the slots that are live `now`.
    pub fn save(&mut self, now: Tick) -> [Outcome; 2] {
        let (mut rows, mut keys) =
            (Vec::with_capacity(if self.bytes > 0 { self.table.len() } else { 0 }), Vec::new());
        for ([key], slot) in self.table.iter_mut() {
            let expires = slot.expires(&self.context);
            match slot.held.row() {
                _ if expires <= now => {}
                Some(row) => rows.push(row.clone()),
                None => SavedKeys::push(
                    &mut keys,
                    key,
                    SavedSlot {
                        time: slot.time(),
                        expires,
                        n: slot.n(),
                        is_ranked: slot.head.is_sent,
                    },
                ),
            }
        }
        [
            Outcome::SavedRows(0, EventKind::Latest, rows),
            Outcome::SavedInBulk(0, Box::new(Bulk::Keys(keys))),
        ]
    }

    /// Removes each slot for which `is_gone(key, slot)` is true.
    fn remove(&mut self, mut is_gone: impl FnMut(&[u8], &Slot<H>) -> bool) {
        let mut freed = 0;
        self.table.retain(|[key], slot| {
            let is_gone = is_gone(key, slot);
            freed += if is_gone { slot.size() } else { 0 };
            !is_gone
        });
        (self.bytes, self.garbage) = (self.bytes - freed, self.garbage + freed);
    }

    /// Removes the rows that have expired by `now` if the table has grown enough, and compacts the chunks if enough
    /// rows have been replaced.
    pub fn tidy(&mut self, now: Tick) {
        let context = self.context.clone();
        if self.table.len() >= self.sweep_at && context.clock.window.is_some() {
            self.remove(|_, slot| slot.expires(&context) <= now);
            self.sweep_at = (self.table.len() * 5 / 4).max(MIN_SWEEP);
        }
        let usual = if context.plan.is_frugal { self.bytes } else { self.bytes.max(GARBAGE_BYTES) };
        if self.bytes > 0 && self.garbage > usual.min(context.plan.limits.max_bytes / 4) {
            Row::compact(self.rows());
            (self.bytes, self.garbage) = (self.rows().map(|row| row.size()).sum(), 0);
        }
    }
}
