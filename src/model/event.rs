//! What happens to a row on its way from the filter to the result.

use serde::{Deserialize, Serialize};

use super::batch::RowStatus;
use super::clock::Tick;
use super::ranked::Ranked;
use super::row::Row;

/// Tells the queries of `--queries` apart. That of `-q` is 0.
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
    /// It has been read, and waits for the tick at which it joins.
    Arrives,
    /// The same, after it has proved to be the latest of its `--latest-by` value.
    Joins,
    /// It was live at the last report before a checkpoint.
    Live,
    /// It was the latest of its `--latest-by` value at a checkpoint.
    Latest,
    /// It is replaced at this tick.
    Replaced(Tick),
    /// An entity's row is replaced at this tick by one that may have the same number, or has
    /// expired. This is never stored.
    Withdrawn(Tick, bool),
    /// It was live at the last report, where it was out of reach and so was held back. This is never stored.
    Surfaces,
    /// On joining, it dominates the rows at this node of the lattice. This is never stored.
    Displaces(u32),
    /// `why` asks about it. A checkpoint may know when it was replaced.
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
