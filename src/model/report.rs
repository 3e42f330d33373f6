//! The reports of a job's results, and the explanations that `why` gives.

use serde::{Deserialize, Serialize};

use super::chance::Chance;
use super::change::Change;
use super::clock::{EARLIEST, Tick};
use super::event::QueryId;
use super::row::Row;

/// What changed for one key at one report.
#[derive(Clone, Serialize, Deserialize)]
pub struct Report<R = Row> {
    /// Whether the report is outside the regular schedule: made when the input fell silent, or at the end.
    pub extra: bool,
    pub tick: Tick,
    pub key: Box<[u8]>,
    pub changes: Vec<Change<R>>,
    pub query: QueryId,
    /// Whether it takes back the result of a query that has ended.
    pub is_removal: bool,
}

impl<R> Report<R> {
    pub fn new(tick: Tick, key: &[u8], changes: Vec<Change<R>>) -> Report<R> {
        Report { extra: false, tick, key: key.into(), changes, query: 0, is_removal: false }
    }

    /// The memory that it takes, apart from the rows that it shares with the state.
    pub fn bytes(&self) -> usize {
        let own = |change: &Change<R>| match change {
            Change::Groups(groups) => {
                size_of_val(&*groups.members)
                    + size_of_val(&*groups.rows)
                    + size_of_val(&*groups.scores)
            }
            _ => 0,
        };
        let groups: usize = self.changes.iter().map(own).sum();
        size_of::<Self>() + size_of_val(&*self.changes) + groups
    }

    /// Whether the report restores the result that a checkpoint held. That result has been written before.
    pub fn is_restored(&self) -> bool {
        self.tick == EARLIEST
    }
}

/// What `why` finds for one row.
#[derive(Clone, Serialize, Deserialize)]
pub struct Explanation<R = Row> {
    pub row: R,
    pub finding: Finding<R>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Finding<R = Row> {
    InSkyline,
    /// The row is dominated by these skyline rows, which are in input order.
    Beaten(Vec<R>),
    /// The row is live, and has a probability.
    Weighed(Weighing<R>),
    Expired(Tick),
    Replaced(Tick),
    /// It joins only at this tick.
    Pending(Tick),
    Filtered,
    Incomplete,
    Unreadable,
}

impl<R> Explanation<R> {
    /// The skyline rows that the explanation names.
    pub fn winners(&self) -> &[R] {
        match &self.finding {
            Finding::InSkyline => std::slice::from_ref(&self.row),
            Finding::Beaten(winners) => winners,
            _ => &[],
        }
    }
}

/// The chance of an uncertain row, and what lowers it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Weighing<R = Row> {
    pub chance: Chance,
    pub reaches_threshold: bool,
    /// The number of live rows that dominate it and may be true.
    pub dominators: u64,
    /// The likeliest of those dominators. Equally likely ones are in input order.
    pub likeliest: Vec<R>,
}
