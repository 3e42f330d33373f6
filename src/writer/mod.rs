//! Hands each round's results to the sink in order, and saves checkpoints.
//!
//! This file has the writer's state. Its work is in [`reports`], [`round`], [`starts`], [`stops`] and [`posting`].

pub mod board;
mod feed;
mod members;
mod names;
mod output_order;
mod posting;
mod reports;
mod results;
mod round;
mod saving;
mod snapshots;
mod starts;
mod stops;
pub mod succession;
mod telling;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::Sender;
use std::sync::{Arc, PoisonError};

use foldhash::{HashMap, HashSet};

use crate::checkpoint::state::{Held, Progress};
use crate::checkpoint::store::CheckpointWriter;
use crate::doubts::suspects::Suspects;
use crate::model::{EARLIEST, QueryId, Report, Tick};
use crate::runtime::context::Context;
use crate::runtime::messages::{Outcome, RoundSummary};
use crate::runtime::queries::Queries;
use crate::sink::destination::Halt;
use crate::sink::entry::Label;
use crate::sink::kept::KeptResult;
use crate::sink::output::Outputs;
use crate::source::transport::Listener;
use board::Board;
use feed::Feed;
use names::Names;
use saving::Saver;
use succession::{Bequest, Succession};

/// A job's outputs, and what it keeps of the result for them.
pub struct Writer {
    pub sink: Outputs,
    saver: Option<Saver>,
    /// They hear of the positions in each checkpoint, once it has been written.
    pub listeners: Vec<Listener>,
    /// The rows that may be totals or comments, and the queries that such a row has stopped, with the error.
    suspects: Suspects,
    stopped: BTreeMap<QueryId, String>,
    /// The queries that had stopped before the checkpoint. The user is told of those that are still in the file.
    inherited: Vec<QueryId>,
    names: Names,
    /// Whether the feeds keep their results; and if so, the feeds and their total size.
    keeps_results: bool,
    feeds: HashMap<QueryId, Feed>,
    kept_bytes: usize,
    /// Stands for every feed if they keep nothing.
    blank: Feed,
    ended: HashSet<QueryId>,
    /// `--hold`, and for each query that holds a change back, the tick at which that will have lasted.
    hold: Tick,
    lasting: BTreeSet<(Tick, QueryId)>,
    /// For a resumed job, the tick of its checkpoint.
    resumed_at: Option<Tick>,
    has_begun: bool,
    /// Every report up to this tick has been written.
    closed: Tick,
    /// The results of the queries that are behind, and the queries that get their first result in this round.
    unshown: HashMap<QueryId, KeptResult>,
    starting: Vec<QueryId>,
    /// For a job that is being rebuilt: what it takes the place of.
    succession: Option<Succession>,
    /// For the old job of a rebuild: where its result goes.
    pub heir: Option<Sender<Bequest>>,
    /// Where applications read the results, and the version of the roster that the job starts with.
    pub board: Option<Arc<Board>>,
    first_version: u64,
    /// Whether a query has come, started or ended since the board last heard.
    has_news: bool,
    /// The size of the reports that wait for their turn.
    pub waiting_bytes: usize,
    accounted: usize,
}

/// What has come of one round.
#[derive(Default)]
pub struct Gathered {
    pub summary: Option<RoundSummary>,
    pub reports: Vec<Report>,
    pub others: Vec<Outcome>,
}

impl Writer {
    /// Checkpoints go to a `store`, stamped with some options. It goes on from the changes that one has `held`.
    pub fn new(
        sink: Outputs,
        store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
        (hold, held): (Tick, Vec<Held>),
        queries: Option<Arc<Queries>>,
        context: &Context,
    ) -> Writer {
        let mut writer = Writer {
            sink,
            saver: store.map(Saver::new),
            names: Names::new(queries),
            keeps_results: context.output.keeps_result(),
            feeds: HashMap::default(),
            kept_bytes: 0,
            blank: Feed::new(false, hold, Vec::new()),
            ended: HashSet::default(),
            hold,
            lasting: BTreeSet::new(),
            listeners: Vec::new(),
            suspects: Suspects::default(),
            stopped: BTreeMap::new(),
            inherited: Vec::new(),
            resumed_at: None,
            has_begun: false,
            closed: EARLIEST,
            unshown: HashMap::default(),
            starting: Vec::new(),
            succession: None,
            heir: None,
            board: None,
            first_version: 0,
            has_news: true,
            waiting_bytes: 0,
            accounted: 0,
        };
        for held in held.chunk_by(|a, b| a.query == b.query) {
            writer.with(held[0].query, |feed, _| *feed = Feed::new(true, hold, held.to_vec()));
        }
        writer
    }

    /// Goes on from a checkpoint's `progress`.
    pub fn resume(&mut self, progress: &Progress) {
        (self.resumed_at, self.closed) = (Some(progress.closed), progress.closed);
        self.suspects = progress.memories().flat_map(|doubts| doubts.suspects.clone()).collect();
        self.stopped.extend(progress.queries.iter().flat_map(|all| all.doubted.clone()));
        self.inherited.extend(self.stopped.keys());
        self.ended.extend(self.stopped.keys());
    }

    /// Ends a query. A feed takes the query's result back, in the report `at` a label.
    fn end(&mut self, query: QueryId, at: Option<&Label>, context: &Context) -> Result<(), Halt> {
        if let Some(at) = at {
            self.with(query, |feed, sink| feed.end(at, context.plan.threads, sink))?;
        }
        self.kept_bytes -= self.feeds.remove(&query).map_or(0, |feed| feed.bytes());
        self.kept_bytes -= self.unshown.remove(&query).map_or(0, |result| result.bytes());
        self.ended.insert(query);
        self.has_news = true;
        self.sink.forget(query);
        Ok(())
    }

    /// Does `work` on the feed of one query, which the outputs then speak of.
    fn with<T>(&mut self, query: QueryId, work: impl FnOnce(&mut Feed, &mut Outputs) -> T) -> T {
        let feed = match self.keeps_results {
            true => {
                self.feeds.entry(query).or_insert_with(|| Feed::new(true, self.hold, Vec::new()))
            }
            false => &mut self.blank,
        };
        self.kept_bytes -= feed.bytes();
        feed.members.next_lasting().map(|tick| self.lasting.remove(&(tick, query)));
        self.names.turn_to(query, &mut self.sink);
        let done = work(feed, &mut self.sink);
        self.sink.turn_to(None);
        self.lasting.extend(feed.members.next_lasting().map(|tick| (tick, query)));
        self.kept_bytes += feed.bytes();
        done
    }

    /// The `parts` of each query, which stand together, and none for each of the `others`; in the file's order.
    fn in_order<'a>(
        &self,
        parts: &'a mut [Report],
        others: Vec<QueryId>,
    ) -> Vec<(QueryId, &'a mut [Report])> {
        let of_queries = parts.chunk_by_mut(|a, b| a.query == b.query);
        let mut all = Vec::from_iter(of_queries.map(|parts| (parts[0].query, parts)));
        let others = others.into_iter().filter(|query| !self.ended.contains(query));
        all.extend(others.map(|query| (query, &mut [][..])));
        if all.len() > 1 {
            all.sort_by_cached_key(|&(query, _)| (self.names.position(query), query));
            all.dedup_by_key(|(query, _)| *query);
        }
        all
    }

    pub fn account(&mut self, context: &Context) -> Result<(), Halt> {
        Ok(context.account(&mut self.accounted, self.kept_bytes + self.waiting_bytes)?)
    }

    pub fn publish(&self, context: &Context) {
        *context.control.counts.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(self.sink.counts().clone());
    }
}

/// What a report at `tick` is called: its time, or the rows that it covers.
fn label(tick: Tick, summary: &RoundSummary, context: &Context) -> Label {
    let rows = summary.rows.iter().map(|&(done, read)| tick.clamp(done.into(), read.into()));
    if context.clock.timed { Label::time(tick) } else { Label::rows(rows.sum()) }
}
