//! From a job's options to its plan.

use super::deciding::keeps_losers;
use super::outputs::Destination;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::{Command, ResultOptions};
use crate::kernel::gskyline::MAX_K;
use crate::kernel::limits::Limits;
use crate::kernel::plan::{Goal, GroupForm, Plan, Removals};
use crate::model::{Error, Interrupt, Ties, cores, require};
use crate::query::schema::Schema;
use crate::query::scoring::preference::{Missing, Preference};
use crate::runtime::cluster::membership::Membership;
use crate::runtime::context::OutputMode;
use crate::sink::settings::{Emit, OutputFormat};

impl Job {
    pub(crate) fn limits(&self) -> Limits {
        Limits {
            max_groups: self.long_run.max_groups.unwrap_or(Limits::DEFAULT.max_groups),
            max_bytes: self.long_run.max_state.map_or(Limits::DEFAULT.max_bytes, |size| size.0),
            ..Limits::DEFAULT
        }
    }
}

/// Plans the query of a job, or each of its queries.
pub struct Planner {
    command: Command,
    format: Option<OutputFormat>,
    emit: Emit,
    mode: OutputMode,
    workers: usize,
    is_cluster: bool,
    interrupt: Interrupt,
}

impl Planner {
    pub fn new(
        &Destination { command, format, emit, .. }: &Destination,
        mode: OutputMode,
        membership: &Membership,
        interrupt: &Interrupt,
    ) -> Planner {
        let (workers, is_cluster) = (membership.workers, membership.hosts.len() > 1);
        Planner { command, format, emit, mode, workers, is_cluster, interrupt: interrupt.clone() }
    }

    pub fn plan(&self, job: &Job, schema: &Schema) -> Result<Plan, Error> {
        let (command, is_why) = (self.command, self.command == Command::Why);
        let goal = goal(job, command, self.format)?;
        check_chance_and_aggregate(job, command, schema)?;
        let (has_entities, has_queries) = (schema.entities.is_some(), job.has_queries());
        let has_window = job.time.window.is_some() || job.time.window_rows.is_some();
        let removals = match has_window {
            _ if schema.latest_by.is_some() || has_entities => Removals::Any,
            true => Removals::Expiry,
            false => Removals::Never,
        };
        let domain = schema.query.domain(schema.missing == Missing::Worst);
        // No lattice for `why`, which keeps filtered rows that have no node, or for `--tumble`, since a lattice cannot
        // be reset for each window.
        let domain = domain.filter(|_| !is_why && job.time.tumble.is_none());
        let limits = job.limits();
        let plan = Plan::new(schema.query.shape.clone(), goal, removals, domain);
        let plan = Plan { limits, aggregate: job.result.aggregate, ..plan };
        let mut plan = match job.query.threshold {
            // `why` needs the probability of a losing row, which depends on other losing rows, so none is filtered.
            Some(least) if is_why => plan.with_threshold(least.0).unfiltered(),
            Some(least) => plan.with_threshold(least.0),
            None => plan,
        };
        if keeps_losers(job) {
            let tolerances = job.result.within.as_ref().and(schema.indicators.as_ref());
            plan = plan.with_losers(tolerances.map(|measures| measures.margins()));
        }
        let slides = has_window && !has_entities;
        if !self.mode.tracks_changes() && !slides && !is_why {
            plan = plan.for_last_result();
        }
        // Many queries are already spread over the workers, so each uses one thread.
        let threads = if has_queries { 1 } else { self.workers.min(cores()) };
        Ok(Plan {
            has_latest_by: schema.latest_by.is_some(),
            has_entities,
            is_frugal: has_queries,
            ties_by_id: (self.emit == Emit::Members)
                .then_some(job.runtime.partitioned == Some(true)),
            tells_chances: self.mode == OutputMode::KeptChanges,
            interrupt: self.interrupt.clone(),
            ..plan.with_threads(threads, self.is_cluster || has_queries)
        })
    }
}

fn check_chance_and_aggregate(job: &Job, command: Command, schema: &Schema) -> Result<(), Error> {
    let (query, result) = (&schema.query, &job.result);
    let (is_uncertain, has_threshold) = (schema.is_uncertain(), job.query.threshold.is_some());
    let aggregates = result.aggregate.is_some();
    let is_plain = query.shape.is_plain() && query.preferences.iter().all(Preference::is_plain);
    let refusal = if (is_uncertain || has_threshold) && command.takes_volumes() {
        "uncertain rows have no one front to measure, so --probability and --threshold go with `skyline`, `groups` and `why`"
    } else if (is_uncertain || has_threshold) && command == Command::Layers {
        "an uncertain row has no one layer, so --probability and --threshold go with `skyline`, `groups` and `why`"
    } else if is_uncertain && aggregates {
        "--aggregate adds up rows that are true, so it does not go with --probability; --best N gives the likeliest groups"
    } else if is_uncertain && !has_threshold {
        "say how likely a result must be with --threshold, as in --threshold 0.3"
    } else if has_threshold && !is_uncertain {
        "--threshold is the least chance of a result, so it goes with --probability, as in --probability confidence"
    } else if is_uncertain && (result.band.is_some() || result.ties.is_some()) {
        "with --probability each row has a chance of its own, so --band and --ties do not apply; a lower --threshold gives more rows"
    } else if is_uncertain && job.output.pick.is_some() {
        "--pick stands for rows that nothing beats, so it does not go with --probability; `groups -k 1 --best N` gives the N likeliest rows"
    } else if aggregates && !is_plain {
        "--aggregate takes plain `min` and `max` preferences between commas; compute others with an expression, as in 'abs(temp - 21) min'"
    } else if aggregates && job.query.missing == Some(Missing::Worst) {
        "a missing value has no sum or worst, so --aggregate does not go with --missing worst; use --missing skip"
    } else {
        return Ok(());
    };
    Err(Error::usage(refusal))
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
        Command::Skyline | Command::Why | Command::Measure | Command::Compare => {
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
