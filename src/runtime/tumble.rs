//! `--tumble`: windows that do not overlap. Rows join in the order of time, so an operator only
//! ever holds those of one window, and starts afresh once the watermark has reached its end.

use super::messages::Barrier;
use crate::model::{Clock, Tick};

/// The end of the window whose rows an operator holds.
#[derive(Default)]
pub struct OpenWindow(pub Option<Tick>);

impl OpenWindow {
    pub fn last_tick(&self) -> Option<Tick> {
        self.0.map(|end| end.saturating_sub(1))
    }

    /// The end of the next window that is complete. `next` is the tick of the first event that waits.
    pub fn next_complete(
        &mut self,
        clock: &Clock,
        next: Option<Tick>,
        barrier: &Barrier,
    ) -> Option<Tick> {
        clock.tumbles.as_ref()?;
        let end = self.0.or_else(|| {
            next.filter(|&tick| tick <= barrier.due()).map(|tick| clock.expiry(tick))
        })?;
        let is_complete = end - 1 <= barrier.closed || barrier.flush.is_some();
        self.0 = (!is_complete).then_some(end);
        is_complete.then_some(end)
    }
}
