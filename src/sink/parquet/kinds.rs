//! Settles the type of a column.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};

use crate::source::typed::arrays::{bits, digits};
use crate::source::typed::cell::Cell;
use crate::source::typed::paths::with_leaves;

const DECIMAL_DIGITS: u8 = 38;

pub struct Column {
    name: String,
    /// `declared` is the first type that the input declared for a cell. `is_mixed` is set once a cell has another type
    /// or none, and the column's type must then be inferred.
    declared: Option<FieldRef>,
    is_mixed: bool,
    /// The types that hold all cells so far, narrowest first.
    fitting: Vec<DataType>,
    /// The most digits before and after the point, while all cells are numbers.
    places: Option<(usize, usize)>,
    has_values: bool,
    /// The type to use if the column has no values.
    unknown: DataType,
}

impl Column {
    pub fn new(name: &str) -> Column {
        use DataType::*;
        let zones = [Some("UTC".into()), None].into_iter();
        let times = zones.flat_map(|zone: Option<Arc<str>>| {
            [TimeUnit::Microsecond, TimeUnit::Nanosecond].map(|unit| Timestamp(unit, zone.clone()))
        });
        Column {
            name: name.to_owned(),
            declared: None,
            is_mixed: false,
            fitting: [Boolean, Int64, UInt64, Float64, Date32].into_iter().chain(times).collect(),
            places: Some((0, 0)),
            has_values: false,
            unknown: Utf8,
        }
    }

    /// Records the type that the input declares for `cell`, if any.
    pub fn declare(&mut self, kind: Option<&FieldRef>, cell: &Cell) {
        let Some(kind) = kind.filter(|kind| !kind.data_type().is_null()) else {
            self.is_mixed |= *cell != Cell::Missing;
            if kind.is_some() {
                self.unknown = DataType::Null;
            }
            return;
        };
        let known = self.declared.get_or_insert_with(|| kind.clone());
        self.is_mixed |= !Arc::ptr_eq(known, kind) && known.data_type() != kind.data_type();
        // Parquet's own intervals have whole milliseconds, and the library writes no months with them.
        let is_interval =
            matches!(kind.data_type(), DataType::Interval(_)) && *cell != Cell::Missing;
        self.is_mixed |=
            is_interval && bits(cell, &DataType::Interval(IntervalUnit::DayTime)).is_none();
    }

    /// Whether the column's type must be inferred from its cells, because they do not share one declared type.
    pub fn is_inferred(&self) -> bool {
        self.is_mixed || self.declared.is_none()
    }

    /// Whether the column was inferred to be text, so that each cell is written as it was spelt. `kind` is the column's
    /// final type.
    pub fn is_text(&self, kind: &Field) -> bool {
        self.is_inferred() && *kind.data_type() == DataType::Utf8
    }

    /// Rules out the types that cannot hold `cell`.
    pub fn meet(&mut self, cell: &Cell) {
        if !self.is_inferred() || *cell == Cell::Missing {
            return;
        }
        self.has_values = true;
        self.fitting.retain(|kind| bits(cell, kind).is_some());
        self.places = self.places.and_then(|(before, after)| {
            let (digits, scale) = digits(cell)?;
            let length = digits.checked_abs()?.checked_ilog10().map_or(0, |power| power + 1);
            Some((before.max(length.saturating_sub(scale) as usize), after.max(scale as usize)))
        });
    }

    /// The narrowest type that holds all its cells.
    fn inferred(&self) -> DataType {
        match (self.fitting.first(), self.places) {
            _ if !self.has_values => self.unknown.clone(),
            (Some(kind), _) => kind.clone(),
            (None, Some((before, after))) if before + after <= DECIMAL_DIGITS.into() => {
                DataType::Decimal128(DECIMAL_DIGITS, after as i8)
            }
            _ => DataType::Utf8,
        }
    }

    pub fn kind(&self) -> FieldRef {
        let declared = match &self.declared {
            Some(declared) if !self.is_mixed => declared,
            _ => return Arc::new(Field::new(&self.name, self.inferred(), true)),
        };
        // Replace the Arrow types that Parquet lacks by the nearest that it has.
        let kind = with_leaves(declared, &mut |kind| match kind {
            DataType::Timestamp(TimeUnit::Second, zone) => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
            DataType::Date64 => DataType::Date32,
            DataType::Interval(_) => DataType::Interval(IntervalUnit::DayTime),
            _ => kind.clone(),
        });
        // Build a new field, which drops the flag for an ordered dictionary: the order of its values is not kept.
        let mut about = declared.metadata().clone();
        about.remove(parquet::arrow::PARQUET_FIELD_ID_META_KEY);
        Arc::new(Field::new(&self.name, kind.data_type().clone(), true).with_metadata(about))
    }
}
