//! When rows are live, and when results are reported.
//!
//! Everything is measured in ticks, which are times or row numbers. With a sliding window of 10 and a period of 5, a
//! row of tick 7 first shows in the report at 10, and expires at 17. Tumbling windows follow a zone's local clock,
//! so a window of one day can last 23 or 25 hours.

use std::ops::Range;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

/// A moment on a job's clock: nanoseconds since 1970, or a row number where rows are the clock.
pub type Tick = i128;

/// The expiry of a row in a job without a window.
pub const NEVER: Tick = Tick::MAX;

/// A tick before every real one. It is half of `Tick::MIN`, so that arithmetic on it does not overflow.
pub const EARLIEST: Tick = Tick::MIN / 2;

pub const SECOND: Tick = 1_000_000_000;
pub const MINUTE: Tick = 60 * SECOND;
pub const DAY: Tick = 1440 * MINUTE;
/// The first Monday after the start of 1970.
pub const MONDAY: Tick = 4 * DAY;

/// A job's notion of time.
#[derive(Clone, Debug)]
pub struct Clock {
    /// Whether ticks are times. Otherwise they are row numbers.
    pub timed: bool,
    /// How long a row is live.
    pub window: Option<Tick>,
    /// Set if windows tumble, which means that they do not overlap: the zone whose local clock they follow.
    pub tumbles: Option<TimeZone>,
    /// Reports fall on multiples of this: the chunk or the slide.
    pub period: Tick,
    /// Where periods and tumbling windows are counted from.
    pub origin: Tick,
    /// How far the watermark trails the newest time. With `None`, the watermark waits for the end of the input.
    pub lateness: Option<Tick>,
    /// The tick of the last report, where `why --at` gives one.
    pub until: Option<Tick>,
}

impl Default for Clock {
    fn default() -> Clock {
        Clock {
            timed: false,
            window: None,
            tumbles: None,
            period: 1,
            origin: 0,
            lateness: None,
            until: None,
        }
    }
}

impl Clock {
    /// The first report that falls at or after `tick`.
    pub fn report_at(&self, tick: Tick) -> Tick {
        if self.period == 1 { tick } else { tick + (self.origin - tick).rem_euclid(self.period) }
    }

    /// The last report that falls at or before `tick`.
    pub fn last_report(&self, tick: Tick) -> Tick {
        self.report_at(tick + 1) - self.period
    }

    /// The first report after the one at `reported` at which any of `ticks` has taken effect.
    pub fn next_report(&self, reported: Tick, ticks: [Option<Tick>; 2]) -> Option<Tick> {
        Some(self.report_at(ticks.into_iter().flatten().min()?.max(reported + 1)))
    }

    /// The first report that shows a row which joins at `tick`.
    pub fn first_showing(&self, tick: Tick) -> Tick {
        self.tumbling_window(tick).map_or_else(|| self.report_at(tick), |window| window.end - 1)
    }

    /// When a row of time `tick` stops being live.
    pub fn expiry(&self, tick: Tick) -> Tick {
        self.tumbling_window(tick)
            .map_or_else(|| self.window.map_or(NEVER, |window| tick + window), |window| window.end)
    }

    /// The window that holds `tick`, if windows tumble.
    pub fn tumbling_window(&self, tick: Tick) -> Option<Range<Tick>> {
        let (zone, size) = self.tumbles.as_ref().zip(self.window)?;
        let around = |local: Tick| {
            let start = local - (local - self.origin).rem_euclid(size);
            start..start + size
        };
        let at_offset = |offset: Offset| {
            let shift = Tick::from(offset.seconds()) * SECOND;
            let local = around(tick + shift);
            local.start - shift..local.end - shift
        };
        let in_zone = || {
            let now = Timestamp::from_nanosecond(tick).ok()?;
            let (offset, own) = (zone.to_offset(now), at_offset(zone.to_offset(now)));
            // Windows of up to an hour are cut where the clocks change, so a repeated hour gets its windows twice.
            if size <= 60 * MINUTE {
                let since = zone.preceding(Timestamp::from_nanosecond(tick + 1).ok()?).next();
                let since = since.map_or(EARLIEST, |change| change.timestamp().as_nanosecond());
                let until = zone.following(now).next();
                let until = until.map_or(NEVER, |change| change.timestamp().as_nanosecond());
                return Some(own.start.max(since)..own.end.min(until));
            }
            let instant = |local| {
                let civil = Offset::UTC.to_datetime(Timestamp::from_nanosecond(local).ok()?);
                Some(zone.to_timestamp(civil).ok()?.as_nanosecond())
            };
            let local = around(tick + Tick::from(offset.seconds()) * SECOND);
            // A local bound that occurs twice resolves to its first occurrence, and a skipped one to a later time.
            // `tick` may then fall into a neighbouring window.
            match instant(local.start)?..instant(local.end)? {
                window if tick < window.start => Some(instant(local.start - size)?..window.start),
                window if tick >= window.end => Some(window.end..instant(local.end + size)?),
                window => Some(window),
            }
        };
        Some(match zone.to_fixed_offset() {
            Ok(offset) => at_offset(offset),
            Err(_) => in_zone().unwrap_or_else(|| around(tick)),
        })
    }
}

/// The watermark when `newest` is the newest time read. Without a `lateness`, it waits for the end.
pub fn watermark(newest: Option<Tick>, lateness: Option<Tick>) -> Tick {
    newest.zip(lateness).map_or(EARLIEST, |(newest, lateness)| newest - lateness)
}

/// This machine's time, to the microsecond.
pub fn wall_clock() -> Tick {
    Tick::from(Timestamp::now().as_microsecond()) * 1000
}

/// Formats `length` as a duration that a flag accepts, such as `90s`. Rounds up to keep the text short.
pub fn covering(length: Tick) -> String {
    let units = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000)];
    let milliseconds = length.unsigned_abs().div_ceil(1_000_000);
    let fits = |size| milliseconds >= 10 * size || milliseconds.is_multiple_of(size);
    let (unit, size) = units.into_iter().find(|&(_, size)| fits(size)).unwrap_or(("ms", 1));
    format!("{}{unit}", milliseconds.div_ceil(size))
}

/// A time in RFC 3339, in UTC.
pub fn format_time(tick: Tick) -> String {
    let end = if tick < 0 { DateTime::MIN } else { DateTime::MAX };
    format!("{}Z", civil_time(tick).unwrap_or(end))
}

/// The time in UTC, unless its year is beyond ±9999. A `Timestamp` ends before the last day of 9999,
/// which often means "never".
pub fn civil_time(tick: Tick) -> Option<DateTime> {
    let since = SignedDuration::new(i64::try_from(tick / SECOND).ok()?, (tick % SECOND) as i32);
    DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since).ok()
}
