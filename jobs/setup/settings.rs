//! Resolves a job's options, with their defaults, into the `Settings` that the job runs with.

use std::sync::Arc;
use std::time::Duration;

use super::checks::{check_journal, check_running, checked_command};
use super::context::{Decisions, context, output_mode, supply, takes_edits};
use super::outputs::{Destination, output_settings};
use super::plan::Planner;
use super::reading::{self, input_settings};
use super::{deciding, emitting, history, hosts, inputs, timing};
use crate::checkpoint::query_log::QueryLog;
use crate::checkpoint::store;
use crate::jobs::description::given::Given;
use crate::jobs::description::job::Job;
use crate::jobs::description::values::Period;
use crate::jobs::queries::query_file;
use crate::jobs::queries::query_list::{Joining, QueryList};
use crate::jobs::queries::query_sources::QuerySources;
use crate::jobs::recovery::fingerprint::{cluster_fingerprint, stored_fingerprint};
use crate::jobs::recovery::resume::{Mending, difference};
use crate::jobs::tables::lookups;
use crate::model::{Error, TimeSpelling};
use crate::query::demand::Asked;
use crate::query::lookup::{Lookup, note_deciding};
use crate::query::many::roster::Named;
use crate::query::schema::Schema;
use crate::runtime::cluster::membership::Membership;
use crate::runtime::context::{Context, LateRows};
use crate::runtime::control::Control;
use crate::runtime::edits::Editor;
use crate::runtime::queries::{Compiler, Queries};
use crate::sink::settings::OutputSettings;
use crate::source::position::Keeping;
use crate::source::settings::InputSettings;
use crate::source::transport::{Lifetime, Source};
use crate::writer::board::Board;

/// A job that is ready to run.
pub struct Settings {
    pub source: Arc<dyn Source>,
    pub input: Arc<InputSettings>,
    pub schema: Arc<Schema>,
    /// The schema that blocks are parsed by: `schema` itself, or with many queries the part that all queries share.
    pub shared: Arc<Schema>,
    pub context: Context,
    pub queries: Option<Arc<Queries>>,
    /// Set only on process 0, by `read_queries`.
    pub query_list: Option<QueryList>,
    /// Where an application reads results. `editor` is where it sends edits, and is set by `read_queries`.
    pub board: Option<Arc<Board>>,
    pub editor: Option<Editor>,
    pub keeping: Keeping,
    pub output: OutputSettings,
    /// The options that a checkpoint stores, to recognise its job.
    pub fingerprint: Given,
    pub membership: Membership,
    /// Whether the inputs are scanned for their times first, to measure how much lateness they need.
    pub surveys: bool,
    pub idle_timeout: Duration,
}

/// Gives each of many queries the schema and plan that it would have as the job's only query.
struct JobCompiler {
    job: Job,
    times: TimeSpelling,
    schema: Arc<Schema>,
    context: Context,
    planner: Planner,
}

impl Compiler for JobCompiler {
    fn schema(&self, named: &Named) -> Result<Schema, Error> {
        let schema = reading::schema(&self.job, Some(named), &self.times)?;

        Ok(Schema { folder_fields: self.schema.folder_fields.clone(), ..schema })
    }

    fn context(&self, schema: &Schema) -> Result<Context, Error> {
        emitting::shortlist(&self.job, schema, false)?;
        Ok(Context {
            plan: self.planner.plan(&self.job, schema)?,
            measures: schema.indicators.clone(),
            ..self.context.clone()
        })
    }
}

impl Settings {
    /// On process 0 of a job with many queries: reads the file of `--queries`, and the log of accepted queries.
    pub fn read_queries(&mut self, job: &Job) -> Result<(), Error> {
        let (Some(queries), None) = (&self.queries, &self.query_list) else { return Ok(()) };
        // Errors are ignored here. They are reported when the checkpoint is loaded.
        let mut header =
            job.saved_in().and_then(|own| Some(store::read(own, &self.schema).ok()??.header));
        let differs = |header| difference(header, &self.fingerprint, &*self.source).is_some();
        let is_rebuilt = job.long_run.may_rebuild() && header.as_mut().is_some_and(differs);
        let mut saved = header.and_then(|header| Some((header.job, header.progress.queries?)));
        if is_rebuilt && let Some((_, progress)) = saved.take() {
            queries.inherit(&progress.roster.fields);
        }
        let (context, joining) = (&self.context, history::joining(self.keeping, &self.context));
        let mut list =
            QueryList::new(queries, saved.as_ref().map(|(_, progress)| progress), joining);
        if job.heir.is_none() {
            let log = job.long_run.checkpoint.as_deref().map(QueryLog::read).transpose()?;
            let (log, accepted) = log.unzip();
            list.sources = QuerySources::new(log, accepted.unwrap_or_default(), list.roster());
            list.sources.is_given = job.query_rows.is_some();
            if let Some(path) = &job.query.queries {
                let is_resumed = saved.is_some() || is_rebuilt;
                let (lines, news) = query_file::read(job, path, is_resumed, &self.input, context)?;
                list.sources.list(lines);
                list.sources.news = news;
            }
            if takes_edits(job) {
                let (editor, edits) = Editor::new(context.control.clone());
                (self.editor, list.sources.edits) = (Some(editor), Some(edits));
            }
            (list.has_envelopes, list.reads_whole_tables) =
                (self.input.keeps_envelopes, job.accepts_queries());
            if list.reads_whole_tables {
                queries.reserve(lookups::all_fields(job, &self.input)?);
            }
            let mend = |(saved, progress)| {
                Mending::new(&saved, job).restarted(
                    &progress,
                    context.is_live(),
                    joining == Joining::ByReplay,
                )
            };
            list.start(&saved.map_or(Ok(Vec::new()), mend)?, is_rebuilt, context)?;
        }
        self.widen(job, &list.asked);
        self.query_list = Some(list);
        Ok(())
    }

    /// Extends the input settings and the shared schema with the fields that the queries have `asked` for.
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
        let is_timed_by_arrival = history::is_timed_by_arrival(&self.schema, &self.context);
        let depends_on_moment = is_timed_by_arrival || !self.schema.lookups.is_empty();
        self.source.needs_journal()
            || depends_on_moment
                && self.source.lifetime() == Lifetime::Endless
                && self.context.partitions == 1
    }

    pub fn new(job: &Job, control: &Arc<Control>) -> Result<Settings, Error> {
        let command = checked_command(job)?;
        let source = inputs::source(job)?;
        let (schema, input) = input_settings(job, source.inputs())?;
        let destination = Destination::new(job, command, &*source, &schema)?;
        let clock = timing::clock(job, &input.spelling.time)?;
        check_running(job, &*source, clock.timed)?;
        let membership =
            hosts::membership(job, cluster_fingerprint(job, destination.emit, &schema))?;
        let supply = supply(job, &*source);
        let mode = output_mode(job, &destination, supply);
        let planner = Planner::new(&destination, mode, &membership, &control.interrupt);
        let plan = planner.plan(job, &schema)?;
        let decisions = Decisions { plan, clock, output: mode, supply };
        let context = context(job, decisions, &schema, &destination, &membership, control);
        deciding::check(job, &schema, &destination, &context, source.lifetime())?;
        check_journal(job, &*source, context.partitions)?;
        let fingerprint = stored_fingerprint(job, &destination, &*source);
        let output =
            output_settings(job, destination, &*source, &schema, &input, &context, &fingerprint)?;
        let queries = context.has_queries.then(|| {
            let compiler = JobCompiler {
                job: Job { caller: None, query_rows: None, heir: None, ..job.clone() },
                times: input.spelling.time.clone(),
                schema: schema.clone(),
                context: context.clone(),
                planner,
            };
            Arc::new(Queries::new(Box::new(compiler), &schema, &context))
        });
        let keeping = history::keeping(job, &*source, &schema, &context);
        let has_board = job.output.serve.is_some() || takes_edits(job);
        Ok(Settings {
            board: has_board.then(|| Arc::new(Board::new(&context))),
            editor: None,
            keeping,
            surveys: context.clock.timed
                && context.clock.lateness.is_some()
                && job.time.lateness.is_none()
                && context.late_rows != LateRows::Ignored,
            idle_timeout: Period(timing::idle_timeout(job)).duration(),
            source,
            shared: schema.clone(),
            queries,
            query_list: None,
            schema,
            input: Arc::new(InputSettings {
                keeps_envelopes: keeping != Keeping::Nothing || job.accepts_queries(),
                ..input
            }),
            context,
            output,
            fingerprint,
            membership,
        })
    }
}
