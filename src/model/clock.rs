//! When rows are live, and when results are reported.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

/// A moment on a job's clock: nanoseconds since 1970, or a row number where rows are the clock.
pub type Tick = i128;

/// The expiry of a row outside any window.
pub const NEVER: Tick = Tick::MAX;

/// Before every tick, with room to add to it.
pub const EARLIEST: Tick = Tick::MIN / 2;

const SECOND: Tick = 1_000_000_000;
const DAY: Tick = 86_400 * SECOND;

/// A job's notion of time.
#[derive(Clone, Debug)]
pub struct Clock {
    /// Whether ticks are times. Otherwise they are row numbers.
    pub timed: bool,
    /// How long a row is live.
    pub window: Option<Tick>,
    /// If windows do not overlap: the zone at whose midnights those of whole days start.
    pub tumbles: Option<TimeZone>,
    /// Reports fall on multiples of this: the chunk or the slide.
    pub period: Tick,
    /// How far the watermark trails the newest time; `None` until the input ends.
    pub lateness: Option<Tick>,
    /// The tick of the last report, where `why --at` gives one.
    pub until: Option<Tick>,
}

impl Default for Clock {
    fn default() -> Clock {
        Clock { timed: false, window: None, tumbles: None, period: 1, lateness: None, until: None }
    }
}

impl Clock {
    /// The first report that falls at or after `tick`.
    pub fn report_at(&self, tick: Tick) -> Tick {
        if self.period == 1 { tick } else { tick + (-tick).rem_euclid(self.period) }
    }

    /// The report after the one at `reported` at which any of `ticks` takes effect.
    pub fn next_report(&self, reported: Tick, ticks: [Option<Tick>; 2]) -> Option<Tick> {
        Some(self.report_at(ticks.into_iter().flatten().min()?.max(reported + 1)))
    }

    /// The watermark when `newest` is the newest time read.
    pub fn watermark(&self, newest: Option<Tick>) -> Tick {
        newest.zip(self.lateness).map_or(EARLIEST, |(newest, lateness)| newest - lateness)
    }

    /// When a row of time `tick` stops being live.
    pub fn expiry(&self, tick: Tick) -> Tick {
        self.tumbling_window(tick)
            .map_or_else(|| self.window.map_or(NEVER, |window| tick + window), |window| window.end)
    }

    /// The window that holds `tick`, if windows tumble.
    pub fn tumbling_window(&self, tick: Tick) -> Option<Range<Tick>> {
        let (zone, size) = self.tumbles.as_ref().zip(self.window)?;
        let around = |tick: Tick| {
            let start = tick - tick.rem_euclid(size);
            start..start + size
        };
        let in_zone = || {
            let instant = |local| {
                let civil = Offset::UTC.to_datetime(Timestamp::from_nanosecond(local).ok()?);
                Some(zone.to_timestamp(civil).ok()?.as_nanosecond())
            };
            let offset = zone.to_offset(Timestamp::from_nanosecond(tick).ok()?);
            let local = around(tick + Tick::from(offset.seconds()) * SECOND);
            let window = instant(local.start)?..instant(local.end)?;
            // Where clocks go back across midnight, the day has begun at its first.
            if tick < window.end {
                Some(window)
            } else {
                Some(window.end..instant(local.end + size)?)
            }
        };
        Some((size % DAY == 0).then(in_zone).flatten().unwrap_or_else(|| around(tick)))
    }
}

/// A time in RFC 3339, in UTC.
pub fn format_time(tick: Tick) -> String {
    let tick = tick.clamp(Timestamp::MIN.as_nanosecond(), Timestamp::MAX.as_nanosecond());
    Timestamp::from_nanosecond(tick).unwrap_or(Timestamp::MAX).to_string()
}
