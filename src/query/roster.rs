//! The queries of `--queries`, as they stand at one moment. Checkpoints store all this by its names.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::field::Field;
use crate::model::QueryId;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Roster {
    /// It counts the changes of the file.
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
}

/// One line of the file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Named {
    pub id: QueryId,
    /// Queries of one form that began together have seen the same values. This is the id of the first of them.
    pub cohort: QueryId,
    pub name: Box<str>,
    pub query: Box<str>,
    pub condition: Option<Box<str>>,
    /// Whether this process has heard of its end.
    #[serde(skip)]
    pub ended: AtomicBool,
}

impl Named {
    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }
}
