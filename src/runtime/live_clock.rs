//! How the machine's clock moves the watermark of one live input.
//!
//! While the input is silent, the watermark goes on with the clock, so that rows expire. A row that is ahead
//! of the clock waits: it moves the watermark only as the clock reaches its time. Both stay as far behind the
//! clock as the input's newest row was, so that rows which come with the usual delay are not late.

use std::collections::BTreeMap;

use crate::checkpoint::state::PartitionProgress;
use crate::model::{EARLIEST, SECOND, Tick};

#[derive(Clone, Default)]
pub struct LiveClock {
    /// For each split: when it last had rows, and how long it may then be silent.
    heard: BTreeMap<u32, (Tick, Tick)>,
    /// For each split: the time that the clock has taken it to.
    reached: BTreeMap<u32, Tick>,
}

impl LiveClock {
    /// Notes that a split has had rows `now`, and counts as silent after some `patience`.
    pub fn hear(&mut self, split: u32, now: Tick, patience: Tick) {
        self.heard.insert(split, (now, patience));
        self.reached.remove(&split);
    }

    /// The time that a split has reached, by its rows or by the clock.
    pub fn newest(&self, progress: &PartitionProgress, split: u32) -> Option<Tick> {
        progress.newest.get(&split).map(|newest| newest.time).max(self.reached.get(&split).copied())
    }

    /// Lets the waiting rows of a split count, as far as the clock has reached them `now`.
    pub fn release(&mut self, progress: &PartitionProgress, split: u32, now: Tick) {
        if let Some(&ahead) = progress.ahead.get(&split) {
            let margin = delay(progress, split).map_or(0, |delay| delay + SECOND);
            self.reach(split, ahead.min(now - margin));
        }
    }

    /// Moves on each split of an input that has been listened to `since` some time, and has nothing to give.
    pub fn follow(
        &mut self,
        progress: &PartitionProgress,
        since: Tick,
        now: Tick,
        usual_patience: Tick,
    ) {
        for &split in progress.newest.keys().chain(progress.ahead.keys()) {
            self.release(progress, split, now);
            let (heard, patience) =
                self.heard.get(&split).copied().unwrap_or((EARLIEST, usual_patience));
            let delay = delay(progress, split).or(progress.ahead.get(&split).map(|_| 0));
            if let Some(delay) = delay.filter(|_| now - heard.max(since) >= patience) {
                self.reach(split, now - delay - patience);
            }
        }
    }

    fn reach(&mut self, split: u32, time: Tick) {
        let reached = self.reached.entry(split).or_insert(time);
        *reached = time.max(*reached);
    }
}

/// How long after its time the newest row of a split came, if that row was current.
fn delay(progress: &PartitionProgress, split: u32) -> Option<Tick> {
    let newest = progress.newest.get(&split)?;
    Some((newest.came? - newest.time).max(0))
}
