//! The queries of `--queries`, as they stand at one moment. Checkpoints store the field names of these types, so do
//! not rename them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::model::QueryId;
use crate::query::expressions::field::Field;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roster {
    /// Counts the changes to the list of queries.
    pub version: u64,
    /// In the file's order.
    pub queries: Vec<Arc<Named>>,
    /// The last id given out. A changed query gets a new one.
    pub last_id: QueryId,
    /// Every field that a query has ever read, beyond the job's own. A field keeps its position, because layouts
    /// refer to it.
    pub fields: Vec<Field>,
    /// The names of the bad lines in the file of queries. These lines have no entry in `queries`.
    #[serde(default)]
    pub bad_lines: Vec<Box<str>>,
    /// Under `--per` or `--latest-by`: the pools, each of which holds the entities or the rows of some queries.
    #[serde(default)]
    pub pools: Vec<Arc<Named>>,
    /// The queries and pools that still wait for the history. `replaying` has those that are being given it.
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

    /// Whether the whole job is being recomputed. The id 0, which belongs to `-q` or to the shared table, is then
    /// replaying.
    pub fn is_rebuilding(&self) -> bool {
        self.replaying.contains(&0)
    }

    /// The queries and pools that get their first result with this roster, in order of id. They are those that were
    /// behind in the roster `before` and have caught up, and new queries that join an existing pool, with that pool.
    pub fn starts_after(&self, before: &Roster) -> Vec<QueryId> {
        let mut starts = BTreeSet::from_iter(before.waiting.union(&before.replaying).copied());
        for named in self.queries.iter().filter(|named| named.id > before.last_id) {
            let pool = named.pool.filter(|&pool| pool <= before.last_id);
            starts.extend(pool.into_iter().flat_map(|pool| [pool, named.id]));
        }
        starts.into_iter().filter(|&id| !self.is_behind(id)).collect()
    }
}

/// One query, or one pool. A pool has the texts of its first query.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Named {
    pub id: QueryId,
    /// The id of the first query in this query's cohort. A cohort is the queries of one form that began together,
    /// and so have seen the same values.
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
    /// For a pool: whether it has its own `--latest-by` table. It needs one under `--on-error skip`, because a row
    /// that the pool skips must not replace an earlier row.
    #[serde(default)]
    pub has_table: bool,
    /// Whether this process has heard that the query has ended.
    #[serde(skip)]
    pub ended: AtomicBool,
    /// Whether the writer has stopped the query. The operators of this process may then drop its state at any time.
    #[serde(skip)]
    pub dropped: AtomicBool,
    /// On process 0: why the query has stopped.
    #[serde(skip)]
    pub cause: OnceLock<Box<str>>,
}

impl Named {
    /// A copy of the name, texts, cohort and serial under another `id`. The pool and the run-time state are not
    /// copied.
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
