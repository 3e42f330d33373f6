//! `compare`: what one skyline has lost and gained against another.
//!
//! A row *covers* another if it is at least as good in every preference, within `--tolerance`. An old row that no
//! new row covers is lost, and a new row that no old row covers is gained. With `ms min` and a tolerance of 5%, a
//! new row of 104 covers an old row of 100.
//!
//! Side 0 is the old input, and side 1 the new one. A cost is a value with its sign chosen so that lower is better.
//! Costs are compared as floats first, and exactly if the floats are equal.

use super::measures::{Measures, Tolerance, volume};
use crate::kernel::indicators::{Tree, excess};
use crate::model::{Decimal, Error, Interrupt, Number, Ranked, Row, SECOND};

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
    /// The best and the worst finite cost in each preference.
    ranges: Vec<(f64, f64)>,
}

/// The row that comes nearest to covering another: its largest shortfall, as a share of that preference's range; its
/// position; and the preferences in which it falls short.
pub type Nearest = (f64, usize, Vec<usize>);

/// The worst cost that still covers a given cost: as a float, and as an exact decimal if there is a tolerance.
type Limit = (f64, Option<Decimal>);

fn exact(cost: Number) -> Option<Decimal> {
    let nanoseconds = || cost.nearest as i128 * SECOND + i128::from(cost.remainder);
    if cost.is_time() { Some(Decimal::new(nanoseconds(), -9)) } else { Decimal::from_number(cost) }
}

/// A cost as a float. A time is rounded only once, so that the floats keep the order of the exact costs.
fn rounded(cost: Number) -> f64 {
    if cost.is_time() { exact(cost).map_or(0.0, Decimal::to_f64) } else { cost.nearest }
}

fn limit(cost: Number, tolerance: Tolerance) -> Limit {
    let (Tolerance::Amount(size) | Tolerance::Share(size)) = tolerance;
    let widened = |own: Decimal| {
        let magnitude = if own.is_negative() { own.negated() } else { own };
        let amount = match tolerance {
            Tolerance::Amount(amount) => amount,
            Tolerance::Share(share) => magnitude
                .times(share)
                .or_else(|| Decimal::from_number((magnitude.to_f64() * share.to_f64()).into()))?,
        };
        Some(own.minus(amount.negated()))
    };
    let limit = (size.parts().0 != 0).then(|| widened(exact(cost)?)).flatten();
    (limit.map_or_else(|| rounded(cost), Decimal::to_f64), limit)
}

/// Whether `other` is within the `limit` of `cost`.
fn is_within(other: Number, cost: Number, (rough, limit): Limit) -> bool {
    let float = rounded(other);
    if float != rough {
        return float < rough;
    }
    let margin = || Some(limit.or_else(|| exact(cost))?.minus(exact(other)?));
    other == cost || !margin().is_some_and(Decimal::is_negative)
}

impl<'a> Comparison<'a> {
    pub fn new(measures: &'a Measures, rows: [&'a [&'a Row]; 2]) -> Comparison<'a> {
        let width = measures.preferences.len();
        let mut ranges = vec![(f64::INFINITY, f64::NEG_INFINITY); width];
        let sides = rows.map(|rows| {
            let costs: Vec<Number> =
                rows.iter().flat_map(|row| measures.costs(row.scores())).collect();
            let floats = Vec::from_iter(costs.iter().copied().map(rounded));
            let on_axes = floats.iter().zip((0..width).cycle());
            for (&float, axis) in on_axes.filter(|(float, _)| float.is_finite()) {
                ranges[axis] = (ranges[axis].0.min(float), ranges[axis].1.max(float));
            }
            Side { rows, tree: Tree::new(&floats, width), costs }
        });
        let mut comparison = Comparison { measures, sides, uncovered: Default::default(), ranges };
        comparison.uncovered = [0, 1].map(|side| comparison.find_uncovered(side));
        comparison
    }

    pub fn costs(&self, side: usize, row: usize) -> &[Number] {
        &self.sides[side].costs[row * self.ranges.len()..][..self.ranges.len()]
    }

    fn limits(&self, side: usize, row: usize) -> smallvec::SmallVec<[Limit; 8]> {
        let costs = self.costs(side, row).iter().zip(&self.measures.tolerances);
        costs.map(|(&cost, &tolerance)| limit(cost, tolerance)).collect()
    }

    /// The preferences in which the row `other` of the other side fails to cover `row`.
    fn failures(
        &self,
        (side, row): (usize, usize),
        other: usize,
        limits: &[Limit],
    ) -> impl Iterator<Item = usize> {
        let (own, others) = (self.costs(side, row), self.costs(1 - side, other));
        (0..own.len()).filter(move |&axis| !is_within(others[axis], own[axis], limits[axis]))
    }

    fn find_uncovered(&self, side: usize) -> Vec<usize> {
        let is_uncovered = |&row: &usize| {
            let limits = self.limits(side, row);
            let covers = |other| self.failures((side, row), other, &limits).next().is_none();
            let cost = |point: &[f64], other: Option<usize>| {
                let may_cover = point.iter().zip(&limits).all(|(value, limit)| *value <= limit.0);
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

    /// The new row that comes nearest to covering an old one.
    pub fn nearest(&self, lost: usize) -> Option<Nearest> {
        let limits = self.limits(0, lost);
        let shortfall = |point: &[f64], _| {
            let excesses = point.iter().zip(&limits).map(|(&value, limit)| excess(value, limit.0));
            let widths =
                self.ranges.iter().map(|(best, worst)| (worst - best).max(f64::MIN_POSITIVE));
            let shares = excesses.zip(widths).map(|(excess, width)| excess / width);
            shares.fold(f64::MIN, f64::max).min(f64::MAX)
        };
        let (share, row) = self.sides[1].tree.least(f64::NEG_INFINITY, shortfall);
        Some((share, row?, self.failures((0, lost), row?, &limits).collect()))
    }

    pub fn hypervolumes(&self, interrupt: &Interrupt) -> Result<[f64; 2], Error> {
        let beyond = |&(best, worst): &(f64, f64)| {
            Number::from(worst + if worst > best { (worst - best) / 10.0 } else { 1.0 })
        };
        let given = self.measures.reference.clone();
        let reference = given.unwrap_or_else(|| self.ranges.iter().map(beyond).collect());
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
