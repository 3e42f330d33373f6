//! Exponential back-off before a retry. By default the pauses are 100 ms, 200 ms, 400 ms and so on, up to 10 s.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);
/// The longest pause, however long a server asks the client to wait.
const MOST_ASKED: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Pauses {
    /// The length of the first pause, if the server has specified one.
    pub first: Option<Duration>,
    /// The number of pauses since the last stable connection. Each one doubles the next pause.
    pub count: u32,
}

impl Pauses {
    /// Sleeps for the next pause, or for as long as the server has `asked` if that is longer. Returns true after a full
    /// pause, and false if `is_over` cuts the pause short.
    pub fn wait(&mut self, asked: Option<Duration>, is_over: impl Fn() -> bool) -> bool {
        let first = self.first.unwrap_or(FIRST).max(Duration::from_millis(10));
        let grown = first.saturating_mul(1 << self.count.min(12)).min(LONGEST.max(first));
        self.count = self.count.saturating_add(1);
        sleep(asked.unwrap_or_default().max(grown).min(MOST_ASKED), is_over)
    }
}

/// Sleeps for `length`, checking `is_over` every 100 ms. Returns false if that ends the sleep, and true otherwise.
pub fn sleep(length: Duration, is_over: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_over() {
        match length.checked_sub(start.elapsed()) {
            Some(left) => std::thread::sleep(left.min(FIRST)),
            None => return true,
        }
    }
    false
}
