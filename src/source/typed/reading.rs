//! Converts text from an untyped input into a typed cell, if no information is lost that way.
//!
//! `12.5` becomes a float and `2024-05-01` a date. `007` and `12 kB` stay text, because a number would lose the zeros
//! or the unit.

use jiff::civil::{Date, DateTime, date};

use super::cell::Cell;
use crate::model::{DAY, Datum, Decimal, Spelling, Type, Value, civil_time};

/// The most significant digits that a `Decimal` holds exactly.
const EXACT_DIGITS: usize = 31;

/// The cell for `datum`, whose text is `text`. A string never becomes a number, but it may become a time, because JSON
/// has no other way to write one.
pub fn typed<'a>(datum: &Datum, text: &'a str) -> Cell<'a> {
    match *datum {
        Datum::Missing => Cell::Missing,
        Datum::Boolean(truth) => Cell::Boolean(truth),
        Datum::Integer(whole) => Cell::Integer(whole),
        Datum::Float(float) => Cell::Float(float),
        Datum::Time(tick) if civil_time(tick).is_some() => Cell::Instant(tick),
        Datum::Decimal(_) => value(text, &Spelling::default()),
        _ => time(text).unwrap_or(Cell::Text(text)),
    }
}

/// The cell for an id or a key. It is a number only if it is an integer in its usual form: `7`, but not `07` or `7.0`.
pub fn label<'a>(text: &'a str, plain: &Spelling) -> Cell<'a> {
    match value(text, plain) {
        Cell::Integer(whole) if whole.to_string() != text => Cell::Text(text),
        Cell::Float(_) | Cell::Decimal(..) => Cell::Text(text),
        cell => cell,
    }
}

pub fn value<'a>(written: &'a str, spelling: &Spelling) -> Cell<'a> {
    let text = written.trim();
    let digits = text.trim_start_matches('-');
    // A leading zero or plus sign suggests a code. Codes and numbers with units stay text.
    let is_code = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]);
    let is_bare = digits == "inf" || text.bytes().all(|byte| b"0123456789+-.,eE".contains(&byte));
    let typed = match spelling.read(text.as_bytes(), Type::Decimal) {
        Ok(Value::Missing) => Some(Cell::Missing),
        Ok(Value::Boolean(truth)) => Some(Cell::Boolean(truth)),
        Ok(value @ (Value::Number(_) | Value::Decimal(_))) if is_bare && !is_code => {
            text.parse().map(Cell::Integer).ok().or_else(|| fraction(text, value))
        }
        _ => time(text),
    };
    typed.unwrap_or(Cell::Text(written))
}

/// A float if that preserves all the digits of `text`, and otherwise a decimal.
fn fraction(text: &str, value: Value) -> Option<Cell<'static>> {
    let (Value::Decimal(exact), float) = (value, value.float()?) else {
        return value.float().map(Cell::Float);
    };
    let digits: String = text.split(['e', 'E']).next()?.matches(char::is_numeric).collect();
    let digits = digits.trim_matches('0');
    let spells = |printed: String| {
        let mantissa = printed.split('e').next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0') == digits
    };
    if digits.len() <= 15
        || spells(format!("{float:e}"))
        || spells(format!("{float:.*e}", digits.len() - 1))
    {
        return Some(Cell::Float(float));
    }
    let (mantissa, exponent) = Decimal::parts(exact);
    (digits.len() <= EXACT_DIGITS).then_some(Cell::Decimal(mantissa, u8::try_from(-exponent).ok()?))
}

/// A date or time in ISO 8601.
fn time(text: &str) -> Option<Cell<'static>> {
    let tick = |civil: DateTime| civil.duration_since(date(1970, 1, 1).into()).as_nanos();
    match text.parse::<jiff::Timestamp>() {
        _ if text.as_bytes().get(4) != Some(&b'-') => None,
        Ok(time) => Some(Cell::Instant(time.as_nanosecond())),
        Err(_) if text.len() == 10 => {
            Some(Cell::Date((tick(text.parse::<Date>().ok()?.into()) / DAY) as i64))
        }
        // The end of the year 9999 is beyond the last `jiff::Timestamp`, so parse it as a civil time.
        Err(_) if text.ends_with('Z') => {
            Some(Cell::Instant(tick(text[..text.len() - 1].parse().ok()?)))
        }
        Err(_) if text.contains('[') || text.get(10..)?.contains(['+', '-']) => None,
        Err(_) => Some(Cell::LocalTime(tick(text.parse().ok()?))),
    }
}
