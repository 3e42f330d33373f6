//! Refuses options that do not fit together, or do not fit the job's inputs.

use std::path::Path;

use crate::jobs::description::given::given;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::{Command, OWN_FLAGS, OnError};
use crate::jobs::description::values::positive;
use crate::jobs::running::compare;
use crate::model::{Error, require};
use crate::query::scoring::preference::Missing;
use crate::source::files::input::{Input, extension};
use crate::source::transport::{Lifetime, Source};

/// The job's command, if the job's flags go with that command.
pub fn checked_command(job: &Job) -> Result<Command, Error> {
    let advice = "the job needs a command: skyline, layers, groups, why, measure or compare, as in command = \"skyline\"";
    let command = job.command.ok_or_else(|| Error::usage(advice))?;
    check_flags(job, command)?;
    if job.has_queries() {
        check_queries(job, command)?;
    }
    if command == Command::Compare {
        compare::check(job)?;
    }
    Ok(command)
}

/// Refuses a checkpoint for inputs that cannot be read again, unless one journal can hold them all.
pub fn check_journal(job: &Job, source: &dyn Source, partitions: usize) -> Result<(), Error> {
    let has_journal = job.long_run.checkpoint.is_some() && source.needs_journal();
    require(
        !has_journal || source.inputs().len() <= 1,
        "with --checkpoint, a pipe must be the only input; join the inputs into it, as with cat",
    )?;
    require(
        !has_journal || partitions == 1,
        "with --checkpoint, only process 0 has a journal for an input that cannot be read again; leave --partitioned out",
    )
}

/// Refuses the options that do not work with `--queries` or `--accept-queries`.
fn check_queries(job: &Job, command: Command) -> Result<(), Error> {
    let flag = if job.query.queries.is_some() { "--queries" } else { "--accept-queries" };
    let refusal = if job.query.preferences.is_some() {
        "--queries takes the place of -q; leave one of them out"
    } else if job.query.queries.as_deref() == Some(Path::new("-")) {
        "--queries is read again when it changes, so it takes a file"
    } else if matches!(command, Command::Why | Command::Compare) {
        "`why` and `compare` judge by one query; give it with -q in place of --queries"
    } else if job.output.plot.is_some() {
        "--plot draws the result of one query; use -q in place of --queries, or look at any query with --serve"
    } else if command == Command::Measure && job.accepts_queries() {
        "the page of `measure` keeps the curve of one query, so it cannot take queries over HTTP; use -q"
    } else if command == Command::Measure && job.output.serve.is_some() {
        "the page of `measure` keeps the curve of one query; use -q, or --queries without --serve"
    } else {
        return Ok(());
    };
    Err(Error::usage(refusal.replace("--queries", flag)))
}

/// Refuses the flags of another command.
fn check_flags(job: &Job, command: Command) -> Result<(), Error> {
    let others = serde_json::json!({ "target": job.target, "max-groups": job.long_run.max_groups, "pick": job.output.pick, "weights": job.output.weights });
    let mut set = given(&job.result);
    set.extend(given(others));
    for (_, flags) in OWN_FLAGS {
        if let Some(flag) = flags.iter().find(|&&own| set.contains_key(own) && !command.takes(own))
        {
            let dashes = if flag.len() == 1 { "-" } else { "--" };
            let owners = OWN_FLAGS.iter().filter(|(_, flags)| flags.contains(flag));
            let owners = Vec::from_iter(owners.map(|(owner, _)| owner.name())).join("` or `");
            let message = format!("{dashes}{flag} goes with `{owners}`, not `{}`", command.name());
            return Err(Error::usage(message));
        }
    }
    Ok(())
}

pub fn check_running(job: &Job, source: &dyn Source, is_timed: bool) -> Result<(), Error> {
    let (inputs, is_endless) = (source.inputs(), source.lifetime() == Lifetime::Endless);
    let Job { query, time, input, output, long_run, runtime, .. } = job;
    require(
        !is_endless || time.lateness.is_none_or(|lateness| lateness.0.is_some()),
        "--lateness all waits for the end of the input, and this one has none; give a duration",
    )?;
    let is_plain =
        |last: &Input| matches!(last, Input::File(_)) && !last.is_compressed() && !last.is_pipe();
    let can_follow = input.follow != Some(true) || inputs.last().is_none_or(is_plain);
    require(can_follow, "--follow needs a plain file as the last input")?;
    if let Some(speed) = input.speed {
        require(speed > 0.0 && speed.is_finite(), "--speed must be above 0")?;
    }
    require(
        runtime.partitioned != Some(true) || time.window_rows.is_none(),
        "--window-rows needs one order of rows, which partitions lack; use --time and --window",
    )?;
    let (saves, serves) = (long_run.checkpoint.is_some(), output.serve.is_some());
    require(
        saves || long_run.checkpoint_every.is_none(),
        "--checkpoint-every goes with --checkpoint",
    )?;
    require(saves || !long_run.may_rebuild(), "--rebuild goes with --checkpoint")?;
    require(
        runtime.partitioned != Some(true) || !long_run.may_rebuild(),
        "--rebuild needs one order of rows, which partitions lack; to change a job with --partitioned, delete its checkpoint",
    )?;
    require(serves || output.keep_serving != Some(true), "--keep-serving goes with --serve")?;
    let is_known =
        output.plot.as_ref().is_none_or(|path| ["svg", "html"].contains(&&*extension(path)));
    require(
        is_known,
        "--plot writes a picture or a page, so give it a name that ends in .svg or .html",
    )?;
    let skips = input.on_error == Some(OnError::Skip) || query.missing == Some(Missing::Skip);
    require(
        input.rejects.is_none() || skips,
        "--rejects keeps skipped rows, so it goes with --on-error skip or --missing skip",
    )?;
    require(
        input.late.is_none() || time.window.is_some() || time.tumble.is_some(),
        "--late keeps the rows that come after their window has ended, so it goes with --window or --tumble",
    )?;
    positive(input.max_lead, "--max-lead")?;
    require(
        input.max_lead.is_none() || is_timed,
        "--max-lead compares the rows' times, so it goes with --time",
    )?;
    positive(runtime.idle_timeout, "--idle-timeout").map(drop)
}
