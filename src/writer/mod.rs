//! Hands each round's results to the sink in order, and saves checkpoints.

pub mod members;
mod output_order;
mod results;
mod snapshots;

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::sync::atomic::Ordering;
use std::time::Instant;

use crate::checkpoint::state::Checkpoint;
use crate::checkpoint::store::CheckpointWriter;
use crate::model::{EARLIEST, Explanation, Report, Tick, format_time};
use crate::runtime::context::Context;
use crate::runtime::messages::{End, Outcome, RoundSummary};
use crate::sink::caller::Reply;
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Entry, Period};
use crate::sink::output::Outputs;
use crate::sink::settings::Emit;
use crate::source::delivery::Request;
use crate::source::transport::Listener;
use members::Members;
use output_order::each_change;
use results::{shorten, write_result};
use snapshots::Snapshots;

/// A job's outputs, and what it keeps of the result for them.
pub struct Writer {
    pub sink: Outputs,
    /// Where checkpoints go, and the options that they are stamped with.
    pub store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
    pub listener: Option<Listener>,
    members: Option<Members>,
    snapshots: Snapshots,
    /// For a resumed job, the tick of its checkpoint.
    pub resumed_at: Option<Tick>,
    has_begun: bool,
    /// The size of the reports that wait for their turn.
    pub waiting_bytes: usize,
    accounted: usize,
}

/// What has come of one round.
#[derive(Default)]
pub struct Gathered {
    pub summary: Option<RoundSummary>,
    pub reports: Vec<Report>,
    pub others: Vec<Outcome>,
}

impl Writer {
    pub fn new(
        sink: Outputs,
        store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
        members: Option<Members>,
    ) -> Writer {
        Writer {
            sink,
            store,
            members,
            snapshots: Snapshots::default(),
            listener: None,
            resumed_at: None,
            has_begun: false,
            waiting_bytes: 0,
            accounted: 0,
        }
    }

    /// Writes the reports that have come so far.
    pub fn reports(&mut self, round: &mut Gathered, context: &Context) -> Result<(), Halt> {
        let Some(summary) = &mut round.summary else { return Ok(()) };
        summary.origins.drain(..).for_each(|origin| self.sink.introduce(&origin));
        let mut reports = std::mem::take(&mut round.reports);
        self.waiting_bytes -= reports.iter().map(Report::bytes).sum::<usize>();
        reports.sort_by(|a, b| (a.extra, a.tick, &a.key).cmp(&(b.extra, b.tick, &b.key)));
        let label = |tick: Tick| label(tick, summary, context);
        let restored = reports.partition_point(Report::is_restored);
        let (restored, reports) = reports.split_at_mut(restored);
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if is_first {
            self.sink.recover(self.resumed_at.filter(|&tick| tick > EARLIEST))?;
        }
        if is_first || !restored.is_empty() {
            self.begin(
                restored,
                self.resumed_at.filter(|&tick| tick > EARLIEST).map(label),
                context,
            )?;
        }
        for parts in reports.chunk_by_mut(|a, b| (a.extra, a.tick) == (b.extra, b.tick)) {
            let tick = parts[0].tick;
            if let Some(window) = context.clock.tumbling_window(tick) {
                let period =
                    Period { from: Some(format_time(window.start)), at: format_time(window.end) };
                let take = |part: &mut Report| Report {
                    key: std::mem::take(&mut part.key),
                    changes: std::mem::take(&mut part.changes),
                    ..*part
                };
                let mut parts = parts.iter_mut().map(take).collect();
                shorten(&mut parts, &self.sink);
                write_result(&mut parts, Some(&period), context.plan.threads, &mut self.sink)?;
                continue;
            }
            self.report(parts, label(tick), context)?;
        }
        Ok(())
    }

    /// Takes in the result that a checkpoint held. The reader of a feed that cannot be cut back is
    /// brought back to it, `at` its label.
    fn begin(
        &mut self,
        restored: &mut [Report],
        at: Option<String>,
        context: &Context,
    ) -> Result<(), Halt> {
        let at = at.filter(|_| self.sink.settings.undo_log.is_some());
        if let Some(members) = &mut self.members {
            return Ok(members.apply(restored, self.sink.describer())?);
        }
        if self.sink.settings.emit == Emit::Snapshots {
            self.snapshots.apply(restored, self.sink.describer())?;
            return at.map_or(Ok(()), |at| self.write_snapshot(at, context));
        }
        at.map_or(Ok(()), |at| each_change(restored, &at, |entry| self.sink.write(&entry)))
    }

    fn write_snapshot(&mut self, at: String, context: &Context) -> Result<(), Halt> {
        let (period, mut parts) = (Some(&Period { from: None, at }), self.snapshots.result());
        if parts.is_empty() {
            return self.sink.write(&Entry { period, ..Entry::new(&[], Body::Empty) });
        }
        write_result(&mut parts, period, context.plan.threads, &mut self.sink)
    }

    /// Writes the changes of one report, or what they make of the members or the snapshot.
    fn report(&mut self, parts: &mut [Report], at: String, context: &Context) -> Result<(), Halt> {
        let tick = parts[0].tick;
        self.write_held(tick - 1, context)?;
        each_change(parts, &at, |entry| self.sink.change(&entry))?;
        if let Some(members) = &mut self.members {
            members.apply(parts, self.sink.describer())?;
            return members.write(tick, &at, &mut self.sink);
        }
        let is_snapshot = self.sink.settings.emit == Emit::Snapshots;
        if is_snapshot && self.snapshots.apply(parts, self.sink.describer())? {
            self.write_snapshot(at, context)?;
        }
        Ok(())
    }

    /// Makes the reports up to `closed` at which nothing happens but that a change has lasted.
    fn write_held(&mut self, closed: Tick, context: &Context) -> Result<(), Halt> {
        while let Some(members) = &mut self.members
            && let Some(tick) = members.next_report(&context.clock).filter(|&tick| tick <= closed)
        {
            members.write(tick, &format_time(tick), &mut self.sink)?;
        }
        Ok(())
    }

    pub fn complete(&mut self, mut round: Gathered, context: &Context) -> Result<(), Halt> {
        self.reports(&mut round, context)?;
        let summary = round.summary.unwrap_or_default();
        let stores = summary.stores.map(|tick| {
            (tick > EARLIEST / 2 || !context.clock.timed).then(|| label(tick, &summary, context))
        });
        let (closed, is_last) = summary.closed;
        self.write_held(closed, context)?;
        if let Some(members) = self.members.as_mut().filter(|_| is_last) {
            members.write(closed, &format_time(closed), &mut self.sink)?;
        }
        self.account(context)?;
        summary.warnings.iter().for_each(|warning| self.sink.warn(warning));
        let (mut results, mut explanations, mut saved, mut failure) =
            (Vec::new(), Vec::new(), Vec::new(), summary.failure);
        round.others.sort_by_key(|outcome| {
            if let Outcome::Counted(partition, ..) = outcome { *partition } else { usize::MAX }
        });
        for outcome in round.others {
            match outcome {
                Outcome::Counted(_, counts, rejects) => self.sink.count(*counts, &rejects)?,
                Outcome::Sampled(rows) => self.sink.sample(rows),
                Outcome::Previewed(worker, preview) => self.sink.preview(worker, *preview),
                Outcome::Reported(report) | Outcome::Result(report) => results.push(report),
                Outcome::Explained(explanation) => explanations.push(*explanation),
                Outcome::Saved(rows) => saved.extend(rows),
                Outcome::Failed(error) => failure = failure.or(Some(error)),
            }
        }
        if let Some(error) = failure {
            return Err(self.sink.explain(error).into());
        }
        if let Some(((store, job), progress)) = self.store.as_ref().zip(summary.checkpoint) {
            // The output is made durable first, so that a checkpoint never claims more than is there.
            let sink = self.sink.prepare()?;
            let positions: Vec<_> =
                progress.partitions.iter().map(|partition| partition.position.clone()).collect();
            store.save(Checkpoint {
                job: job.clone(),
                progress,
                events: saved,
                sink,
                held: self.members.as_ref().map_or(Vec::new(), Members::save),
            })?;
            self.sink.commit()?;
            self.listener.iter().for_each(|hear| hear(&positions));
        }
        self.sink.show(summary.watermark);
        self.publish(context);
        if let Some(end) = summary.end {
            self.sink.begin_result(end == End::Completed)?;
        }
        shorten(&mut results, &self.sink);
        if let Some(at) = stores {
            let started = Instant::now();
            self.sink.store(at, |sink| match context.clock.tumbles {
                Some(_) => Ok(()),
                None => write_result(&mut results, None, context.plan.threads, sink),
            })?;
            context
                .control
                .storing_milliseconds
                .store(started.elapsed().as_millis() as u64, Ordering::Relaxed);
        }
        if let Some(request) = summary.request {
            if request == Request::Result {
                self.sink.reply(Reply::ResultFollows)?;
                write_result(&mut results, None, context.plan.threads, &mut self.sink)?;
            }
            self.sink.reply(Reply::Answered(self.sink.counts().rows))?;
        }
        if let Some(end) = summary.end {
            if let Some(id) = &context.watched {
                explanations.sort_by_cached_key(|Explanation { row, .. }: &Explanation| {
                    (row.n, row.key().to_vec())
                });
                self.sink.explanations(id, &explanations)?;
            } else if context.emits_final && !context.is_asked {
                write_result(&mut results, None, context.plan.threads, &mut self.sink)?;
            }
            self.sink.finish(end == End::Completed)?;
            // It may wait for the last position to be delivered.
            self.listener = None;
            // The caller need not wait while a large state is freed.
            if context.is_alone {
                context.control.end(Ok(()));
            }
        }
        Ok(())
    }

    pub fn account(&mut self, context: &Context) -> Result<(), Halt> {
        let kept = self.snapshots.bytes() + self.members.as_ref().map_or(0, Members::bytes);
        Ok(context.account(&mut self.accounted, kept + self.waiting_bytes)?)
    }

    pub fn publish(&self, context: &Context) {
        *context.control.counts.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(self.sink.counts().clone());
    }
}

/// What a report at `tick` is called: its time, or the rows that it covers.
fn label(tick: Tick, summary: &RoundSummary, context: &Context) -> String {
    let rows = summary.rows.iter().map(|&(done, read)| tick.clamp(done.into(), read.into()));
    if context.clock.timed { format_time(tick) } else { rows.sum::<Tick>().to_string() }
}
