//! From a job's options to what it writes of its results, and when.

use crate::jobs::description::job::Job;
use crate::jobs::description::options::{Command, OutputOptions, TimeOptions};
use crate::jobs::description::values::positive;
use crate::model::{Error, counted, quoted, require};
use crate::query::expressions::function::Merit;
use crate::query::schema::Schema;
use crate::sink::settings::{Emit, OutputFormat, Shortlist};

/// The job's `--emit`, or its default, checked against the other options. `is_endless` makes a feed the default.
pub fn emit(
    job: &Job,
    command: Command,
    is_endless: bool,
    has_merits: bool,
) -> Result<Emit, Error> {
    let TimeOptions { window, window_rows, tumble, .. } = job.time;
    let OutputOptions { emit, hold, to, limit, pick, ref select, ref sort, .. } = job.output;
    let is_shortened = sort.is_some() || limit.is_some() || pick.is_some();
    let is_final =
        matches!(command, Command::Why | Command::Compare) || to == Some(OutputFormat::Dot);
    let is_feed = (window.is_some() || window_rows.is_some() || is_endless) && !is_final;
    let emit = emit.unwrap_or(match is_feed {
        _ if tumble.is_some() => Emit::Snapshots,
        true if is_shortened || has_merits => Emit::Snapshots,
        true => Emit::Changes,
        false => Emit::Final,
    });
    let (is_count, is_members) = (job.result.count == Some(true), emit == Emit::Members);
    if let (true, Some(name), None, None) =
        (is_members, &job.time.latest_by, &job.query.id, &job.query.per)
        && !name.eq_ignore_ascii_case("id")
    {
        tracing::warn!(
            "members are known by their ids, so each new reading may be a new member; if they are the values of --latest-by, add --id {}",
            quoted(name)
        );
    }
    positive(hold, "--hold")?;
    let refusal = if command == Command::Compare && is_endless {
        "`compare` needs the last skyline of each input, and this one has no end"
    } else if command == Command::Measure && (is_shortened || select.is_some() || is_members) {
        "`measure` gives numbers and no rows, so it does not go with --select, --sort, --limit or --emit members"
    } else if tumble.is_some() && command == Command::Why {
        "`why` asks about one moment, so it does not go with --tumble; use --window with --at"
    } else if tumble.is_some() && emit != Emit::Snapshots {
        "--tumble writes each window's whole result, so leave --emit out"
    } else if is_shortened && matches!(emit, Emit::Changes | Emit::Members) {
        "--sort, --limit and --pick shape a whole result, which a change feed lacks; use --emit snapshots or --emit final"
    } else if is_shortened && command == Command::Why {
        "`why` explains rows and lists no result, so --sort and --limit do not go with it"
    } else if sort.is_some() && command == Command::Groups {
        "--sort orders rows, and a group has several; --best orders groups"
    } else if is_count && (limit.is_some() || select.is_some() || is_members) {
        "--count gives a number and no groups, so it does not go with --limit, --select or --emit members"
    } else if hold.is_some() && !(is_members && window.is_some()) {
        "--hold delays entries and exits in time, so it goes with --emit members and --window"
    } else if limit == Some(0) || pick == Some(0) {
        "--limit and --pick must be at least 1"
    } else {
        // The lines of `--along` are all written at the end, whatever `--emit` says.
        return Ok(if job.result.along.is_some() { Emit::Final } else { emit });
    };
    Err(Error::usage(refusal))
}

/// The settings of `--limit`, `--pick` and `--weights`, checked against the query of `schema`. A placeholder's query
/// is not checked.
pub fn shortlist(job: &Job, schema: &Schema, is_placeholder: bool) -> Result<Shortlist, Error> {
    let OutputOptions { limit, pick, ref weights, .. } = job.output;
    let (query, merits) = ((!is_placeholder).then_some(&schema.query), &schema.selection.merits);
    require(
        pick.is_some() || merits.contains(&Merit::Compromise) || weights.is_none(),
        "--weights goes with --pick, or with compromise() as in --sort 'compromise()'",
    )?;
    require(
        merits.is_empty() || query.is_none_or(|query| query.shape.is_plain()),
        "crowding() and compromise() weigh preferences against each other, and `then` ranks them instead; use commas",
    )?;
    require(
        pick.is_none() || query.is_none_or(|query| query.shape.is_plain()),
        "--pick weighs preferences against each other, and `then` ranks them instead; use commas and --weights, or --sort and --limit",
    )?;
    require(
        pick.is_none() || job.result.band.is_none_or(|band| band == 1),
        "--pick stands for the skyline, so it does not go with --band",
    )?;
    let weight = |text: &str| {
        text.trim().parse().ok().filter(|weight: &f64| *weight >= 0.0 && weight.is_finite())
    };
    let given = Vec::from_iter(weights.iter().flat_map(|text| text.split(',')));
    let count = query.map_or(given.len(), |query| query.preferences.len());
    let weights: Option<Vec<f64>> = given.into_iter().map(weight).collect();
    let fits = |weights: &Vec<f64>| {
        weights.is_empty() || weights.len() == count && weights.iter().any(|&weight| weight > 0.0)
    };
    let advice = format!(
        "--weights takes {}, one for each preference, between commas; none is negative, and not all are 0",
        counted(count as u64, "number")
    );
    let weights = weights.filter(fits).ok_or_else(|| Error::usage(advice))?;
    Ok(Shortlist { pick, limit, weights })
}
