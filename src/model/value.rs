//! One typed value.

use std::borrow::Cow;
use std::io::Write;

use bumpalo::Bump;

use super::clock::{Tick, format_time};
use super::decimal::Decimal;
use super::key::key_parts;
use super::score::{Number, Score};

/// The type as which a field is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A number, or a time or boolean, which rank as numbers do.
    Number,
    /// As `Number`, but with the decimal digits that were written, instead of the nearest float.
    Decimal,
    /// A time, which may be an epoch number.
    Time,
    /// A text or a list, which is missing if it is empty or a `--null`.
    Text,
    /// As `Text`, but words such as `NA` and `null` are missing too, as they are for `is missing`.
    Presence,
    /// As `Text`, but no word stands for a missing value.
    Verbatim,
}

impl Type {
    pub fn is_text(self) -> bool {
        matches!(self, Type::Text | Type::Presence | Type::Verbatim)
    }
}

/// A cell of a [`Column`](super::Column).
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Missing,
    Boolean(bool),
    Number(Number),
    Decimal(Decimal),
    Time(Tick),
    /// A text, or a list of [`elements`].
    Text(&'a [u8]),
}

impl<'a> Value<'a> {
    /// The number that it ranks as. True is 1, and a time is its seconds since 1970.
    #[inline]
    pub fn number(self) -> Option<Number> {
        match self {
            Value::Missing | Value::Text(_) => None,
            Value::Boolean(truth) => Some(u8::from(truth).into()),
            Value::Number(number) => Some(number),
            Value::Decimal(exact) => Some(exact.to_number()),
            Value::Time(tick) => Some(Number {
                nearest: tick.div_euclid(1_000_000_000) as f64,
                remainder: tick.rem_euclid(1_000_000_000) as i64,
            }),
        }
    }

    /// The value itself, or `Missing` if it is a text. The result borrows nothing.
    pub fn without_text(self) -> Value<'static> {
        match self {
            Value::Missing | Value::Text(_) => Value::Missing,
            Value::Boolean(truth) => Value::Boolean(truth),
            Value::Number(number) => Value::Number(number),
            Value::Decimal(exact) => Value::Decimal(exact),
            Value::Time(tick) => Value::Time(tick),
        }
    }

    /// The value's number as a float. A time keeps its fraction of a second.
    #[inline]
    pub fn float(self) -> Option<f64> {
        if let Value::Time(tick) = self {
            Some(tick as f64 / 1e9)
        } else {
            Some(self.number()?.nearest)
        }
    }

    /// The value's number as an exact decimal. `None` if it is infinite or not a number.
    pub fn decimal(self) -> Option<Decimal> {
        if let Value::Decimal(exact) = self {
            Some(exact)
        } else {
            Decimal::from_number(self.number()?)
        }
    }

    /// The score of its distance from an interval.
    pub fn distance(self, &[low, high]: &[Decimal; 2]) -> Score {
        match self {
            Value::Missing => Score::MISSING,
            _ => self
                .decimal()
                .map_or(Score::lowest(f64::INFINITY), |value| value.distance(low, high)),
        }
    }

    /// Appends a text that reads back as the same value. A missing value has none.
    pub fn write(self, out: &mut Vec<u8>) {
        let whole = self.number().and_then(Number::as_whole);
        let _ = match (self, whole, self.float()) {
            (Value::Text(text), ..) => out.write_all(text),
            (Value::Boolean(truth), ..) => write!(out, "{truth}"),
            (Value::Time(tick), ..) => write!(out, "{}", format_time(tick)),
            (_, Some(whole), _) => serde_json::to_writer(out, &whole).map_err(Into::into),
            (.., Some(float)) if (1e-7..1e19).contains(&float.abs()) => write!(out, "{float}"),
            (.., Some(float)) => write!(out, "{float:e}"),
            (.., None) => Ok(()),
        };
    }

    /// Rounds a number as a result does: to a whole number of 64 bits if it is one, and otherwise to a float. NaN
    /// becomes missing.
    #[inline]
    pub fn rounded(self) -> Value<'a> {
        let (Value::Number(_) | Value::Decimal(_), Some(number)) = (self, self.number()) else {
            return self;
        };
        match number {
            _ if number.nearest.is_nan() => Value::Missing,
            // Adding zero turns -0 into 0.
            Number { nearest, remainder: 0 } => Value::Number((nearest + 0.0).into()),
            _ => Value::Number(number.as_whole().map_or(number.nearest.into(), Number::whole)),
        }
    }

    /// The value for people: a text as [`display`] gives it, and any other value as it is written.
    pub fn shown(self) -> Cow<'a, str> {
        if let Value::Text(text) = self {
            return display(text);
        }
        let mut text = Vec::new();
        self.write(&mut text);
        String::from_utf8(text).unwrap_or_default().into()
    }

    /// The text itself, or any other value written into `arena`. For a query that reads a number as a text.
    pub fn text_in(self, arena: &'a Bump) -> &'a [u8] {
        match self {
            Value::Missing | Value::Text(_) => self.text(),
            _ => arena.alloc_slice_copy(self.shown().as_bytes()),
        }
    }

    /// Its text; empty if it is none.
    #[inline]
    pub fn text(self) -> &'a [u8] {
        if let Value::Text(text) = self { text } else { &[] }
    }
}

/// Stands before each element in the text of a list. It is never part of UTF-8.
pub const LIST_MARK: u8 = 0xff;

/// The elements of a list, or a single value.
pub fn elements(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == LIST_MARK).skip(usize::from(text.first() == Some(&LIST_MARK)))
}

/// The text of a cell for people, with a list's elements between commas.
pub fn display(text: &[u8]) -> Cow<'_, str> {
    if let Some(parts) = key_parts(text) {
        return parts.map(|part| display(&part).into_owned()).collect::<Vec<_>>().join(", ").into();
    }
    if text.first() != Some(&LIST_MARK) {
        return lossy(text.trim_ascii());
    }
    elements(text).map(String::from_utf8_lossy).collect::<Vec<_>>().join(", ").into()
}

/// As `String::from_utf8_lossy`, but much faster for valid UTF-8.
pub fn lossy(text: &[u8]) -> Cow<'_, str> {
    str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::from)
}
