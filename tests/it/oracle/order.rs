//! What a query makes of values, and which of two rows it prefers.

use std::cmp::Ordering;

use super::values::evaluate;
use crate::scenario::{Cell, Classes, Expr, Preference, Query, Row, Rule, Term};

/// The decimal places in which `step`, `around` and `between` are worked out.
const PLACES: i32 = 18;

/// Less is better.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Rating {
    /// Ordered by the float, then by the whole number.
    Value(f64, i128),
    Missing,
}

/// The text of a cell, unless it is a missing value.
pub fn present(cell: &Cell) -> Option<&str> {
    cell.as_deref().filter(|text| !["", "null", "NA", "N/A", "NaN"].contains(text))
}

/// A rating for each term, of one row or of an entity's. `None` if a value makes the row bad.
pub fn rate(query: &Query, rows: &[&Row]) -> Option<Vec<Rating>> {
    let rating = |Term { operand, rule }: &Term| match *operand {
        // As it is written, which may be finer than a float.
        Expr::Column(column) => rate_value(rule, present(&rows[0].values[column])),
        _ => rate_value(rule, evaluate(operand, rows)?.text().as_deref()),
    };
    query.terms.iter().map(rating).collect()
}

/// `Less` if `a` is better, `None` if neither is and they are not equal.
pub fn compare(preference: &Preference, a: &[Rating], b: &[Rating]) -> Option<Ordering> {
    match preference {
        &Preference::Term(term) => a[term].partial_cmp(&b[term]),
        Preference::Equally(first, second) => {
            let (first, second) = (compare(first, a, b)?, compare(second, a, b)?);
            (first.is_eq() || first != second.reverse()).then_some(first.then(second))
        }
        Preference::Then(first, second) => match compare(first, a, b)? {
            Ordering::Equal => compare(second, a, b),
            order => Some(order),
        },
    }
}

fn rate_value(rule: &Rule, text: Option<&str>) -> Option<Rating> {
    let (float, whole) = match (rule, text) {
        (Rule::In(list), _) => (0.0, place(list, text) as i128),
        (_, None) => return Some(Rating::Missing),
        (Rule::Min(classes), Some(text)) => class(classes, text)?,
        (Rule::Max(classes), Some(text)) => {
            class(classes, text).map(|(float, whole)| (-float, -whole))?
        }
        (Rule::Around(target), Some(text)) => distance(text, target, target)?,
        (Rule::Between(low, high), Some(text)) => distance(text, low, high)?,
    };
    Some(Rating::Value(float, whole))
}

fn class(classes: &Classes, text: &str) -> Option<(f64, i128)> {
    let value = number(text)?;
    Some(match classes {
        Classes::Each => value,
        &Classes::Range(low, high) => {
            (0.0, whole(text).filter(|value| (low.into()..=high.into()).contains(value))?)
        }
        Classes::Buckets(bounds) => {
            (0.0, bounds.iter().filter(|bound| number(bound).unwrap() <= value).count() as i128)
        }
        Classes::Step(_) if value.0.is_infinite() => value,
        Classes::Step(step) => (0.0, exact(text).unwrap().div_euclid(exact(step).unwrap())),
    })
}

fn distance(text: &str, low: &str, high: &str) -> Option<(f64, i128)> {
    if number(text)?.0.is_infinite() {
        return Some((f64::INFINITY, 0));
    }
    let [value, low, high] = [text, low, high].map(|text| exact(text).unwrap());
    Some((0.0, (low - value).max(value - high).max(0)))
}

fn place(list: &[Vec<String>], text: Option<&str>) -> usize {
    let find = |word: &str| {
        let is_same = |listed: &String| {
            listed == word || number(word).is_some_and(|value| number(listed) == Some(value))
        };
        list.iter().position(|equals| equals.iter().any(is_same))
    };
    text.and_then(|text| find(&text.trim_start_matches('#').to_lowercase()))
        .or_else(|| find("others"))
        .unwrap_or(list.len())
}

/// The nearest float, and by how much a whole number lies above that.
pub fn number(text: &str) -> Option<(f64, i128)> {
    let float: f64 = text.parse().ok()?;
    Some((float, whole(text).map_or(0, |whole| whole - float as i128)))
}

fn whole(text: &str) -> Option<i128> {
    let unit = 10i128.pow(PLACES as u32);
    exact(text).filter(|value| value % unit == 0).map(|value| value / unit)
}

/// The value times ten to the [`PLACES`], if that is a whole number of 128 bits.
fn exact(text: &str) -> Option<i128> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let shift = PLACES + exponent.parse::<i32>().ok()? - fraction.len() as i32;
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    digits.checked_mul(10i128.checked_pow(shift.try_into().ok()?)?)
}
