//! Each worker drops the rows of its own share that can never be in a result.

use std::ops::Range;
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
use crate::model::{Event, Tick};

/// The most tumbling windows whose filters are kept at once.
const WINDOWS: usize = 4;

/// Filters as the plan says. What it holds is only a cache of rows already sent on, so a
/// checkpoint needs none of it.
pub fn local_filter<'scope, T: Timestamp + TotalOrder, B: Candidates>(
    batches: StreamVec<'scope, T, Rc<B>>,
) -> StreamVec<'scope, T, Event<B::Row>> {
    let mut windows = WindowFilters::default();
    filter_batches("LocalFilter", batches, move |batch| survivors(batch, &mut windows))
}

/// The filters of the rows that expire together.
#[derive(Default)]
pub struct WindowFilters(HashMap<Tick, Filters>);

pub fn survivors(batch: &impl Candidates, windows: &mut WindowFilters) -> Vec<usize> {
    match batch.plan().filter {
        Filter::Growing(reach) => by_window(batch, reach, &mut windows.0),
        Filter::Window(reach) => window(batch, reach),
        Filter::Sls(_) | Filter::None => batch.unreplaced(),
    }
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

/// The filter of rows without keys, and those of keys.
type Filters = (Option<LocalFilter>, KeyFilters);

/// Rows that expire together have filters of their own. Without `--tumble`, those are all rows.
fn by_window(
    batch: &impl Candidates,
    reach: Reach,
    windows: &mut HashMap<Tick, Filters>,
) -> Vec<usize> {
    let (rows, mut start, mut survivors) = (batch.scores().rows(), 0, Vec::new());
    while let Some(first) = (start..rows).find(|&row| batch.takes_part(row)) {
        let expires = batch.life(first).1;
        let is_other = |&row: &usize| batch.life(row).1 != expires && batch.takes_part(row);
        let is_last = batch.is_ordered() && batch.life(rows - 1).1 == expires;
        start = if is_last { rows } else { (first..rows).find(is_other).unwrap_or(rows) };
        if windows.len() == WINDOWS && !windows.contains_key(&expires) {
            windows.clear();
        }
        survivors.append(&mut growing(
            batch,
            first..start,
            reach,
            windows.entry(expires).or_default(),
        ));
    }
    survivors
}

fn growing(
    batch: &impl Candidates,
    rows: Range<usize>,
    reach: Reach,
    (whole, by_key): &mut Filters,
) -> Vec<usize> {
    let taking_part = || rows.clone().filter(|&row| batch.takes_part(row));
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
            filter.filter::<false>(batch.scores(), rows.clone(), plan.filter_steps_aside, keep);
        } else {
            taking_part()
                .for_each(|row| keep(row, filter.offer_row(batch.scores(), row, &mut vector)));
        }
        return survivors;
    }
    // In two passes, each short enough for its cache misses to overlap.
    let slots: Vec<(usize, Option<u32>)> =
        taking_part().map(|row| (row, by_key.slot(batch.key(row)))).collect();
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
