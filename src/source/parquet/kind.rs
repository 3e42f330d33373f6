//! What the stored values of a column mean, as typed values and as text.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::Offset;
use num_bigint::{BigInt, Sign};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::schema::types::ColumnDescriptor;
use serde::{Deserialize, Serialize};

use crate::model::{EXACT_WHOLE, Tick, Value};

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
const JULIAN_1970: Tick = 2_440_588;

/// The powers of ten that floats hold exactly.
const POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];

/// Decoded values, without the nulls among them.
pub enum Stored {
    Booleans(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Bytes(Vec<ByteArray>),
    Fixed(Vec<FixedLenByteArray>),
}

/// Units are in nanoseconds.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Boolean,
    Signed,
    Unsigned,
    Float,
    Decimal { scale: u8 },
    Date,
    Timestamp { unit: i64, is_utc: bool },
    TimeOfDay { unit: i64 },
    Duration { unit: i64 },
    Interval,
    Uuid,
    Text,
}

impl Kind {
    pub fn of(column: &ColumnDescriptor) -> Kind {
        use ConvertedType as Old;
        let nanoseconds = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            (Some(LogicalType::Timestamp(time)), ..) => {
                Kind::Timestamp { unit: nanoseconds(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(time)), ..) => {
                Kind::TimeOfDay { unit: nanoseconds(&time.unit) }
            }
            (Some(LogicalType::Uuid), ..) => Kind::Uuid,
            (Some(LogicalType::Float16), ..) | (.., Physical::FLOAT | Physical::DOUBLE) => {
                Kind::Float
            }
            (_, Old::DECIMAL, _) => Kind::Decimal { scale: column.type_scale() as u8 },
            (_, Old::DATE, _) => Kind::Date,
            (_, Old::TIMESTAMP_MILLIS, _) => Kind::Timestamp { unit: 1_000_000, is_utc: true },
            (_, Old::TIMESTAMP_MICROS, _) => Kind::Timestamp { unit: 1000, is_utc: true },
            (_, Old::TIME_MILLIS, _) => Kind::TimeOfDay { unit: 1_000_000 },
            (_, Old::TIME_MICROS, _) => Kind::TimeOfDay { unit: 1000 },
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64, _) => Kind::Unsigned,
            (_, Old::INTERVAL, _) => Kind::Interval,
            (.., Physical::INT96) => Kind::Timestamp { unit: 1, is_utc: true },
            (.., Physical::BOOLEAN) => Kind::Boolean,
            (.., Physical::INT32 | Physical::INT64) => Kind::Signed,
            (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Kind::Text,
        }
    }

    /// Whether it is read from its text, as the cells of any other format are.
    pub fn is_spelled(self) -> bool {
        use Kind::{Duration, Interval, Text, TimeOfDay, Uuid};
        matches!(self, TimeOfDay { .. } | Duration { .. } | Interval | Uuid | Text)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Kind::Signed | Kind::Unsigned | Kind::Float | Kind::Decimal { .. })
    }
}

impl Stored {
    fn bytes(&self, index: usize) -> &[u8] {
        match self {
            Stored::Bytes(values) => values[index].data(),
            Stored::Fixed(values) => values[index].data(),
            _ => &[],
        }
    }

    /// The integer that is stored, if 128 bits hold it.
    #[inline(always)]
    pub fn whole(&self, index: usize, kind: Kind) -> Option<i128> {
        match (self, kind) {
            (Stored::Int32(values), Kind::Unsigned) => Some((values[index] as u32).into()),
            (Stored::Int64(values), Kind::Unsigned) => Some((values[index] as u64).into()),
            (Stored::Int32(values), _) => Some(values[index].into()),
            (Stored::Int64(values), _) => Some(values[index].into()),
            (Stored::Int96(values), _) => {
                let part = |part: usize| Tick::from(values[index].data()[part]);
                Some((part(2) - JULIAN_1970) * Tick::from(DAY) + (part(1) << 32 | part(0)))
            }
            _ => {
                let bytes = Some(self.bytes(index)).filter(|bytes| bytes.len() <= 16)?;
                let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
                Some(bytes.iter().fold(sign, |whole, &byte| whole << 8 | i128::from(byte)))
            }
        }
    }

    /// A number as a float, unless it needs more digits than that has.
    #[inline(always)]
    pub fn float(&self, index: usize, kind: Kind) -> Option<f64> {
        let small = || {
            let whole = i64::try_from(self.whole(index, kind)?).ok()? as f64;
            (whole.abs() < EXACT_WHOLE).then_some(whole)
        };
        match (self, kind) {
            (Stored::Doubles(values), _) => Some(values[index]),
            (Stored::Floats(values), _) => Some(shortest(values[index])),
            (_, Kind::Float) => {
                Some(half::f16::from_le_bytes(*self.bytes(index).first_chunk()?).into())
            }
            (_, Kind::Decimal { scale }) => Some(small()? / POWERS.get(usize::from(scale))?),
            _ => small(),
        }
    }

    /// A date or timestamp, taken to be in UTC, unless its year is beyond ±9999.
    #[inline(always)]
    pub fn time(&self, index: usize, kind: Kind) -> Option<Tick> {
        let unit = if let Kind::Timestamp { unit, .. } = kind { unit } else { DAY };
        let tick = self.whole(index, kind)? * Tick::from(unit);
        (Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond())
            .contains(&tick)
            .then_some(tick)
    }

    /// Appends a text that reads back as the same value.
    pub fn write(&self, index: usize, kind: Kind, out: &mut Vec<u8>) {
        let whole = || self.whole(index, kind).unwrap_or_default();
        let _ = match (self, kind) {
            (Stored::Booleans(values), _) => write!(out, "{}", values[index]),
            (_, Kind::Boolean | Kind::Signed | Kind::Unsigned) => write!(out, "{}", whole()),
            (_, Kind::Float) => {
                let number = self.float(index, kind).filter(|number| !number.is_nan());
                return number
                    .map_or(Value::Missing, |number| Value::Number(number.into()))
                    .write(out);
            }
            (_, Kind::Decimal { scale }) => {
                let long = || BigInt::from_signed_bytes_be(self.bytes(index));
                out.write_all(
                    decimal(self.whole(index, kind).map_or_else(long, BigInt::from), scale)
                        .as_bytes(),
                )
            }
            (_, Kind::Date) => write_time(whole() * Tick::from(DAY), kind, out),
            (_, Kind::Timestamp { unit, .. }) => write_time(whole() * Tick::from(unit), kind, out),
            (_, Kind::TimeOfDay { unit }) => {
                let (minutes, rest) = split(whole() * Tick::from(unit), 60 * SECOND);
                let zero = if rest < (10 * SECOND).into() { "0" } else { "" };
                write!(out, "{:02}:{:02}:{zero}{}", minutes / 60, minutes % 60, seconds(rest))
            }
            (_, Kind::Duration { unit }) => write!(out, "{}s", seconds(whole() * Tick::from(unit))),
            (_, Kind::Interval) => {
                let parts = self.bytes(index).as_chunks().0;
                let part =
                    |at: usize| Tick::from(parts.get(at).copied().map_or(0, u32::from_le_bytes));
                // Months have no length, so such a value is left as one that cannot be ranked.
                if part(0) > 0 {
                    out.extend(format!("P{}M+", part(0)).bytes());
                }
                write!(out, "{}s", seconds(part(1) * Tick::from(DAY) + part(2) * 1_000_000))
            }
            (_, Kind::Text) if simdutf8::basic::from_utf8(self.bytes(index)).is_ok() => {
                out.write_all(self.bytes(index))
            }
            (_, Kind::Text | Kind::Uuid) => {
                out.extend(if kind == Kind::Text { &b"0x"[..] } else { b"" });
                self.bytes(index).iter().enumerate().try_for_each(|(at, byte)| {
                    let is_dashed = kind == Kind::Uuid && [4, 6, 8, 10].contains(&at);
                    write!(out, "{}{byte:02x}", if is_dashed { "-" } else { "" })
                })
            }
        };
    }
}

/// The shortest decimal that a 32-bit float stands for, so that 0.1 is 0.1 in a condition.
#[inline]
pub fn shortest(single: f32) -> f64 {
    // Adding this and taking it away again rounds to a whole number.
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

fn split(tick: Tick, unit: i64) -> (Tick, Tick) {
    (tick.div_euclid(unit.into()), tick.rem_euclid(unit.into()))
}

pub fn decimal(unscaled: BigInt, scale: u8) -> String {
    let digits = format!("{:01$}", unscaled.magnitude(), usize::from(scale) + 1);
    let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
    let sign = if unscaled.sign() == Sign::Minus { "-" } else { "" };
    format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
}

pub fn seconds(nanoseconds: Tick) -> String {
    decimal(nanoseconds.into(), 9).trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub fn write_time(tick: Tick, kind: Kind, out: &mut Vec<u8>) -> std::io::Result<()> {
    // By days, since the last day of 9999, which often means "never", is past the last timestamp.
    let (days, rest) = split(tick, DAY);
    let days = i64::try_from(days).ok().and_then(|days| jiff::Span::new().try_days(days).ok());
    let Some(date) = days.and_then(|days| jiff::civil::date(1970, 1, 1).checked_add(days).ok())
    else {
        return out.write_all(if tick < 0 { b"-infinity" } else { b"infinity" });
    };
    let time = Offset::UTC.to_datetime(Timestamp::from_nanosecond(rest).unwrap_or_default()).time();
    match kind {
        Kind::Timestamp { is_utc, .. } => {
            write!(out, "{date}T{time}{}", if is_utc { "Z" } else { "" })
        }
        _ => write!(out, "{date}"),
    }
}
