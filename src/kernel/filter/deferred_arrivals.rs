//! Keeps the arrivals in a sliding window out of a key's indexes for as long as they cannot matter.
//!
//! A row that earlier rows put out of reach cannot affect the result until one of those *dominators* expires. So
//! the row waits in a plain list. By the time a dominator expires, most waiting rows have also lost to later rows,
//! and are dropped without ever being indexed.

use std::cmp::Reverse;
use std::sync::Arc;

use super::growing_skyband::Admission;
use super::local_filter::LocalFilter;
use crate::kernel::plan::Reach;
use crate::kernel::points::StoredRow;
use crate::model::{NEVER, Ranked, Shape, Tick};

/// The fewest waiting rows worth thinning out.
const MIN_THINNING: usize = 128;

/// The most rows that may wait. Further rows are indexed at once, which bounds the work that one expiry causes.
const CAPACITY: usize = 4096;

/// Rows that wait for a dominator to expire.
pub struct DeferredArrivals<R> {
    dominators: LocalFilter,
    /// When the first dominator expires.
    until: Tick,
    /// In order of arrival, so the fresh rows come last.
    waiting: Vec<StoredRow<R>>,
    bytes: usize,
    thin_at: usize,
    thinning: LocalFilter,
}

impl<R: Ranked> DeferredArrivals<R> {
    /// No dominators and no rows.
    pub fn new(shape: &Arc<Shape>, reach: Reach) -> DeferredArrivals<R> {
        DeferredArrivals {
            dominators: LocalFilter::new(shape.clone(), reach),
            until: NEVER,
            waiting: Vec::new(),
            bytes: 0,
            thin_at: MIN_THINNING,
            thinning: LocalFilter::new(shape.clone(), reach),
        }
    }

    /// The waiting rows.
    pub fn rows(&self) -> impl Iterator<Item = &R> {
        self.waiting.iter().map(|held| &held.row)
    }

    /// The bytes that the waiting rows take.
    pub fn bytes(&self) -> usize {
        self.bytes + size_of_val(&self.waiting[..])
    }

    /// When [`Self::release`] is next due.
    pub fn until(&self) -> Option<Tick> {
        (self.until != NEVER).then_some(self.until)
    }

    /// Keeps a row waiting if it is out of reach, and otherwise returns it for the caller to index.
    #[inline]
    pub fn admit(&mut self, mut row: R) -> Option<R> {
        if self.waiting.len() >= CAPACITY {
            return Some(row);
        }
        if self.dominators.offer(&row.scores(), row.probability()) != Admission::Lost {
            self.until = self.until.min(row.expires());
            return Some(row);
        }
        row.detach();
        self.bytes += row.size();
        self.waiting.push(StoredRow { row, fresh: true });
        if self.waiting.len() >= self.thin_at {
            self.thin();
        }
        None
    }

    /// Notes that the waiting rows have been through a report.
    pub fn mark_reported(&mut self) {
        let fresh = self.waiting.iter_mut().rev().take_while(|held| held.fresh);
        fresh.for_each(|held| held.fresh = false);
    }

    /// If a dominator has expired by `now`, forgets all dominators and returns the waiting rows that may still
    /// matter.
    #[inline]
    pub fn release(&mut self, now: Tick) -> Option<Vec<StoredRow<R>>> {
        (self.until <= now).then(|| {
            self.thin();
            self.dominators.clear();
            (self.until, self.bytes) = (NEVER, 0);
            std::mem::take(&mut self.waiting)
        })
    }

    /// Drops the rows that can never matter, because waiting rows that expire no earlier put them out of reach.
    fn thin(&mut self) {
        let mut order: Vec<usize> = (0..self.waiting.len()).rev().collect();
        order.sort_by_key(|&position| Reverse(self.waiting[position].row.expires()));
        let mut keep = vec![false; order.len()];
        for position in order {
            let row = &self.waiting[position].row;
            keep[position] =
                self.thinning.offer(&row.scores(), row.probability()) != Admission::Lost;
        }
        self.thinning.clear();
        let mut keep = keep.into_iter();
        self.waiting.retain(|_| keep.next() == Some(true));
        self.bytes = self.rows().map(R::size).sum();
        self.thin_at = (4 * self.waiting.len()).max(MIN_THINNING);
    }
}
