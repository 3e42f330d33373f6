//! Numbers each block's rows within their partition, and checks the block against the rows before it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::Sequencer;
use crate::checkpoint::state::Progress;
use crate::doubts::times::{SplitProgress, is_current};
use crate::doubts::verdict::{Notes, Past};
use crate::model::{Newest, Tick, format_time, watermark};
use crate::runtime::context::Context;
use crate::runtime::messages::{BlockSummary, Placement, RoundSummary};
use crate::source::block::Replay;

impl Sequencer {
    pub(super) fn place(
        &mut self,
        index: usize,
        worker: usize,
        now: Tick,
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        let Context { control, clock, .. } = &*self.context;
        if control.history.has_blocks() && block.replay != Replay::Scattered {
            control.history.mark(&self.progress.partitions[0], clock, self.progress.closed);
        }
        self.weigh(index, worker, now, block, summary)
    }

    /// Runs the input checks on a block, given the rows before it, and adds the block to its partition's progress.
    pub(super) fn weigh(
        &mut self,
        index: usize,
        worker: usize,
        now: Tick,
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        if block.replay == Replay::Scattered {
            return self.scatter(worker, block, summary);
        }
        let (lateness, received, mut evidence) =
            (self.lateness(index), block.received, block.evidence);
        if let Some(first) = evidence.first_current {
            self.become_current(index, first.min(received), received, &mut summary.warnings);
        }
        let floor = self.progress.closed + 1;
        let Progress { partitions, units, doubts, key_spellings, .. } = &mut self.progress;
        let progress = &mut partitions[index];
        let newest_before = progress.newest.get(&block.split).cloned();
        let times = progress.newest.values().map(|newest| newest.time);
        let newest_of_all = times.chain(progress.ahead.values().copied()).max();
        let newest = [newest_of_all, newest_before.as_ref().map(|newest| newest.time)];
        let holds_early_rows = block.is_live && progress.has_been_current;
        let past = Past {
            partition: index,
            rows: progress.rows,
            standing: SplitProgress {
                newest,
                lateness,
                floor,
                now: Some(received),
                holds_early_rows,
            },
            units,
            passes: progress.passes.entry(block.split).or_default(),
            shared: None,
        };
        let notes = Notes { warnings: &mut summary.warnings, suspects: &mut summary.suspects };
        let verdict = doubts.weigh(&mut evidence, past, self.context.rules(&self.schema), notes);
        if !block.key_numbers.is_empty() {
            Arc::make_mut(key_spellings).absorb(block.key_numbers);
        }
        let (rows_before, rows, ahead) = (progress.rows, evidence.rows, verdict.ahead);
        let placement = Placement {
            worker,
            partition: index,
            is_replayed: block.replay != Replay::No,
            rows_before,
            newest_before,
            ahead_before: progress.ahead.get(&block.split).copied(),
            floor,
            rows,
            verdict,
            refusals: BTreeMap::new(),
            key_spellings: key_spellings.is_mixed().then(|| key_spellings.clone()),
            lateness,
        };
        progress.rows += rows;
        progress.position = block.position;
        if let Some(ahead) = ahead.max(progress.ahead.get(&block.split).copied()) {
            progress.ahead.insert(block.split, ahead);
        }
        if evidence.newest.is_some() || ahead.is_some() {
            let patience = if block.has_arrived { 0 } else { self.context.patience };
            self.partitions[index].clock.hear(block.split, now, patience);
        }
        if let Some(newest) = evidence.newest {
            let came = (block.is_live && is_current(newest.time, received)).then_some(received);
            self.advance(index, block.split, Newest { came, ..newest });
        }
        // Old rows from a backlog say nothing about the present, so they do not release rows that are ahead of the
        // clock.
        if evidence.first_current.is_some() || ahead.is_some() {
            let progress = &self.progress.partitions[index];
            self.partitions[index].clock.release(progress, block.split, received);
        }
        self.waiting_since.get_or_insert_with(Instant::now);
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

    /// Handles a partition's first *current* row: one whose `time` is close to the machine's clock. If earlier rows
    /// from the future have moved the watermark past the clock, the watermark goes back, and their times wait for the
    /// clock.
    fn become_current(&mut self, index: usize, time: Tick, now: Tick, warnings: &mut Vec<String>) {
        let floor = watermark(Some(time), self.lateness(index));
        let progress = &mut self.progress.partitions[index];
        if std::mem::replace(&mut progress.has_been_current, true) {
            return;
        }
        let future = Vec::from_iter(progress.newest.extract_if(.., |_, newest| newest.time > now));
        progress.ahead.extend(future.iter().map(|(split, newest)| (*split, newest.time)));
        if let Some((_, newest)) = future.iter().max_by_key(|(_, newest)| newest.time) {
            let (place, time) = (&newest.place, format_time(newest.time));
            warnings.push(format!(
                "{place}: its time, {time}, is ahead of this machine's clock, and a current row has followed, so the watermark goes back to the clock"
            ));
            self.has_gone_back = self.progress.closed >= floor;
            self.progress.closed = self.progress.closed.min(floor - 1);
            self.partitions[index].lead.clear();
        }
    }

    pub(super) fn advance(&mut self, index: usize, split: u32, newest: Newest) {
        let progress = &mut self.progress.partitions[index];
        let known = progress.newest.get(&split).map(|known| known.time);
        if known < Some(newest.time) {
            progress.ahead.retain(|&own, ahead| own != split || *ahead > newest.time);
            progress.newest.insert(split, Newest { before: newest.before.max(known), ..newest });
        }
    }
}
