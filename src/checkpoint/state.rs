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
use crate::query::many::roster::{Named, Roster};
use crate::query::scoring::spellings::KeySpellings;
use crate::sink::output::OutputState;
use crate::source::position::Position;

/// A job at the end of one round.
pub struct Checkpoint {
    /// The options that the result depends on, by flag, as they were given.
    pub job: BTreeMap<String, String>,
    pub progress: Progress,
    pub events: Vec<Event>,
    /// More state, which becomes events when the checkpoint is written. Empty in a checkpoint that was read from disk.
    pub bulk: Vec<(QueryId, Box<Bulk>)>,
    pub sink: OutputState,
    pub held: Vec<Held>,
}

/// An entry or exit that `--hold` has yet to report. Checkpoints store the field names, so do not rename them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub key: ByteBuf,
    pub ids: Vec<String>,
    pub enters: bool,
    pub since: Tick,
    #[serde(default)]
    pub query: QueryId,
}

/// How far the inputs have been read and reported. Checkpoints store the field names, so do not rename them.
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
    /// Whether tumbling windows that are not whole days are aligned to the job's time zone instead of UTC. It is true
    /// for a new job. A checkpoint without the field gives false, so that its job keeps its windows.
    #[serde(default)]
    pub tumbles_in_zone: bool,
    #[serde(default)]
    pub queries: Option<QueryProgress>,
    /// Where a replay of the history can begin, oldest first.
    #[serde(default)]
    pub marks: Vec<PartitionProgress>,
    /// Whether a `--rebuild=partial` has left the job without some of its rows.
    #[serde(default)]
    pub is_partial: bool,
    /// During a rebuild: the old job's `closed`, if both jobs give rows the same times.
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

/// The saved state of a job's many queries.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QueryProgress {
    pub roster: Arc<Roster>,
    pub cohorts: BTreeMap<QueryId, Cohort>,
    /// For each field, whether any row has had it.
    pub present: Vec<bool>,
    /// The queries that were stopped because their result held a possible total or comment row, each with its error.
    #[serde(default)]
    pub doubted: BTreeMap<QueryId, String>,
}

impl QueryProgress {
    /// The error that had stopped a query or a pool before the checkpoint, if any.
    pub fn failure_of(&self, named: &Named) -> Option<&str> {
        let of_cohort = self.cohorts.get(&named.cohort).and_then(|own| own.failure.as_ref());
        of_cohort.or(self.doubted.get(&named.id)).map(String::as_str)
    }
}

/// What the queries of one form that began together have seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cohort {
    /// The rows read before they began.
    pub rows_before: u64,
    pub units: Vec<FirstUse>,
    pub doubts: Memory,
    pub preferences: Vec<Observed>,
    /// The error that stopped these queries, if any.
    pub failure: Option<String>,
}

/// How far one process has read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionProgress {
    pub rows: u64,
    /// The number of rows covered by the last extra report, such as the one made when a live input falls silent.
    pub flushed: u64,
    pub position: Position,
    /// The newest time in each split that has had one.
    pub newest: BTreeMap<u32, Newest>,
    /// Whether a live input has had a row whose time was within a minute of the machine's clock.
    #[serde(default)]
    pub has_been_current: bool,
    /// For each split, the latest time among rows that are ahead of the machine's clock. Once `has_been_current` is
    /// set, such rows move the watermark only as the clock reaches them.
    #[serde(default)]
    pub ahead: BTreeMap<u32, Tick>,
    /// The last local times in each split. They decide which pass of a repeated hour a time belongs to.
    #[serde(default)]
    pub passes: BTreeMap<u32, Passes>,
    /// The lateness that was measured from the partition's inputs when the job began. It overrides the clock's
    /// lateness.
    #[serde(default)]
    pub lateness: Option<Tick>,
}
