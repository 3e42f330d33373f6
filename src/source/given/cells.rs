//! The cells of some rows of a program's table.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;

use super::table::{Cell, Table};
use crate::model::{
    Batch, Cells, Column, Counts, InputCells, LayoutId, Place, Spelling, Type, Value, Values,
};
use crate::query::field::{Field, Step};
use crate::source::columns::columns_named;

/// A column, and a path within it.
type CellPath = (usize, Vec<Step>);

/// What a block holds in place of bytes. It never leaves its process.
#[derive(Clone)]
pub struct TableSlice {
    pub table: Arc<dyn Table>,
    pub rows: Range<usize>,
    /// Where each of the job's fields lies, if the table has it.
    pub fields: Arc<[Option<CellPath>]>,
    pub spelling: Spelling,
}

impl fmt::Debug for TableSlice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "rows {:?} of a table", self.rows)
    }
}

/// The column of `table` that holds `field`, and the path within it.
pub fn find(table: &dyn Table, field: &Field) -> Option<(usize, Vec<Step>)> {
    let named = |name: &str| columns_named(table.columns(), name).first().copied();
    named(&field.name).map(|column| (column, Vec::new())).or_else(|| {
        let (Step::Key(first), rest) = field.path.split_first()? else { return None };
        let column = named(first)?;
        // Where the first value is not nested, `a.b` is likelier a slip than a path.
        let mut cells = (0..table.rows()).map(|row| table.cell(column, row));
        let first = cells.find(|cell| *cell != Cell::Missing);
        matches!(first, None | Some(Cell::List(_) | Cell::Object(_)))
            .then(|| (column, rest.to_vec()))
    })
}

struct TableCells {
    slice: TableSlice,
    start: Place,
    /// The texts and records that have been asked for.
    written: Bump,
}

impl TableSlice {
    pub fn decode(self, start: Place) -> Batch {
        let present = self.fields.iter().map(Option::is_some).collect();
        Batch {
            counts: Counts { rows: self.rows.len() as u64, present, ..Counts::default() },
            cells: Box::new(TableCells { slice: self, start, written: Bump::new() }),
            bad_rows: Vec::new(),
            layout: LayoutId::default(),
            is_tweets: false,
            lines: Vec::new(),
            arrival: None,
            warning: None,
            failure: None,
        }
    }

    fn cell(&self, column: usize, row: usize) -> Cell<'_> {
        self.table.cell(column, self.rows.start + row)
    }

    /// The values of a column, if they are what reading their texts would give.
    fn typed(&self, column: usize, wanted: Type) -> Option<Column> {
        let (rows, spelling) = (self.rows.len(), &self.spelling);
        (!wanted.is_text() && spelling.is_plain() && !spelling.has_nulls()).then_some(())?;
        let floats =
            self.table.floats(column, self.rows.clone()).filter(|_| wanted == Type::Number);
        if let Some(floats) =
            floats.filter(|all| !all.iter().fold(false, |any, one| any | one.is_nan()))
        {
            return Some(Column::new(Values::Floats(floats.to_vec())));
        }
        let mut typed = Column::new(match wanted {
            Type::Time => Values::Times(vec![0; rows]),
            _ => Values::Floats(vec![0.0; rows]),
        });
        for row in 0..rows {
            let value = match (self.cell(column, row), wanted) {
                (Cell::Missing, _) => Value::Missing,
                (Cell::Instant(tick), _) => time(tick)?,
                (Cell::LocalTime(tick), _) if spelling.time.zone.is_none() => time(tick)?,
                (cell, Type::Number) | (cell @ Cell::Integer(_), Type::Decimal) => cell.value()?,
                _ => return None,
            };
            typed.set(row, Ok(value));
        }
        Some(typed)
    }
}

/// None if its year is beyond ±9999.
fn time(tick: i128) -> Option<Value<'static>> {
    jiff::Timestamp::from_nanosecond(tick).ok().map(|_| Value::Time(tick))
}

impl TableCells {
    fn keep(&self, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        let mut text = Vec::with_capacity(32);
        write(&mut text);
        self.written.alloc_slice_copy(&text)
    }
}

impl Cells for TableCells {
    fn column(&self, field: usize, wanted: Type) -> Column {
        let whole = self.slice.fields[field].as_ref().filter(|(_, path)| path.is_empty());
        whole.and_then(|&(column, _)| self.slice.typed(column, wanted)).unwrap_or_else(|| {
            self.spelling()
                .column(self.slice.rows.len(), (field, wanted), |row| self.text(row, field))
        })
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        let Some((column, path)) = &self.slice.fields[field] else { return &[] };
        match self.slice.cell(*column, row) {
            Cell::Text(text) if path.is_empty() => text.as_bytes(),
            cell => self.keep(|text| cell.write_at(path, false, text)),
        }
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        self.slice.fields[field].as_ref().is_some_and(|(column, path)| {
            path.is_empty() && self.slice.cell(*column, row) == Cell::List(Vec::new())
        })
    }

    fn spelling(&self) -> &Spelling {
        &self.slice.spelling
    }
}

impl InputCells for TableCells {
    fn record(&self, row: usize) -> &[u8] {
        if !self.slice.table.writes_rows() {
            return b"{}";
        }
        let names = self.slice.table.columns().iter().enumerate();
        let members = names.map(|(column, name)| (&**name, self.slice.cell(column, row)));
        self.keep(|json| Cell::Object(members.collect()).write_json(json))
    }

    /// Rows have no bytes of their own.
    fn offset(&self, _row: usize) -> usize {
        0
    }

    fn place(&self, row: usize) -> Place {
        Place { line: self.start.line.map(|first| first + row as u64), ..self.start.clone() }
    }
}
