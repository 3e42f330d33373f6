//! Dates and zones as people write them, beyond ISO 8601.
//!
//! A text is reduced to its shape, which selects a pattern: `3 Jan 2026` has the shape `9 b Y`. A date such as
//! `03/04/2024` has two readings, and is refused until the input or a flag settles the order. Month names must be
//! English.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Offset, TimeZone};

/// The [`shape`] of each spelling of a date, and its pattern. Where a date starts with two small
/// numbers, this is the pattern for the day first.
const DATES: [(&str, &str); 18] = [
    ("Y-9-9", "%Y-%m-%d"),
    ("Y/9/9", "%Y/%m/%d"),
    ("Y.9.9", "%Y.%m.%d"),
    ("9.9.Y", "%d.%m.%Y"),
    ("9/9/Y", "%d/%m/%Y"),
    ("9-9-Y", "%d-%m-%Y"),
    ("9 b Y", "%d %b %Y"),
    ("9 B Y", "%d %B %Y"),
    ("9 b, Y", "%d %b, %Y"),
    ("9 B, Y", "%d %B, %Y"),
    ("9-b-Y", "%d-%b-%Y"),
    ("9-b-9", "%d-%b-%y"),
    ("9/b/Y", "%d/%b/%Y"),
    ("Y-b-9", "%Y-%b-%d"),
    ("b 9, Y", "%b %d, %Y"),
    ("B 9, Y", "%B %d, %Y"),
    ("b 9 Y", "%b %d %Y"),
    ("B 9 Y", "%B %d %Y"),
];

/// The shape and the pattern of each clock time that may follow a date, longest first.
const CLOCKS: [(&str, &str); 6] = [
    ("9:9:9", "%I:%M:%S%.f %p"),
    ("9:9:9", "%H:%M:%S%.f"),
    ("9.9.9", "%H.%M.%S"),
    ("9:9", "%I:%M %p"),
    ("9:9", "%H:%M"),
    ("9", "%I %p"),
];

/// The start of `text`, with `Y` for four digits, `9` for one or two, `b` for a word of three
/// letters and `B` for any other.
fn shape(text: &str) -> String {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() && class(a) == class(b));
    let symbol = |run: &[u8]| match (class(&run[0]), run.len()) {
        ((true, _), 1 | 2) => '9',
        ((true, _), 4) => 'Y',
        ((true, _), _) => '?',
        ((_, true), 3) => 'b',
        ((_, true), _) => 'B',
        _ => run[0].into(),
    };
    runs.take(6).map(symbol).collect()
}

/// Reads the start of `text` by `pattern`, and returns what follows too.
fn prefix<'a>(pattern: &str, text: &'a str) -> Option<(BrokenDownTime, &'a str)> {
    let (parts, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
    Some((parts, text.get(length..)?))
}

/// A date, with whatever follows it.
pub struct WrittenDate<'a> {
    /// Its meaning with the day first, and with the month first.
    readings: [Option<Date>; 2],
    /// Whether the date starts with two small numbers, so that their order matters. `is_dotted` says whether points
    /// separate them, in which case the day comes first by default.
    has_order: bool,
    is_dotted: bool,
    rest: &'a str,
}

impl<'a> WrittenDate<'a> {
    pub fn of(text: &'a [u8]) -> Option<WrittenDate<'a>> {
        let mut text = str::from_utf8(text).ok()?;
        if text.starts_with(char::is_alphabetic) {
            let weekday = prefix("%A", text).or_else(|| prefix("%a", text));
            text = weekday.map_or(text, |(_, rest)| rest.trim_start_matches([',', ' ']));
        }
        let found = shape(text);
        let (shape, pattern) = DATES.iter().find(|(shape, _)| found.starts_with(shape))?;
        let read = |pattern: &str| {
            prefix(pattern, text).and_then(|(parts, rest)| Some((parts.to_date().ok()?, rest)))
        };
        let (has_order, first) =
            (pattern.starts_with("%d") && pattern.contains("%m"), read(pattern));
        let second = if has_order { read(&format!("%m{0}%d{0}%Y", &shape[1..2])) } else { first };
        let readings = [first, second].map(|reading| Some(reading?.0));
        let rest = first.or(second)?.1;
        Some(WrittenDate { readings, has_order, is_dotted: shape.contains('.'), rest })
    }

    /// Whether the day comes first, if only one order can be right.
    pub fn proven_order(&self) -> Option<bool> {
        let [day_first, month_first] = self.readings.map(|reading| reading.is_some());
        (self.has_order && day_first != month_first).then_some(day_first)
    }

    /// The date, given whether the input has the day first. `None` if the date contradicts that order, or is
    /// ambiguous and the order is unknown.
    pub fn date(&self, day_first: Option<bool>) -> Option<Date> {
        let is_same = self.readings[0] == self.readings[1];
        let order =
            day_first.or(self.proven_order()).or((is_same || self.is_dotted).then_some(true))?;
        self.readings[usize::from(!order)]
    }

    /// The date with its clock time, and its zone if it names one.
    pub fn read(&self, day_first: Option<bool>) -> Option<(DateTime, Option<TimeZone>)> {
        let rest = self.rest.trim_start_matches([' ', ',', 'T', ':', '_']);
        // Newer systems put a narrow space before AM and PM.
        let rest = rest.strip_prefix("at ").unwrap_or(rest).replace('\u{202f}', " ");
        let found = shape(&rest);
        let clocks = CLOCKS.iter().filter(|(shape, _)| found.starts_with(shape));
        let mut readings =
            clocks.filter(|(_, pattern)| !pattern.ends_with('p') || rest.contains(['m', 'M']));
        let (clock, zone) = match readings.find_map(|(_, pattern)| prefix(pattern, &rest)) {
            Some((parts, zone)) => (parts.to_time().ok()?, zone),
            None => (Time::MIN, rest.is_empty().then_some("")?),
        };
        // JavaScript adds the zone's name in words.
        let zone = zone.split_once(" (").map_or(zone, |(zone, _)| zone).trim();
        let zone = if zone.is_empty() { None } else { Some(zone_named(zone)?) };
        Some((self.date(day_first)?.to_datetime(clock), zone))
    }
}

/// The zone with a name such as `Europe/Rome`, an offset such as `+02:00` or `UTC+2`, or a POSIX
/// rule.
pub fn zone_named(name: &str) -> Option<TimeZone> {
    let start = name.get(..3).filter(|start| ["UTC", "GMT"].contains(&&*start.to_uppercase()));
    let after_utc = start.map(|_| name[3..].trim_start());
    let offset = after_utc.unwrap_or(name).replace('−', "-");
    if offset.is_empty() && after_utc.is_some() || offset == "Z" {
        return Some(TimeZone::fixed(Offset::UTC));
    }
    let parser = DateTimeParser::new();
    match offset.split_at_checked(1) {
        Some((sign @ ("+" | "-"), amount)) => {
            let zero = if amount.split(':').next()?.len() % 2 == 1 { "0" } else { "" };
            parser.parse_time_zone(format!("{sign}{zero}{amount}")).ok()
        }
        // POSIX reads `CET+1` as one hour west of UTC, which nobody who types it means. So refuse such a name.
        _ => TimeZone::get(name).ok().or_else(|| {
            parser.parse_time_zone(name).ok().filter(|_| name.contains(',') || !name.contains('+'))
        }),
    }
}
