//! The types of stored values and columns.

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use crate::kernel::accumulator::Reduction;
use crate::model::Value;
use crate::query::expression::{self, Expr, Operand};
use crate::query::schema::Schema;
use crate::query::typed::Typed;
use crate::source::layout::Layout;
use crate::source::typed::paths::find;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A missing value, or a column that has had no other.
    Unknown,
    Boolean,
    /// A count, or an integer of a typed input. It has 64 bits.
    Integer,
    /// A float of a typed input, or a measure.
    Float,
    /// Any other number. A whole number from text is one too, since the next may have a fraction.
    Decimal,
    /// A count that may need more than 64 bits.
    Count,
    Time,
    Json,
    Text,
}

/// A value as text. A missing one is `Unknown`.
pub type Cell = (Kind, String);

impl Kind {
    pub fn is_number(self) -> bool {
        matches!(self, Kind::Integer | Kind::Float | Kind::Decimal | Kind::Count)
    }

    /// The kind that holds the values of both.
    pub fn widened(self, other: Kind) -> Kind {
        match (self, other) {
            (Kind::Unknown, kind) | (kind, Kind::Unknown) => kind,
            _ if self == other => self,
            _ if self.is_number() && other.is_number() => Kind::Decimal,
            _ => Kind::Text,
        }
    }
}

/// The field or aggregate that an item of `--select` names, unless the item is computed.
pub fn field_of(item: &Operand) -> Option<usize> {
    if let Expr::Field(field) | Expr::Either(field, _) = item.expr { Some(field) } else { None }
}

/// The kind that a selected item is likely to have, from the job alone.
pub fn expected(item: &Operand, schema: &Schema) -> Kind {
    let field = field_of(item);
    let aggregate = schema.entities.as_ref().and_then(|entities| entities.aggregates.get(field?));
    match (aggregate.map(|aggregate| &aggregate.reduction), item.expr.kind()) {
        (Some(Reduction::Count | Reduction::Distinct), _) => Kind::Integer,
        _ if field.is_some_and(|field| schema.selection.times.contains(&field)) => Kind::Time,
        (_, expression::Kind::Boolean) => Kind::Boolean,
        (_, expression::Kind::Number) => Kind::Decimal,
        (_, expression::Kind::Any) if schema.query.operands.contains(item) => Kind::Decimal,
        _ => Kind::Unknown,
    }
}

/// The kind of each selected item in rows of this `layout`. A typed input declares some.
pub fn declared(layout: &Layout, schema: &Schema) -> Vec<Kind> {
    let columns = match layout {
        Layout::Typed(layout) if schema.entities.is_none() => layout.types(),
        _ => None,
    };
    let of_input = |item: &Operand| {
        let found = find(columns.as_ref()?, schema.fields.get(field_of(item)?)?)?;
        Some(match found.kind?.data_type() {
            DataType::UInt64 => Kind::Decimal,
            kind if kind.is_integer() => Kind::Integer,
            kind if kind.is_floating() => Kind::Float,
            kind if kind.is_numeric() => Kind::Decimal,
            DataType::Boolean => Kind::Boolean,
            DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => Kind::Time,
            _ => return None,
        })
    };
    let items = schema.selection.items.iter();
    items.map(|item| of_input(item).unwrap_or_else(|| expected(item, schema))).collect()
}

/// A selected value as a cell. `written` is its text in the input, if it is a field.
pub fn cell(value: &Typed, declared: Kind, written: &[u8]) -> Cell {
    let mut json = Vec::new();
    value.write_json(&mut json);
    let json = String::from_utf8_lossy(&json).into_owned();
    let kind = match (value, json.as_bytes().first()) {
        (_, None | Some(b'n')) => Kind::Unknown,
        (Typed::Value(Value::Time(_), _), _) => return (Kind::Time, value.cell()),
        (_, Some(b'"')) => return (Kind::Text, serde_json::from_str(&json).unwrap_or(json)),
        (_, Some(b'[' | b'{')) => Kind::Json,
        (_, Some(b't' | b'f')) => Kind::Boolean,
        _ if declared == Kind::Integer && json.parse::<i64>().is_ok() => Kind::Integer,
        _ if declared == Kind::Float => Kind::Float,
        _ => return (Kind::Decimal, with_all_digits(json, written)),
    };
    (kind, json)
}

/// A number has gone through a float. Gives the `written` one if that is the same number with more digits.
fn with_all_digits(number: String, written: &[u8]) -> String {
    let written = str::from_utf8(written).unwrap_or_default().trim();
    let is_long = written.len() > 16
        && written.bytes().all(|byte| b"0123456789-.".contains(&byte))
        && written.split_once('.').is_none_or(|(_, end)| !end.trim_end_matches('0').is_empty());
    let is_same = || written.parse::<f64>().is_ok_and(|float| number.parse() == Ok(float));
    if is_long && is_same() { written.to_owned() } else { number }
}
