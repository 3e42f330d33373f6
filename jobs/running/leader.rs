//! What only process 0 of a job opens: the queries, the tables, the checkpoint, the server and the outputs.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::dataflow::Resources;
use crate::checkpoint::query_log::QueryLog;
use crate::checkpoint::records::{Records, StoredRows};
use crate::checkpoint::state::{Checkpoint, Held, PartitionProgress};
use crate::checkpoint::store::{self, Store, unusable};
use crate::jobs::description::job::Job;
use crate::jobs::recovery::rebuild::{self, Rebuilt, Recall};
use crate::jobs::recovery::resume::{self, Mending, difference, redistribute};
use crate::jobs::setup::history;
use crate::jobs::setup::serving;
use crate::jobs::setup::settings::Settings;
use crate::jobs::tables::lookups::Lookups;
use crate::jobs::tables::table_archive::{self, TableArchive};
use crate::model::{Error, Spelling, Tick, counted, require};
use crate::query::schema::Schema;
use crate::runtime::history::mark_of;
use crate::server::Server;
use crate::sink::output::{OutputState, Outputs};
use crate::source::position::{Keeping, Position, Start};
use crate::source::retention::history::History;
use crate::source::retention::journal::Journal;
use crate::writer::Writer;
use crate::writer::succession::Succession;

/// The queries are read before the checkpoint directory is locked. This is the error if another process wrote to the
/// directory in between.
const WRITTEN_MEANWHILE: &str =
    "another process has written the checkpoint meanwhile; run the same command again";

#[derive(Default)]
pub struct Leader {
    pub resources: Resources,
    pub writer: Option<Writer>,
    pub lookups: Lookups,
    pub journal: Option<Arc<Journal>>,
    pub history: Option<Arc<History>>,
    /// For a rebuild: where the earlier rows come from, and the position at which the input resumes afterwards.
    pub rebuild: Option<(Recall, Position)>,
    pub store: Option<Store>,
}

/// The state that the writer resumes from.
#[derive(Default)]
struct Written {
    state: OutputState,
    held: Vec<Held>,
    /// For a rebuild: what the writer takes over from the old job, and the tick that the old job had closed.
    succession: Option<(Succession, Tick)>,
}

impl Leader {
    /// Opens everything, and goes on from the last checkpoint if there is one.
    pub fn open(
        &mut self,
        job: &Job,
        settings: &mut Settings,
        server: &mut Option<Arc<Server>>,
    ) -> Result<(), Error> {
        let token = serving::checked_token(job, settings)?;
        settings.read_queries(job)?;
        if job.heir.is_some() {
            // The old job of a rebuild reads no row, and its tables may be gone.
            settings.shared =
                Arc::new(Schema { lookups: Vec::new(), ..Schema::clone(&settings.shared) });
        }
        let Settings { source, input, schema, shared, context, output, query_list, .. } =
            &*settings;
        self.lookups = Lookups::read(job, input, shared, query_list.as_ref(), context)?;
        self.store = job.long_run.checkpoint.as_deref().map(Store::open).transpose()?;
        let log = settings.query_list.as_ref().and_then(|list| list.sources.log.as_ref());
        require(log.is_none_or(QueryLog::is_unchanged), WRITTEN_MEANWHILE)?;
        *server = serving::start(job, settings, token)?.map(Arc::new);
        let records =
            job.saved_in().map(|directory| store::read(directory, schema)).transpose()?.flatten();
        let position = records
            .as_ref()
            .and_then(|own| Some(&own.header.progress.partitions.first()?.position));
        let (entry, kept) = position.map_or((0, 0), |position| (position.entry, position.kept));
        let history = self.history.insert(history::open(job, schema, kept)?).clone();
        let Written { state, held, succession } = match job.saved_in().zip(records) {
            Some((directory, records)) => {
                self.go_on(job, settings, directory, records, &history)?
            }
            None => Written::default(),
        };
        self.note_history(settings, &history);
        let sink = Outputs::new(
            output.clone(),
            state,
            server.as_ref().map(|server| server.latest()),
            context.control.bytes_read.clone(),
        )?;
        let store = self
            .store
            .as_ref()
            .map(|store| (store.writer(schema.clone(), history), settings.fingerprint.clone()));
        let hold = job.output.hold.map_or(0, |hold| hold.0);
        let writer = self.writer.insert(Writer::new(
            sink,
            store,
            hold,
            held,
            settings.queries.clone(),
            context,
        ));
        if let Some(board) = settings.board.clone() {
            writer.post_on(
                board,
                settings.query_list.as_ref().map_or(0, |list| list.roster().version),
            );
        }
        if let Some(progress) = &self.resources.progress {
            writer.resume(progress);
        }
        if let Some((succession, closed)) = succession {
            writer.succeed(succession, closed);
        }
        writer.heir = job.heir.as_ref().map(|(_, heir)| heir.clone());
        writer.listeners.extend(source.listener()?);
        // A rebuilt job must still read the old job's journal, even if it needs none of its own.
        let has_journal = settings.has_journal() || entry > 0 && context.partitions == 1;
        if has_journal && let Some(directory) = job.long_run.checkpoint.clone() {
            let journal = self.journal.insert(Arc::new(journal(&directory, job, settings))).clone();
            self.lookups.use_archive(TableArchive::open(&directory), entry);
            writer.listeners.push(Box::new(move |positions| {
                journal.trim(positions[0].entry);
                table_archive::trim(&directory, positions[0].entry);
            }));
        }
        Ok(())
    }

    /// How a `process` of the job is to begin.
    pub fn start(&self, settings: &Settings, process: usize) -> Start {
        let saved = self.resources.progress.as_ref();
        let mut start = saved.map_or_else(Start::default, |saved| resume::start(saved, process));
        if let Some((_, position)) = &self.rebuild {
            (start.position, start.has_offsets) = (position.clone(), !position.offsets.is_empty());
        }
        Start {
            asked: settings.query_list.as_ref().map(|list| list.asked.clone()),
            keeping: settings.keeping,
            ..start
        }
    }

    /// Resumes the job of the checkpoint in a `directory`, or rebuilds it.
    fn go_on(
        &mut self,
        job: &Job,
        settings: &Settings,
        directory: &Path,
        mut records: Records<StoredRows>,
        history: &History,
    ) -> Result<Written, Error> {
        let found = difference(&mut records.header, &settings.fingerprint, &*settings.source);
        let (Some(difference), None) = (found, &job.heir) else {
            let Checkpoint { progress, events, sink, held, .. } =
                restore(job, settings, directory, records)?;
            (self.resources.progress, self.resources.restored) = (Some(progress), events);
            return Ok(Written { state: sink, held, succession: None });
        };
        if !job.long_run.may_rebuild() {
            return Err(unusable(
                directory,
                &format!(
                    "belongs to another job: {difference}; to go on, run the job as it was, or add --rebuild to change it"
                ),
            ));
        }
        let closed = records.header.progress.closed;
        let Rebuilt { recall, position, progress, sink, succession } =
            rebuild::plan(job, settings, directory, records, history)?;
        tracing::info!("rebuilding the job, since {difference}");
        (self.resources.progress, self.rebuild) = (Some(progress), Some((recall, position)));
        Ok(Written { state: sink, held: Vec::new(), succession: Some((succession, closed)) })
    }

    /// Publishes the marks at which a replay of `history` can begin. A rebuild publishes none, and makes new marks as
    /// it replays.
    fn note_history(&mut self, settings: &Settings, history: &History) {
        let (state, saved) = (&settings.context.control.history, self.resources.progress.as_mut());
        state.first_kept.store(history.first(), Ordering::Relaxed);
        let start = saved
            .as_ref()
            .map_or_else(PartitionProgress::default, |own| mark_of(&own.partitions[0]));
        let marks = saved.map_or(Vec::new(), |progress| std::mem::take(&mut progress.marks));
        if settings.keeping == Keeping::Blocks && self.rebuild.is_none() {
            state.marks().extend(marks.into_iter().chain([start]));
        }
    }
}

/// Restores the checkpoint in `records`, and adapts it to this run's processes and flags.
fn restore(
    job: &Job,
    settings: &Settings,
    directory: &Path,
    records: Records<StoredRows>,
) -> Result<Checkpoint, Error> {
    let Settings { source, input, schema, context, .. } = settings;
    let standings = settings.query_list.as_ref().and_then(|list| list.saved.as_ref());
    let version = records.header.progress.queries.as_ref().map(|queries| queries.roster.version);
    require(version == standings.map(|saved| saved.roster.version), WRITTEN_MEANWHILE)?;
    let reading = |query, spelling: &Spelling| match standings {
        None => (query == 0).then(|| (schema.clone(), spelling.clone())),
        Some(standings) => standings.get(query).map(|standing| {
            (Arc::new(standing.schema()), spelling.for_fields(&standing.form.places))
        }),
    };
    let restored = records.restore(schema, &input.spelling, &reading);
    let mut saved = restored.ok_or_else(|| {
        unusable(directory, "is damaged: its rows are missing, or do not fit its job")
    })?;
    if job.heir.is_some() {
        saved.sink = OutputState { layouts: saved.sink.layouts, ..OutputState::default() };
        return Ok(saved);
    }
    redistribute(&mut saved.progress, context.partitions, source.has_splits())?;
    Mending::new(&saved.job, job).settle(&mut saved.progress, context.is_live())?;
    let rows = saved.progress.partitions.iter().map(|partition| partition.rows).sum();
    tracing::info!("resuming after {}", counted(rows, "row"));
    Ok(saved)
}

fn journal(directory: &Path, job: &Job, settings: &Settings) -> Journal {
    let names = Vec::from_iter(settings.schema.fields.iter().map(|field| &field.name));
    let identity = settings.source.identity();
    let present = identity.as_ref().map(|own| (own.name, &own.value));
    let earlier = identity.as_ref().and_then(|own| Some((own.name, own.earlier.as_ref()?)));
    let stamps = [present, earlier.or(present)].map(|own| format!("{names:?} {own:?}"));
    Journal::new(directory, stamps, job.long_run.may_rebuild(), history::create)
}
