//! Gathers each round's outcomes on worker 0, and hands them to the sink in order.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use timely::container::CapacityContainerBuilder;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Operator;

use super::context::Context;
use super::members::Members;
use super::messages::{End, Outcome, Round, RoundSummary};
use super::output_order::each_change;
use super::results::{shorten, write_result};
use super::rounds::Rounds;
use super::snapshots::Snapshots;
use crate::checkpoint::state::Checkpoint;
use crate::checkpoint::store::CheckpointWriter;
use crate::model::{Explanation, Report, Tick, format_time};
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Entry, Period};
use crate::sink::output::Sink;
use crate::sink::settings::Emit;

/// What worker 0 writes to.
pub struct Writer {
    pub sink: Sink,
    /// Where checkpoints go, and the options that they are stamped with.
    pub store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
    members: Option<Members>,
    snapshots: Snapshots,
    accounted: usize,
}

#[derive(Default)]
struct Gathered {
    summary: Option<RoundSummary>,
    reports: Vec<Report>,
    others: Vec<Outcome>,
}

/// Writes results and checkpoints. The stream returned is empty; its frontier says what is written.
pub fn write<'scope>(
    outcomes: StreamVec<'scope, Round, Outcome>,
    summary: StreamVec<'scope, Round, RoundSummary>,
    context: &Arc<Context>,
    mut writer: Option<Writer>,
) -> StreamVec<'scope, Round, ()> {
    // Reports from a single worker come in order, and need not wait for the end of their round.
    let in_order = outcomes.scope().peers() == 1
        || writer.as_ref().is_some_and(|writer| writer.sink.settings.schema.key.is_none());
    let context = context.clone();
    outcomes.binary_frontier::<_, CapacityContainerBuilder<_>, _, _, _, _>(
        summary,
        Exchange::new(|_| 0),
        Pipeline,
        "Write",
        |_, _| {
            let mut rounds = Rounds::<Round, Gathered>::new(1);
            // After a halt these are kept, so that no process takes the job for done.
            let mut withheld = Vec::new();
            move |(outcome_input, outcome_frontier), (summary_input, summary_frontier), _| {
                rounds.gather(summary_input, |round, mut summary: Vec<RoundSummary>| {
                    round.summary = summary.pop()
                });
                rounds.gather(outcome_input, |round, outcomes: Vec<Outcome>| {
                    for outcome in outcomes {
                        match outcome {
                            Outcome::Reported(report) => round.reports.push(report),
                            other => round.others.push(other),
                        }
                    }
                });
                let Some(open) = &mut writer else { return };
                let frontiers = [outcome_frontier, summary_frontier];
                let mut written = Ok(());
                while written.is_ok()
                    && let Some((capabilities, round)) = rounds.next_complete(frontiers)
                {
                    written = open.complete(round, &context);
                    withheld.extend(written.is_err().then_some(capabilities));
                }
                if let Some(round) =
                    rounds.current(frontiers).filter(|_| in_order && written.is_ok())
                {
                    written = open.reports(round, &context);
                }
                let flushed = open.sink.flush();
                if let Err(halt) = written.and(flushed) {
                    open.sink.abandon(&halt);
                    open.publish(&context);
                    context.control.end(match halt {
                        Halt::Failed(error) => Err(error),
                        _ => Ok(()),
                    });
                    writer = None;
                }
            }
        },
    )
}

impl Writer {
    pub fn new(
        sink: Sink,
        store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
        members: Option<Members>,
    ) -> Writer {
        Writer { sink, store, members, snapshots: Snapshots::default(), accounted: 0 }
    }

    /// Writes the reports that have come so far.
    fn reports(&mut self, round: &mut Gathered, context: &Context) -> Result<(), Halt> {
        let Some(summary) = &mut round.summary else { return Ok(()) };
        summary.origins.drain(..).for_each(|origin| self.sink.introduce(&origin));
        let mut reports = std::mem::take(&mut round.reports);
        reports.sort_by(|a, b| (a.extra, a.tick, &a.key).cmp(&(b.extra, b.tick, &b.key)));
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
            let rows =
                summary.rows.iter().map(|&(done, read)| tick.clamp(done.into(), read.into()));
            let at = if context.clock.timed {
                format_time(tick)
            } else {
                rows.sum::<Tick>().to_string()
            };
            self.report(parts, at, context)?;
        }
        Ok(())
    }

    /// Writes the changes of one report, or what they make of the members or the snapshot.
    fn report(&mut self, parts: &mut [Report], at: String, context: &Context) -> Result<(), Halt> {
        let tick = parts[0].tick;
        self.write_held(tick - 1, context)?;
        if !parts[0].is_restored() {
            let is_refresh =
                |entry: &Entry| context.refreshes_groups && matches!(entry.body, Body::Row(_));
            each_change(parts, &at, |entry| {
                if is_refresh(&entry) { Ok(()) } else { self.sink.change(&entry) }
            })?;
        }
        if let Some(members) = &mut self.members {
            members.apply(parts, self.sink.describer())?;
            return members.write(tick, &at, &mut self.sink);
        }
        let is_snapshot = self.sink.settings.emit == Emit::Snapshots;
        let result = is_snapshot
            .then(|| self.snapshots.apply(parts, self.sink.describer()))
            .transpose()?
            .flatten();
        let period = Some(&Period { from: None, at });
        match result {
            Some(parts) if parts.is_empty() => {
                self.sink.write(&Entry { period, ..Entry::new(&[], Body::Empty) })
            }
            Some(mut parts) => {
                write_result(&mut parts, period, context.plan.threads, &mut self.sink)
            }
            None => Ok(()),
        }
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

    fn complete(&mut self, mut round: Gathered, context: &Context) -> Result<(), Halt> {
        self.reports(&mut round, context)?;
        let summary = round.summary.unwrap_or_default();
        let (closed, is_last) = summary.closed;
        self.write_held(closed, context)?;
        if let Some(members) = self.members.as_mut().filter(|_| is_last) {
            members.write(closed, &format_time(closed), &mut self.sink)?;
        }
        let bytes = self.snapshots.bytes() + self.members.as_ref().map_or(0, Members::bytes);
        context.account(&mut self.accounted, bytes)?;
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
            let sink = self.sink.commit()?;
            store.save(Checkpoint {
                job: job.clone(),
                progress,
                events: saved,
                sink,
                held: self.members.as_ref().map_or(Vec::new(), Members::save),
            })?;
        }
        self.sink.show(summary.watermark);
        if let Some(end) = summary.end {
            self.sink.begin_result(end == End::Completed)?;
            if let Some(id) = &context.watched {
                explanations.sort_by_cached_key(|Explanation { row, .. }: &Explanation| {
                    (row.n, row.key().to_vec())
                });
                self.sink.explanations(id, &explanations)?;
            } else if context.emits_final {
                shorten(&mut results, &self.sink);
                write_result(&mut results, None, context.plan.threads, &mut self.sink)?;
            }
            self.sink.finish(end == End::Completed)?;
            self.publish(context);
            // The caller need not wait while a large state is freed.
            if context.is_alone {
                context.control.end(Ok(()));
            }
        }
        Ok(())
    }

    fn publish(&self, context: &Context) {
        *context.control.counts.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(self.sink.counts().clone());
    }
}
