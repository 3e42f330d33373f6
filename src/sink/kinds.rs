//! The types of a result's columns. They come from the query, or from an input that declares them.

use arrow_schema::{DataType, FieldRef, Fields};

use crate::model::Datum;
use crate::query::expressions::expression::{self, Expr, Operand};
use crate::query::expressions::field::Step;
use crate::query::schema::Schema;
use crate::source::layout::Layout;
use crate::source::typed::paths::{Found, find};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The kind of a missing value, or of a column that has had only missing values.
    Unknown,
    Boolean,
    /// A count, or an integer of a typed input. It has 64 bits.
    Integer,
    /// A float of a typed input, or a measure.
    Float,
    /// Any other number. This includes a whole number read from text, since the column's next value may have a
    /// fraction.
    Decimal,
    /// A count that may need more than 64 bits.
    Count,
    Time,
    Json,
    Text,
}

impl Kind {
    pub fn is_number(self) -> bool {
        matches!(self, Kind::Integer | Kind::Float | Kind::Decimal | Kind::Count)
    }

    /// The narrowest kind that holds values of both kinds.
    pub fn widened(self, other: Kind) -> Kind {
        match (self, other) {
            (Kind::Unknown, kind) | (kind, Kind::Unknown) => kind,
            _ if self == other => self,
            _ if self.is_number() && other.is_number() => Kind::Decimal,
            _ => Kind::Text,
        }
    }

    /// The kind of a `value` in a column that is `declared` to be of some kind.
    pub fn of(value: &Datum, declared: Kind) -> Kind {
        match value {
            Datum::Missing => Kind::Unknown,
            Datum::Boolean(_) => Kind::Boolean,
            Datum::Time(_) => Kind::Time,
            Datum::Text(_) => Kind::Text,
            Datum::List(_) | Datum::Object(_) | Datum::Json(_) => Kind::Json,
            _ if declared == Kind::Integer && value.as_i64().is_some() => Kind::Integer,
            _ if matches!(declared, Kind::Float | Kind::Count) => declared,
            _ => Kind::Decimal,
        }
    }

    /// The kind of a selected item: the kind that the `input` declares, or else the kind that the query implies.
    pub fn of_item(item: &Operand, schema: &Schema, input: Option<&Declared>) -> Kind {
        let field = field_of(&item.expr);
        let declared = input.and_then(|input| input.field(&item.expr));
        let aggregate =
            schema.entities.as_ref().and_then(|entities| entities.aggregates.get(field?));
        match (declared.map(|field| field.kind.data_type()), item.expr.kind()) {
            (Some(DataType::UInt64), _) => Kind::Decimal,
            (Some(kind), _) if kind.is_integer() => Kind::Integer,
            (Some(kind), _) if kind.is_floating() => Kind::Float,
            (Some(kind), _) if kind.is_numeric() => Kind::Decimal,
            (Some(DataType::Boolean), _) => Kind::Boolean,
            (Some(DataType::Timestamp(..) | DataType::Date32 | DataType::Date64), _) => Kind::Time,
            _ if aggregate.is_some_and(|aggregate| aggregate.reduction.counts()) => Kind::Integer,
            _ if field.is_some_and(|field| schema.selection.times.contains(&field)) => Kind::Time,
            (_, expression::Kind::Boolean) => Kind::Boolean,
            (_, expression::Kind::Number) => Kind::Decimal,
            (_, expression::Kind::Any) if schema.query.operands.contains(item) => Kind::Decimal,
            _ => Kind::Unknown,
        }
    }
}

/// The field or aggregate that an expression names, unless the expression computes something.
pub fn field_of(expr: &Expr) -> Option<usize> {
    if let &Expr::Field(field) | &Expr::Either(field, _) = expr { Some(field) } else { None }
}

/// The types that a Parquet or Arrow file declares.
pub struct Declared {
    pub columns: Fields,
    /// The declaration of each of the job's fields, or `None` if the file lacks it. Empty for a job of entities, which
    /// writes aggregates.
    fields: Vec<Option<DeclaredField>>,
}

pub struct DeclaredField {
    pub column: usize,
    /// The path to the field within a nested column.
    pub path: Vec<Step>,
    pub kind: FieldRef,
}

impl Declared {
    pub fn new(layout: &Layout, schema: &Schema) -> Option<Declared> {
        let Layout::Typed(layout) = layout else { return None };
        let columns = layout.types()?;
        let fields = schema.fields.iter().map(|field| {
            let Found { column, path, kind } = find(&columns, field)?;
            Some(DeclaredField { column, path, kind: kind?.clone() })
        });
        let fields = if schema.entities.is_none() { fields.collect() } else { Vec::new() };
        Some(Declared { fields, columns })
    }

    /// The declaration of the field that `expr` names.
    pub fn field(&self, expr: &Expr) -> Option<&DeclaredField> {
        self.fields.get(field_of(expr)?)?.as_ref()
    }
}
