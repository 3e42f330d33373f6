//! Each worker drops the rows of its own share that can never be in a result.

use std::rc::Rc;

use foldhash::HashMap;
use timely::dataflow::StreamVec;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::candidates::{Candidates, MAX_CACHED_KEYS, filter_batches};
use crate::kernel::filter::growing_skyband::Admission;
use crate::kernel::filter::local_filter::{Life, LocalFilter};
use crate::kernel::plan::{Filter, Reach};
use crate::model::Event;

/// Filters as the plan says. What it holds is only a cache of rows already sent on, so a
/// checkpoint needs none of it.
pub fn local_filter<'scope, T: Timestamp + TotalOrder, B: Candidates>(
    batches: StreamVec<'scope, T, Rc<B>>,
) -> StreamVec<'scope, T, Event<B::Row>> {
    let mut filters = HashMap::default();
    filter_batches("LocalFilter", batches, move |batch| match batch.plan().filter {
        Filter::Growing(reach) => growing(batch, reach, &mut filters),
        Filter::Window(reach) => window(batch, reach),
        Filter::Sls(_) | Filter::None => batch.rows().collect(),
    })
}

fn growing(
    batch: &impl Candidates,
    reach: Reach,
    filters: &mut HashMap<Box<[u8]>, LocalFilter>,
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
    if batch.is_uniform() {
        filters.entry(Box::default()).or_insert_with(empty).filter(batch.scores(), keep);
        return survivors;
    }
    for row in batch.rows() {
        let (key, scores) = (batch.key(row), batch.scores().vector(row, &mut vector));
        let has_room = filters.len() < MAX_CACHED_KEYS;
        let admission = match filters.get_mut(key) {
            Some(filter) => filter.offer(scores),
            None if has_room => filters.entry(key.into()).or_insert_with(empty).offer(scores),
            None => Admission::Kept,
        };
        keep(row, admission);
    }
    survivors
}

fn window(batch: &impl Candidates, reach: Reach) -> Vec<usize> {
    let life = |row: usize| {
        let (joins, expires) = batch.life(row);
        Life { row: row as u32, joins, expires }
    };
    let mut by_key: HashMap<&[u8], Vec<Life>> = HashMap::default();
    if batch.is_uniform() {
        by_key.insert(&[], (0..batch.scores().rows()).map(life).collect());
    } else {
        batch.rows().for_each(|row| by_key.entry(batch.key(row)).or_default().push(life(row)));
    }
    let mut filter = LocalFilter::new(batch.plan().shape.clone(), reach);
    let mut keep = vec![false; batch.scores().rows()];
    by_key.values_mut().for_each(|lives| filter.filter_window(batch.scores(), lives, &mut keep));
    (0..keep.len()).filter(|&row| keep[row]).collect()
}
