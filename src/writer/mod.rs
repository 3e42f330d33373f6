//! Hands each round's results to the sink in order, and saves checkpoints.

mod members;
mod names;
mod output_order;
mod results;
mod snapshots;
mod suspects;

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::PoisonError;
use std::sync::atomic::Ordering;
use std::time::Instant;

use crate::checkpoint::state::Checkpoint;
use crate::checkpoint::state::{Held, Progress};
use crate::checkpoint::store::CheckpointWriter;
use crate::doubts::suspects::{check_reports, check_rows};
use crate::model::NEVER;
use crate::model::{EARLIEST, Explanation, Ranked, Report, Tick, format_time};
use crate::model::{Error, QueryId};
use crate::runtime::context::{Context, Supply};
use crate::runtime::messages::{End, Outcome, RoundSummary};
use crate::runtime::queries::Queries;
use crate::runtime::stops::queries_named;
use crate::sink::caller::Reply;
use crate::sink::destination::Halt;
use crate::sink::destination::Target;
use crate::sink::entry::{Body, Entry, Period};
use crate::sink::output::Outputs;
use crate::sink::results::Purpose;
use crate::sink::settings::Emit;
use crate::source::delivery::Request;
use crate::source::transport::Listener;
use foldhash::{HashMap, HashSet};
use members::Members;
use names::Names;
use output_order::each_change;
use results::{shorten, write_result};
use snapshots::Snapshots;
use suspects::SuspectCheck;

/// The last error names so many of the queries that have stopped.
const NAMED: usize = 5;

/// A job's outputs, and what it keeps of the result for them.
pub struct Writer {
    pub sink: Outputs,
    /// Where checkpoints go, and the options that they are stamped with.
    pub store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
    pub listener: Option<Listener>,
    suspects: SuspectCheck,
    names: Names,
    kept: HashMap<QueryId, Kept>,
    kept_bytes: usize,
    ended: HashSet<QueryId>,
    /// `--hold`, and for each query that holds a change back, the tick at which that will have lasted.
    hold: Tick,
    lasting: BTreeSet<(Tick, QueryId)>,
    /// For a resumed job, the tick of its checkpoint.
    resumed_at: Option<Tick>,
    has_begun: bool,
    /// The size of the reports that wait for their turn.
    pub waiting_bytes: usize,
    accounted: usize,
}

/// What is kept of one query's result.
struct Kept {
    members: Members,
    snapshots: Snapshots,
}

/// What has come of one round.
#[derive(Default)]
pub struct Gathered {
    pub summary: Option<RoundSummary>,
    pub restated: Vec<Report>,
    pub reports: Vec<Report>,
    pub others: Vec<Outcome>,
}

impl Writer {
    /// Goes on from the changes that a checkpoint has `held`.
    pub fn new(
        sink: Outputs,
        store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
        (hold, held): (Tick, Vec<Held>),
        queries: Option<Arc<Queries>>,
    ) -> Writer {
        let (kept, ended, lasting) = Default::default();
        let mut writer = Writer {
            sink,
            store,
            names: Names::new(queries),
            kept,
            kept_bytes: 0,
            ended,
            hold,
            lasting,
            listener: None,
            suspects: SuspectCheck::default(),
            resumed_at: None,
            has_begun: false,
            waiting_bytes: 0,
            accounted: 0,
        };
        for held in held.chunk_by(|a, b| a.query == b.query) {
            let _ = writer.with(held[0].query, |kept, _| {
                kept.members = Members::new(hold, held.to_vec());
                Ok(())
            });
        }
        writer
    }

    /// Goes on from a checkpoint's `progress`.
    pub fn resume(&mut self, progress: &Progress) {
        (self.resumed_at, self.suspects) = (Some(progress.closed), SuspectCheck::resumed(progress));
        self.ended.extend(self.suspects.stopped.keys());
    }

    /// Tells the user and the operators that a suspect row has stopped one of many queries.
    fn announce_stop(&mut self, query: QueryId) {
        if let Some((standing, failure)) =
            self.names.now.get(query).zip(self.suspects.stopped.get(&query))
        {
            let name = queries_named([&*standing.named.name].into_iter());
            self.sink.warn(&format!("stopping {name}: {failure}"));
            standing.named.ended.store(true, Ordering::Relaxed);
        }
    }

    fn forget(&mut self, query: QueryId) {
        self.kept.remove(&query);
        self.suspects.shown.remove(&query);
        self.ended.insert(query);
        self.sink.forget(query);
    }

    /// Whether the `parts` of a whole result, or of the report `at` a label, are free of suspect rows. If they
    /// are not, the job fails; or one of many queries stops, and its feed takes its result back.
    fn admits(
        &mut self,
        query: QueryId,
        parts: &[Report],
        at: Option<&str>,
        context: &Context,
    ) -> Result<bool, Halt> {
        if self.suspects.stopped.contains_key(&query) {
            return Ok(false);
        }
        match check_reports(&self.suspects.rows, parts) {
            Ok(()) if at.is_some() => self.follow(query, parts).map(|()| true),
            Ok(()) => Ok(true),
            Err(error) if !context.has_queries => Err(error.into()),
            Err(error) => {
                if let Some((shown, at)) = self.suspects.shown.remove(&query).zip(at) {
                    self.with(query, |kept, sink| {
                        kept.report(&mut shown.removal(), NEVER, at, context, sink)
                    })?;
                }
                self.suspects.stopped.insert(query, error.to_string());
                self.announce_stop(query);
                self.forget(query);
                Ok(false)
            }
        }
    }

    /// Applies `parts` to what the feed has shown of a query, if that is being kept.
    fn follow(&mut self, query: QueryId, parts: &[Report]) -> Result<(), Halt> {
        let Some(shown) = self.suspects.shown.get_mut(&query) else { return Ok(()) };
        self.names.turn_to(query, &mut self.sink);
        let applied = shown.apply(parts, self.sink.describer());
        self.sink.turn_to(None);
        Ok(applied.map(drop)?)
    }

    /// How the job ends once all is written, if some of its queries have `stopped`.
    fn early_stops(&self, mut stopped: Vec<Box<str>>) -> Option<Error> {
        let doubted = self.suspects.stopped.keys().filter_map(|&query| self.names.now.get(query));
        let names = doubted.map(|standing| standing.named.name.clone());
        stopped.extend(Vec::from_iter(names.filter(|name| !stopped.contains(name))));
        let more = match stopped.len().checked_sub(1)? + 1 {
            count if count > NAMED => format!(" and {} more", count - NAMED),
            _ => String::new(),
        };
        Some(Error::data(format!(
            "{}{more} stopped early, as told above; the results of all others are whole",
            queries_named(stopped.iter().take(NAMED).map(|name| &**name))
        )))
    }

    /// Does `work` on the result of one query, which the outputs then speak of.
    fn with(
        &mut self,
        query: QueryId,
        work: impl FnOnce(&mut Kept, &mut Outputs) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let mut blank =
            Kept { members: Members::new(self.hold, Vec::new()), snapshots: Snapshots::default() };
        let kept = match self.sink.settings.emit {
            Emit::Members | Emit::Snapshots => self.kept.entry(query).or_insert(blank),
            Emit::Final | Emit::Changes => &mut blank,
        };
        let bytes = |kept: &Kept| kept.members.bytes() + kept.snapshots.bytes();
        self.kept_bytes -= bytes(kept);
        kept.members.next_lasting().map(|tick| self.lasting.remove(&(tick, query)));
        self.names.turn_to(query, &mut self.sink);
        let done = work(kept, &mut self.sink);
        self.sink.turn_to(None);
        self.lasting.extend(kept.members.next_lasting().map(|tick| (tick, query)));
        self.kept_bytes += bytes(kept);
        done
    }

    /// Writes the reports that have come so far.
    pub fn reports(&mut self, round: &mut Gathered, context: &Context) -> Result<(), Halt> {
        let Some(summary) = &mut round.summary else { return Ok(()) };
        summary.origins.drain(..).for_each(|origin| self.sink.introduce(&origin));
        self.suspects.rows.extend(summary.suspects.drain(..));
        if let Some(roster) = summary.roster.take() {
            self.names.renew(&roster, &mut self.sink)?;
            self.ended.retain(|&query| self.names.now.get(query).is_some());
        } else {
            for query in std::mem::take(&mut self.suspects.inherited) {
                self.announce_stop(query);
            }
        }
        for part in round.restated.drain(..) {
            self.suspects.shown.entry(part.query).or_default();
            self.follow(part.query, &[part])?;
        }
        let mut reports = std::mem::take(&mut round.reports);
        self.waiting_bytes -= reports.iter().map(Report::bytes).sum::<usize>();
        reports.extend(summary.ends.drain(..).map(|(query, closed)| Report {
            query,
            is_removal: true,
            ..Report::new(closed + 1, &[], Vec::new())
        }));
        reports.retain(|report| !self.suspects.stopped.contains_key(&report.query));
        let moment = |report: &Report| (report.extra, report.tick, !report.is_removal);
        reports.sort_by(|a, b| (moment(a), a.query, &a.key).cmp(&(moment(b), b.query, &b.key)));
        let label = |tick: Tick| label(tick, summary, context);
        let restored = reports.partition_point(Report::is_restored);
        let (restored, reports) = reports.split_at_mut(restored);
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if is_first {
            self.sink.recover(self.resumed_at.filter(|&tick| tick > EARLIEST))?;
        }
        if is_first || !restored.is_empty() {
            let at = self
                .resumed_at
                .filter(|&tick| tick > EARLIEST && self.sink.settings.undo_log.is_some())
                .map(label);
            let others = if at.is_some() { self.names.running() } else { Vec::new() };
            for (query, parts) in self.in_order(restored, others) {
                self.with(query, |kept, sink| kept.begin(parts, at.clone(), context, sink))?;
            }
        }
        for parts in reports.chunk_by_mut(|a, b| moment(a) == moment(b)) {
            let (tick, is_removal) = (parts[0].tick, parts[0].is_removal);
            self.write_held(tick - 1, context)?;

            let lasting = self
                .lasting
                .range(..=(tick, QueryId::MAX))
                .filter(|_| !is_removal)
                .map(|&(_, query)| query)
                .collect();
            let (at, window) = (label(tick), context.clock.tumbling_window(tick));
            for (query, parts) in self.in_order(parts, lasting) {
                if !self.admits(query, parts, Some(&at), context)? {
                    continue;
                }
                match &window {
                    None => self.with(query, |kept, sink| {
                        kept.report(
                            parts,
                            if is_removal { NEVER } else { tick },
                            &at,
                            context,
                            sink,
                        )
                    })?,
                    Some(_) if is_removal => {}
                    Some(window) => {
                        let period = Period {
                            from: Some(format_time(window.start)),
                            at: format_time(window.end),
                        };
                        let mut parts = parts.iter_mut().map(take).collect();
                        self.with(query, |_, sink| {
                            shorten(&mut parts, sink);
                            write_result(&mut parts, Some(&period), context.plan.threads, sink)
                        })?;
                    }
                }
                if is_removal {
                    self.forget(query);
                }
            }
        }
        Ok(())
    }

    /// The `parts` of each query, which stand together, and none for each of the `others`; in the file's order.
    fn in_order<'a>(
        &self,
        parts: &'a mut [Report],
        others: Vec<QueryId>,
    ) -> Vec<(QueryId, &'a mut [Report])> {
        let mut all = Vec::from_iter(
            parts.chunk_by_mut(|a, b| a.query == b.query).map(|parts| (parts[0].query, parts)),
        );
        all.extend(
            others
                .into_iter()
                .filter(|query| !self.ended.contains(query))
                .map(|query| (query, &mut [][..])),
        );
        if all.len() > 1 {
            all.sort_by_cached_key(|&(query, _)| (self.names.position(query), query));
            all.dedup_by_key(|(query, _)| *query);
        }
        all
    }

    /// Makes the reports up to `closed` at which nothing happens but that a change has lasted.
    fn write_held(&mut self, closed: Tick, context: &Context) -> Result<(), Halt> {
        while let Some(tick) = self
            .lasting
            .first()
            .map(|&(tick, _)| context.clock.report_at(tick))
            .filter(|&tick| tick <= closed)
        {
            self.write_lasting(tick)?;
        }
        Ok(())
    }

    fn write_lasting(&mut self, tick: Tick) -> Result<(), Halt> {
        let lasting =
            self.lasting.range(..=(tick, QueryId::MAX)).map(|&(_, query)| query).collect();
        self.in_order(&mut [], lasting).into_iter().try_for_each(|(query, _)| {
            self.with(query, |kept, sink| kept.members.write(tick, &format_time(tick), sink))
        })
    }

    /// Writes the whole `results` of all queries, which have been shortened.
    fn write_results(
        &mut self,
        results: &mut [(QueryId, Vec<Report>)],
        context: &Context,
    ) -> Result<(), Halt> {
        results.iter_mut().try_for_each(|(query, parts)| {
            self.with(*query, |_, sink| write_result(parts, None, context.plan.threads, sink))
        })
    }

    pub fn complete(&mut self, mut round: Gathered, context: &Context) -> Result<(), Halt> {
        self.reports(&mut round, context)?;
        let summary = round.summary.unwrap_or_default();
        let stores = summary.stores.map(|tick| {
            (tick > EARLIEST / 2 || !context.clock.timed).then(|| label(tick, &summary, context))
        });
        let (closed, is_last) = summary.closed;
        self.write_held(closed, context)?;
        if is_last {
            self.write_lasting(closed)?;
        }
        self.account(context)?;
        summary.warnings.iter().for_each(|warning| self.sink.warn(warning));
        let (mut results, mut explanations, mut saved, mut failure) =
            (Vec::<Report>::new(), Vec::new(), Vec::new(), summary.failure);
        round.others.sort_by_key(|outcome| {
            if let Outcome::Counted(partition, ..) = outcome { *partition } else { usize::MAX }
        });
        for outcome in round.others {
            match outcome {
                Outcome::Counted(_, counts, rejects) => self.sink.count(*counts, &rejects)?,
                Outcome::Sampled(rows) => self.sink.sample(rows),
                Outcome::Previewed((query, _), _) if self.suspects.stopped.contains_key(&query) => {
                }
                Outcome::Previewed(worker, preview) => self.sink.preview(worker, *preview),
                Outcome::Reported(report) | Outcome::Restated(report) | Outcome::Result(report) => {
                    results.push(report)
                }
                Outcome::Explained(explanation) => explanations.push(*explanation),
                Outcome::Saved(rows) => saved.extend(rows),
                Outcome::Failed(error) => failure = failure.or(Some(error)),
            }
        }
        if let Some(error) = failure {
            return Err(self.sink.explain(error).into());
        }
        results.sort_by_key(|part| part.query);
        for parts in results.chunk_by(|a, b| a.query == b.query) {
            self.admits(parts[0].query, parts, None, context)?;
        }
        results.retain(|part| !self.suspects.stopped.contains_key(&part.query));
        self.suspects.stopped.retain(|&query, _| self.names.now.get(query).is_some());
        let stopped = summary.end.and_then(|_| self.early_stops(summary.stopped));
        check_rows(&self.suspects.rows, explanations.iter().flat_map(Explanation::winners))?;
        if let Some(((store, job), mut progress)) = self.store.as_ref().zip(summary.checkpoint) {
            progress
                .queries
                .iter_mut()
                .for_each(|all| all.doubted.clone_from(&self.suspects.stopped));
            // The output is made durable first, so that a checkpoint never claims more than is there.
            let sink = self.sink.prepare()?;
            let positions: Vec<_> =
                progress.partitions.iter().map(|partition| partition.position.clone()).collect();
            store.save(Checkpoint {
                job: job.clone(),
                progress,
                events: saved,
                sink,
                held: self
                    .lasting
                    .iter()
                    .flat_map(|&(_, query)| self.kept[&query].members.save(query))
                    .collect(),
            })?;
            self.sink.commit()?;
            self.listener.iter().for_each(|hear| hear(&positions));
        }
        self.sink.show(summary.watermark);
        self.publish(context);
        if let Some(end) = summary.end {
            self.sink.begin_result(end == End::Completed)?;
            if end == End::Interrupted {
                self.sink.withdraw();
            }
        }
        let is_wanted =
            stores.is_some() || summary.request == Some(Request::Result) || summary.end.is_some();
        let (mut parts, mut results) = (results, Vec::new());

        for (query, parts) in
            self.in_order(&mut parts, if is_wanted { self.names.running() } else { Vec::new() })
        {
            let mut parts = parts.iter_mut().map(take).collect();
            self.with(query, |_, sink| {
                shorten(&mut parts, sink);
                Ok(())
            })?;
            results.push((query, parts));
        }
        // If all queries have failed, the job has no result.
        if let Some(at) = stores.filter(|_| stopped.is_none() || !results.is_empty()) {
            let started = Instant::now();
            self.sink.purpose = Purpose::Current;
            let written = if context.clock.tumbles.is_some() {
                Ok(())
            } else {
                self.write_results(&mut results, context)
            };
            self.sink.purpose = Purpose::Output;
            written.and_then(|()| self.sink.report(at, summary.end == Some(End::Completed)))?;
            context
                .control
                .storing_milliseconds
                .store(started.elapsed().as_millis() as u64, Ordering::Relaxed);
        }
        if let Some(request) = summary.request {
            if request == Request::Result {
                self.sink.reply(Reply::ResultFollows)?;
                self.write_results(&mut results, context)?;
            }
            self.sink.reply(Reply::Answered(self.sink.counts().rows))?;
        }
        if let Some(end) = summary.end {
            if let Some(id) = &context.watched {
                explanations.sort_by_cached_key(|Explanation { row, .. }: &Explanation| {
                    (row.n(), row.key().to_vec())
                });
                self.sink.explanations(id, &explanations)?;
            } else if context.output.is_final() && context.supply != Supply::Pushed {
                self.write_results(&mut results, context)?;
            }
            self.sink.finish(end == End::Completed)?;
            // It may wait for the last position to be delivered.
            self.listener = None;
            // A program has had the warnings, and is not to lose the last lines.
            let stopped = stopped.filter(|_| {
                end == End::Completed && !matches!(self.sink.settings.target, Target::Caller(_))
            });
            // The caller need not wait while a large state is freed.
            if context.processes == 1 || stopped.is_some() {
                context.control.end(stopped.map_or(Ok(()), Err));
            }
        }
        Ok(())
    }

    pub fn account(&mut self, context: &Context) -> Result<(), Halt> {
        let accounted = context.account(&mut self.accounted, self.kept_bytes + self.waiting_bytes);
        Ok(accounted.map_err(|error: Error| self.names.now.blame(error, None, context))?)
    }

    pub fn publish(&self, context: &Context) {
        *context.control.counts.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(self.sink.counts().clone());
    }
}

impl Kept {
    /// Takes in the result that a checkpoint held. The reader of a feed that cannot be cut back is
    /// brought back to it, `at` its label.
    fn begin(
        &mut self,
        restored: &mut [Report],
        at: Option<String>,
        context: &Context,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        match sink.settings.emit {
            Emit::Members => Ok(self.members.apply(restored, sink.describer())?),
            Emit::Snapshots => {
                self.snapshots.apply(restored, sink.describer())?;
                at.map_or(Ok(()), |at| self.write_snapshot(at, context, sink))
            }
            _ => at.map_or(Ok(()), |at| each_change(restored, &at, |entry| sink.write(&entry))),
        }
    }

    fn write_snapshot(
        &mut self,
        at: String,
        context: &Context,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        let (period, mut parts) = (Some(&Period { from: None, at }), self.snapshots.result());
        if parts.is_empty() {
            return sink.write(&Entry { period, ..Entry::new(&[], Body::Empty) });
        }
        write_result(&mut parts, period, context.plan.threads, sink)
    }

    /// Writes the changes of one report, or what they make of the snapshot, or of the members by `tick`.
    fn report(
        &mut self,
        parts: &mut [Report],
        tick: Tick,
        at: &str,
        context: &Context,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        each_change(parts, at, |entry| sink.change(&entry))?;
        match sink.settings.emit {
            Emit::Members => {
                self.members.apply(parts, sink.describer())?;
                self.members.write(tick, at, sink)
            }
            Emit::Snapshots if self.snapshots.apply(parts, sink.describer())? => {
                self.write_snapshot(at.to_owned(), context, sink)
            }
            _ => Ok(()),
        }
    }
}

fn take(part: &mut Report) -> Report {
    Report {
        key: std::mem::take(&mut part.key),
        changes: std::mem::take(&mut part.changes),
        ..*part
    }
}

/// What a report at `tick` is called: its time, or the rows that it covers.
fn label(tick: Tick, summary: &RoundSummary, context: &Context) -> String {
    let rows = summary.rows.iter().map(|&(done, read)| tick.clamp(done.into(), read.into()));
    if context.clock.timed { format_time(tick) } else { rows.sum::<Tick>().to_string() }
}
