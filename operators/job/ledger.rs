//! The account of what has been read, from which each round's order follows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Setup;
use super::clock::DAWN;
use super::messages::{Digest, End, Minutes, News, Order, Packet, Placement};
use crate::kernel::Tick;
use crate::runtime::checkpoint::{PartitionProgress, Progress};
use crate::source::block::Delivery;
use crate::source::tally::Newest;

const GLIMPSE_INTERVAL: Duration = Duration::from_millis(200);

/// How many blocks a partition may be ahead of the slowest, which bounds the rows left waiting.
const MAX_LEAD: usize = 64;

pub struct Ledger {
    setup: Arc<Setup>,
    progress: Progress,
    partitions: Vec<Partition>,
    last_checkpoint: Instant,
    last_glimpse: Instant,
    unsaved: bool,
}

/// What holds of a partition in this run only.
#[derive(Clone)]
struct Partition {
    ended: bool,
    quiet: bool,
    /// Each lane, and whether it is idle.
    lanes: BTreeMap<u32, bool>,
    /// Its reach after each block that the slowest partition has yet to match.
    lead: VecDeque<Tick>,
}

impl Ledger {
    pub fn new(setup: Arc<Setup>, resumed: Option<Progress>) -> Ledger {
        let mut progress = resumed.unwrap_or(Progress { partitions: Vec::new(), closed: DAWN });
        let count = progress.partitions.len().max(setup.partitions);
        progress.partitions.resize(count, PartitionProgress::default());
        let partition = |index| Partition {
            ended: index >= setup.partitions,
            quiet: false,
            lanes: [(0, false)].into(),
            lead: VecDeque::new(),
        };
        let now = Instant::now();
        Ledger {
            partitions: (0..count).map(partition).collect(),
            setup,
            progress,
            last_checkpoint: now,
            last_glimpse: now,
            unsaved: true,
        }
    }

    /// Takes in the packets of one round.
    pub fn enter(&mut self, mut packets: Vec<Packet>) -> (Order, Minutes) {
        let (mut order, mut minutes) = (Order::default(), Minutes::default());
        packets.sort_by_key(|packet| packet.partition);
        for Packet { partition: index, worker, news } in packets {
            let partition = &mut self.partitions[index];
            match news {
                News::Rows(digest) => {
                    order.placements.push(self.place(index, worker, digest, &mut minutes))
                }
                News::Read(Delivery::Lanes(lanes)) => {
                    partition.lanes = lanes.into_iter().map(|lane| (lane, false)).collect()
                }
                News::Read(Delivery::Warning(warning)) => minutes.warnings.push(warning),
                News::Read(Delivery::Failure(error)) => _ = minutes.failure.get_or_insert(error),
                News::Read(Delivery::End) => partition.ended = true,
                News::Quiet => partition.quiet = true,
                News::Idle(lane) => _ = partition.lanes.insert(lane, true),
                News::Clock(lane, time) => self.advance(
                    index,
                    lane,
                    Newest { time, place: "the arrival clock".to_owned() },
                ),
                News::Stop(signal) => order.last = Some(signal),
                News::Read(Delivery::Records(..)) | News::Pulse => {}
            }
        }
        if minutes.failure.is_some() || self.partitions.iter().all(|partition| partition.ended) {
            order.last = Some(0);
        }
        self.close(&mut order, &mut minutes);
        let is_due = |interval| {
            order.last.is_some() || self.unsaved && self.last_checkpoint.elapsed() >= interval
        };
        if minutes.failure.is_none() && self.setup.checkpoint_every.is_some_and(is_due) {
            (order.checkpoint, minutes.checkpoint) = (true, Some(self.progress.clone()));
            (self.unsaved, self.last_checkpoint) = (false, Instant::now());
        }
        if self.setup.glimpses && self.last_glimpse.elapsed() >= GLIMPSE_INTERVAL {
            (order.glimpse, self.last_glimpse) = (true, Instant::now());
        }
        (order, minutes)
    }

    /// The round of the last report.
    pub fn finish(self, interrupted: bool) -> (Order, Minutes) {
        let (clock, partitions) = (self.setup.clock, &self.progress.partitions);
        let last = if clock.timed {
            let newest = partitions
                .iter()
                .flat_map(|partition| partition.newest.values())
                .map(|newest| newest.time)
                .max();
            clock.until.or(newest).unwrap_or(DAWN)
        } else {
            self.most_rows().min(clock.until.unwrap_or(Tick::MAX))
        };
        // A signal adds no report to a change feed.
        let reports = !interrupted || self.setup.emits_final;
        let closed = if reports { last.max(self.progress.closed) } else { self.progress.closed };
        let order = Order {
            closed,
            flush: reports.then_some(closed),
            glimpse: self.setup.glimpses,
            finish: true,
            ..Order::default()
        };
        let end = Some(if interrupted { End::Interrupted } else { End::Completed });
        (
            order,
            Minutes {
                rows: self.rows(),
                watermark: (clock.timed && closed > DAWN).then_some(closed),
                end,
                ..Minutes::default()
            },
        )
    }

    fn place(
        &mut self,
        index: usize,
        worker: usize,
        digest: Digest,
        minutes: &mut Minutes,
    ) -> Placement {
        let progress = &mut self.progress.partitions[index];
        let newest_before = progress.newest.get(&digest.lane).cloned();
        let placement = Placement {
            worker,
            partition: index,
            rows_before: progress.rows,
            newest_before,
            floor: self.progress.closed + 1,
        };
        progress.rows += digest.rows;
        progress.position = digest.position;
        digest.newest.into_iter().for_each(|newest| self.advance(index, digest.lane, newest));
        minutes.origins.extend(digest.opens);
        minutes.warnings.extend(digest.warning);
        minutes.failure = minutes.failure.take().or(digest.failure);
        self.partitions[index].lanes.insert(digest.lane, false);
        self.partitions[index].quiet = false;
        let reach = self.reaches(index).map(|(reach, _)| reach).min();
        self.partitions[index].lead.extend(reach);
        self.unsaved = true;
        placement
    }

    fn advance(&mut self, index: usize, lane: u32, newest: Newest) {
        let lanes = &mut self.progress.partitions[index].newest;
        if lanes.get(&lane).is_none_or(|known| known.time < newest.time) {
            lanes.insert(lane, newest);
        }
    }

    /// How far each lane of a partition has come, and whether it is idle.
    fn reaches(&self, index: usize) -> impl Iterator<Item = (Tick, bool)> {
        let progress = &self.progress.partitions[index];
        self.partitions[index].lanes.iter().map(move |(lane, &idle)| match self.setup.clock.timed {
            true => (progress.newest.get(lane).map_or(DAWN, |newest| newest.time), idle),
            false => (progress.rows.into(), idle),
        })
    }

    /// Decides which reports are due.
    fn close(&mut self, order: &mut Order, minutes: &mut Minutes) {
        let clock = self.setup.clock;
        let reaches = || {
            (0..self.partitions.len())
                .filter(|&index| !self.partitions[index].ended)
                .flat_map(|index| self.reaches(index))
        };
        let slowest = reaches().filter(|&(_, idle)| !idle).map(|(reach, _)| reach).min();
        if let Some(reach) = slowest.or_else(|| reaches().map(|(reach, _)| reach).max()) {
            let closed = if clock.timed { clock.watermark(Some(reach)) - 1 } else { reach };
            self.progress.closed =
                self.progress.closed.max(closed.min(clock.until.unwrap_or(Tick::MAX)));
            for (index, partition) in self.partitions.iter_mut().enumerate() {
                while partition.lead.pop_front_if(|ahead| *ahead <= reach).is_some() {}
                order.held.extend((partition.lead.len() > MAX_LEAD).then_some(index));
            }
        }
        order.closed = self.progress.closed;
        minutes.watermark = (clock.timed && order.closed > DAWN).then_some(order.closed + 1);
        minutes.rows = self.rows();

        let all_quiet = self.partitions.iter().all(|partition| partition.ended || partition.quiet)
            && order.last.is_none();
        if all_quiet
            && !clock.timed
            && clock.until.is_none()
            && minutes.rows.iter().any(|(flushed, rows)| flushed < rows)
        {
            order.flush = Some(self.most_rows());
            self.progress
                .partitions
                .iter_mut()
                .for_each(|partition| partition.flushed = partition.rows);
            self.unsaved = true;
        }
    }

    fn rows(&self) -> Vec<(u64, u64)> {
        self.progress
            .partitions
            .iter()
            .map(|partition| (partition.flushed, partition.rows))
            .collect()
    }

    fn most_rows(&self) -> Tick {
        self.progress.partitions.iter().map(|partition| partition.rows).max().unwrap_or(0).into()
    }
}
