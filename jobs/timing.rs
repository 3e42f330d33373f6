//! From a job's options to its clock.

use super::job::Job;
use super::values::positive;
use crate::model::{Clock, Error, Tick, TimeSpelling, quoted, require};

/// `why --at` with a time `asks_of_time`, and so needs times even without a window.
pub fn clock(job: &Job, times: &TimeSpelling, asks_of_time: bool) -> Result<Clock, Error> {
    let (window, slide) =
        (positive(job.time.window, "--window")?, positive(job.time.slide, "--slide")?);
    let timed = window.is_some() || asks_of_time;
    require(
        job.time.chunk != Some(0) && job.time.window_rows != Some(0),
        "--chunk and --window-rows must be at least 1",
    )?;
    require(
        !timed || job.time.window_rows.is_none(),
        "--window-rows counts rows, so it goes neither with --window nor with a time for --at",
    )?;
    require(
        window.is_some() || slide.is_none(),
        "--slide goes with --window; over rows, --chunk sets how often to report",
    )?;
    require(
        window.is_none() || job.time.chunk.is_none(),
        "--chunk counts rows; with --window, --slide sets how often to report",
    )?;
    require(timed || job.time.lateness.is_none(), "--lateness goes with --window")?;
    if job.time.field.is_some()
        && !timed
        && job.input.speed.is_none()
        && job.time.latest_by.is_none()
    {
        tracing::warn!(
            "--time alone only checks that each row has a time; add --window for rows to expire"
        );
    }
    let at = |text: &String| {
        let time = || {
            times.parse(text.as_bytes()).or_else(|| TimeSpelling::default().parse(text.as_bytes()))
        };
        let tick = if timed { time() } else { text.parse::<u64>().ok().map(Tick::from) };
        tick.ok_or_else(|| {
            Error::usage(format!(
                "--at {} is not a time, such as 2026-01-01T12:00:00Z, or a number of rows",
                quoted(text)
            ))
        })
    };
    Ok(Clock {
        timed,
        window: window.map(|window| window.0).or(job.time.window_rows.map(Tick::from)),
        period: if timed {
            slide.map_or(1, |slide| slide.0)
        } else {
            job.time.chunk.unwrap_or(1000).into()
        },
        lateness: job
            .time
            .lateness
            .map_or(window.map(|_| 0), |lateness| lateness.0.map(|period| period.0)),
        until: job.result.at.as_ref().map(at).transpose()?,
    })
}
