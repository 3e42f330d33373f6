//! The command line: from flags to a job, and from its end to an exit status.

mod commands;
mod generate;
mod log;
mod memory;
mod signals;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use clap::{ArgMatches, FromArgMatches, ValueEnum};
use console::Term;

use crate::jobs::BUNDLED;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Command;
use crate::jobs::running::run::Host;
use crate::model::{Error, cores, counted};
use crate::net::secrets::{hide, hide_in};
use log::print;
use signals::SIGNALLED;

/// The exit status of a `compare` in which the new skyline has lost a row.
const LOST: u8 = 4;

/// Runs the command that the process was started with. This is not part of the library.
pub fn main() -> ExitCode {
    main_with(std::env::args_os().collect()).into()
}

/// Like `main`, with these `arguments`, of which the first is the program's name. Returns the exit status.
pub fn main_with(arguments: Vec<OsString>) -> u8 {
    log::end_on_panic();
    let arguments = commands::resolve_short_help(arguments);
    let given = Vec::from_iter(arguments.iter().map(|text| text.to_string_lossy().into_owned()));
    let matches = match commands::command().try_get_matches_from(&arguments) {
        Ok(matches) => matches,
        Err(error) => match hide(error.to_string(), &given) {
            hidden if error.use_stderr() && hidden != error.to_string() => {
                return log::fail(&Error::usage(hidden.trim_start_matches("error: ").trim_end()));
            }
            _ => error.exit(),
        },
    };
    let outcome = match matches.subcommand() {
        Some(("generate", matches)) => generate::run(matches),
        Some(("completions", matches)) => print(|out| commands::completions(matches, out)),
        Some(("columns", _)) => columns(&matches),
        Some(("man", _)) => print(commands::manual),
        _ => run(&matches, &arguments, &given),
    };
    let status = outcome.unwrap_or_else(|error| log::fail(&hide_in(error, &given)));
    signals::end_if_interrupted(status);
    status
}

/// The job that the command line describes: a job file, the bundled job or an empty job, overridden by the flags.
fn job(root: &ArgMatches) -> Result<Job, Error> {
    let mut job = match root.subcommand() {
        None => Job::from_toml(BUNDLED)?,
        Some(("run", matches)) => {
            Job::from_file(matches.get_one::<PathBuf>("JOB").cloned().unwrap_or_default())?
        }
        Some((name, matches)) => {
            let target = matches.try_get_one::<String>("ID").ok().flatten().cloned();
            Job { command: Command::from_str(name, false).ok(), target, ..Job::default() }
        }
    };
    for matches in std::iter::once(root).chain(root.subcommand().map(|(_, matches)| matches)) {
        let inputs: Vec<PathBuf> =
            matches.try_get_many("INPUT").ok().flatten().into_iter().flatten().cloned().collect();
        let is_given = |flag| matches.contains_id(flag);
        // A flag also clears the job file's options that conflict with it.
        if is_given("queries") || is_given("accept_queries") {
            job.query.preferences = None;
        }
        if is_given("query") {
            (job.query.queries, job.output.accept_queries) = (None, None);
        }
        if is_given("window") {
            (job.time.window_rows, job.time.chunk) = (None, None);
        }
        if is_given("window") || is_given("window_rows") {
            job.time.tumble = None;
        }
        if is_given("best") {
            job.result.count = None;
        }
        if is_given("count") {
            job.result.best = None;
        }
        if is_given("output") {
            job.output.to = None;
        }
        if is_given("window_rows") {
            (job.time.window, job.time.slide, job.time.lateness) = (None, None, None);
        }
        if is_given("tumble") {
            (job.time.window, job.time.slide, job.time.window_rows, job.time.chunk) =
                Default::default();
            (job.output.emit, job.output.hold) = (None, None);
        }
        if !inputs.is_empty() || is_given("generated") {
            (job.inputs, job.input.generated) = (inputs, None);
        }
        job.update_from_arg_matches(matches).map_err(|error| Error::usage(error.to_string()))?;
        commands::join_repeated(matches, &mut job);
    }
    Ok(job)
}

fn columns(matches: &ArgMatches) -> Result<u8, Error> {
    let job = job(matches)?;
    log::start(job.runtime.verbose == Some(true));
    let (list, rows) = job.columns(Term::stdout().size_checked().map(|(_, width)| width.into()))?;
    let status = print(|out| out.write_all(&list))?;
    log::say(&format!("{} read", counted(rows, "row")));
    Ok(status)
}

fn run(matches: &ArgMatches, arguments: &[OsString], given: &[String]) -> Result<u8, Error> {
    let (job, is_bundled) = (job(matches)?, matches.subcommand().is_none());
    log::start(job.runtime.verbose == Some(true));
    for flag in commands::repeated_flags(arguments) {
        tracing::warn!("{flag} is given more than once, and only the last counts");
    }
    let host = Host { interactive: true, ..Host::default() };
    signals::watch(&host.signal)
        .map_err(|error| Error::io(format!("cannot handle signals: {error}")))?;
    let introduces = is_bundled
        && !job.has_queries()
        && job.runtime.process.unwrap_or(0) == 0
        && job.check().is_ok();
    let query = job.query.preferences.as_deref().unwrap_or_default();
    if introduces {
        log::say(&format!(
            "The tweets of a generated recording that no other beats on all of\n\n  {}\n",
            query.replace('\n', "\n  ")
        ));
    }

    memory::watch(job.limits(), job.runtime.workers.unwrap_or_else(cores));
    let run = job.run_on(&host);
    let status = match &run.outcome {
        Ok(()) if run.summary.as_ref().is_some_and(|summary| summary.lost() > 0) => LOST,
        Ok(()) => run.signal.map_or(0, |signal| SIGNALLED + signal as u8),
        Err(error) => log::fail(&hide_in(error.clone(), given)),
    };
    if let Some(summary) = run.summary
        && (run.outcome.is_ok() || status == 1)
    {
        log::say(&format!("{}{summary}", if introduces { "\n" } else { "" }));
    }
    if introduces && status == 0 {
        log::say(&format!(
            "\nFor the same on your own recording:\n\n  skystream skyline tweets.jsonl.gz --ties last -q '\n    {}'",
            query.replace('\n', "\n    ")
        ));
    }
    while status == 0 && run.server.is_some() && job.output.keep_serving == Some(true) {
        match host.signal.load(Ordering::Relaxed) {
            0 => std::thread::sleep(Duration::from_millis(50)),
            signal => return Ok(SIGNALLED + signal as u8),
        }
    }
    Ok(status)
}
