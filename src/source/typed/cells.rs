//! Reads a slice of a typed table as the columns of a batch.
//!
//! Numbers and times are converted directly where possible. Any other value is written as text and parsed as in CSV.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;

use super::cell::Cell;
use super::table::Table;
use super::{paths, record};
use crate::model::{
    Batch, Cells, Column, Counts, DAY, EXACT_WHOLE, Error, InputCells, POWERS, Place, Spelling,
    Tick, Type, Value, Values, civil_time,
};
use crate::query::demand::Demand;
use crate::query::expressions::field::{Field, Step};
use crate::source::decoding::columns::columns_named;
use crate::source::files::hive;

/// Where the values of a field are.
#[derive(Clone)]
pub enum Location {
    /// A column, and a path within it.
    Column(usize, Vec<Step>),
    /// The same value for every row, taken from the input's path.
    Constant(String),
}

/// The rows of a typed table that a block holds in place of bytes. A slice is never sent to another process.
#[derive(Clone)]
pub struct TableSlice {
    pub table: Arc<dyn Table>,
    pub rows: Range<usize>,
    /// Where each of the job's fields lies, if the table has it.
    pub fields: Arc<[Option<Location>]>,
    /// The columns that the worker must decode first. Empty if the reader has already decoded them.
    pub undecoded: Vec<usize>,
    pub spelling: Spelling,
}

impl fmt::Debug for TableSlice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "rows {:?} of a table", self.rows)
    }
}

/// The column of `table` that holds `field`, and the path within it.
fn find(table: &dyn Table, field: &Field) -> Option<Location> {
    if let Some(types) = table.types() {
        return paths::find(types, field).map(|found| Location::Column(found.column, found.path));
    }
    let named = |name: &str| columns_named(table.columns(), name).first().copied();
    named(&field.name).map(|column| Location::Column(column, Vec::new())).or_else(|| {
        let (Step::Key(first), rest) = field.path.split_first()? else { return None };
        let column = named(first)?;
        // If the column's first value is not nested, `a.b` is more likely a typo than a path.
        let mut cells = (0..table.rows()).map(|row| table.cell(column, row));
        let first = cells.find(|cell| *cell != Cell::Missing);
        matches!(first, None | Some(Cell::List(_) | Cell::Object(_)))
            .then(|| Location::Column(column, rest.to_vec()))
    })
}

/// Where each field of `demand` lies in the `table` of an `input`.
pub fn locate(table: &dyn Table, demand: &Demand, input: &str) -> Arc<[Option<Location>]> {
    let mut fields = Vec::from_iter(demand.fields.iter().map(|field| find(table, field)));
    for (field, value) in hive::values(demand, input) {
        fields[field].get_or_insert(Location::Constant(value));
    }
    fields.into()
}

/// Decodes these `columns` now. Fails if the table is damaged.
pub fn decode_columns(table: &dyn Table, columns: &[usize]) -> Result<(), Error> {
    columns.iter().for_each(|&column| _ = table.cell(column, 0));
    table.fault().map_or(Ok(()), |cause| Err(record::damaged(cause)))
}

struct TableCells {
    slice: TableSlice,
    start: Place,
    /// An arena for the texts and records that have been formatted on demand.
    written: Bump,
}

impl TableSlice {
    /// If an undecoded column is damaged, the batch has no rows, and fails at the table's first row.
    pub fn decode(mut self, start: Place) -> Batch {
        let mut failure = None;
        if !self.undecoded.is_empty()
            && let Err(error) = decode_columns(&*self.table, &self.undecoded)
        {
            let line = start.line.map(|line| line - self.rows.start as u64);
            (failure, self.rows.end) =
                (Some(error.at(Place { line, ..start.clone() })), self.rows.start);
        }
        let present = self.fields.iter().map(Option::is_some).collect();
        let counts = Counts { rows: self.rows.len() as u64, present, ..Counts::default() };
        let cells = TableCells { slice: self, start, written: Bump::new() };
        Batch { failure, ..Batch::new(Box::new(cells), counts) }
    }

    fn cell(&self, column: usize, row: usize) -> Cell<'_> {
        self.table.cell(column, self.rows.start + row)
    }

    /// Converts a column directly, without going through text. `None` if that might give other values than parsing the
    /// text.
    fn typed(&self, column: usize, wanted: Type) -> Option<Column> {
        let (rows, spelling) = (self.rows.len(), &self.spelling);
        if wanted.is_text() || !spelling.is_plain() {
            return None;
        }
        if wanted == Type::Number
            && let Some(floats) = self.table.floats(column, self.rows.clone())
            && !floats.iter().fold(false, |any, one| any | one.is_nan())
        {
            return Some(Column::new(Values::Floats(floats.to_vec())));
        }
        let small = |row| match self.cell(column, row) {
            Cell::Integer(whole) => i32::try_from(whole).ok().map(i64::from),
            _ => None,
        };
        if let Some(wholes) =
            (wanted == Type::Decimal).then(|| (0..rows).map(small).collect()).flatten()
        {
            return Some(Column::new(Values::Integers(wholes)));
        }
        let mut typed = Column::new(match wanted {
            Type::Time => Values::Times(vec![0; rows]),
            _ => Values::Floats(vec![0.0; rows]),
        });
        let (is_utc, has_nulls) = (spelling.time.zone.is_none(), spelling.has_nulls());
        for row in 0..rows {
            let value = match (self.cell(column, row), wanted) {
                (Cell::Missing, _) => Value::Missing,
                (cell @ (Cell::Integer(_) | Cell::Float(_) | Cell::Single(_)), Type::Number)
                | (cell @ Cell::Integer(_), Type::Decimal) => cell.value()?,
                (Cell::Decimal(digits, scale), Type::Number)
                    if digits.abs() < EXACT_WHOLE as i128 =>
                {
                    Value::Number((digits as f64 / POWERS.get(usize::from(scale))?).into())
                }
                // `--null` may match the text of any other kind of value.
                _ if has_nulls => return None,
                (Cell::Boolean(truth), Type::Number) => Value::Boolean(truth),
                (Cell::Instant(tick), _) => time(tick)?,
                (Cell::LocalTime(tick), _) if is_utc => time(tick)?,
                (Cell::Date(days), _) if is_utc => time(Tick::from(days) * DAY)?,
                _ => return None,
            };
            typed.set(row, Ok(value));
        }
        Some(typed)
    }
}

/// None if its year is beyond ±9999.
fn time(tick: Tick) -> Option<Value<'static>> {
    (tick.abs() < 2_900_000 * DAY || civil_time(tick).is_some()).then_some(Value::Time(tick))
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
        let typed = match &self.slice.fields[field] {
            Some(Location::Column(column, path)) if path.is_empty() => {
                self.slice.typed(*column, wanted)
            }
            _ => None,
        };
        typed.unwrap_or_else(|| {
            self.spelling()
                .column(self.slice.rows.len(), field, wanted, |row| self.text(row, field))
        })
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        let (column, path) = match &self.slice.fields[field] {
            Some(Location::Column(column, path)) => (column, path),
            Some(Location::Constant(text)) => return text.as_bytes(),
            None => return &[],
        };
        match self.slice.cell(*column, row) {
            Cell::Text(text) if path.is_empty() => text.as_bytes(),
            cell => self.keep(|text| cell.write_at(path, false, text)),
        }
    }

    fn value(&self, row: usize, field: usize) -> Value<'_> {
        let typed = match &self.slice.fields[field] {
            Some(Location::Column(column, path)) => {
                path.iter().try_fold(self.slice.cell(*column, row), |cell, step| cell.part(step))
            }
            _ => None,
        };
        match typed.as_ref().and_then(Cell::value) {
            Some(value) => value.rounded(),
            None => Value::Text(self.text(row, field)),
        }
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        let Some(Location::Column(column, path)) = &self.slice.fields[field] else { return false };
        let mut steps = path.iter().take_while(|&step| *step != Step::Each);
        let cell = steps.try_fold(self.slice.cell(*column, row), |cell, step| cell.part(step));
        matches!(cell, Some(Cell::List(_))) && self.text(row, field).is_empty()
    }

    fn spelling(&self) -> &Spelling {
        &self.slice.spelling
    }
}

impl InputCells for TableCells {
    fn record(&self, row: usize) -> &[u8] {
        let table = &self.slice.table;
        let columns = 0..if table.writes_rows() { table.columns().len() } else { 0 };
        let cells: Vec<Cell> = columns.map(|column| self.slice.cell(column, row)).collect();
        self.written.alloc_slice_copy(&match table.fault() {
            Some(cause) => record::lost(&record::damaged(cause).at(self.place(row))),
            None => record::of(&cells),
        })
    }

    /// Offsets in a table count rows, not bytes.
    fn offset(&self, row: usize) -> usize {
        row
    }

    fn place(&self, row: usize) -> Place {
        Place { line: self.start.line.map(|first| first + row as u64), ..self.start.clone() }
    }
}
