//! The account of what has been read, from which each round's barrier follows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::block_checks::{check_lead, check_values, follow_local_times, unclear_pass};
use super::context::Context;
use super::messages::{
    Barrier, BlockSummary, End, Placement, RoundSummary, SourceEvent, SourceMessage,
};
use crate::checkpoint::state::{PartitionProgress, Progress};
use crate::model::{EARLIEST, Newest, Passes, Tick};
use crate::source::delivery::{Delivery, Request};

const PREVIEW_INTERVAL: Duration = Duration::from_millis(200);

/// How many blocks a partition may be ahead of the slowest, which bounds the rows left waiting.
const MAX_BLOCKS_AHEAD: usize = 64;

pub struct Sequencer {
    context: Arc<Context>,
    progress: Progress,
    partitions: Vec<Partition>,
    last_checkpoint: Instant,
    last_preview: Instant,
    unsaved: bool,
    /// Whether a record that may yet grow is being read, which no checkpoint is to hold.
    is_past_tail: bool,
}

/// What holds of a partition in this run only.
#[derive(Clone)]
struct Partition {
    ended: bool,
    quiet: bool,
    /// Each split, and whether it is idle.
    splits: BTreeMap<u32, bool>,
    /// Its reach after each block that the slowest partition has yet to match.
    lead: VecDeque<Tick>,
}

impl Sequencer {
    pub fn new(context: Arc<Context>, resumed: Option<Progress>) -> Sequencer {
        let mut progress = resumed.unwrap_or(Progress {
            partitions: Vec::new(),
            closed: EARLIEST,
            units: Vec::new(),
        });
        let count = progress.partitions.len().max(context.partitions);
        progress.partitions.resize(count, PartitionProgress::default());
        let partition = |index| Partition {
            ended: index >= context.partitions,
            quiet: false,
            splits: [(0, false)].into(),
            lead: VecDeque::new(),
        };
        let now = Instant::now();
        Sequencer {
            partitions: (0..count).map(partition).collect(),
            context,
            progress,
            last_checkpoint: now,
            last_preview: now,
            unsaved: true,
            is_past_tail: false,
        }
    }

    /// Takes in the messages of one round.
    pub fn enter(&mut self, mut messages: Vec<SourceMessage>) -> (Barrier, RoundSummary) {
        let (mut barrier, mut summary) = (Barrier::default(), RoundSummary::default());
        let mut is_tail = false;
        messages.sort_by_key(|message| message.partition);
        for SourceMessage { partition: index, worker, event } in messages {
            let partition = &mut self.partitions[index];
            match event {
                SourceEvent::Rows(block) => {
                    barrier.placements.push(self.place(index, worker, *block, &mut summary))
                }
                SourceEvent::Read(Delivery::Splits(splits)) => {
                    partition.splits = splits.into_iter().map(|split| (split, false)).collect()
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
                SourceEvent::Quiet => partition.quiet = true,
                SourceEvent::Idle(split) => _ = partition.splits.insert(split, true),
                SourceEvent::Clock(split, time) => {
                    let place = "the arrival clock".to_owned();
                    self.advance(index, split, Newest { time, place, before: None })
                }
                SourceEvent::Stop(signal) => barrier.last = Some(signal),
                SourceEvent::Read(Delivery::Records(..)) | SourceEvent::Pulse => {}
            }
        }
        if summary.failure.is_some() || self.partitions.iter().all(|partition| partition.ended) {
            barrier.last = Some(0);
        }
        self.close(&mut barrier, &mut summary);
        let is_due = |interval| {
            is_tail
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
        if self.context.previews && self.last_preview.elapsed() >= PREVIEW_INTERVAL {
            (barrier.preview, self.last_preview) = (true, Instant::now());
        }
        (barrier, summary)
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
        let barrier = Barrier {
            gives_result,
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
                watermark,
                end,
                request: gives_result.then_some(Request::Result),
                ..RoundSummary::default()
            },
        )
    }

    fn place(
        &mut self,
        index: usize,
        worker: usize,
        mut block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        let progress = &mut self.progress.partitions[index];
        check_values(&mut block, progress.rows, &mut self.progress.units);
        let passes = progress.passes.entry(block.split);
        let second_pass = follow_local_times(&mut block, passes, &mut summary.warnings);
        let newest = progress.newest.values().map(|newest| newest.time).max();
        let leading = check_lead(&mut block, &second_pass, newest, &self.context);
        let newest_before = progress.newest.get(&block.split).cloned();
        let placement = Placement {
            worker,
            partition: index,
            rows_before: progress.rows,
            newest_before,
            floor: self.progress.closed + 1,
            rows: block.rows,
            second_pass,
            leading,
        };
        progress.rows += block.rows;
        progress.position = block.position;
        block.newest.into_iter().for_each(|newest| self.advance(index, block.split, newest));
        summary.origins.extend(block.opens);
        summary.warnings.extend(block.warning);
        summary.failure = summary.failure.take().or(block.failure);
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

    /// How far each split of a partition has come, and whether it is idle.
    fn reaches(&self, index: usize) -> impl Iterator<Item = (Tick, bool)> {
        let progress = &self.progress.partitions[index];
        let newest = |split| progress.newest.get(split).map_or(EARLIEST, |newest| newest.time);
        let timed = self.context.clock.timed;
        let reach = move |split| if timed { newest(split) } else { progress.rows.into() };
        self.partitions[index].splits.iter().map(move |(split, &idle)| (reach(split), idle))
    }

    /// Decides which reports are due.
    fn close(&mut self, barrier: &mut Barrier, summary: &mut RoundSummary) {
        let clock = &self.context.clock;
        let open = || (0..self.partitions.len()).filter(|&index| !self.partitions[index].ended);
        let reaches = || open().flat_map(|index| self.reaches(index));
        let slowest = reaches().filter(|&(_, idle)| !idle).map(|(reach, _)| reach).min();
        if let Some(reach) = slowest.or_else(|| reaches().map(|(reach, _)| reach).max()) {
            let closed = if clock.timed { clock.watermark(Some(reach)) - 1 } else { reach };
            self.progress.closed =
                self.progress.closed.max(closed.min(clock.until.unwrap_or(Tick::MAX)));
            for (index, partition) in self.partitions.iter_mut().enumerate() {
                while partition.lead.pop_front_if(|ahead| *ahead <= reach).is_some() {}
                barrier.held.extend((partition.lead.len() > MAX_BLOCKS_AHEAD).then_some(index));
            }
        }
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
    }

    fn rows(&self) -> Vec<(u64, u64)> {
        let partitions = self.progress.partitions.iter();
        partitions.map(|partition| (partition.flushed, partition.rows)).collect()
    }

    fn most_rows(&self) -> Tick {
        self.progress.partitions.iter().map(|partition| partition.rows).max().unwrap_or(0).into()
    }
}
