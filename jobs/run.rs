//! Runs a job: opens what it needs, joins its cluster, and starts the workers.

use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::dataflow::{Resources, work};
use super::feeder::Feed;
use super::job::Job;
use super::plan::{Plan, require};
use super::resume::{Restored, redistribute};
use crate::checkpoint::store::{Progress, Store};
use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{Error, counted};
use crate::operators::context::Context;
use crate::operators::write::Writer;
use crate::runtime::cluster::Cluster;
use crate::runtime::control::Control;
use crate::runtime::launch::launch;
use crate::sink::destination::Target;
use crate::sink::live::server::Server;
use crate::sink::output::{Sink, SinkState};
use crate::sink::settings::Settings;
use crate::sink::summary::Summary;
use crate::source::block::Position;
use crate::source::input::{Input, open_file};
use crate::source::reader::Sources;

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
    pub(crate) fn is_sound(&self) -> bool {
        Plan::new(self).is_ok()
    }

    pub(crate) fn run_on(&self, host: &Host) -> Run {
        let control = Arc::new(Control::new(host.signal.clone()));
        let mut server = None;
        let outcome =
            Plan::new(self).and_then(|plan| self.execute(&plan, host, &control, &mut server));
        server.iter().for_each(|server| server.await_viewers());
        let summary =
            control.counts.lock().unwrap_or_else(PoisonError::into_inner).take().map(Summary);
        Run {
            outcome,
            summary,
            signal: Some(control.stopped_by.load(Ordering::Relaxed)).filter(|&signal| signal != 0),
            server,
        }
    }

    fn execute(
        &self,
        plan: &Plan,
        host: &Host,
        control: &Arc<Control>,
        server: &mut Option<Arc<Server>>,
    ) -> Result<(), Error> {
        plan.log();
        let (process, processes, workers) =
            (plan.membership.process, plan.membership.hosts.len(), plan.membership.workers);
        let partitions = if self.partitioned == Some(true) { processes } else { 1 };
        let panel = host.interactive && process == 0 && shows_panel(plan);
        let mut resources = Resources::default();
        // StoredRow here, so that the lock ends with this call whatever becomes of the workers.
        let mut store = None;
        let mut prepare = || {
            if process < partitions {
                self.check_files(plan)?;
            }
            if process == 0 {
                store = self.checkpoint.as_deref().map(Store::open).transpose()?;
                *server = self
                    .serve
                    .as_deref()
                    .map(|address| Server::start(&with_host(address)))
                    .transpose()?
                    .map(Arc::new);
                resources = self.first_resources(
                    plan,
                    partitions,
                    store.as_ref(),
                    panel,
                    server.clone(),
                    control,
                )?;
            }
            Ok(())
        };
        // A process that cannot start still joins its cluster, to tell the others why.
        let prepared: Result<(), Error> = prepare();
        let mut cluster = None;
        if processes > 1 {
            cluster = Cluster::join(&plan.membership, control)
                .map_err(|error| prepared.clone().err().unwrap_or(error))?;
            if cluster.is_none() {
                control.stopped_by.store(control.signal().unwrap_or(0), Ordering::Relaxed);
                return prepared;
            }
        }
        let position_of = |process: usize| {
            resources
                .progress
                .as_ref()
                .and_then(|progress: &Progress| progress.partitions.get(process))
                .map(|partition| partition.position.clone())
                .unwrap_or_default()
        };
        let position = match (&cluster, prepared) {
            (_, Err(error)) => Err(Err(error)),
            (Some(cluster), _) if process > 0 => cluster.await_start(control),
            (cluster, _) => {
                cluster.iter().for_each(|cluster| cluster.announce(position_of));
                Ok(position_of(0))
            }
        };
        let position = match position {
            Ok(position) => position,
            Err(ending) => {
                control.end(ending.clone());
                cluster.into_iter().for_each(|cluster| cluster.leave(&ending));
                return ending;
            }
        };
        resources.feed = (process < partitions).then(|| self.feed(plan, partitions, position));

        let context = Arc::new(self.context(plan, partitions, panel, control));
        let resources = Mutex::new(resources);
        launch(workers, cluster, control, move |worker| {
            let own = (worker.index() % workers == 0).then(|| {
                std::mem::take(&mut *resources.lock().unwrap_or_else(PoisonError::into_inner))
            });
            work(worker, &context, own.unwrap_or_default());
        })
    }

    fn check_files(&self, plan: &Plan) -> Result<(), Error> {
        for input in &plan.inputs {
            require(
                self.checkpoint.is_none() || !input.is_pipe(),
                format!(
                    "--checkpoint needs an input that can be read again, and {} is a pipe; use a file, --follow or Kafka",
                    input.name()
                ),
            )?;
            match input {
                Input::Stdin if std::io::stdin().is_terminal() => tracing::info!(
                    "reading rows from the terminal; end with Ctrl-D, or name a file"
                ),
                Input::File(path) if !input.is_pipe() => drop(open_file(path)?),
                _ => {}
            }
        }
        let written: Vec<&Path> = [&self.output, &self.rejects, &self.plot]
            .into_iter()
            .flatten()
            .map(|path| &**path)
            .collect();
        for (position, path) in written.iter().enumerate() {
            let is_same = |other: &Path| {
                other == *path
                    || other.is_file()
                        && path.is_file()
                        && same_file::is_same_file(other, path).unwrap_or(false)
            };
            let is_stdin = || {
                path.is_file()
                    && same_file::Handle::stdin().ok().is_some_and(|stdin| {
                        same_file::Handle::from_path(path).is_ok_and(|file| file == stdin)
                    })
            };
            let is_read = plan.inputs.iter().any(|input| {
                matches!(input, Input::File(other) if is_same(other))
                    || *input == Input::Stdin && is_stdin()
            });
            require(
                !is_read && !written[..position].iter().any(|other| is_same(other)),
                format!(
                    "{} is both written and used otherwise by this job; choose another name",
                    path.display()
                ),
            )?;
        }
        Ok(())
    }

    /// The resources of worker 0, from the last checkpoint if there is one.
    fn first_resources(
        &self,
        plan: &Plan,
        partitions: usize,
        store: Option<&Store>,
        panel: bool,
        server: Option<Arc<Server>>,
        control: &Control,
    ) -> Result<Resources, Error> {
        let (mut resources, mut state) = (Resources::default(), SinkState::default());
        if let Some(mut checkpoint) =
            store.map(|store| store.load(&plan.settings)).transpose()?.flatten()
        {
            redistribute(
                &mut checkpoint.progress,
                partitions,
                matches!(plan.inputs[..], [Input::Kafka(_)]),
            )?;
            tracing::info!(
                "resuming after {}",
                counted(
                    checkpoint.progress.partitions.iter().map(|partition| partition.rows).sum(),
                    "row"
                )
            );
            (resources.progress, resources.restored, state) =
                (Some(checkpoint.progress), Restored::new(checkpoint.rows), checkpoint.sink);
        }
        let size = |input: &Input| {
            if let Input::File(path) = input {
                path.metadata()
                    .ok()
                    .filter(|metadata| metadata.is_file())
                    .map(|metadata| metadata.len())
            } else {
                None
            }
        };
        let query = self
            .query
            .as_deref()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let settings = Settings {
            schema: plan.schema.clone(),
            goal: plan.spec.goal,
            title: format!(
                "{}: {query}",
                self.command.map(|command| command.name()).unwrap_or_default()
            ),
            target: plan.target.clone(),
            format: plan.format,
            changes: plan.changes,
            timed: plan.clock.timed,
            partitioned: self.partitioned == Some(true),
            watched: self.target.clone(),
            rejects: self.rejects.clone(),
            plot: self.plot.clone(),
            panel,
            input_bytes: plan
                .inputs
                .iter()
                .map(size)
                .sum::<Option<u64>>()
                .filter(|_| self.follow != Some(true)),
        };
        let sink = Sink::new(settings, state, server, control.bytes_read.clone())?;
        resources.writer =
            Some(Writer { sink, store: store.map(|store| (store.shelf(), plan.settings.clone())) });
        Ok(resources)
    }

    fn feed(&self, plan: &Plan, partitions: usize, position: Position) -> Feed {
        let (process, processes, workers) =
            (plan.membership.process, plan.membership.hosts.len(), plan.membership.workers);
        let sources = Sources {
            inputs: plan.inputs.clone(),
            schema: plan.schema.clone(),
            follow: self.follow == Some(true),
            speed: self.speed,
            checksums: self.checkpoint.is_some(),
            parallelism: workers,
            share: (process, partitions),
        };
        let parsers = if partitions > 1 {
            process * workers..(process + 1) * workers
        } else {
            0..processes * workers
        };
        Feed {
            sources,
            position,
            partition: process,
            workers: parsers,
            idle_timeout: self
                .idle_timeout
                .map_or(Duration::from_secs(60), |period| period.duration()),
        }
    }

    fn context(
        &self,
        plan: &Plan,
        partitions: usize,
        panel: bool,
        control: &Arc<Control>,
    ) -> Context {
        let is_drawn = self.plot.is_some() || self.serve.is_some();
        // The page lists recent changes, except of groups, where that could pass a limit.
        let page_follows = self.serve.is_some()
            && !matches!(plan.spec.goal, Goal::Groups { form: GroupForm::List, .. });
        Context {
            schema: plan.schema.clone(),
            spec: plan.spec.clone(),
            clock: plan.clock,
            partitions,
            partitioned: self.partitioned == Some(true),
            tracks_changes: plan.changes || page_follows,
            emits_final: !plan.changes,
            watched: self.target.clone(),
            samples: is_drawn && self.latest_by.is_none(),
            previews: panel || is_drawn,
            keeps_rejects: self.rejects.is_some(),
            checkpoint_every: self.checkpoint.as_ref().map(|_| {
                self.checkpoint_every.map_or(Duration::from_secs(5), |period| period.duration())
            }),
            control: control.clone(),
        }
    }
}

/// The panel needs the terminal to itself: a pager after a pipe, or typed rows, would be drawn over.
fn shows_panel(plan: &Plan) -> bool {
    let to_file = same_file::Handle::stdout()
        .and_then(|stdout| stdout.as_file().metadata())
        .is_ok_and(|metadata| metadata.is_file());
    let is_typed = plan.inputs.contains(&Input::Stdin) && std::io::stdin().is_terminal();
    let is_dumb = std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    std::io::stderr().is_terminal()
        && !is_typed
        && !is_dumb
        && (plan.target != Target::Stdout || plan.target.is_terminal() || to_file)
}

/// A port alone means loopback.
fn with_host(address: &str) -> String {
    address.trim_start_matches(':').parse().map_or(address.to_owned(), |port| {
        SocketAddr::from((Ipv4Addr::LOCALHOST, port)).to_string()
    })
}
