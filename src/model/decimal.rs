//! Decimal arithmetic for `step`, `around` and `between`, where 0.1 must be exactly a tenth.
//!
//! In floats, 0.3 / 0.1 is just below 3, so 0.3 would fall into the wrong step. Here it is exactly 3. Parsing keeps
//! 31 significant digits and drops the rest. There is no infinity and no NaN.

use super::score::{Number, Score};

/// The significant digits that are kept.
const DIGITS: u32 = 31;

/// Keeps exponents, and sums of them, far from overflow.
const MAX_EXPONENT: i32 = 2000;

/// Floats hold every whole number below this.
pub const EXACT_WHOLE: f64 = (1u64 << 53) as f64;
/// The powers of ten that floats hold exactly.
pub const POWERS: [f64; 23] = {
    let (mut powers, mut exponent) = ([1.0; 23], 1);
    while exponent < powers.len() {
        powers[exponent] = 10.0 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// `mantissa` times ten to the `exponent`.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    mantissa: i128,
    exponent: i32,
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Decimal) -> bool {
        self.minus(*other).mantissa == 0
    }
}

fn power(exponent: i32) -> Option<i128> {
    10i128.checked_pow(exponent.try_into().ok()?)
}

impl Decimal {
    #[inline]
    pub const fn new(mantissa: i128, exponent: i32) -> Decimal {
        Decimal { mantissa, exponent }
    }

    /// The mantissa and the exponent.
    pub fn parts(self) -> (i128, i32) {
        (self.mantissa, self.exponent)
    }

    pub fn negated(self) -> Decimal {
        Decimal { mantissa: -self.mantissa, ..self }
    }

    /// A percentage as a share: 0.333 for 33.3.
    pub fn hundredth(self) -> Decimal {
        Decimal { exponent: self.exponent - 2, ..self }
    }

    /// The product, unless it has too many digits.
    pub fn times(self, other: Decimal) -> Option<Decimal> {
        let mantissa = self.mantissa.checked_mul(other.mantissa)?;
        let mut product = Decimal::new(mantissa, self.exponent + other.exponent);
        while product.exponent < 0 && product.mantissa % 1000 == 0 {
            product = Decimal::new(product.mantissa / 1000, product.exponent + 3);
        }
        Some(product).filter(|product| product.mantissa.abs() < 10i128.pow(DIGITS))
    }

    /// The nearest number; whole ones of 64 bits are exact.
    #[inline]
    pub fn to_number(self) -> Number {
        let nearest = self.to_f64();
        if nearest.abs() < EXACT_WHOLE {
            nearest.into()
        } else {
            self.whole().map_or(nearest.into(), Number::whole)
        }
    }

    /// The shortest decimal that reads back as the number. `None` if the number is infinite or NaN.
    pub fn from_number(Number { nearest, remainder }: Number) -> Option<Decimal> {
        // This first case is only a shortcut: converting a float to `i128` is slow.
        if f64::from(nearest as i32) == nearest {
            return Some(Decimal::new(i128::from(nearest as i32) + i128::from(remainder), 0));
        }
        if nearest.fract() == 0.0 && nearest.abs() < 1e30 {
            return Some(Decimal::new(nearest as i128 + i128::from(remainder), 0));
        }
        Decimal::parse(format!("{nearest:e}").as_bytes())
    }

    /// Reads `-12.5` or `1e-3`.
    pub fn parse(text: &[u8]) -> Option<Decimal> {
        Decimal::parse_with(text, b'.')
    }

    /// As `parse`, with `mark` as the decimal mark.
    pub fn parse_with(text: &[u8], mark: u8) -> Option<Decimal> {
        let (negative, text) = match text {
            [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
            _ => (false, text),
        };
        let (mut mantissa, mut exponent) = (0i128, 0i64);
        let (mut any_digit, mut in_fraction) = (false, false);
        for (position, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' if mantissa < const { 10i128.pow(DIGITS - 1) } => {
                    mantissa = mantissa * 10 + i128::from(byte - b'0');
                    exponent -= i64::from(in_fraction);
                    any_digit = true;
                }
                b'0'..=b'9' => exponent += i64::from(!in_fraction),
                b'e' | b'E' => {
                    exponent +=
                        i64::from(str::from_utf8(&text[position + 1..]).ok()?.parse::<i32>().ok()?);
                    break;
                }
                _ if byte == mark && !in_fraction => in_fraction = true,
                _ => return None,
            }
        }
        let exponent = exponent.clamp((-MAX_EXPONENT).into(), MAX_EXPONENT.into()) as i32;
        let exponent = if mantissa == 0 { 0 } else { exponent };
        any_digit.then_some(Decimal::new(if negative { -mantissa } else { mantissa }, exponent))
    }

    pub fn is_negative(self) -> bool {
        self.mantissa < 0
    }

    /// Whether it can serve as a `step`.
    pub fn is_step(self) -> bool {
        (1..10i128.pow(18)).contains(&self.mantissa) && self.to_f64().is_normal()
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        // Both operands are exact, so the one operation rounds correctly.
        if self.mantissa.unsigned_abs() < 1 << 53
            && let Some(&power) = POWERS.get(self.exponent.unsigned_abs() as usize)
        {
            let whole = self.mantissa as i64 as f64;
            return if self.exponent < 0 { whole / power } else { whole * power };
        }
        format!("{}e{}", self.mantissa, self.exponent).parse().unwrap_or(f64::NAN)
    }

    /// The value, if it is a whole number that 64 bits can hold.
    pub fn whole(self) -> Option<i128> {
        let floor = self.floor_times(0)?;
        let exact = self.exponent >= 0
            || power(-self.exponent).is_some_and(|unit| self.mantissa % unit == 0);
        (exact && (i64::MIN.into()..=u64::MAX.into()).contains(&floor)).then_some(floor)
    }

    /// The floor of the value times ten to the `shift`, unless it overflows.
    pub fn floor_times(self, shift: i32) -> Option<i128> {
        self.floor_div(Decimal { mantissa: 1, exponent: -shift })
    }

    /// The floor of the value divided by a positive `step`, unless it overflows.
    pub fn floor_div(self, step: Decimal) -> Option<i128> {
        let shift = self.exponent - step.exponent;
        if self.mantissa == 0 {
            Some(0)
        } else if shift >= 0 {
            Some(self.mantissa.checked_mul(power(shift)?)?.div_euclid(step.mantissa))
        } else {
            let divisor = power(-shift).and_then(|unit| step.mantissa.checked_mul(unit));
            Some(divisor.map_or(-i128::from(self.is_negative()), |divisor| {
                self.mantissa.div_euclid(divisor)
            }))
        }
    }

    #[inline]
    pub fn minus(self, other: Decimal) -> Decimal {
        let (exponent, is_small) =
            (self.exponent.min(other.exponent), |own: Decimal| i64::try_from(own.mantissa).is_ok());
        if is_small(self) && is_small(other) && self.exponent.abs_diff(other.exponent) < 18 {
            let scaled = |own: Decimal| {
                own.mantissa * i128::from(10i64.pow(own.exponent.abs_diff(exponent)))
            };
            return Decimal { mantissa: scaled(self) - scaled(other), exponent };
        }
        self.minus_in_finest_unit(other)
    }

    fn minus_in_finest_unit(self, other: Decimal) -> Decimal {
        // The finest common unit in which both still fit.
        let finest =
            |value: Decimal| value.magnitude().map_or(i32::MIN, |magnitude| magnitude - 36);
        let exponent = self.exponent.min(other.exponent).max(finest(self)).max(finest(other));
        let scaled = |value: Decimal| value.floor_times(-exponent).unwrap_or_default();
        Decimal { mantissa: scaled(self) - scaled(other), exponent }
    }

    /// The score of the distance from the value to `low..=high`. The score orders distances exactly, but is not the
    /// distance itself: `from_distance` converts it back.
    pub fn distance(self, low: Decimal, high: Decimal) -> Score {
        let below = low.minus(self);
        let gap = if below.is_negative() { self.minus(high) } else { below };
        // A gap of up to twelve digits gives the same score without a division.
        if let Ok(short @ 1..1_000_000_000_000) = u64::try_from(gap.mantissa) {
            let (magnitude, digits) =
                (gap.exponent + short.ilog10() as i32, short * 10u64.pow(11 - short.ilog10()));
            return Score::from_halves(f64::from(magnitude) * 1e12 + digits as f64, 0);
        }
        if gap.is_negative() {
            return Score::lowest(f64::NEG_INFINITY);
        }
        let Some(magnitude) = gap.magnitude() else {
            return Score::lowest(f64::NEG_INFINITY);
        };
        // The magnitude and twelve digits fit a float exactly; the other nineteen follow.
        let digits = gap.floor_times(DIGITS as i32 - 1 - magnitude).unwrap_or_default();
        let fine = 10i128.pow(19);
        let coarse = f64::from(magnitude) * 1e12 + (digits / fine) as f64;
        Score::from_halves(coarse, (digits % fine) as u64)
    }

    /// The [`distance`](Self::distance) that has this score.
    pub fn from_distance(score: Score) -> f64 {
        let (coarse, magnitude) = (score.coarse(), (score.coarse() / 1e12).floor());
        if coarse.is_infinite() {
            return coarse.max(0.0);
        }
        let digits =
            (coarse - magnitude * 1e12) as i128 * 10i128.pow(19) + i128::from(score.fine());
        Decimal::new(digits, magnitude as i32 + 1 - DIGITS as i32).to_f64()
    }

    /// The power of ten of the leading digit.
    fn magnitude(self) -> Option<i32> {
        self.mantissa.unsigned_abs().checked_ilog10().map(|log| log as i32 + self.exponent)
    }
}

/// Parses a text of one to nine digits, without a sign.
#[inline(always)]
pub fn small_whole(text: &[u8]) -> Option<i32> {
    let digit = |byte: u8| i32::from(byte.wrapping_sub(b'0'));
    if let (1..=2, Some(&first), Some(&last)) = (text.len(), text.first(), text.last()) {
        // Without a branch on the length, which varies from row to row.
        return (digit(first).max(digit(last)) <= 9)
            .then_some(digit(last) + 10 * digit(first) * (text.len() as i32 - 1));
    }
    let append = |value, &byte: &u8| (digit(byte) <= 9).then(|| 10 * value + digit(byte));
    if (1..=9).contains(&text.len()) { text.iter().try_fold(0, append) } else { None }
}
