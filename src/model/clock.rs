//! When rows are live, and when results are reported.

use jiff::Timestamp;

/// A moment on a job's clock: nanoseconds since 1970, or a row number where rows are the clock.
pub type Tick = i128;

/// The expiry of a row outside any window.
pub const NEVER: Tick = Tick::MAX;

/// Before every tick, with room to add to it.
pub const EARLIEST: Tick = Tick::MIN / 2;

/// A job's notion of time.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Whether ticks are times. Otherwise they are row numbers.
    pub timed: bool,
    /// How long a row is live.
    pub window: Option<Tick>,
    /// Reports fall on multiples of this: the chunk or the slide.
    pub period: Tick,
    /// How far the watermark trails the newest time; `None` until the input ends.
    pub lateness: Option<Tick>,
    /// The tick of the last report, where `why --at` gives one.
    pub until: Option<Tick>,
}

impl Default for Clock {
    fn default() -> Clock {
        Clock { timed: false, window: None, period: 1, lateness: None, until: None }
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
        self.window.map_or(NEVER, |window| tick + window)
    }
}

/// A time in RFC 3339, in UTC.
pub fn format_time(tick: Tick) -> String {
    let tick = tick.clamp(Timestamp::MIN.as_nanosecond(), Timestamp::MAX.as_nanosecond());
    Timestamp::from_nanosecond(tick).unwrap_or(Timestamp::MAX).to_string()
}
