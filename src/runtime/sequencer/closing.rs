//! Moves the watermark, and decides which reports are due in a round.

use std::time::{Duration, Instant};

use super::Sequencer;
use crate::model::{EARLIEST, Tick, wall_clock, watermark};
use crate::runtime::context::Supply;
use crate::runtime::messages::{Barrier, RoundSummary};
use crate::source::delivery::Request;

/// The longest that a row of a live input waits for a report, in a job whose ticks are row numbers.
const LONGEST_WAIT: Duration = Duration::from_millis(800);

/// How many blocks a partition may be ahead of the slowest, which bounds the rows left waiting.
const MAX_BLOCKS_AHEAD: usize = 64;

impl Sequencer {
    /// The last tick that may be closed, given that all rows up to the tick `reach` have arrived.
    ///
    /// On a live input, this stops before a tumbling window that lies in the future. Operators hold one tumbling window
    /// at a time, and the watermark may still go back to the present.
    fn closable(&self, reach: Tick) -> Tick {
        let clock = &self.context.clock;
        // A window that the old job has not written must wait for the end of a rebuild.
        let written = self.progress.closed_before.filter(|_| clock.tumbles.is_some());
        let reach = reach.min(clock.until.unwrap_or(Tick::MAX)).min(written.unwrap_or(Tick::MAX));
        if clock.tumbles.is_some() && self.context.is_live() && reach > wall_clock() {
            return clock.tumbling_window(reach + 1).map_or(reach, |window| window.start - 1);
        }
        reach
    }

    /// For each split of partition `index`: its *reach*, which is the last tick up to which all its rows have arrived,
    /// and whether the split is idle.
    pub(super) fn reaches(&self, index: usize) -> impl Iterator<Item = (Tick, bool)> {
        let progress = &self.progress.partitions[index];
        let newest = move |split: &u32| self.partitions[index].clock.newest(progress, *split);
        let (timed, lateness) = (self.context.clock.timed, self.lateness(index));
        let reach = move |split| {
            if timed { watermark(newest(split), lateness) - 1 } else { progress.rows.into() }
        };
        self.partitions[index].splits.iter().map(move |(split, &idle)| (reach(split), idle))
    }

    /// Decides which reports are due.
    pub(super) fn close(&mut self, barrier: &mut Barrier, summary: &mut RoundSummary) {
        // Hold the watermark for this round if it has just gone back, or if queries start, which they must do between
        // two reports.
        let stays = std::mem::take(&mut self.has_gone_back) || !barrier.starts.is_empty();
        let closed_before = self.progress.closed;
        let clock = &self.context.clock;
        let open = || (0..self.partitions.len()).filter(|&index| !self.partitions[index].ended);
        let reaches = || open().flat_map(|index| self.reaches(index));
        let slowest = reaches().filter(|&(_, idle)| !idle).map(|(reach, _)| reach).min();
        if let Some(reach) = slowest.or_else(|| reaches().map(|(reach, _)| reach).max()) {
            if !stays {
                self.progress.closed = self.progress.closed.max(self.closable(reach));
            }
            for (index, partition) in self.partitions.iter_mut().enumerate() {
                while partition.lead.pop_front_if(|ahead| *ahead <= reach).is_some() {}
                if partition.lead.len() > MAX_BLOCKS_AHEAD {
                    barrier.held.push(index);
                }
            }
        }
        let sentinel = self.sentinel();
        let shows_sentinel = sentinel.as_ref().is_some_and(|&(due, _)| due <= self.progress.closed);
        self.progress.closed =
            self.progress.closed.min(sentinel.as_ref().map_or(Tick::MAX, |(due, _)| due - 1));
        barrier.closed = self.progress.closed;
        summary.watermark =
            (clock.timed && barrier.closed > EARLIEST).then_some(barrier.closed + 1);
        (summary.rows, summary.closed) = (self.rows(), (barrier.closed, false));

        if clock.report_at(closed_before + 1) <= barrier.closed {
            self.waiting_since = Some(Instant::now());
        }
        let is_overdue = self.context.is_live()
            && self.context.supply != Supply::Pushed
            && self.waiting_since.is_some_and(|since| since.elapsed() >= LONGEST_WAIT);
        let all_quiet = self.partitions.iter().all(|partition| partition.ended || partition.quiet);
        let is_due =
            (all_quiet || is_overdue) && barrier.last.is_none() && barrier.starts.is_empty();
        if is_due {
            self.waiting_since = None;
        }
        let has_unflushed = summary.rows.iter().any(|(flushed, rows)| flushed < rows);
        if is_due && !clock.timed && clock.until.is_none() && has_unflushed {
            barrier.flush = Some(self.most_rows());
            for partition in &mut self.progress.partitions {
                partition.flushed = partition.rows;
            }
            self.unsaved = true;
        }
        let is_final = self.context.output.is_final();
        summary.shows_all = summary.request == Some(Request::Result)
            || barrier.flush.is_some() && !is_final
            || barrier.last.is_some_and(|signal| signal == 0 || is_final);
        if let Some((_, error)) = sentinel
            && (shows_sentinel || summary.shows_all)
        {
            // If a report that shows the sentinel was due, the sentinel's error wins over that of a later bad row.
            if shows_sentinel || summary.failure.is_none() {
                summary.failure = Some(error);
            }
            (barrier.last, barrier.flush, barrier.gives_result) = (Some(0), None, false);
        }
    }
}
