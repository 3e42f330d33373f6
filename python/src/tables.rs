//! Turns Python data into rows that a job can read.
//!
//! A table, such as a data frame, arrives through the Arrow C stream interface. Other data arrives as JSON Lines.

use std::sync::Arc;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_pyarrow::FromPyArrow;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use skystream::{ArrowTable, Rows};

use crate::calls::guarded;

/// A job's input rows. A table has one part for each Arrow record batch, and JSON Lines are a single part.
#[pyclass(frozen)]
pub struct Parts(pub Vec<Rows>);

/// Wraps one record batch as rows; see `table_rows` for the arguments. Raises `TypeError` if a column has an
/// unsupported type.
pub fn rows(
    batch: RecordBatch,
    names: &[String],
    kept: &[usize],
    writes_rows: bool,
) -> PyResult<Rows> {
    let table =
        ArrowTable::of_batch(batch, names, kept, writes_rows).map_err(PyTypeError::new_err)?;
    Ok(Rows::Table(Arc::new(table)))
}

/// Reads a table from an Arrow stream, which may hold only some of the table's columns.
///
/// For example, if `names` is `["a", "b", "c"]` and `kept` is `[0, 2]`, then `stream` holds `a` and `c`, and `b` reads
/// as missing. `writes_rows` says whether each row of the result includes its cells.
#[pyfunction]
pub fn table_rows(
    stream: &Bound<PyAny>,
    names: Vec<String>,
    kept: Vec<usize>,
    writes_rows: bool,
) -> PyResult<Parts> {
    guarded(|| {
        let reader = RecordBatchStreamReader::from_pyarrow_bound(stream)?;
        let schema = reader.schema();
        let batches: Result<Vec<_>, _> = reader.collect();
        let mut batches = batches.map_err(|error| PyTypeError::new_err(error.to_string()))?;
        // Add an empty batch, so that the columns are checked even if the table has no rows.
        if batches.is_empty() {
            batches.push(RecordBatch::new_empty(schema));
        }
        let parts = batches.into_iter().map(|batch| rows(batch, &names, &kept, writes_rows));
        parts.collect::<PyResult<_>>().map(Parts)
    })
}

#[pyfunction]
pub fn json_rows(lines: String) -> Parts {
    Parts(vec![Rows::JsonLines(lines)])
}

/// Whether one of the `texts` is a label for totals, such as `Total` or `Mean`.
#[pyfunction]
pub fn has_total_label(texts: Vec<Bound<PyString>>) -> bool {
    texts.iter().any(|text| skystream::label_word(&text.to_string_lossy()).is_some())
}
