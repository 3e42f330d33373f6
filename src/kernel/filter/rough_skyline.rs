//! The filter of one query among many: its skyline in `f32`, which needs no exact score of a row that loses.

use fearless_simd::{Level, dispatch, f32x16, mask32x16, prelude::*};
use std::ops::Range;

use super::local_filter::MIN_SEGMENT;
use crate::model::GROUP;

const LANES: usize = 16;
const MAX_PIVOTS: usize = 2048;
/// So many of the first pivots meet whole groups of rows.
const LEADERS: usize = 16;
/// Several times what rounding can do to a distance, relative to it and to its target.
const SLACK: f32 = 1.0 / (1 << 19) as f32;
/// Past this, a difference might overflow.
const LARGEST: f32 = 1e30;

/// One dimension of some rows.
pub struct Axis<'a> {
    /// They never fall as the exact values rise. A missing one is infinite.
    pub values: &'a [[f32; GROUP]],
    /// The interval that they are to be near. Without one, less is better.
    pub target: Option<(f32, f32)>,
}

/// Costs of earlier rows, rounded up, so that a row beyond one in every dimension is dominated.
#[derive(Default)]
pub struct RoughSkyline {
    /// For each sixteen pivots, their costs in each dimension. A free place is infinite.
    lanes: Vec<[f32; LANES]>,
    /// How many rows each has stopped lately. Those that stop most move to the front.
    stops: Vec<u32>,
}

impl Axis<'_> {
    #[inline(always)]
    fn cost(&self, value: f32) -> f32 {
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        self.target.map_or(value, |(low, high)| larger(larger(low - value, value - high), 0.0))
    }

    /// A cost that any row which exceeds it does so exactly, too.
    fn bound(&self, cost: f32) -> f32 {
        match self.target.map(|(low, high)| cost + low.abs().max(high.abs())) {
            None => cost,
            Some(size) if size < LARGEST => cost + size * SLACK + f32::MIN_POSITIVE,
            Some(_) => f32::INFINITY,
        }
    }
}

impl RoughSkyline {
    fn len(&self) -> usize {
        self.stops.len()
    }

    /// Of the rows that have their bits in `offered`, those that no earlier one is seen to dominate, or
    /// with `looks_back` no other. It gives none where so many tie that it takes an exact filter.
    pub fn filter(&mut self, axes: &[Axis], offered: &[u64], looks_back: bool) -> Option<Vec<u32>> {
        self.stops.iter_mut().for_each(|stops| *stops /= 2);
        self.pass::<false>(axes, offered, 0..offered.len() * GROUP, looks_back)
    }

    /// The same for the [`segments`](super::local_filter::segments) of a window, where it takes an earlier row and a later one.
    pub fn filter_window(
        axes: &[Axis],
        offered: &[u64],
        segments: &[Range<usize>],
    ) -> Option<Vec<u32>> {
        let mut passed = Vec::new();
        for rows in segments {
            if rows.len() < MIN_SEGMENT {
                passed.extend(
                    rows.clone()
                        .filter(|row| offered[row / GROUP] >> (row % GROUP) & 1 == 1)
                        .map(|row| row as u32),
                );
            } else {
                passed.append(&mut RoughSkyline::default().pass::<false>(
                    axes,
                    offered,
                    rows.clone(),
                    false,
                )?);
                passed.append(&mut RoughSkyline::default().pass::<true>(
                    axes,
                    offered,
                    rows.clone(),
                    false,
                )?);
            }
        }
        passed.sort_unstable();
        passed.dedup();
        Some(passed)
    }

    fn pass<const BACKWARD: bool>(
        &mut self,
        axes: &[Axis],
        offered: &[u64],
        rows: Range<usize>,
        looks_back: bool,
    ) -> Option<Vec<u32>> {
        let passed = dispatch!(Level::new(), simd => self.pass_with::<BACKWARD, _>(simd, axes, offered, rows, looks_back));
        (passed.len() <= 8 * self.len() + 64).then_some(passed)
    }

    #[inline(always)]
    fn pass_with<const BACKWARD: bool, S: Simd>(
        &mut self,
        simd: S,
        axes: &[Axis],
        offered: &[u64],
        rows: Range<usize>,
        looks_back: bool,
    ) -> Vec<u32> {
        let width = axes.len();
        let (mut passed, mut costs, mut own) =
            (Vec::new(), vec![[0.0; GROUP]; width], vec![0.0; width]);
        let mut groups = rows.start / GROUP..rows.end.div_ceil(GROUP);
        while let Some(group) = if BACKWARD { groups.next_back() } else { groups.next() } {
            let (before, after) = (
                rows.start.saturating_sub(group * GROUP),
                ((group + 1) * GROUP).saturating_sub(rows.end),
            );
            let mut passing = offered[group] & u64::MAX << before & u64::MAX >> after;
            for (costs, axis) in costs.iter_mut().zip(axes) {
                match axis.target {
                    None => *costs = axis.values[group],
                    Some(_) => costs
                        .iter_mut()
                        .zip(&axis.values[group])
                        .for_each(|(cost, &value)| *cost = axis.cost(value)),
                }
            }
            for pivot in 0..self.len().min(LEADERS) {
                if passing.count_ones() <= 1 {
                    break;
                }
                let stopped = passing & self.beyond(simd, pivot, &costs);
                passing ^= stopped;
                self.credit(pivot, stopped.count_ones(), width);
            }
            while passing != 0 {
                let row = if BACKWARD { passing.ilog2() } else { passing.trailing_zeros() }
                    as usize
                    % GROUP;
                passing ^= 1 << row;
                own.iter_mut().zip(&costs).for_each(|(own, costs)| *own = costs[row]);
                if let Some(pivot) = self.find(simd, &own, |pivots, own| pivots.simd_lt(own)) {
                    self.credit(pivot, 1, width);
                    continue;
                }
                passed.push((group * GROUP + row) as u32);
                own.iter_mut().zip(axes).for_each(|(own, axis)| *own = axis.bound(*own));
                self.learn(simd, &own);
            }
        }
        let mut kept = 0;
        for at in 0..if looks_back { passed.len() } else { 0 } {
            let row = passed[at] as usize;
            own.iter_mut()
                .zip(axes)
                .for_each(|(own, axis)| *own = axis.cost(axis.values[row / GROUP][row % GROUP]));
            passed[kept] = row as u32;
            kept += usize::from(self.find(simd, &own, |pivots, own| pivots.simd_lt(own)).is_none());
        }
        passed.truncate(if looks_back { kept } else { usize::MAX });
        passed
    }

    /// A bit for each row of a group that lies beyond one pivot.
    #[inline(always)]
    fn beyond<S: Simd>(&self, simd: S, pivot: usize, costs: &[[f32; GROUP]]) -> u64 {
        let mut beyond = [mask32x16::splat(simd, true); GROUP / LANES];
        for (pivots, costs) in self.lanes[pivot / LANES * costs.len()..].iter().zip(costs) {
            let bound = f32x16::splat(simd, pivots[pivot % LANES]);
            for (beyond, rows) in beyond.iter_mut().zip(costs.as_chunks::<LANES>().0) {
                *beyond &= bound.simd_lt(f32x16::simd_from(simd, *rows));
            }
        }
        let mut bits = 0;
        for beyond in beyond.iter().rev() {
            bits = bits << LANES | beyond.to_bitmask();
        }
        bits
    }

    /// The first pivot that `compares` so with `own` costs in every dimension.
    #[inline(always)]
    fn find<S: Simd>(
        &self,
        simd: S,
        own: &[f32],
        compares: impl Fn(f32x16<S>, f32x16<S>) -> mask32x16<S>,
    ) -> Option<usize> {
        for (chunk, lanes) in self.lanes.chunks_exact(own.len()).enumerate() {
            let mut all = mask32x16::splat(simd, true);
            for (pivots, &own) in lanes.iter().zip(own) {
                all &= compares(f32x16::simd_from(simd, *pivots), f32x16::splat(simd, own));
            }
            if let bits @ 1.. = all.to_bitmask() {
                return Some(chunk * LANES + bits.trailing_zeros() as usize)
                    .filter(|&pivot| pivot < self.len());
            }
        }
        None
    }

    /// Makes a pivot of these `bounds`, in the place of those that stop no more than it does.
    #[inline(always)]
    fn learn<S: Simd>(&mut self, simd: S, bounds: &[f32]) {
        let width = bounds.len();
        if self.find(simd, bounds, |pivots, own| pivots.simd_le(own)).is_some() {
            return;
        }
        let mut place = None;
        while let Some(beaten) = self.find(simd, bounds, |pivots, own| own.simd_le(pivots)) {
            if place.is_none() {
                // Nothing compares with NaN, so the search goes on past it.
                place = Some(beaten);
                self.set(beaten, width, |_| f32::NAN);
            } else {
                self.swap(beaten, self.len() - 1, width);
                self.set(self.len() - 1, width, |_| f32::INFINITY);
                self.stops.pop();
            }
        }
        if place.is_none() && self.len() < MAX_PIVOTS {
            place = Some(self.len());
            self.stops.push(0);
        }
        self.lanes.resize(self.len().div_ceil(LANES) * width, [f32::INFINITY; LANES]);
        place.into_iter().for_each(|place| self.set(place, width, |dimension| bounds[dimension]));
    }

    #[inline(always)]
    fn credit(&mut self, pivot: usize, rows: u32, width: usize) {
        self.stops[pivot] = self.stops[pivot].saturating_add(rows);
        if self.stops[pivot] > self.stops[pivot / 2] {
            self.swap(pivot, pivot / 2, width);
        }
    }

    fn set(&mut self, pivot: usize, width: usize, cost: impl Fn(usize) -> f32) {
        (0..width).for_each(|dimension| {
            self.lanes[pivot / LANES * width + dimension][pivot % LANES] = cost(dimension)
        });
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
