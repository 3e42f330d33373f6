//! The state of each of the keys that one worker holds.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::key_state::KeyState;
use super::plan::Plan;
use crate::model::{Error, Ranked, Tick};

struct Keyed<R> {
    key: Box<[u8]>,
    state: KeyState<R>,
    /// What it last added to the total, and its entry among the expiries.
    bytes: usize,
    expiry: Option<Tick>,
    touched: bool,
}

/// A key is held only while it has rows.
pub struct KeyedState<R> {
    slots: Vec<Option<Box<Keyed<R>>>>,
    free: Vec<usize>,
    by_key: HashMap<Box<[u8]>, usize>,
    expiries: BTreeSet<(Tick, usize)>,
    touched: Vec<usize>,
    bytes: usize,
}

impl<R> Default for KeyedState<R> {
    fn default() -> Self {
        let (slots, free, by_key, expiries, touched) = Default::default();
        KeyedState { slots, free, by_key, expiries, touched, bytes: 0 }
    }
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
        assert_eq!(
            row.scores().len(),
            plan.shape.width(),
            "every item needs the same number of scores"
        );
        let slot = self.by_key.get(row.key()).copied().unwrap_or_else(|| {
            let slot = self.free.pop().unwrap_or(self.slots.len());
            self.slots.resize_with(self.slots.len().max(slot + 1), || None);
            self.slots[slot] = Some(Box::new(Keyed {
                key: row.key().into(),
                state: KeyState::new(plan),
                bytes: 0,
                expiry: None,
                touched: false,
            }));
            self.by_key.insert(row.key().into(), slot);
            slot
        });
        self.touch(slot, |state| state.insert(row));
    }

    /// Lets `change` take rows out of a key, if it has any.
    pub fn update(&mut self, key: &[u8], change: impl FnOnce(&mut KeyState<R>)) {
        if let Some(&slot) = self.by_key.get(key) {
            self.touch(slot, change);
        }
    }

    /// Removes the rows that are no longer live at `now`.
    pub fn expire(&mut self, now: Tick) {
        while let Some((_, slot)) = self.expiries.first().copied().filter(|&(tick, _)| tick <= now)
        {
            self.expiries.pop_first();
            self.slots[slot].iter_mut().for_each(|keyed| keyed.expiry = None);
            self.touch(slot, |state| state.expire(now));
        }
    }

    /// Calls `settle` on each key whose rows have changed since the last time.
    pub fn settle(
        &mut self,
        mut settle: impl FnMut(&[u8], &mut KeyState<R>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while let Some(slot) = self.touched.pop() {
            let Some(keyed) = &mut self.slots[slot] else { continue };
            keyed.touched = false;
            settle(&keyed.key, &mut keyed.state)?;
            let expiry = keyed.state.next_expiry();
            if expiry != keyed.expiry {
                std::mem::replace(&mut keyed.expiry, expiry)
                    .map(|old| self.expiries.remove(&(old, slot)));
                self.expiries.extend(expiry.map(|expiry| (expiry, slot)));
            }
            let bytes =
                if keyed.state.is_empty() { 0 } else { keyed.state.bytes() + 2 * keyed.key.len() };
            self.bytes = self.bytes + bytes - std::mem::replace(&mut keyed.bytes, bytes);
            if bytes == 0 {
                self.by_key.remove(&keyed.key);
                self.slots[slot] = None;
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

    pub fn get_mut(&mut self, key: &[u8]) -> Option<&mut KeyState<R>> {
        self.slots[*self.by_key.get(key)?].as_mut().map(|keyed| &mut keyed.state)
    }

    fn touch(&mut self, slot: usize, change: impl FnOnce(&mut KeyState<R>)) {
        if let Some(keyed) = &mut self.slots[slot] {
            self.touched.extend((!std::mem::replace(&mut keyed.touched, true)).then_some(slot));
            change(&mut keyed.state);
        }
    }
}
