//! The queries of `--queries`, as they stand at one moment. Checkpoints store all this by its names.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::model::QueryId;
use crate::query::expressions::field::Field;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roster {
    /// It counts the changes of the queries.
    pub version: u64,
    /// In the file's order.
    pub queries: Vec<Arc<Named>>,
    /// The last id given out. A changed query gets a new one.
    pub last_id: QueryId,
    /// All that queries have read, beyond the job's own. They keep their positions, which layouts refer to.
    pub fields: Vec<Field>,
    /// What the bad lines of the file are called. They have no query.
    #[serde(default)]
    pub bad_lines: Vec<Box<str>>,
    /// Under `--per` or `--latest-by`: the pools, each of which holds the entities or the rows of some queries.
    #[serde(default)]
    pub pools: Vec<Arc<Named>>,
    /// The queries and pools that have yet to be given the history, and those that are being given it.
    #[serde(default)]
    pub waiting: BTreeSet<QueryId>,
    #[serde(default)]
    pub replaying: BTreeSet<QueryId>,
    /// Whether the changes since the last checkpoint are all in the log of accepted queries, and so need no checkpoint.
    #[serde(default)]
    pub is_logged: bool,
}

/// The ids of two tables of `--latest-by`: the one that many queries share, and the one for rows that are replayed.
pub const SHARED_TABLE: QueryId = 0;
pub const REPLAY_TABLE: QueryId = QueryId::MAX;

impl Roster {
    /// Whether a query or a pool lacks some of its rows, so that it has no result yet.
    pub fn is_behind(&self, id: QueryId) -> bool {
        self.waiting.contains(&id) || self.replaying.contains(&id) || id == REPLAY_TABLE
    }

    pub fn has_any_behind(&self) -> bool {
        !self.waiting.is_empty() || !self.replaying.is_empty()
    }

    /// Whether the whole job is being computed anew. The id 0 is then behind: that of `-q`, or of the shared table.
    pub fn is_rebuilding(&self) -> bool {
        self.replaying.contains(&0)
    }

    /// The queries and pools that are to get their first result with this roster, in order: those that were behind
    /// `before`, and those that join a pool which was there.
    pub fn starts_after(&self, before: &Roster) -> Vec<QueryId> {
        let mut starts = BTreeSet::from_iter(before.waiting.union(&before.replaying).copied());
        for named in self.queries.iter().filter(|named| named.id > before.last_id) {
            let pool = named.pool.filter(|&pool| pool <= before.last_id);
            starts.extend(pool.into_iter().flat_map(|pool| [pool, named.id]));
        }
        starts.into_iter().filter(|&id| !self.is_behind(id)).collect()
    }
}

/// One query, or a pool, which has the texts of its first query.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Named {
    pub id: QueryId,
    /// Queries of one form that began together have seen the same values. This is the id of the first of them.
    pub cohort: QueryId,
    pub name: Box<str>,
    pub query: Box<str>,
    pub condition: Option<Box<str>>,
    #[serde(default)]
    pub having: Option<Box<str>>,
    /// Tells an application's query from an earlier one with the same name and texts, which it is to replace.
    #[serde(default)]
    pub serial: u64,
    /// The pool that the query reads.
    #[serde(default)]
    pub pool: Option<QueryId>,
    /// For a pool: the query and the `having` of each query that has added aggregates to it. A pool that an
    /// earlier release's query has become has none, and takes no further queries.
    #[serde(default)]
    pub founders: Vec<(Box<str>, Option<Box<str>>)>,
    /// For a pool: whether it has a table of `--latest-by` to itself. Under `--on-error skip` it must, since a
    /// row that it skips replaces nothing.
    #[serde(default)]
    pub has_table: bool,
    /// Whether this process has heard of its end.
    #[serde(skip)]
    pub ended: AtomicBool,
    /// Whether the writer has stopped it, so that the operators of this process may drop its state at any time.
    #[serde(skip)]
    pub dropped: AtomicBool,
    /// On process 0: why it has stopped.
    #[serde(skip)]
    pub cause: OnceLock<Box<str>>,
}

impl Named {
    /// Its texts under another `id`.
    pub fn copy(&self, id: QueryId) -> Named {
        Named {
            id,
            cohort: self.cohort,
            name: self.name.clone(),
            query: self.query.clone(),
            condition: self.condition.clone(),
            having: self.having.clone(),
            serial: self.serial,
            ..Named::default()
        }
    }

    pub fn asks_like(&self, other: &Named) -> bool {
        (&self.query, &self.condition, &self.having, self.serial)
            == (&other.query, &other.condition, &other.having, other.serial)
    }

    pub fn is_dropped(&self) -> bool {
        self.dropped.load(Ordering::Relaxed)
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }
}
