//! Tables that come through the Arrow C stream interface, and rows as JSON.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchReader, downcast_dictionary_array,
    downcast_integer_array,
};
use arrow_pyarrow::FromPyArrow;
use arrow_schema::{DataType, TimeUnit};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use skystream::{Cell, Rows, Table};

use crate::calls::guarded;

const DAY: i128 = 86_400_000_000_000;

/// Rows for a job, in one part or several.
#[pyclass(frozen)]
pub struct Parts(pub Vec<Rows>);

pub struct ArrowTable {
    names: Arc<[String]>,
    /// None for a column that the job does not read.
    columns: Vec<Option<ArrayRef>>,
    rows: usize,
    writes_rows: bool,
}

impl ArrowTable {
    pub fn rows(
        names: Arc<[String]>,
        columns: Vec<Option<ArrayRef>>,
        rows: usize,
        writes_rows: bool,
    ) -> Rows {
        Rows::Table(Arc::new(ArrowTable { names, columns, rows, writes_rows }))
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
        self.columns[column].as_ref().map_or(Cell::Missing, |array| cell(array, row))
    }

    fn floats(&self, column: usize, rows: Range<usize>) -> Option<&[f64]> {
        let array = self.columns[column].as_ref()?.as_primitive_opt::<Float64Type>()?;
        (array.null_count() == 0).then(|| &array.values()[rows])
    }

    fn writes_rows(&self) -> bool {
        self.writes_rows
    }
}

/// Whether [`cell`] can read it.
fn is_readable(kind: &DataType) -> bool {
    use DataType::*;
    match kind {
        Dictionary(_, values) => is_readable(values),
        List(field) | LargeList(field) | FixedSizeList(field, _) => is_readable(field.data_type()),
        Struct(fields) => fields.iter().all(|field| is_readable(field.data_type())),
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => *scale >= 0,
        Null | Boolean | Utf8 | LargeUtf8 | Utf8View | Timestamp(..) | Date32 | Date64
        | Duration(_) => true,
        other => other.is_integer() || other.is_floating(),
    }
}

fn cell(array: &dyn Array, row: usize) -> Cell<'_> {
    use TimeUnit::*;
    macro_rules! value {
        ($kind:ty) => {
            array.as_primitive::<$kind>().value(row)
        };
    }
    macro_rules! nanoseconds {
        ($unit:expr, $s:ty, $ms:ty, $us:ty, $ns:ty) => {
            match $unit {
                Second => i128::from(value!($s)) * 1_000_000_000,
                Millisecond => i128::from(value!($ms)) * 1_000_000,
                Microsecond => i128::from(value!($us)) * 1000,
                Nanosecond => i128::from(value!($ns)),
            }
        };
    }
    fn list(values: &dyn Array, start: usize, length: usize) -> Cell<'_> {
        Cell::List((start..start + length).map(|element| cell(values, element)).collect())
    }
    match array.data_type() {
        _ if array.is_null(row) => Cell::Missing,
        DataType::Float64 => Cell::Float(value!(Float64Type)),
        DataType::Float32 => Cell::Single(value!(Float32Type)),
        DataType::Float16 => Cell::Float(value!(Float16Type).into()),
        DataType::Boolean => Cell::Boolean(array.as_boolean().value(row)),
        DataType::Utf8 => Cell::Text(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Cell::Text(array.as_string::<i64>().value(row)),
        DataType::Utf8View => Cell::Text(array.as_string_view().value(row)),
        &DataType::Decimal32(_, scale) => Cell::Decimal(value!(Decimal32Type).into(), scale as u8),
        &DataType::Decimal64(_, scale) => Cell::Decimal(value!(Decimal64Type).into(), scale as u8),
        &DataType::Decimal128(_, scale) => Cell::Decimal(value!(Decimal128Type), scale as u8),
        DataType::Date32 => Cell::LocalTime(i128::from(value!(Date32Type)) * DAY),
        DataType::Date64 => Cell::LocalTime(i128::from(value!(Date64Type)) * 1_000_000),
        DataType::Timestamp(unit, zone) => {
            let tick = nanoseconds!(
                unit,
                TimestampSecondType,
                TimestampMillisecondType,
                TimestampMicrosecondType,
                TimestampNanosecondType
            );
            if zone.is_some() { Cell::Instant(tick) } else { Cell::LocalTime(tick) }
        }
        DataType::Duration(unit) => Cell::Duration(nanoseconds!(
            unit,
            DurationSecondType,
            DurationMillisecondType,
            DurationMicrosecondType,
            DurationNanosecondType
        )),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            list(
                lists.values(),
                lists.value_offsets()[row] as usize,
                lists.value_length(row) as usize,
            )
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            list(
                lists.values(),
                lists.value_offsets()[row] as usize,
                lists.value_length(row) as usize,
            )
        }
        &DataType::FixedSizeList(_, length) => {
            list(array.as_fixed_size_list().values(), row * length as usize, length as usize)
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            Cell::Object(
                members.map(|(field, values)| (&**field.name(), cell(values, row))).collect(),
            )
        }
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => array.key(row).map_or(Cell::Missing, |key| cell(array.values(), key)),
            _ => Cell::Missing
        ),
        _ => downcast_integer_array!(
            array => Cell::Integer(array.value(row).into()),
            _ => Cell::Missing
        ),
    }
}

/// A table with these `names`, of which `stream` holds the columns at the positions `kept`. Raises
/// TypeError if one has a type that cannot be read in place.
#[pyfunction]
pub fn table_rows(
    stream: &Bound<PyAny>,
    names: Vec<String>,
    kept: Vec<usize>,
    writes_rows: bool,
) -> PyResult<Parts> {
    let batches = guarded(|| {
        let reader = RecordBatchStreamReader::from_pyarrow_bound(stream)?;
        let schema = reader.schema();
        if let Some(field) = schema.fields().iter().find(|field| !is_readable(field.data_type())) {
            return Err(PyTypeError::new_err(format!("cannot read {field}")));
        }
        let batches: Result<Vec<_>, _> = reader.collect();
        let mut batches = batches.map_err(|error| PyTypeError::new_err(error.to_string()))?;
        // The columns of a table without rows are checked too.
        batches.extend(batches.is_empty().then(|| RecordBatch::new_empty(schema)));
        Ok(batches)
    })?;
    let names: Arc<[String]> = names.into();
    let part = |batch: RecordBatch| {
        let mut columns = vec![None; names.len()];
        kept.iter().zip(batch.columns()).for_each(|(&at, array)| columns[at] = Some(array.clone()));
        ArrowTable::rows(names.clone(), columns, batch.num_rows(), writes_rows)
    };
    Ok(Parts(batches.into_iter().map(part).collect()))
}

#[pyfunction]
pub fn json_rows(lines: String) -> Parts {
    Parts(vec![Rows::JsonLines(lines)])
}
