//! `compare`: what one skyline has lost and gained against another.
//!
//! A row *covers* another if it is at least as good in every preference, within `--tolerance`. An old row that no
//! new row covers is lost, and a new row that no old row covers is gained. With `ms min` and a tolerance of 5%, a
//! new row of 104 covers an old row of 100.
//!
//! Side 0 is the old input, and side 1 the new one.

use super::costs::{Limit, Ranges, rounded};
use super::measures::{Measures, volume};
use crate::kernel::indicators::{Tree, excess};
use crate::model::{Error, Interrupt, Number, Ranked, Row};

/// The skyline of one key in one input.
pub struct Side<'a> {
    pub rows: &'a [&'a Row],
    costs: Vec<Number>,
    pub tree: Tree,
}

/// The old and the new skyline of one key.
pub struct Comparison<'a> {
    measures: &'a Measures,
    pub sides: [Side<'a>; 2],
    /// For each side: the rows that no row of the other side covers, in input order.
    pub uncovered: [Vec<usize>; 2],
    ranges: Ranges,
}

fn is_within(costs: &[Number], limits: &[Limit]) -> bool {
    limits.iter().zip(costs).all(|(limit, &cost)| limit.compare(cost).is_le())
}

impl<'a> Comparison<'a> {
    pub fn new(measures: &'a Measures, rows: [&'a [&'a Row]; 2]) -> Comparison<'a> {
        let width = measures.preferences.len();
        let mut ranges = Ranges::new(width);
        let sides = rows.map(|rows| {
            let costs: Vec<Number> =
                rows.iter().flat_map(|row| measures.costs(row.scores())).collect();
            let floats = Vec::from_iter(costs.iter().copied().map(rounded));
            costs.chunks(width).for_each(|costs| ranges.add(costs.iter().copied()));
            Side { rows, tree: Tree::new(&floats, width), costs }
        });
        let mut comparison = Comparison { measures, sides, uncovered: Default::default(), ranges };
        comparison.uncovered = [0, 1].map(|side| comparison.find_uncovered(side));
        comparison
    }

    pub fn costs(&self, side: usize, row: usize) -> &[Number] {
        &self.sides[side].costs[row * self.ranges.0.len()..][..self.ranges.0.len()]
    }

    fn limits(&self, side: usize, row: usize) -> smallvec::SmallVec<[Limit; 8]> {
        let costs = self.costs(side, row).iter().zip(&self.measures.tolerances);
        costs.map(|(&cost, &tolerance)| Limit::worse(cost, tolerance)).collect()
    }

    /// Whether the `row` of one side covers the row `other` of the other side.
    pub fn covers(&self, side: usize, row: usize, other: usize) -> bool {
        is_within(self.costs(side, row), &self.limits(1 - side, other))
    }

    fn find_uncovered(&self, side: usize) -> Vec<usize> {
        let is_uncovered = |&row: &usize| {
            let limits = self.limits(side, row);
            let covers = |other| is_within(self.costs(1 - side, other), &limits);
            let cost = |point: &[f64], other: Option<usize>| {
                let may_cover =
                    point.iter().zip(&limits).all(|(value, limit)| *value <= limit.rough);
                if may_cover && other.is_none_or(covers) { 0.0 } else { f64::INFINITY }
            };
            let (_, cover) = self.sides[1 - side].tree.least(0.0, cost);
            cover.is_none()
        };
        // Go in tree order, because neighbouring rows search the same nodes.
        let mut rows: Vec<usize> =
            self.sides[side].tree.order.iter().copied().filter(is_uncovered).collect();
        rows.sort_unstable();
        rows
    }

    pub fn verdict(&self) -> &'static str {
        match self.uncovered.each_ref().map(Vec::is_empty) {
            [true, true] => "same",
            [true, false] => "better",
            [false, true] => "worse",
            [false, false] => "mixed",
        }
    }

    /// The row of the other side that comes nearest to covering `row`: its largest shortfall, as a share of that
    /// preference's range, is the least.
    pub fn nearest(&self, side: usize, row: usize) -> Option<usize> {
        let limits = self.limits(side, row);
        let shortfall = |point: &[f64], _| {
            let excesses =
                point.iter().zip(&limits).map(|(&value, limit)| excess(value, limit.rough));
            let shares = excesses.zip(self.ranges.widths()).map(|(excess, width)| excess / width);
            shares.fold(f64::MIN, f64::max).min(f64::MAX)
        };
        self.sides[1 - side].tree.least(f64::NEG_INFINITY, shortfall).1
    }

    pub fn hypervolumes(&self, interrupt: &Interrupt) -> Result<[f64; 2], Error> {
        let reference = self.measures.reference.clone().unwrap_or_else(|| self.ranges.reference());
        let of = |side: &Side| {
            let costs = side.costs.chunks(reference.len()).map(|costs| costs.iter().copied());
            volume(costs, &reference, interrupt)
        };
        Ok([of(&self.sides[0])?, of(&self.sides[1])?])
    }

    /// The additive epsilon and IGD+ of the new side against the old. `None` if either side is empty.
    pub fn distances(&self) -> Option<[f64; 2]> {
        let [old, new] = &self.sides;
        (!old.rows.is_empty() && !new.rows.is_empty())
            .then(|| [new.tree.epsilon(&old.tree), new.tree.igd_plus(&old.tree)])
    }
}
