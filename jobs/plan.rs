//! Checks that a job's options fit together, and settles all that they leave open.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::job::{Command, Emit, Job};
use super::values::Period;
use super::{hosts, reading, timing, writing};
use crate::kernel::gskyline::MAX_K;
use crate::kernel::plan::{Goal, GroupForm, Removals, Spec};
use crate::kernel::sls::btg::Domain;
use crate::model::{Clock, Error, Ties};
use crate::query::preference::Preference;
use crate::runtime::cluster::membership::Membership;
use crate::sink::destination::Target;
use crate::sink::settings::OutputFormat;
use crate::source::input::{Input, extension};
use crate::source::schema::{Missing, Schema};

/// The flags that belong to one command.
const OWN_FLAGS: [(Command, &[&str]); 4] = [
    (Command::Skyline, &["band", "ties"]),
    (Command::Layers, &["depth", "top", "parents"]),
    (Command::Groups, &["k", "count", "best", "max-groups"]),
    (Command::Why, &["at", "target"]),
];

/// The options on which a result depends. Checkpoints store these, so a new one must have no entry
/// while it has its default.
const DECISIVE: [&str; 32] = [
    "command",
    "target",
    "query",
    "by",
    "where",
    "id",
    "missing",
    "null",
    "band",
    "ties",
    "depth",
    "top",
    "parents",
    "k",
    "count",
    "best",
    "at",
    "chunk",
    "window-rows",
    "window",
    "slide",
    "time",
    "time-format",
    "time-unit",
    "time-zone",
    "lateness",
    "latest-by",
    "format",
    "delimiter",
    "columns",
    "decimal-comma",
    "records",
];

/// A job that is ready to run.
pub struct Plan {
    pub inputs: Vec<Input>,
    pub schema: Arc<Schema>,
    pub spec: Spec,
    pub clock: Clock,
    pub changes: bool,
    pub target: Target,
    pub format: Option<OutputFormat>,
    /// What a checkpoint is stamped with.
    pub settings: BTreeMap<String, String>,
    pub membership: Membership,
}

pub(super) fn require(holds: bool, message: impl Into<String>) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::usage(message)) }
}

pub(super) fn positive(period: Option<Period>, flag: &str) -> Result<Option<Period>, Error> {
    require(period != Some(Period(0)), format!("{flag} must be longer than 0")).map(|()| period)
}

impl Command {
    /// Whether the flag with this long name goes with this command.
    pub fn takes(self, flag: &str) -> bool {
        OWN_FLAGS.iter().all(|(owner, flags)| *owner == self || !flags.contains(&flag))
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Plan {
    pub fn new(job: &Job) -> Result<Plan, Error> {
        let command = job.command.ok_or_else(|| Error::usage("the job needs a command: skyline, layers, groups or why, as in command = \"skyline\""))?;
        let given = given(job);
        if let Some((owner, flag)) = OWN_FLAGS.iter().find_map(|(owner, flags)| {
            Some((
                owner,
                flags.iter().find(|&&flag| given.contains_key(flag) && !command.takes(flag))?,
            ))
        }) {
            return Err(Error::usage(format!(
                "{}{flag} goes with `{}`, not `{}`",
                if flag.len() == 1 { "-" } else { "--" },
                owner.name(),
                command.name()
            )));
        }
        let inputs = reading::inputs(job)?;
        let is_endless = job.follow == Some(true) || matches!(inputs[..], [Input::Kafka(_)]);
        let has_window = job.window.is_some() || job.window_rows.is_some();
        let changes = job.emit.map_or(
            (has_window || is_endless)
                && command != Command::Why
                && job.to != Some(OutputFormat::Dot),
            |emit| emit == Emit::Changes,
        );
        let (target, format) = writing::output(job, command, changes)?;
        let asks_of_time = job.at.as_ref().is_some_and(|at| at.parse::<u64>().is_err());
        let mut schema = reading::schema(
            job,
            job.window.is_some() || job.speed.is_some() || job.latest_by.is_some() || asks_of_time,
        )?;
        let clock = timing::clock(job, &schema, asks_of_time)?;
        check_running(job, &inputs, is_endless)?;

        let goal = goal(job, command, format)?;
        let removals = match () {
            () if job.latest_by.is_some() => Removals::Any,
            () if has_window => Removals::Expiry,
            () => Removals::Never,
        };
        if command == Command::Skyline
            && job.band.unwrap_or(1) == 1
            && removals == Removals::Never
            && schema.key.is_none()
        {
            schema.domain = lattice(&schema);
        }
        let (max_groups, max_bytes) = (
            job.max_groups.unwrap_or(10_000_000),
            job.max_state.map_or(4_000_000_000u64.try_into().unwrap_or(usize::MAX), |size| size.0),
        );
        let spec = Spec {
            shape: schema.query.shape.clone(),
            goal,
            removals,
            domain: schema.domain.clone(),
            max_groups,
            max_bytes,
        };

        let mut settings: BTreeMap<String, String> =
            given.into_iter().filter(|(name, _)| DECISIVE.contains(&name.as_str())).collect();
        settings.insert("emit".to_owned(), if changes { "changes" } else { "final" }.to_owned());
        settings.insert(
            "on-error".to_owned(),
            if schema.skip_bad_rows { "skip" } else { "fail" }.to_owned(),
        );
        settings.extend(
            job.partitioned
                .filter(|&set| set)
                .map(|set| ("partitioned".to_owned(), set.to_string())),
        );
        let mut shared = settings.clone();
        let tasks = [
            ("plot", job.plot.is_some()),
            ("serve", job.serve.is_some()),
            ("rejects", job.rejects.is_some()),
            ("checkpoint", job.checkpoint.is_some()),
        ];
        shared.extend(
            tasks
                .into_iter()
                .filter(|&(_, set)| set)
                .map(|(name, _)| (name.to_owned(), "set".to_owned())),
        );
        if let Target::File(_) = target {
            settings.insert(
                "output format".to_owned(),
                format.map_or("rows".to_owned(), |format| format!("{format:?}").to_lowercase()),
            );
        }
        if let [Input::Kafka(topic)] = &inputs[..] {
            settings.insert("topic".to_owned(), topic.name.clone());
        }
        let membership = hosts::membership(job, shared)?;
        Ok(Plan {
            inputs,
            schema: Arc::new(schema),
            spec,
            clock,
            changes,
            target,
            format,
            settings,
            membership,
        })
    }

    pub fn log(&self) {
        let engine = match (&self.spec.domain, self.spec.sifting(), self.spec.removals) {
            (Some(domain), ..) => {
                format!("SLS on a lattice of {} nodes, merged by lattice union", domain.nodes())
            }
            (_, Some(reach), Removals::Never) => {
                format!("indexed front on each worker, keeping {reach:?}")
            }
            (_, Some(reach), _) => format!("window filter on each worker, keeping {reach:?}"),
            (_, None, Removals::Any) => {
                "every latest row, held by differential dataflow".to_owned()
            }
            (_, None, _) => "every live row".to_owned(),
        };
        let Membership { workers, hosts, process, .. } = &self.membership;
        tracing::debug!("plan: {engine}");
        tracing::debug!(
            "result: {:?} over {} dimensions",
            self.spec.goal,
            self.spec.shape.dimensions().len()
        );
        tracing::debug!("clock: {:?}", self.clock);
        tracing::debug!("runtime: {workers} workers in process {process} of {}", hosts.len());
    }
}

/// The options that are set, as text.
fn given(job: &Job) -> BTreeMap<String, String> {
    use serde_json::Value;
    // Paths need not be UTF-8, and none of them is wanted here.
    let job = Job {
        inputs: Vec::new(),
        output: None,
        rejects: None,
        plot: None,
        checkpoint: None,
        hostfile: None,
        ..job.clone()
    };
    let Ok(Value::Object(options)) = serde_json::to_value(job) else { return BTreeMap::new() };
    let text = |(name, value)| match value {
        Value::Null | Value::Bool(false) => None,
        Value::Array(values) if values.is_empty() => None,
        Value::String(text) => Some((name, text.trim().to_owned())),
        other => Some((name, other.to_string())),
    };
    options.into_iter().filter_map(text).collect()
}

fn goal(job: &Job, command: Command, format: Option<OutputFormat>) -> Result<Goal, Error> {
    for (flag, value) in
        [("--band", job.band), ("--depth", job.depth), ("--top", job.top), ("--best", job.best)]
    {
        require(value != Some(0), format!("{flag} must be at least 1"))?;
    }
    require(
        command != Command::Why || job.target.is_some(),
        "`why` needs the id of a row; in a job file, that is the key `target`",
    )?;
    Ok(match command {
        Command::Skyline | Command::Why => {
            let ties = job.ties.unwrap_or(Ties::All);
            Goal::Skyband { k: job.band.unwrap_or(1), ties }
        }
        Command::Layers => Goal::Layers {
            depth: job.depth,
            top: job.top,
            parents: job.parents == Some(true) || format == Some(OutputFormat::Dot),
        },
        Command::Groups => {
            let k = job
                .k
                .ok_or_else(|| Error::usage("say how many rows a group has with -k, as in -k 2"))?;
            require((1..=MAX_K).contains(&k), format!("-k must be from 1 to {MAX_K}"))?;
            let form = match (job.count == Some(true), job.best) {
                (true, Some(_)) => {
                    return Err(Error::usage("--count and --best do not go together"));
                }
                (true, None) => GroupForm::Count,
                (false, best) => {
                    best.map_or(GroupForm::List, |best| GroupForm::Best(best as usize))
                }
            };
            Goal::Groups { k, form }
        }
    })
}

fn check_running(job: &Job, inputs: &[Input], is_endless: bool) -> Result<(), Error> {
    require(
        !is_endless || job.lateness.is_none_or(|lateness| lateness.0.is_some()),
        "--lateness all waits for the end of the input, and this one has none; give a duration",
    )?;
    require(
        job.follow != Some(true)
            || matches!(inputs.last(), Some(input @ Input::File(_)) if !input.is_compressed() && !input.is_pipe()),
        "--follow needs a plain file as the last input",
    )?;
    require(
        job.speed.is_none_or(|speed| speed > 0.0 && speed.is_finite()),
        "--speed must be above 0",
    )?;
    require(
        job.speed.is_none() || !matches!(inputs, [Input::Kafka(_)]),
        "--speed replays a recording, not a Kafka topic",
    )?;
    require(
        job.partitioned != Some(true) || job.window_rows.is_none(),
        "--window-rows needs one order of rows, which partitions lack; use --time and --window",
    )?;
    require(
        job.checkpoint.is_some() || job.checkpoint_every.is_none(),
        "--checkpoint-every goes with --checkpoint",
    )?;
    require(
        job.serve.is_some() || job.keep_serving != Some(true),
        "--keep-serving goes with --serve",
    )?;
    require(
        job.plot.as_ref().is_none_or(|path| extension(path) == "svg"),
        "--plot writes SVG, so give it a name that ends in .svg",
    )?;
    let skips =
        job.on_error == Some(super::job::OnError::Skip) || job.missing == Some(Missing::Skip);
    require(
        job.rejects.is_none() || skips,
        "--rejects keeps skipped rows, so it goes with --on-error skip or --missing skip",
    )?;
    positive(job.idle_timeout, "--idle-timeout").map(drop)
}

/// The lattice of a query whose preferences are equally important and have few classes.
fn lattice(schema: &Schema) -> Option<Domain> {
    let classes = |preference: &Preference| {
        preference
            .classes()?
            .checked_add(u64::from(schema.missing == Missing::Worst && !preference.is_list()))
    };
    let sizes: Vec<u64> = schema.query.preferences.iter().map(classes).collect::<Option<_>>()?;
    Domain::new(&sizes).filter(|_| schema.query.shape.is_plain())
}
