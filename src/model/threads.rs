//! Splits one large piece of work among threads.

use std::sync::{Mutex, PoisonError};

/// Calls `work` on parts of `items`, each with the position at which it starts, on up to `threads`
/// threads. No part is shorter than `least`, unless it is the last.
pub fn in_parts<T: Send>(
    threads: usize,
    least: usize,
    items: &mut [T],
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    let threads = threads.min(items.len() / least);
    if threads <= 1 {
        return work(0, items);
    }
    // More parts than threads, since they differ in cost.
    let length = items.len().div_ceil(8 * threads).max(least);
    let parts = Mutex::new(items.chunks_mut(length).enumerate());
    let next = || parts.lock().unwrap_or_else(PoisonError::into_inner).next();
    let run = || std::iter::from_fn(next).for_each(|(index, part)| work(index * length, part));
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| _ = scope.spawn(run));
        run();
    });
}

/// The cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
