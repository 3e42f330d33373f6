//! Ends a job that a signal has not stopped in time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::runtime::control::Control;
use crate::sink::destination::is_stalled;

/// How long a job has to stop cleanly after a signal. This leaves time to exit within two seconds.
const PATIENCE: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(20);

/// Starts a thread that ends the job if it still runs `PATIENCE` after a signal. A job that `owes_result`, such as a
/// final result or a plot, may take longer, unless writing its output has stalled.
pub fn watch_signal(control: Arc<Control>, owes_result: bool) {
    std::thread::spawn(move || {
        let mut asked = None;
        while control.wait(POLL).is_none() {
            let Some(signal) = control.signal() else { continue };
            if asked.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
                continue;
            }
            // The writer stops between two reports, so that no line or checkpoint is cut.
            control.is_given_up.fetch_or(!owes_result, Ordering::Relaxed);
            if is_stalled(PATIENCE) {
                tracing::warn!(
                    "stopped without writing all: nothing reads the output, or the database of --store is away"
                );
            } else if !owes_result && control.writing.try_lock().is_ok() {
                tracing::warn!(
                    "stopped before the last rows read were reported; a checkpointed job reads them again"
                );
            } else {
                continue;
            }
            control.stopped_by.store(signal, Ordering::Relaxed);
            control.end(Ok(()));
        }
    });
}
