//! Typed rows that are read again from their [records](super::record).

use std::sync::Arc;

use arrow_schema::Fields;
use serde_bytes::ByteBuf;

use super::cell::Cell;
use super::cells::TableSlice;
use super::record;
use super::table::Table;
use crate::model::Spelling;
use crate::source::layout::Layout;

struct StoredTable {
    names: Vec<String>,
    types: Option<Fields>,
    records: Vec<ByteBuf>,
}

impl Table for StoredTable {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn rows(&self) -> usize {
        self.records.len()
    }

    fn cell(&self, column: usize, row: usize) -> Cell<'_> {
        record::cells(&self.records[row]).into_iter().flatten().nth(column).unwrap_or(Cell::Missing)
    }

    fn types(&self) -> Option<&Fields> {
        self.types.as_ref()
    }
}

/// The record of each row of a `slice`.
pub fn stored_rows(slice: &TableSlice) -> Vec<ByteBuf> {
    let cells = |row| {
        Vec::from_iter((0..slice.table.columns().len()).map(|column| slice.table.cell(column, row)))
    };
    slice.rows.clone().map(|row| record::of(&cells(row)).into()).collect()
}

/// A slice of the rows in `records`, for a job with this `spelling`. Call `Block::locate` before decoding it.
pub fn slice_of(records: Vec<ByteBuf>, layout: &Layout, spelling: &Spelling) -> Box<TableSlice> {
    let (format, rows) = (layout.format(), 0..records.len());
    let types = if let Layout::Typed(layout) = layout { layout.types() } else { None };
    let table = Arc::new(StoredTable { names: format.names().to_vec(), types, records });
    let (fields, undecoded) = Default::default();
    Box::new(TableSlice { table, rows, fields, undecoded, spelling: format.spelling(spelling) })
}
