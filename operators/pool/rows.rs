//! `--latest-by` with many queries: a pool of the latest rows that pass one form of queries.

use std::collections::BTreeSet;

use super::members::{Asker, Members};
use crate::kernel::pending::Pending;
use crate::model::{
    Error, Event, EventKind, NEVER, Ranked, Row, RowStatus, ScoreColumn, ScoreTable, Spelling,
    Target, Tick,
};
use crate::query::scoring::preference::Preference;
use crate::runtime::messages::{Arrival, Outcome};

/// Estimated bytes for a row's entries in `slots` and `live`, not counting the row itself.
const ROW_BYTES: usize = 80;

#[derive(Default)]
pub struct RowPool {
    waiting: Pending<Row>,
    slots: Vec<Option<Row>>,
    /// The expiry, the number and the slot of each live row.
    live: BTreeSet<(Tick, u64, u32)>,
    /// The slots filled or emptied since the last report. An emptied slot moves to `free` only at the next report,
    /// so a slot is never reused before the subscribers have seen that its row left.
    changed: Vec<u32>,
    free: Vec<u32>,
    /// `bytes` is the size of the live rows. `garbage` is the size of the rows removed since the last compaction.
    bytes: usize,
    garbage: usize,
}

impl RowPool {
    fn row(&self, slot: u32) -> &Row {
        self.slots[slot as usize].as_ref().expect("the slot is in use")
    }

    fn insert(&mut self, row: Row) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.live.insert((row.expires(), row.n(), slot));
        self.changed.push(slot);
        self.bytes += ROW_BYTES + row.size();
        self.slots[slot as usize] = Some(row);
    }

    fn remove(&mut self, entry @ (.., slot): (Tick, u64, u32)) {
        let size = self.slots[slot as usize].take().map_or(0, |row| ROW_BYTES + row.size());
        (self.bytes, self.garbage) = (self.bytes - size, self.garbage + size);
        self.live.remove(&entry);
        self.changed.push(slot);
    }
}

impl Members for RowPool {
    fn admit(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Event(Event { row, kind: EventKind::Live, .. }, _) => self.insert(row),
            Arrival::Event(event, _) => self.waiting.push(event, ()),
            Arrival::Partials(..) => {}
        }
    }

    fn waits(&self) -> [Option<Tick>; 2] {
        let expiry = self.live.first().map(|&(expires, ..)| expires);
        [self.waiting.next_tick(), expiry.filter(|&expires| expires != NEVER)]
    }

    fn join(&mut self, tick: Tick) {
        while let Some((event, ())) = self.waiting.pop(tick) {
            self.insert(event.row);
        }
    }

    fn replace(&mut self, Event { row, .. }: &Event) {
        let copies = (row.expires(), row.n(), 0)..=(row.expires(), row.n(), u32::MAX);
        while let Some(&entry) = self.live.range(copies.clone()).next() {
            self.remove(entry);
        }
    }

    fn expire(&mut self, tick: Tick) {
        while let Some(&entry) = self.live.first().filter(|(expires, ..)| *expires <= tick) {
            self.remove(entry);
        }
    }

    fn reset(&mut self) {
        *self = RowPool { waiting: std::mem::take(&mut self.waiting), ..RowPool::default() };
    }

    fn report(&mut self) -> Vec<u32> {
        let mut changed = std::mem::take(&mut self.changed);
        changed.sort_unstable();
        changed.dedup();
        self.free.extend(changed.iter().filter(|&&slot| self.slots[slot as usize].is_none()));
        changed
    }

    fn count(&self) -> usize {
        self.live.len()
    }

    fn slots(&self) -> Vec<u32> {
        (0..self.slots.len() as u32).filter(|&slot| self.is_live(slot)).collect()
    }

    fn is_live(&self, slot: u32) -> bool {
        self.slots[slot as usize].is_some()
    }

    /// Always false: the merge knows when a row expires, and drops the row before it hears from the pool.
    fn has_expired(&self, _: u32) -> bool {
        false
    }

    fn key(&self, slot: u32) -> &[u8] {
        self.row(slot).key()
    }

    fn judge(&self, asker: &Asker, slots: &[u32]) -> Result<(Vec<RowStatus>, ScoreTable), Error> {
        let (query, rows) =
            (&asker.form.schema.query, Vec::from_iter(slots.iter().map(|&slot| self.row(slot))));
        // A row's values are the query's operands, followed by one value for each preference that has a target. A
        // row restored from an earlier release lacks the latter. Its stored scores are used instead, which is right
        // because its pool has only the query that scored it.
        let mut aims = query.operands.len()..;
        let has_aims = rows.iter().all(|row| row.values().nth(query.operands.len()).is_some());
        let column = |(at, preference): (usize, &Preference)| {
            if has_aims
                && preference.target().is_some()
                && let Some(aim) = aims.next()
            {
                let value = |row: usize| rows[row].value(aim);
                let values =
                    Spelling::default().column_of(rows.len(), 0, preference.wants(), value);
                return preference.score_column(values).1;
            }
            let position = query.layout.iter().position(|&own| own == at).unwrap_or_default();
            ScoreColumn::Exact(rows.iter().map(|row| row.vector().get(position)).collect())
        };
        let columns = query.preferences.iter().enumerate().map(column).collect();
        let probabilities = rows.iter().map(|row| row.probability()).collect();
        let table = ScoreTable::new(rows.len(), columns, query.layout.clone(), probabilities);
        Ok((vec![RowStatus::Ranked; rows.len()], table))
    }

    fn rows(
        &self,
        asker: &Asker,
        variant: &[(usize, Target)],
        slots: &[u32],
        tick: Tick,
    ) -> Result<Vec<Row>, Error> {
        let table = self.judge(asker, slots)?.1.aimed_at(variant);
        let values = asker.form.schema.query.operands.len();
        let row = |(at, &slot)| self.row(slot).rescored(&table.vector(at), tick, values);
        Ok(slots.iter().enumerate().map(row).collect())
    }

    fn tidy(&mut self) -> usize {
        if self.garbage > self.bytes / 2 {
            Row::compact(self.slots.iter_mut().flatten());
            self.bytes = self.slots.iter().flatten().map(|row| ROW_BYTES + row.size()).sum();
            self.garbage = 0;
        }
        self.bytes + self.waiting.bytes()
    }

    fn save(&self, _: Option<Tick>, outcomes: &mut Vec<Outcome>) {
        let live = self.slots.iter().flatten().map(|row| EventKind::Live.of(row.clone()));
        outcomes.push(Outcome::Saved(live.chain(self.waiting.save()).collect()));
    }
}
