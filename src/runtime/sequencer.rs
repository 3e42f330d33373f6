//! The account of what has been read, from which each round's barrier follows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::context::{Context, Storing};
use super::messages::{
    Barrier, BlockSummary, End, Placement, RoundSummary, SourceEvent, SourceMessage,
};
use crate::checkpoint::state::{PartitionProgress, Progress};
use crate::doubts::times::{Standing, unclear_pass};
use crate::doubts::verdict::{Memory, Past};
use crate::model::{EARLIEST, MINUTE, Newest, Passes, Tick, covering, watermark};
use crate::query::schema::Schema;
use crate::source::delivery::{Delivery, Request};

const PREVIEW_INTERVAL: Duration = Duration::from_millis(200);

/// How many blocks a partition may be ahead of the slowest, which bounds the rows left waiting.
const MAX_BLOCKS_AHEAD: usize = 64;

pub struct Sequencer {
    schema: Arc<Schema>,
    context: Arc<Context>,
    progress: Progress,
    partitions: Vec<Partition>,
    last_checkpoint: Instant,
    last_preview: Instant,
    /// When the result was last stored, and how far the job had come then.
    stored: Option<(Instant, (Tick, u64))>,
    unsaved: bool,
    /// Whether a record that may yet grow is being read, which no checkpoint is to hold.
    is_past_tail: bool,
    has_roster: bool,
}

/// What holds of a partition in this run only.
#[derive(Clone)]
struct Partition {
    ended: bool,
    quiet: bool,
    /// Each split, and whether it is idle.
    splits: BTreeMap<u32, bool>,
    /// For each split of a live input: when it last had rows, and how long it may then be silent.
    heard: BTreeMap<u32, (Tick, Tick)>,
    /// For each split that is silent: how far the clock has taken it past its newest time.
    drift: BTreeMap<u32, Tick>,
    /// Its reach after each block that the slowest partition has yet to match.
    lead: VecDeque<Tick>,
}

impl Sequencer {
    pub fn new(schema: Arc<Schema>, context: Arc<Context>, resumed: Option<Progress>) -> Sequencer {
        let mut progress = resumed.unwrap_or(Progress {
            partitions: Vec::new(),
            closed: EARLIEST,
            units: Vec::new(),
            doubts: Memory::default(),
            tumbles_in_zone: true,
            queries: None,
        });
        let count = progress.partitions.len().max(context.partitions);
        progress.partitions.resize(count, PartitionProgress::default());
        let partition = |index| Partition {
            ended: index >= context.partitions,
            quiet: false,
            splits: [(0, false)].into(),
            lead: VecDeque::new(),
            heard: BTreeMap::new(),
            drift: BTreeMap::new(),
        };
        let now = Instant::now();
        Sequencer {
            partitions: (0..count).map(partition).collect(),
            schema,
            context,
            progress,
            last_checkpoint: now,
            last_preview: now,
            stored: None,
            unsaved: true,
            is_past_tail: false,
            has_roster: false,
        }
    }

    /// Takes in the messages of one round.
    pub fn enter(&mut self, mut messages: Vec<SourceMessage>) -> (Barrier, RoundSummary) {
        let (mut barrier, mut summary) = (Barrier::default(), RoundSummary::default());
        let (mut is_tail, mut is_renewed) = (false, false);
        messages.sort_by_key(|message| message.partition);
        for SourceMessage { partition: index, worker, at, event } in messages {
            let partition = &mut self.partitions[index];
            match event {
                SourceEvent::Rows(block) => {
                    barrier.placements.push(self.place((index, worker, at), *block, &mut summary))
                }
                SourceEvent::Read(Delivery::Splits(splits)) => {
                    partition.splits = splits.into_iter().map(|split| (split, false)).collect()
                }
                SourceEvent::Read(Delivery::Disorder(lateness)) => {
                    tracing::debug!("a lateness of {} covers the inputs", covering(lateness));
                    self.progress.partitions[index].lateness = Some(lateness)
                }
                SourceEvent::Read(Delivery::Warning(warning)) => summary.warnings.push(warning),
                SourceEvent::Read(Delivery::Failure(error)) => {
                    _ = summary.failure.get_or_insert(error)
                }
                SourceEvent::Read(Delivery::End) => {
                    partition.ended = true;
                    // On copies, since a file that grows goes on from the checkpoint.
                    let mut all = self.progress.partitions[index].passes.clone();
                    summary
                        .warnings
                        .extend(all.values_mut().filter_map(Passes::close).map(unclear_pass));
                }
                SourceEvent::Read(Delivery::Moved(position)) => {
                    (self.progress.partitions[index].position, self.unsaved) = (position, true)
                }
                // With several partitions, the others' checkpoints must go on.
                SourceEvent::Read(Delivery::Tail) => is_tail = self.context.partitions == 1,
                SourceEvent::Read(Delivery::Request(request)) => {
                    (partition.quiet, summary.request) = (true, Some(request));
                    barrier.gives_result = request == Request::Result;
                }
                SourceEvent::Queries(roster) => {
                    is_renewed = std::mem::replace(&mut self.has_roster, true);
                    (barrier.roster, self.stored) = (Some(roster), None);
                }
                SourceEvent::Quiet => partition.quiet = true,
                SourceEvent::Idle(split) => _ = partition.splits.insert(split, true),
                SourceEvent::Listening(since) => self.follow_clock(index, since, at),
                SourceEvent::Stop(signal) => barrier.last = Some(signal),
                SourceEvent::Read(Delivery::Records(..))
                | SourceEvent::Tables(_)
                | SourceEvent::Fields(_)
                | SourceEvent::Pulse => {}
            }
        }
        if summary.failure.is_some() || self.partitions.iter().all(|partition| partition.ended) {
            barrier.last = Some(0);
        }
        self.close(&mut barrier, &mut summary);
        let is_due = |interval| {
            is_tail
                || is_renewed
                || summary.request == Some(Request::Checkpoint)
                || barrier.last.is_some()
                || self.unsaved && self.last_checkpoint.elapsed() >= interval
        };
        if summary.failure.is_none()
            && !self.is_past_tail
            && self.context.checkpoint_every.is_some_and(is_due)
        {
            (barrier.checkpoint, summary.checkpoint) = (true, Some(self.progress.clone()));
            (self.unsaved, self.last_checkpoint) = (false, Instant::now());
        }
        self.is_past_tail |= is_tail;
        self.store(&mut barrier, &mut summary);
        if self.context.previews && self.last_preview.elapsed() >= PREVIEW_INTERVAL {
            (barrier.preview, self.last_preview) = (true, Instant::now());
        }
        (barrier, summary)
    }

    /// Asks for the whole result if a table is due to get it. A result that takes long is asked for less often.
    fn store(&mut self, barrier: &mut Barrier, summary: &mut RoundSummary) {
        let Context { stores, clock, tracks_changes, control, .. } = &*self.context;
        let cost = control.storing_milliseconds.load(Ordering::Relaxed);
        let interval = Duration::from_millis((10 * cost).clamp(200, 700).max(cost));
        let state =
            (barrier.closed, summary.rows.iter().map(|(flushed, read)| flushed + read).sum());
        let is_due = self
            .stored
            .as_ref()
            .is_none_or(|(at, then)| at.elapsed() >= interval && *then != state);
        if *stores == Storing::Regularly
            && is_due
            && barrier.last.is_none()
            && self.progress.doubts.sentinel(&self.schema).is_none()
        {
            let last_report = clock.report_at(barrier.closed + 1) - clock.period;
            summary.stores = Some(if *tracks_changes { last_report } else { barrier.closed });
            barrier.gives_result |= clock.tumbles.is_none();
            self.stored = Some((Instant::now(), state));
        }
    }

    /// The round of the last report.
    pub fn finish(self, interrupted: bool) -> (Barrier, RoundSummary) {
        let (clock, partitions) = (&self.context.clock, &self.progress.partitions);
        let last = if clock.timed {
            let newest = partitions.iter().flat_map(|partition| partition.newest.values());
            clock.until.or(newest.map(|newest| newest.time).max()).unwrap_or(EARLIEST)
        } else {
            self.most_rows().min(clock.until.unwrap_or(Tick::MAX))
        };
        // A signal adds no report to a change feed.
        let reports = !interrupted || self.context.emits_final;
        let closed = if reports { last.max(self.progress.closed) } else { self.progress.closed };
        let gives_result = self.context.is_asked && !interrupted;
        let last_report = if reports { closed } else { clock.report_at(closed + 1) - clock.period };
        let stores = (self.context.stores != Storing::Never).then_some(last_report);
        let barrier = Barrier {
            gives_result: gives_result || stores.is_some() && clock.tumbles.is_none(),
            closed,
            flush: reports.then_some(closed),
            preview: self.context.previews,
            finish: true,
            ..Barrier::default()
        };
        let end = Some(if interrupted { End::Interrupted } else { End::Completed });
        let watermark = (clock.timed && closed > EARLIEST).then_some(closed);
        (
            barrier,
            RoundSummary {
                rows: self.rows(),
                closed: (closed, reports),
                stores,
                watermark,
                end,
                request: gives_result.then_some(Request::Result),
                ..RoundSummary::default()
            },
        )
    }

    fn place(
        &mut self,
        (index, worker, now): (usize, usize, Tick),
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        let (lateness, floor, mut evidence) =
            (self.lateness(index), self.progress.closed + 1, block.evidence);
        let Progress { partitions, units, doubts, .. } = &mut self.progress;
        let progress = &mut partitions[index];
        let newest_before = progress.newest.get(&block.split).cloned();
        let newest = [
            progress.newest.values().map(|newest| newest.time).max(),
            newest_before.as_ref().map(|newest| newest.time),
        ];
        let past = Past {
            partition: index,
            rows: progress.rows,
            standing: Standing { newest, lateness, floor, now: Some(now) },
            units,
            passes: progress.passes.entry(block.split).or_default(),
        };
        let verdict = doubts.weigh(
            &mut evidence,
            past,
            self.context.rules(&self.schema),
            &mut summary.warnings,
        );
        let (rows_before, rows) = (progress.rows, evidence.rows);
        let placement = Placement {
            worker,
            partition: index,
            rows_before,
            newest_before,
            floor,
            rows,
            verdict,
            lateness,
        };
        progress.rows += rows;
        progress.position = block.position;
        if let Some(newest) = evidence.newest {
            let came = Some(now).filter(|now| block.is_live && (now - newest.time).abs() <= MINUTE);
            self.advance(index, block.split, Newest { came, ..newest });
            let patience = if block.has_arrived { 0 } else { self.context.patience };
            self.partitions[index].heard.insert(block.split, (now, patience));
            self.partitions[index].drift.remove(&block.split);
        }
        summary.origins.extend(block.opens);
        summary.warnings.extend(block.warning);
        summary.failure = summary.failure.take().or(evidence.failure);
        self.partitions[index].splits.insert(block.split, false);
        self.partitions[index].quiet = false;
        let reach = self.reaches(index).map(|(reach, _)| reach).min();
        self.partitions[index].lead.extend(reach);
        self.unsaved = true;
        placement
    }

    fn advance(&mut self, index: usize, split: u32, newest: Newest) {
        let splits = &mut self.progress.partitions[index].newest;
        let known = splits.get(&split).map(|known| known.time);
        if known < Some(newest.time) {
            splits.insert(split, Newest { before: newest.before.max(known), ..newest });
        }
    }

    /// Lets each split whose rows were current, and that has since been silent, go on with the clock.
    /// It stays as far behind as its newest row was, and as it may be silent.
    fn follow_clock(&mut self, index: usize, listening_since: Tick, now: Tick) {
        let partition = &mut self.partitions[index];
        for (&split, newest) in &self.progress.partitions[index].newest {
            let (heard, patience) =
                partition.heard.get(&split).copied().unwrap_or((EARLIEST, self.context.patience));
            if let Some(came) = newest.came.filter(|_| now - heard.max(listening_since) >= patience)
            {
                partition.drift.insert(split, (now - came - patience).max(0));
            }
        }
    }

    fn lateness(&self, index: usize) -> Option<Tick> {
        self.progress.partitions[index].lateness.or(self.context.clock.lateness)
    }

    /// The last tick of which each split of a partition has all rows, and whether it is idle.
    fn reaches(&self, index: usize) -> impl Iterator<Item = (Tick, bool)> {
        let (progress, drift) = (&self.progress.partitions[index], &self.partitions[index].drift);
        let newest =
            |split| Some(progress.newest.get(split)?.time + drift.get(split).unwrap_or(&0));
        let (timed, lateness) = (self.context.clock.timed, self.lateness(index));
        let reach = move |split| {
            if timed { watermark(newest(split), lateness) - 1 } else { progress.rows.into() }
        };
        self.partitions[index].splits.iter().map(move |(split, &idle)| (reach(split), idle))
    }

    /// Decides which reports are due.
    fn close(&mut self, barrier: &mut Barrier, summary: &mut RoundSummary) {
        let clock = &self.context.clock;
        let open = || (0..self.partitions.len()).filter(|&index| !self.partitions[index].ended);
        let reaches = || open().flat_map(|index| self.reaches(index));
        let slowest = reaches().filter(|&(_, idle)| !idle).map(|(reach, _)| reach).min();
        if let Some(reach) = slowest.or_else(|| reaches().map(|(reach, _)| reach).max()) {
            self.progress.closed =
                self.progress.closed.max(reach.min(clock.until.unwrap_or(Tick::MAX)));
            for (index, partition) in self.partitions.iter_mut().enumerate() {
                while partition.lead.pop_front_if(|ahead| *ahead <= reach).is_some() {}
                if partition.lead.len() > MAX_BLOCKS_AHEAD {
                    barrier.held.push(index);
                }
            }
        }
        let sentinel = self.progress.doubts.sentinel(&self.schema);
        let shows_sentinel = sentinel.as_ref().is_some_and(|&(due, _)| due <= self.progress.closed);
        self.progress.closed =
            self.progress.closed.min(sentinel.as_ref().map_or(Tick::MAX, |(due, _)| due - 1));
        barrier.closed = self.progress.closed;
        summary.watermark =
            (clock.timed && barrier.closed > EARLIEST).then_some(barrier.closed + 1);
        (summary.rows, summary.closed) = (self.rows(), (barrier.closed, false));

        let all_quiet = self.partitions.iter().all(|partition| partition.ended || partition.quiet)
            && barrier.last.is_none();
        let has_unflushed = summary.rows.iter().any(|(flushed, rows)| flushed < rows);
        if all_quiet && !clock.timed && clock.until.is_none() && has_unflushed {
            barrier.flush = Some(self.most_rows());
            for partition in &mut self.progress.partitions {
                partition.flushed = partition.rows;
            }
            self.unsaved = true;
        }
        let is_final = self.context.emits_final;
        summary.shows_all = barrier.gives_result
            || barrier.flush.is_some() && !is_final
            || barrier.last.is_some_and(|signal| signal == 0 || is_final);
        if let Some((_, error)) = sentinel.filter(|_| shows_sentinel || summary.shows_all) {
            // A report that was due comes before a later bad row.
            summary.failure = summary.failure.take().filter(|_| !shows_sentinel).or(Some(error));
            (barrier.last, barrier.flush, barrier.gives_result) = (Some(0), None, false);
        }
    }

    fn rows(&self) -> Vec<(u64, u64)> {
        let partitions = self.progress.partitions.iter();
        partitions.map(|partition| (partition.flushed, partition.rows)).collect()
    }

    fn most_rows(&self) -> Tick {
        self.progress.partitions.iter().map(|partition| partition.rows).max().unwrap_or(0).into()
    }
}
