//! Runs a job: opens what it needs, joins its cluster, and starts the workers.

use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use std::sync::{Arc, Mutex, PoisonError};

use same_file::Handle;
use timely::worker::Worker;

use super::compare;
use super::connecting;
use super::dataflow::{Resources, work};
use super::feeder::Feed;
use super::fingerprint::job_difference;
use super::hosts::secret_file;
use super::job::Job;
use super::lookups::Lookups;
use super::options::Command;
use super::resume;
use super::resume::{Mending, redistribute};
use super::settings::Settings;
use super::table_archive::{self, TableArchive};
use super::watchdog::watch_signal;
use crate::checkpoint::state::Checkpoint;
use crate::checkpoint::store::Store;
use crate::model::{Counts, DAY, Error, ErrorKind, Interrupt, Spelling, counted, require};
use crate::net::secrets::hide_in;
use crate::operators::by_query::Asking;
use crate::runtime::cluster::Cluster;
use crate::runtime::cluster::membership::Membership;
use crate::runtime::context::Viewer;
use crate::runtime::control::Control;
use crate::runtime::launch::{launch, launch_and_join};
use crate::sink::destination::Target;
use crate::sink::file::{private, sync_entry};
use crate::sink::live::server::Server;
use crate::sink::output::{OutputState, Outputs};
use crate::sink::summary::Summary;
use crate::source::delivery::Reading;
use crate::source::input::{Input, is_regular_file, open_file};
use crate::source::journal::Journal;
use crate::source::position::Start;
use crate::writer::Writer;
use jiff::tz::TimeZone;

/// What the command line adds to a job's surroundings.
#[derive(Default)]
pub struct Host {
    /// Set to a signal's number to stop the job in good order.
    pub signal: Arc<AtomicUsize>,
    /// Whether standard error may be drawn on.
    pub interactive: bool,
}

/// How a run went.
pub struct Run {
    pub outcome: Result<(), Error>,
    /// On the process that writes the results, once it has begun.
    pub summary: Option<Summary>,
    /// The signal that stopped it.
    pub signal: Option<usize>,
    /// The page, which is served for as long as this is kept.
    pub server: Option<Arc<Server>>,
}

impl Job {
    /// Runs the job to its end. Results go where the job says, by default to standard output, and
    /// warnings to [`tracing`]. In a cluster, the summary is empty on every process but the first.
    ///
    /// # Errors
    ///
    /// On bad options, bad data, failed I/O, a limit or a lost peer.
    pub fn run(&self) -> Result<Summary, Error> {
        let run = self.run_on(&Host::default());
        run.outcome.map(|()| run.summary.unwrap_or_default())
    }

    /// Whether the options fit together.
    pub(crate) fn check(&self) -> Result<(), Error> {
        Settings::new(self, &Arc::default()).map(drop).map_err(|error| self.without_secrets(error))
    }

    /// Advice about the input may be to change the job, which its checkpoint would then refuse.
    fn with_checkpoint_advice(&self, error: Error) -> Error {
        let saved = self.long_run.checkpoint.as_deref().filter(|path| Store::has_checkpoint(path));
        match saved.filter(|_| error.kind() == ErrorKind::Data) {
            Some(directory) => error.because(ErrorKind::Data, &format!(
                "a new --where or expression makes another job, which starts from the beginning; before you run that, delete {}",
                directory.display()
            )),
            None => error,
        }
    }

    fn without_secrets(&self, error: Error) -> Error {
        let mut given = Vec::from_iter(self.clone().paths().map(|path| path.display().to_string()));
        given.extend(self.output.serve.clone());
        hide_in(error, &given)
    }

    fn compare_on(&self, host: &Host) -> Run {
        let (mut counts, mut signal) = (Counts::default(), None);
        let side = |_, job: Job| {
            let run = job.run_on(host);
            counts.absorb(run.summary.unwrap_or_default().0);
            signal = run.signal;
            run.outcome.map(|()| signal.is_none())
        };
        let outcome = compare::check_inputs(self)
            .and_then(|()| compare::compare(self, side))
            .and_then(|found| {
                let Some((compared, findings)) = found else { return Ok(()) };
                findings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                counts.lost = findings.lost;
                compared.write(
                    findings.text,
                    &Vec::from_iter(self.inputs.iter().map(|path| connecting::name(path))),
                )
            });
        Run { summary: outcome.is_ok().then_some(Summary(counts)), outcome, signal, server: None }
    }

    pub(crate) fn run_on(&self, host: &Host) -> Run {
        if self.command == Some(Command::Compare) && self.keeper.is_none() {
            return self.compare_on(host);
        }
        let control = Arc::new(Control::new(host.signal.clone(), Interrupt::default()));
        let mut server = None;
        let outcome = Settings::new(self, &control)
            .and_then(|settings| self.execute(settings, host.interactive, &control, &mut server))
            .map_err(|error| self.without_secrets(self.with_checkpoint_advice(error)));
        server.iter().for_each(|server| server.await_viewers());
        let summary =
            control.counts.lock().unwrap_or_else(PoisonError::into_inner).take().map(Summary);
        let signal = Some(control.stopped_by.load(Ordering::Relaxed)).filter(|&signal| signal != 0);
        Run { outcome, summary, signal, server }
    }

    /// For a program that gives the rows, it leaves no thread behind.
    pub(super) fn execute(
        &self,
        mut settings: Settings,
        is_interactive: bool,
        control: &Arc<Control>,

        server: &mut Option<Arc<Server>>,
    ) -> Result<(), Error> {
        let Membership { process, workers, .. } = settings.membership;
        let processes = settings.membership.hosts.len();
        if settings.queries.is_none() {
            tracing::debug!("plan: {}", settings.context.plan);
        }
        tracing::debug!("clock: {:?}", settings.context.clock);
        tracing::debug!("runtime: {workers} workers in process {process} of {processes}");
        let partitions = settings.context.partitions;
        settings.output.panel =
            is_interactive && process == 0 && settings.queries.is_none() && shows_panel(&settings);
        if settings.output.panel && settings.context.viewer == Viewer::Nobody {
            settings.context.viewer = Viewer::Panel;
        }

        let mut resources = Resources::default();
        // Held here, so that the lock ends with this call whatever becomes of the workers.
        let (mut store, mut lookups) = (None, Lookups::default());
        let journal = self
            .long_run
            .checkpoint
            .as_deref()
            .filter(|_| settings.has_journal() && process == 0)
            .map(|directory| {
                let names: Vec<&str> =
                    settings.schema.fields.iter().map(|field| &*field.name).collect();
                let create = |path: &Path| {
                    private().open(path).and_then(|file| sync_entry(path).map(|()| file))
                };
                let identity = settings.source.identity();
                let present = identity.as_ref().map(|own| (own.name, &own.value));
                let earlier =
                    identity.as_ref().and_then(|own| Some((own.name, own.earlier.as_ref()?)));
                let stamps = [present, earlier.or(present)].map(|own| format!("{names:?} {own:?}"));
                Arc::new(Journal::new(directory, stamps, create))
            });
        let mut prepare = || {
            if process < partitions {
                self.check_files(&settings)?;
            }
            if process == 0 {
                settings.read_queries(self)?;
                lookups =
                    Lookups::read(self, (&settings.input, &settings.shared), &settings.context)?;
                store = self.long_run.checkpoint.as_deref().map(Store::open).transpose()?;
                if let Some(address) = &self.output.serve {
                    *server = Some(Arc::new(Server::start(&with_host(address))?));
                }
                resources = self.first_resources(&settings, store.as_ref(), server.clone())?;
                let directory = self.long_run.checkpoint.clone();
                if let Some(((writer, journal), directory)) =
                    resources.writer.as_mut().zip(journal.clone()).zip(directory)
                {
                    let entry = resources
                        .progress
                        .as_ref()
                        .map_or(0, |saved| saved.partitions[0].position.entry);
                    lookups = std::mem::take(&mut lookups)
                        .with_archive(TableArchive::open(&directory), entry);
                    let of_source = writer.listener.take();
                    writer.listener = Some(Box::new(move |positions| {
                        journal.trim(positions[0].entry);
                        table_archive::trim(&directory, positions[0].entry);
                        of_source.iter().for_each(|hear| hear(positions));
                    }));
                }
            }
            Ok(())
        };
        // A process that cannot start still joins its cluster, to tell the others why.
        let prepared: Result<(), Error> = prepare();
        let mut cluster = None;
        if processes > 1 {
            cluster = Cluster::join(&settings.membership, control)
                .map_err(|error| prepared.clone().err().unwrap_or(error))?;
            if cluster.is_none() {
                control.stopped_by.store(control.signal().unwrap_or(0), Ordering::Relaxed);
                return prepared;
            }
        }
        let start_of = |process: usize| Start {
            asked: settings.query_file.as_ref().map(|file| file.asked.clone()),
            ..resources
                .progress
                .as_ref()
                .map_or_else(Start::default, |saved| resume::start(saved, process))
        };
        let start = match (&cluster, prepared) {
            (_, Err(error)) => Err(Err(error)),
            (Some(cluster), _) if process > 0 => cluster.await_start(control),
            (cluster, _) => {
                cluster.iter().for_each(|cluster| cluster.announce(start_of));
                Ok(start_of(0))
            }
        };
        let start = match start {
            Ok(start) => start,
            Err(ending) => {
                control.end(ending.clone());
                cluster.into_iter().for_each(|cluster| cluster.leave(&ending));
                return ending;
            }
        };
        if let Some(asked) = start.asked.as_ref().filter(|_| process > 0) {
            settings.widen(self, asked);
        }
        let clock = &mut settings.context.clock;
        if start.tumbles_in_utc && clock.window.is_some_and(|size| size % DAY != 0) {
            clock.tumbles = clock.tumbles.take().and(Some(TimeZone::UTC));
        }
        let is_given = self.caller.is_some();
        resources.feed = (process < partitions).then(|| Feed {
            lookups,
            query_file: settings.query_file.take(),
            ..self.feed(&settings, start, journal)
        });

        if process == 0 && !is_given {
            watch_signal(
                control.clone(),
                settings.context.output.is_final() || self.output.plot.is_some(),
            );
        }
        let (input, shared, schema) = (settings.input, settings.shared, settings.schema);
        let asking = Asking::new(Arc::new(settings.context), &schema, settings.queries);
        let writer = Mutex::new(resources.writer.take());
        let resources = Mutex::new(resources);
        let run = move |worker: &mut Worker| {
            let own = worker.index().is_multiple_of(workers).then(|| {
                std::mem::take(&mut *resources.lock().unwrap_or_else(PoisonError::into_inner))
            });
            let take = || writer.lock().unwrap_or_else(PoisonError::into_inner).take();
            let writer = if worker.index() == asking.context.writer { take() } else { None };
            work(
                worker,
                (&input, &shared, &schema),
                &asking,
                Resources { writer, ..own.unwrap_or_default() },
            );
        };
        if is_given {
            launch_and_join(workers, control, run)
        } else {
            launch(workers, cluster, control, run)
        }
    }

    fn check_files(&self, settings: &Settings) -> Result<(), Error> {
        for input in settings.source.inputs() {
            match input {
                Input::Stdin if std::io::stdin().is_terminal() => tracing::info!(
                    "reading rows from the terminal; end with Ctrl-D, or name a file"
                ),
                Input::File(path) if !input.is_pipe() => drop(open_file(path)?),
                _ => {}
            }
        }
        let written = [
            &self.output.path,
            &self.output.store,
            &self.input.rejects,
            &self.input.late,
            &self.output.plot,
        ];
        let saved = self.long_run.checkpoint.iter().map(|directory| directory.join("checkpoint"));
        let read = [
            self.file.clone(),
            self.query.queries.clone(),
            self.runtime.hostfile.clone(),
            secret_file(),
        ];
        let mut earlier: Vec<PathBuf> = read
            .into_iter()
            .flatten()
            .chain(saved)
            .chain(self.input.lookup.iter().map(|lookup| lookup.file.clone()))
            .collect();
        for path in written.into_iter().flatten() {
            let is_read = settings.source.inputs().iter().any(|input| match input {
                Input::File(other) => is_same_file(other, path),
                other => *other == Input::Stdin && is_stdin(path),
            });
            let is_taken = is_read || earlier.iter().any(|other| is_same_file(other, path));
            let advice = "is both written and used otherwise by this job; choose another name";
            require(!is_taken, format!("{} {advice}", path.display()))?;
            earlier.push(path.clone());
        }
        Ok(())
    }

    /// What the first process starts with, from the last checkpoint if there is one.
    fn first_resources(
        &self,
        settings: &Settings,
        store: Option<&Store>,
        server: Option<Arc<Server>>,
    ) -> Result<Resources, Error> {
        let Settings { source, input, schema, context, output, fingerprint, .. } = settings;
        let (mut resources, mut state, mut waiting) =
            (Resources::default(), OutputState::default(), Vec::new());
        let standings = settings.query_file.as_ref().and_then(|file| file.saved.as_ref());
        let reading = |query, spelling: &Spelling| match standings {
            None => (query == 0).then(|| (schema.clone(), spelling.clone())),
            Some(standings) => standings.get(query).map(|standing| {
                (Arc::new(standing.schema()), spelling.for_fields(&standing.form.places))
            }),
        };
        let load = |store: &Store| {
            store.load((schema, &input.spelling, &reading), |saved, layouts| {
                let mut saved = saved.clone();
                if let Some(own) =
                    source.identity().filter(|own| saved.get(own.name) == own.earlier.as_ref())
                {
                    saved.extend(own.earlier.map(|_| (own.name.to_owned(), own.value)));
                }
                job_difference(&saved, fingerprint, layouts)
            })
        };
        let saved = store.map(load).transpose()?.flatten();
        if let Some(Checkpoint { job, mut progress, events, sink, held }) = saved {
            let version = progress.queries.as_ref().map(|queries| queries.roster.version);
            require(
                version == standings.map(|saved| saved.roster.version),
                "another process has written the checkpoint meanwhile; run the same command again",
            )?;
            redistribute(&mut progress, context.partitions, source.has_splits())?;
            Mending::new(&job, self).settle(&mut progress, context.is_live())?;
            let rows = progress.partitions.iter().map(|partition| partition.rows).sum();
            tracing::info!("resuming after {}", counted(rows, "row"));
            (resources.progress, resources.restored, state, waiting) =
                (Some(progress), events, sink, held);
        }
        let sink = Outputs::new(output.clone(), state, server, context.control.bytes_read.clone())?;
        let store = store.map(|store| (store.writer(schema.clone()), fingerprint.clone()));
        let hold = self.output.hold.map_or(0, |hold| hold.0);
        let mut writer =
            Writer::new(sink, store, (hold, waiting), settings.queries.clone(), context);

        if let Some(progress) = &resources.progress {
            writer.resume(progress);
        }
        writer.listener = source.listener()?;
        Ok(Resources { writer: Some(writer), ..resources })
    }

    fn feed(
        &self,
        settings: &Settings,
        Start { position, has_offsets, .. }: Start,
        journal: Option<Arc<Journal>>,
    ) -> Feed {
        let Membership { process, workers, ref hosts, .. } = settings.membership;
        let partitions = settings.context.partitions;
        let reading = Reading {
            settings: settings.input.clone(),

            speed: self.input.speed,
            surveys: settings.surveys,
            has_offsets,
            checksums: self.long_run.checkpoint.is_some(),
            parallelism: workers,
            share: (process, partitions),
            journal,
            health: settings.output.health.clone(),
            inherited: None,
        };
        let own = process * workers..(process + 1) * workers;
        let workers = if partitions > 1 { own.clone() } else { 0..hosts.len() * workers };
        let (source, idle_timeout) = (settings.source.clone(), settings.idle_timeout);
        Feed {
            source,
            reading,
            position,
            partition: process,
            workers,
            own,
            idle_timeout,
            lookups: Lookups::default(),
            query_file: None,
        }
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false)
}

fn is_stdin(path: &Path) -> bool {
    let is_at_path = |stdin| Handle::from_path(path).is_ok_and(|file| file == stdin);
    path.is_file() && Handle::stdin().is_ok_and(is_at_path)
}

/// The panel needs the terminal to itself: a pager after a pipe, or typed rows, would be drawn over.
fn shows_panel(settings: &Settings) -> bool {
    let to_file = Handle::stdout().is_ok_and(is_regular_file);
    let is_typed =
        settings.source.inputs().contains(&Input::Stdin) && std::io::stdin().is_terminal();
    let is_dumb = std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    let target = &settings.output.target;
    let is_piped = matches!(target, Target::Stdout) && !target.is_terminal() && !to_file;
    std::io::stderr().is_terminal() && !is_typed && !is_dumb && !is_piped
}

/// A port alone means loopback.
fn with_host(address: &str) -> String {
    address.trim_start_matches(':').parse().map_or(address.to_owned(), |port| {
        SocketAddr::from((Ipv4Addr::LOCALHOST, port)).to_string()
    })
}
