//! Turns the panics of a library that reads damaged files into errors.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });

/// Runs `read`, and returns its error or its panic as a message.
pub fn guarded<T, E: Display>(read: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let before = GUARDED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(read));
    GUARDED.set(before);
    outcome.map_err(|_| "its parts do not fit together")?.map_err(|error| error.to_string())
}

/// Whether this thread is inside `guarded`, where a panic becomes an error.
pub fn is_guarded() -> bool {
    GUARDED.get()
}
