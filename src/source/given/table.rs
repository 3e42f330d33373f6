//! What a program's table must offer.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use crate::model::{LIST_MARK, Value};
use crate::query::field::Step;
use crate::source::parquet::kind::{Kind, decimal, seconds, shortest, write_time};

/// Rows in memory, which a job reads in place.
pub trait Table: Send + Sync {
    /// The names of its columns.
    fn columns(&self) -> &[String];

    /// The number of its rows.
    fn rows(&self) -> usize;

    /// One value. Both are counted from 0.
    fn cell(&self, column: usize, row: usize) -> Cell<'_>;

    /// The values of some `rows` at once, if the column holds them side by side. NaN is missing.
    fn floats(&self, _column: usize, _rows: Range<usize>) -> Option<&[f64]> {
        None
    }

    /// Whether a result's `row` is to hold the cells. A caller that looks rows up by `n` saves time.
    fn writes_rows(&self) -> bool {
        true
    }
}

/// A value in a [`Table`]. It means what it would in a Parquet file.
#[derive(Clone, Debug, PartialEq)]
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
    /// The same, as the shortest decimal that it stands for.
    Single(f32),
    /// Digits, of which so many lie after the point.
    Decimal(i128, u8),
    /// Nanoseconds since 1970, in UTC.
    Instant(i128),
    /// The same on a clock without a zone, which is that of `time-zone`.
    LocalTime(i128),
    /// Nanoseconds.
    Duration(i128),
    /// A text, which may spell any other value.
    Text(&'a str),
    /// A list.
    List(Vec<Cell<'a>>),
    /// Values by name.
    Object(Vec<(&'a str, Cell<'a>)>),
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

impl Cell<'_> {
    /// Its value, if it is a number, a boolean or missing.
    #[inline]
    pub(super) fn value(&self) -> Option<Value<'static>> {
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

    /// Appends the text at `path`, as the JSON reader would give it.
    pub(super) fn write_at(&self, path: &[Step], is_element: bool, out: &mut Vec<u8>) {
        let found = match (self, path.first()) {
            (Cell::List(cells), None | Some(Step::Each)) => {
                let rest = path.get(1..).unwrap_or_default();
                return cells.iter().for_each(|cell| cell.write_at(rest, true, out));
            }
            (Cell::Missing, _) => None,
            (_, None) => {
                out.extend(is_element.then_some(LIST_MARK));
                return self.write_text(out);
            }
            (Cell::List(cells), Some(&Step::Index(index))) => cells.get(index),
            (Cell::Object(members), Some(Step::Key(key))) => {
                members.iter().find(|(name, _)| name == key).map(|(_, cell)| cell)
            }
            _ => None,
        };
        found.into_iter().for_each(|cell| cell.write_at(&path[1..], is_element, out));
    }

    fn write_text(&self, out: &mut Vec<u8>) {
        let _ = match *self {
            Cell::Integer(whole) => write!(out, "{whole}"),
            Cell::Decimal(digits, scale) => out.write_all(decimal(digits.into(), scale).as_bytes()),
            Cell::Instant(tick) => write_time(tick, Kind::Timestamp { unit: 1, is_utc: true }, out),
            Cell::LocalTime(tick) => {
                write_time(tick, Kind::Timestamp { unit: 1, is_utc: false }, out)
            }
            Cell::Duration(length) => write!(out, "{}s", seconds(length)),
            Cell::Text(text) => out.write_all(text.as_bytes()),
            Cell::List(_) | Cell::Object(_) => return self.write_json(out),
            _ => return self.value().into_iter().for_each(|value| value.write(out)),
        };
    }

    pub(super) fn write_json(&self, out: &mut Vec<u8>) {
        let start = out.len();
        match self {
            Cell::List(cells) => {
                out.push(b'[');
                for cell in cells {
                    out.extend((out.len() > start + 1).then_some(b','));
                    cell.write_json(out);
                }
                out.push(b']');
            }
            Cell::Object(members) => {
                out.push(b'{');
                for (name, cell) in members {
                    out.extend((out.len() > start + 1).then_some(b','));
                    Cell::Text(name).write_json(out);
                    out.push(b':');
                    cell.write_json(out);
                }
                out.push(b'}');
            }
            Cell::Float(_) | Cell::Single(_) => match self.value().and_then(Value::float) {
                Some(number) if number.is_infinite() => {
                    out.extend(format!("{}e999", number.signum()).bytes())
                }
                number => _ = serde_json::to_writer(out, &number),
            },
            Cell::Missing => out.extend(b"null"),
            Cell::Boolean(_) | Cell::Integer(_) | Cell::Decimal(..) => self.write_text(out),
            _ => {
                self.write_text(out);
                let text = out.split_off(start);
                // Writing to memory cannot fail.
                let _ = serde_json::to_writer(out, &String::from_utf8_lossy(&text));
            }
        }
    }
}
