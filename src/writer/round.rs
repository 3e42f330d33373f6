//! Completes a round: counts, the checkpoint, the stored table, a program's request, and the end of the job.

use std::sync::atomic::Ordering;
use std::time::Instant;

use super::results::{shortened, write_result};
use super::{Gathered, Writer, label};
use crate::checkpoint::bulk::Bulk;
use crate::checkpoint::state::{Checkpoint, Progress};
use crate::doubts::suspects::check_rows;
use crate::model::{EARLIEST, Error, Event, Explanation, QueryId, Ranked, Report, Row, Tick};
use crate::runtime::context::{Context, Measuring, Supply};
use crate::runtime::messages::{End, Outcome};
use crate::sink::caller::Reply;
use crate::sink::destination::Halt;
use crate::sink::results::Purpose;
use crate::source::delivery::Request;

/// The outcomes of a round that are processed only after all of them have arrived.
#[derive(Default)]
struct Collected {
    results: Vec<Report>,
    explanations: Vec<Explanation>,
    saved: Saved,
    latest_rows: Vec<Row>,
}

/// What the operators have saved for a checkpoint.
#[derive(Default)]
struct Saved {
    events: Vec<Event>,
    bulk: Vec<(QueryId, Box<Bulk>)>,
}

/// The whole result of each query, after `--pick`, `--sort` and `--limit`.
pub(super) type Results = [(QueryId, Vec<Report>)];

impl Writer {
    pub fn complete(&mut self, mut round: Gathered, context: &Context) -> Result<(), Halt> {
        self.reports(&mut round, context)?;
        let summary = round.summary.unwrap_or_default();
        self.start(&summary, context)?;
        self.closed = summary.closed.0;
        let label_of = |tick| {
            (tick > EARLIEST / 2 || !context.clock.timed).then(|| label(tick, &summary, context))
        };
        let stores = summary.stores.map(|tick| label_of(tick).map(|label| label.text));
        let (closed, is_last) = summary.closed;
        let last_report = self.board.as_ref().and_then(|_| {
            label_of(if is_last { closed } else { context.clock.last_report(closed) })
        });
        self.write_held(closed, context)?;
        if is_last {
            self.write_lasting(closed)?;
        }
        self.account(context)?;
        summary.warnings.iter().for_each(|warning| self.sink.warn(warning));
        let Collected { mut results, explanations, saved, latest_rows } =
            self.collect(round.others, summary.failure)?;
        results.sort_by_key(|part| part.query);
        for parts in results.chunk_by(|a, b| a.query == b.query) {
            self.admits(parts[0].query, parts, None, context)?;
        }
        results.retain(|part| !self.stopped.contains_key(&part.query));
        self.stopped.retain(|&query, _| self.names.now.get(query).is_some());
        let stopped = summary.end.and_then(|_| self.early_stops(summary.stopped));
        check_rows(&self.suspects, explanations.iter().flat_map(Explanation::winners))?;
        if let Some(progress) = summary.checkpoint {
            self.save(progress, saved, context)?;
        }
        self.commit(summary.end.is_some() || summary.request == Some(Request::Checkpoint))?;
        if summary.gives_latest_rows {
            context
                .control
                .history
                .give_latest_rows((latest_rows, self.sink.describer().layouts.clone()));
        }
        if summary.end.is_some() && context.measuring == Measuring::InWriter && !self.goes_along() {
            results = self.measure_all(&results, context)?;
        }
        self.post(last_report);
        self.sink.show(summary.watermark);
        self.publish(context);
        if let Some(end) = summary.end {
            self.sink.begin_result(end == End::Completed)?;
            if end == End::Interrupted {
                self.sink.withdraw();
            }
        }
        let is_asked_for = stores.is_some() || summary.request == Some(Request::Result);
        let (is_wanted, is_kept) =
            (is_asked_for || summary.end.is_some(), is_asked_for && context.writer_has_result());
        let others = if is_wanted { self.names.running() } else { Vec::new() };
        let mut whole = Vec::new();
        for (query, parts) in self.in_order(&mut results, others) {
            let result = self.with(query, |feed, sink| match is_kept {
                true => shortened(&mut feed.result.lock().kept.whole(), sink.describer()),
                false => shortened(parts, sink.describer()),
            });
            whole.push((query, result?));
        }
        // If all queries have failed, the job has no result.
        if let Some(at) = stores
            && (stopped.is_none() || !whole.is_empty())
        {
            self.store_results(&mut whole, at, summary.end, context)?;
        }
        if let Some(request) = summary.request {
            if request == Request::Result {
                self.sink.reply(Reply::ResultFollows)?;
                self.write_results(&mut whole, context)?;
            }
            self.sink.reply(Reply::Answered(self.sink.counts().rows))?;
        }
        let Some(end) = summary.end else { return Ok(()) };
        self.finish(end, &mut whole, explanations, stopped, context)
    }

    /// Passes counts and previews on to the outputs, and fails if the round or a worker has.
    fn collect(
        &mut self,
        mut outcomes: Vec<Outcome>,
        mut failure: Option<Error>,
    ) -> Result<Collected, Halt> {
        let mut collected = Collected::default();
        outcomes.sort_by_key(|outcome| {
            if let Outcome::Counted(partition, ..) = outcome { *partition } else { usize::MAX }
        });
        for outcome in outcomes {
            match outcome {
                Outcome::Counted(_, counts, rejects) => self.sink.count(*counts, &rejects)?,
                Outcome::Sampled(rows) => self.sink.sample(rows),
                Outcome::Previewed((query, _), _) if self.stopped.contains_key(&query) => {}
                Outcome::Previewed(worker, preview) => self.sink.preview(worker, *preview),
                Outcome::Reported(report) | Outcome::Result(report) => {
                    collected.results.push(report)
                }
                Outcome::Explained(explanation) => collected.explanations.push(*explanation),
                Outcome::Saved(rows) => collected.saved.events.extend(rows),
                Outcome::SavedRows(query, kind, rows) => {
                    collected.saved.bulk.push((query, Bulk::Rows(kind, rows).into()))
                }
                Outcome::SavedInBulk(query, bulk) => collected.saved.bulk.push((query, bulk)),
                Outcome::LatestRows(rows) => collected.latest_rows.extend(rows),
                Outcome::Stopped(..) => {}
                Outcome::Failed(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(collected), |error| Err(self.sink.explain(error).into()))
    }

    /// Starts writing a checkpoint in the background, after waiting for the previous checkpoint to finish.
    fn save(
        &mut self,
        mut progress: Progress,
        Saved { events, bulk }: Saved,
        context: &Context,
    ) -> Result<(), Halt> {
        self.commit(true)?;
        let Some(saver) = &mut self.saver else { return Ok(()) };
        if let Some(all) = &mut progress.queries {
            all.doubted.clone_from(&self.stopped);
        }
        // The output is made durable first, so that a checkpoint never claims more than is there.
        let sink = self.sink.prepare()?;
        let held = |&(_, query): &(Tick, QueryId)| self.feeds[&query].members.save(query);
        let held = self.lasting.iter().flat_map(held).collect();
        let checkpoint = Checkpoint { job: saver.job.clone(), progress, events, bulk, sink, held };
        Ok(saver.begin(checkpoint, context.control.clone())?)
    }

    /// If a checkpoint has finished since the last call, tells the outputs and the sources. With `waits`, first blocks
    /// until the checkpoint in progress has finished.
    pub fn commit(&mut self, waits: bool) -> Result<(), Halt> {
        if let Some(positions) =
            self.saver.as_mut().map_or(Ok(None), |saver| saver.finish(waits))?
        {
            self.sink.commit()?;
            self.listeners.iter().for_each(|hear| hear(&positions));
        }
        Ok(())
    }

    /// Sends the whole current `results` to the table of `--store`, under the label `at`. `end` is set for the job's
    /// last report. With `--tumble` no rows are sent, because the store has received each window as it was written.
    fn store_results(
        &mut self,
        results: &mut Results,
        at: Option<String>,
        end: Option<End>,
        context: &Context,
    ) -> Result<(), Halt> {
        let started = Instant::now();
        self.sink.purpose = Purpose::Current;
        let results = if context.clock.tumbles.is_some() { &mut [] } else { results };
        let written = self.write_results(results, context);
        self.sink.purpose = Purpose::Output;
        written.and_then(|()| self.sink.report(at, end.map(|end| end == End::Completed)))?;
        let milliseconds = started.elapsed().as_millis() as u64;
        context.control.storing_milliseconds.store(milliseconds, Ordering::Relaxed);
        Ok(())
    }

    fn write_results(&mut self, results: &mut Results, context: &Context) -> Result<(), Halt> {
        results.iter_mut().try_for_each(|(query, parts)| {
            self.with(*query, |_, sink| write_result(parts, None, context.plan.threads, sink))
        })
    }

    /// Writes the final result, or the answers of `why`, and closes the outputs. `stopped` is the error to end with if
    /// some queries stopped early.
    fn finish(
        &mut self,
        end: End,
        results: &mut Results,
        mut explanations: Vec<Explanation>,
        stopped: Option<Error>,
        context: &Context,
    ) -> Result<(), Halt> {
        self.bequeath();
        if let Some(id) = &context.watched {
            explanations.sort_by_cached_key(|found| (found.row.n(), found.row.key().to_vec()));
            self.sink.explanations(id, &explanations)?;
        } else if self.goes_along() {
            self.write_along(results)?;
        } else if context.output.is_final() && context.supply != Supply::Pushed {
            self.write_results(results, context)?;
        }
        self.close_board();
        self.sink.finish(end == End::Completed)?;
        // Dropping a source's callback may block until the source has delivered the last position, as Kafka's does.
        self.listeners.clear();
        // A calling program has already had a warning for each stopped query, and an error could cost it the last
        // lines.
        let stopped = stopped
            .filter(|_| end == End::Completed && self.sink.settings.target.caller().is_none());
        // Report the outcome now, so that the caller need not wait while a large state is freed.
        if context.processes == 1 || stopped.is_some() {
            context.control.end(stopped.map_or(Ok(()), Err));
        }
        Ok(())
    }
}
