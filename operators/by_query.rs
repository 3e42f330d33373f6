//! Gives an operator a separate state for each query. A job with `-q` has a single query, whose id is 0.
//!
//! An operator implements `QueryState` for one query. `ByQuery` hands each state its input and the round's barrier,
//! sets the query id on the outputs, and charges the state's memory to the query. A state is created when its query
//! first has work, and dropped when the query ends or is stopped at a limit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use foldhash::{HashMap, HashSet};

use crate::model::{EARLIEST, Error, Event, NEVER, QueryId, Tick};
use crate::query::many::roster::Roster;
use crate::query::many::roster::{REPLAY_TABLE, SHARED_TABLE};
use crate::query::schema::Schema;
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome};
use crate::runtime::overload;
use crate::runtime::queries::{Queries, QueryForm, StandingQueries, StandingQuery};

/// Previews may take one part in this many of a worker's time.
pub const PREVIEW_SHARE: u32 = 20;

/// A job's context and its queries.
#[derive(Clone)]
pub struct Asking {
    pub context: Arc<Context>,
    /// The queries that the job starts with. Empty with `--queries`, whose queries arrive later in a roster.
    pub first: Arc<StandingQueries>,
    /// With `--queries`: builds the standing queries from a roster.
    pub queries: Option<Arc<Queries>>,
}

impl Asking {
    pub fn new(
        context: Arc<Context>,
        schema: &Arc<Schema>,
        queries: Option<Arc<Queries>>,
    ) -> Asking {
        let first = if queries.is_some() {
            Arc::default()
        } else {
            StandingQueries::of_one(schema.clone(), context.clone())
        };
        Asking { context, first, queries }
    }

    /// The queries of a `roster`.
    pub fn standings(&self, roster: &Arc<Roster>) -> Result<Arc<StandingQueries>, Error> {
        match &self.queries {
            Some(queries) => queries.standings(roster),
            None => Ok(self.first.of_roster(roster.clone())),
        }
    }
}

/// For a program's own dataflow.
impl From<Arc<Context>> for Asking {
    fn from(context: Arc<Context>) -> Asking {
        Asking::new(context, &Arc::new(Schema::blank()), None)
    }
}

pub trait OfQuery {
    fn query(&mut self) -> &mut QueryId;
}

impl<R> OfQuery for Event<R> {
    fn query(&mut self) -> &mut QueryId {
        &mut self.query
    }
}

impl<T> OfQuery for (QueryId, T) {
    fn query(&mut self) -> &mut QueryId {
        &mut self.0
    }
}

/// An operator's state for one query. The state need not know the query's id: `ByQuery` sets it on the outputs.
pub trait QueryState {
    type In: OfQuery;
    type Out: OfQuery;
    type Row;

    /// Whether the state serves several queries, as a pool does, and so sets the query id of each output itself.
    const NAMES_QUERIES: bool = false;

    /// Called when the state is created and whenever the job's queries change. `own` is the id of the state's
    /// query.
    fn renew(&mut self, _own: QueryId, _: &StandingQueries) {}

    fn admit(
        &mut self,
        items: impl Iterator<Item = Self::In>,
        barrier: &Barrier,
        out: &mut Vec<Self::Out>,
    ) -> Result<(), Error>;

    /// Does the work that `barrier` calls for. `since` is the tick up to which the previous barrier had closed.
    /// Returns `false` if the state has paused and must be called again with the same barrier.
    fn run(
        &mut self,
        barrier: &Barrier,
        since: Tick,
        out: &mut Vec<Self::Out>,
        outcomes: &mut Vec<Outcome<Self::Row>>,
    ) -> Result<bool, Error>;

    /// The earliest tick at which the state has work to do even if no more input comes.
    fn next_work(&mut self) -> Option<Tick>;

    /// The bytes that the state has added to its process's memory count.
    fn accounted(&mut self) -> &mut usize;

    /// How many of the `accounted` bytes are charged to other queries, such as the subscribers of a pool.
    fn passed_on(&self) -> usize {
        0
    }

    /// Whether the state holds nothing worth keeping, so that it can be dropped and created again on demand.
    fn is_blank(&self) -> bool {
        false
    }
}

struct Slot<S> {
    state: S,
    standing: Arc<StandingQuery>,
    /// `alarm` is the tick under which the query is listed in `ByQuery::alarms`, or `NEVER` if it is not listed.
    /// `bytes` is what this state has added to `standing.bytes`.
    alarm: Tick,
    bytes: usize,
}

type Start<S> = Box<dyn Fn(&QueryForm) -> S>;

/// The states of all queries in one operator. A query with no input and no work due costs nothing in a round.
pub struct ByQuery<S> {
    asking: Asking,
    start: Start<S>,
    standings: Arc<StandingQueries>,
    slots: HashMap<QueryId, Box<Slot<S>>>,
    alarms: BTreeSet<(Tick, QueryId)>,
    ended: HashSet<QueryId>,
    /// The queries that have yet to run in this round. The last one in the list runs next.
    waiting: Vec<QueryId>,
    closed: Tick,
    /// Whether this round gives previews.
    gives_previews: bool,
    /// The earliest time at which another round may give previews.
    next_preview: Instant,
    /// The value of `control.stops` when this operator last looked for stopped queries whose states it can drop.
    stops: u64,
    /// The bytes that stopped queries are about to free. The memory check allows for them until the round ends.
    leaving_bytes: usize,
    /// After a failure, the job is about to end.
    has_failed: bool,
}

impl<S: QueryState> ByQuery<S> {
    /// `start` creates the state for a query, given the query's form.
    pub fn new(asking: &Asking, start: impl Fn(&QueryForm) -> S + 'static) -> ByQuery<S> {
        ByQuery {
            asking: asking.clone(),
            start: Box::new(start),
            standings: asking.first.clone(),
            slots: HashMap::default(),
            alarms: BTreeSet::new(),
            ended: HashSet::default(),
            waiting: Vec::new(),
            closed: EARLIEST,
            gives_previews: true,
            next_preview: Instant::now(),
            stops: 0,
            leaving_bytes: 0,
            has_failed: false,
        }
    }

    /// The queries in the round of a `barrier`.
    pub fn standings_at(&self, barrier: &Barrier) -> Arc<StandingQueries> {
        let new = barrier.roster.as_ref().and_then(|roster| self.asking.standings(roster).ok());
        new.unwrap_or_else(|| self.standings.clone())
    }

    /// The logic for [`at_barriers`](super::rounds::at_barriers).
    pub fn step(
        &mut self,
        items: impl Iterator<Item = S::In>,
        barrier: &Barrier,
        out: &mut Vec<S::Out>,
        outcomes: &mut Vec<Outcome<S::Row>>,
    ) -> bool {
        if self.has_failed {
            return true;
        }
        let begun = if self.waiting.is_empty() {
            self.begin(items, barrier, out, outcomes)
        } else {
            Ok(())
        };
        begun.and_then(|()| self.run(barrier, out, outcomes)).unwrap_or_else(|error| {
            self.has_failed = true;
            outcomes.push(Outcome::Failed(error));
            true
        })
    }

    fn begin(
        &mut self,
        items: impl Iterator<Item = S::In>,
        barrier: &Barrier,
        out: &mut Vec<S::Out>,
        outcomes: &mut Vec<Outcome<S::Row>>,
    ) -> Result<(), Error> {
        if let Some(roster) = &barrier.roster {
            self.standings = self.asking.standings(roster)?;
            self.ended.retain(|&query| self.standings.get(query).is_some());
            self.slots.iter_mut().for_each(|(&id, slot)| slot.state.renew(id, &self.standings));
            if self.standings.get(REPLAY_TABLE).is_none() {
                // The replay table is gone from the roster. Run it up to this barrier, so that it catches up with
                // the shared table, which its pools follow from here on.
                self.end(REPLAY_TABLE, barrier.closed, out, outcomes)?;
            }
        }
        let stops = self.asking.context.control.stops.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.stops, stops) != stops {
            let leaving =
                self.slots.iter().filter(|(_, slot)| overload::is_leaving(&slot.standing));
            self.waiting.extend(leaving.map(|(&query, _)| query));
        }
        self.leaving_bytes = 0;
        let mut items = items.peekable();
        while let Some(query) = items.peek_mut().map(|item| *item.query()) {
            let mut own = std::iter::from_fn(|| {
                items.peek_mut().is_some_and(|item| *item.query() == query).then(|| items.next())?
            });
            self.with(query, out, outcomes, |state, out, _| state.admit(&mut own, barrier, out))?;
            own.for_each(drop);
            self.waiting.push(query);
        }
        for &(query, closed) in &barrier.ends {
            self.end(query, closed, out, outcomes)?;
            if let Some(standing) = self.standings.get(query) {
                standing.named.ended.store(true, Ordering::Relaxed);
            }
            self.ended.insert(query);
        }
        self.waiting.extend(barrier.starts.iter().filter(|id| self.slots.contains_key(id)));
        if barrier.gives_latest_rows {
            self.waiting.push(SHARED_TABLE);
        }
        self.gives_previews =
            barrier.preview && (barrier.finish || Instant::now() >= self.next_preview);
        if barrier.checkpoint || self.gives_previews || barrier.gives_result || barrier.finish {
            self.waiting.extend(self.slots.keys());
        }
        self.waiting
            .extend(self.alarms.range(..=(barrier.due(), QueryId::MAX)).map(|&(_, query)| query));
        self.waiting.sort_unstable_by(|a, b| b.cmp(a));
        self.waiting.dedup();
        Ok(())
    }

    fn run(
        &mut self,
        barrier: &Barrier,
        out: &mut Vec<S::Out>,
        outcomes: &mut Vec<Outcome<S::Row>>,
    ) -> Result<bool, Error> {
        let Barrier { closed, flush, checkpoint, finish, .. } = *barrier;
        let (started, since, preview) =
            (Instant::now(), self.closed, barrier.preview && self.gives_previews);
        let mut own = Barrier { closed, flush, finish, ..Barrier::default() };
        while let Some(&query) = self.waiting.last() {
            own.is_muted = self.standings.roster.is_behind(query);
            // A query that is still replaying its history gives no preview and saves no checkpoint. After a
            // restart, its history is replayed from the beginning.
            (own.checkpoint, own.preview) = (checkpoint && !own.is_muted, preview && !own.is_muted);
            let starts = barrier.starts.binary_search(&query).is_ok();
            own.catches_up = barrier.catches_up.filter(|_| own.is_muted || starts);
            own.gives_latest_rows = barrier.gives_latest_rows && query == SHARED_TABLE;
            own.gives_result = barrier.gives_result
                && !own.is_muted
                && barrier.withheld.binary_search(&query).is_err();
            if self.with(query, out, outcomes, |state, out, outcomes| {
                state.run(&own, since, out, outcomes)
            })? == Some(false)
            {
                return Ok(false);
            }
            self.waiting.pop();
            if let Some(slot) = self.slots.get_mut(&query) {
                let alarm = slot.state.next_work().unwrap_or(NEVER);
                if alarm != slot.alarm {
                    self.alarms.remove(&(std::mem::replace(&mut slot.alarm, alarm), query));
                    if alarm != NEVER {
                        self.alarms.insert((alarm, query));
                    }
                }
                // At the end of a job with many queries, drop each state at once, because writing the results needs
                // the memory. The state of a lone query is freed only after its result has been written.
                if finish && self.standings.all.len() > 1 || slot.state.is_blank() {
                    self.forget(query);
                }
            }
        }
        if preview {
            self.next_preview = started + started.elapsed() * PREVIEW_SHARE;
        }
        self.closed = closed;
        Ok(true)
    }

    /// Calls `work` on the state of `query`, creating the state if needed, and sets the query id on what `work`
    /// emits. Returns `None` if the query has ended or has been stopped.
    fn with<T>(
        &mut self,
        query: QueryId,
        out: &mut Vec<S::Out>,
        outcomes: &mut Vec<Outcome<S::Row>>,
        work: impl FnOnce(&mut S, &mut Vec<S::Out>, &mut Vec<Outcome<S::Row>>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let slot = match self.slots.get_mut(&query) {
            Some(slot) if overload::is_leaving(&slot.standing) => {
                let standing = slot.standing.clone();
                self.give_up(&standing, outcomes);
                return Ok(None);
            }
            Some(slot) => slot,
            None => {
                if self.ended.contains(&query) {
                    return Ok(None);
                }
                let Some(standing) = self.standings.get(query).cloned() else { return Ok(None) };
                let mut state = (self.start)(&standing.form);
                state.renew(query, &self.standings);
                self.slots.entry(query).or_insert(Box::new(Slot {
                    state,
                    standing,
                    alarm: NEVER,
                    bytes: 0,
                }))
            }
        };
        let before = (out.len(), outcomes.len());
        let done = work(&mut slot.state, out, outcomes).map(Some);

        if !S::NAMES_QUERIES {
            out[before.0..].iter_mut().for_each(|item| *item.query() = query);
        }
        outcomes[before.1..].iter_mut().for_each(|outcome| outcome.assign(query));
        let bytes = (*slot.state.accounted()).saturating_sub(slot.state.passed_on());
        slot.standing.bytes.fetch_add(
            bytes as isize - std::mem::replace(&mut slot.bytes, bytes) as isize,
            Ordering::Relaxed,
        );
        if let Err(error) = done {
            let standing = slot.standing.clone();
            overload::stop(&standing, error, &self.standings)?;
            out.truncate(before.0);
            outcomes.truncate(before.1);
            self.give_up(&standing, outcomes);
            return Ok(None);
        }
        self.check_memory(outcomes)?;
        done
    }

    /// Stops the costliest of many queries, if the process holds too much.
    fn check_memory(&mut self, outcomes: &mut Vec<Outcome<S::Row>>) -> Result<(), Error> {
        let context = &self.asking.context;
        let allowed = context.plan.limits.max_bytes.saturating_add(self.leaving_bytes);
        if context.has_queries && context.control.state_bytes() > allowed {
            let costliest;
            (costliest, self.leaving_bytes) = overload::relieve(&self.standings, context)?;
            if let Some(standing) = costliest {
                self.give_up(&standing, outcomes);
            }
        }
        Ok(())
    }

    /// Drops the state of a query that has been stopped. The writer must learn of the stop in this same round, or a
    /// checkpoint could lack some of the query's rows and still count the query as running.
    fn give_up(&mut self, standing: &StandingQuery, outcomes: &mut Vec<Outcome<S::Row>>) {
        let query = standing.named.id;
        outcomes
            .extend(standing.overload.get().map(|error| Outcome::Stopped(query, error.clone())));
        self.forget(query);
        self.ended.insert(query);
    }

    /// Drops the state of a query, after its reports up to `closed`.
    fn end(
        &mut self,
        query: QueryId,
        closed: Tick,
        out: &mut Vec<S::Out>,
        outcomes: &mut Vec<Outcome<S::Row>>,
    ) -> Result<(), Error> {
        let (last, since) = (Barrier { closed, ..Barrier::default() }, self.closed);
        if self.slots.contains_key(&query) {
            self.with(query, out, outcomes, |state, out, outcomes| {
                while !state.run(&last, since, out, outcomes)? {}
                Ok(())
            })?;
        }
        self.forget(query);
        Ok(())
    }

    fn forget(&mut self, query: QueryId) {
        if let Some(mut slot) = self.slots.remove(&query) {
            self.alarms.remove(&(slot.alarm, query));
            self.asking.context.control.account(slot.state.accounted(), 0);
            slot.standing.bytes.fetch_sub(slot.bytes as isize, Ordering::Relaxed);
        }
    }
}
