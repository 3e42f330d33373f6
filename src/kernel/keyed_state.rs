//! The states of all keys that one worker holds for one query.
//!
//! Every change marks its key as *touched*. `settle` visits only the touched keys, so an idle key costs nothing at
//! a report. A key's memory count and next expiry are brought up to date only by `settle`.

use std::collections::BTreeSet;

use super::key_state::KeyState;
use super::key_table::KeyTable;
use super::plan::{Kernel, Plan};
use crate::model::{Error, NEVER, Ranked, Tick};

struct Keyed<R> {
    state: KeyState<R>,
    /// `bytes` is what this key last added to `KeyedState::bytes`. `expiry` is the tick under which the key is
    /// listed in `KeyedState::expiries`, or `NEVER` if it is not listed.
    bytes: usize,
    expiry: Tick,
    touched: bool,
}

/// A key is held only while it has rows.
pub struct KeyedState<R> {
    keys: KeyTable<Keyed<R>>,
    expiries: BTreeSet<(Tick, u32)>,
    touched: Vec<u32>,
    /// Whether the rows of all keys share one state, as those of a batch do.
    is_pooled: bool,
    bytes: usize,
}

impl<R> Default for KeyedState<R> {
    fn default() -> Self {
        let (keys, expiries, touched) = Default::default();
        KeyedState { keys, expiries, touched, is_pooled: false, bytes: 0 }
    }
}

impl<R: Ranked> KeyedState<R> {
    pub fn bytes(&self) -> usize {
        self.bytes + self.keys.bytes()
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
        let width = row.vector().width();
        assert_eq!(width, plan.shape.width(), "every item needs the same number of scores");
        self.is_pooled = plan.kernel == Kernel::Batch;
        let key = if self.is_pooled { &[] } else { row.key() };
        let new = |_| Keyed { state: KeyState::new(plan), bytes: 0, expiry: NEVER, touched: false };
        let slot = self.keys.slot([key], new);
        &mut self.touch(slot).expect("the slot is in use").state
    }

    /// The state of a key, if it has one. Marks the key as touched, since the caller may change the state.
    pub fn update(&mut self, key: &[u8]) -> Option<&mut KeyState<R>> {
        self.touch(self.keys.find([if self.is_pooled { &[] } else { key }])?)
            .map(|keyed| &mut keyed.state)
    }

    /// Removes the rows that are no longer live at `now`.
    pub fn expire(&mut self, now: Tick) {
        while let Some((_, slot)) = self.expiries.first().copied().filter(|&(tick, _)| tick <= now)
        {
            self.expiries.pop_first();
            let Some(keyed) = self.touch(slot) else { continue };
            keyed.expiry = NEVER;
            if let Some(state) = keyed.state.incremental() {
                state.expire(now);
            }
        }
    }

    /// Calls `settle` on each key whose rows have changed since the last time.
    pub fn settle(
        &mut self,
        mut settle: impl FnMut(&[u8], &mut KeyState<R>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while let Some(slot) = self.touched.pop() {
            let Some(([key], keyed)) = self.keys.entry(slot) else { continue };
            keyed.touched = false;
            settle(key, &mut keyed.state)?;
            let expiry =
                keyed.state.incremental().and_then(|state| state.next_expiry()).unwrap_or(NEVER);
            if expiry != keyed.expiry {
                self.expiries.remove(&(std::mem::replace(&mut keyed.expiry, expiry), slot));
                if expiry != NEVER {
                    self.expiries.insert((expiry, slot));
                }
            }
            let bytes = keyed.state.bytes();
            self.bytes = self.bytes + bytes - std::mem::replace(&mut keyed.bytes, bytes);
            if bytes == 0 {
                self.keys.remove(slot);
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
        self.keys.iter_mut().map(|([key], keyed)| (key, &mut keyed.state))
    }

    #[inline]
    fn touch(&mut self, slot: u32) -> Option<&mut Keyed<R>> {
        let (_, keyed) = self.keys.entry(slot)?;
        if !std::mem::replace(&mut keyed.touched, true) {
            self.touched.push(slot);
        }
        Some(keyed)
    }
}
