//! Arrow's arrays as a [`Table`].

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, RecordBatch, downcast_dictionary_array, downcast_integer_array,
    downcast_temporal_array,
};
use arrow_schema::{DataType, Field, Fields, IntervalUnit, TimeUnit};

use super::cell::Cell;
use super::pandas::period_start;
use super::paths::children;
use super::table::Table;
use crate::model::{DAY, SECOND, Tick, quoted};
use crate::source::guard::guarded;

/// Decodes the column at the given index.
pub type Loader = Box<dyn Fn(usize) -> Result<ArrayRef, String> + Send + Sync>;

/// Columns of Arrow, each decoded when it is first asked for.
pub struct ArrowTable {
    names: Vec<String>,
    types: Fields,
    columns: Vec<OnceLock<Option<ArrayRef>>>,
    rows: usize,
    load: Loader,
    fault: OnceLock<String>,
    writes_rows: bool,
}

impl ArrowTable {
    pub(super) fn new(types: Fields, rows: usize, load: Loader) -> ArrowTable {
        let names = types.iter().map(|column| column.name().clone()).collect();
        let (columns, fault) = (vec![OnceLock::new(); types.len()], OnceLock::new());
        ArrowTable { names, types, columns, rows, load, fault, writes_rows: true }
    }

    /// A table with the columns `names`, of which `batch` holds only those at the indexes `kept`. The others read as
    /// missing. Fails if a column has an unsupported type.
    pub fn of_batch(
        batch: RecordBatch,
        names: &[String],
        kept: &[usize],
        writes_rows: bool,
    ) -> Result<ArrowTable, String> {
        let (schema, rows) = (batch.schema(), batch.num_rows());
        schema.fields().iter().try_for_each(|column| check_type(column.data_type()))?;
        let mut places = vec![None; names.len()];
        kept.iter().zip(0..batch.num_columns()).for_each(|(&at, place)| places[at] = Some(place));
        let types = names.iter().zip(&places).map(|(name, place)| match *place {
            Some(place) => schema.field(place).clone().with_name(name),
            None => Field::new(name, DataType::Null, true),
        });
        let types = types.collect();
        let load = move |column: usize| {
            let absent = || Arc::new(arrow_array::NullArray::new(rows)) as ArrayRef;
            Ok(places[column].map_or_else(absent, |place| batch.column(place).clone()))
        };
        Ok(ArrowTable { writes_rows, ..ArrowTable::new(types, rows, Box::new(load)) })
    }

    #[inline]
    fn array(&self, column: usize) -> Option<&ArrayRef> {
        let load = || {
            check_type(self.types[column].data_type())?;
            let array = (self.load)(column)?;
            if array.len() == self.rows { Ok(array) } else { Err("it lacks some rows".to_owned()) }
        };
        let note =
            |cause| _ = self.fault.set(format!("column {}: {cause}", quoted(&self.names[column])));
        self.columns[column].get_or_init(|| guarded(load).map_err(note).ok()).as_ref()
    }
}

impl Table for ArrowTable {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn cell(&self, column: usize, row: usize) -> Cell<'_> {
        self.array(column).map_or(Cell::Missing, |array| cell(&self.types[column], &**array, row))
    }

    fn floats(&self, column: usize, rows: Range<usize>) -> Option<&[f64]> {
        let array = self.array(column)?.as_primitive_opt::<Float64Type>()?;
        (array.null_count() == 0).then(|| &array.values()[rows])
    }

    fn writes_rows(&self) -> bool {
        self.writes_rows
    }

    fn types(&self) -> Option<&Fields> {
        Some(&self.types)
    }

    fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }
}

/// Fails if `cell` cannot read values of this type.
fn check_type(kind: &DataType) -> Result<(), String> {
    use DataType::*;
    match kind {
        Union(..)
        | RunEndEncoded(..)
        | Decimal32(_, ..0)
        | Decimal64(_, ..0)
        | Decimal128(_, ..0)
        | Decimal256(_, ..0) => Err(format!("its type is {kind}")),
        Dictionary(_, values) => check_type(values),
        _ => children(kind).iter().try_for_each(|inner| check_type(inner.data_type())),
    }
}

pub fn nanoseconds(unit: &TimeUnit) -> Tick {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The value at `row` of `array`. `column` describes the array, which may be nested within a table's column.
fn cell<'a>(column: &'a Field, array: &'a dyn Array, row: usize) -> Cell<'a> {
    macro_rules! value {
        ($kind:ty) => {
            array.as_primitive::<$kind>().value(row)
        };
    }
    let count = || downcast_temporal_array!(array => Tick::from(array.value(row)), _ => 0);
    let elements = |values: &'a ArrayRef, start: i64, length: i64| {
        let element = &children(column.data_type())[0];
        (start..start + length).map(|at| cell(element, &**values, at as usize)).collect()
    };
    macro_rules! list {
        ($lists:expr, $length:ident) => {{
            let lists = $lists;
            let (start, length) = (lists.value_offsets()[row], lists.$length(row));
            Cell::List(elements(lists.values(), start.into(), length.into()))
        }};
    }
    let interval = |months: i32, days: i32, rest: Tick| match Tick::from(days) * DAY + rest {
        length if months == 0 => Cell::Duration(length),
        length => Cell::Interval(months, length),
    };
    match array.data_type() {
        _ if array.is_null(row) => Cell::Missing,
        DataType::Float64 => Cell::Float(value!(Float64Type)),
        DataType::Float32 => Cell::Single(value!(Float32Type)),
        DataType::Float16 => Cell::Float(value!(Float16Type).into()),
        DataType::Int64 => match (value!(Int64Type), column.metadata().is_empty()) {
            (number, false) if let Some(start) = period_start(column, number) => {
                Cell::Period(number, start.into())
            }
            (number, _) => Cell::Integer(number.into()),
        },
        DataType::Boolean => Cell::Boolean(array.as_boolean().value(row)),
        DataType::Utf8 => Cell::Text(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Cell::Text(array.as_string::<i64>().value(row)),
        DataType::Utf8View => Cell::Text(array.as_string_view().value(row)),
        DataType::Binary => Cell::Bytes(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => Cell::Bytes(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => Cell::Bytes(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => {
            let bytes = array.as_fixed_size_binary().value(row);
            let is_uuid = || column.extension_type_name() == Some("arrow.uuid");
            bytes.try_into().ok().filter(|_| is_uuid()).map_or(Cell::Bytes(bytes), Cell::Uuid)
        }
        &DataType::Decimal32(_, scale) => Cell::Decimal(value!(Decimal32Type).into(), scale as u8),
        &DataType::Decimal64(_, scale) => Cell::Decimal(value!(Decimal64Type).into(), scale as u8),
        &DataType::Decimal128(_, scale) => Cell::Decimal(value!(Decimal128Type), scale as u8),
        &DataType::Decimal256(_, scale) => {
            Cell::LongDecimal(value!(Decimal256Type).to_le_bytes().into(), scale as u8)
        }
        DataType::Date32 => Cell::Date(count() as i64),
        DataType::Date64 => Cell::Date((count() * 1_000_000).div_euclid(DAY) as i64),
        DataType::Timestamp(unit, None) => Cell::LocalTime(count() * nanoseconds(unit)),
        DataType::Timestamp(unit, Some(_)) => Cell::Instant(count() * nanoseconds(unit)),
        DataType::Time32(unit) | DataType::Time64(unit) => {
            Cell::TimeOfDay((count() * nanoseconds(unit)) as i64)
        }
        DataType::Duration(unit) => Cell::Duration(
            nanoseconds(unit)
                * Tick::from(match unit {
                    TimeUnit::Second => value!(DurationSecondType),
                    TimeUnit::Millisecond => value!(DurationMillisecondType),
                    TimeUnit::Microsecond => value!(DurationMicrosecondType),
                    TimeUnit::Nanosecond => value!(DurationNanosecondType),
                }),
        ),
        DataType::Interval(IntervalUnit::YearMonth) => {
            interval(value!(IntervalYearMonthType), 0, 0)
        }
        DataType::Interval(IntervalUnit::DayTime) => {
            let IntervalDayTime { days, milliseconds } = value!(IntervalDayTimeType);
            interval(0, days, Tick::from(milliseconds) * 1_000_000)
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let IntervalMonthDayNano { months, days, nanoseconds } =
                value!(IntervalMonthDayNanoType);
            interval(months, days, nanoseconds.into())
        }
        DataType::List(_) => list!(array.as_list::<i32>(), value_length),
        DataType::LargeList(_) => list!(array.as_list::<i64>(), value_length),
        DataType::ListView(_) => list!(array.as_list_view::<i32>(), value_size),
        DataType::LargeListView(_) => list!(array.as_list_view::<i64>(), value_size),
        &DataType::FixedSizeList(_, length) => {
            let length = i64::from(length);
            Cell::List(elements(array.as_fixed_size_list().values(), row as i64 * length, length))
        }
        DataType::Map(..) => {
            let (maps, entry) = (array.as_map(), &children(column.data_type())[0]);
            let entries = maps.value_offsets()[row]..maps.value_offsets()[row + 1];
            Cell::Map(entries.map(|at| cell(entry, maps.entries(), at as usize)).collect())
        }
        DataType::Struct(_) => {
            let members = children(column.data_type()).iter().zip(array.as_struct().columns());
            let cells =
                members.map(|(member, values)| (&**member.name(), cell(member, &**values, row)));
            Cell::Object(cells.collect())
        }
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => array.key(row).map_or(Cell::Missing, |key| cell(column, &**array.values(), key)),
            _ => Cell::Missing
        ),
        _ => downcast_integer_array!(
            array => Cell::Integer(array.value(row).into()),
            _ => Cell::Missing
        ),
    }
}
