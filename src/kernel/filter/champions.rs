//! A cheap filter for a skyline that is too large to search. It tests each row against the *champions*: 1,024
//! strong earlier rows, chosen for the lowest sum of scaled costs.
//!
//! Each dimension is cut into cells, and each cell has a bit set with the champions that lie in a lower cell. The
//! AND of one such set for each dimension gives champions that certainly dominate the row. A champion in the same
//! cell as the row does not count, so a losing row may pass, but a row is never stopped wrongly.

use crate::model::{Axis, GROUP};

const CHAMPIONS: usize = 1024;
/// The champions are chosen again once this many new candidates have been collected.
const CANDIDATES: usize = CHAMPIONS / 4;
const CELLS: usize = 128;

type Set = [u64; CHAMPIONS / 64];

#[derive(Default)]
pub struct Champions {
    /// The costs of the champions and then of the candidates, rounded up, row by row.
    bounds: Vec<f32>,
    /// Empty until the first champions are chosen.
    dimensions: Vec<Dimension>,
    /// A row becomes a candidate if the sum of its positions is lower than this.
    weakest: f32,
}

struct Dimension {
    lowest: f32,
    cells_per_unit: f32,
    /// For each cell, the champions in lower cells.
    below: Vec<Set>,
}

impl Dimension {
    /// Where a cost lies, in cells. It never falls as the cost rises.
    #[inline(always)]
    fn position(&self, cost: f32) -> f32 {
        (cost - self.lowest) * self.cells_per_unit
    }

    #[inline(always)]
    fn cell(position: f32) -> usize {
        usize::from(position as u8).min(CELLS - 1)
    }
}

impl Champions {
    /// Returns the bits of `offered` whose rows no champion dominates. Each bit is one row of `group`. Strong rows
    /// that pass become candidates for champion.
    #[inline(always)]
    pub fn passing(&mut self, axes: &[Axis], group: usize, offered: u64) -> u64 {
        let (mut passing, mut rest) = (offered, offered);
        while rest != 0 {
            let bit = rest.trailing_zeros();
            rest &= rest - 1;
            let row = group * GROUP + bit as usize;
            let (mut winners, mut sum) = ([u64::MAX; CHAMPIONS / 64], 0.0);
            for (dimension, axis) in self.dimensions.iter().zip(axes) {
                let position = dimension.position(axis.cost(row));
                let below = &dimension.below[Dimension::cell(position)];
                winners = std::array::from_fn(|word| winners[word] & below[word]);
                sum += position;
            }
            let is_stopped =
                winners.iter().fold(0, |any, word| any | word) != 0 && !self.dimensions.is_empty();
            passing ^= u64::from(is_stopped) << bit;
            if (sum < self.weakest || self.dimensions.is_empty()) && !is_stopped {
                self.nominate(axes, row);
            }
        }
        passing
    }

    #[cold]
    fn nominate(&mut self, axes: &[Axis], row: usize) {
        let bounds = axes.iter().map(|axis| axis.bound(axis.cost(row)));
        if bounds.clone().all(f32::is_finite) {
            self.bounds.extend(bounds);
        }
        if self.bounds.len() == (CHAMPIONS + CANDIDATES) * axes.len() {
            self.choose(axes.len());
        }
    }

    fn choose(&mut self, width: usize) {
        let dimension = |at: usize| {
            let costs = || self.bounds[at..].iter().copied().step_by(width);
            let (lowest, highest) =
                (costs().fold(f32::MAX, f32::min), costs().fold(f32::MIN, f32::max));
            let cells_per_unit =
                ((CELLS - 1) as f32 / (highest - lowest)).clamp(f32::MIN_POSITIVE, f32::MAX);
            Dimension { lowest, cells_per_unit, below: vec![Set::default(); CELLS + 1] }
        };
        self.dimensions = (0..width).map(dimension).collect();
        let sum = |costs: &[f32]| {
            self.dimensions.iter().zip(costs).map(|(own, &cost)| own.position(cost)).sum::<f32>()
        };
        let mut rows = Vec::from_iter(self.bounds.chunks(width).map(|costs| (sum(costs), costs)));
        let (strongest, weakest, _) =
            rows.select_nth_unstable_by(CHAMPIONS, |a, b| a.0.total_cmp(&b.0));
        self.weakest = weakest.0;
        self.bounds = strongest.iter().flat_map(|&(_, costs)| costs).copied().collect();
        for (at, dimension) in self.dimensions.iter_mut().enumerate() {
            for (champion, &cost) in self.bounds[at..].iter().step_by(width).enumerate() {
                let above = Dimension::cell(dimension.position(cost)) + 1;
                dimension.below[above][champion / 64] |= 1 << (champion % 64);
            }
            let below = &mut dimension.below;
            for cell in 1..CELLS {
                below[cell] = std::array::from_fn(|word| below[cell][word] | below[cell - 1][word]);
            }
        }
    }
}
