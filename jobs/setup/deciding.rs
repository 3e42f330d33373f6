//! Checks the options that read a finished result: `--within`, the functions such as `crowding()`, and the forms of
//! `measure` that depend on the final fronts.

use super::outputs::Destination;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::{Command, ResultOptions};
use crate::model::Error;
use crate::query::expressions::function::Merit;
use crate::query::schema::Schema;
use crate::runtime::context::{Context, Measuring, OutputMode, Supply};
use crate::sink::settings::Emit;
use crate::source::transport::Lifetime;

pub fn measuring(job: &Job) -> Measuring {
    let ResultOptions { reference, normalize, along, .. } = &job.result;
    match job.command {
        Some(Command::Measure)
            if reference.is_none() || *normalize == Some(true) || along.is_some() =>
        {
            Measuring::InWriter
        }
        Some(Command::Measure) => Measuring::InMerge,
        _ => Measuring::Nowhere,
    }
}

/// Whether the job's result needs losing rows too, and so exists only at the end.
pub fn keeps_losers(job: &Job) -> bool {
    job.result.within.is_some() || job.result.along.is_some()
}

pub fn check(
    job: &Job,
    schema: &Schema,
    destination: &Destination,
    context: &Context,
    lifetime: Lifetime,
) -> Result<(), Error> {
    let refusal = refusal_of_within(job, destination)
        .or_else(|| refusal_of_merits(job, schema, destination))
        .map(str::to_owned)
        .or_else(|| refusal_of_measure(job, schema, context, lifetime));
    refusal.map_or(Ok(()), |refusal| Err(Error::usage(refusal)))
}

fn refusal_of_within(job: &Job, destination: &Destination) -> Option<&'static str> {
    job.result.within.as_ref()?;
    Some(if destination.emit != Emit::Final && job.time.tumble.is_none() {
        "--within is for final results; add --emit final, or use --band for a feed of the rows near the front"
    } else if job.accepts_queries() {
        "--within is for final results, and --accept-queries serves current ones; use --band"
    } else if job.result.band.is_some() {
        "--within and --band are two ways to widen the front; choose one"
    } else if job.query.probability.is_some() {
        "with --probability a row has a chance and no distance from the front, so --within does not apply; a lower --threshold gives more rows"
    } else if job.output.pick.is_some() {
        "--pick stands for the skyline, so it does not go with --within; use --sort 'compromise()' and --limit"
    } else {
        return None;
    })
}

fn refusal_of_merits(
    job: &Job,
    schema: &Schema,
    destination: &Destination,
) -> Option<&'static str> {
    let (merits, command) = (&schema.selection.merits, destination.command);
    let (contributes, has_reference) =
        (merits.contains(&Merit::Contribution), job.result.reference.is_some());
    Some(if command == Command::Skyline && has_reference && !contributes {
        "`skyline` takes --reference only for contribution(), as in --select 'id, contribution()'; for the whole volume, use `measure`"
    } else if merits.is_empty() {
        return None;
    } else if !matches!(command, Command::Skyline | Command::Layers) {
        "contribution(), crowding() and compromise() go with `skyline`, and the last two also with `layers`"
    } else if contributes && command == Command::Layers {
        "contribution() goes with `skyline`; `layers` takes crowding() and compromise()"
    } else if contributes && !has_reference {
        "contribution() needs --reference: for each preference, the worst value that still counts, as in --reference 500,30; `measure` suggests one"
    } else if job.result.band.is_some_and(|band| band > 1) || job.query.probability.is_some() {
        "contribution(), crowding() and compromise() describe a place on the front, so they do not go with --band or --probability"
    } else if matches!(destination.emit, Emit::Changes | Emit::Members) {
        "contribution(), crowding() and compromise() change with the other rows, which a change feed would not show; use --emit snapshots or --emit final"
    } else {
        return None;
    })
}

fn refusal_of_measure(
    job: &Job,
    schema: &Schema,
    context: &Context,
    lifetime: Lifetime,
) -> Option<String> {
    if context.measuring != Measuring::InWriter {
        return None;
    }
    let give_reference = "give --reference: for each preference, the worst value that still counts, as in --reference 500,30";
    let (subject, advice) = match (&job.result.along, job.result.normalize) {
        (Some(_), _) => ("--along", "leave it out, and use --emit changes"),
        (None, Some(true)) => ("--normalize", "leave it out, and give --reference"),
        _ => ("choosing a reference", give_reference),
    };
    let time = &job.time;
    let forgets_rows =
        time.window.is_some() || time.window_rows.is_some() || schema.latest_by.is_some();
    if job.result.along.is_some() && forgets_rows {
        let advice = "--along needs every row up to each value, and a window or --latest-by drops rows; to follow the live rows, leave --along out and use --emit changes";
        return Some(advice.to_owned());
    }
    let has_no_end = lifetime == Lifetime::Endless || context.supply == Supply::Pushed;
    let cause = if has_no_end {
        "this input has none"
    } else if context.has_queries && context.is_live() {
        "the queries may change before that"
    } else if job.long_run.checkpoint.is_some() && context.output != OutputMode::Final {
        "a checkpoint does not hold the reports that wait for it"
    } else if job.result.along.is_some()
        && (job.time.tumble.is_some() || job.output.store.is_some())
    {
        let advice = "--along gives a line for each value over the whole input, so it does not go with --tumble or --store; write the lines with -o";
        return Some(advice.to_owned());
    } else {
        return None;
    };
    Some(format!("{subject} waits for the end of the input, and {cause}; {advice}"))
}
