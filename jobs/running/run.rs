//! Runs a job: opens what it needs, joins its cluster, and starts the workers.

use std::io::{IsTerminal, stderr, stdin};
use std::sync::atomic::{AtomicUsize, Ordering};

use std::sync::{Arc, Mutex, PoisonError};

use same_file::Handle;
use timely::worker::Worker;

use super::compare;
use super::dataflow::work;
use super::feeder::Feed;
use super::leader::Leader;
use super::watchdog::watch_signal;
use crate::checkpoint::query_log::QueryLog;
use crate::checkpoint::store::Store;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Command;
use crate::jobs::queries::query_sources::Submission;
use crate::jobs::setup::connecting;
use crate::jobs::setup::settings::Settings;
use crate::jobs::setup::used_files::check_files;
use crate::jobs::tables::lookups::Lookups;
use crate::model::{Counts, DAY, Error, ErrorKind, Interrupt};
use crate::net::secrets::hide_in;
use crate::operators::by_query::Asking;
use crate::runtime::cluster::Cluster;
use crate::runtime::cluster::membership::Membership;
use crate::runtime::context::{Context, Viewer};
use crate::runtime::control::Control;
use crate::runtime::launch::{launch, launch_and_join};
use crate::server::Server;
use crate::sink::destination::Target;
use crate::sink::summary::Summary;
use crate::source::delivery::Reading;
use crate::source::files::input::{Input, is_regular_file};
use crate::source::position::Start;
use crate::source::retention::journal::Journal;
use jiff::tz::TimeZone;

/// What the command line provides to a running job: its signals and its terminal.
#[derive(Default)]
pub struct Host {
    /// Store a signal's number here to stop the job cleanly.
    pub signal: Arc<AtomicUsize>,
    /// Whether standard error may be drawn on.
    pub interactive: bool,
}

/// How a run went.
pub struct Run {
    pub outcome: Result<(), Error>,
    /// Set only on the process that writes the results, and only if the job got as far as starting.
    pub summary: Option<Summary>,
    /// The signal that stopped it.
    pub signal: Option<usize>,
    /// The server of `--serve`. It keeps serving until it is dropped.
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

    /// A data error may advise changing the job, but the checkpoint would refuse the changed job. Adds how to proceed.
    fn with_checkpoint_advice(&self, error: Error) -> Error {
        let saved = self.long_run.checkpoint.as_deref().filter(|path| Store::has_checkpoint(path));
        if let Some(directory) = saved
            && error.kind() == ErrorKind::Data
            && error.place().is_some()
            && !self.long_run.may_rebuild()
        {
            return error.because(ErrorKind::Data, &format!(
                "a new --where or expression makes another job; to run that, add --rebuild, or start from the beginning by deleting {}",
                directory.display()
            ));
        }
        error
    }

    /// An error may advise deleting the checkpoint directory, which holds the only copy of the accepted queries. Adds a
    /// warning to keep that file.
    fn with_log_advice(&self, error: Error) -> Error {
        let kind = error.kind();
        let advises_deleting = matches!(kind, ErrorKind::Checkpoint | ErrorKind::Data)
            && error.to_string().contains("delet");
        if advises_deleting
            && let Some(directory) = &self.long_run.checkpoint
            && let Ok((log, accepted)) = QueryLog::read::<Submission>(directory)
            && !accepted.is_empty()
        {
            let path = log.path().display();
            let advice =
                format!("but keep {path}, which holds the queries that the job has accepted");
            return error.because(kind, &advice);
        }
        error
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
                let names = self.inputs.iter().map(|path| connecting::name(path));
                compared.write(findings, &Vec::from_iter(names))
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
            .map_err(|error| {
                self.without_secrets(self.with_log_advice(self.with_checkpoint_advice(error)))
            });
        if let Some(server) = &server {
            server.wind_down();
        }
        let summary =
            control.counts.lock().unwrap_or_else(PoisonError::into_inner).take().map(Summary);
        let signal = Some(control.stopped_by.load(Ordering::Relaxed)).filter(|&signal| signal != 0);
        Run { outcome, summary, signal, server }
    }

    /// Runs the job with these `settings` until it ends. If a program supplies the rows, the workers are joined before
    /// this returns.
    pub(in crate::jobs) fn execute(
        &self,
        mut settings: Settings,
        is_interactive: bool,
        control: &Arc<Control>,
        server: &mut Option<Arc<Server>>,
    ) -> Result<(), Error> {
        let Membership { process, workers, .. } = settings.membership;
        let (processes, partitions) = (settings.context.processes, settings.context.partitions);
        if settings.queries.is_none() {
            tracing::debug!("plan: {}", settings.context.plan);
        }
        tracing::debug!("clock: {:?}", settings.context.clock);
        tracing::debug!("runtime: {workers} workers in process {process} of {processes}");
        settings.output.panel = is_interactive && process == 0 && shows_panel(&settings);
        if settings.output.panel && settings.context.viewer == Viewer::Nobody {
            settings.context.viewer = Viewer::Panel;
        }

        // A process that cannot start still joins its cluster, to tell the others why.
        let mut leader = Leader::default();
        let mut prepared = if process < partitions { check_files(self, &settings) } else { Ok(()) };
        if process == 0 {
            prepared = prepared.and_then(|()| leader.open(self, &mut settings, server));
        }
        let mut cluster = None;
        if processes > 1 {
            let joined = Cluster::join(&settings.membership, control);
            cluster = joined.map_err(|error| prepared.clone().err().unwrap_or(error))?;
            if cluster.is_none() {
                control.stopped_by.store(control.signal().unwrap_or(0), Ordering::Relaxed);
                return prepared;
            }
        }
        let start_of = |process| leader.start(&settings, process);
        let start = match (&cluster, prepared) {
            (_, Err(error)) => Err(Err(error)),
            (Some(cluster), _) if process > 0 => cluster.await_start(control),
            (cluster, _) => {
                if let Some(cluster) = cluster {
                    cluster.announce(start_of);
                }
                Ok(start_of(0))
            }
        };
        let start = match start {
            Ok(start) => start,
            Err(ending) => {
                control.end(ending.clone());
                if let Some(cluster) = cluster {
                    cluster.leave(&ending);
                }
                return ending;
            }
        };

        if process > 0
            && let Some(asked) = &start.asked
        {
            settings.widen(self, asked);
        }
        let clock = &mut settings.context.clock;
        if start.tumbles_in_utc && clock.window.is_some_and(|size| size % DAY != 0) {
            clock.tumbles = clock.tumbles.take().and(Some(TimeZone::UTC));
        }
        // `_lock` holds the checkpoint directory's lock until this call returns, even if a worker is stuck.
        let Leader { mut resources, writer, lookups, journal, history, rebuild, store: _lock } =
            leader;
        let _ = control.history.keeping.set(start.keeping);
        let feed = Feed { lookups, history, rebuild, ..self.feed(&mut settings, start, journal) };
        resources.feed = (process < partitions).then_some(feed);
        let is_given = self.caller.is_some();
        if process == 0 && !is_given {
            let owes_result = settings.context.output.is_final() || self.output.plot.is_some();
            watch_signal(control.clone(), owes_result);
        }
        let Settings { input, shared, schema, context, queries, .. } = settings;
        let asking = Asking::new(Arc::new(context), &schema, queries);
        let (resources, writer) = (Mutex::new(resources), Mutex::new(writer));
        let run = move |worker: &mut Worker| {
            let resources = take_if(&resources, worker.index().is_multiple_of(workers));
            let writer = take_if(&writer, worker.index() == asking.context.writer);
            work(worker, &input, &shared, &schema, &asking, resources, writer);
        };
        match is_given {
            true => launch_and_join(workers, control, run),
            false => launch(workers, cluster, control, run),
        }
    }

    fn feed(&self, settings: &mut Settings, start: Start, journal: Option<Arc<Journal>>) -> Feed {
        let Membership { process, workers, .. } = settings.membership;
        let Context { processes, partitions, .. } = settings.context;
        let own = process * workers..(process + 1) * workers;
        Feed {
            source: settings.source.clone(),
            reading: Reading {
                speed: self.input.speed,
                surveys: settings.surveys,
                has_offsets: start.has_offsets,
                checksums: self.long_run.checkpoint.is_some(),
                parallelism: workers,
                share: (process, partitions),
                journal,
                health: settings.output.health.clone(),
                ..Reading::once(settings.input.clone())
            },
            position: start.position,
            partition: process,
            workers: if partitions > 1 { own.clone() } else { 0..processes * workers },
            own,
            idle_timeout: settings.idle_timeout,
            lookups: Lookups::default(),
            query_list: settings.query_list.take(),
            history: None,
            rebuild: None,
        }
    }
}

/// Takes the value out of `shared` for the one worker that `is_owner`. The other workers get the default.
fn take_if<T: Default>(shared: &Mutex<T>, is_owner: bool) -> T {
    let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
    if is_owner { std::mem::take(&mut *shared) } else { T::default() }
}

/// Whether to draw the live panel on the terminal. The panel shows only one query, and needs the terminal to itself: it
/// would draw over a pager at the end of a pipe, or over rows that the user types.
fn shows_panel(settings: &Settings) -> bool {
    let to_file = Handle::stdout().is_ok_and(is_regular_file);
    let is_typed = settings.source.inputs().contains(&Input::Stdin) && stdin().is_terminal();
    let is_dumb = std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    let target = &settings.output.target;
    let is_piped = matches!(target, Target::Stdout) && !target.is_terminal() && !to_file;
    stderr().is_terminal() && !is_typed && !is_dumb && !is_piped && settings.queries.is_none()
}
