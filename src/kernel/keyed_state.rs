//! The state of each of the keys that one worker holds.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::key_state::KeyState;
use super::plan::{Kernel, Plan};
use crate::model::{Error, NEVER, Ranked, Tick};

struct Keyed<R> {
    key: SmallVec<[u8; 16]>,
    state: KeyState<R>,
    /// What it last added to the total, and its entry among the expiries.
    bytes: usize,
    expiry: Tick,
    touched: bool,
}

/// A key is held only while it has rows.
pub struct KeyedState<R> {
    slots: Vec<Option<Keyed<R>>>,
    free: Vec<u32>,
    /// Each slot with its hash, so that the table can grow without visiting the slots.
    by_key: HashTable<(u32, u32)>,
    hasher: RandomState,
    expiries: BTreeSet<(Tick, u32)>,
    touched: Vec<u32>,
    /// Whether the rows of all keys share one state, as those of a batch do.
    is_pooled: bool,
    bytes: usize,
}

impl<R> Default for KeyedState<R> {
    fn default() -> Self {
        let (slots, free, by_key, hasher, expiries, touched) = Default::default();
        KeyedState { slots, free, by_key, hasher, expiries, touched, is_pooled: false, bytes: 0 }
    }
}

/// The table takes its buckets from the low bits, and its tags from the high ones.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<R: Ranked> KeyedState<R> {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// When the next row of any key expires.
    pub fn next_expiry(&self) -> Option<Tick> {
        self.expiries.first().map(|&(tick, _)| tick)
    }

    pub fn insert(&mut self, plan: &Plan, row: R) {
        self.state_for(plan, &row).insert(row);
    }

    /// The state that `row` is to be added to.
    #[inline]
    pub fn state_for(&mut self, plan: &Plan, row: &R) -> &mut KeyState<R> {
        assert_eq!(
            row.scores().len(),
            plan.shape.width(),
            "every item needs the same number of scores"
        );
        self.is_pooled = plan.kernel == Kernel::Batch;
        let key = if self.is_pooled { &[] } else { row.key() };
        let slot = self.find(key).unwrap_or_else(|| {
            let (slot, hash) = (self.free.pop().unwrap_or(self.slots.len() as u32), self.hash(key));
            // Many queries have one key each.
            if self.slots.is_empty() {
                self.slots.reserve_exact(1);
            }
            self.slots.resize_with(self.slots.len().max(slot as usize + 1), || None);
            let (key, state) = (SmallVec::from_slice(key), KeyState::new(plan));
            self.slots[slot as usize] =
                Some(Keyed { key, state, bytes: 0, expiry: NEVER, touched: false });
            self.by_key.insert_unique(widened(hash), (slot, hash), |&(_, hash)| widened(hash));
            slot
        });
        &mut self.touch(slot).expect("the slot is in use").state
    }

    /// The state of a key, if it has rows, to be changed.
    pub fn update(&mut self, key: &[u8]) -> Option<&mut KeyState<R>> {
        self.touch(self.find(if self.is_pooled { &[] } else { key })?).map(|keyed| &mut keyed.state)
    }

    /// Removes the rows that are no longer live at `now`.
    pub fn expire(&mut self, now: Tick) {
        while let Some((_, slot)) = self.expiries.first().copied().filter(|&(tick, _)| tick <= now)
        {
            self.expiries.pop_first();
            let Some(keyed) = self.touch(slot) else { continue };
            keyed.expiry = NEVER;
            keyed.state.incremental().into_iter().for_each(|state| state.expire(now));
        }
    }

    /// Calls `settle` on each key whose rows have changed since the last time.
    pub fn settle(
        &mut self,
        mut settle: impl FnMut(&[u8], &mut KeyState<R>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while let Some(slot) = self.touched.pop() {
            let Some(keyed) = &mut self.slots[slot as usize] else { continue };
            keyed.touched = false;
            settle(&keyed.key, &mut keyed.state)?;
            let expiry =
                keyed.state.incremental().and_then(|state| state.next_expiry()).unwrap_or(NEVER);
            if expiry != keyed.expiry {
                self.expiries.remove(&(std::mem::replace(&mut keyed.expiry, expiry), slot));
                if expiry != NEVER {
                    self.expiries.insert((expiry, slot));
                }
            }
            let bytes = match keyed.state.bytes() {
                0 => 0,
                bytes => bytes + size_of::<Keyed<R>>() + keyed.key.len(),
            };
            self.bytes = self.bytes + bytes - std::mem::replace(&mut keyed.bytes, bytes);
            if bytes == 0 {
                let hash = widened(self.hasher.hash_one(&keyed.key[..]) as u32);
                let _ = self
                    .by_key
                    .find_entry(hash, |&(other, _)| other == slot)
                    .map(|entry| entry.remove());
                self.slots[slot as usize] = None;
                self.free.push(slot);
            }
        }
        Ok(())
    }

    /// Takes in all changes, without a report.
    pub fn catch_up(&mut self, plan: &Plan) {
        let _ = self.settle(|_, state| {
            state.settle(plan);
            Ok(())
        });
    }

    /// Every key with its state.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&[u8], &mut KeyState<R>)> {
        self.slots.iter_mut().flatten().map(|keyed| (&*keyed.key, &mut keyed.state))
    }

    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn find(&self, key: &[u8]) -> Option<u32> {
        let holds = |slot: u32| {
            self.slots
                .get(slot as usize)
                .is_some_and(|keyed| keyed.as_ref().is_some_and(|keyed| *keyed.key == *key))
        };
        // Without keys, all rows are in the first slot.
        if key.is_empty() && holds(0) {
            return Some(0);
        }
        let hash = self.hash(key);
        self.by_key
            .find(widened(hash), |&(slot, other)| other == hash && holds(slot))
            .map(|&(slot, _)| slot)
    }

    #[inline]
    fn touch(&mut self, slot: u32) -> Option<&mut Keyed<R>> {
        let keyed = self.slots[slot as usize].as_mut()?;
        if !std::mem::replace(&mut keyed.touched, true) {
            self.touched.push(slot);
        }
        Some(keyed)
    }
}
