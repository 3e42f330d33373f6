//! What a running job saves and restores.

use super::bulk::Bulk;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::doubts::verdict::Memory;
use crate::model::{Event, Newest, Passes, Tick};
use crate::model::{Observed, QueryId};
use crate::query::expressions::units::FirstUse;
use crate::query::many::roster::Roster;
use crate::query::scoring::spellings::KeySpellings;
use crate::sink::output::OutputState;
use crate::source::position::Position;

/// A job at the end of one round.
pub struct Checkpoint {
    /// The options that the result depends on, by flag, as they were given.
    pub job: BTreeMap<String, String>,
    pub progress: Progress,
    pub events: Vec<Event>,
    /// Further events, by query. A checkpoint that has been read has none.
    pub bulk: Vec<(QueryId, Box<Bulk>)>,
    pub sink: OutputState,
    pub held: Vec<Held>,
}

/// An entry or exit that `--hold` has yet to report. Checkpoints store this by its names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub key: ByteBuf,
    pub ids: Vec<String>,
    pub enters: bool,
    pub since: Tick,
    #[serde(default)]
    pub query: QueryId,
}

/// How far the inputs have been read and reported. Checkpoints store this by its names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub partitions: Vec<PartitionProgress>,
    /// Every report up to this tick has been made.
    pub closed: Tick,
    /// The units that the fields have had.
    #[serde(default)]
    pub units: Vec<FirstUse>,
    #[serde(default)]
    pub doubts: Memory,
    #[serde(default)]
    pub key_spellings: Arc<KeySpellings>,
    /// Whether tumbling windows of less than days follow the zone's clock. A job goes on as it began.
    #[serde(default)]
    pub tumbles_in_zone: bool,
    #[serde(default)]
    pub queries: Option<QueryProgress>,
    /// Where a replay of the history can begin, oldest first.
    #[serde(default)]
    pub marks: Vec<PartitionProgress>,
    /// Whether the job goes back to a `--rebuild=partial`, and so lacks rows for good.
    #[serde(default)]
    pub is_partial: bool,
    /// In a job that is being rebuilt: what `closed` was in the old job, if both have the same ticks.
    #[serde(skip)]
    pub closed_before: Option<Tick>,
}

impl Progress {
    /// What the checks remember, for the job and for each cohort of its queries.
    pub fn memories(&self) -> impl Iterator<Item = &Memory> {
        let cohorts = self.queries.iter().flat_map(|queries| queries.cohorts.values());
        cohorts.map(|cohort| &cohort.doubts).chain([&self.doubts])
    }

    pub fn memories_mut(&mut self) -> impl Iterator<Item = &mut Memory> {
        let cohorts = self.queries.iter_mut().flat_map(|queries| queries.cohorts.values_mut());
        cohorts.map(|cohort| &mut cohort.doubts).chain([&mut self.doubts])
    }
}

/// How the queries of `--queries` stand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QueryProgress {
    pub roster: Arc<Roster>,
    pub cohorts: BTreeMap<QueryId, Cohort>,
    /// For each field, whether any row has had it.
    pub present: Vec<bool>,
    /// The queries that a possible total or comment in their result has stopped, and the error.
    #[serde(default)]
    pub doubted: BTreeMap<QueryId, String>,
}

/// What the queries of one form that began together have seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cohort {
    /// The rows read before they began.
    pub rows_before: u64,
    pub units: Vec<FirstUse>,
    pub doubts: Memory,
    pub preferences: Vec<Observed>,
    /// What has stopped them.
    pub failure: Option<String>,
}

/// How far one process has read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionProgress {
    pub rows: u64,
    /// The rows that the last report on silence covered.
    pub flushed: u64,
    pub position: Position,
    /// The newest time in each split that has had one.
    pub newest: BTreeMap<u32, Newest>,
    /// Whether a live input has had a row whose time was within a minute of the machine's clock.
    #[serde(default)]
    pub has_been_current: bool,
    /// From then on, rows that are ahead of that clock wait. This is the latest of their times in each split.
    #[serde(default)]
    pub ahead: BTreeMap<u32, Tick>,
    /// The last local times in each split.
    #[serde(default)]
    pub passes: BTreeMap<u32, Passes>,
    /// The lateness that covered its inputs when the job began, if that was learned.
    #[serde(default)]
    pub lateness: Option<Tick>,
}
