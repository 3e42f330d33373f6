//! Tables that come through the Arrow C stream interface, and rows as JSON.

use std::sync::Arc;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_pyarrow::FromPyArrow;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use skystream::{ArrowTable, Rows};

use crate::calls::guarded;

/// Rows for a job, in one part or several.
#[pyclass(frozen)]
pub struct Parts(pub Vec<Rows>);

/// Raises TypeError if a column has a type that cannot be read in place.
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

/// A table with these `names`, of which `stream` holds the columns at the positions `kept`.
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
        // The columns of a table without rows are checked too.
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
