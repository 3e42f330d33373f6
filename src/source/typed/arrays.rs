//! Builds an Arrow array of a given type from cells.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray, StringViewArray, make_array, new_null_array};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer, i256};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, IntervalUnit};
use foldhash::HashMap;

use super::arrow::nanoseconds;
use super::cell::{Cell, shortest};
use super::record;
use crate::model::{DAY, Decimal, EXACT_WHOLE, Tick, Value};

/// The digits of a number, and how many of them lie after the point.
pub fn digits(cell: &Cell) -> Option<(i256, u32)> {
    let (digits, exponent) = match *cell {
        Cell::LongDecimal(ref digits, scale) => (i256::from_le_bytes(**digits), -i32::from(scale)),
        Cell::Decimal(digits, scale) => (i256::from_i128(digits), -i32::from(scale)),
        Cell::Integer(whole) => (i256::from_i128(whole), 0),
        Cell::Float(_) | Cell::Single(_) => {
            let (digits, exponent) =
                Decimal::from_number(cell.value().and_then(Value::number)?)?.parts();
            (i256::from_i128(digits), exponent)
        }
        _ => return None,
    };
    Some((shifted(digits, exponent.max(0) as u32)?, exponent.min(0).unsigned_abs()))
}

fn shifted(digits: i256, places: u32) -> Option<i256> {
    digits.checked_mul(i256::from_i128(10).checked_pow(places)?)
}

/// The bits that represent `cell` in a fixed-width column of type `kind`. `None` if the value does not fit exactly,
/// except that a float is rounded to fit `Float16`.
pub fn bits(cell: &Cell, kind: &DataType) -> Option<i256> {
    use DataType::*;
    let count = |tick: Tick, unit| {
        let length = nanoseconds(unit);
        i64::try_from(tick / length).ok().filter(|_| tick % length == 0).map(i128::from)
    };
    let whole = match (cell, kind) {
        (&Cell::Boolean(truth), Boolean) => truth.into(),
        (&Cell::Period(number, _), Int64) => number.into(),
        (&Cell::Integer(whole), _) if kind.is_integer() => {
            let (bits, is_signed) = (8 * kind.primitive_width()?, kind.is_signed_integer());
            let least = if is_signed { -1 << (bits - 1) } else { 0 };
            (least..least + (1 << bits)).contains(&whole).then_some(whole)?
        }
        (&Cell::Integer(whole), Float64) if whole.unsigned_abs() <= EXACT_WHOLE as u128 => {
            (whole as f64).to_bits().into()
        }
        (Cell::Float(number), Float64) => number.to_bits().into(),
        (&Cell::Single(number), Float64) => shortest(number).to_bits().into(),
        (Cell::Single(number), Float32) => number.to_bits().into(),
        (&Cell::Float(number), Float16) => half::f16::from_f64(number).to_bits().into(),
        (
            _,
            &(Decimal32(most, scale)
            | Decimal64(most, scale)
            | Decimal128(most, scale)
            | Decimal256(most, scale)),
        ) => {
            let (digits, own) = digits(cell)?;
            let digits = shifted(digits, u32::try_from(scale).ok()?.checked_sub(own)?)?;
            return (digits.checked_abs()? < shifted(i256::ONE, most.into())?).then_some(digits);
        }
        (&Cell::Date(days), Date32) => i32::try_from(days).ok()?.into(),
        (&Cell::Date(days), Timestamp(unit, None)) => count(Tick::from(days) * DAY, unit)?,
        (&Cell::Instant(tick), Timestamp(unit, Some(_)))
        | (&Cell::LocalTime(tick), Timestamp(unit, None))
        | (&Cell::Duration(tick), Duration(unit)) => count(tick, unit)?,
        (&Cell::TimeOfDay(since), Time32(unit) | Time64(unit)) => count(since.into(), unit)?,
        (&Cell::Duration(length @ 0..), Interval(IntervalUnit::DayTime))
            if length % 1_000_000 == 0 =>
        {
            (length / DAY) | (length % DAY / 1_000_000) << 32
        }
        _ => return None,
    };
    Some(i256::from_i128(whole))
}

fn bytes<'a>(cell: &'a Cell) -> &'a [u8] {
    match cell {
        Cell::Text(text) => text.as_bytes(),
        Cell::Bytes(bytes) => bytes,
        Cell::Uuid(bytes) => bytes,
        _ => &[],
    }
}

fn elements<'a, 'b>(cell: &'a Cell<'b>) -> &'a [Cell<'b>] {
    if let Cell::List(cells) | Cell::Map(cells) = cell { cells } else { &[] }
}

/// Where each of the parts with these `lengths` begins, and where the last ends.
fn offsets(lengths: impl Iterator<Item = usize>, kind: &DataType) -> Buffer {
    let ends = [0].into_iter().chain(lengths).scan(0, |end, length| {
        *end += length as i64;
        Some(*end)
    });
    match kind {
        DataType::LargeUtf8 | DataType::LargeBinary | DataType::LargeList(_) => ends.collect(),
        _ => ends.map(|end| end as i32).collect(),
    }
}

/// Fails if a cell does not fit the `kind`.
pub fn array(kind: &DataType, cells: &[&Cell]) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    let is_there = |cell: &&Cell| !matches!(cell, Cell::Missing);
    let all = || cells.iter().copied();
    let present = || all().map(|cell| Some(cell).filter(is_there));
    let data = ArrayData::builder(kind.clone()).len(cells.len());
    let data = data.nulls(Some(NullBuffer::from_iter(cells.iter().map(is_there))));
    let child =
        |kind: &DataType, cells: Vec<&Cell>| array(kind, &cells).map(|array| array.to_data());
    let unfit = || ArrowError::CastError(format!("a value does not fit the type {kind}"));
    let data = match kind {
        Null => return Ok(new_null_array(kind, cells.len())),
        Boolean => data.add_buffer(all().map(|cell| *cell == Cell::Boolean(true)).collect()),
        BinaryView => {
            return Ok(Arc::new(BinaryViewArray::from_iter(present().map(|cell| cell.map(bytes)))));
        }
        Utf8View => {
            let texts = present().map(|cell| str::from_utf8(bytes(cell?)).ok());
            return Ok(Arc::new(StringViewArray::from_iter(texts)));
        }
        Utf8 | LargeUtf8 | Binary | LargeBinary => data
            .add_buffer(offsets(all().map(|cell| bytes(cell).len()), kind))
            .add_buffer(all().map(bytes).collect::<Vec<_>>().concat().into()),
        &FixedSizeBinary(width) => {
            let padded =
                |cell| bytes(cell).iter().copied().chain(std::iter::repeat(0)).take(width as usize);
            data.add_buffer(all().flat_map(padded).collect())
        }
        List(element) | LargeList(element) | Map(element, _) => data
            .add_buffer(offsets(all().map(|cell| elements(cell).len()), kind))
            .add_child_data(child(element.data_type(), all().flat_map(elements).collect())?),
        FixedSizeList(element, length) => {
            let places =
                all().flat_map(|cell| (0..*length as usize).map(|at| elements(cell).get(at)));
            let cells = places.map(|cell| cell.unwrap_or(&Cell::Missing));
            data.add_child_data(child(element.data_type(), cells.collect())?)
        }
        Struct(members) => {
            let column = |(at, member): (usize, &arrow_schema::FieldRef)| {
                let cells = all().map(|cell| {
                    if let Cell::Object(own) = cell { &own[at].1 } else { &Cell::Missing }
                });
                child(member.data_type(), cells.collect())
            };
            data.child_data(members.iter().enumerate().map(column).collect::<Result<_, _>>()?)
        }
        Dictionary(key, value) => {
            let (mut known, mut values, mut keys) = (HashMap::default(), Vec::new(), Vec::new());
            for cell in present() {
                keys.push(cell.map_or(Cell::Missing, |cell| {
                    let key = known.entry(record::of(std::slice::from_ref(cell)));
                    Cell::Integer(*key.or_insert_with(|| {
                        values.push(cell);
                        values.len() as i128 - 1
                    }))
                }));
            }
            let keys = child(key, keys.iter().collect())?.into_builder();
            keys.data_type(kind.clone()).add_child_data(child(value, values)?)
        }
        _ => {
            let width = kind.primitive_width().ok_or_else(unfit)?;
            let mut values = MutableBuffer::new(width * cells.len());
            for cell in present() {
                let bits =
                    cell.map_or(Some(i256::ZERO), |cell| bits(cell, kind)).ok_or_else(unfit)?;
                values.extend_from_slice(&bits.to_le_bytes()[..width]);
            }
            data.add_buffer(values.into())
        }
    };
    data.align_buffers(true).build().map(make_array)
}
