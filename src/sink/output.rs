//! Passes a job's results, counts and warnings to their writers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde_bytes::ByteBuf;

use super::caller::Reply;
use super::describe::Describer;
use super::describe::Listing;
use super::destination::{Destination, Halt, Target, Written};
use super::entry::{Body, Entry, Period};
use super::kept::KeptRows;
use super::plot::curve::Curves;
use super::store::Store;
use crate::model::QueryId;
use crate::query::roster::Named;

use super::live::server::Server;
use super::live::views::Views;
use super::print::Printer;
use super::rejects::{Kept, Rejects};
use super::settings::{Emit, OutputSettings};
use super::summary::Diagnostics;

use super::parquet::ParquetSink;
use super::results::Sink;

use crate::model::{Counts, Error, Explanation, LayoutId, Preview, Row, RowChange, Tick};
use crate::source::block::Origin;
use crate::source::layout::Layout;
use crate::source::typed::record::check_fetched;

/// What a checkpoint keeps of the sink.
#[derive(Default)]
pub struct OutputState {
    pub counts: Counts,
    /// In order of appearance.
    pub layouts: Vec<Layout>,
    pub output: Written,
    /// The input columns under a header that has been written.
    pub columns: Option<Vec<String>>,
    pub rejects: Kept,
    pub late: Kept,
    pub sample: Vec<Row>,
    pub curves: Curves,
}

/// The writers of a job's outputs.
pub struct Outputs {
    pub settings: Arc<OutputSettings>,
    describer: Describer,
    sink: Box<dyn Sink>,
    store: Option<Store>,
    /// Whether the result that is being written is for the store alone.
    pub is_storing: bool,
    is_on_terminal: bool,
    /// For `--rejects` and `--late`.
    left_out: [Rejects; 2],
    diagnostics: Diagnostics,
    views: Views,
    plot: Option<Destination>,
}

impl Outputs {
    /// Opens the outputs, to go on from `state`.
    pub fn new(
        settings: OutputSettings,
        state: OutputState,
        server: Option<Arc<Server>>,
        bytes_read: Arc<AtomicU64>,
    ) -> Result<Outputs, Error> {
        let settings = Arc::new(settings);
        let store =
            settings.storage.as_ref().map(|storage| Store::open(storage, &settings)).transpose()?;
        let open = |file| Destination::open(&Target::File(file), Written::default());
        let plot =
            settings.plot.clone().filter(|_| settings.keeper.is_none()).map(open).transpose()?;
        let sink: Box<dyn Sink> = match &settings.target {
            _ if let Some(keeper) = &settings.keeper => {
                Box::new(KeptRows(keeper.clone(), Vec::new()))
            }
            target if target.has_extension("parquet") => Box::new(ParquetSink::open(target)?),
            _ => Box::new(Printer::new(settings.clone(), state.output, state.columns)?),
        };

        Ok(Outputs {
            describer: Describer::new(settings.clone(), state.layouts),
            sink,
            store,
            is_storing: false,
            is_on_terminal: settings.target.is_terminal(),
            left_out: [
                Rejects::open(&settings.rejects, state.rejects)?,
                Rejects::open(&settings.late, state.late)?,
            ],
            views: Views::new(
                &settings,
                (state.sample, state.curves, state.counts.rows),
                server,
                bytes_read,
            ),
            diagnostics: Diagnostics::new(
                settings.schema.clone(),
                state.counts,
                settings.has_comment_flag,
            ),
            plot,
            settings,
        })
    }

    pub fn describer(&self) -> &Describer {
        &self.describer
    }

    /// Learns of the job's present queries.
    pub fn list(&mut self, listing: Listing) {
        self.describer.listing = Some(Arc::new(listing));
    }

    /// Takes what follows to be of one of many queries, or of the job again.
    pub fn turn_to(&mut self, query: Option<(Arc<OutputSettings>, Arc<Named>)>) {
        if self.settings.has_queries {
            let (settings, named) = query.unzip();
            (self.describer.settings, self.describer.query) =
                (settings.unwrap_or_else(|| self.settings.clone()), named);
        }
    }

    /// Learns that a query has ended.
    pub fn forget(&mut self, query: QueryId) {
        self.views.live.forget(query);
    }

    pub fn counts(&self) -> &Counts {
        &self.diagnostics.counts
    }

    /// Learns of an input, before any of its rows.
    pub fn introduce(&mut self, origin: &Origin) {
        self.describer.add(origin.layout.clone());
        self.diagnostics.live |= origin.live;
    }

    pub fn warn(&mut self, warning: &str) {
        self.views.hide_panel();
        match &self.settings.target {
            Target::Caller(caller) => _ = caller.say(Reply::Warning(warning.to_owned())),
            _ => tracing::warn!("{warning}"),
        }
    }

    /// Gives the calling program all lines so far, and then `reply`.
    pub fn reply(&mut self, reply: Reply) -> Result<(), Halt> {
        self.flush()?;
        if let Target::Caller(caller) = &self.settings.target {
            caller.say(reply);
        }
        Ok(())
    }

    /// Takes a block's counts, and its skipped and its dropped records.
    pub fn count(
        &mut self,
        counts: Counts,
        records: &[Vec<(LayoutId, ByteBuf)>; 2],
    ) -> Result<(), Halt> {
        for warning in self.diagnostics.absorb(counts, &self.describer) {
            self.warn(&warning);
        }
        for (file, records) in self.left_out.iter_mut().zip(records) {
            for (layout, record) in records {
                file.keep(*layout, self.describer.format(*layout), record)?;
            }
        }
        Ok(())
    }

    pub fn sample(&mut self, rows: Vec<Row>) {
        self.views.live.sample(rows);
    }

    pub fn preview(&mut self, of: (QueryId, usize), preview: Preview) {
        self.views.live.preview(of, preview);
    }

    /// Writes the rows of a whole result.
    pub fn write_rows(
        &mut self,
        rows: &[&RowChange<Row>],
        period: Option<&Period>,
        threads: usize,
    ) -> Result<(), Halt> {
        self.check_interrupt()?;
        for changes in rows.chunks(32) {
            Row::prefetch(changes.iter().map(|change| &change.row));
            changes.iter().try_for_each(|change| check_fetched(change.row.record()))?;
        }
        if let Some(store) =
            self.store.as_mut().filter(|store| self.is_storing || store.has_windows())
        {
            store.write_rows(rows, period, &self.describer, threads)?;
        }
        if self.is_storing {
            return Ok(());
        }
        if self.is_on_terminal {
            self.views.hide_panel();
        }
        self.sink.write_rows(rows, period, &self.describer, threads)
    }

    /// Tells the page of a change, and writes it if changes are what is written.
    pub fn change(&mut self, entry: &Entry) -> Result<(), Halt> {
        self.views.note(entry, &self.describer);
        if self.settings.emit == Emit::Changes { self.write(entry) } else { Ok(()) }
    }

    /// Writes one line.
    pub fn write(&mut self, entry: &Entry) -> Result<(), Halt> {
        self.check_interrupt()?;
        match entry.body {
            Body::Row(change) => check_fetched(change.row.record())?,
            Body::Group(members, rows, _) => members
                .iter()
                .try_for_each(|&member| check_fetched(rows[member as usize].record()))?,
            Body::Measure(..) if entry.period.is_some_and(|period| period.from.is_some()) => {
                self.views.note(entry, &self.describer)
            }
            Body::Count(_) | Body::Measure(..) | Body::Ids(..) | Body::Empty => {}
        }
        if let Some(store) =
            self.store.as_mut().filter(|store| self.is_storing || store.has_windows())
        {
            store.write(entry, &self.describer)?;
        }
        if self.is_storing {
            return Ok(());
        }
        if self.is_on_terminal {
            self.views.hide_panel();
        }
        self.sink.write(entry, &self.describer)
    }

    /// Brings the stored table up to the report `at` a label, whose whole result has been written for it.
    pub fn store(&mut self, at: Option<String>) -> Result<(), Halt> {
        // The feed's reader need not wait for a database.
        self.sink.flush()?;
        let rows = self.diagnostics.counts.rows;
        self.store.as_mut().map_or(Ok(()), |store| store.report(at, rows))
    }

    /// Lets the terminal and the page catch up.
    pub fn show(&mut self, watermark: Option<Tick>) {
        let counts = &self.diagnostics.counts;
        let now = watermark.or((!self.settings.timed).then_some(counts.rows.into()));
        if self.views.advance(now, counts) {
            let _ = self.sink.flush();
            self.views.draw(&self.describer, counts);
        }
    }

    pub fn flush(&mut self) -> Result<(), Halt> {
        self.left_out
            .iter_mut()
            .flat_map(|kept| &mut kept.file)
            .try_for_each(Destination::flush)?;
        self.sink.flush()?;
        self.views.restore_panel();
        Ok(())
    }

    /// Makes all output so far durable, and returns what a checkpoint must keep.
    pub fn prepare(&mut self) -> Result<OutputState, Halt> {
        let (rejects, late) = (self.left_out[0].commit()?, self.left_out[1].commit()?);
        let (output, columns) = self.sink.prepare()?;
        self.store.as_mut().map(Store::prepare).transpose()?;
        let counts = self.counts().clone();
        let layouts = self.describer.layouts.clone();
        let sample = self.views.live.sampled().cloned().collect();
        Ok(OutputState {
            counts,
            layouts,
            output,
            columns,
            rejects,
            late,
            sample,
            curves: self.views.live.curves.clone(),
        })
    }

    /// Takes back what the last run wrote after its checkpoint, where that cannot be cut off.
    pub fn recover(&mut self, closed: Option<Tick>) -> Result<(), Halt> {
        self.store.iter_mut().for_each(|store| store.resume(closed));
        self.sink.recover()
    }

    /// Learns that a checkpoint holds all that was prepared.
    pub fn commit(&mut self) -> Result<(), Halt> {
        self.sink.commit()
    }

    /// Makes ready for the last result. An interrupted job has not `completed` its inputs.
    pub fn begin_result(&mut self, completed: bool) -> Result<(), Error> {
        self.views.close_panel();
        if completed { self.diagnostics.check_fields(&self.describer) } else { Ok(()) }
    }

    /// Writes what `why` has found for the rows with `id`.
    pub fn explanations(&mut self, id: &str, explanations: &[Explanation]) -> Result<(), Halt> {
        explanations.iter().try_for_each(|explanation| check_fetched(explanation.row.record()))?;
        self.sink.explain(id, explanations, &self.describer)
    }

    /// Ends every output.
    pub fn finish(&mut self, completed: bool) -> Result<(), Halt> {
        self.sink.finish(&self.describer)?;
        self.store.iter_mut().try_for_each(|store| store.finish(&self.describer))?;
        self.left_out
            .iter_mut()
            .flat_map(|kept| &mut kept.file)
            .try_for_each(Destination::finish)?;
        if let Some(plot) = &mut self.plot {
            plot.buffer = self.views.plot(&self.describer, &self.diagnostics.counts).into_bytes();
            plot.finish()?;
        }
        self.diagnostics.closing_warnings().iter().for_each(|warning| self.warn(warning));
        self.publish(if completed { "ended" } else { "stopped" });
        Ok(())
    }

    /// The error to give for `error`: a misspelt field is likelier to be the cause than its effect.
    pub fn explain(&self, error: Error) -> Error {
        self.diagnostics.explain(error, &self.describer)
    }

    /// Tidies up after writing has stopped early.
    pub fn abandon(&mut self, halt: &Halt) {
        self.sink.discard();
        self.store.iter_mut().for_each(Store::discard);
        self.plot.iter_mut().for_each(Destination::discard);
        self.views.close_panel();
        self.publish(if matches!(halt, Halt::Closed) { "stopped" } else { "failed" });
    }

    fn check_interrupt(&self) -> Result<(), Error> {
        if self.settings.interrupt.is_raised() { Err(Error::interrupted()) } else { Ok(()) }
    }

    fn publish(&mut self, status: &'static str) {
        self.views.publish(status, &self.describer, &self.diagnostics.counts);
    }
}
