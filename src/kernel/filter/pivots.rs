//! The rough filter: it stops most losing rows by their `f32` costs, before any exact score is computed.
//!
//! A *pivot* is a point that puts every row beyond it out of reach. For a skyline, that is any earlier row.
//! Its costs are rounded up, so a row is never stopped wrongly: with the pivot (2, 5), the row (3, 6)
//! is stopped, and the rows (2, 6) and (1, 9) pass. The pivots that stop most rows move to the front.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, f32x16, mask32x8, mask32x16};
use smallvec::SmallVec;

use crate::model::{Axis, GROUP};

const LANES: usize = 8;
/// The most pivots. A larger skyline is searched more quickly through an index.
const MAX_PIVOTS: usize = 1024;
/// The first `LEADERS` pivots are tested against a whole group of rows at once. The others are tested row by row.
pub const LEADERS: usize = 32;

#[derive(Default)]
pub struct Pivots {
    /// The pivots in blocks of eight: each block has one entry for each dimension. Unused lanes hold infinity,
    /// which stops no row.
    lanes: SmallVec<[[f32; LANES]; 2]>,
    /// How many rows each pivot has stopped lately.
    stops: SmallVec<[u16; LANES]>,
}

impl Pivots {
    #[inline]
    pub fn len(&self) -> usize {
        self.stops.len()
    }

    /// Reads from both lists, to bring them into the cache. The value returned has no meaning.
    #[inline]
    pub fn touch(&self) -> usize {
        self.len() ^ self.lanes.last().map_or(0, |lanes| lanes[0].to_bits() as usize)
    }

    /// Returns the bits of `offered` whose rows pass the leaders. Each bit is one row of `group`. Testing ends
    /// early once at most one row is left, so that row may not have met every leader.
    #[inline(always)]
    pub fn passing<S: Simd>(&mut self, simd: S, axes: &[Axis], group: usize, offered: u64) -> u64 {
        let mut passing = offered;
        for pivot in 0..self.len().min(LEADERS) {
            if passing & passing.wrapping_sub(1) == 0 {
                break;
            }
            let stopped = passing & self.beyond(simd, pivot, axes, group);
            passing ^= stopped;
            self.credit(pivot, stopped.count_ones() as u16, axes.len());
        }
        passing
    }

    /// A bit for each row of a group that lies beyond one pivot.
    #[inline(always)]
    fn beyond<S: Simd>(&self, simd: S, pivot: usize, axes: &[Axis], group: usize) -> u64 {
        let mut beyond = [mask32x16::splat(simd, true); GROUP / 16];
        for (pivots, axis) in self.lanes[pivot / LANES * axes.len()..].iter().zip(axes) {
            let bound = pivots[pivot % LANES];
            let rows = beyond.iter_mut().zip(axis.values[group].as_chunks::<16>().0);
            if let Some((low, high)) = axis.target {
                let (low, high) =
                    (f32x16::splat(simd, low - bound), f32x16::splat(simd, high + bound));
                for (beyond, values) in rows {
                    let values = f32x16::simd_from(simd, *values);
                    *beyond &= values.simd_lt(low) | high.simd_lt(values);
                }
            } else {
                let bound = f32x16::splat(simd, bound);
                for (beyond, values) in rows {
                    *beyond &= bound.simd_lt(f32x16::simd_from(simd, *values));
                }
            }
        }
        let mut bits = 0;
        for beyond in beyond.iter().rev() {
            bits = bits << 16 | beyond.to_bitmask();
        }
        bits
    }

    /// Whether any pivot stops the row that has these `costs`.
    #[inline(always)]
    pub fn stops<S: Simd>(&mut self, simd: S, costs: &[f32]) -> bool {
        let found = self.find(simd, costs, |pivots, own| pivots.simd_lt(own));
        found.inspect(|&pivot| self.credit(pivot, 1, costs.len())).is_some()
    }

    /// The first pivot for which `compares(pivot, own)` holds in every dimension.
    #[inline(always)]
    fn find<S: Simd>(
        &self,
        simd: S,
        own: &[f32],
        compares: impl Fn(f32x8<S>, f32x8<S>) -> mask32x8<S>,
    ) -> Option<usize> {
        let (mut rest, mut first) = (&self.lanes[..], 0);
        while let Some((lanes, later)) = rest.split_at_checked(own.len()) {
            let mut all = mask32x8::splat(simd, true);
            for (pivots, &own) in lanes.iter().zip(own) {
                all &= compares(f32x8::simd_from(simd, *pivots), f32x8::splat(simd, own));
            }
            if let bits @ 1.. = all.to_bitmask() {
                return Some(first + bits.trailing_zeros() as usize)
                    .filter(|&pivot| pivot < self.len());
            }
            (rest, first) = (later, first + LANES);
        }
        None
    }

    /// Adds a pivot at `bounds`, and removes the pivots that it makes redundant. Returns `false` if there is no
    /// room, or if an existing pivot already stops every row that the new one would.
    pub fn learn(&mut self, bounds: &[f32]) -> bool {
        let (width, mut place) = (bounds.len(), None);
        dispatch!(Level::new(), simd => {
            if self.find(simd, bounds, |pivots, own| pivots.simd_le(own)).is_some() {
                return false;
            }
            while let Some(beaten) = self.find(simd, bounds, |pivots, own| own.simd_le(pivots)) {
                if place.is_none() {
                    // Keep this place for the new pivot. NaN fails every comparison, so the next search skips it.
                    place = Some(beaten);
                    self.set(beaten, width, |_| f32::NAN);
                } else {
                    self.swap(beaten, self.len() - 1, width);
                    self.truncate(self.len() - 1, width);
                }
            }
            let place = place.or_else(|| (self.len() < MAX_PIVOTS).then(|| self.grow(width)));
            place.inspect(|&place| self.set(place, width, |dimension| bounds[dimension])).is_some()
        })
    }

    /// Adds a pivot at `bounds`. If there are already `LEADERS` pivots, it replaces the one that has stopped the
    /// fewest rows.
    pub fn lead(&mut self, bounds: &[f32]) {
        let weakest = (0..self.len()).min_by_key(|&pivot| self.stops[pivot]);
        let place = match weakest {
            Some(weakest) if self.len() >= LEADERS => weakest,
            _ => self.grow(bounds.len()),
        };
        self.set(place, bounds.len(), |dimension| bounds[dimension]);
        self.credit(place, 1, bounds.len());
    }

    /// Adds a place, and returns it.
    fn grow(&mut self, width: usize) -> usize {
        self.stops.push(0);
        self.lanes.resize(self.len().div_ceil(LANES) * width, [f32::INFINITY; LANES]);
        self.len() - 1
    }

    /// Keeps only the first pivots.
    pub fn truncate(&mut self, length: usize, width: usize) {
        (length..self.len()).for_each(|pivot| self.set(pivot, width, |_| f32::INFINITY));
        self.stops.truncate(length);
        self.lanes.truncate(self.len().div_ceil(LANES) * width);
    }

    #[inline(always)]
    fn credit(&mut self, pivot: usize, rows: u16, width: usize) {
        let stops = &mut self.stops[..];
        stops[pivot] += rows;
        if stops[pivot] > u16::MAX / 2 {
            stops.iter_mut().for_each(|stops| *stops /= 2);
        }
        if stops[pivot] > stops[pivot / 2] {
            self.swap(pivot, pivot / 2, width);
        }
    }

    fn set(&mut self, pivot: usize, width: usize, cost: impl Fn(usize) -> f32) {
        let lanes = self.lanes[pivot / LANES * width..][..width].iter_mut();
        lanes.enumerate().for_each(|(dimension, lanes)| lanes[pivot % LANES] = cost(dimension));
    }

    fn swap(&mut self, a: usize, b: usize, width: usize) {
        self.stops.swap(a, b);
        for dimension in 0..width {
            let [a, b] =
                [a, b].map(|pivot| (pivot / LANES * width + dimension) * LANES + pivot % LANES);
            self.lanes.as_flattened_mut().swap(a, b);
        }
    }
}
