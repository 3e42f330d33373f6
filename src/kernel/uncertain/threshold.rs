//! The least chance of a result, and which rows it puts out of reach.
//!
//! A row y weighs -ln(1 - p(y)) / -ln(Q) units, and at most one. Let the dominators of x weigh k
//! units. A set of k rows that holds x, or a row that x dominates, holds at most k - 1 of them. The
//! others weigh a unit, so the chance that they are all false is below Q. No result holds x then,
//! nor does x lower the chance of one.

use super::product::{Factor, is_at_least};

/// How much some rows count as dominators. A certain row has 1, unless there is a [`Threshold`].
pub type Weight = u64;

/// The weight of a row that alone keeps all that it dominates below the threshold.
pub const UNIT: Weight = 1 << 36;

/// Weights are understated by this factor. That covers rounding, and that none is below 1.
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

    /// Whether a product reaches it. Its `estimate` in floats decides all but the closest cases.
    #[inline]
    pub fn is_reached(self, estimate: f64, factors: impl FnOnce() -> Vec<Factor>) -> bool {
        estimate >= floor_of(self.chance)
            && (floor_of(estimate) >= self.chance || is_at_least(&mut factors(), self.chance))
    }
}
