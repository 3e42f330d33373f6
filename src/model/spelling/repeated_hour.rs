//! The hour that a local clock goes through twice in autumn. Only the order of rows can tell which
//! pass a time is in.

use serde::{Deserialize, Serialize};

use crate::model::clock::Tick;

/// How many rows it takes to see a steady pace.
pub const RECENT: usize = 3;

/// A row's time, and how much later that would be in the second pass; mostly 0.
pub type LocalTime = (Tick, Tick);

/// Follows the times of one split. Checkpoints store this by its names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Passes {
    recent: Vec<Tick>,
    /// Within a repeated hour: how it began, and whether the rows have been in both passes.
    within: Option<(LocalTime, bool)>,
}

impl Passes {
    /// The reading of a time that lies nearest to where the rows before it lead.
    pub fn next(&mut self, (first, shift): LocalTime, unclear: &mut Option<Tick>) -> Tick {
        let expected = match self.recent[..] {
            [a, b, c] if b - a == c - b => Some(c + (c - b)),
            _ => self.recent.last().copied(),
        };
        // After 02:30, 02:00 is as near in either pass, and logs go forwards.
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
