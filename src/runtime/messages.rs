//! The messages between a job's operators.
//!
//! In each round, the feeder sends a `SourceMessage`. The sequencer answers with a `Barrier` for all workers and a
//! `RoundSummary` for the writer. The operators then send the writer their `Outcome`s.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::checkpoint::bulk::Bulk;
use crate::checkpoint::state::PartitionProgress;
use crate::checkpoint::state::Progress;
use crate::doubts::evidence::Evidence;
use crate::doubts::verdict::Verdict;
use crate::kernel::partials::NamedPartials;
use crate::model::{
    Counts, Error, Event, EventKind, Explanation, LayoutId, Newest, Observed, Preview, QueryId,
    Report, Row, Suspect, Tick,
};
use crate::query::demand::Asked;
use crate::query::many::roster::Roster;
use crate::query::scoring::spellings::{KeyNumbers, KeySpellings};
use crate::source::block::Origin;
use crate::source::block::Replay;
use crate::source::delivery::{Delivery, Request};
use crate::source::lookup::side_table::SideTable;
use crate::source::position::Position;

/// Timely's time in a job. Each reading process supplies at most one block a round. A block spans
/// many epochs, which travel as ticks in the data, so small chunks cost no coordination.
pub type Round = u64;

/// What one reading process puts into one round.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceMessage {
    pub partition: usize,
    /// The worker that parses the event's block.
    pub worker: usize,
    /// The wall-clock time on the reading machine. It never goes backwards.
    pub at: Tick,
    pub event: SourceEvent,
}

#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one for each block")]
pub enum SourceEvent {
    /// From the reader. Parsing turns records into [`SourceEvent::Rows`].
    Read(Delivery),
    Rows(Box<BlockSummary>),
    /// The tables of `--lookup`, which apply to the blocks that follow.
    Tables(Vec<Arc<SideTable>>),
    /// The fields that the queries of the next roster read.
    Fields(Arc<Asked>),
    /// The job's queries from this round on.
    Queries(Arc<Roster>),
    Rewind(Rewind),
    /// A live input has been silent for a moment.
    Quiet,
    /// A split has been silent for `--idle-timeout`.
    Idle(u32),
    /// A live input has nothing to give, and has been listened to without a break since this time.
    Listening(Tick),
    /// Nothing, except that wall-clock time has passed.
    Pulse,
    /// The signal with this number asks the job to stop.
    Stop(usize),
}

/// Where a replay for new queries begins.
#[derive(Clone, Serialize, Deserialize)]
pub enum Rewind {
    Mark(Box<PartitionProgress>),
    /// At the next block, because no earlier block is kept.
    Present,
    /// At the rows that the table of `--latest-by` holds, followed by the next block.
    LatestRows,
}

impl SourceEvent {
    pub fn is_for_all_workers(&self) -> bool {
        matches!(self, SourceEvent::Tables(_) | SourceEvent::Fields(_) | SourceEvent::Queries(_))
    }
}

/// All that the sequencer needs of a parsed block.
#[derive(Clone, Serialize, Deserialize)]
pub struct BlockSummary {
    /// The input that the block comes from. Set only on the first block of that input.
    pub opens: Option<Arc<Origin>>,
    pub split: u32,
    pub position: Position,
    pub warning: Option<String>,
    pub is_live: bool,
    pub replay: Replay,
    /// The wall-clock time at which the block was read.
    pub received: Tick,
    /// The whole numbers among its keys.
    pub key_numbers: KeyNumbers,
    /// Whether its rows are timed by their arrival.
    pub has_arrived: bool,
    pub evidence: Evidence,
    pub findings: Option<Findings>,
}

/// What the forms of `--queries` have found in one block.
#[derive(Clone, Serialize, Deserialize)]
pub struct Findings {
    pub layout: LayoutId,
    pub present: Vec<bool>,
    pub needs_columns: bool,
    pub doubts_names: bool,
    /// For each form that met rows in this block: one of its queries, the evidence for the checks, and what was
    /// observed of each preference.
    pub forms: Vec<(QueryId, Evidence, Vec<Observed>)>,
}

/// Ends a round, and says what every worker is to do in it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Barrier {
    /// A block without a placement came after the job's end.
    pub placements: Vec<Placement>,
    /// Make every report up to this tick.
    pub closed: Tick,
    /// After those reports, make one extra report that covers all rows up to this tick.
    pub flush: Option<Tick>,
    pub checkpoint: bool,
    pub preview: bool,
    /// A program or a table wants the whole result as it stands, and the writer does not keep it.
    pub gives_result: bool,
    /// The result is complete.
    pub finish: bool,
    /// Set when the feeders must stop reading. Holds the number of the signal that stopped the job, or 0 if the input
    /// ended or the job failed.
    pub last: Option<usize>,
    /// The table of `--latest-by` must send its rows, for a replay.
    pub gives_latest_rows: bool,
    /// The queries and pools whose replay has just ended, and which now get a result. Sorted by id.
    pub starts: Vec<QueryId>,
    /// The tick of the last report. The queries in `starts` and those being replayed take in all rows up to this tick.
    pub catches_up: Option<Tick>,
    /// Set only in the copy of the barrier for one query or pool: it still lacks history, so its reports are hidden.
    pub is_muted: bool,
    /// The partitions that are far ahead, and should wait.
    pub held: Vec<usize>,
    /// The queries from this round on, if they have changed.
    pub roster: Option<Arc<Roster>>,
    /// The queries that end in this round, each with the tick up to which it still reports.
    pub ends: Vec<(QueryId, Tick)>,
    /// The queries whose result is held back because it may contain a sentinel, such as -9999 for "no reading". Sorted
    /// by id.
    pub withheld: Vec<QueryId>,
}

/// The rows of a block that a cohort skips, and the error for the first of those rows. A cohort is the queries of one
/// form that began together.
#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub rows: Vec<u32>,
    pub error: Option<Error>,
}

impl Barrier {
    /// The tick up to which rows are to take effect.
    pub fn due(&self) -> Tick {
        self.flush.unwrap_or(self.closed)
    }
}

/// Where a block stands in its partition.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placement {
    pub worker: usize,
    pub partition: usize,
    /// Whether the block is history, and has been counted before.
    pub is_replayed: bool,
    pub rows_before: u64,
    pub newest_before: Option<Newest>,
    /// The latest time among the split's earlier rows that are ahead of the machine's clock.
    pub ahead_before: Option<Tick>,
    /// How many of the block's rows count: all of them, unless the job fails at a row.
    pub rows: u64,
    pub verdict: Verdict,
    /// The rows that each cohort skips, in addition to those that the whole job skips.
    pub refusals: BTreeMap<QueryId, Refusal>,
    /// Set if the block's keys must be rewritten, because the input has spelled keys in more than one way.
    pub key_spellings: Option<Arc<KeySpellings>>,
    pub lateness: Option<Tick>,
    /// No row can join before this tick, which is the first not yet reported.
    pub floor: Tick,
}

/// What only the writer needs to know of a round.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RoundSummary {
    pub origins: Vec<Arc<Origin>>,
    pub warnings: Vec<String>,
    /// The rows that stop the job if they enter a result, by number.
    pub suspects: Vec<(u64, Suspect)>,
    /// For each partition: the rows covered by the last extra report (see `Barrier::flush`), and the rows read.
    pub rows: Vec<(u64, u64)>,
    pub watermark: Option<Tick>,
    /// The tick up to which every report has been made, and whether the job's final report is at that tick. The final
    /// report need not fall on the regular schedule.
    pub closed: (Tick, bool),
    pub checkpoint: Option<Progress>,
    pub failure: Option<Error>,
    /// The tick of the report that is to be stored.
    pub stores: Option<Tick>,
    /// The request of a `Stream` that this round answers.
    pub request: Option<Request>,
    /// How the job ends in this round, if it does.
    pub end: Option<End>,
    /// Whether all rows so far are shown, whether or not their report is due.
    pub shows_all: bool,
    /// This field and the next three mirror those of `Barrier`, except that `ends` leaves out pools and tables.
    pub roster: Option<Arc<Roster>>,
    pub ends: Vec<(QueryId, Tick)>,
    pub starts: Vec<QueryId>,
    pub gives_latest_rows: bool,
    /// In the last round: the names of the queries that have stopped early.
    pub stopped: Vec<Box<str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Completed,
    Interrupted,
}

/// What the operators send to the writer.
#[derive(Clone, Serialize, Deserialize)]
pub enum Outcome<R = Row> {
    /// A block's partition, its counts, and its records for the files of `--rejects` and `--late`.
    Counted(usize, Box<Counts>, [Vec<Reject>; 2]),
    Sampled(Vec<R>),
    Reported(Report<R>),
    /// Part of the last result.
    Result(Report<R>),
    /// One worker's preview of one query's result.
    Previewed((QueryId, usize), Box<Preview<R>>),
    Explained(Box<Explanation<R>>),
    /// An operator's share of a checkpoint.
    Saved(Vec<Event<R>>),
    /// Like `Saved`, for rows that all have the same query and event kind. Bare rows take less memory than events.
    SavedRows(QueryId, EventKind, Vec<R>),
    SavedInBulk(QueryId, Box<Bulk>),
    /// A worker's share of the latest rows, as history.
    LatestRows(Vec<R>),
    /// One of many queries cannot go on.
    Stopped(QueryId, Error),
    Failed(Error),
}

impl<R> Outcome<R> {
    /// Sets the query that this outcome belongs to.
    pub fn assign(&mut self, query: QueryId) {
        match self {
            Outcome::Reported(report) | Outcome::Result(report) => report.query = query,
            Outcome::Previewed((own, _), _)
            | Outcome::SavedRows(own, ..)
            | Outcome::SavedInBulk(own, _) => *own = query,
            Outcome::Saved(events) => events.iter_mut().for_each(|event| event.query = query),
            _ => {}
        }
    }
}

/// The id of a skipped record's layout, and the record.
pub type Reject = (u64, ByteBuf);

/// The input of the pool operator. The `u64` in each variant is the worker that it is routed to.
#[derive(Clone, Serialize, Deserialize)]
pub enum Arrival {
    /// Rows for the entities of a pool.
    Partials(Box<NamedPartials>, u64, QueryId),
    /// A row, a replacement, or a row of partials from a checkpoint.
    Event(Event, u64),
}

impl Arrival {
    pub fn worker(&self) -> u64 {
        let (Arrival::Partials(_, worker, _) | Arrival::Event(_, worker)) = self;
        *worker
    }

    pub fn pool(&self) -> QueryId {
        let (Arrival::Partials(.., query) | Arrival::Event(Event { query, .. }, _)) = self;
        *query
    }

    /// A copy that is addressed to another `pool`.
    pub fn for_pool(&self, pool: QueryId) -> Arrival {
        let mut copy = self.clone();
        let (Arrival::Partials(.., query) | Arrival::Event(Event { query, .. }, _)) = &mut copy;
        *query = pool;
        copy
    }
}
