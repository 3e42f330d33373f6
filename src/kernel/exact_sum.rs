//! The exact sum of floats.
//!
//! Nothing is rounded until the sum is read. So the result does not depend on the order of the terms, and
//! subtracting a term exactly undoes adding it. For example, adding 1e20 and 1 and then subtracting 1e20 gives 1,
//! where plain `f64` arithmetic gives 0.

use smallvec::SmallVec;

/// The smallest positive float is `2^-BIAS`. The sum is kept as a whole multiple of that float.
const BIAS: i32 = 1074;

/// A fixed-point number that grows as wide as its terms require.
#[derive(Clone, Default)]
pub struct ExactSum {
    /// Digits in base 2^32, least significant first, starting at digit position `lowest`. Carries are deferred, so
    /// a digit may be negative or exceed the base. `uncarried` counts the additions since the last carry.
    digits: SmallVec<[i64; 6]>,
    lowest: usize,
    uncarried: u32,
    /// The numbers of positive and of negative infinities.
    infinities: [i64; 2],
}

impl ExactSum {
    /// Adds `term` if `times` is 1, and subtracts it again if `times` is -1. The term must not be NaN.
    #[inline]
    pub fn add(&mut self, term: f64, times: i64) {
        let (bits, is_negative) = (term.to_bits(), term.is_sign_negative());
        let (exponent, fraction) = (bits >> 52 & 0x7ff, bits & ((1 << 52) - 1));
        if term.is_infinite() || term == 0.0 {
            self.infinities[usize::from(is_negative)] += if term == 0.0 { 0 } else { times };
            return;
        }
        let (mantissa, shift) =
            if exponent == 0 { (fraction, 0) } else { (fraction | 1 << 52, exponent as usize - 1) };
        let (position, wide) = (shift / 32, u128::from(mantissa) << (shift % 32));
        if position < self.lowest || position + 3 > self.lowest + self.digits.len() {
            self.widen(position);
        }
        let sign = if is_negative { -times } else { times };
        for (index, digit) in self.digits[position - self.lowest..][..3].iter_mut().enumerate() {
            *digit += sign * i64::from((wide >> (32 * index)) as u32);
        }
        self.uncarried += 1;
        if self.uncarried == 1 << 30 {
            self.carry();
        }
    }

    /// Reads the memory that [`Self::add`] will use, to bring it into the cache. The value returned has no meaning.
    #[inline]
    pub fn touch(&self) -> i64 {
        self.lowest as i64 ^ self.digits.first().unwrap_or(&0) ^ self.digits.last().unwrap_or(&0)
    }

    #[cold]
    fn widen(&mut self, position: usize) {
        let lowest = if self.digits.is_empty() { position } else { self.lowest.min(position) };
        let below = if self.digits.is_empty() { 0 } else { self.lowest - lowest };
        self.digits.insert_many(0, std::iter::repeat_n(0, below));
        self.digits.resize(self.digits.len().max(position + 3 - lowest), 0);
        self.lowest = lowest;
    }

    /// Leaves every digit below 2^32, and all but the last at or above 0.
    fn carry(&mut self) {
        let mut carry = 0;
        for digit in &mut self.digits {
            (*digit, carry) = ((*digit + carry) & 0xffff_ffff, (*digit + carry) >> 32);
        }
        if carry != 0 {
            self.digits.push(carry);
        }
        self.uncarried = 0;
    }

    /// The nearest float; NaN if there are infinities of both signs.
    pub fn rounded(&self) -> f64 {
        self.shifted(0)
    }

    /// The rounded sum divided by `count`. This works even if the sum itself is too large for a float.
    pub fn mean(&self, count: f64) -> f64 {
        match self.rounded() {
            sum if sum.is_infinite() => self.shifted(-64) / count * 2f64.powi(64),
            sum => sum / count,
        }
    }

    /// The float nearest to the sum times 2 to the `shift`.
    fn shifted(&self, shift: i32) -> f64 {
        let infinite = |side: usize, value| if self.infinities[side] > 0 { value } else { 0.0 };
        let infinite = infinite(0, f64::INFINITY) + infinite(1, f64::NEG_INFINITY);
        if infinite != 0.0 {
            return infinite;
        }
        let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
        // Most sums fit 128 bits, and so are rounded by one conversion.
        let whole = self.digits.iter().rev().try_fold(0, |all: i128, &digit| {
            (all.unsigned_abs() < 1 << 94).then(|| (all << 32) + i128::from(digit))
        });
        if let (Some(whole), exponent @ -1000..800) =
            (whole, 32 * self.lowest as i32 - BIAS + shift)
        {
            return whole as f64 * power(exponent);
        }
        let mut sum = self.clone();
        sum.carry();
        let is_negative = sum.digits.last().is_some_and(|&last| last < 0);
        if is_negative {
            sum.digits.iter_mut().for_each(|digit| *digit = -*digit);
            sum.carry();
        }
        let Some(top) = sum.digits.iter().rposition(|&digit| digit != 0) else { return 0.0 };
        // Three digits hold more than a float, so the rest only has to break a tie.
        let (rest, leading) = sum.digits[..=top].split_at(top.saturating_sub(2));
        let leading = leading.iter().rev().fold(0, |all: u128, &digit| all << 32 | digit as u128);
        let magnitude = (leading | u128::from(rest.iter().any(|&digit| digit != 0))) as f64;
        let exponent = 32 * (sum.lowest + rest.len()) as i32 - BIAS + shift;
        let magnitude = magnitude * power(exponent / 2) * power(exponent - exponent / 2);
        if is_negative { -magnitude } else { magnitude }
    }

    /// A few floats that have the same exact sum.
    pub fn terms(&self) -> impl Iterator<Item = f64> {
        let infinities = [f64::INFINITY, f64::NEG_INFINITY].into_iter().zip(self.infinities);
        let mut rest = ExactSum { infinities: [0; 2], ..self.clone() };
        let finite = std::iter::from_fn(move || {
            let term =
                Some(rest.rounded().clamp(f64::MIN, f64::MAX)).filter(|&term| term != 0.0)?;
            rest.add(term, -1);
            Some(term)
        });
        infinities.filter(|&(_, count)| count > 0).map(|(term, _)| term).chain(finite)
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigInt;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// A finite float, as a multiple of the least.
    fn exact(term: f64) -> BigInt {
        let (exponent, fraction) = (term.to_bits() >> 52 & 0x7ff, term.to_bits() & ((1 << 52) - 1));
        let magnitude =
            BigInt::from(fraction | u64::from(exponent > 0) << 52) << exponent.saturating_sub(1);
        if term < 0.0 { -magnitude } else { magnitude }
    }

    #[test]
    fn the_sum_is_the_nearest_float_whatever_has_come_and_gone() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..2000 {
            let (base, spread) = (random.random_range(0..1700u64), random.random_range(1..300));
            let mut term = |_| {
                f64::from_bits(
                    random.random::<u64>() & !(0x7ff << 52) & !0 << random.random_range(0..52)
                        | (base + random.random_range(0..spread)) << 52,
                )
            };
            let (terms, mut sum): (Vec<f64>, _) =
                ((0..12).map(&mut term).collect(), ExactSum::default());
            terms.iter().for_each(|&term| sum.add(term, 1));
            terms[..8].iter().for_each(|&term| sum.add(term, -1));
            let (total, found): (BigInt, _) =
                (terms[8..].iter().copied().map(exact).sum(), sum.rounded());
            let error = |float| (exact(float) - &total).into_parts().1;
            for other in [found.next_up(), found.next_down()] {
                assert!(
                    error(found) < error(other)
                        || error(found) == error(other) && found.to_bits() % 2 == 0,
                    "{terms:?}"
                );
            }
            assert_eq!(sum.terms().map(exact).sum::<BigInt>(), total);
        }
    }
}
