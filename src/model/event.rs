//! What happens to a row on its way from the filter to the result.

use serde::{Deserialize, Serialize};

use super::batch::RowStatus;
use super::clock::Tick;
use super::ranked::Ranked;
use super::row::Row;

/// Identifies a query of `--queries`. The query of `-q` has the id 0.
pub type QueryId = u32;

/// A row, and what is to be done with it. A checkpoint holds the events that rebuild the state.
#[derive(Clone, Serialize, Deserialize)]
pub struct Event<R = Row> {
    pub row: R,
    pub kind: EventKind,
    pub query: QueryId,
}

/// Checkpoints store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    /// The row has been read, and waits for the tick at which it joins.
    Arrives,
    /// As `Arrives`, for a row that has proved to be the latest of its `--latest-by` value.
    Joins,
    /// The row was live at the last report before a checkpoint.
    Live,
    /// The row was the latest of its `--latest-by` value at a checkpoint.
    Latest,
    /// The row is replaced at this tick.
    Replaced(Tick),
    /// An entity's row is withdrawn at this tick. If the flag is true, the entity has expired. Otherwise a new row,
    /// which may have the same number, replaces it. This is never stored.
    Withdrawn(Tick, bool),
    /// The row was already live at the last report, but was held back because it could not be in the result. This is
    /// never stored.
    Surfaces,
    /// On joining, it dominates the rows at this node of the lattice. This is never stored.
    Displaces(u32),
    /// `why` asks about the row. The tick is when the row was replaced, if a checkpoint knows that.
    Watched(RowStatus, Option<Tick>),
}

impl EventKind {
    pub fn of<R>(self, row: R) -> Event<R> {
        Event { row, kind: self, query: 0 }
    }
}

impl<R: Ranked> Event<R> {
    /// The tick at which it takes effect.
    pub fn tick(&self) -> Tick {
        if let EventKind::Replaced(tick) | EventKind::Withdrawn(tick, _) = self.kind {
            tick
        } else {
            self.row.joins()
        }
    }
}
