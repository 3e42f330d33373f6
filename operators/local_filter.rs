//! Each worker drops the rows of its own share that can never be in a result.

use std::rc::Rc;

use foldhash::HashMap;
use smallvec::SmallVec;
use timely::dataflow::StreamVec;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::candidates::{Candidates, MAX_CACHED_KEYS, filter_batches};
use crate::kernel::filter::growing_skyband::Admission;
use crate::kernel::filter::key_filter::KeyFilter;
use crate::kernel::filter::local_filter::{Life, LocalFilter};
use crate::kernel::plan::{Filter, Reach};
use crate::model::Event;

/// Filters as the plan says. What it holds is only a cache of rows already sent on, so a
/// checkpoint needs none of it.
pub fn local_filter<'scope, T: Timestamp + TotalOrder, B: Candidates>(
    batches: StreamVec<'scope, T, Rc<B>>,
) -> StreamVec<'scope, T, Event<B::Row>> {
    let (mut whole, mut by_key) = (None, KeyFilters::default());
    filter_batches("LocalFilter", batches, move |batch| match batch.plan().filter {
        Filter::Growing(reach) => growing(batch, reach, &mut whole, &mut by_key),
        Filter::Window(reach) => window(batch, reach),
        Filter::Sls(_) | Filter::None => batch.unreplaced(),
    })
}

#[derive(Default)]
struct KeyFilters {
    slots: HashMap<SmallVec<[u8; 16]>, u32>,
    filters: Vec<KeyFilter>,
}

impl KeyFilters {
    /// The position of a key's filter, unless there is no room for another.
    #[inline]
    fn slot(&mut self, key: &[u8]) -> Option<u32> {
        if let known @ Some(_) = self.slots.get(key).copied() {
            return known;
        }
        let slot = Some(self.filters.len()).filter(|&keys| keys < MAX_CACHED_KEYS)? as u32;
        self.filters.push(KeyFilter::default());
        self.slots.insert(SmallVec::from_slice(key), slot);
        Some(slot)
    }
}

fn growing(
    batch: &impl Candidates,
    reach: Reach,
    whole: &mut Option<LocalFilter>,
    by_key: &mut KeyFilters,
) -> Vec<usize> {
    let (plan, mut survivors, mut vector) = (batch.plan(), Vec::new(), Vec::new());
    let empty = || LocalFilter::new(plan.shape.clone(), reach);
    let mut keep = |row, admission| {
        if admission == Admission::Kept
            || admission == Admission::Duplicate && plan.keeps_duplicates()
        {
            survivors.push(row);
        }
    };
    if !batch.is_keyed() {
        let filter = whole.get_or_insert_with(empty);
        if batch.is_uniform() {
            filter.filter::<false>(
                batch.scores(),
                0..batch.scores().rows(),
                plan.filter_steps_aside,
                keep,
            );
        } else {
            batch
                .rows()
                .for_each(|row| keep(row, filter.offer(batch.scores().vector(row, &mut vector))));
        }
        return survivors;
    }
    // In two passes, each short enough for its cache misses to overlap.
    let slots: Vec<(usize, Option<u32>)> =
        batch.rows().map(|row| (row, by_key.slot(batch.key(row)))).collect();
    std::hint::black_box(
        slots
            .iter()
            .filter_map(|&(_, slot)| slot)
            .map(|slot| by_key.filters[slot as usize].len())
            .sum::<usize>(),
    );
    for (row, slot) in slots {
        let offer = |slot| {
            by_key.filters[slot as usize].offer(
                &plan.shape,
                reach,
                batch.scores(),
                row,
                &mut vector,
            )
        };
        keep(row, slot.map_or(Admission::Kept, offer));
    }
    survivors
}

fn window(batch: &impl Candidates, reach: Reach) -> Vec<usize> {
    let life = |row: usize| {
        let (joins, expires) = batch.life(row);
        Life { row: row as u32, joins, expires }
    };
    let mut by_key: HashMap<&[u8], Vec<Life>> = HashMap::default();
    let mut filter = LocalFilter::new(batch.plan().shape.clone(), reach);
    let mut keep = vec![false; batch.scores().rows()];
    if batch.is_uniform() && batch.is_ordered() {
        filter.filter_ordered_window(batch.scores(), |row| batch.life(row), &mut keep);
    } else {
        batch.rows().for_each(|row| by_key.entry(batch.key(row)).or_default().push(life(row)));
        by_key
            .values_mut()
            .for_each(|lives| filter.filter_window(batch.scores(), lives, &mut keep));
    }
    (0..keep.len()).filter(|&row| keep[row]).collect()
}
