//! The hour that a local clock goes through twice in autumn. Only the order of rows can tell which pass a time is
//! in.
//!
//! In `02:40, 02:50, 02:00, 02:10`, the last two times are in the second pass. This is a guess from the rows just
//! before, so it can be wrong for rows that are out of order.

use serde::{Deserialize, Serialize};

use crate::model::clock::Tick;

/// How many rows it takes to see a steady pace.
pub const RECENT: usize = 3;

/// A row's time in the first pass, and how much later the second pass would be. That shift is 0 outside a repeated
/// hour.
pub type LocalTime = (Tick, Tick);

/// Follows the times of one split. Checkpoints store the field names, so do not rename them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Passes {
    recent: Vec<Tick>,
    /// Set within a repeated hour: the first row's time and the shift chosen for it, and whether rows have been in
    /// both passes.
    within: Option<(LocalTime, bool)>,
}

impl Passes {
    /// Chooses the pass that puts a time nearest to the one that the rows before it predict, and returns the
    /// resulting time. Sets `unclear` on leaving a repeated hour whose rows never showed the clock going back.
    pub fn next(&mut self, (first, shift): LocalTime, unclear: &mut Option<Tick>) -> Tick {
        let expected = match self.recent[..] {
            [a, b, c] if b - a == c - b => Some(c + (c - b)),
            _ => self.recent.last().copied(),
        };
        // After 02:30, the time 02:00 is equally near in both passes. Choose the second, because logs go forwards.
        let is_second = expected
            .is_some_and(|expected| (first + shift - expected).abs() <= (first - expected).abs());
        let time = if is_second { first + shift } else { first };
        match &mut self.within {
            _ if shift == 0 => *unclear = unclear.or(self.close()),
            Some(((_, taken), has_both)) => *has_both |= *taken != time - first,
            None => self.within = Some(((first, time - first), false)),
        }
        self.recent.drain(..self.recent.len().saturating_sub(RECENT - 1));
        self.recent.push(time);
        time
    }

    /// Leaves a repeated hour, and returns its first time if the order never showed the clock go back.
    pub fn close(&mut self) -> Option<Tick> {
        let ((first, taken), has_both) = self.within.take()?;
        (!has_both).then_some(first + taken)
    }
}
