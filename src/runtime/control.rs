//! What all threads of a running job share, apart from the dataflow.

use super::history::HistoryState;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use crate::model::{Counts, Error, Interrupt};

/// How a job ended.
pub type Ending = Result<(), Error>;

/// The state of one process's part in a job.
#[derive(Default)]
pub struct Control {
    ending: OnceLock<Ending>,
    ended: (Mutex<()>, Condvar),
    /// The number of the signal that asks the job to stop, or 0.
    pub signal: Arc<AtomicUsize>,
    /// The signal that the job has stopped for, or 0.
    pub stopped_by: AtomicUsize,
    /// The stored bytes of input read so far.
    pub bytes_read: Arc<AtomicU64>,
    /// How long the writer last took to build the lines for `--store`. The sequencer spaces its requests by this.
    pub storing_milliseconds: AtomicU64,
    /// The counts so far, on the process that writes the results.
    pub counts: Mutex<Option<Counts>>,
    /// Held while results or a checkpoint are being written.
    pub writing: Mutex<()>,
    /// Set by the watchdog when the job has not stopped in time after a signal. The writer then writes no more.
    pub is_given_up: AtomicBool,
    /// Lets a program that embeds the job end it at once.
    pub interrupt: Interrupt,
    /// The feeder's thread, set when the feeder starts. Other threads unpark it when they have input for it.
    pub feeder: OnceLock<Thread>,
    /// For each worker, the number of blocks that it has been sent and has not yet parsed. Unset in a cluster.
    pub backlogs: OnceLock<Vec<AtomicUsize>>,
    pub history: HistoryState,
    /// Whether a checkpoint is being written. The next periodic checkpoint waits until it is done.
    pub is_saving: AtomicBool,
    /// Goes up when a query is stopped between two rosters. An operator that sees a new value looks for the state of
    /// stopped queries, to drop it.
    pub stops: AtomicU64,
    state_bytes: AtomicIsize,
}

impl Control {
    pub fn new(signal: Arc<AtomicUsize>, interrupt: Interrupt) -> Control {
        Control { signal, interrupt, ..Control::default() }
    }

    /// Ends the job, unless it has ended already.
    pub fn end(&self, ending: Ending) {
        let _guard = self.ended.0.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = self.ending.set(ending);
        self.ended.1.notify_all();
    }

    pub fn has_ended(&self) -> bool {
        self.ending.get().is_some() || self.interrupt.is_raised()
    }

    /// Waits for the end, for at most `timeout`.
    pub fn wait(&self, timeout: Duration) -> Option<&Ending> {
        let guard = self.ended.0.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.ended.1.wait_timeout_while(guard, timeout, |()| !self.has_ended()));
        self.ending.get()
    }

    /// The signal that has asked the job to stop.
    pub fn signal(&self) -> Option<usize> {
        Some(self.signal.load(Ordering::Relaxed)).filter(|&signal| signal != 0)
    }

    /// The bytes of state that have been reported to `account` in this process.
    pub fn state_bytes(&self) -> usize {
        self.state_bytes.load(Ordering::Relaxed).max(0) as usize
    }

    /// Notes that a worker's state has gone from `*reported` bytes to `now`, and returns the
    /// total of this process.
    pub fn account(&self, reported: &mut usize, now: usize) -> usize {
        let growth = now as isize - std::mem::replace(reported, now) as isize;
        (self.state_bytes.fetch_add(growth, Ordering::Relaxed) + growth).max(0) as usize
    }
}
