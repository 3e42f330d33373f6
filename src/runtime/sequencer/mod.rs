//! The sequencer tracks what has been read, and makes each round's `Barrier`.
//!
//! Workers parse blocks in parallel, so everything that depends on the order of rows is decided here, on worker 0. The
//! sequencer sees only a summary of each block. For example, with `--chunk 1000`, a block of 700 rows that follows 600
//! earlier rows gets `rows_before` 600, and its barrier has `closed` 1300, so the report at row 1000 is due.
//!
//! This file takes in a round's messages, and decides when to checkpoint and when to update the table of `--store`.
//! [`placing`] numbers and checks each block, [`closing`] decides which reports are due, and [`replaying`] places the
//! blocks of the history.

mod closing;
mod placing;
mod replaying;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::context::{Context, Storing, Supply, Viewer};
use super::live_clock::LiveClock;
use super::messages::{Barrier, End, Findings, RoundSummary, SourceEvent, SourceMessage};
use super::queries::Queries;
use super::stops::Stops;
use crate::checkpoint::state::{PartitionProgress, Progress};
use crate::doubts::times::unclear_pass;
use crate::model::{EARLIEST, Error, Passes, Tick, covering};
use crate::query::many::roster::Roster;
use crate::query::schema::Schema;
use crate::source::block::Replay;
use crate::source::delivery::{Delivery, Request};

const PREVIEW_INTERVAL: Duration = Duration::from_millis(200);

pub struct Sequencer {
    schema: Arc<Schema>,
    context: Arc<Context>,
    progress: Progress,
    /// With `--queries`: decides which queries end.
    stops: Option<(Stops, Arc<Queries>)>,
    partitions: Vec<Partition>,
    last_checkpoint: Instant,
    last_preview: Instant,
    /// When the result was last stored, and the job's state then: the closed tick and a sum of row counts. An unchanged
    /// state is not stored again.
    stored: Option<(Instant, (Tick, u64))>,
    unsaved: bool,
    /// Whether reading has reached a last record that may still grow. No checkpoint may include that record.
    is_past_tail: bool,
    roster: Option<Arc<Roster>>,
    /// During a replay for new queries: a second sequencer that places the replayed blocks, and whether the replay
    /// began with the rows of the `--latest-by` table.
    replay: Option<(Box<Sequencer>, bool)>,
    /// Since when rows have waited for a report.
    waiting_since: Option<Instant>,
    /// Whether the watermark has gone back in this round, and so must not move on before the next.
    has_gone_back: bool,
    /// Whether this is the old side of `compare`, whose sentinels are judged with those of the new side.
    is_old_side: bool,
}

/// The state of a partition that checkpoints do not store.
#[derive(Clone)]
struct Partition {
    ended: bool,
    quiet: bool,
    /// Each split, and whether it is idle.
    splits: BTreeMap<u32, bool>,
    clock: LiveClock,
    /// The partition's reach (its last complete tick) after each block that is still ahead of the slowest partition.
    /// The length is how many blocks this partition leads by.
    lead: VecDeque<Tick>,
}

impl Sequencer {
    pub fn new(
        schema: Arc<Schema>,
        context: Arc<Context>,
        queries: Option<Arc<Queries>>,
        resumed: Option<Progress>,
    ) -> Sequencer {
        let other_side = context.other_side.as_ref();
        let old_side =
            other_side.and_then(|side| side.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let is_old_side = other_side.is_some() && old_side.is_none();
        let Progress { units, doubts, key_spellings, .. } = old_side.unwrap_or_default();
        let mut progress = resumed.unwrap_or(Progress {
            closed: EARLIEST,
            units,
            doubts: doubts.of_values(),
            key_spellings,
            tumbles_in_zone: true,
            ..Progress::default()
        });
        let rows = progress.partitions.iter().map(|partition| partition.rows).sum();
        let saved = progress.queries.take().unwrap_or_default();
        let stops = Some(Stops::new(&context, saved, progress.closed, rows)).zip(queries);
        let count = progress.partitions.len().max(context.partitions);
        progress.partitions.resize(count, PartitionProgress::default());
        let partition = |index| Partition {
            ended: index >= context.partitions,
            quiet: false,
            splits: [(0, false)].into(),
            lead: VecDeque::new(),
            clock: LiveClock::default(),
        };
        let now = Instant::now();
        Sequencer {
            partitions: (0..count).map(partition).collect(),
            schema,
            context,
            progress,
            stops,
            last_checkpoint: now,
            last_preview: now,
            stored: None,
            unsaved: true,
            is_past_tail: false,
            roster: None,
            replay: None,
            waiting_since: None,
            has_gone_back: false,
            is_old_side,
        }
    }

    /// Takes in the messages of one round.
    pub fn enter(&mut self, mut messages: Vec<SourceMessage>) -> (Barrier, RoundSummary) {
        let (mut barrier, mut summary) = (Barrier::default(), RoundSummary::default());
        let (mut is_tail, mut is_renewed, mut is_rebuilt, mut findings) =
            (false, false, false, Vec::new());
        messages.sort_by_key(|message| message.partition);
        for SourceMessage { partition: index, worker, at, event } in messages {
            let partition = &mut self.partitions[index];
            let progress = &mut self.progress.partitions[index];
            match event {
                SourceEvent::Rows(mut block) => {
                    findings.extend(block.findings.take());
                    barrier.placements.push(match &mut self.replay {
                        Some((replay, _)) if block.replay != Replay::No => {
                            replay.place_again(worker, at, *block, &mut summary)
                        }
                        _ => self.place(index, worker, at, *block, &mut summary),
                    })
                }
                SourceEvent::Rewind(rewind) => self.rewind(rewind, &mut barrier, &mut summary),
                SourceEvent::Read(Delivery::Replayed) => is_rebuilt = self.is_rebuilding(),
                SourceEvent::Read(Delivery::Splits(splits)) => {
                    partition.splits = splits.into_iter().map(|split| (split, false)).collect()
                }
                SourceEvent::Read(Delivery::Disorder(lateness)) => {
                    tracing::debug!("a lateness of {} covers the inputs", covering(lateness));
                    progress.lateness = Some(lateness)
                }
                SourceEvent::Read(Delivery::Warning(warning)) => summary.warnings.push(warning),
                SourceEvent::Read(Delivery::Failure(error)) => {
                    _ = summary.failure.get_or_insert(error)
                }
                SourceEvent::Read(Delivery::End) => {
                    partition.ended = true;
                    // Close copies, because a file that grows later resumes from the checkpoint with its passes still
                    // open.
                    let mut all = progress.passes.clone();
                    let unclear = all.values_mut().filter_map(Passes::close);
                    summary.warnings.extend(unclear.map(unclear_pass));
                }
                SourceEvent::Read(Delivery::Moved(position)) => {
                    (progress.position, self.unsaved) = (position, true)
                }
                // The tail suspends checkpoints, so it is ignored when other partitions still need them.
                SourceEvent::Read(Delivery::Tail) => is_tail = self.context.partitions == 1,
                SourceEvent::Read(Delivery::Request(request)) => {
                    (partition.quiet, summary.request) = (true, Some(request));
                    barrier.gives_result =
                        request == Request::Result && !self.context.writer_has_result();
                }
                SourceEvent::Queries(roster) => {
                    let before = self.roster.replace(roster.clone());
                    barrier.starts =
                        before.as_ref().map_or(Vec::new(), |before| roster.starts_after(before));
                    is_renewed = before.is_some() && !roster.is_logged && !roster.has_any_behind();
                    (summary.starts, summary.roster) =
                        (barrier.starts.clone(), Some(roster.clone()));
                    (barrier.roster, self.stored, self.unsaved) = (Some(roster), None, true);
                }
                SourceEvent::Quiet => partition.quiet = true,
                SourceEvent::Idle(split) => _ = partition.splits.insert(split, true),
                SourceEvent::Listening(since) => {
                    partition.clock.follow(progress, since, at, self.context.patience)
                }
                SourceEvent::Stop(signal) => barrier.last = Some(signal),
                SourceEvent::Read(Delivery::Records(..))
                | SourceEvent::Tables(_)
                | SourceEvent::Fields(_)
                | SourceEvent::Pulse => {}
            }
        }
        let has_ended = self.partitions.iter().all(|partition| partition.ended);
        if has_ended && !self.context.is_live() && summary.failure.is_none() {
            summary.failure = self.progress.doubts.tables.conclude(&self.schema).err();
        }
        if summary.failure.is_some() || has_ended {
            barrier.last = Some(0);
        }
        if is_rebuilt {
            self.end_rebuild();
        }
        self.close(&mut barrier, &mut summary);
        self.catch_up(&mut barrier);
        let is_due = |interval| {
            is_tail
                || is_renewed
                || summary.request == Some(Request::Checkpoint)
                || barrier.last.is_some()
                || self.unsaved
                    && self.last_checkpoint.elapsed() >= interval
                    && !self.context.control.is_saving.load(Ordering::Relaxed)
        };
        // A checkpoint waits while a doubt about the input is open. Rows that a program pushes cannot be read again, so
        // their checkpoint does not wait.
        let is_unsettled = self.context.supply != Supply::Pushed
            && self.progress.doubts.is_unsettled(self.context.is_live() && !has_ended);
        if summary.failure.is_none()
            && !is_unsettled
            && !self.is_past_tail
            && !self.is_rebuilding()
            && self.context.checkpoint_every.is_some_and(is_due)
        {
            let marks = self.context.control.history.marks().clone();
            (barrier.checkpoint, summary.checkpoint) =
                (true, Some(Progress { marks, ..self.progress.clone() }));
            (self.unsaved, self.last_checkpoint) = (false, Instant::now());
        }
        self.is_past_tail |= is_tail;
        self.store(&mut barrier, &mut summary);
        if self.context.viewer != Viewer::Nobody && self.last_preview.elapsed() >= PREVIEW_INTERVAL
        {
            (barrier.preview, self.last_preview) = (true, Instant::now());
        }
        self.with_stops(findings, barrier, summary)
    }

    fn is_rebuilding(&self) -> bool {
        self.roster.as_ref().is_some_and(|roster| roster.is_rebuilding())
    }

    /// In a job with many queries, adds the queries that end in this round to the barrier and the summary.
    fn with_stops(
        &mut self,
        findings: Vec<Findings>,
        mut barrier: Barrier,
        mut summary: RoundSummary,
    ) -> (Barrier, RoundSummary) {
        if let Some((stops, queries)) = &mut self.stops
            && let Err(error) = stops.enter(queries, findings, &mut barrier, &mut summary)
        {
            (barrier.last, summary.failure) = (Some(0), Some(error));
        }
        (barrier, summary)
    }

    /// Asks for the whole result if the table of `--store` is due for an update. The longer the result took to build
    /// last time, the longer the interval.
    fn store(&mut self, barrier: &mut Barrier, summary: &mut RoundSummary) {
        let Context { stores, clock, output, control, .. } = &*self.context;
        let cost = control.storing_milliseconds.load(Ordering::Relaxed);
        let interval = Duration::from_millis((10 * cost).clamp(200, 700).max(cost));
        let state =
            (barrier.closed, summary.rows.iter().map(|(flushed, read)| flushed + read).sum());
        let is_stale = |(at, then): &(Instant, _)| at.elapsed() >= interval && *then != state;
        let is_due = *stores == Storing::Regularly && self.stored.as_ref().is_none_or(is_stale);
        if is_due && barrier.last.is_none() && self.sentinel().is_none() && !self.is_rebuilding() {
            let last_report = clock.last_report(barrier.closed);
            summary.stores =
                Some(if output.tracks_changes() { last_report } else { barrier.closed });
            barrier.gives_result |= clock.tumbles.is_none() && !self.context.writer_has_result();
            self.stored = Some((Instant::now(), state));
        }
    }

    /// Makes the barrier and the summary of the job's final round. `interrupted` means that a signal stopped the job.
    pub fn finish(mut self, interrupted: bool) -> (Barrier, RoundSummary) {
        if self.is_old_side
            && let Some(side) = &self.context.other_side
        {
            *side.lock().unwrap_or_else(PoisonError::into_inner) = Some(self.progress.clone());
        }
        let (clock, partitions) = (&self.context.clock, &self.progress.partitions);
        let last = if clock.timed {
            let newest = partitions.iter().flat_map(|partition| partition.newest.values());
            // Rows that are ahead of the machine's clock count once the input has ended, but not after a signal.
            let ahead = partitions.iter().flat_map(|partition| partition.ahead.values().copied());
            let newest = newest.map(|newest| newest.time).max();
            let latest = if interrupted { newest } else { newest.max(ahead.max()) };
            clock.until.or(latest).unwrap_or(EARLIEST)
        } else {
            self.most_rows().min(clock.until.unwrap_or(Tick::MAX))
        };
        // A signal adds no report to a change feed.
        let reports = !interrupted || self.context.output.is_final();
        let closed = if reports { last.max(self.progress.closed) } else { self.progress.closed };
        let gives_result = self.context.supply == Supply::Pushed && !interrupted;
        let last_report = if reports { closed } else { clock.last_report(closed) };
        let stores = (self.context.stores != Storing::Never).then_some(last_report);
        let barrier = Barrier {
            gives_result: (gives_result || stores.is_some() && clock.tumbles.is_none())
                && !self.context.writer_has_result(),
            closed,
            flush: reports.then_some(closed),
            preview: self.context.viewer != Viewer::Nobody,
            finish: true,
            ..Barrier::default()
        };
        let end = Some(if interrupted { End::Interrupted } else { End::Completed });
        let watermark = (clock.timed && closed > EARLIEST).then_some(closed);
        let summary = RoundSummary {
            rows: self.rows(),
            closed: (closed, reports),
            stores,
            watermark,
            end,
            request: gives_result.then_some(Request::Result),
            ..RoundSummary::default()
        };
        self.with_stops(Vec::new(), barrier, summary)
    }

    /// If a value looks like a sentinel, such as -9999 for "no reading": the tick of the first report that would show
    /// the value, and the error.
    fn sentinel(&self) -> Option<(Tick, Error)> {
        if self.is_old_side {
            return None;
        }
        self.progress.doubts.sentinel(&self.schema, self.context.is_live())
    }

    fn lateness(&self, index: usize) -> Option<Tick> {
        self.progress.partitions[index].lateness.or(self.context.clock.lateness)
    }

    fn rows(&self) -> Vec<(u64, u64)> {
        let partitions = self.progress.partitions.iter();
        partitions.map(|partition| (partition.flushed, partition.rows)).collect()
    }

    fn most_rows(&self) -> Tick {
        self.progress.partitions.iter().map(|partition| partition.rows).max().unwrap_or(0).into()
    }
}
