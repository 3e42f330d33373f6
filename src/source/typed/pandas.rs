//! Reads what pandas stores only in metadata: a `RangeIndex`, and the frequency of a column of periods.

use arrow_schema::{Field, Schema};
use serde_json::Value;

use super::cell::Cell;
use crate::model::{DAY, MINUTE, SECOND, Tick};

/// The name, start and step of a pandas `RangeIndex`. `None` for the default index, which is unnamed and counts from 0.
pub fn range_index(schema: &Schema) -> Option<(String, i64, i64)> {
    let about: Value = serde_json::from_str(schema.metadata().get("pandas")?).ok()?;
    let index = Some(&about["index_columns"][0]).filter(|index| index["kind"] == "range")?;
    let (start, step) = (index["start"].as_i64()?, index["step"].as_i64()?);
    // pandas gives this name to any other unnamed index.
    let unnamed = ((start, step) != (0, 1)).then_some("__index_level_0__");
    Some((index["name"].as_str().or(unnamed)?.to_owned(), start, step))
}

/// The start of the period with this `number`, if the `column` is one of periods.
pub fn period_start(column: &Field, number: i64) -> Option<Cell<'static>> {
    column.extension_type_name().filter(|&name| name == "pandas.period")?;
    let frequency = column.extension_type_metadata()?.split('"').nth(3)?;
    let frequency = frequency.trim_start_matches(|first: char| first.is_ascii_digit());
    let (unit, end) = frequency.split_once('-').unwrap_or((frequency, ""));
    // How far the period's last month or day, `end`, comes before the last of `names`.
    let early =
        |names: &str| names.split(' ').rev().position(|name| name == end).unwrap_or(0) as i64;
    let months_early = early("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC");
    let month = |months: i64| {
        let epoch = jiff::civil::date(1970, 1, 1);
        let start = epoch.checked_add(jiff::Span::new().try_months(months).ok()?).ok()?;
        Some(Cell::Date(start.duration_since(epoch).as_hours() / 24))
    };
    let time = |length: Tick| Some(Cell::LocalTime(Tick::from(number) * length));
    match unit {
        "Y" | "A" => month(number.checked_mul(12)? - months_early),
        "Q" => month(number.checked_mul(3)? - months_early),
        "M" => month(number),
        // Week 1 began on Monday, 29 December 1969.
        "W" => {
            let days_late = 6 - early("SUN MON TUE WED THU FRI SAT");
            Some(Cell::Date(number.checked_mul(7)? - 10 + days_late * i64::from(!end.is_empty())))
        }
        "B" => Some(Cell::Date(number.checked_add((number.checked_add(3)?).div_euclid(5) * 2)?)),
        "D" => Some(Cell::Date(number)),
        "h" | "H" => time(DAY / 24),
        "min" | "T" => time(MINUTE),
        "s" | "S" => time(SECOND),
        "ms" | "L" => time(1_000_000),
        "us" | "U" => time(1000),
        "ns" | "N" => time(1),
        _ => None,
    }
}
