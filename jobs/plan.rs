//! From a job's options to its plan.

use super::job::Job;
use super::options::{Command, ResultOptions, TimeOptions};
use crate::kernel::gskyline::MAX_K;
use crate::kernel::limits::Limits;
use crate::kernel::plan::{Goal, GroupForm, Plan, Removals};
use crate::model::{Error, Ties, require};
use crate::query::preference::Missing;
use crate::query::schema::Schema;
use crate::sink::settings::OutputFormat;

pub fn job_plan(
    job: &Job,
    command: Command,
    schema: &Schema,
    format: Option<OutputFormat>,
) -> Result<Plan, Error> {
    let removals = match job.time {
        _ if schema.latest_by.is_some() || schema.entities.is_some() => Removals::Any,
        TimeOptions { window: None, window_rows: None, .. } => Removals::Never,
        _ => Removals::Expiry,
    };
    // `why` keeps rows that are filtered out, which have no node, and a lattice never starts afresh.
    let domain = schema
        .query
        .domain(schema.missing == Missing::Worst)
        .filter(|_| command != Command::Why && job.time.tumble.is_none());
    let limits = Limits {
        max_groups: job.long_run.max_groups.unwrap_or(Limits::DEFAULT.max_groups),
        max_bytes: job.long_run.max_state.map_or(Limits::DEFAULT.max_bytes, |size| size.0),
    };
    let goal = goal(job, command, format)?;
    Ok(Plan { limits, ..Plan::new(schema.query.shape.clone(), goal, removals, domain) })
}

fn goal(job: &Job, command: Command, format: Option<OutputFormat>) -> Result<Goal, Error> {
    let ResultOptions { band, ties, depth, top, parents, k, count, best, .. } = job.result;
    for (flag, value) in [("--band", band), ("--depth", depth), ("--top", top), ("--best", best)] {
        require(value != Some(0), format!("{flag} must be at least 1"))?;
    }
    require(
        command != Command::Why || job.target.is_some(),
        "`why` needs the id of a row; in a job file, that is the key `target`",
    )?;
    Ok(match command {
        Command::Skyline | Command::Why => {
            Goal::Skyband { k: band.unwrap_or(1), ties: ties.unwrap_or(Ties::All) }
        }
        Command::Layers => {
            let parents = parents == Some(true) || format == Some(OutputFormat::Dot);
            Goal::Layers { depth, top, parents }
        }
        Command::Groups => {
            let k =
                k.ok_or_else(|| Error::usage("say how many rows a group has with -k, as in -k 2"))?;
            require((1..=MAX_K).contains(&k), format!("-k must be from 1 to {MAX_K}"))?;
            let counts = count == Some(true);
            require(!counts || best.is_none(), "--count and --best do not go together")?;
            let listed = best.map_or(GroupForm::List, |best| GroupForm::Best(best as usize));
            Goal::Groups { k, form: if counts { GroupForm::Count } else { listed } }
        }
    })
}
