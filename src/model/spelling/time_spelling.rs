//! Reads times: ISO 8601, dates as people write them, mail and Twitter dates, epoch numbers and `--time-format`.
//!
//! Unless a flag gives the unit of an epoch number, its size does: seconds below 1e11, milliseconds below 1e14,
//! microseconds below 1e17, and nanoseconds above. So 1767323045 and 1767323045000 are the same time, and
//! milliseconds from before March 1973 are misread as seconds.

use jiff::Timestamp;
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::TimeZone;

use super::dates::WrittenDate;
use super::unit::seconds;
use crate::model::clock::{DAY, Tick};
use crate::model::decimal::{Decimal, small_whole};
use crate::model::problem::Problem;

const TWITTER_FORMAT: &str = "%a %b %d %H:%M:%S %z %Y";
const CTIME_FORMAT: &str = "%a %b %e %H:%M:%S %Y";

static ISO: DateTimeParser = DateTimeParser::new();
static MAIL: rfc2822::DateTimeParser = rfc2822::DateTimeParser::new();

/// How an input writes the times that cannot be read without further knowledge.
#[derive(Clone, Debug, Default)]
pub struct TimeSpelling {
    /// A strftime pattern, which is tried first.
    pub format: Option<String>,
    /// The power of ten that turns an epoch number into nanoseconds. With `None`, it is guessed from the number's
    /// size.
    pub epoch_shift: Option<i32>,
    /// Whether numbers are days, as a spreadsheet counts them.
    pub has_day_numbers: bool,
    /// Whether the input has proved that its numbers spell dates.
    pub has_digit_dates: bool,
    /// The zone of times that name none; by default UTC.
    pub zone: Option<TimeZone>,
    /// Whether `03/04/2024` is in April, if the input has proved it.
    pub day_first: Option<bool>,
    /// Whether a time in the hour that repeats in autumn is in its second pass.
    pub is_second_pass: bool,
}

/// Caches the last whole second that was read in ISO 8601, because the next row usually falls in the same second.
#[derive(Default)]
pub struct LastSecond(Option<([u8; 19], Tick)>);

impl TimeSpelling {
    /// As [`Self::parse`], but quicker where only the fraction differs from the `last` time.
    #[inline]
    pub fn parse_after(&self, text: &[u8], last: &mut LastSecond) -> Option<Tick> {
        if self.format.is_some() {
            return self.parse(text);
        }
        let parts = text.split_first_chunk();
        let Some((second, [b'.', digits @ .., b'Z'])) = parts else { return self.parse(text) };
        let Some(fraction) = small_whole(digits) else { return self.parse(text) };
        let fraction = Tick::from(fraction * 10i32.pow(9 - digits.len() as u32));
        if last.0.is_none_or(|(known, _)| known != *second) {
            last.0 = Some((*second, self.parse(text)? - fraction));
        }
        last.0.map(|(_, tick)| tick + fraction)
    }

    /// Reads a time in any spelling, epoch numbers included.
    pub fn parse(&self, text: &[u8]) -> Option<Tick> {
        let text = text.trim_ascii();
        let number = if text.get(4) == Some(&b'-') {
            None
        } else {
            Decimal::parse(text).or_else(|| Decimal::parse_with(text, b','))
        };
        match number {
            Some(_) if self.format.is_some() => self.formatted(text),
            Some(days) if self.has_day_numbers => self.day_number(days.to_f64()),
            Some(_) if self.has_digit_dates && self.epoch_shift.is_none() => self.digit_date(text),
            Some(number) => self.epoch(number),
            None => self.written(text),
        }
    }

    /// Whether no flag says what a number means as a time.
    pub fn guesses_numbers(&self) -> bool {
        self.format.is_none() && self.epoch_shift.is_none() && !self.has_day_numbers
    }

    /// Reads `20260102`, with or without a clock time. Ten digits are epoch seconds.
    pub fn digit_date(&self, text: &[u8]) -> Option<Tick> {
        let pattern = match text {
            [b'1', b'8' | b'9', ..] | [b'2', b'0' | b'1', ..] if text.len() == 8 => "%Y%m%d",
            [b'1', b'9', ..] | [b'2', b'0', ..] if text.len() == 12 => "%Y%m%d%H%M",
            [b'1', b'9', ..] | [b'2', b'0', ..] if text.len() == 14 => "%Y%m%d%H%M%S",
            _ => return None,
        };
        self.by_pattern(pattern, text)
    }

    /// Spreadsheets count from 1899-12-30, on a clock without a zone and to the millisecond.
    fn day_number(&self, days: f64) -> Option<Tick> {
        let since = jiff::SignedDuration::from_millis((days * 86_400_000.0).round() as i64);
        self.in_zone(jiff::civil::date(1899, 12, 30).at(0, 0, 0, 0).checked_add(since).ok()?, None)
    }

    /// Whether the format writes a date without separators, so that it looks like a number.
    pub fn is_all_digits(&self) -> bool {
        let is_numeric =
            |directive: &str| ["Y", "y", "m", "d", "j", "H", "M", "S"].contains(&directive);
        let Some(format) = &self.format else { return false };
        format.len() >= 6 && format.split('%').skip(1).all(is_numeric)
    }

    /// Whether the format, if there is one, can read a time that it has written.
    pub fn is_workable(&self) -> bool {
        let Some(format) = &self.format else { return true };
        let example = Timestamp::from_second(1_767_323_045).unwrap_or_default();
        let written = jiff::fmt::strtime::format(format, &example.to_zoned_datetime(TimeZone::UTC));
        written.is_ok_and(|text| self.formatted(text.as_bytes()).is_some())
    }

    /// Reads a time that is not a bare number.
    pub fn written(&self, text: &[u8]) -> Option<Tick> {
        let by_hand = || {
            let (civil, zone) = WrittenDate::of(text)?.read(self.order())?;
            self.in_zone(civil, zone.as_ref())
        };
        let mail = || Some(MAIL.parse_timestamp(text).ok()?.as_nanosecond());
        let ctime = || self.by_pattern(CTIME_FORMAT, text);
        self.standard(text).or_else(by_hand).or_else(mail).or_else(ctime)
    }

    /// Reads a time in the given format, in ISO 8601 or in Twitter's spelling.
    pub fn standard(&self, text: &[u8]) -> Option<Tick> {
        if let Some(tick) = self.formatted(text) {
            return Some(tick);
        }
        if text.first()?.is_ascii_alphabetic() {
            return self.by_pattern(TWITTER_FORMAT, text);
        }
        if let Ok(timestamp) = ISO.parse_timestamp(text) {
            return Some(timestamp.as_nanosecond());
        }
        let in_utc = text.strip_suffix(b" UTC");
        let pieces = Pieces::parse(in_utc.unwrap_or(text)).ok()?;
        let offset = pieces.to_numeric_offset().map(TimeZone::fixed);
        let zone = offset.or(pieces.to_time_zone().ok()?).or(in_utc.map(|_| TimeZone::UTC));
        self.in_zone(pieces.date().to_datetime(pieces.time().unwrap_or_default()), zone.as_ref())
    }

    /// Why `text` is no time.
    pub fn problem(&self, text: &[u8]) -> Problem {
        match WrittenDate::of(text).filter(|date| date.date(self.order()).is_none()) {
            Some(_) => Problem::DateOrder(self.order()),
            None if str::from_utf8(text).is_ok_and(|text| seconds(text).is_some()) => {
                Problem::NoDate
            }
            None => Problem::NotTime,
        }
    }

    /// Whether days come before months. A `--time-format` that starts with the day or the month decides this for all
    /// dates, even those in other spellings.
    fn order(&self) -> Option<bool> {
        let format = self.format.as_deref().unwrap_or_default();
        let first = format.trim_start_matches(['%', '-']).chars().next();
        first.filter(|first| "dem".contains(*first)).map(|first| first != 'm').or(self.day_first)
    }

    /// Reads a time in the given format, if there is one.
    pub fn formatted(&self, text: &[u8]) -> Option<Tick> {
        self.by_pattern(self.format.as_ref()?, text)
    }

    fn by_pattern(&self, pattern: &str, text: &[u8]) -> Option<Tick> {
        let mut parts = BrokenDownTime::parse(pattern, text).ok()?;
        // A year or a month stands for its first day.
        if parts.hour().is_none() && parts.day().is_none() && parts.to_date().is_err() {
            parts.set_month(parts.month().or(Some(1))).and(parts.set_day(Some(1))).ok()?;
        }
        if let Ok(timestamp) = parts.to_timestamp() {
            return Some(timestamp.as_nanosecond());
        }
        let zone = parts.iana_time_zone().map(TimeZone::get).transpose().ok()?;
        self.in_zone(parts.to_datetime().ok()?, zone.as_ref())
    }

    /// A local time in its `own` zone, or else in the job's.
    fn in_zone(&self, civil: jiff::civil::DateTime, own: Option<&TimeZone>) -> Option<Tick> {
        // `jiff::Timestamp` cannot hold the last days of 9999. No zone changes its clock then, so convert an earlier
        // time and add the difference.
        if (civil.year(), civil.month()) == (9999, 12) && civil.day() > 28 {
            let earlier = civil.checked_sub(jiff::SignedDuration::from_hours(72)).ok()?;
            return Some(self.in_zone(earlier, own)? + 3 * DAY);
        }
        let time =
            own.or(self.zone.as_ref()).unwrap_or(&TimeZone::UTC).to_ambiguous_timestamp(civil);
        let time = if self.is_second_pass { time.later() } else { time.compatible() };
        Some(time.ok()?.as_nanosecond())
    }

    fn epoch(&self, number: Decimal) -> Option<Tick> {
        let size = number.floor_times(0)?.unsigned_abs();
        let by_size = [(11, 9), (14, 6), (17, 3)]
            .into_iter()
            .find(|&(digits, _)| size < 10u128.pow(digits))
            .map_or(0, |(_, shift)| shift);
        let tick = number.floor_times(self.epoch_shift.unwrap_or(by_size))?;
        (Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond())
            .contains(&tick)
            .then_some(tick)
    }
}
