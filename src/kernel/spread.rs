//! The standard deviation, from exact sums. So it depends on no order, and loses nothing to a large mean.

use num_bigint::BigInt;

use crate::model::Number;

#[derive(Default)]
pub struct Spread {
    count: i64,
    infinities: i64,
    /// In units of 2 to the `exponent`, and of the square of that.
    sum: BigInt,
    squares: BigInt,
    exponent: i64,
}

impl Spread {
    /// Of a number that may be a whole one beyond the precision of a float.
    pub fn of_number(number: Number) -> Spread {
        match number.as_whole().filter(|_| number.remainder != 0).map(BigInt::from) {
            Some(sum) => Spread { count: 1, squares: &sum * &sum, sum, ..Spread::default() },
            None => Spread::of(number.nearest),
        }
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

    /// Takes in `other` if `times` is 1, and takes it out again if -1.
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

    /// That of a sample; NaN for one value, or with an infinite one.
    pub fn deviation(&self) -> f64 {
        let scaled = &self.squares * self.count - &self.sum * &self.sum;
        let half = (scaled.bits() as i64 - 120).div_euclid(2);
        let leading = if half > 0 { scaled >> (2 * half) } else { scaled << (-2 * half) };
        let pairs = self.count as f64 * (self.count - 1) as f64;
        let root = (u128::try_from(leading).unwrap_or_default() as f64 / pairs).sqrt();
        // In two steps, since the power alone may be beyond a float.
        let power = (self.exponent + half) as i32;
        if self.infinities > 0 {
            f64::NAN
        } else {
            root * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
        }
    }

    /// Five whole numbers, as checkpoints store them.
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
