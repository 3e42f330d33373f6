//! How long to wait before trying a server again.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);
/// No server is obeyed for longer than this.
const MOST_ASKED: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Pauses {
    /// What the server has said that they should start at.
    pub first: Option<Duration>,
    /// How many there have been since a connection last held.
    pub count: u32,
}

impl Pauses {
    /// Waits for the next pause, or what the server has `asked`, unless the job `is_over` before. Says whether it is not.
    pub fn wait(&mut self, asked: Option<Duration>, is_over: impl Fn() -> bool) -> bool {
        let first = self.first.unwrap_or(FIRST).max(Duration::from_millis(10));
        let grown = first.saturating_mul(1 << self.count.min(12)).min(LONGEST.max(first));
        self.count = self.count.saturating_add(1);
        sleep(asked.unwrap_or_default().max(grown).min(MOST_ASKED), is_over)
    }
}

/// Waits so long, unless the job `is_over` before. Says whether it is not.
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
