//! Stops most losing rows before they reach an index.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i32x16, mask32x16};

use crate::model::{GROUP, Score, ScoreTable, Shape};

const PIVOTS: usize = 16;

/// The pivots that have stopped most rows lately. A row beyond a pivot in every dimension has
/// `k` dominators, and one vector comparison per dimension tests all pivots, or sixteen rows.
pub struct PivotFilter {
    simd: Level,
    width: usize,
    /// For each dimension: the position of its leading score, and each pivot's prefix there.
    axes: Vec<(usize, [i32; PIVOTS])>,
    stops: [u32; PIVOTS],
    replacements: u32,
    /// The pivot that whole groups of rows meet first, and the last that tried to do better.
    best: usize,
    candidate: usize,
}

impl PivotFilter {
    /// Pivots that stop nothing yet.
    pub fn new(shape: &Shape) -> PivotFilter {
        let axes = shape.dimensions().iter().map(|span| (span.start, [i32::MAX; PIVOTS])).collect();
        let simd = Level::new();
        PivotFilter {
            simd,
            width: shape.width(),
            axes,
            stops: [0; PIVOTS],
            replacements: 0,
            best: 0,
            candidate: 0,
        }
    }

    /// Forgets every pivot.
    pub fn clear(&mut self) {
        self.axes.iter_mut().for_each(|(_, prefixes)| prefixes.fill(i32::MAX));
        self.stops.fill(0);
    }

    /// Replaces the least useful pivot by the one below all of `winners`.
    pub fn learn<'a>(&mut self, winners: impl Iterator<Item = &'a [Score]> + Clone) {
        let weakest = (1..PIVOTS).fold(0, |weakest, pivot| {
            if self.stops[pivot] < self.stops[weakest] { pivot } else { weakest }
        });
        for (position, prefixes) in &mut self.axes {
            prefixes[weakest] =
                winners.clone().map(|vector| vector[*position].prefix()).fold(i32::MIN, i32::max);
        }
        self.stops[weakest] = self.stops[weakest].wrapping_add(1);
        self.replacements = self.replacements.wrapping_add(1);
        if self.replacements.is_multiple_of(256) {
            self.stops.iter_mut().for_each(|stops| *stops /= 2);
        }
    }

    /// Whether it stops one row.
    #[inline]
    pub fn stops(&mut self, vector: &[Score]) -> bool {
        dispatch!(self.simd, simd => self.stops_row(simd, |position| vector[position].prefix()))
    }

    /// The next of `groups` of rows that it does not wholly stop, and a bit for each row
    /// of it that passes.
    pub fn next_passing(
        &mut self,
        table: &ScoreTable,
        groups: &mut impl Iterator<Item = usize>,
    ) -> Option<(usize, u64)> {
        dispatch!(self.simd, simd => self.find_passing(simd, table, groups))
    }

    #[inline(always)]
    fn find_passing<S: Simd>(
        &mut self,
        simd: S,
        table: &ScoreTable,
        groups: &mut impl Iterator<Item = usize>,
    ) -> Option<(usize, u64)> {
        let prefixes = table.prefixes();
        for group in groups {
            let columns = &prefixes[group * self.width..][..self.width];
            let stopped = self.beyond(simd, self.best, columns);
            self.stops[self.best] = self.stops[self.best].wrapping_add(stopped.count_ones());
            let mut passing = !stopped;
            if passing.count_ones() > 1 {
                self.candidate = (self.candidate + 1) % PIVOTS;
                let also_stopped = self.beyond(simd, self.candidate, columns);
                if also_stopped.count_ones() > stopped.count_ones() {
                    self.best = self.candidate;
                }
                passing &= !also_stopped;
            }
            let mut untested = passing;
            while untested != 0 {
                let row = untested.trailing_zeros() as usize % GROUP;
                untested &= untested - 1;
                passing ^=
                    u64::from(self.stops_row(simd, |position| columns[position][row])) << row;
            }
            if passing != 0 {
                return Some((group, passing));
            }
        }
        None
    }

    /// A bit for each row of a group that lies beyond one pivot.
    #[inline(always)]
    fn beyond<S: Simd>(&self, simd: S, pivot: usize, columns: &[[i32; GROUP]]) -> u64 {
        let mut beyond = [mask32x16::splat(simd, true); GROUP / 16];
        for (position, prefixes) in &self.axes {
            let prefix = i32x16::splat(simd, prefixes[pivot]);
            for (beyond, rows) in beyond.iter_mut().zip(columns[*position].as_chunks::<16>().0) {
                *beyond &= prefix.simd_lt(i32x16::simd_from(simd, *rows));
            }
        }
        let mut bits = 0;
        for beyond in beyond.iter().rev() {
            bits = bits << 16 | beyond.to_bitmask();
        }
        bits
    }

    #[inline(always)]
    fn stops_row<S: Simd>(&mut self, simd: S, prefix: impl Fn(usize) -> i32) -> bool {
        let mut pivots = mask32x16::splat(simd, true);
        for (position, prefixes) in &self.axes {
            pivots &=
                i32x16::simd_from(simd, *prefixes).simd_lt(i32x16::splat(simd, prefix(*position)));
        }
        let pivots = pivots.to_bitmask();
        // Without a branch, since a miss cannot be foreseen.
        let stops = &mut self.stops[pivots.trailing_zeros() as usize % PIVOTS];
        *stops = stops.wrapping_add(u32::from(pivots != 0));
        pivots != 0
    }
}
