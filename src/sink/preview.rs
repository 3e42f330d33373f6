//! Bounded views of a running job: its current result, and a sample of the rows that lose.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use crate::kernel::key_state::KeyState;
use crate::kernel::plan::{Goal, GroupForm, Removals, Spec};
use crate::model::{Change, SharedRow, Tick};

/// The most rows shown of a running job, and of a finished one.
const RUNNING_ROWS: usize = 2000;
const FINAL_ROWS: usize = 20_000;

/// The most keys whose groups are shown, and the most groups of each.
const GROUP_KEYS: usize = 16;
const GROUPS: usize = 20;

const SAMPLE_ROWS: usize = 2000;

/// The start of the result that one worker holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Preview {
    /// By layer, then in input order. For groups, the rows that they are made of.
    pub(super) rows: Vec<(SharedRow, u32)>,
    pub(super) total: u64,
    pub(super) groups: Vec<(Vec<SharedRow>, Option<u64>)>,
    pub(super) counts: BTreeMap<Box<[u8]>, String>,
    /// Where rows are replaced, only the states know which are live, so they give the sample.
    pub(super) sample: Vec<SharedRow>,
    pub(super) is_last: bool,
}

impl Preview {
    pub fn take<'a>(
        spec: &Spec,
        states: impl Iterator<Item = (&'a [u8], &'a mut KeyState<SharedRow>)>,
        is_last: bool,
    ) -> Preview {
        let mut preview = Preview { is_last, ..Preview::default() };
        let mut sample = Sampler::default();
        for (key, state) in states {
            if spec.removals == Removals::Any {
                state.rows().for_each(|row| _ = sample.offer(row.n, row.expires, row.clone()));
            }
            for (row, layer) in state.ranked(spec) {
                preview.total += 1;
                preview.rows.push((row.clone(), layer));
                if preview.rows.len() > 4 * FINAL_ROWS {
                    preview.trim();
                }
            }
            if let (Goal::Groups { k, form }, true) = (spec.goal, preview.counts.len() < GROUP_KEYS)
            {
                preview.add_groups(spec, key, state, k, form);
            }
        }
        preview.sample = sample.items().cloned().collect();
        preview.trim();
        preview
    }

    /// The previews of several workers as one.
    pub(super) fn union<'a>(parts: impl Iterator<Item = &'a Preview>) -> Preview {
        let (mut whole, mut sample) = (Preview::default(), Sampler::default());
        for part in parts {
            whole.rows.extend(part.rows.iter().cloned());
            part.sample.iter().for_each(|row| _ = sample.offer(row.n, row.expires, row));
            whole.total += part.total;
            whole.groups.extend(part.groups.iter().cloned());
            whole.counts.extend(part.counts.clone());
            whole.is_last |= part.is_last;
        }
        whole.sample = sample.items().map(|&row| row.clone()).collect();
        whole.trim();
        whole
    }

    fn trim(&mut self) {
        self.rows.sort_by_cached_key(|(row, layer)| (*layer, row.n));
        self.rows.truncate(if self.is_last { FINAL_ROWS } else { RUNNING_ROWS });
    }

    fn add_groups(
        &mut self,
        spec: &Spec,
        key: &[u8],
        state: &mut KeyState<SharedRow>,
        k: u32,
        form: GroupForm,
    ) {
        let shown = if let GroupForm::Best(wanted) = form {
            (GroupForm::Best(wanted.min(GROUPS)), spec.max_groups)
        } else {
            (GroupForm::List, u64::MAX)
        };
        let mut changes = Vec::new();
        for (form, max_groups) in [(GroupForm::Count, u64::MAX), shown] {
            // What is too large to show now may be small again by the end.
            let _ = state.result(
                &Spec { goal: Goal::Groups { k, form }, max_groups, ..spec.clone() },
                &mut changes,
            );
        }
        let rows = |members: &[u32], rows: &[SharedRow]| {
            members.iter().map(|&member| rows[member as usize].clone()).collect()
        };
        for change in changes {
            match change {
                Change::Count(count) => _ = self.counts.insert(key.into(), count),
                Change::Groups(best) => self.groups.extend(
                    best.members
                        .chunks(k as usize)
                        .zip(&best.scores)
                        .map(|(members, &score)| (rows(members, &best.rows), Some(score))),
                ),
                Change::AllGroups(set) => {
                    let mut enumerator = set.groups(k as usize);
                    self.groups.extend(
                        std::iter::from_fn(|| {
                            Some((rows(enumerator.next_group().ok()??, &set.rows), None))
                        })
                        .take(GROUPS),
                    );
                }
                Change::Row(_) => {}
            }
        }
    }
}

/// Keeps the live rows whose numbers hash lowest: a uniform sample that is the same however the
/// rows are shared among workers.
pub struct Sampler<T = ()> {
    /// From the hash to the row's expiry.
    kept: BTreeMap<u64, (Tick, T)>,
}

impl<T> Default for Sampler<T> {
    fn default() -> Self {
        Sampler { kept: BTreeMap::new() }
    }
}

impl<T> Sampler<T> {
    /// Returns whether the row is kept, for now.
    pub(super) fn offer(&mut self, n: u64, expires: Tick, item: T) -> bool {
        let hash = FixedState::default().hash_one(n);
        if self.kept.len() == SAMPLE_ROWS
            && self
                .kept
                .last_entry()
                .filter(|last| *last.key() > hash)
                .map(|last| last.remove())
                .is_none()
        {
            return false;
        }
        self.kept.insert(hash, (expires, item));
        true
    }

    pub(super) fn expire(&mut self, now: Tick) {
        self.kept.retain(|_, (expires, _)| *expires > now);
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &T> {
        self.kept.values().map(|(_, item)| item)
    }
}

impl Sampler {
    /// Of `offers`, each a position with its row's number and expiry, the positions that are kept.
    pub fn draw(
        &mut self,
        now: Tick,
        offers: impl Iterator<Item = (usize, u64, Tick)>,
    ) -> Vec<usize> {
        self.expire(now);
        offers
            .filter(|&(_, n, expires)| expires > now && self.offer(n, expires, ()))
            .map(|(position, ..)| position)
            .collect()
    }
}
