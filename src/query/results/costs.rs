//! Exact arithmetic on costs, for tolerances. A cost is a value with its sign chosen so that lower is better.
//!
//! Costs are compared as floats first, and as decimals only if the floats are equal. So 0.1 with a tolerance of 0.2
//! reaches exactly 0.3.

use std::cmp::Ordering;

use super::measures::Tolerance;
use crate::model::{Decimal, Number, SECOND};

fn exact(cost: Number) -> Option<Decimal> {
    let nanoseconds = || cost.nearest as i128 * SECOND + i128::from(cost.remainder);
    if cost.is_time() { Some(Decimal::new(nanoseconds(), -9)) } else { Decimal::from_number(cost) }
}

/// A cost as a float. A time is rounded only once, so that the floats keep the order of the exact costs.
pub fn rounded(cost: Number) -> f64 {
    if cost.is_time() { exact(cost).map_or(0.0, Decimal::to_f64) } else { cost.nearest }
}

/// A cost that a tolerance has moved.
#[derive(Clone, Copy)]
pub struct Limit {
    pub rough: f64,
    cost: Number,
    /// `None` if the cost has not moved, because it is infinite or the tolerance is 0.
    moved: Option<Decimal>,
}

impl Limit {
    pub fn worse(cost: Number, tolerance: Tolerance) -> Limit {
        Limit::new(cost, tolerance, Decimal::negated)
    }

    pub fn better(cost: Number, tolerance: Tolerance) -> Limit {
        Limit::new(cost, tolerance, |amount| amount)
    }

    /// Subtracts the tolerance from the cost, after `signed` has given it a sign.
    fn new(cost: Number, tolerance: Tolerance, signed: fn(Decimal) -> Decimal) -> Limit {
        let (Tolerance::Amount(size) | Tolerance::Share(size)) = tolerance;
        let moved = |own: Decimal| {
            let magnitude = if own.is_negative() { own.negated() } else { own };
            let amount = match tolerance {
                Tolerance::Amount(amount) => amount,
                Tolerance::Share(share) => magnitude.times(share).or_else(|| {
                    Decimal::from_number((magnitude.to_f64() * share.to_f64()).into())
                })?,
            };
            Some(own.minus(signed(amount)))
        };
        let moved = if size.parts().0 == 0 { None } else { exact(cost).and_then(moved) };
        Limit { rough: moved.map_or_else(|| rounded(cost), Decimal::to_f64), cost, moved }
    }

    pub fn has_moved(&self) -> bool {
        self.moved.is_some()
    }

    /// How the cost `other` compares with the limit.
    pub fn compare(&self, other: Number) -> Ordering {
        let float = rounded(other);
        if float != self.rough {
            return float.total_cmp(&self.rough);
        }
        if other == self.cost && !self.has_moved() {
            return Ordering::Equal;
        }
        let excess = || Some(exact(other)?.minus(self.moved.or_else(|| exact(self.cost))?));
        excess().map_or(Ordering::Equal, |excess| excess.parts().0.cmp(&0))
    }
}

/// The best and the worst finite cost in each preference, over some fronts.
#[derive(Clone)]
pub struct Ranges(pub Vec<(f64, f64)>);

impl Ranges {
    pub fn new(preferences: usize) -> Ranges {
        Ranges(vec![(f64::INFINITY, f64::NEG_INFINITY); preferences])
    }

    pub fn add(&mut self, costs: impl Iterator<Item = Number>) {
        for ((best, worst), cost) in self.0.iter_mut().zip(costs.map(rounded)) {
            if cost.is_finite() {
                (*best, *worst) = (best.min(cost), worst.max(cost));
            }
        }
    }

    /// The reference for a job without `--reference`. It lies behind the worst cost by a tenth of the range, or by 1
    /// if the range is 0. It is minus infinity for a preference that has no cost, so that nothing has a volume.
    pub fn reference(&self) -> Vec<Number> {
        let beyond = |&(best, worst): &(f64, f64)| {
            let behind = worst + if worst > best { (worst - best) / 10.0 } else { 1.0 };
            // A float above 2^53 does not change when 1 is added.
            Number::from(if behind == worst && worst.is_finite() {
                worst.next_up()
            } else {
                behind
            })
        };
        self.0.iter().map(beyond).collect()
    }

    /// The width of each range, or 1 where that would be 0.
    pub fn widths(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|&(best, worst)| if worst > best { worst - best } else { 1.0 })
    }
}
