//! The sample standard deviation of values that come and go.
//!
//! The sum and the sum of squares are exact big integers. So the result does not depend on the order of the values,
//! a value can be taken out again, and a large mean causes no loss of precision.

use num_bigint::BigInt;

use crate::model::Number;

#[derive(Default)]
pub struct Spread {
    count: i64,
    infinities: i64,
    /// `sum` is in units of `2^exponent`, and `squares` in units of `2^(2 * exponent)`.
    sum: BigInt,
    squares: BigInt,
    exponent: i64,
}

impl Spread {
    /// The spread of one number. Unlike `of`, this keeps every digit of a whole number that a float cannot hold.
    pub fn of_number(number: Number) -> Spread {
        if number.remainder != 0
            && let Some(sum) = number.as_whole().map(BigInt::from)
        {
            return Spread { count: 1, squares: &sum * &sum, sum, ..Spread::default() };
        }
        Spread::of(number.nearest)
    }

    pub fn of(value: f64) -> Spread {
        let bits = value.to_bits();
        let (field, fraction) = ((bits >> 52 & 0x7ff) as i64, (bits & ((1 << 52) - 1)) as i64);
        if value == 0.0 || !value.is_finite() {
            return Spread { count: 1, infinities: (value != 0.0).into(), ..Spread::default() };
        }
        let whole = (fraction | i64::from(field > 0) << 52) * value.signum() as i64;
        let (sum, squares) = (whole.into(), i128::from(whole).pow(2).into());
        Spread { count: 1, infinities: 0, sum, squares, exponent: field.max(1) - 1075 }
    }

    /// Adds the values of `other` if `times` is 1, and takes them out again if `times` is -1.
    pub fn add(&mut self, mut other: Spread, times: i64) {
        let exponent = self.exponent.min(other.exponent);
        for spread in [&mut *self, &mut other] {
            let shift = std::mem::replace(&mut spread.exponent, exponent) - exponent;
            spread.sum <<= shift;
            spread.squares <<= 2 * shift;
        }
        self.count += times * other.count;
        self.infinities += times * other.infinities;
        self.sum += other.sum * times;
        self.squares += other.squares * times;
    }

    /// The sample standard deviation. NaN if there are fewer than two values, or if a value is infinite.
    pub fn deviation(&self) -> f64 {
        let scaled = &self.squares * self.count - &self.sum * &self.sum;
        let half = (scaled.bits() as i64 - 120).div_euclid(2);
        let leading = if half > 0 { scaled >> (2 * half) } else { scaled << (-2 * half) };
        let pairs = self.count as f64 * (self.count - 1) as f64;
        let root = (u128::try_from(leading).unwrap_or_default() as f64 / pairs).sqrt();
        // The power of two is applied in two steps, because on its own it may not fit a float.
        let power = (self.exponent + half) as i32;
        if self.infinities > 0 {
            f64::NAN
        } else {
            root * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
        }
    }

    /// Appends the state as five whole numbers in text. Checkpoints store this format.
    pub fn write(&self, out: &mut Vec<u8>) {
        let Spread { count, infinities, exponent, sum, squares } = self;
        out.extend(format!("{count} {infinities} {exponent} {sum} {squares}").bytes());
    }

    pub fn read(text: &[u8]) -> Option<Spread> {
        let words = Vec::from_iter(str::from_utf8(text).ok()?.split(' '));
        let [count, infinities, exponent, sum, squares] = words[..] else { return None };
        Some(Spread {
            count: count.parse().ok()?,
            infinities: infinities.parse().ok()?,
            exponent: exponent.parse().ok()?,
            sum: sum.parse().ok()?,
            squares: squares.parse().ok()?,
        })
    }
}
