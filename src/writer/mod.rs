//! Hands each round's results to the sink in order, and saves checkpoints.
//!
//! This file has the writer's state. Its work is in [`reports`], [`round`] and [`stops`].

mod feed;
mod members;
mod names;
mod output_order;
mod reports;
mod results;
mod round;
mod snapshots;
mod stops;
mod suspects;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};

use foldhash::{HashMap, HashSet};

use crate::checkpoint::state::{Held, Progress};
use crate::checkpoint::store::CheckpointWriter;
use crate::model::{Error, QueryId, Report, Tick};
use crate::runtime::context::Context;
use crate::runtime::messages::{Outcome, RoundSummary};
use crate::runtime::queries::Queries;
use crate::sink::destination::Halt;
use crate::sink::entry::Label;
use crate::sink::output::Outputs;
use crate::sink::settings::Emit;
use crate::source::transport::Listener;
use feed::Feed;
use names::Names;
use suspects::SuspectCheck;

/// A job's outputs, and what it keeps of the result for them.
pub struct Writer {
    pub sink: Outputs,
    /// Where checkpoints go, and the options that they are stamped with.
    pub store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
    pub listener: Option<Listener>,
    suspects: SuspectCheck,
    names: Names,
    /// The feeds that keep a result, and their total size.
    feeds: HashMap<QueryId, Feed>,
    kept_bytes: usize,
    ended: HashSet<QueryId>,
    /// `--hold`, and for each query that holds a change back, the tick at which that will have lasted.
    hold: Tick,
    lasting: BTreeSet<(Tick, QueryId)>,
    /// For a resumed job, the tick of its checkpoint.
    resumed_at: Option<Tick>,
    has_begun: bool,
    /// The size of the reports that wait for their turn.
    pub waiting_bytes: usize,
    accounted: usize,
}

/// What has come of one round.
#[derive(Default)]
pub struct Gathered {
    pub summary: Option<RoundSummary>,
    pub restated: Vec<Report>,
    pub reports: Vec<Report>,
    pub others: Vec<Outcome>,
}

impl Writer {
    /// Goes on from the changes that a checkpoint has `held`.
    pub fn new(
        sink: Outputs,
        store: Option<(CheckpointWriter, BTreeMap<String, String>)>,
        (hold, held): (Tick, Vec<Held>),
        queries: Option<Arc<Queries>>,
    ) -> Writer {
        let (feeds, ended, lasting) = Default::default();
        let mut writer = Writer {
            sink,
            store,
            names: Names::new(queries),
            feeds,
            kept_bytes: 0,
            ended,
            hold,
            lasting,
            listener: None,
            suspects: SuspectCheck::default(),
            resumed_at: None,
            has_begun: false,
            waiting_bytes: 0,
            accounted: 0,
        };
        for held in held.chunk_by(|a, b| a.query == b.query) {
            writer.with(held[0].query, |feed, _| *feed = Feed::new(hold, held.to_vec()));
        }
        writer
    }

    /// Goes on from a checkpoint's `progress`.
    pub fn resume(&mut self, progress: &Progress) {
        (self.resumed_at, self.suspects) = (Some(progress.closed), SuspectCheck::resumed(progress));
        self.ended.extend(self.suspects.stopped.keys());
    }

    fn forget(&mut self, query: QueryId) {
        self.feeds.remove(&query);
        self.suspects.shown.remove(&query);
        self.ended.insert(query);
        self.sink.forget(query);
    }

    /// Does `work` on the feed of one query, which the outputs then speak of.
    fn with<T>(&mut self, query: QueryId, work: impl FnOnce(&mut Feed, &mut Outputs) -> T) -> T {
        let mut blank = Feed::new(self.hold, Vec::new());
        let feed = match self.sink.settings.emit {
            Emit::Members | Emit::Snapshots => self.feeds.entry(query).or_insert(blank),
            Emit::Final | Emit::Changes => &mut blank,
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
        let mut all = Vec::from_iter(
            parts.chunk_by_mut(|a, b| a.query == b.query).map(|parts| (parts[0].query, parts)),
        );
        all.extend(
            others
                .into_iter()
                .filter(|query| !self.ended.contains(query))
                .map(|query| (query, &mut [][..])),
        );
        if all.len() > 1 {
            all.sort_by_cached_key(|&(query, _)| (self.names.position(query), query));
            all.dedup_by_key(|(query, _)| *query);
        }
        all
    }

    pub fn account(&mut self, context: &Context) -> Result<(), Halt> {
        let accounted = context.account(&mut self.accounted, self.kept_bytes + self.waiting_bytes);
        Ok(accounted.map_err(|error: Error| self.names.now.blame(error, None, context))?)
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
