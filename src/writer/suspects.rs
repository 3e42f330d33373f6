//! What the writer knows of rows that may be totals or comments.
//!
//! Such a row ends a job of one query. Among many queries, it stops only those whose result it enters.
//! Their feed then takes back what it has shown. So from the round in which a query meets a suspect row,
//! the merge states the query's whole result once, and that result is kept up to date here.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::checkpoint::state::Progress;
use crate::doubts::suspects::Suspects;
use crate::model::QueryId;
use crate::sink::kept::KeptResult;

#[derive(Default)]
pub struct SuspectCheck {
    pub rows: Suspects,
    /// What the feed has shown, for each query that has met a suspect row.
    pub shown: HashMap<QueryId, KeptResult>,
    /// The queries that such a row has stopped, and the error.
    pub stopped: BTreeMap<QueryId, String>,
    /// The queries that had stopped before the checkpoint. The user is told of those that are still in the file.
    pub inherited: Vec<QueryId>,
}

impl SuspectCheck {
    pub fn resumed(progress: &Progress) -> SuspectCheck {
        let stopped =
            BTreeMap::from_iter(progress.queries.iter().flat_map(|all| all.doubted.clone()));
        SuspectCheck {
            rows: progress.memories().flat_map(|doubts| doubts.suspects.clone()).collect(),
            shown: HashMap::default(),
            inherited: stopped.keys().copied().collect(),
            stopped,
        }
    }
}
