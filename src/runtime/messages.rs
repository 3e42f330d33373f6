//! What a job's operators say to each other.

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
    /// The worker that is to parse it.
    pub worker: usize,
    /// The time of its machine, which only ever goes forwards.
    pub at: Tick,
    pub event: SourceEvent,
}

#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one for each block")]
pub enum SourceEvent {
    /// From the reader. Parsing turns records into [`SourceEvent::Rows`].
    Read(Delivery),
    Rows(Box<BlockSummary>),
    /// Those of `--lookup`, for the blocks that follow.
    Tables(Vec<Arc<SideTable>>),
    /// What the queries to come will read.
    Fields(Arc<Asked>),
    /// Those of `--queries`, from this round on.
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
    /// This signal asks the job to stop.
    Stop(usize),
}

/// Where a replay for new queries begins.
#[derive(Clone, Serialize, Deserialize)]
pub enum Rewind {
    Mark(Box<PartitionProgress>),
    /// With the next block, as no earlier one is kept.
    Present,
    /// With the latest rows, which the table of `--latest-by` must give, and then the next block.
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
    /// The input, if the block is its first.
    pub opens: Option<Arc<Origin>>,
    pub split: u32,
    pub position: Position,
    pub warning: Option<String>,
    pub is_live: bool,
    pub replay: Replay,
    /// When its machine read it.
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
    /// For each form that has met rows: one of its queries, and what it has found.
    pub forms: Vec<(QueryId, Evidence, Vec<Observed>)>,
}

/// Ends a round, and says what every worker is to do in it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Barrier {
    /// A block without a placement came after the job's end.
    pub placements: Vec<Placement>,
    /// Make every report up to this tick.
    pub closed: Tick,
    /// Then make one more, of all up to this tick.
    pub flush: Option<Tick>,
    pub checkpoint: bool,
    pub preview: bool,
    /// A program or a table wants the whole result as it stands, and the writer does not keep it.
    pub gives_result: bool,
    /// The result is complete.
    pub finish: bool,
    /// Read no more. This is the signal that says so, or 0.
    pub last: Option<usize>,
    /// The table of `--latest-by` is to give its rows.
    pub gives_latest_rows: bool,
    /// The queries and pools that have their history now, and are to have a result. In order.
    pub starts: Vec<QueryId>,
    /// The tick of the last report. Those, and the ones that are being replayed, take in all rows up to it.
    pub catches_up: Option<Tick>,
    /// For one query or pool: whether it is being replayed, so that nobody sees its reports.
    pub is_muted: bool,
    /// The partitions that are far ahead, and should wait.
    pub held: Vec<usize>,
    /// The queries from this round on, if they are new.
    pub roster: Option<Arc<Roster>>,
    /// The queries that end, each after its reports up to some tick.
    pub ends: Vec<(QueryId, Tick)>,
    /// Those whose result may hold a sentinel, and is not to be given. In order.
    pub withheld: Vec<QueryId>,
}

/// The rows of a block that a cohort of queries skips, and the error of the first.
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
    /// The latest time among the earlier rows that wait for the clock.
    pub ahead_before: Option<Tick>,
    /// The rows that count: all, unless the job fails at one.
    pub rows: u64,
    pub verdict: Verdict,
    /// By cohort, the further rows that its queries skip.
    pub refusals: BTreeMap<QueryId, Refusal>,
    /// Given if its keys must be rewritten.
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
    /// For each partition, the rows that earlier reports on silence covered, and the rows read.
    pub rows: Vec<(u64, u64)>,
    pub watermark: Option<Tick>,
    /// Every report up to this tick has been made, and whether it is the last, on the schedule or not.
    pub closed: (Tick, bool),
    pub checkpoint: Option<Progress>,
    pub failure: Option<Error>,
    /// The tick of the report that is to be stored.
    pub stores: Option<Tick>,
    /// What a program waits for.
    pub request: Option<Request>,
    /// How the job ends in this round, if it does.
    pub end: Option<End>,
    /// Whether all rows so far are shown, whether or not their report is due.
    pub shows_all: bool,
    /// As in the barrier.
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

/// What the operators have to say to the writer.
#[derive(Clone, Serialize, Deserialize)]
pub enum Outcome<R = Row> {
    /// A block's counts, and its skipped and its dropped records, by partition.
    Counted(usize, Box<Counts>, [Vec<Reject>; 2]),
    Sampled(Vec<R>),
    Reported(Report<R>),
    /// Part of the last result.
    Result(Report<R>),
    /// By query and worker.
    Previewed((QueryId, usize), Box<Preview<R>>),
    Explained(Box<Explanation<R>>),
    /// An operator's share of a checkpoint.
    Saved(Vec<Event<R>>),
    /// The same for rows that are all of one kind, which take a quarter of the memory so.
    SavedRows(QueryId, EventKind, Vec<R>),
    SavedInBulk(QueryId, Box<Bulk>),
    /// A worker's share of the latest rows, as history.
    LatestRows(Vec<R>),
    /// One of many queries cannot go on.
    Stopped(QueryId, Error),
    Failed(Error),
}

impl<R> Outcome<R> {
    /// Says which query it is of.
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

/// A skipped record, and the layout that it has.
pub type Reject = (u64, ByteBuf);

/// What a worker's pools are sent. Each has the number of that worker.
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

    /// The same for another `pool`.
    pub fn for_pool(&self, pool: QueryId) -> Arrival {
        let mut copy = self.clone();
        let (Arrival::Partials(.., query) | Arrival::Event(Event { query, .. }, _)) = &mut copy;
        *query = pool;
        copy
    }
}
