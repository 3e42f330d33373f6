//! Calls the Rust library with the GIL released, and turns its errors and panics into Python exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::import_exception;
use pyo3::prelude::*;
use skystream::{Error, ErrorKind, Interrupt};

import_exception!(skystream._errors, QueryError);
import_exception!(skystream._errors, DataError);

/// How often a long call checks for Ctrl-C.
const POLL: Duration = Duration::from_millis(20);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Usage | ErrorKind::Query => QueryError::new_err(message),
        ErrorKind::Data | ErrorKind::Limit | ErrorKind::Checkpoint => DataError::new_err(message),
        ErrorKind::Io => PyOSError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Runs `work`, and turns a panic into a `RuntimeError`. PyO3 would raise a `PanicException`, which
/// `except Exception` does not catch.
pub fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(PyRuntimeError::new_err("skystream panicked; this is a bug")))
}

/// Runs `work` with the GIL released.
///
/// If `is_long`, `work` runs on a new thread while the calling thread checks for signals. On Ctrl-C, the calling
/// thread raises `interrupt`, waits for `work` to stop, and returns the `KeyboardInterrupt`. A short call saves the
/// cost of the thread, but cannot be interrupted.
pub fn call<T: Send>(
    py: Python,
    is_long: bool,
    interrupt: &Interrupt,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> PyResult<T> {
    let work = || guarded(|| work().map_err(exception));
    if !is_long {
        return py.detach(work);
    }
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, outcome) = channel();
            std::thread::Builder::new().spawn_scoped(scope, move || sender.send(work()).is_ok())?;
            loop {
                match outcome.recv_timeout(POLL) {
                    Ok(outcome) => return outcome,
                    Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())
                        .inspect_err(|_| interrupt.raise())?,
                    Err(lost) => return Err(PyRuntimeError::new_err(lost.to_string())),
                }
            }
        })
    })
}
