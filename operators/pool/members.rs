//! The interface to what a pool holds: entities, or latest rows.
//!
//! Each entity or row is a *member*, and is identified by its slot. A pool first applies joins, replacements and
//! expiries, then calls `report`, and then reads the members as of that report.

use crate::model::{Error, Event, Row, RowStatus, ScoreTable, Target, Tick};
use crate::query::many::condition_index::{ConditionIndex, Matches};
use crate::runtime::messages::{Arrival, Outcome};
use crate::runtime::queries::QueryForm;

/// A form of queries, and the position of each of its aggregates among those of the pool.
pub struct Asker<'a> {
    pub form: &'a QueryForm,
    pub places: &'a [usize],
}

pub trait Members {
    fn admit(&mut self, arrival: Arrival);

    /// The tick at which the next row joins, and that at which the next row expires.
    fn waits(&self) -> [Option<Tick>; 2];

    /// Takes in the rows that join by `tick`.
    fn join(&mut self, tick: Tick);

    /// Takes out the row that a `Replaced` event names, if the pool has it.
    fn replace(&mut self, replaced: &Event);

    fn expire(&mut self, tick: Tick);

    /// Starts afresh, as a tumbling window has ended.
    fn reset(&mut self);

    /// Makes a report, and returns the slots whose members have joined, left or changed since the previous report.
    /// The methods from `count` to `rows` describe the members as of the latest report.
    fn report(&mut self) -> Vec<u32>;

    fn count(&self) -> usize;

    fn slots(&self) -> Vec<u32>;

    fn is_live(&self, slot: u32) -> bool;

    /// Whether a member that has changed or gone has left by its expiry.
    fn has_expired(&self, slot: u32) -> bool;

    /// A member's `--by` value.
    fn key(&self, slot: u32) -> &[u8];

    /// For each `having` in the `index`, the positions of the `slots` whose members may pass it.
    fn matches(&self, _index: &mut ConditionIndex, _slots: &[u32]) -> Vec<Matches> {
        Vec::new()
    }

    /// The status and the scores of the members in `slots`, for the form of `asker`. Only members with the status
    /// `Ranked` take part in the form's results.
    fn judge(&self, asker: &Asker, slots: &[u32]) -> Result<(Vec<RowStatus>, ScoreTable), Error>;

    /// Builds rows that join at `tick` for the members in `slots`, which must all take part. `variant` has the
    /// targets of the query for which the rows are scored.
    fn rows(
        &self,
        asker: &Asker,
        variant: &[(usize, Target)],
        slots: &[u32],
        tick: Tick,
    ) -> Result<Vec<Row>, Error>;

    /// Frees what is no longer needed, and returns the bytes still held.
    fn tidy(&mut self) -> usize;

    /// Appends what a checkpoint needs to `outcomes`. `window_end` is the end of the current tumbling window.
    fn save(&self, window_end: Option<Tick>, outcomes: &mut Vec<Outcome>);

    /// Sends the members that `why` asks about.
    fn explain(&self, _tick: Tick, _events: &mut Vec<Event>) -> Result<(), Error> {
        Ok(())
    }
}
