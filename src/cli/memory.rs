//! Keeps the promise of `--max-state`, whatever takes the memory.
//!
//! The operators count their state and fail with advice of their own. This is for all that they do not count: it
//! asks the system how much the process holds.

use std::time::Duration;

use super::log;
use crate::kernel::limits::Limits;

/// The process ends this far below the promise, since it may grow by as much between two looks.
const MARGIN: usize = 8_000_000;

/// Has a thread end the process once it is about to take more than its `limits` promise. A checkpoint stays whole.
pub fn watch(limits: Limits, workers: usize) {
    let most = limits.promised_bytes(workers) - MARGIN;
    std::thread::spawn(move || {
        while let Some(held) = memory_stats::memory_stats().map(|stats| stats.physical_mem) {
            if held > most {
                std::process::exit(log::fail(&limits.too_much_memory(workers)).into());
            }
            // No job grows by more than about a megabyte a millisecond.
            std::thread::sleep(Duration::from_micros(
                ((most - held) / 2000).clamp(1000, 200_000) as u64
            ));
        }
    });
}
