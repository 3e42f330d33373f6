//! Comparisons, with SQL's three truth values: true, false and unknown.
//!
//! A comparison with a missing value is unknown. Cells have no declared type, so some comparisons (`or_as_text`)
//! choose for each row: `7` and `7.0` compare as numbers, and the seats `12A` and `12B` as texts.

use super::expression::{Accepts, UNEQUAL};
use crate::model::{
    COMPUTED, Column, Holds, LIST_MARK, Problem, Score, Spelling, Type, Unit, Unreadable, Value,
    Values, elements,
};

/// A smaller number is not taken for seconds since 1970. As a time, 1e8 is in March 1973.
pub const LEAST_EPOCH: f64 = 1e8;

/// The outcome of a condition for one row. `Ok(None)` is unknown.
pub type Truth = Result<Option<bool>, Unreadable>;

/// One side of a comparison.
pub struct Side<'a> {
    pub values: &'a Column,
    /// The same values as texts. Given if a value may be a list, or may turn out not to be a number.
    pub texts: Option<&'a Column>,
    /// The side's field, or [`COMPUTED`]. `holds` is what the input's first rows have in that field.
    pub field: usize,
    pub holds: Holds,
}

/// The truth of a value. A number is true unless it is 0.
pub fn truth(column: &Column, row: usize) -> Truth {
    column.get(row).map(|value| value.float().map(|float| float != 0.0))
}

pub fn truths(rows: usize, truth: impl Fn(usize) -> Truth) -> Column {
    let mut column = Column::new(Values::Booleans(vec![false; rows]));
    for row in 0..rows {
        column.set(row, truth(row).map(|truth| truth.map_or(Value::Missing, Value::Boolean)));
    }
    column
}

/// Joins `truths` with `and` if `settled_by` is false, and with `or` if it is true. Stops at the first part that
/// equals `settled_by`, so an error in a later part does not count.
pub fn settle(settled_by: bool, truths: impl Iterator<Item = Truth>) -> Truth {
    let mut outcome = Some(!settled_by);
    for truth in truths {
        match truth? {
            Some(truth) if truth == settled_by => return Ok(Some(truth)),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}

/// Compares the two values of each row, which were read as the type `wanted`. With `or_as_text`, values compare as
/// texts unless both are numbers of the same kind.
pub fn compare(
    accepts: Accepts,
    [left, right]: [Side; 2],
    wanted: Type,
    or_as_text: bool,
    spelling: &Spelling,
) -> Column {
    let (bare, is_equality) = (Unit::default(), accepts[0] == accepts[2]);
    let score = |value: Value| value.number().map(Score::lowest);
    let sides = || [left.holds, right.holds].into_iter();
    let has_numbers = sides().any(Holds::is_numeric);
    let has_words = !has_numbers && sides().any(|holds| holds == Holds::Words);
    let is_small = |value: Value| value.float().is_some_and(|number| number.abs() < LEAST_EPOCH);
    let compare = |row, text: &[u8], value: Result<Value, Unreadable>| {
        let other = right.texts.map_or(&[][..], |texts| texts.text(row));
        let [unit, other_unit] =
            [left.values, right.values].map(|values| values.unit(row).unwrap_or(&bare));
        let order = match (value, right.values.get(row)) {
            // Compared with a text, a word such as `NA` is a text too, and not a missing value.
            (Ok(Value::Missing), second) | (second, Ok(Value::Missing)) => {
                let is_text = has_words || second.is_err() && !has_numbers;
                if !(or_as_text && is_text) || text.is_empty() || other.is_empty() {
                    return Ok(None);
                }
                text.cmp(other)
            }
            (Ok(Value::Text(a)), Ok(Value::Text(b))) => a.cmp(b),
            (Err(_), second) | (second, Err(_))
                if or_as_text && (is_equality || has_words || second.is_err() && !has_numbers) =>
            {
                text.cmp(other)
            }
            (Ok(Value::Time(_)), Ok(b @ Value::Number(_)))
            | (Ok(b @ Value::Number(_)), Ok(Value::Time(_)))
                if is_small(b) && !(or_as_text && is_equality) =>
            {
                let is_time_first = matches!(value, Ok(Value::Time(_)));
                let (time, number) = if is_time_first { (&left, &right) } else { (&right, &left) };
                // A small number in the data makes only its row bad. One in the query is a usage error.
                return Err(match number.field {
                    COMPUTED => (time.field, Problem::TimeAgainstNumber),
                    field => (field, Problem::NumberAgainstTime),
                });
            }
            // Seats 12A and 12B are not equal, and 09:30 is not before 09:15:00.
            _ if or_as_text
                && (is_equality && !unit.converts(other_unit)
                    || are_times_of_day([text, other])) =>
            {
                text.cmp(other)
            }
            _ if or_as_text && !unit.goes_with(other_unit) && !is_equality => {
                return Err((COMPUTED, Problem::OtherUnit));
            }
            (a, b) => score(a?).cmp(&score(b?)),
        };
        Ok(Some(accepts[(order as i8 + 1) as usize]))
    };
    truths(left.values.len(), |row| {
        match (left.texts.map_or(&[][..], |texts| texts.text(row)), left.values.get(row)) {
            // A list passes `!=` when all its elements do, and any other test when one does.
            (list @ [LIST_MARK, ..], value) => {
                let field = value.err().map_or(COMPUTED, |(field, _)| field);
                let read = |text| spelling.read(text, wanted).map_err(|why| (field, why));
                let tests = elements(list).map(|text| compare(row, text.trim_ascii(), read(text)));
                settle(accepts != UNEQUAL, tests)
            }
            (text, value) => compare(row, text, value),
        }
    })
}

/// Whether `text` may be hours and minutes, such as `09:30`, as well as minutes and seconds.
pub fn is_time_of_day(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'2', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9'])
        && text < "24"
}

/// Whether one is hours and minutes, and the other a clock time with seconds.
fn are_times_of_day(texts: [&[u8]; 2]) -> bool {
    let starts_so = |text: &[u8]| {
        text.get(..5).and_then(|start| str::from_utf8(start).ok()).is_some_and(is_time_of_day)
    };
    texts.iter().all(|text| starts_so(text))
        && texts.iter().any(|text| text.len() == 5)
        && texts.iter().any(|text| text.get(5) == Some(&b':'))
}
