//! A value that `--select` or `--sort` has computed for a row, and how it is output and sorted.

use std::cmp::Reverse;

use crate::model::{Datum, LIST_MARK, Score, Value, display, elements, key_parts, lossy};

/// How an output wants its values. The list `[1, 2]` and the size `2 kB` show the difference.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// For JSON, stored tables and programs: a list of two numbers, and the number 2000.
    Nested,
    /// For CSV: the text `1, 2`, and the number 2000.
    Flat,
    /// For Parquet, where a column has no lists: as `Flat`, but an infinity stays a number.
    Scalar,
    /// For people: the texts `1, 2` and `2 kB`. A long fraction is rounded to six digits.
    Shown,
}

impl Style {
    fn is_text(self) -> bool {
        matches!(self, Style::Flat | Style::Shown)
    }

    /// A number, a time or a boolean in this style.
    pub fn datum(self, value: Value) -> Datum<'static> {
        let (whole, float) = match value {
            Value::Boolean(truth) => return Datum::Boolean(truth),
            Value::Time(tick) => return Datum::Time(tick),
            _ => match value.number() {
                Some(number) => (number.as_whole(), number.nearest),
                None => return Datum::Missing,
            },
        };
        match whole {
            Some(whole) => Datum::Integer(whole),
            None if float.is_nan() || float.is_infinite() && self.is_text() => {
                Datum::Text(float.to_string().into())
            }
            // A whole number that fits neither `i64` nor `u64`, as it lies just below `i64::MIN`. Write it without a
            // point.
            None if float.fract() == 0.0 && float.abs() < 1e19 => {
                Datum::Decimal(float.to_string().into())
            }
            None if self == Style::Shown
                && float.abs() < 1e5
                && Datum::Float(float).text().len() > 12 =>
            {
                let rounded: f64 = format!("{float:.5e}").parse().unwrap_or(float);
                Style::Flat.datum(Value::Number(rounded.into()))
            }
            None => Datum::Float(float),
        }
    }
}

/// One item of `--select` or `--sort` in one row, before an output has chosen a [`Style`].
pub enum Selected {
    /// A number, a time, a boolean or a missing value. If the value had a unit, its original text is kept too.
    Value(Value<'static>, Option<String>),
    /// A size or duration with words that its number would lose, as in `512GB SSD`. It sorts by the number.
    Labelled(Value<'static>, String),
    /// A text, a list or an object.
    Text(Vec<u8>),
}

impl Selected {
    pub const MISSING: Selected = Selected::Value(Value::Missing, None);

    pub fn datum(self, style: Style) -> Datum<'static> {
        let is_plain = |text: &[u8]| !text.starts_with(b"{") && str::from_utf8(text).is_ok();
        match self {
            Selected::Value(_, Some(written)) if style == Style::Shown => {
                Datum::Text(written.into())
            }
            Selected::Value(value, _) => style.datum(value),
            Selected::Labelled(_, written) => Datum::Text(written.into()),
            Selected::Text(text) if style != Style::Nested || is_plain(&text) => {
                Datum::Text(display(&text).into_owned().into())
            }
            Selected::Text(text) => nested(&text),
        }
    }

    /// The value's sort key, for an ascending order, or with `highest` a descending one.
    pub fn sorted(self, highest: bool) -> Sorted {
        match self {
            Selected::Value(value, _) | Selected::Labelled(value, _) => {
                let score = if highest { Score::highest } else { Score::lowest };
                value.number().map(score).map_or(Sorted::Missing, Sorted::Number)
            }
            Selected::Text(text) if highest => Sorted::ReversedText(Reverse(text)),
            Selected::Text(text) => Sorted::Text(text),
        }
    }
}

/// Numbers come before texts, and missing values last, whichever way an order runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sorted {
    Number(Score),
    Text(Vec<u8>),
    ReversedText(Reverse<Vec<u8>>),
    Missing,
}

/// As [`spelled`], but an object stays an object.
fn nested(text: &[u8]) -> Datum<'static> {
    match serde_json::from_slice::<serde_json::Map<_, _>>(text) {
        Ok(object) => {
            Datum::Json(serde_json::Value::Object(object).to_string().into_bytes().into())
        }
        Err(_) if text.first() == Some(&LIST_MARK) => {
            Datum::List(elements(text).map(nested).collect())
        }
        Err(_) => spelled(text).into_owned(),
    }
}

/// A value that an entity has kept, for a result.
pub fn kept_datum(value: Value<'_>) -> Datum<'_> {
    if let Value::Text(text) = value { spelled(text) } else { Style::Nested.datum(value) }
}

/// The value that a text of the input spells, where the query does not say which type it has: an element of a list,
/// or an entity's id or `last(name)`. `007` stays a text, since JSON has no such number.
fn spelled(text: &[u8]) -> Datum<'_> {
    let is_number = || serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
    match (text, key_parts(text)) {
        (_, Some(parts)) => Datum::List(parts.map(|part| spelled(&part).into_owned()).collect()),
        ([LIST_MARK, ..], _) => Datum::List(elements(text).map(spelled).collect()),
        ([], _) => Datum::Missing,
        (b"inf", _) => Datum::Float(f64::INFINITY),
        (b"-inf", _) => Datum::Float(f64::NEG_INFINITY),
        (b"true" | b"false", _) => Datum::Boolean(text == b"true"),
        ([b'0'..=b'9' | b'-', ..], _) if is_number() => Datum::number(lossy(text)),
        _ => Datum::Text(lossy(text)),
    }
}
