//! The writer: puts the reports of all workers in order, hands them to the outputs, and saves checkpoints.
//!
//! A job has one writer, on the last worker of the first process. So the output does not depend on the number of
//! workers, but a slow output holds up the job.
//!
//! This file has the writer's state. The work is split by topic:
//!
//! - [`reports`] sorts and writes the reports of a round.
//! - [`round`] completes a round: counts, the checkpoint, the stored table and the end of the job.
//! - [`starts`] shows the first result of a query that has caught up on earlier rows.
//! - [`stops`] stops one query while the others go on.
//! - [`measuring`] and [`along`] give the lines of `measure` that depend on the final fronts.
//! - [`posting`] publishes results for other threads to read.

mod along;
pub mod board;
mod feed;
mod measuring;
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
    /// The sources' callbacks. Each gets the input positions of a checkpoint once the checkpoint has been written.
    /// (These are not the listeners of `/changes`.)
    pub listeners: Vec<Listener>,
    /// `suspects` has the rows that may be totals or comments. `stopped` has the error of each query that has been
    /// stopped, by such a row or for another cause (see `stops.rs`).
    suspects: Suspects,
    stopped: BTreeMap<QueryId, String>,
    /// The queries that had already stopped at the checkpoint. The user is warned again about each that the job still
    /// has.
    inherited: Vec<QueryId>,
    names: Names,
    /// Whether the feeds keep their results. If they do, `feeds` has each query's feed. `kept_bytes` estimates the
    /// memory of `feeds` and `unshown`.
    keeps_results: bool,
    feeds: HashMap<QueryId, Feed>,
    kept_bytes: usize,
    /// The one stateless feed that all queries use when `keeps_results` is false.
    blank: Feed,
    ended: HashSet<QueryId>,
    /// `hold` is the duration of `--hold`. For each query that is delaying a change, `lasting` has the tick at which
    /// its first such change becomes due.
    hold: Tick,
    lasting: BTreeSet<(Tick, QueryId)>,
    /// For a resumed job, the tick of its checkpoint.
    resumed_at: Option<Tick>,
    has_begun: bool,
    /// Every report up to this tick has been written.
    closed: Tick,
    /// `unshown` has the hidden results of the queries that are still catching up on earlier rows. `starting` has the
    /// queries whose results are first shown in this round.
    unshown: HashMap<QueryId, KeptResult>,
    starting: Vec<QueryId>,
    /// For `Measuring::InWriter`: the parts of each report so far, with its label.
    postponed: Vec<(Label, Vec<Report>)>,
    /// For a job that is being rebuilt: the old job's result, until the new result replaces it.
    succession: Option<Succession>,
    /// For the old job of a rebuild: the channel that sends its result to the new job.
    pub heir: Option<Sender<Bequest>>,
    /// `board` is where other threads read the results. Nothing is posted there for a roster older than
    /// `first_version`.
    pub board: Option<Arc<Board>>,
    first_version: u64,
    /// Whether a query has been added, has started or has ended since the board's directory was last posted.
    has_news: bool,
    /// The memory of the reports that have arrived and are not written yet, in bytes.
    pub waiting_bytes: usize,
    accounted: usize,
}

/// What the writer has received so far for one round.
#[derive(Default)]
pub struct Gathered {
    pub summary: Option<RoundSummary>,
    pub reports: Vec<Report>,
    pub others: Vec<Outcome>,
}

impl Writer {
    /// `store` is where checkpoints go, with the job's options to record in each. `hold` is the duration of `--hold`,
    /// and `held` has the changes that the checkpoint was still delaying, grouped by query.
    pub fn new(
        sink: Outputs,
        store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
        hold: Tick,
        held: Vec<Held>,
        queries: Option<Arc<Queries>>,
        context: &Context,
    ) -> Writer {
        let mut writer = Writer {
            sink,
            saver: store.map(|(store, job)| Saver::new(store, job)),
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
            postponed: Vec::new(),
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

    /// Restores the writer's state from a checkpoint: the last tick written, the suspect rows and the stopped queries.
    pub fn resume(&mut self, progress: &Progress) {
        (self.resumed_at, self.closed) = (Some(progress.closed), progress.closed);
        self.suspects = progress.memories().flat_map(|doubts| doubts.suspects.clone()).collect();
        self.stopped.extend(progress.queries.iter().flat_map(|all| all.doubted.clone()));
        self.inherited.extend(self.stopped.keys());
        self.ended.extend(self.stopped.keys());
    }

    /// Ends a query and frees its state. If `at` is given, first writes the removal of the query's result under that
    /// label.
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

    /// Runs `work` on one query's feed, while the outputs use that query's name and settings. Keeps `kept_bytes` and
    /// `lasting` in step with what `work` changes.
    fn with<T>(&mut self, query: QueryId, work: impl FnOnce(&mut Feed, &mut Outputs) -> T) -> T {
        let feed = match self.keeps_results {
            true => {
                self.feeds.entry(query).or_insert_with(|| Feed::new(true, self.hold, Vec::new()))
            }
            false => &mut self.blank,
        };
        self.kept_bytes -= feed.bytes();
        if let Some(tick) = feed.members.next_lasting() {
            self.lasting.remove(&(tick, query));
        }
        self.names.turn_to(query, &mut self.sink);
        let done = work(feed, &mut self.sink);
        self.sink.turn_to(None);
        self.lasting.extend(feed.members.next_lasting().map(|tick| (tick, query)));
        self.kept_bytes += feed.bytes();
        done
    }

    /// Groups `parts` by query, in the order of the list of queries. The parts of each query must be adjacent. Each
    /// query in `others` that has not ended is listed too, with an empty slice if it has no parts.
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

/// The label of the report at `tick`: its time, or the number of rows that it covers if the job has no time field.
fn label(tick: Tick, summary: &RoundSummary, context: &Context) -> Label {
    let rows = summary.rows.iter().map(|&(done, read)| tick.clamp(done.into(), read.into()));
    if context.clock.timed { Label::time(tick) } else { Label::rows(rows.sum()) }
}
