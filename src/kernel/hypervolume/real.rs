//! The arithmetic in which volumes are added up.
//!
//! A volume that is computed once uses plain floats. A volume that is updated, or that is a small difference of two
//! large volumes, uses [`Precise`], which has about 32 digits.

use std::ops::{Add, Mul, Sub};

pub use twofloat::TwoFloat as Precise;

pub trait Real:
    Copy + From<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// The length from `low` to `high`.
    fn span(low: f64, high: f64) -> Self;

    /// The number itself, or 0 if rounding has made it negative.
    fn at_least_zero(self) -> Self;

    fn to_float(self) -> f64;
}

impl Real for f64 {
    #[inline(always)]
    fn span(low: f64, high: f64) -> f64 {
        high - low
    }

    fn at_least_zero(self) -> f64 {
        if self < 0.0 { 0.0 } else { self }
    }

    fn to_float(self) -> f64 {
        self
    }
}

impl Real for Precise {
    #[inline(always)]
    fn span(low: f64, high: f64) -> Precise {
        Precise::new_sub(high, low)
    }

    fn at_least_zero(self) -> Precise {
        if self.hi() < 0.0 { 0.0.into() } else { self }
    }

    /// Rounds to about 75 bits first. A volume often lies exactly halfway between two floats, and the error that
    /// earlier updates have left must not decide between the two.
    fn to_float(self) -> f64 {
        let grid =
            f64::from_bits(self.hi().to_bits() & f64::INFINITY.to_bits()) / (1u128 << 75) as f64;
        if grid.is_normal() { self.hi() + (self.lo() / grid).round() * grid } else { self.hi() }
    }
}

/// The volume of one box.
pub fn product<T: Real>(sides: &[f64]) -> T {
    sides.iter().fold(T::from(1.0), |product, &side| product * T::from(side))
}
