//! The values of one field or expression, for all rows of a batch.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::clock::Tick;
use super::decimal::Decimal;
use super::problem::Problem;
use super::score::Number;
use super::spelling::unit::Unit;
use super::value::{Type, Value};

/// A stretch of a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The field that could not be read, and why. For a computed value, the field is [`COMPUTED`].
pub type Unreadable = (usize, Problem);

/// Stands in for a field's position where a value was computed, and no single field is to blame.
pub const COMPUTED: usize = usize::MAX;

/// The values of a column, in the narrowest form that holds them all. The form may differ from batch to batch, so it
/// may affect the speed of an operation but must never affect its result.
#[derive(Clone)]
pub enum Values {
    Booleans(Vec<bool>),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    /// Plain decimals: the nearest float of each, and its digits as a span of a buffer.
    Decimals(Vec<f64>, Rc<Vec<u8>>, Vec<Span>),
    Times(Vec<Tick>),
    /// Texts and lists, as spans of a buffer that may be the block itself.
    Texts(Rc<Vec<u8>>, Vec<Span>),
    /// Numbers that neither `i64` nor `f64` holds, or numbers among times and booleans.
    Mixed(Vec<Value<'static>>),
}

/// Typed values, and the rows that have none.
#[derive(Clone)]
pub struct Column {
    pub values: Values,
    /// For each row, whether it is missing or unreadable. Empty if none is.
    gaps: Vec<bool>,
    unreadable: BTreeMap<usize, Unreadable>,
    /// The distinct units of the numbers. `row_units` has each row's position in this list, from 1, or 0 for a bare
    /// number. Both are empty if all numbers are bare.
    units: Vec<Unit>,
    row_units: Vec<u32>,
}

impl Column {
    /// A column without gaps.
    pub fn new(values: Values) -> Column {
        let (gaps, unreadable, units, row_units) = Default::default();
        Column { values, gaps, unreadable, units, row_units }
    }

    /// A column of each row's `value`, which is of the type `wanted`.
    #[inline]
    pub fn from_fn<'a>(
        rows: usize,
        wanted: Type,
        mut value: impl FnMut(usize) -> Result<Value<'a>, Unreadable>,
    ) -> Column {
        if wanted.is_text() {
            return Column::from_texts(rows, |row, out| value(row).map(|value| value.write(out)));
        }
        let mut column = Column::new(Values::Floats(vec![0.0; rows]));
        (0..rows).for_each(|row| column.set(row, value(row)));
        column
    }

    /// A column of the texts that `write` appends for each row. A row for which it appends nothing is missing.
    pub fn from_texts(
        rows: usize,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), Unreadable>,
    ) -> Column {
        let (mut bytes, mut spans, mut gaps) = (Vec::new(), Vec::with_capacity(rows), Vec::new());
        for row in 0..rows {
            let start = bytes.len();
            let written = write(row, &mut bytes);
            spans.push(Span::new(start, bytes.len()));
            if written.is_err() || bytes.len() == start {
                gaps.push((row, written));
            }
        }
        let mut column = Column::new(Values::Texts(Rc::new(bytes), spans));
        gaps.into_iter()
            .for_each(|(row, written)| column.set(row, written.map(|()| Value::Missing)));
        column
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Values::Booleans(values) => values.len(),
            Values::Integers(values) => values.len(),
            Values::Floats(values) | Values::Decimals(values, ..) => values.len(),
            Values::Times(values) => values.len(),
            Values::Texts(_, spans) => spans.len(),
            Values::Mixed(values) => values.len(),
        }
    }

    /// A column of only these `rows`. Unreadable values are blamed on `field`, unless they were computed.
    pub fn gather(&self, rows: &[u32], field: usize) -> Column {
        let values = match &self.values {
            Values::Booleans(values) => Values::Booleans(gather(values, rows)),
            Values::Integers(values) => Values::Integers(gather(values, rows)),
            Values::Floats(values) => Values::Floats(gather(values, rows)),
            Values::Decimals(floats, bytes, spans) => {
                Values::Decimals(gather(floats, rows), bytes.clone(), gather(spans, rows))
            }
            Values::Times(values) => Values::Times(gather(values, rows)),
            Values::Texts(bytes, spans) => Values::Texts(bytes.clone(), gather(spans, rows)),
            Values::Mixed(values) => Values::Mixed(gather(values, rows)),
        };
        let unreadable = |(at, &row): (usize, &u32)| {
            let &(own, problem) = self.unreadable.get(&(row as usize))?;
            Some((at, (if own == COMPUTED { own } else { field }, problem)))
        };
        let suspects = if self.unreadable.is_empty() { &[] } else { rows };
        Column {
            values,
            gaps: gather(&self.gaps, rows),
            unreadable: suspects.iter().enumerate().filter_map(unreadable).collect(),
            units: self.units.clone(),
            row_units: gather(&self.row_units, rows),
        }
    }

    /// The values, if they are held as plain floats. The entries of missing and unreadable rows are arbitrary.
    pub fn as_floats(&self) -> Option<&[f64]> {
        if let Values::Floats(floats) = &self.values { Some(floats) } else { None }
    }

    /// The rows whose values are times.
    pub fn times(&self) -> impl Iterator<Item = usize> {
        let may_hold_times = matches!(self.values, Values::Times(_) | Values::Mixed(_));
        let rows = 0..if may_hold_times { self.len() } else { 0 };
        rows.filter(|&row| matches!(self.get(row), Ok(Value::Time(_))))
    }

    /// The nearest float of each value. The entries of missing and unreadable rows are arbitrary.
    pub fn floats(&self) -> Cow<'_, [f64]> {
        match &self.values {
            Values::Floats(floats) | Values::Decimals(floats, ..) => floats.into(),
            _ => (0..self.len()).map(|row| self.scalar(row).float().unwrap_or_default()).collect(),
        }
    }

    /// Whether every value can be read, and none has a unit.
    pub fn is_plain(&self) -> bool {
        self.unreadable.is_empty() && !self.has_units()
    }

    /// The rows that are missing or unreadable.
    pub fn gaps(&self) -> impl Iterator<Item = usize> {
        (0..self.gaps.len()).filter(|&row| self.gaps[row])
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Result<Value<'_>, Unreadable> {
        if self.gaps.get(row) == Some(&true) {
            return self.unreadable.get(&row).map_or(Ok(Value::Missing), |&why| Err(why));
        }
        Ok(match &self.values {
            Values::Texts(bytes, spans) => Value::Text(&bytes[spans[row].range()]),
            _ => self.scalar(row),
        })
    }

    /// Whether any number has a unit.
    pub fn has_units(&self) -> bool {
        !self.units.is_empty()
    }

    /// The unit of a row's number, unless that is bare.
    #[inline]
    pub fn unit(&self, row: usize) -> Option<&Unit> {
        self.units.get((*self.row_units.get(row)? as usize).checked_sub(1)?)
    }

    /// Gives the numbers of `rows` their unit.
    pub fn set_unit(&mut self, rows: impl IntoIterator<Item = usize>, unit: &Unit) {
        if unit.is_bare() {
            return;
        }
        // Search only the last 16 units, to bound the cost. A field with more is about to fail the check of units.
        let mut recent = self.units.len().saturating_sub(16)..self.units.len();
        let known = recent.find(|&known| self.units[known] == *unit).unwrap_or_else(|| {
            self.units.push(unit.clone());
            self.units.len() - 1
        });
        self.row_units.resize(self.len(), 0);
        rows.into_iter().for_each(|row| self.row_units[row] = known as u32 + 1);
    }

    /// The text of a row; empty if it has none.
    #[inline]
    pub fn text(&self, row: usize) -> &[u8] {
        self.get(row).map_or(&[], Value::text)
    }

    /// Sets a row's value, and widens the column's form if necessary. A `Value::Text` is stored as missing. A row
    /// that is already a gap stays one.
    #[inline]
    pub fn set(&mut self, row: usize, value: Result<Value<'_>, Unreadable>) {
        match (&mut self.values, value) {
            (_, Ok(Value::Missing | Value::Text(_)) | Err(_)) => {
                self.gaps.resize(self.len(), false);
                self.gaps[row] = true;
                self.unreadable.extend(value.err().map(|why| (row, why)));
            }
            (Values::Booleans(values), Ok(Value::Boolean(truth))) => values[row] = truth,
            (Values::Times(values), Ok(Value::Time(tick))) => values[row] = tick,
            (Values::Floats(values), Ok(Value::Number(Number { nearest, remainder: 0 }))) => {
                values[row] = nearest
            }
            (Values::Mixed(values), Ok(value)) => values[row] = value.without_text(),
            (_, Ok(_)) => {
                self.values = Values::Mixed((0..self.len()).map(|row| self.scalar(row)).collect());
                self.set(row, value);
            }
        }
    }

    #[inline(always)]
    fn scalar(&self, row: usize) -> Value<'static> {
        match &self.values {
            Values::Booleans(values) => Value::Boolean(values[row]),
            Values::Integers(values) => Value::Number(values[row].into()),
            Values::Floats(values) => Value::Number(values[row].into()),
            Values::Decimals(floats, bytes, spans) => {
                written(floats[row], &bytes[spans[row].range()])
            }
            Values::Times(values) => Value::Time(values[row]),
            Values::Texts(..) => Value::Missing,
            Values::Mixed(values) => values[row],
        }
    }
}

/// The plain decimal that `text` spells, with either mark.
#[inline(never)]
fn written(nearest: f64, text: &[u8]) -> Value<'static> {
    let mark = if text.contains(&b',') { b',' } else { b'.' };
    Decimal::parse_with(text, mark).map_or(Value::Number(nearest.into()), Value::Decimal)
}

/// The entries of `all` at the positions `rows`. An empty `all`, which stands for defaults, stays empty.
pub fn gather<T: Copy>(all: &[T], rows: &[u32]) -> Vec<T> {
    if all.is_empty() { Vec::new() } else { rows.iter().map(|&row| all[row as usize]).collect() }
}
