//! Calls the library without the GIL, and turns its errors into exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::import_exception;
use pyo3::prelude::*;
use skystream::{Error, ErrorKind, Interrupt};

import_exception!(skystream._errors, QueryError);
import_exception!(skystream._errors, DataError);

/// How often a long call looks for Ctrl-C.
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

/// The outcome of `work`, in which a panic is an ordinary exception.
pub fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(PyRuntimeError::new_err("skystream panicked; this is a bug")))
}

/// Does `work` without the GIL. If it `is_long`, it gets a thread, so that this one can hear Ctrl-C
/// and raise the `interrupt`.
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
