//! From a job's options to its clock.

use super::job::Job;
use super::plan::{positive, require};
use crate::model::{Clock, Error, Tick, TimeSpelling, quoted};
use crate::source::schema::Schema;

/// `why --at` with a time `asks_of_time`, and so needs times even without a window.
pub fn clock(job: &Job, schema: &Schema, asks_of_time: bool) -> Result<Clock, Error> {
    let (window, slide) = (positive(job.window, "--window")?, positive(job.slide, "--slide")?);
    let timed = window.is_some() || asks_of_time;
    require(
        job.chunk != Some(0) && job.window_rows != Some(0),
        "--chunk and --window-rows must be at least 1",
    )?;
    require(
        !timed || job.window_rows.is_none(),
        "--window-rows counts rows, so it goes neither with --window nor with a time for --at",
    )?;
    require(
        window.is_some() || slide.is_none(),
        "--slide goes with --window; over rows, --chunk sets how often to report",
    )?;
    require(
        window.is_none() || job.chunk.is_none(),
        "--chunk counts rows; with --window, --slide sets how often to report",
    )?;
    require(timed || job.lateness.is_none(), "--lateness goes with --window")?;
    if job.time.is_some() && !timed && job.speed.is_none() && job.latest_by.is_none() {
        tracing::warn!(
            "--time alone only checks that each row has a time; add --window for rows to expire"
        );
    }
    let at = |text: &String| {
        let time = || {
            schema
                .spelling
                .time
                .parse(text.as_bytes())
                .or_else(|| TimeSpelling::default().parse(text.as_bytes()))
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
        window: window.map(|window| window.0).or(job.window_rows.map(Tick::from)),
        period: if timed {
            slide.map_or(1, |slide| slide.0)
        } else {
            job.chunk.unwrap_or(1000).into()
        },
        lateness: job
            .lateness
            .map_or(window.map(|_| 0), |lateness| lateness.0.map(|period| period.0)),
        until: job.at.as_ref().map(at).transpose()?,
    })
}
