//! Places the blocks that are read again, for new queries or for a rebuild.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Sequencer;
use crate::checkpoint::state::{PartitionProgress, Progress};
use crate::doubts::verdict::Verdict;
use crate::model::{EARLIEST, Tick, format_time};
use crate::runtime::history::{mark_of, whole_from};
use crate::runtime::messages::{Barrier, BlockSummary, Placement, Rewind, RoundSummary};
use crate::source::block::Replay;

impl Sequencer {
    /// Ends a rebuild: closes the ticks that the old job had closed, and marks the input as quiet so that a report
    /// covers all rows so far.
    pub(super) fn end_rebuild(&mut self) {
        let closed_before = self.progress.closed_before.take();
        self.progress.closed = self.progress.closed.max(closed_before.unwrap_or(EARLIEST));
        self.partitions[0].quiet = true;
    }

    /// Begins a replay for new queries.
    pub(super) fn rewind(
        &mut self,
        rewind: Rewind,
        barrier: &mut Barrier,
        summary: &mut RoundSummary,
    ) {
        let (clock, present) = (&self.context.clock, &self.progress.partitions[0]);
        let is_scattered = matches!(rewind, Rewind::LatestRows);
        let mark = if let Rewind::Mark(mark) = rewind { *mark } else { mark_of(present) };
        let whole = whole_from(&mark, clock);
        if !is_scattered && whole > self.progress.closed {
            let from = if clock.timed { format_time(whole) } else { format!("row {whole}") };
            summary.warnings.push(format!(
                "the history does not hold the whole window, so the results of the new queries are complete only from {from}"
            ));
        }
        (barrier.gives_latest_rows, summary.gives_latest_rows) = (is_scattered, is_scattered);
        let progress = Progress {
            partitions: vec![PartitionProgress { lateness: present.lateness, ..mark }],
            closed: EARLIEST,
            key_spellings: self.progress.key_spellings.clone(),
            ..Progress::default()
        };
        let replay =
            Sequencer::new(self.schema.clone(), self.context.clone(), None, Some(progress));
        self.replay = Some((Box::new(replay), is_scattered));
    }

    /// Places a replayed block. Its warnings and suspects are discarded, because the first pass has reported them.
    pub(super) fn place_again(
        &mut self,
        worker: usize,
        now: Tick,
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        let (rows, mut own) = (block.evidence.rows, RoundSummary::default());
        let counted = if block.replay == Replay::Scattered { 0 } else { rows };
        summary.failure = summary.failure.take().or(block.evidence.failure.clone());
        let placement = self.weigh(0, worker, now, block, &mut own);
        // The checks here have not seen the rows before the mark, so they may fail where the first pass did not. Count
        // all of the block's rows regardless.
        self.progress.partitions[0].rows = placement.rows_before + counted;
        summary.origins.append(&mut own.origins);
        Placement { rows, ..placement }
    }

    /// Sets `barrier.catches_up`: queries that are being replayed, or that start now, take in rows up to the last
    /// report.
    pub(super) fn catch_up(&mut self, barrier: &mut Barrier) {
        let is_replaying = self.roster.as_ref().is_some_and(|roster| !roster.replaying.is_empty());
        if is_replaying || !barrier.starts.is_empty() {
            let (clock, closed) = (&self.context.clock, barrier.closed);
            let flushed =
                self.progress.partitions.iter().map(|partition| Tick::from(partition.flushed));
            let report = clock.last_report(closed);
            let latest = if clock.timed { report } else { flushed.fold(report, Tick::max) };
            // The `--latest-by` table holds only the present rows. The rows that they replaced after the last report
            // are gone, so such a replay catches up to the closed tick instead.
            let is_scattered = self.replay.as_ref().is_some_and(|&(_, is_scattered)| is_scattered);
            barrier.catches_up = Some(if is_scattered { closed } else { latest });
        }
        if !is_replaying {
            self.replay = None;
        }
    }

    /// Places a block of rows from the `--latest-by` table. Each row keeps its own number, and joins at its own time.
    pub(super) fn scatter(
        &mut self,
        worker: usize,
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        summary.origins.extend(block.opens);
        summary.failure = summary.failure.take().or(block.evidence.failure);
        if let Some(newest) = block.evidence.newest {
            self.advance(0, block.split, newest);
        }
        let Progress { key_spellings, partitions, .. } = &mut self.progress;
        Arc::make_mut(key_spellings).absorb(block.key_numbers);
        Placement {
            worker,
            partition: 0,
            is_replayed: true,
            rows_before: partitions[0].rows,
            newest_before: None,
            ahead_before: None,
            floor: EARLIEST,
            rows: block.evidence.rows,
            verdict: Verdict::default(),
            refusals: BTreeMap::new(),
            key_spellings: key_spellings.is_mixed().then(|| key_spellings.clone()),
            lateness: None,
        }
    }
}
