//! `compare`: what one skyline has lost and gained against another.

use super::measures::{Measures, Tolerance, volume};
use crate::kernel::indicators::{Tree, excess};
use crate::model::{Decimal, Error, Interrupt, Number, Ranked, Row};

/// The skyline of one key in one input.
pub struct Side<'a> {
    pub rows: &'a [&'a Row],
    costs: Vec<Number>,
    pub tree: Tree,
}

/// The same key in the old input and the new.
pub struct Comparison<'a> {
    measures: &'a Measures,
    pub sides: [Side<'a>; 2],
    /// The rows of each side that none of the other covers, in input order.
    pub uncovered: [Vec<usize>; 2],
    /// The best and the worst finite cost in each preference.
    ranges: Vec<(f64, f64)>,
}

/// How far a row stays from covering another, as a share of a preference's range; its position; and the preferences in which it fails.
pub type Nearest = (f64, usize, Vec<usize>);

fn exact(cost: Number) -> Option<Decimal> {
    match cost.is_time() {
        true => Some(Decimal::new(
            cost.nearest as i128 * 1_000_000_000 + i128::from(cost.remainder),
            -9,
        )),
        false => Decimal::from_number(cost),
    }
}

/// Rounded once, so that it keeps the order of the exact costs.
fn rounded(cost: Number) -> f64 {
    if cost.is_time() { exact(cost).map_or(0.0, Decimal::to_f64) } else { cost.nearest }
}

/// The worst cost that covers `cost`, as a float, and exactly unless the tolerance adds nothing.
fn limit(cost: Number, tolerance: Tolerance) -> (f64, Option<Decimal>) {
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
fn is_within(other: Number, cost: Number, limit: (f64, Option<Decimal>)) -> bool {
    match rounded(other) {
        float if float != limit.0 => float < limit.0,
        _ if other == cost => true,
        _ => limit
            .1
            .or_else(|| exact(cost))
            .zip(exact(other))
            .is_none_or(|(limit, other)| !limit.minus(other).is_negative()),
    }
}

impl<'a> Comparison<'a> {
    pub fn new(measures: &'a Measures, rows: [&'a [&'a Row]; 2]) -> Comparison<'a> {
        let width = measures.preferences.len();
        let mut ranges = vec![(f64::INFINITY, f64::NEG_INFINITY); width];
        let sides = rows.map(|rows| {
            let costs: Vec<Number> =
                rows.iter().flat_map(|row| measures.costs(row.scores())).collect();
            let floats = Vec::from_iter(costs.iter().copied().map(rounded));
            for (&float, axis) in
                floats.iter().zip((0..width).cycle()).filter(|(float, _)| float.is_finite())
            {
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

    fn limits(&self, side: usize, row: usize) -> smallvec::SmallVec<[(f64, Option<Decimal>); 8]> {
        self.costs(side, row)
            .iter()
            .zip(&self.measures.tolerances)
            .map(|(&cost, &tolerance)| limit(cost, tolerance))
            .collect()
    }

    /// The preferences in which the row `other` of the other side fails to cover `row`.
    fn failures(
        &self,
        (side, row): (usize, usize),
        other: usize,
        limits: &[(f64, Option<Decimal>)],
    ) -> impl Iterator<Item = usize> {
        let (own, others) = (self.costs(side, row), self.costs(1 - side, other));
        (0..own.len()).filter(move |&axis| !is_within(others[axis], own[axis], limits[axis]))
    }

    fn find_uncovered(&self, side: usize) -> Vec<usize> {
        let is_uncovered = |&row: &usize| {
            let limits = self.limits(side, row);
            let covers = |point: &[f64], other: Option<usize>| {
                point.iter().zip(&limits).all(|(value, limit)| *value <= limit.0)
                    && other.is_none_or(|other| {
                        self.failures((side, row), other, &limits).next().is_none()
                    })
            };
            self.sides[1 - side]
                .tree
                .least(0.0, |point, other| if covers(point, other) { 0.0 } else { f64::INFINITY })
                .1
                .is_none()
        };
        // Neighbours search the same nodes.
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
            let shares = point.iter().zip(&limits).zip(&self.ranges).map(
                |((&value, limit), (best, worst))| {
                    excess(value, limit.0) / (worst - best).max(f64::MIN_POSITIVE)
                },
            );
            shares.fold(f64::MIN, f64::max).min(f64::MAX)
        };
        let (share, row) = self.sides[1].tree.least(f64::NEG_INFINITY, shortfall);
        Some((share, row?, self.failures((0, lost), row?, &limits).collect()))
    }

    pub fn hypervolumes(&self, interrupt: &Interrupt) -> Result<[f64; 2], Error> {
        let beyond = |&(best, worst): &(f64, f64)| {
            Number::from(worst + if worst > best { (worst - best) / 10.0 } else { 1.0 })
        };
        let reference = self
            .measures
            .reference
            .clone()
            .unwrap_or_else(|| self.ranges.iter().map(beyond).collect());
        let [old, new] = self
            .sides
            .each_ref()
            .map(|side| side.costs.chunks(reference.len()).map(|costs| costs.iter().copied()));
        Ok([volume(old, &reference, interrupt)?, volume(new, &reference, interrupt)?])
    }

    /// The additive epsilon and IGD+ of the new side against the old, unless one is empty.
    pub fn distances(&self) -> Option<[f64; 2]> {
        let [old, new] = &self.sides;
        (!old.rows.is_empty() && !new.rows.is_empty())
            .then(|| [new.tree.epsilon(&old.tree), new.tree.igd_plus(&old.tree)])
    }
}
