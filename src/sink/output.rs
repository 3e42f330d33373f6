//! `Outputs`, the writer's one handle on everything that a job writes: the sinks, `--rejects`, `--late`, the plot, the
//! live views and warnings.
//!
//! Checkpoints take two phases. `prepare` makes the output durable and returns the state to save, and `commit` follows
//! once the checkpoint has been written. After a restart, `recover` undoes what was written since the checkpoint.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_bytes::ByteBuf;

use super::audience::Audience;
use super::caller::Reply;
use super::describe::Describer;
use super::describe::Listing;
use super::destination::{Destination, Halt, Target, Written};
use super::entry::{Body, Label, OutputLine, Period};
use super::opening::{OUTPUT, SinkStates, Sinks, open_sinks};
use super::plot::curve::Curves;
use crate::model::QueryId;
use crate::query::many::roster::Named;

use super::live::views::{Latest, Views};
use super::rejects::{Rejects, SavedRejects};
use super::settings::{Emit, OutputSettings};
use super::summary::Diagnostics;

use super::results::{Progress, Purpose, Sink, Soundness};

use crate::model::{Counts, Error, Explanation, LayoutId, Preview, Row, RowChange, Tick};
use crate::source::block::Origin;
use crate::source::layout::Layout;
use crate::source::typed::record::check_fetched;

/// What a checkpoint keeps of `Outputs`.
#[derive(Default)]
pub struct OutputState {
    pub counts: Counts,
    /// The layouts of the inputs, in order of appearance.
    pub layouts: Vec<Layout>,
    pub sinks: SinkStates,
    pub rejects: SavedRejects,
    pub late: SavedRejects,
    pub sample: Vec<Row>,
    pub curves: Curves,
}

/// The writers of a job's outputs.
pub struct Outputs {
    pub settings: Arc<OutputSettings>,
    describer: Describer,
    sinks: Sinks,
    /// Selects the sinks that get the lines being written: those of the output, or the store of the current result.
    pub purpose: Purpose,
    bytes_read: Arc<AtomicU64>,
    is_on_terminal: bool,
    /// For `--rejects` and `--late`.
    left_out: [Rejects; 2],
    diagnostics: Diagnostics,
    views: Views,
    /// While a job with a server runs: the listeners of its changes.
    pub audience: Option<Audience>,
    plot: Option<Destination>,
}

impl Outputs {
    /// Opens the outputs, to go on from `state`. A server gets its snapshots through `latest`.
    pub fn new(
        settings: OutputSettings,
        state: OutputState,
        latest: Option<Latest>,
        bytes_read: Arc<AtomicU64>,
    ) -> Result<Outputs, Error> {
        let settings = Arc::new(settings);
        let sinks = open_sinks(&settings, state.sinks)?;
        let open = |file| Destination::open(&Target::File(file), Written::default());
        let plot =
            settings.plot.clone().filter(|_| settings.keeper.is_none()).map(open).transpose()?;
        let rows = state.counts.rows;
        let schema = settings.schema.clone();
        Ok(Outputs {
            describer: Describer::new(settings.clone(), state.layouts),
            sinks,
            purpose: Purpose::Output,
            bytes_read: bytes_read.clone(),
            is_on_terminal: settings.target.is_terminal(),
            left_out: [
                Rejects::open(&settings.rejects, state.rejects)?,
                Rejects::open(&settings.late, state.late)?,
            ],
            views: Views::new(&settings, state.sample, state.curves, rows, latest, bytes_read),
            diagnostics: Diagnostics::new(schema, state.counts, settings.has_comment_flag),
            audience: None,
            plot,
            settings,
        })
    }

    pub fn describer(&self) -> &Describer {
        &self.describer
    }

    /// Replaces the list of the job's queries.
    pub fn list(&mut self, listing: Listing) {
        self.describer.listing = Some(Arc::new(listing));
    }

    /// Writes the following lines with one query's name and settings. `None` switches back to the job's settings.
    pub fn turn_to(&mut self, query: Option<(Arc<OutputSettings>, Arc<Named>)>) {
        if self.settings.has_queries {
            let (settings, named) = query.unzip();
            (self.describer.settings, self.describer.query) =
                (settings.unwrap_or_else(|| self.settings.clone()), named);
        }
    }

    /// Swaps in another job's describer, to write that job's rows during a rebuild. A second call swaps back.
    pub fn swap_describer(&mut self, other: &mut Describer) {
        std::mem::swap(&mut self.describer, other);
    }

    pub fn change_columns(&mut self) {
        self.sinks.iter_mut().for_each(|(_, sink)| sink.change_columns());
    }

    /// Removes a query that has ended from the live views.
    pub fn forget(&mut self, query: QueryId) {
        self.views.live.forget(query);
    }

    pub fn counts(&self) -> &Counts {
        &self.diagnostics.counts
    }

    /// Registers an input's layout. Call it before writing any row of that input.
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

    /// Adds a block's counts to the totals, and writes its `records` to `--rejects` (index 0) and `--late` (index 1).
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
        self.give(|sink, describer| sink.write_rows(rows, period, describer, threads))
    }

    /// Calls `write` on each sink that takes lines of the current `purpose`.
    fn give(
        &mut self,
        write: impl Fn(&mut dyn Sink, &Describer) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        if self.is_on_terminal && self.purpose == Purpose::Output {
            self.views.hide_panel();
        }
        let mut takers = self.sinks.iter_mut().filter(|(_, sink)| sink.takes(self.purpose));
        takers.try_for_each(|(_, sink)| write(&mut **sink, &self.describer))
    }

    fn each(
        &mut self,
        work: impl Fn(&mut dyn Sink, &Describer) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        self.sinks.iter_mut().try_for_each(|(_, sink)| work(&mut **sink, &self.describer))
    }

    /// Whether anyone listens to the changes of the present query.
    pub fn is_heard(&self) -> bool {
        self.audience.as_ref().is_some_and(|audience| audience.hears(self.describer.query_name()))
    }

    /// Sends the current query's `lines` of the report `at` to the listeners of `/changes`.
    pub fn tell(&mut self, at: &Label, lines: &[u8]) {
        if let Some(audience) = &mut self.audience {
            audience.tell(self.describer.query_name(), at, lines);
        }
    }

    /// Records a change for the live views, and writes it if the job has `--emit changes`.
    pub fn change(&mut self, entry: &OutputLine) -> Result<(), Halt> {
        self.views.note(entry, &self.describer);
        if self.settings.emit == Emit::Changes { self.write(entry) } else { Ok(()) }
    }

    /// Writes a line of `--along`, and records it for the plot.
    pub fn write_along(&mut self, entry: &OutputLine) -> Result<(), Halt> {
        self.views.note(entry, &self.describer);
        self.write(entry)
    }

    /// Writes one line.
    pub fn write(&mut self, entry: &OutputLine) -> Result<(), Halt> {
        self.check_interrupt()?;
        entry.rows().try_for_each(|row| check_fetched(row.record()))?;
        let is_of_window = entry.period.is_some_and(|period| period.from.is_some());
        if is_of_window && matches!(entry.body, Body::Measure(..)) {
            self.views.note(entry, &self.describer);
        }
        self.give(|sink, describer| sink.write(entry, describer))
    }

    /// Tells the sinks that the report `at` is complete. `completed` is `None` except at the last report, where it says
    /// whether the job has read all its input.
    pub fn report(&mut self, at: Option<String>, completed: Option<bool>) -> Result<(), Halt> {
        // Flush first, so that the feed's reader does not wait for the database's last transaction.
        self.each(|sink, _| sink.flush())?;
        let (rows, soundness) = (self.counts().rows, self.soundness(completed == Some(true)));
        let progress = Progress { at, rows, soundness, is_last: completed.is_some() };
        self.each(|sink, describer| sink.report(&progress, describer))
    }

    fn soundness(&self, completed: bool) -> Soundness {
        let has_header = |layout: &Layout| !layout.format().names().is_empty();
        // An input of only blank lines has bytes but no layout, and counts as empty.
        let has_bytes = self.bytes_read.load(Ordering::Relaxed) > 0
            && !self.describer.layouts.is_empty()
            || self.describer.layouts.iter().any(has_header);
        match self.counts().rows {
            0 if !completed => Soundness::NoRows,
            0 if !has_bytes => Soundness::Doubtful("the input is empty".to_owned()),
            _ if let Err(error) = self.diagnostics.check_fields(&self.describer) => {
                let message = error.to_string();
                let cause = message.split([';', '\n']).next().unwrap_or_default();
                Soundness::Doubtful(cause.to_owned())
            }
            _ => Soundness::Sound,
        }
    }

    /// Redraws the terminal's panel and publishes a snapshot for the page, if a frame is due.
    pub fn show(&mut self, watermark: Option<Tick>) {
        let counts = &self.diagnostics.counts;
        let now = watermark.or((!self.settings.timed).then_some(counts.rows.into()));
        if self.views.advance(now, counts) {
            let printing = self.sinks.iter_mut().filter(|(role, _)| *role == OUTPUT);
            printing.for_each(|(_, sink)| _ = sink.flush());
            self.views.draw(&self.describer, counts);
        }
    }

    pub fn flush(&mut self) -> Result<(), Halt> {
        if let Some(audience) = &mut self.audience {
            audience.flush();
        }
        let mut files = self.left_out.iter_mut().flat_map(|kept| &mut kept.file);
        files.try_for_each(Destination::flush)?;
        self.each(|sink, _| sink.flush())?;
        self.views.restore_panel();
        Ok(())
    }

    /// Makes all output so far durable, and returns what a checkpoint must keep.
    pub fn prepare(&mut self) -> Result<OutputState, Halt> {
        let (rejects, late) = (self.left_out[0].commit()?, self.left_out[1].commit()?);
        let states =
            self.sinks.iter_mut().map(|(role, sink)| Ok(((*role).to_owned(), sink.prepare()?)));
        let sinks = states.collect::<Result<_, Halt>>()?;
        let counts = self.counts().clone();
        let layouts = self.describer.layouts.clone();
        let sample = self.views.live.sampled().cloned().collect();
        let curves = self.views.live.curves.clone();
        Ok(OutputState { counts, layouts, sinks, rejects, late, sample, curves })
    }

    /// Undoes what the previous run wrote after its checkpoint, in outputs that cannot be truncated. `closed` is the
    /// checkpoint's last tick, if there is one.
    pub fn recover(&mut self, closed: Option<Tick>) -> Result<(), Halt> {
        self.each(|sink, _| sink.recover(closed))
    }

    /// Tells the sinks that the checkpoint for the last `prepare` has been written.
    pub fn commit(&mut self) -> Result<(), Halt> {
        self.each(|sink, _| sink.commit())
    }

    /// Closes the panel before the final result. If the job has `completed` its input, fails if the query does not fit
    /// the data, for example if no row had one of its fields.
    pub fn begin_result(&mut self, completed: bool) -> Result<(), Error> {
        self.views.close_panel();
        if completed { self.diagnostics.check_fields(&self.describer) } else { Ok(()) }
    }

    /// For a job that a signal has stopped: drops the sinks that must not get a partial result, so that the table and
    /// the `-o` file stay as they were. Does nothing unless `is_all_or_nothing` is set. Standard output still gets the
    /// result so far.
    pub fn withdraw(&mut self) {
        let settings = self.settings.clone();
        let is_spared = match &settings.target {
            Target::File(file) => file.is_replaced(),
            Target::Service(_) => settings.emit == Emit::Final,
            Target::Stdout | Target::Caller(_) => false,
        };
        let is_withdrawn = |role: &str| settings.is_all_or_nothing && (role != OUTPUT || is_spared);
        let withdrawn = Vec::from_iter(self.sinks.extract_if(.., |(role, _)| is_withdrawn(role)));
        for (role, mut sink) in withdrawn {
            sink.discard();
            self.warn(&format!(
                "stopped before the end of the input, so --{role} is left as it was"
            ));
        }
    }

    /// Writes what `why` has found for the rows with `id`.
    pub fn explanations(&mut self, id: &str, explanations: &[Explanation]) -> Result<(), Halt> {
        explanations.iter().try_for_each(|explanation| check_fetched(explanation.row.record()))?;
        self.each(|sink, describer| sink.explain(id, explanations, describer))
    }

    /// Ends every output.
    pub fn finish(&mut self, completed: bool) -> Result<(), Halt> {
        self.each(|sink, describer| sink.finish(describer))?;
        let mut files = self.left_out.iter_mut().flat_map(|kept| &mut kept.file);
        files.try_for_each(Destination::finish)?;
        if let Some(plot) = &mut self.plot {
            plot.buffer =
                self.views.plot(&self.describer, &self.diagnostics.counts, completed).into_bytes();
            plot.finish()?;
        }
        self.diagnostics.closing_warnings().iter().for_each(|warning| self.warn(warning));
        self.publish(if completed { "ended" } else { "stopped" });
        Ok(())
    }

    /// Adds advice to `error` if it is about a field that no row has had, since the field's name is then probably
    /// misspelt.
    pub fn explain(&self, error: Error) -> Error {
        self.diagnostics.explain(error, &self.describer)
    }

    /// Tidies up after writing has stopped early.
    pub fn abandon(&mut self, halt: &Halt) {
        self.sinks.iter_mut().for_each(|(_, sink)| sink.discard());
        if let Some(plot) = &mut self.plot {
            plot.discard();
        }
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
