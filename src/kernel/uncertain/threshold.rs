//! The threshold Q, which is the least chance that a result must have, and the rows that it puts out of reach.
//!
//! A row y weighs ln(1 - p(y)) / ln(Q) units, and at most one unit. With Q = 0.25, a row with probability 0.5
//! weighs half a unit: two such dominators are both false with a chance of 0.25.
//!
//! A row x is out of reach once its dominators weigh k units. To see why, take a set of k rows that holds x, or
//! holds a row that x dominates. At most k - 1 of the dominators of x are in the set. The others weigh at least one
//! unit, so the chance that they are all false is below Q. (`MARGIN` makes this strict.) So x is in no result, and
//! does not lower the chance of any result.

use super::product::{Factor, is_at_least};

/// How much some rows count as dominators. Without a [`Threshold`], each row weighs 1. With one, a row weighs from
/// 1 to `UNIT`.
pub type Weight = u64;

/// The weight of a row that alone keeps all that it dominates below the threshold.
pub const UNIT: Weight = 1 << 36;

/// Weights are understated by this factor. The margin covers rounding errors, and that tiny weights are raised to
/// 1.
const MARGIN: f64 = 0.99;

/// A product of floats is within this share of the exact one, for up to 10^8 factors.
const TOLERANCE: f64 = 1e-7;

/// `--threshold`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    chance: f64,
    /// The weight of a row whose -ln(1 - p) is 1.
    scale: f64,
}

/// A product of floats below this proves the exact one to be below `chance`.
pub fn floor_of(chance: f64) -> f64 {
    chance * (1.0 - TOLERANCE) - f64::MIN_POSITIVE
}

impl Threshold {
    /// None unless `chance` is above 0 and at most 1.
    pub fn new(chance: f64) -> Option<Threshold> {
        let scale = MARGIN * UNIT as f64 / -chance.next_down().max(f64::from_bits(1)).ln();
        (chance > 0.0 && chance <= 1.0).then_some(Threshold { chance, scale })
    }

    /// The least chance.
    pub fn chance(self) -> f64 {
        self.chance
    }

    /// The weight of a row with this `probability`.
    #[inline]
    pub fn weight(self, probability: f64) -> Weight {
        if probability == 1.0 {
            return UNIT;
        }
        ((-(-probability.next_down()).ln_1p() * self.scale) as Weight).clamp(1, UNIT)
    }

    /// Whether a product of probabilities reaches the threshold. The float `estimate` decides all but the closest
    /// cases; only for those is `factors` called, to compute the exact product.
    #[inline]
    pub fn is_reached(self, estimate: f64, factors: impl FnOnce() -> Vec<Factor>) -> bool {
        estimate >= floor_of(self.chance)
            && (floor_of(estimate) >= self.chance || is_at_least(&mut factors(), self.chance))
    }
}
