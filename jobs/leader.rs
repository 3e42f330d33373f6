//! What only process 0 of a job opens: the queries, the tables, the checkpoint, the server and the outputs.

use super::dataflow::Resources;
use super::fingerprint::job_difference;
use super::job::Job;
use super::lookups::Lookups;
use super::resume;
use super::resume::{Mending, redistribute};
use super::settings::Settings;
use super::table_archive::{self, TableArchive};
use crate::checkpoint::state::Checkpoint;
use crate::checkpoint::store::Store;
use crate::model::{Error, Spelling, counted, require};
use crate::sink::file::{private, sync_entry};
use crate::sink::live::server::Server;
use crate::sink::output::{OutputState, Outputs};
use crate::source::journal::Journal;
use crate::source::position::Start;
use crate::writer::Writer;
use std::path::Path;
use std::sync::Arc;

#[derive(Default)]
pub struct Leader {
    pub resources: Resources,
    pub writer: Option<Writer>,
    pub lookups: Lookups,
    pub journal: Option<Arc<Journal>>,
    pub store: Option<Store>,
}

impl Leader {
    /// Opens everything, and goes on from the last checkpoint if there is one.
    pub fn open(
        &mut self,
        job: &Job,
        settings: &mut Settings,
        server: &mut Option<Arc<Server>>,
    ) -> Result<(), Error> {
        settings.read_queries(job)?;
        let Settings { source, input, schema, shared, context, output, .. } = &*settings;
        self.lookups = Lookups::read(job, (input, shared), context)?;
        self.store = job.long_run.checkpoint.as_deref().map(Store::open).transpose()?;
        if let Some(address) = &job.output.serve {
            *server = Some(Arc::new(Server::start(&with_host(address))?));
        }
        let (mut state, mut held, mut entry) = (OutputState::default(), Vec::new(), 0);
        if let Some(saved) = self.load(job, settings)? {
            (state, held, entry) =
                (saved.sink, saved.held, saved.progress.partitions[0].position.entry);
            (self.resources.progress, self.resources.restored) =
                (Some(saved.progress), saved.events);
        }
        let sink = Outputs::new(
            output.clone(),
            state,
            server.clone(),
            context.control.bytes_read.clone(),
        )?;
        let store = self.store.as_ref().map(|store| store.writer(schema.clone()));
        let store = store.map(|store| (store, settings.fingerprint.clone()));
        let hold = job.output.hold.map_or(0, |hold| hold.0);
        let writer = Writer::new(sink, store, (hold, held), settings.queries.clone(), context);
        let writer = self.writer.insert(writer);
        self.resources.progress.iter().for_each(|progress| writer.resume(progress));
        writer.listeners.extend(source.listener()?);
        if let Some(directory) = job.long_run.checkpoint.clone().filter(|_| settings.has_journal())
        {
            let journal = self.journal.insert(Arc::new(journal(&directory, settings))).clone();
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
        let start = saved.map_or_else(Start::default, |saved| resume::start(saved, process));
        Start { asked: settings.query_file.as_ref().map(|file| file.asked.clone()), ..start }
    }

    /// The last checkpoint, fitted to this run.
    fn load(&self, job: &Job, settings: &Settings) -> Result<Option<Checkpoint>, Error> {
        let Settings { source, input, schema, context, fingerprint, .. } = settings;
        let Some(store) = &self.store else { return Ok(None) };
        let standings = settings.query_file.as_ref().and_then(|file| file.saved.as_ref());
        let reading = |query, spelling: &Spelling| match standings {
            None => (query == 0).then(|| (schema.clone(), spelling.clone())),
            Some(standings) => standings.get(query).map(|standing| {
                (Arc::new(standing.schema()), spelling.for_fields(&standing.form.places))
            }),
        };
        let loaded = store.load((schema, &input.spelling, &reading), |saved, layouts| {
            let mut saved = saved.clone();
            if let Some(own) =
                source.identity().filter(|own| saved.get(own.name) == own.earlier.as_ref())
            {
                saved.extend(own.earlier.map(|_| (own.name.to_owned(), own.value)));
            }
            job_difference(&saved, fingerprint, layouts)
        });
        let Some(mut saved) = loaded? else { return Ok(None) };
        let version = saved.progress.queries.as_ref().map(|queries| queries.roster.version);
        require(
            version == standings.map(|saved| saved.roster.version),
            "another process has written the checkpoint meanwhile; run the same command again",
        )?;
        redistribute(&mut saved.progress, context.partitions, source.has_splits())?;
        Mending::new(&saved.job, job).settle(&mut saved.progress, context.is_live())?;
        let rows = saved.progress.partitions.iter().map(|partition| partition.rows).sum();
        tracing::info!("resuming after {}", counted(rows, "row"));
        Ok(Some(saved))
    }
}

fn journal(directory: &Path, settings: &Settings) -> Journal {
    let names = Vec::from_iter(settings.schema.fields.iter().map(|field| &field.name));
    let create =
        |path: &Path| private().open(path).and_then(|file| sync_entry(path).map(|()| file));
    let identity = settings.source.identity();
    let present = identity.as_ref().map(|own| (own.name, &own.value));
    let earlier = identity.as_ref().and_then(|own| Some((own.name, own.earlier.as_ref()?)));
    let stamps = [present, earlier.or(present)].map(|own| format!("{names:?} {own:?}"));
    Journal::new(directory, stamps, create)
}

/// A port alone means loopback.
fn with_host(address: &str) -> String {
    let port = address.trim_start_matches(':').parse::<u16>();
    port.map_or(address.to_owned(), |port| format!("127.0.0.1:{port}"))
}
