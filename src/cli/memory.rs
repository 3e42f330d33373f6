//! Ends the process before its memory passes the bound that follows from `--max-state`.
//!
//! The operators count their own state, and fail with specific advice. This is the backstop for memory that they do not
//! count: it polls the operating system for the process's resident memory.

use std::time::Duration;

use super::log;
use crate::kernel::limits::Limits;

/// The process exits this many bytes below the bound, since it may grow by that much between two polls.
const MARGIN: usize = 8_000_000;

/// Starts a thread that exits the process when its memory nears `limits.promised_bytes`. The last checkpoint stays
/// intact.
pub fn watch(limits: Limits, workers: usize) {
    let most = limits.promised_bytes(workers) - MARGIN;
    std::thread::spawn(move || {
        while let Some(held) = memory_stats::memory_stats().map(|stats| stats.physical_mem) {
            if held > most {
                std::process::exit(log::fail(&limits.too_much_memory(workers)).into());
            }
            // Poll more often near the bound. This assumes growth of about 1 MB a millisecond at most, and sleeps for
            // half the time that would take.
            std::thread::sleep(Duration::from_micros(
                ((most - held) / 2000).clamp(1000, 200_000) as u64
            ));
        }
    });
}
