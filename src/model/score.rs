//! Exact, totally ordered scores, and dominance between vectors of them.

use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

const SIGN: u64 = 1 << 63;

/// How good a value is under one preference. Lower scores are better.
///
/// Integers and floats compare exactly with one another, -0 equals 0, and NaN is worse than
/// everything else in either direction.
///
/// ```
/// use skystream::Score;
///
/// assert!(Score::lowest(1.5) < Score::lowest(2));
/// assert!(Score::highest(9_007_199_254_740_993_i64) < Score::highest(9_007_199_254_740_992.0));
/// assert!(Score::highest(f64::NEG_INFINITY) < Score::highest(f64::NAN));
/// ```
// The high half is the nearest `f64`, ordered as an integer. The low half is what that rounding
// lost, biased so that it orders too.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    bytemuck::Pod,
    bytemuck::Zeroable,
)]
#[repr(transparent)]
pub struct Score(u128);

/// A number that can be scored: made with `into` from any primitive integer or float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub(crate) nearest: f64,
    pub(crate) remainder: i64,
}

impl Score {
    /// The score of a missing value, which is worse than every other score.
    pub const MISSING: Score = Score(u128::MAX);

    /// Scores a value where lower is better.
    #[inline]
    pub fn lowest(value: impl Into<Number>) -> Score {
        let Number { nearest, remainder } = value.into();
        if nearest.is_nan() {
            return Score::MISSING;
        }
        Score::from_halves(nearest, remainder as u64 ^ SIGN)
    }

    /// Scores a value where higher is better.
    #[inline]
    pub fn highest(value: impl Into<Number>) -> Score {
        let Number { nearest, remainder } = value.into();
        Score::lowest(Number { nearest: -nearest, remainder: -remainder })
    }

    /// Orders by `coarse`, then by `fine`.
    #[inline]
    pub(crate) fn from_halves(coarse: f64, fine: u64) -> Score {
        // Adding zero turns -0 into 0.
        let bits = (coarse + 0.0).to_bits();
        let ordered = bits ^ ((bits as i64 >> 63) as u64 | SIGN);
        Score(u128::from(ordered) << 64 | u128::from(fine))
    }

    /// A float that never decreases as the score grows.
    #[inline]
    pub(crate) fn coarse(self) -> f64 {
        let ordered = (self.0 >> 64) as u64;
        let value = f64::from_bits(ordered ^ ((!ordered as i64 >> 63) as u64 | SIGN));
        if value.is_nan() { f64::INFINITY } else { value }
    }

    /// The high half. If it is lower than another score's, so is the score.
    #[inline]
    pub(crate) fn high(self) -> u64 {
        (self.0 >> 64) as u64
    }

    /// Whether the score can be rebuilt from its high half alone. That is true for the score of any float.
    #[inline]
    pub(crate) fn is_narrow(self) -> bool {
        self == Score::from_high(self.high())
    }

    #[inline]
    fn from_high(high: u64) -> Score {
        Score(u128::from(high) << 64 | u128::from(if high == u64::MAX { high } else { SIGN }))
    }

    /// The inverse of [`Score::lowest`].
    pub(crate) fn number(self) -> Number {
        Number { nearest: self.coarse(), remainder: (self.fine() ^ SIGN) as i64 }
    }

    /// The low half.
    pub(crate) fn fine(self) -> u64 {
        self.0 as u64
    }

    /// The leading bits. If they are lower than another score's, so is the score.
    #[inline]
    pub(crate) fn prefix(self) -> i32 {
        (self.0 >> 96) as i32 ^ i32::MIN
    }
}

impl Number {
    /// The number as one float. For a time, this includes the nanoseconds in `remainder`.
    pub(crate) fn float(self) -> f64 {
        self.minus(0.into())
    }

    /// The difference as a float, including the remainders. A time's remainder is in nanoseconds.
    pub(crate) fn minus(self, other: Number) -> f64 {
        let rest = |own: Number| own.remainder as f64 * if own.is_time() { 1e-9 } else { 1.0 };
        (self.nearest - other.nearest) + (rest(self) - rest(other))
    }

    pub(crate) fn is_time(self) -> bool {
        self.remainder != 0 && self.nearest.abs() < 1e15
    }

    /// The value, if it is a whole number that 64 bits can hold.
    #[inline]
    pub(crate) fn as_whole(self) -> Option<i128> {
        let is_whole = self.nearest.abs() < 2e19 && self.nearest.fract() == 0.0;
        let whole = is_whole.then(|| self.nearest as i128 + i128::from(self.remainder))?;
        (i64::MIN.into()..=u64::MAX.into()).contains(&whole).then_some(whole)
    }

    /// Exact for magnitudes below 2^116, which covers every 64-bit integer.
    #[inline]
    pub(crate) fn whole(value: i128) -> Number {
        if let Ok(small) = i32::try_from(value) {
            return small.into();
        }
        let nearest = value as f64;
        let remainder = value.saturating_sub(nearest as i128);
        let most = i128::from(i64::MAX);
        Number { nearest, remainder: remainder.clamp(-most, most) as i64 }
    }
}

impl From<f64> for Number {
    #[inline]
    fn from(nearest: f64) -> Number {
        Number { nearest, remainder: 0 }
    }
}

macro_rules! numbers {
    ($convert:path: $($primitive:ty),*) => {$(
        impl From<$primitive> for Number {
            #[inline]
            fn from(value: $primitive) -> Number {
                $convert(value as _)
            }
        }
    )*};
}
numbers!(Number::whole: i64, u64, isize, usize);
numbers!(From::<f64>::from: f32, i8, i16, i32, u8, u16, u32);

/// The scores of one row, borrowed from where they are stored.
#[derive(Clone, Copy)]
pub enum Vector<'a> {
    /// The high half of each score, where all scores are narrow.
    Narrow(&'a [u64]),
    /// Whole scores.
    Exact(&'a [Score]),
}

/// A copy of the scores of one row.
pub type ScoreList = SmallVec<[Score; 8]>;

/// A list of `width` scores. `score` gives the score at each position.
#[inline(always)]
pub fn score_list(width: usize, score: impl Fn(usize) -> Score) -> ScoreList {
    let mut list = match width {
        ..=8 => ScoreList::from_buf_and_len([Score::MISSING; 8], width),
        _ => ScoreList::from_elem(Score::MISSING, width),
    };
    list.iter_mut().enumerate().for_each(|(position, own)| *own = score(position));
    list
}

impl Vector<'_> {
    /// The number of scores.
    #[inline(always)]
    pub fn width(self) -> usize {
        match self {
            Vector::Narrow(highs) => highs.len(),
            Vector::Exact(scores) => scores.len(),
        }
    }

    /// The score at a position.
    #[inline(always)]
    pub fn get(self, position: usize) -> Score {
        match self {
            Vector::Narrow(highs) => Score::from_high(highs[position]),
            Vector::Exact(scores) => scores[position],
        }
    }

    /// A copy of all scores.
    #[inline]
    pub fn to_list(self) -> ScoreList {
        score_list(self.width(), |position| self.get(position))
    }

    /// Compares score by score, as words in a dictionary are compared.
    #[inline]
    pub fn order(self, other: Vector) -> Ordering {
        match (self, other) {
            (Vector::Narrow(a), Vector::Narrow(b)) => a.cmp(b),
            (Vector::Exact(a), Vector::Exact(b)) => a.cmp(b),
            _ => self.to_list().cmp(&other.to_list()),
        }
    }
}

/// How a vector's scores form dimensions. A dimension of several scores compares
/// lexicographically, which is how `then` reduces to plain dominance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    dimensions: Vec<Range<usize>>,
    width: usize,
}

impl Shape {
    /// Dimensions of the given lengths, one after another.
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Shape {
        let mut width = 0;
        let span = |length| {
            width += length;
            width - length..width
        };
        let dimensions = lengths.into_iter().map(span).collect();
        Shape { dimensions, width }
    }

    /// One score in each dimension.
    pub fn plain(dimensions: usize) -> Shape {
        Shape::new(std::iter::repeat_n(1, dimensions))
    }

    /// The number of scores in a vector.
    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Where each dimension lies in a vector.
    #[inline]
    pub fn dimensions(&self) -> &[Range<usize>] {
        &self.dimensions
    }

    /// Whether every dimension is a single score.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.width == self.dimensions.len()
    }

    /// `Less` if `a` dominates `b`, `Greater` if `b` dominates `a`, `None` if each wins somewhere.
    #[inline]
    pub fn compare<T: Ord>(&self, a: &[T], b: &[T]) -> Option<Ordering> {
        let (mut a_wins, mut b_wins) = (false, false);
        if self.is_plain() {
            for (a, b) in a.iter().zip(b) {
                a_wins |= a < b;
                b_wins |= b < a;
            }
        } else {
            for span in &self.dimensions {
                let order = a[span.clone()].cmp(&b[span.clone()]);
                a_wins |= order.is_lt();
                b_wins |= order.is_gt();
            }
        }
        (!(a_wins && b_wins)).then(|| b_wins.cmp(&a_wins))
    }

    /// As `compare`, for vectors that may be narrow or exact.
    #[inline]
    pub fn compare_vectors(&self, a: Vector, b: Vector) -> Option<Ordering> {
        match (a, b) {
            (Vector::Narrow(a), Vector::Narrow(b)) => self.compare(a, b),
            (Vector::Exact(a), Vector::Exact(b)) => self.compare(a, b),
            _ => self.compare(&a.to_list(), &b.to_list()),
        }
    }

    /// Whether `a` is at least as good as `b` everywhere and better somewhere.
    #[inline]
    pub fn dominates(&self, a: &[Score], b: &[Score]) -> bool {
        self.compare(a, b) == Some(Ordering::Less)
    }
}
