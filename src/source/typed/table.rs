//! What a table of typed values must offer.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::Fields;

use super::cell::Cell;

/// Rows in memory, which a job reads in place.
pub trait Table: Send + Sync {
    /// The names of its columns.
    fn columns(&self) -> &[String];

    /// The number of its rows.
    fn rows(&self) -> usize;

    /// One value. Columns and rows are counted from 0.
    fn cell(&self, column: usize, row: usize) -> Cell<'_>;

    /// The values of some `rows` at once, if the column is stored as a slice of floats. NaN is missing.
    fn floats(&self, _column: usize, _rows: Range<usize>) -> Option<&[f64]> {
        None
    }

    /// Whether a result's `row` should contain the cells. Return false to save time if you look rows up by `n`.
    fn writes_rows(&self) -> bool {
        true
    }

    /// The type of each column, if it declares them.
    #[doc(hidden)]
    fn types(&self) -> Option<&Fields> {
        None
    }

    /// Why a requested column could not be read. The column's cells have been returned as missing.
    #[doc(hidden)]
    fn fault(&self) -> Option<&str> {
        None
    }
}

/// Rows for a job.
#[derive(Clone)]
#[non_exhaustive]
pub enum Rows {
    /// Typed columns.
    Table(Arc<dyn Table>),
    /// A JSON object on each line.
    JsonLines(String),
}

impl std::fmt::Debug for Rows {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Rows")
    }
}
