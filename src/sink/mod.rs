//! From results to what people and programs read.

mod describe;
mod destination;
mod entry;
mod glimpse;
#[cfg(feature = "kafka")]
mod kafka;
mod live;
mod plot;
mod print;
mod rejects;
mod summary;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::kernel::Tick;
use crate::kernel::change::Goal;
use crate::query::format_time;
use crate::source::block::Origin;
use crate::source::layout::{Layout, LayoutId};
use crate::source::row::SharedRow;
use crate::source::schema::Schema;
use crate::source::tally::Tally;
use describe::Describer;
pub use destination::Target;
use destination::Written;
pub use entry::{Report, Standing, Verdict, too_many_groups};
pub use glimpse::{Glimpse, Sampler};
pub use live::Server;
use live::{Panel, Scene};
pub use print::OutputFormat;
use print::Printer;
use rejects::Rejects;
use summary::Reviewer;
pub use summary::Summary;

/// What to write, and where.
pub struct Settings {
    pub schema: Arc<Schema>,
    pub goal: Goal,
    /// The command and the query, as a title.
    pub title: String,
    pub target: Target,
    /// `None` leaves the choice between rows and JSON Lines until the inputs are known.
    pub format: Option<OutputFormat>,
    /// Whether changes are written, rather than the last result.
    pub changes: bool,
    pub timed: bool,
    pub partitioned: bool,
    pub watched: Option<String>,
    pub rejects: Option<PathBuf>,
    pub plot: Option<PathBuf>,
    /// Whether to show progress and the current result on the terminal.
    pub panel: bool,
    /// The size of the inputs, if it is known.
    pub input_bytes: Option<u64>,
}

/// What a checkpoint keeps of the sink.
#[derive(Default, Serialize, Deserialize)]
pub struct SinkState {
    tally: Tally,
    /// In order of appearance.
    layouts: Vec<(LayoutId, Layout)>,
    output: Written,
    /// The input columns under a header that has been written.
    columns: Option<Vec<String>>,
    rejects: Written,
    rejects_layout: Option<LayoutId>,
    sample: Vec<SharedRow>,
}

/// Why writing stops early.
pub enum Halt {
    Failed(Error),
    /// Whoever read the output has gone, which is no error.
    Closed,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error)
    }
}

/// Takes all that a job has to say.
pub struct Sink {
    settings: Arc<Settings>,
    describer: Describer,
    printer: Printer,
    rejects: Option<Rejects>,
    reviewer: Reviewer,
    scene: Scene,
    panel: Option<Panel>,
    server: Option<Arc<Server>>,
}

impl Sink {
    /// Opens the outputs, to go on from `state`.
    pub fn new(
        settings: Settings,
        state: SinkState,
        server: Option<Arc<Server>>,
        bytes_read: Arc<AtomicU64>,
    ) -> Result<Sink, Error> {
        let settings = Arc::new(settings);
        settings.plot.iter().try_for_each(|path| destination::check_directory(path))?;
        Ok(Sink {
            describer: Describer::new(settings.clone(), state.layouts),
            printer: Printer::new(settings.clone(), state.output, state.columns)?,
            rejects: settings
                .rejects
                .as_ref()
                .map(|path| Rejects::open(path, state.rejects, state.rejects_layout))
                .transpose()?,
            scene: Scene::new(state.sample, state.tally.rows, bytes_read),
            reviewer: Reviewer::new(settings.schema.clone(), state.tally),
            panel: settings.panel.then(Panel::default),
            server,
            settings,
        })
    }

    pub fn tally(&self) -> &Tally {
        &self.reviewer.tally
    }

    /// Learns of an input, before any of its rows.
    pub fn introduce(&mut self, origin: &Origin) {
        self.describer.introduce(origin);
        self.reviewer.live |= origin.live;
    }

    pub fn warn(&mut self, warning: &str) {
        self.clear_panel();
        tracing::warn!("{warning}");
    }

    /// Takes a block's counts, and its skipped records.
    pub fn count(
        &mut self,
        tally: Tally,
        skipped: &[(LayoutId, serde_bytes::ByteBuf)],
    ) -> Result<(), Halt> {
        self.reviewer.absorb(tally, &self.describer).iter().for_each(|warning| self.warn(warning));
        let Some(rejects) = &mut self.rejects else { return Ok(()) };
        skipped.iter().try_for_each(|(layout, record)| {
            rejects.keep(*layout, self.describer.layout(*layout), record)
        })
    }

    pub fn sample(&mut self, rows: Vec<SharedRow>) {
        self.scene.sample(rows);
    }

    pub fn glimpse(&mut self, worker: usize, glimpse: Glimpse) {
        self.scene.glimpse(worker, glimpse);
    }

    /// Writes reports. `rows` has, for each partition, the rows already reported and those read.
    pub fn changes(&mut self, mut reports: Vec<Report>, rows: &[(u64, u64)]) -> Result<(), Halt> {
        if self.settings.changes && !reports.is_empty() && self.printer.is_terminal() {
            self.clear_panel();
        }
        reports.sort_by(|a, b| (a.extra, a.tick, &a.key).cmp(&(b.extra, b.tick, &b.key)));
        for reports in reports.chunk_by_mut(|a, b| (a.extra, a.tick) == (b.extra, b.tick)) {
            let tick = reports[0].tick;
            let rows_at = || {
                rows.iter()
                    .map(|&(reported, read)| tick.clamp(reported.into(), read.into()))
                    .sum::<Tick>()
                    .to_string()
            };
            let at = if self.settings.timed { format_time(tick) } else { rows_at() };
            entry::each_change(reports, &at, self.settings.goal, |entry| {
                if self.server.is_some() {
                    self.scene.note(&entry);
                }
                if self.settings.changes {
                    self.printer.print(&entry, &self.describer)
                } else {
                    Ok(())
                }
            })?;
        }
        Ok(())
    }

    /// Lets the terminal and the page catch up.
    pub fn show(&mut self, watermark: Option<Tick>) {
        self.scene.now =
            watermark.or((!self.settings.timed).then_some(self.reviewer.tally.rows.into()));
        if (self.panel.is_some() || self.server.is_some())
            && self.scene.is_due(self.reviewer.tally.rows)
        {
            let _ = self.printer.flush();
            self.panel
                .iter_mut()
                .for_each(|panel| panel.draw(&self.scene, &self.describer, &self.reviewer.tally));
            self.publish("running");
        }
    }

    pub fn flush(&mut self) -> Result<(), Halt> {
        self.rejects.iter_mut().try_for_each(Rejects::flush)?;
        self.printer.flush()?;
        self.panel.iter_mut().for_each(Panel::restore);
        Ok(())
    }

    /// Makes all output so far durable, and returns what a checkpoint must keep.
    pub fn commit(&mut self) -> Result<SinkState, Halt> {
        let (rejects, rejects_layout) =
            self.rejects.as_mut().map(Rejects::commit).transpose()?.unwrap_or_default();
        let (output, columns) = self.printer.commit()?;
        let (tally, layouts, sample) = (
            self.reviewer.tally.clone(),
            self.describer.layouts().to_vec(),
            self.scene.sampled().cloned().collect(),
        );
        Ok(SinkState { tally, layouts, output, columns, rejects, rejects_layout, sample })
    }

    /// Writes the last result. An interrupted job has not `completed` its inputs.
    pub fn finish(
        &mut self,
        mut results: Vec<Report>,
        mut verdicts: Vec<Verdict>,
        completed: bool,
    ) -> Result<(), Halt> {
        self.panel.take().iter_mut().for_each(Panel::clear);
        if completed {
            self.reviewer.check_fields(&self.describer)?;
        }
        if let Some(id) = &self.settings.watched {
            verdicts.sort_by_key(|verdict| verdict.row.n);
            self.printer.verdicts(id, &verdicts, &self.describer)?;
        } else if !self.settings.changes {
            let is_keyed = self.settings.schema.key.is_some();
            entry::each_result(&mut results, self.settings.goal, is_keyed, |entry| {
                self.printer.print(&entry, &self.describer)
            })?;
        }
        self.printer.finish()?;
        self.rejects.iter_mut().try_for_each(Rejects::finish)?;
        if let Some(path) = &self.settings.plot {
            let picture = plot::draw(
                &self.scene.chart(&self.scene.result(), &self.describer),
                &self.settings.title,
            );
            std::fs::write(path, picture).map_err(|error| {
                Error::data(format!("cannot write {}: {error}", path.display()))
            })?;
        }
        self.reviewer.closing_warnings().iter().for_each(|warning| self.warn(warning));
        self.publish(if completed { "ended" } else { "stopped" });
        Ok(())
    }

    /// The error to give for `error`: a misspelt field is likelier to be the cause than its effect.
    pub fn explain(&self, error: Error) -> Error {
        self.reviewer.explain(error, &self.describer)
    }

    /// Tidies up after writing has stopped early.
    pub fn abandon(&mut self, halt: &Halt) {
        self.panel.take().iter_mut().for_each(Panel::clear);
        self.publish(if matches!(halt, Halt::Closed) { "stopped" } else { "failed" });
    }

    fn clear_panel(&mut self) {
        self.panel.iter_mut().for_each(Panel::clear);
    }

    fn publish(&self, status: &'static str) {
        if let Some(server) = &self.server {
            server.publish(self.scene.snapshot(status, &self.describer, &self.reviewer.tally));
        }
    }
}
