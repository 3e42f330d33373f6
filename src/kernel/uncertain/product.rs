//! Products of probabilities, in decimal arithmetic.
//!
//! Each probability is read as the shortest decimal that rounds to its float. So 0.7 * 0.1 is exactly 0.07 and
//! reaches a threshold of 0.07, although the product of the floats is slightly less.

use num_bigint::BigUint;

use crate::model::{Chance, Decimal};

/// A product that is only printed loses its last digits once it has more bits than this.
const PRINTED_BITS: u64 = 640;

/// One factor of a product: the chance that a row with this probability is true, or that it is false.
#[derive(Clone, Copy)]
pub enum Factor {
    True(f64),
    False(f64),
}

impl Factor {
    /// Its value, with a relative error below 1e-12.
    #[inline]
    pub fn float(self) -> f64 {
        match self {
            Factor::True(probability) => probability,
            // Near 1, the subtraction would cancel most digits and magnify the float's rounding error.
            Factor::False(probability) if probability > 0.999 && probability < 1.0 => {
                self.exact().float()
            }
            Factor::False(probability) => 1.0 - probability,
        }
    }

    fn exact(self) -> Fraction {
        let (Factor::True(probability) | Factor::False(probability)) = self;
        let (mantissa, exponent) =
            Decimal::from_number(probability.into()).map_or((0, 0), Decimal::parts);
        let (digits, places) = (BigUint::from(mantissa.unsigned_abs()), exponent.unsigned_abs());
        let digits = if let Factor::False(_) = self { power(places) - digits } else { digits };
        Fraction { digits, places: places.into() }
    }
}

/// `digits` over ten to the `places`.
struct Fraction {
    digits: BigUint,
    places: u64,
}

fn power(places: u32) -> BigUint {
    10u64.checked_pow(places).map_or_else(|| BigUint::from(10u8).pow(places), BigUint::from)
}

impl Fraction {
    fn product(factors: &[Factor], most_bits: u64) -> Fraction {
        let mut product = Fraction { digits: 1u8.into(), places: 0 };
        for factor in factors.iter().filter(|factor| !matches!(factor, Factor::True(1.0))) {
            let Fraction { digits, places } = factor.exact();
            product.digits *= digits;
            product.places += places;
            while product.digits.bits() > most_bits {
                product.digits /= 10u64.pow(19);
                product.places -= 19;
            }
        }
        product
    }

    fn float(&self) -> f64 {
        format!("{}e-{}", self.digits, self.places).parse().unwrap_or_default()
    }
}

/// The product of `factors`. They are sorted first, so the result does not depend on their order.
pub fn chance(factors: &mut [Factor]) -> Chance {
    factors.sort_unstable_by_key(|&factor| match factor {
        Factor::True(probability) => (true, probability.to_bits()),
        Factor::False(probability) => (false, probability.to_bits()),
    });
    Fraction::product(factors, PRINTED_BITS).float().into()
}

/// Whether the exact product is at least `bound`.
pub fn is_at_least(factors: &mut [Factor], bound: f64) -> bool {
    // Rounding keeps the order, so only equal floats need every digit.
    let rounded = f64::from(chance(factors));
    if rounded != bound {
        return rounded > bound;
    }
    let (product, bound) = (Fraction::product(factors, u64::MAX), Factor::True(bound).exact());
    let scaled = |one: &Fraction, other: &Fraction| {
        &one.digits * power(other.places.saturating_sub(one.places) as u32)
    };
    scaled(&product, &bound) >= scaled(&bound, &product)
}
