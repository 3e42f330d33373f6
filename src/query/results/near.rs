//! `--within`: the rows that are nearly on the front.
//!
//! A row is *near* if no row would dominate it, were it better by the tolerance in every preference. With
//! `price min, weight min` and `--within 5%`, the row (104, 2) is near the row (100, 1), because its price could be
//! 98.8. The row (106, 2) is not near.
//!
//! Only rows of the front need be tried as dominators, since each other row is dominated by one of those.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::costs::{Limit, rounded};
use super::measures::{Measures, Tolerance};
use crate::kernel::batch::rank::rank;
use crate::kernel::filter::margin::Margin;
use crate::kernel::indicators::Tree;
use crate::kernel::plan::{Goal, Plan};
use crate::model::{Decimal, Number, Ranked, Ties};
use crate::query::scoring::preference::Order;

/// The layer that a result gives to a row which is near the front, but not on it.
pub const NEAR: u32 = 2;

impl Measures {
    /// The tolerances as margins for the filter.
    pub fn margins(&self) -> Arc<[Margin]> {
        let pairs = self.preferences.iter().zip(&self.tolerances);
        Arc::from_iter(pairs.map(|(preference, tolerance)| match (*tolerance, &preference.order) {
            (Tolerance::Amount(amount), _) => Margin { amount: amount.to_f64(), share: 0.0 },
            // The filter knows only a value's place in its declared range.
            (Tolerance::Share(share), &Order::Range { low, high }) => {
                Margin { amount: share.to_f64() * low.abs().max(high.abs()) as f64, share: 0.0 }
            }
            (Tolerance::Share(share), _) => Margin { amount: 0.0, share: share.to_f64() },
        }))
    }

    /// Those of one key's `rows` that are on the front, with layer 1, or near it, with the layer [`NEAR`].
    pub fn near_front<'a, R: Ranked>(
        &self,
        mut rows: Vec<&'a R>,
        plan: &Plan,
    ) -> Vec<(&'a R, u32)> {
        rows.sort_by_key(|row| row.n());
        if let Goal::Skyband { ties: ties @ (Ties::First | Ties::Last), .. } = plan.goal {
            let mut seen = HashSet::default();
            if ties == Ties::Last {
                rows.reverse();
            }
            rows.retain(|row| seen.insert(row.scores()));
        }
        let vectors = Vec::from_iter(rows.iter().map(|row| row.vector()));
        let ranks = rank(&plan.shape, &vectors, Some(1), usize::MAX, plan.threads, &plan.interrupt);
        let ranked = || rows.iter().copied().zip(&ranks);
        let front = Vec::from_iter(ranked().filter(|(_, rank)| **rank > 0).map(|(row, _)| row));
        let costs = Vec::from_iter(front.iter().flat_map(|row| self.costs(row.scores())));
        let floats = Vec::from_iter(costs.iter().copied().map(rounded));
        let front = Front { tree: Tree::new(&floats, self.preferences.len()), rows: front, costs };
        let place = |(row, &rank): (&'a R, &u32)| match rank {
            0 if plan.interrupt.is_raised() || self.stays_dominated(row, &front) => None,
            0 => Some((row, NEAR)),
            _ => Some((row, 1)),
        };
        ranked().filter_map(place).collect()
    }

    /// Whether a row of the `front` would dominate `row` even if `row` were better by the tolerances.
    fn stays_dominated<R: Ranked>(&self, row: &R, front: &Front<R>) -> bool {
        let (scores, width) = (row.scores(), self.preferences.len());
        let improve = |(at, cost): (usize, Number)| {
            let limit = Limit::better(cost, self.tolerances[at]);
            // Nothing is better than being on the target.
            if limit.rough < 0.0 && self.preferences[at].target().is_some() {
                return Limit::better(cost, Tolerance::Share(Decimal::new(1, 0)));
            }
            limit
        };
        let limits: SmallVec<[Limit; 8]> =
            self.costs(scores.clone()).enumerate().map(improve).collect();
        let dominates = |other: usize| {
            // Scores also tell a missing value from an infinite one, which costs do not.
            let orders = limits.iter().enumerate().map(|(at, limit)| match limit.has_moved() {
                true => limit.compare(front.costs[other * width + at]),
                false => front.rows[other].vector().get(at).cmp(&scores[at]),
            });
            orders.clone().all(Ordering::is_le) && orders.clone().any(Ordering::is_lt)
        };
        let cost = |point: &[f64], other: Option<usize>| {
            let may_dominate =
                point.iter().zip(&limits).all(|(value, limit)| *value <= limit.rough);
            if may_dominate && other.is_none_or(dominates) { 0.0 } else { f64::INFINITY }
        };
        front.tree.least(0.0, cost).1.is_some()
    }
}

/// The rows of one key's front, with their costs row by row, and a tree of those costs.
struct Front<'a, R> {
    rows: Vec<&'a R>,
    costs: Vec<Number>,
    tree: Tree,
}
