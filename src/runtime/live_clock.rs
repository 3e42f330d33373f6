//! How the machine's clock moves the watermark of one live input.
//!
//! While the input is silent, the watermark follows the clock, so that rows still expire. A row whose time is ahead of
//! the clock moves the watermark only as the clock catches up with that time. In both cases the watermark trails the
//! clock by the delay of the input's newest row, so that rows with the usual delay are not late.
//!
//! For example, a row timed 12:00:00 arrives at 12:00:05, and the patience is one second. If nothing follows, then at
//! 12:00:30 the split counts as having reached 12:00:24.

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
    /// Records that `split` had rows at `now`. It counts as silent once `patience` nanoseconds pass without more.
    pub fn hear(&mut self, split: u32, now: Tick, patience: Tick) {
        self.heard.insert(split, (now, patience));
        self.reached.remove(&split);
    }

    /// The time that a split has reached, by its rows or by the clock.
    pub fn newest(&self, progress: &PartitionProgress, split: u32) -> Option<Tick> {
        progress.newest.get(&split).map(|newest| newest.time).max(self.reached.get(&split).copied())
    }

    /// If `split` has rows that are ahead of the clock, advances it towards their time, as far as `now` allows.
    pub fn release(&mut self, progress: &PartitionProgress, split: u32, now: Tick) {
        if let Some(&ahead) = progress.ahead.get(&split) {
            let margin = delay(progress, split).map_or(0, |delay| delay + SECOND);
            self.reach(split, ahead.min(now - margin));
        }
    }

    /// Advances each silent split with the clock. The input has nothing to deliver, and has been polled without a break
    /// from `since` on. Silence before `since` does not count.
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
            if let Some(delay) = delay
                && now - heard.max(since) >= patience
            {
                self.reach(split, now - delay - patience);
            }
        }
    }

    fn reach(&mut self, split: u32, time: Tick) {
        let reached = self.reached.entry(split).or_insert(time);
        *reached = time.max(*reached);
    }
}

/// The time between the timestamp of the split's newest row and its arrival. `None` unless that row came from a live
/// input and was close to the machine's clock.
fn delay(progress: &PartitionProgress, split: u32) -> Option<Tick> {
    let newest = progress.newest.get(&split)?;
    Some((newest.came? - newest.time).max(0))
}
