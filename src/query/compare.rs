//! Comparisons, with SQL's three truth values.

use super::expression::{Accepts, UNEQUAL};
use crate::model::{
    COMPUTED, Column, LIST_MARK, Score, Spelling, Type, Unreadable, Value, Values, elements,
};

/// `None` is unknown.
pub type Truth = Result<Option<bool>, Unreadable>;

/// One side of a comparison.
pub struct Side<'a> {
    pub values: &'a Column,
    /// The same as texts, where a value may be a list or may turn out to be no number.
    pub texts: Option<&'a Column>,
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

/// `and` if it is `settled_by` a false part, and `or` if by a true one. Later parts are not asked.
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

/// Compares each row's two values, which were read as `wanted`. `or_as_text` is for two fields,
/// which compare as texts unless both are numbers.
pub fn compare(
    accepts: Accepts,
    [left, right]: [Side; 2],
    wanted: Type,
    or_as_text: bool,
    spelling: &Spelling,
) -> Column {
    let score = |value: Value| value.number().map(Score::lowest);
    let compare = |row, text: &[u8], value: Result<Value, Unreadable>| {
        let order = match (value, right.values.get(row)) {
            (Ok(Value::Missing), _) | (_, Ok(Value::Missing)) => return Ok(None),
            (Ok(Value::Text(a)), Ok(Value::Text(b))) => a.cmp(b),
            (Err(_), _) | (_, Err(_)) if or_as_text => {
                text.cmp(right.texts.map_or(&[], |texts| texts.text(row)))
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
                settle(
                    accepts != UNEQUAL,
                    elements(list).map(|text| compare(row, text.trim_ascii(), read(text))),
                )
            }
            (text, value) => compare(row, text, value),
        }
    })
}
