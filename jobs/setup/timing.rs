//! From a job's options to its clock, and to how its times are written.

use jiff::tz::TimeZone;

use crate::jobs::description::job::Job;
use crate::jobs::description::options::{TimeOptions, TimeUnit};
use crate::jobs::description::values::positive;
use crate::model::{Clock, Error, MINUTE, MONDAY, Tick, TimeSpelling, quoted, require, zone_named};

/// Whether `why --at` gives a time. Rows then need times even without a window.
fn asks_of_time(job: &Job) -> bool {
    job.result.at.as_ref().is_some_and(|at| at.parse::<u64>().is_err())
}

/// Whether the job needs rows' times, so that posts such as tweets use their own time even without `--time`.
pub fn wants_time(job: &Job) -> bool {
    let TimeOptions { window, tumble, latest_by, .. } = &job.time;
    // A query that is added later may use `first` or `last`.
    job.has_queries() && job.query.per.is_some()
        || window.is_some()
        || tumble.is_some()
        || latest_by.is_some()
        || job.input.speed.is_some()
        || asks_of_time(job)
}

pub fn idle_timeout(job: &Job) -> Tick {
    job.runtime.idle_timeout.map_or(MINUTE, |timeout| timeout.0)
}

pub fn clock(job: &Job, times: &TimeSpelling) -> Result<Clock, Error> {
    let TimeOptions { chunk, window_rows, window, tumble, slide, lateness, .. } = job.time;
    let origin = if tumble.or(slide).is_some_and(|beat| beat.1) { MONDAY } else { 0 };
    let [tumble, slide] = [tumble, slide].map(|beat| Some(beat?.0));
    let is_alone = window.is_none() && slide.is_none() && window_rows.is_none() && chunk.is_none();
    require(
        tumble.is_none() || is_alone,
        "--tumble sets both the window and when it is reported, so it does not go with --window, --slide, --window-rows or --chunk",
    )?;
    let window = positive(window, "--window")?.or(positive(tumble, "--tumble")?);
    let slide = positive(slide, "--slide")?;
    let timed = window.is_some() || asks_of_time(job);
    let has_zero = chunk == Some(0) || window_rows == Some(0);
    require(!has_zero, "--chunk and --window-rows must be at least 1")?;
    require(
        !timed || window_rows.is_none(),
        "--window-rows counts rows, so it goes neither with --window nor with a time for --at",
    )?;
    require(
        window.is_some() || slide.is_none(),
        "--slide goes with --window; over rows, --chunk sets how often to report",
    )?;
    require(
        window.is_none() || chunk.is_none(),
        "--chunk counts rows; with --window, --slide sets how often to report",
    )?;
    require(timed || lateness.is_none(), "--lateness goes with --window or --tumble")?;
    let uses_times = timed
        || job.input.speed.is_some()
        || job.time.latest_by.is_some()
        || job.query.per.is_some();
    if job.time.field.is_some() && !uses_times {
        tracing::warn!(
            "--time alone only checks that each row has a time; add --window for rows to expire"
        );
    }
    let time = |text: &[u8]| times.parse(text).or_else(|| TimeSpelling::default().parse(text));
    let at = |text: &String| {
        let tick =
            if timed { time(text.as_bytes()) } else { text.parse::<u64>().ok().map(Tick::from) };
        let wanted = "a time, such as 2026-01-01T12:00:00Z, or a number of rows";
        tick.ok_or_else(|| Error::usage(format!("--at {} is not {wanted}", quoted(text))))
    };
    // A program's one-call job has all its rows from the start, so by default no row is late.
    let is_at_hand = job.caller.as_ref().is_some_and(|caller| !caller.is_streaming);
    let usual_lateness = (window.is_some() && !is_at_hand).then_some(0);
    Ok(Clock {
        timed,
        window: window.map(|window| window.0).or(window_rows.map(Tick::from)),
        tumbles: tumble.map(|_| times.zone.clone().unwrap_or(TimeZone::UTC)),
        period: if timed { slide.map_or(1, |slide| slide.0) } else { chunk.unwrap_or(1000).into() },
        origin,
        lateness: lateness.map_or(usual_lateness, |given| given.0.map(|period| period.0)),
        until: job.result.at.as_ref().map(at).transpose()?,
    })
}

pub fn time_spelling(job: &Job) -> Result<TimeSpelling, Error> {
    let zone = |name: &String| {
        zone_named(name.trim()).ok_or_else(|| Error::usage(format!("--time-zone {} is unknown; give a name such as Europe/Rome, or an offset such as +02:00", quoted(name))))
    };
    let epoch_shift = job.time.time_unit.and_then(|unit| match unit {
        TimeUnit::S => Some(9),
        TimeUnit::Ms => Some(6),
        TimeUnit::Us => Some(3),
        TimeUnit::Ns => Some(0),
        TimeUnit::Spreadsheet => None,
    });
    let zone = job.time.time_zone.as_ref().map(zone).transpose()?;
    let spelling = TimeSpelling {
        format: job.time.time_format.clone(),
        epoch_shift,
        zone,
        has_day_numbers: job.time.time_unit == Some(TimeUnit::Spreadsheet),
        ..TimeSpelling::default()
    };
    let advice = "--time-format takes a strftime pattern with a year, such as '%d/%m/%Y %H:%M:%S'";
    require(spelling.is_workable(), advice).map(|()| spelling)
}
