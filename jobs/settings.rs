//! Checks that a job's options fit together, and settles all that they leave open.

use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::fingerprint::{Given, fingerprint, given};
use super::job::Job;
use super::options::{Command, OWN_FLAGS, OnError, OutputOptions, TimeOptions};
use super::plan::job_plan;
use super::query_file::QueryFile;
use super::reading;
use super::reading::input_settings;
use super::storing;
use super::values::{Period, positive};
use super::{compare, emitting, hosts, inputs, timing, writing};
use crate::doubts::times::TimeRules;
use crate::kernel::plan::{Goal, GroupForm, Plan};
use crate::model::TimeSpelling;
use crate::model::{Error, MINUTE, SECOND, cores, require};
use crate::query::demand::Asked;
use crate::query::lookup::{Lookup, note_deciding};
use crate::query::preference::Missing;
use crate::query::roster::Named;
use crate::query::schema::{Schema, Timing};
use crate::runtime::cluster::membership::Membership;
use crate::runtime::context::{Context, Storing};
use crate::runtime::control::Control;
use crate::runtime::queries::{Compiler, Queries};
use crate::sink::destination::Target;
use crate::sink::settings::{Emit, OutputFormat, OutputSettings};
use crate::source::input::{Input, extension};
use crate::source::settings::InputSettings;
use crate::source::transport::{Lifetime, Source};

/// A job that is ready to run.
pub struct Settings {
    pub source: Arc<dyn Source>,
    pub input: Arc<InputSettings>,
    pub schema: Arc<Schema>,
    /// What blocks are parsed by: all of the schema, or what many queries share of it.
    pub shared: Arc<Schema>,
    pub context: Context,
    pub queries: Option<Arc<Queries>>,
    /// On process 0, once it has been read.
    pub query_file: Option<QueryFile>,
    pub output: OutputSettings,
    /// What a checkpoint is stamped with.
    pub fingerprint: Given,
    pub membership: Membership,
    /// Whether the inputs' times are read once before their rows.
    pub surveys: bool,
    pub idle_timeout: Duration,
}

/// Makes of each of many queries what its job would, if it had that one alone.
struct JobCompiler<F> {
    job: Job,
    times: TimeSpelling,
    wants_time: bool,
    schema: Arc<Schema>,
    context: Context,
    plan: F,
}

impl<F: Fn(&Job, &Schema) -> Result<Plan, Error> + Send + Sync> Compiler for JobCompiler<F> {
    fn schema(&self, named: &Named) -> Result<Schema, Error> {
        let schema = reading::schema(&self.job, Some(named), &self.times, self.wants_time)?;

        Ok(Schema { folder_fields: self.schema.folder_fields.clone(), ..schema })
    }

    fn context(&self, schema: &Schema) -> Result<Context, Error> {
        emitting::shortlist(&self.job, Some(&schema.query))?;
        Ok(Context {
            plan: (self.plan)(&self.job, schema)?,
            measures: schema.indicators.clone(),
            ..self.context.clone()
        })
    }
}

impl Settings {
    /// On process 0: reads the file of `--queries`, if the job has one.
    pub fn read_queries(&mut self, job: &Job) -> Result<(), Error> {
        if let (Some(queries), Some(path), None) =
            (&self.queries, &job.query.queries, &self.query_file)
        {
            let file = QueryFile::read(job, path, (queries, &self.input), &self.context)?;
            self.widen(job, &file.asked);
            self.query_file = Some(file);
        }
        Ok(())
    }

    /// Has the job read all that its queries have `asked` for.
    pub fn widen(&mut self, job: &Job, asked: &Arc<Asked>) {
        let mut input = self.input.with(asked);
        input.spelling = input.spelling.with_tables(if job.input.lookup.is_empty() {
            0
        } else {
            input.demand.fields.len()
        });
        self.input = Arc::new(input);
        self.output.spelling = self.input.spelling.clone();
        let lookups = job.input.lookup.iter().zip(&self.schema.lookups);
        let lookups = lookups.map(|(given, own)| {
            Lookup::new(&given.name, own.key.clone(), &self.input.demand.fields)
        });
        let mut lookups = Vec::from_iter(lookups);
        let deciding =
            self.schema.deciding_fields().into_iter().chain(asked.deciding.iter().copied());
        note_deciding(&mut lookups, &Vec::from_iter(deciding));
        self.shared = Arc::new(Schema { lookups, ..self.schema.shared() });
    }

    /// Whether a checkpointed job keeps its input in a journal: because the input cannot be read again, or
    /// because reading it again would give its rows other times of arrival, or other values from a table.
    pub fn has_journal(&self) -> bool {
        let is_timed_by_arrival =
            self.context.clock.timed && !matches!(self.schema.timing, Timing::Fields(_));
        let depends_on_moment = is_timed_by_arrival || !self.schema.lookups.is_empty();
        self.source.needs_journal()
            || depends_on_moment
                && self.source.lifetime() == Lifetime::Endless
                && self.context.partitions == 1
    }

    pub fn new(job: &Job, control: &Arc<Control>) -> Result<Settings, Error> {
        let (interrupt, has_queries) = (control.interrupt.clone(), job.query.queries.is_some());
        let command = job.command.ok_or_else(|| Error::usage("the job needs a command: skyline, layers, groups, why, measure or compare, as in command = \"skyline\""))?;
        check_flags(job, command)?;
        if has_queries {
            check_queries(job, command)?;
        }
        if command == Command::Compare {
            compare::check(job)?;
        }
        let TimeOptions { window, tumble, latest_by, .. } = &job.time;
        let source = inputs::source(job)?;
        let saves_alone = job.long_run.checkpoint.is_none() || !source.needs_journal();
        require(
            saves_alone || source.inputs().len() <= 1,
            "with --checkpoint, a pipe must be the only input; join the inputs into it, as with cat",
        )?;
        let (inputs, is_endless) = (source.inputs(), source.lifetime() == Lifetime::Endless);
        let is_asked = job.caller.as_ref().is_some_and(|caller| caller.is_streaming);
        let emit = emitting::emit(job, command, is_endless || is_asked)?;
        let is_finished = source.lifetime() == Lifetime::Finished;
        let is_all_or_nothing =
            is_finished && job.input.speed.is_none() && job.long_run.checkpoint.is_none();
        let (target, format) = writing::output(job, command, emit, is_all_or_nothing)?;

        let asks_of_time = job.result.at.as_ref().is_some_and(|at| at.parse::<u64>().is_err());
        let wants_time = has_queries && job.query.per.is_some()
            || window.is_some()
            || tumble.is_some()
            || job.input.speed.is_some()
            || latest_by.is_some()
            || asks_of_time;
        let (schema, input) = input_settings(job, inputs, wants_time)?;
        let input = Arc::new(input);
        let clock = timing::clock(job, &input.spelling.time, asks_of_time)?;
        check_running(job, inputs, is_endless)?;
        require(
            job.input.max_lead.is_none() || clock.timed,
            "--max-lead compares the rows' times, so it goes with --time",
        )?;
        let plan = Plan { interrupt, ..job_plan(job, command, &schema, format)? };

        let (mut fingerprint, mut shared) = (fingerprint(job, emit), fingerprint(job, emit));
        let (OutputOptions { plot, serve, .. }, rejects) = (&job.output, &job.input.rejects);
        let saves = job.long_run.checkpoint.is_some();
        shared.extend(given(serde_json::json!({
            "plot": plot.is_some(), "serve": serve.is_some(), "rejects": rejects.is_some(), "checkpoint": saves, "store": job.output.store.is_some(),
            "late": job.input.late.is_some(), "max-lead": job.input.max_lead, "on-error": schema.skip_bad_rows.then_some("skip"),
        })));
        if let Target::File(_) = target {
            let format = format.unwrap_or(OutputFormat::Rows);
            fingerprint.extend(given(serde_json::json!({ "output format": format })));
        }
        fingerprint.extend(source.identity().map(|own| (own.name.to_owned(), own.value)));
        let membership = hosts::membership(job, shared)?;

        let partitioned = job.runtime.partitioned == Some(true);
        require(
            saves_alone || !partitioned || membership.hosts.len() == 1,
            "with --checkpoint, only process 0 has a journal for an input that cannot be read again; leave --partitioned out",
        )?;
        let is_drawn = plot.is_some() || serve.is_some();
        let query = job.query.preferences.as_deref().unwrap_or_default().split_whitespace();
        let size = |input: &Input| input.size().filter(|_| job.input.follow != Some(true));
        let is_feed = emit != Emit::Final && tumble.is_none();
        let directory = job
            .long_run
            .checkpoint
            .as_ref()
            .filter(|_| is_feed && !matches!(target, Target::File(_)));
        let undo_log = directory.map(|directory| directory.join("undo"));
        let is_measure = command == Command::Measure;
        let restates_counts = undo_log.is_some() && (job.result.count == Some(true) || is_measure);
        let file = |flag, path: &Option<PathBuf>, is_whole| {
            path.as_ref().map(|path| writing::file(job, flag, path, is_whole)).transpose()
        };
        let output = OutputSettings {
            is_array: target.has_extension("json")
                && emit == Emit::Final
                && job.output.to.is_none(),
            schema: schema.clone(),
            spelling: input.spelling.clone(),
            goal: plan.goal,
            is_measure,
            keeper: job.keeper.clone(),
            title: format!("{}: {}", command.name(), query.collect::<Vec<_>>().join(" ")),
            target,
            format,
            emit,
            timed: clock.timed,
            partitioned,
            rejects: file("--rejects", rejects, false)?,
            late: file("--late", &job.input.late, false)?,
            undo_log,
            storage: storing::storage(job, command, &fingerprint)?,
            is_all_or_nothing,
            health: Arc::default(),
            plot: file("--plot", plot, true)?,
            shortlist: emitting::shortlist(job, Some(&schema.query).filter(|_| !has_queries))?,
            has_queries,
            has_comment_flag: job.input.comment.is_some(),
            panel: false,
            input_bytes: inputs
                .iter()
                .map(size)
                .sum::<Option<u64>>()
                .filter(|_| !inputs.is_empty()),
            interrupt: plan.interrupt.clone(),
            signal: control.signal.clone(),
        };
        // The page lists recent changes, except of groups, where that could pass a limit.
        let page_follows = serve.is_some()
            && !matches!(plan.goal, Goal::Groups { form: GroupForm::List, .. })
            || is_measure && is_drawn;
        let period = job.long_run.checkpoint_every.map_or(Duration::from_secs(5), Period::duration);
        let is_alone = membership.hosts.len() == 1;
        let tracks_changes = (emit != Emit::Final || page_follows) && tumble.is_none();
        let has_entities = schema.entities.is_some();
        let ranks_once = !tracks_changes
            && (clock.window.is_none() || tumble.is_some() || has_entities)
            && command != Command::Why;
        // Many queries are spread over the workers as they are.
        let (has_latest_by, threads) =
            (latest_by.is_some(), if has_queries { 1 } else { membership.workers.min(cores()) });
        let settle = move |plan: Plan| {
            let plan = if ranks_once { plan.for_last_result() } else { plan };
            Plan {
                has_latest_by,
                has_entities,
                is_frugal: has_queries,
                ties_by_id: (emit == Emit::Members).then_some(partitioned),
                tells_chances: emit == Emit::Snapshots,
                ..plan.with_threads(threads, !is_alone || has_queries)
            }
        };
        let plan = settle(plan);
        let writer_keeps_result = is_feed && emit != Emit::Changes || restates_counts;
        let is_lateness_given = job.time.lateness.is_some();
        let disorder_shows =
            emit != Emit::Final || command == Command::Why || is_drawn || job.input.late.is_some();
        let stores = match &output.storage {
            None => Storing::Never,
            Some(_) if is_all_or_nothing => Storing::AtEnd,
            // What comes before the last result of finished files is of no use to anyone.
            Some(_) if is_finished && emit == Emit::Final && job.input.speed.is_none() => {
                Storing::AtEnd
            }
            Some(_) => Storing::Regularly,
        };
        let surveys =
            clock.timed && clock.lateness.is_some() && !is_lateness_given && disorder_shows;
        let idle_timeout = job.runtime.idle_timeout.map_or(MINUTE, |timeout| timeout.0);
        let context = Context {
            clock,
            writer_keeps_result,

            partitions: if partitioned { membership.hosts.len() } else { 1 },
            partitioned,
            tracks_changes,
            emits_final: emit == Emit::Final,
            is_asked,
            stores,
            watched: job.target.clone(),
            measures: schema.indicators.clone().filter(|_| is_measure),

            previews: is_drawn,
            is_drawn,
            keeps_rejects: rejects.is_some(),
            keeps_late: job.input.late.is_some(),
            time_rules: TimeRules {
                max_lead: job.input.max_lead.map(|lead| lead.0),
                refuses_late: tumble.is_some() && !is_lateness_given && job.input.late.is_none(),
            },
            is_live: job
                .caller
                .as_ref()
                .map_or(!is_finished || job.input.speed.is_some(), |caller| caller.is_streaming),
            other_side: job.other_side.clone(),
            counts_late: is_lateness_given || disorder_shows,
            patience: if tumble.is_some() { idle_timeout } else { SECOND },
            checkpoint_every: saves.then_some(period),
            is_alone,
            writer: membership.workers - 1,
            has_queries,
            control: control.clone(),
            ..Context::new(plan)
        };
        let queries = has_queries.then(|| {
            let interrupt = context.plan.interrupt.clone();
            let plan = move |job: &Job, schema: &Schema| {
                Ok(settle(Plan {
                    interrupt: interrupt.clone(),
                    ..job_plan(job, command, schema, format)?
                }))
            };
            let compiler = JobCompiler {
                job: Job { caller: None, query_rows: None, ..job.clone() },
                times: input.spelling.time.clone(),
                wants_time,
                schema: schema.clone(),
                context: context.clone(),
                plan,
            };
            Arc::new(Queries::new(Box::new(compiler), &schema))
        });
        let idle_timeout = Period(idle_timeout).duration();
        Ok(Settings {
            source,
            shared: schema.clone(),
            queries,
            query_file: None,
            schema,
            input,
            context,
            output,
            fingerprint,
            membership,
            surveys,
            idle_timeout,
        })
    }
}

/// Refuses what cannot be done for many queries.
fn check_queries(job: &Job, command: Command) -> Result<(), Error> {
    let refusals = [
        (job.query.preferences.is_some(), "--queries takes the place of -q; leave one of them out"),
        (
            job.query.queries.as_deref() == Some(Path::new("-")),
            "--queries is read again when it changes, so it takes a file",
        ),
        (
            matches!(command, Command::Why | Command::Compare),
            "`why` and `compare` judge by one query; give it with -q in place of --queries",
        ),
        (
            job.output.plot.is_some(),
            "--plot draws the result of one query; use -q, or --serve to look at any of --queries",
        ),
        (
            command == Command::Measure && job.output.serve.is_some(),
            "the page keeps the curve of one query; leave --serve out, or use -q in place of --queries",
        ),
    ];
    refusals.into_iter().try_for_each(|(applies, message)| require(!applies, message))
}

/// Refuses the flags of another command.
fn check_flags(job: &Job, command: Command) -> Result<(), Error> {
    let others = serde_json::json!({ "target": job.target, "max-groups": job.long_run.max_groups, "pick": job.output.pick, "weights": job.output.weights });
    let mut set = given(&job.result);
    set.extend(given(others));
    for (owner, flags) in OWN_FLAGS.iter().filter(|(owner, _)| *owner != command) {
        if let Some(flag) =
            flags.iter().find(|&&flag| set.contains_key(flag) && !command.takes(flag))
        {
            let dashes = if flag.len() == 1 { "-" } else { "--" };
            let (owner, command) = (owner.name(), command.name());
            let message = format!("{dashes}{flag} goes with `{owner}`, not `{command}`");
            return Err(Error::usage(message));
        }
    }
    Ok(())
}

fn check_running(job: &Job, inputs: &[Input], is_endless: bool) -> Result<(), Error> {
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
    positive(runtime.idle_timeout, "--idle-timeout").map(drop)
}
