//! Describes which rows of a batch a filter is offered, and in what order.
//!
//! The pivots test a group of 64 neighbouring rows at once, so rows are listed as *runs*: a group and a bit mask.
//! The rows 1, 3, 70 become two runs: group 0 with bits 1 and 3, and group 1 with bit 6. All queries that filter
//! the same batch share these lists.

use crate::model::{GROUP, Tick};

/// Below this many rows, filtering a window's segment costs more than it saves.
const MIN_SEGMENT: usize = 48;

/// Some rows of one [`GROUP`], a bit for each.
#[derive(Clone, Copy)]
pub struct Run {
    pub(super) group: usize,
    pub(super) rows: u64,
}

impl Run {
    /// The rows of `all`, reordered so that those which are also in `first` come first. `all` must be sorted by
    /// group.
    pub fn beginning_with(first: impl IntoIterator<Item = usize>, all: &[Run]) -> Vec<Run> {
        let (mut runs, mut rest) = (Vec::new(), all.to_vec());
        for Run { group, rows } in Run::of(first) {
            if let Ok(at) = rest.binary_search_by_key(&group, |run| run.group) {
                runs.push(Run { group, rows: rows & rest[at].rows });
                rest[at].rows &= !rows;
            }
        }
        runs.append(&mut rest);
        runs
    }

    /// The rows from 0 up to `end`.
    pub fn all(end: usize) -> Vec<Run> {
        let run =
            |group| Run { group, rows: u64::MAX >> ((group + 1) * GROUP).saturating_sub(end) };
        (0..end.div_ceil(GROUP)).map(run).collect()
    }

    /// Runs that list `rows` in the given order. A new run starts wherever the group changes or the order descends.
    pub fn of(rows: impl IntoIterator<Item = usize>) -> Vec<Run> {
        let (mut runs, mut open) = (Vec::new(), Run { group: 0, rows: 0 });
        rows.into_iter().for_each(|row| {
            let (group, bit) = (row / GROUP, 1 << (row % GROUP));
            if group != open.group || bit < open.rows {
                runs.extend(Some(open).filter(|open| open.rows != 0));
                open = Run { group, rows: 0 };
            }
            open.rows |= bit;
        });
        runs.extend(Some(open).filter(|open| open.rows != 0));
        runs
    }

    /// The run's rows, in ascending order.
    pub fn rows(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let bit = Some(self.rows).filter(|&rows| rows != 0)?.trailing_zeros();
            self.rows ^= 1 << bit;
            Some(self.group * GROUP + bit as usize)
        })
    }
}

/// The rows of a sliding window, cut into *segments*: rows of one key that are all live together at some instant.
#[derive(Default)]
pub struct Segments {
    /// Each segment in the order in which its rows join, and in the order in which they expire.
    pub(super) long: Vec<[Vec<Run>; 2]>,
    /// The rows of the segments that are too short to be filtered.
    pub(super) short: Vec<usize>,
}

impl Segments {
    /// Adds the `rows` of one key. `life` gives the ticks at which a row joins and expires.
    /// If the rows `are_ordered`, they join and expire in their order.
    pub fn add(
        &mut self,
        mut rows: &mut [u32],
        are_ordered: bool,
        life: impl Fn(usize) -> (Tick, Tick),
    ) {
        let (joins, expires) =
            (|&row: &u32| life(row as usize).0, |&row: &u32| life(row as usize).1);
        let listed = |rows: &[u32]| Run::of(rows.iter().map(|&row| row as usize));
        if !are_ordered && rows.len() >= MIN_SEGMENT {
            rows.sort_by_key(joins);
        }
        while rows.len() >= MIN_SEGMENT {
            let mut end = expires(&rows[0]);
            let is_together = |row: &&u32| {
                end = end.min(expires(row));
                joins(row) < end
            };
            let length = match are_ordered && joins(&rows[rows.len() - 1]) < expires(&rows[0]) {
                true => rows.len(),
                false => rows.iter().take_while(is_together).count().max(1),
            };
            let segment;
            (segment, rows) = rows.split_at_mut(length);
            if length < MIN_SEGMENT {
                self.short.extend(segment.iter().map(|&row| row as usize));
            } else if are_ordered {
                let runs = listed(segment);
                self.long.push([runs.clone(), runs]);
            } else {
                let by_joining = listed(segment);
                segment.sort_by_key(expires);
                self.long.push([by_joining, listed(segment)]);
            }
        }
        self.short.extend(rows.iter().map(|&row| row as usize));
    }
}
