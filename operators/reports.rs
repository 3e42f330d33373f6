//! The loop over the reports of a round. The merge and the pools both run it, so they make the same reports.
//!
//! A report is made only where an event or an expiry falls, so a long silence costs nothing. Under `--tumble`,
//! rows join in the order of time. An operator therefore holds the rows of one window only, and starts
//! afresh once the watermark has reached that window's end.

use super::by_query::QueryState;
use crate::model::{Clock, EARLIEST, Error, Tick};
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome};

/// After this many changes the writer gets a turn, so that they do not pile up.
const CHANGES_PER_TURN: usize = 50_000;

/// How far an operator's reports have come.
pub struct Schedule {
    /// Every report up to this tick has been made.
    reported: Tick,
    /// The end of the tumbling window whose rows the operator holds.
    pub window_end: Option<Tick>,
}

/// Why `Reporter::advance` is called for a tick.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// A scheduled report of changes falls on the tick.
    Report,
    /// The tick is the last one of a tumbling window.
    WindowEnd,
    /// The round ends at the tick, off the schedule: after a silence, because no changes are tracked, or because a
    /// replayed query catches up.
    Flush,
}

impl Schedule {
    pub fn new() -> Schedule {
        Schedule { reported: EARLIEST, window_end: None }
    }

    /// The last tick of the current tumbling window, if that window is complete. `next_event` is the tick of the
    /// earliest pending event, which opens a window if none is open.
    fn complete_window(
        &mut self,
        clock: &Clock,
        next_event: Option<Tick>,
        barrier: &Barrier,
    ) -> Option<Tick> {
        clock.tumbles.as_ref()?;
        let opened =
            || next_event.filter(|&tick| tick <= barrier.due()).map(|tick| clock.expiry(tick));
        let end = self.window_end.or_else(opened)?;
        let is_complete = end - 1 <= barrier.closed || barrier.flush.is_some();
        self.window_end = (!is_complete).then_some(end);
        is_complete.then_some(end - 1)
    }
}

/// The state of an operator that follows a job's reports.
pub trait Reporter: QueryState + Sized {
    fn schedule(&mut self) -> &mut Schedule;

    /// The tick of the earliest pending event, and the tick of the earliest expiry.
    fn waits(&self) -> [Option<Tick>; 2];

    /// Applies all events and expiries up to `tick`. Returns the number of changes produced for the writer.
    fn advance(
        &mut self,
        tick: Tick,
        occasion: Occasion,
        barrier: &Barrier,
        out: &mut Vec<Self::Out>,
        outcomes: &mut Vec<Outcome<Self::Row>>,
    ) -> Result<usize, Error>;

    /// The first tick at which there is work without further input.
    fn next_due(&mut self) -> Option<Tick> {
        let window = self.schedule().window_end.map(|end| end.saturating_sub(1));
        self.waits().into_iter().flatten().chain(window).min()
    }

    /// Makes the reports that `barrier` calls for. `since` is the tick up to which the previous barrier had closed.
    /// Returns `false` after pausing to let the writer run; the caller must then call again with the same barrier.
    fn make_reports(
        &mut self,
        context: &Context,
        barrier: &Barrier,
        since: Tick,
        out: &mut Vec<Self::Out>,
        outcomes: &mut Vec<Outcome<Self::Row>>,
    ) -> Result<bool, Error> {
        let (tracks_changes, schedule) = (context.output.tracks_changes(), self.schedule());
        // The watermark of a live input may have gone back to the clock.
        let has_gone_back = schedule.reported > barrier.closed;
        schedule.reported = if has_gone_back { since } else { schedule.reported.max(since) };
        let mut changes = 0;
        loop {
            let (waits, schedule) = (self.waits(), self.schedule());
            let next_report = context.clock.next_report(schedule.reported, waits);
            let due_report = next_report.filter(|&tick| tracks_changes && tick <= barrier.closed);
            let window_end = schedule.complete_window(&context.clock, waits[0], barrier);
            let (tick, occasion) = match (window_end, due_report) {
                (Some(tick), _) => (tick, Occasion::WindowEnd),
                (None, None) => break,
                _ if context.plan.interrupt.is_raised() => return Err(Error::interrupted()),
                _ if changes > CHANGES_PER_TURN => return Ok(false),
                (None, Some(tick)) => (tick, Occasion::Report),
            };
            changes += self.advance(tick, occasion, barrier, out, outcomes)?;
            self.schedule().reported = tick;
        }
        if barrier.flush.is_some() || !tracks_changes {
            self.advance(barrier.due(), Occasion::Flush, barrier, out, outcomes)?;
        } else if let Some(tick) = barrier.catches_up {
            self.advance(tick, Occasion::Flush, barrier, out, outcomes)?;
        }
        self.schedule().reported = barrier.closed;
        Ok(true)
    }
}
