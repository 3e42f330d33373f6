//! The aggregates of a worker's entities, kept up to date as rows join and leave.
//!
//! An entity's state lives in columns, indexed by a dense number: the entity's slot. Rows arrive as *parts* (see
//! `partials.rs`), each of which is what one or more rows add to one entity. Parts wait in runs sorted by when they
//! join, and then live in runs sorted by when they expire, so advancing time only moves along a few arrays.
//!
//! An entity's *number* is the highest number among its live parts. Readers see the numbers and aggregates as of
//! the last call of `report`, and not the changes since.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::accumulator::{Accumulator, Aggregated, Reduction};
use super::key_table::KeyTable;
use super::partials::{NamedPartials, Part, Partials};
use super::sorted_numbers::SortedNumbers;
use super::vectors::make_room;
use crate::model::{EARLIEST, NEVER, TextCells, Tick};

/// Estimated bytes for one entity, and for each of its aggregates.
const ENTITY_BYTES: usize = 250;
const AGGREGATE_BYTES: usize = 200;

/// The fewest entities worth a sweep for those that have gone.
const MIN_SWEEP: usize = 1024;
/// The most parts in a run of live parts. A run's memory is freed only when all of its parts have expired.
const RUN: usize = 2048;
/// The most parts in a run where parts can be replaced. Such runs never overlap, like the leaves of a B-tree.
const LEAF: usize = 64;

#[derive(Default)]
struct Entity {
    /// The highest number among the entity's live parts, and that part's expiry (`EARLIEST` if unknown).
    last: (u64, Tick),
    /// The numbers of the other live parts that may outlive `last`, and so may become the entity's number.
    earlier: SortedNumbers,
    /// How many of the entity's parts are waiting to join, and how many are live.
    waiting: u32,
    live: u64,
    has_changed: bool,
    is_watched: bool,
    /// The entity's number at the last report, or `None` if the entity was not live then.
    reported: Option<u64>,
}

/// The parts of all entities, copied in bulk so that a checkpoint does not hold the job up.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedParts {
    pub reductions: Vec<Reduction>,
    /// By slot: the key and the id of each entity.
    pub names: TextCells,
    pub live: Vec<Partials>,
    pub waiting: Vec<Partials>,
}

/// How a job's rows stop being live.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Leaving {
    /// Never, or all at once.
    #[default]
    Together,
    ByExpiry,
    /// By expiry, or earlier by being replaced (`--latest-by`).
    AtAnyTime,
}

#[derive(Default)]
pub struct Aggregates {
    reductions: Vec<Reduction>,
    leaving: Leaving,
    table: KeyTable<(), 2>,
    entities: Vec<Entity>,
    /// Both are indexed by `slot * reductions.len() + aggregate`. `accumulators` has the current state, and
    /// `values` has the results as of the last report.
    accumulators: Vec<Accumulator>,
    values: Vec<Aggregated>,
    changed: Vec<u32>,
    /// Runs of parts, keyed by the tick, number and slot of their first remaining part. The tick is when that part
    /// joins for `waiting`, and when it expires for `live`.
    waiting: BTreeMap<(Tick, u64, u32), Partials>,
    live: BTreeMap<(Tick, u64, u32), Partials>,
    /// The live run that still grows.
    open: Partials,
    /// The number of entities that were live at the last report.
    reported: usize,
    /// When each live part of an entity watched by `why` has joined, keyed by the part's number and slot.
    joined: BTreeMap<(u64, u32), Tick>,
    /// The parts of watched entities that have left, each with when it did.
    pub departures: Vec<(Part, Tick)>,
    sweep_at: usize,
    bytes: usize,
}

impl Aggregates {
    pub fn new(reductions: Vec<Reduction>, leaving: Leaving) -> Aggregates {
        Aggregates { reductions, leaving, sweep_at: MIN_SWEEP, ..Aggregates::default() }
    }

    pub fn bytes(&self) -> usize {
        let entity = ENTITY_BYTES + AGGREGATE_BYTES * self.reductions.len();
        self.bytes + self.open.bytes() + self.table.len() * entity + self.table.bytes()
    }

    /// Queues parts until they join. `is_watched` says, given a new entity's id, whether `why` asks about it.
    pub fn admit(&mut self, named: NamedPartials, is_watched: impl Fn(&[u8]) -> bool) {
        let (width, can_leave) = (self.reductions.len(), self.leaving != Leaving::Together);
        let run = named.resolved(|key, id| {
            let slot = self.table.slot([key, id], |slot| {
                if slot as usize == self.entities.len() {
                    make_room(&mut self.entities, 1);
                    make_room(&mut self.accumulators, width);
                    make_room(&mut self.values, width);
                    self.entities.push(Entity::default());
                    self.accumulators
                        .extend(self.reductions.iter().map(|&it| Accumulator::new(it, can_leave)));
                    self.values.resize(self.accumulators.len(), Aggregated::Missing);
                }
                self.entities[slot as usize].is_watched = is_watched(id);
            });
            self.entities[slot as usize].waiting += 1;
            slot
        });
        let run = run.sorted(width);
        if let Some(first) = run.next_join() {
            self.bytes += run.bytes();
            self.waiting.insert(first, run);
        }
    }

    /// When the next part joins.
    pub fn next_join(&self) -> Option<Tick> {
        self.waiting.first_key_value().map(|(&(tick, ..), _)| tick)
    }

    pub fn next_expiry(&self) -> Option<Tick> {
        let closed = self.live.first_key_value().map(|(&(tick, ..), _)| tick);
        let open = self.open.front().map(|part| part.expires);
        closed.into_iter().chain(open).min().filter(|&tick| tick != NEVER)
    }

    /// Takes in the parts that have joined by `now`.
    pub fn join(&mut self, now: Tick) {
        while let Some(entry) = self.waiting.first_entry().filter(|entry| entry.key().0 <= now) {
            let mut run = entry.remove();
            let due = run.joins[run.taken..].partition_point(|&joins| joins <= now);
            for at in run.taken..run.taken + due {
                let part = run.parts[at];
                let entity = &mut self.entities[part.slot as usize];
                entity.waiting -= 1;
                if entity.is_watched && self.leaving != Leaving::Together {
                    self.joined.insert((part.n, part.slot), run.joins[at]);
                }
                if { part.expires } > now || entity.is_watched {
                    entity.enter(part, self.leaving);
                    self.apply(&run, at, 1);
                    self.keep(&run, at);
                }
            }
            run.taken += due;
            match run.next_join() {
                Some(next) => _ = self.waiting.insert(next, run),
                None => self.bytes -= run.bytes(),
            }
        }
    }

    /// Keeps a part that has joined until it leaves.
    #[inline(always)]
    fn keep(&mut self, run: &Partials, at: usize) {
        if self.leaving == Leaving::Together {
            return;
        }
        if self.leaving == Leaving::AtAnyTime {
            return self.keep_in_leaf(run, at);
        }
        let goes_on = |last: &Part| { last.expires } <= { run.parts[at].expires };
        if self.open.parts.len() == RUN || !self.open.parts.last().is_none_or(goes_on) {
            self.close();
        }
        self.open.copy(run, at, self.reductions.len());
    }

    fn close(&mut self) {
        let room = if self.open.parts.len() == RUN { RUN } else { 1 };
        let next = Partials::with_capacity(room, self.reductions.len());
        let run = std::mem::replace(&mut self.open, next);
        self.add_live(run);
    }

    fn add_live(&mut self, run: Partials) {
        if let Some(first) = run.front() {
            self.bytes += run.bytes();
            self.live.insert(first.order(), run);
        }
    }

    fn keep_in_leaf(&mut self, run: &Partials, at: usize) {
        let (order, width) = (run.parts[at].order(), self.reductions.len());
        let takes_it = |leaf: &Partials| {
            leaf.parts.len() < LEAF || leaf.parts.last().is_some_and(|last| last.order() > order)
        };
        let before = self.live.range_mut(..=order).next_back();
        let Some((&first, leaf)) = before.filter(|(_, leaf)| takes_it(leaf)) else {
            return self.add_live(run.slice(at..at + 1, width));
        };
        self.bytes -= leaf.bytes();
        leaf.insert(run, at, width);
        if leaf.parts.len() <= LEAF {
            self.bytes += leaf.bytes();
        } else if let Some(leaf) = self.live.remove(&first) {
            let middle = leaf.taken.midpoint(leaf.parts.len());
            self.add_live(leaf.slice(leaf.taken..middle, width));
            self.add_live(leaf.slice(middle..leaf.parts.len(), width));
        }
    }

    /// Removes the live parts that have one of these `numbers` and this expiry. `at` is the tick of the removal.
    pub fn replace(&mut self, numbers: RangeInclusive<u64>, expires: Tick, at: Tick) {
        let wanted = (expires, *numbers.start(), 0)..=(expires, *numbers.end(), u32::MAX);
        while let Some((&first, leaf)) = self.live.range(..=wanted.end()).next_back() {
            let position = leaf.parts.partition_point(|part| part.order() <= *wanted.end()) - 1;
            if !wanted.contains(&leaf.parts[position].order()) {
                return;
            }
            let Some(mut leaf) = self.live.remove(&first) else { return };
            self.leave(&leaf, position, at);
            self.bytes -= leaf.bytes();
            leaf.remove(position, self.reductions.len());
            self.add_live(leaf);
        }
    }

    /// Takes out the parts that have expired by `now`.
    pub fn expire(&mut self, now: Tick) {
        while let Some(entry) = self.live.first_entry().filter(|entry| entry.key().0 <= now) {
            let mut run = entry.remove();
            self.expire_in(&mut run, now);
            match run.front() {
                Some(next) => _ = self.live.insert((next.expires, next.n, next.slot), run),
                None => self.bytes -= run.bytes(),
            }
        }
        let mut open = std::mem::take(&mut self.open);
        self.expire_in(&mut open, now);
        self.open = open;
    }

    fn expire_in(&mut self, run: &mut Partials, now: Tick) {
        while let Some(part) = run.front().filter(|part| { part.expires } <= now) {
            self.leave(run, run.taken, part.expires);
            run.taken += 1;
        }
    }

    #[inline(always)]
    fn leave(&mut self, run: &Partials, at: usize, tick: Tick) {
        let part = run.parts[at];
        let entity = &mut self.entities[part.slot as usize];
        entity.live -= 1;
        if !entity.earlier.is_empty()
            && !entity.earlier.remove(part.n)
            && entity.last.0 == { part.n }
        {
            // `earlier` keeps no expiries, so `EARLIEST` stands for "unknown".
            entity.last = (entity.earlier.pop_last().unwrap_or_default(), EARLIEST);
        }
        // A row that is replaced as it joins was never live.
        if entity.is_watched && self.joined.remove(&(part.n, part.slot)) < Some(tick) {
            self.departures.push((part, tick));
        }
        self.apply(run, at, -1);
    }

    #[inline(always)]
    fn apply(&mut self, run: &Partials, at: usize, times: i64) {
        let (Part { n, slot, .. }, width) = (run.parts[at], self.reductions.len());
        let accumulators = &mut self.accumulators[slot as usize * width..][..width];
        for ((accumulator, &reduction), share) in
            accumulators.iter_mut().zip(&self.reductions).zip(run.shares(at, width))
        {
            let before = accumulator.bytes();
            accumulator.take(reduction, share, n, times);
            self.bytes = self.bytes + accumulator.bytes() - before;
        }
        if !std::mem::replace(&mut self.entities[slot as usize].has_changed, true) {
            self.changed.push(slot);
        }
    }

    /// Starts afresh, as a tumbling window has ended. The parts that wait stay.
    pub fn reset(&mut self) {
        (self.live, self.open, self.changed, self.reported) = Default::default();
        self.bytes = self.waiting.values().map(Partials::bytes).sum();
        for entity in &mut self.entities {
            let Entity { waiting, is_watched, .. } = *entity;
            *entity = Entity { waiting, is_watched, ..Entity::default() };
        }
        (0..self.entities.len() as u32).for_each(|slot| self.clear(slot));
    }

    fn clear(&mut self, slot: u32) {
        let accumulators = self.accumulators[slot as usize * self.reductions.len()..].iter_mut();
        for (accumulator, &reduction) in accumulators.zip(&self.reductions) {
            *accumulator = Accumulator::new(reduction, self.leaving != Leaving::Together);
        }
    }

    /// Forgets the entities that have come and gone, once there are enough.
    pub fn sweep(&mut self) {
        if self.table.len() < self.sweep_at {
            return;
        }
        let is_gone =
            |entity: &Entity| entity.waiting == 0 && entity.live == 0 && entity.reported.is_none();
        self.changed.retain(|&slot| !is_gone(&self.entities[slot as usize]));
        for slot in 0..self.entities.len() as u32 {
            if is_gone(&self.entities[slot as usize]) && self.table.remove(slot).is_some() {
                self.entities[slot as usize] = Entity::default();
                self.clear(slot);
            }
        }
        self.sweep_at = (self.table.len() * 3 / 2).max(self.entities.len() / 2).max(MIN_SWEEP);
    }

    /// Makes a report. Returns the slots of the entities whose number or aggregates differ from the last report.
    pub fn report(&mut self) -> Vec<u32> {
        let (mut changed, width) = (std::mem::take(&mut self.changed), self.reductions.len());
        // If many entities have changed, visit them in slot order, which is faster because it follows memory.
        if changed.len() > self.entities.len() / 8 {
            changed.clear();
            let marked = (0..).zip(&self.entities).filter(|(_, entity)| entity.has_changed);
            changed.extend(marked.map(|(slot, _)| slot));
        }
        changed.retain(|&slot| {
            let entity = &mut self.entities[slot as usize];
            let own = slot as usize * width..(slot as usize + 1) * width;
            let n = (entity.live > 0).then_some(entity.last.0);
            self.reported =
                self.reported + usize::from(n.is_some()) - usize::from(entity.reported.is_some());
            let mut differs = std::mem::replace(&mut entity.reported, n) != n;
            entity.has_changed = false;
            if n.is_some() {
                for (at, &reduction) in own.zip(&self.reductions) {
                    let value = self.accumulators[at].value(reduction);
                    differs |= value != self.values[at];
                    self.values[at] = value;
                }
            }
            differs
        });
        changed
    }

    /// The number of entities that were live at the last report.
    pub fn reported_count(&self) -> usize {
        self.reported
    }

    /// The slots of the entities that were live at the last report.
    pub fn reported(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.entities).filter_map(|(slot, entity)| entity.reported.map(|_| slot))
    }

    /// An entity's number at the last report, if it was live.
    pub fn number(&self, slot: u32) -> Option<u64> {
        self.entities[slot as usize].reported
    }

    /// One aggregate of an entity, as of the last report.
    #[inline]
    pub fn value(&self, slot: u32, aggregate: usize) -> &Aggregated {
        &self.values[slot as usize * self.reductions.len() + aggregate]
    }

    pub fn table(&self) -> &KeyTable<(), 2> {
        &self.table
    }

    /// A copy of everything needed to rebuild the state. With `Leaving::Together`, live parts are not stored, so
    /// each live entity is saved as a single part that expires at `end`.
    pub fn save(&self, end: Tick) -> SavedParts {
        let (width, mut names) = (self.reductions.len(), TextCells::new(2));
        let mut totals = Partials::default();
        for (entity, slot) in self.entities.iter().zip(0..) {
            self.table.key(slot).iter().for_each(|name| names.push(|out| out.extend(*name)));
            if self.leaving == Leaving::Together && entity.live > 0 {
                totals.parts.push(Part { expires: end, n: entity.last.0, slot });
                let accumulators = self.accumulators[slot as usize * width..].iter();
                for (accumulator, &reduction) in accumulators.zip(&self.reductions) {
                    totals.push_partial(|out| accumulator.write_partial(reduction, out));
                }
            }
        }
        SavedParts {
            reductions: self.reductions.clone(),
            names,
            live: self.live.values().cloned().chain([self.open.clone(), totals]).collect(),
            waiting: self.waiting.values().cloned().collect(),
        }
    }
}

impl Entity {
    #[inline(always)]
    fn enter(&mut self, part: Part, leaving: Leaving) {
        let own = (part.n, part.expires);
        self.live += 1;
        if self.live == 1 {
            self.last = own;
            return;
        }
        let earlier =
            if own.0 > self.last.0 { std::mem::replace(&mut self.last, own) } else { own };
        // Without replacements, a part that expires no later than a higher-numbered part can never become `last`,
        // so its number need not be kept.
        let may_outlive = earlier.1 > self.last.1 || earlier.1 == EARLIEST;
        if leaving == Leaving::AtAnyTime || leaving == Leaving::ByExpiry && may_outlive {
            self.earlier.insert(earlier.0);
        }
    }
}
