//! One typed value of a table, and how it is written as text and in a result.

use std::io::Write;

use arrow_buffer::i256;
use serde::{Deserialize, Serialize};

use crate::model::{DAY, Datum, LIST_MARK, MINUTE, POWERS, SECOND, Tick, Value, civil_time};
use crate::query::expressions::field::Step;

// Checkpoints store a variant by its position, so a new one goes last.
/// A value in a [`Table`](crate::Table). It means what it would in a Parquet file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cell<'a> {
    /// No value.
    Missing,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i128),
    /// A number. NaN is missing.
    Float(f64),
    /// A 32-bit float. It is read as the shortest decimal that gives the same float.
    Single(f32),
    /// A decimal: its digits as an integer, and how many of them lie after the point.
    Decimal(i128, u8),
    /// Nanoseconds since 1970, in UTC.
    Instant(i128),
    /// Nanoseconds since 1970 on a clock without a zone. The job's `time-zone` says which zone is meant.
    LocalTime(i128),
    /// A length of time, in nanoseconds.
    Duration(i128),
    /// A text. It is parsed like a CSV cell if the job needs a number or a time.
    Text(&'a str),
    /// A list.
    List(Vec<Cell<'a>>),
    /// Values by name.
    Object(Vec<(&'a str, Cell<'a>)>),
    /// Days since 1970.
    Date(i64),
    /// Nanoseconds since midnight.
    TimeOfDay(i64),
    /// Bytes. They read as text if they are UTF-8, and else as hexadecimal.
    Bytes(&'a [u8]),
    /// A UUID.
    Uuid([u8; 16]),
    /// A decimal whose digits are a little-endian integer of 256 bits.
    LongDecimal(Box<[u8; 32]>, u8),
    /// Months and nanoseconds. Months vary in length, so an interval cannot be ranked.
    Interval(i32, i128),
    /// A calendar period, as pandas has them: its number, and its start. It is read as its start.
    Period(i64, Box<Cell<'a>>),
    /// Entries, each an object of a key and a value.
    Map(Vec<Cell<'a>>),
}

impl<'a> Cell<'a> {
    /// Its value, if it is a number, a boolean or missing.
    #[inline]
    pub(crate) fn value(&self) -> Option<Value<'static>> {
        Some(match *self {
            Cell::Missing => Value::Missing,
            Cell::Boolean(truth) => Value::Boolean(truth),
            Cell::Integer(whole) => Value::Number(i64::try_from(whole).ok()?.into()),
            Cell::Float(number) if number.is_nan() => Value::Missing,
            Cell::Float(number) => Value::Number(number.into()),
            Cell::Single(number) => return Cell::Float(shortest(number)).value(),
            _ => return None,
        })
    }

    /// Whether the value is read by parsing its text, as the cells of text formats are.
    pub(crate) fn is_spelled(&self) -> bool {
        use Cell::*;
        matches!(
            self,
            Text(_) | Bytes(_) | Duration(_) | TimeOfDay(_) | List(_) | Object(_) | Map(_)
        )
    }

    /// The keys and values of a map.
    fn entries(entries: &[Cell<'a>]) -> impl Iterator<Item = (String, Cell<'a>)> {
        entries.iter().filter_map(|entry| match entry {
            Cell::Object(parts) => Some((parts.first()?.1.shown(), parts.last()?.1.clone())),
            _ => None,
        })
    }

    /// The element or member that `step` selects from this cell.
    pub(crate) fn part(&self, step: &Step) -> Option<Cell<'a>> {
        match (self, step) {
            (Cell::List(cells), &Step::Index(index)) => cells.get(index).cloned(),
            (Cell::Object(members), Step::Key(key)) => {
                members.iter().find(|(name, _)| name == key).map(|(_, cell)| cell.clone())
            }
            (Cell::Map(entries), Step::Key(key)) => {
                Cell::entries(entries).find(|(name, _)| name == key).map(|(_, cell)| cell)
            }
            _ => None,
        }
    }

    /// Appends the text at `path`. Each list element starts with `LIST_MARK`, as in the JSON reader.
    pub(crate) fn write_at(&self, path: &[Step], is_element: bool, out: &mut Vec<u8>) {
        match (self, path.first()) {
            (Cell::List(cells), None | Some(Step::Each)) => {
                let rest = path.get(1..).unwrap_or_default();
                cells.iter().for_each(|cell| cell.write_at(rest, true, out));
            }
            (_, None) => {
                if is_element {
                    out.push(LIST_MARK);
                }
                self.write_text(out);
            }
            (_, Some(step)) => {
                if let Some(cell) = self.part(step) {
                    cell.write_at(&path[1..], is_element, out);
                }
            }
        }
    }

    /// The text that a CSV output shows for this cell.
    pub(crate) fn shown(&self) -> String {
        let mut text = Vec::new();
        match self.value().and_then(Value::float) {
            Some(number) if number.is_finite() => self.datum().write_json(&mut text),
            _ => self.write_text(&mut text),
        }
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Appends a text that reads back as the same value.
    fn write_text(&self, out: &mut Vec<u8>) {
        let _ = match *self {
            Cell::Integer(whole) => write!(out, "{whole}"),
            Cell::Decimal(digits, scale) => write!(out, "{}", decimal(digits, scale.into())),
            Cell::LongDecimal(ref digits, scale) => {
                write!(out, "{}", decimal(i256::from_le_bytes(**digits), scale.into()))
            }
            Cell::Instant(tick) => write_time(tick, out, |time| format!("{time}Z")),
            Cell::LocalTime(tick) => write_time(tick, out, |time| time.to_string()),
            Cell::Date(days) => {
                write_time(Tick::from(days) * DAY, out, |time| time.date().to_string())
            }
            Cell::TimeOfDay(since) => {
                let (minutes, rest) = (Tick::from(since) / MINUTE, Tick::from(since) % MINUTE);
                let zero = if rest < 10 * SECOND { "0" } else { "" };
                write!(out, "{:02}:{:02}:{zero}{}", minutes / 60, minutes % 60, seconds(rest))
            }
            Cell::Duration(length) => write!(out, "{}s", seconds(length)),
            Cell::Interval(months, rest) => write!(out, "P{months}M+{}s", seconds(rest)),
            Cell::Period(_, ref start) => return start.write_text(out),
            Cell::Text(text) => out.write_all(text.as_bytes()),
            Cell::Bytes(bytes) if str::from_utf8(bytes).is_ok() => out.write_all(bytes),
            Cell::Bytes(bytes) => {
                out.extend(b"0x");
                bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
            }
            Cell::Uuid(bytes) => bytes.iter().enumerate().try_for_each(|(at, byte)| {
                write!(out, "{}{byte:02x}", if [4, 6, 8, 10].contains(&at) { "-" } else { "" })
            }),
            Cell::List(_) | Cell::Object(_) | Cell::Map(_) => return self.datum().write_json(out),
            _ => {
                if let Some(value) = self.value() {
                    value.write(out);
                }
                return;
            }
        };
    }

    /// The cell as a value in a result. A type that JSON lacks becomes text, as CSV would show it.
    pub(crate) fn datum(&self) -> Datum<'a> {
        match *self {
            Cell::Missing => Datum::Missing,
            Cell::Boolean(truth) => Datum::Boolean(truth),
            Cell::Integer(whole) => Datum::Integer(whole),
            Cell::Float(number) if number.is_nan() => Datum::Missing,
            Cell::Float(number) if number.is_finite() => Datum::Float(number),
            Cell::Single(number) => Cell::Float(shortest(number)).datum(),
            Cell::Decimal(..) | Cell::LongDecimal(..) => Datum::Decimal(self.shown().into()),
            Cell::Text(text) => Datum::Text(text.into()),
            Cell::List(ref cells) => Datum::List(cells.iter().map(Cell::datum).collect()),
            Cell::Object(ref members) => Datum::Object(
                members.iter().map(|&(name, ref cell)| (name.into(), cell.datum())).collect(),
            ),
            Cell::Map(ref entries) => Datum::Object(
                Cell::entries(entries).map(|(name, cell)| (name.into(), cell.datum())).collect(),
            ),
            _ => Datum::Text(self.shown().into()),
        }
    }
}

/// Writes out a number of which `scale` digits lie after the point: 1234 with a scale of 2 is `12.34`.
pub fn decimal(unscaled: impl ToString, scale: usize) -> String {
    let text = unscaled.to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let digits = format!("{digits:0>0$}", scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
}

fn seconds(nanoseconds: Tick) -> String {
    decimal(nanoseconds, 9).trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// Formats a time with `spell`. A time beyond the years ±9999 is written as infinity, which is what databases mean by
/// it.
fn write_time(
    tick: Tick,
    out: &mut Vec<u8>,
    spell: fn(jiff::civil::DateTime) -> String,
) -> std::io::Result<()> {
    let endless = || if tick < 0 { "-infinity" } else { "infinity" }.to_owned();
    out.write_all(civil_time(tick).map_or_else(endless, spell).as_bytes())
}

/// The shortest decimal that a 32-bit float stands for, so that 0.1 is 0.1 in a condition.
#[inline]
pub fn shortest(single: f32) -> f64 {
    // Adding this constant and subtracting it again rounds to a whole number.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let exact = f64::from(single);
    // The power of ten of the leading digit, or one less.
    let magnitude = (((single.to_bits() >> 23 & 0xff) as i32 - 127) * 1233) >> 12;
    let first = usize::try_from(5 - magnitude).ok();
    match first.and_then(|first| POWERS.get(first..)?.first_chunk::<4>()) {
        Some(powers) => {
            let rounded = powers.map(|power| (exact * power + ROUNDER - ROUNDER) / power);
            rounded
                .into_iter()
                .rfold(exact, |long, short| if short as f32 == single { short } else { long })
        }
        None if single == 0.0 => 0.0,
        None => format!("{single:e}").parse().unwrap_or(exact),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::elements;

    #[test]
    fn a_list_keeps_its_missing_elements() {
        let mut text = Vec::new();
        let list = Cell::List(vec![Cell::Missing, Cell::Integer(5), Cell::Missing]);
        list.write_at(&[], false, &mut text);
        assert_eq!(Vec::from_iter(elements(&text)), [&b""[..], b"5", b""]);
    }
}
