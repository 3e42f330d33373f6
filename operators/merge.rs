//! Keeps each key's result up to date, on the worker that holds the key.
//!
//! Rows wait here for the report at which they join. Each report takes in all that has arrived,
//! expired or been replaced since the one before, as one batch.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Instant;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{Capability, Operator};

use super::context::Context;
use super::messages::{Barrier, Event, Outcome};
use super::rounds::{Rounds, Time};
use super::why::Watchlist;
use crate::checkpoint::store::Saved;
use crate::kernel::keyed_state::KeyedState;
use crate::kernel::plan::{Goal, TooLarge};
use crate::model::{Change, EARLIEST, Error, Ranked, Reason, SharedRow, Tick};
use crate::sink::entry::{Report, too_many_groups};
use crate::sink::preview::Preview;

/// After this many changes the writer gets a turn, so that they do not unranked up.
const CHANGES_PER_TURN: usize = 50_000;

/// Glimpses may take one part in this many of a worker's time.
const PREVIEW_SHARE: u32 = 20;

/// Applies `events` as each round's barrier says, and sends out the changes.
pub fn merge<'scope>(
    events: StreamVec<'scope, Time, Event>,
    barriers: StreamVec<'scope, Time, Barrier>,
    context: &Arc<Context>,
) -> StreamVec<'scope, Time, Outcome> {
    let scope = events.scope();
    // The checksum of no bytes is 0, so a job without keys stays on the writer's worker.
    let by_key = Exchange::new(|event: &Event| crc32fast::hash(event.row().key()).into());
    events.binary_frontier(barriers, by_key, Pipeline, "Merge", |_, info| {
        let activator = scope.activator_for(info.address);
        let mut rounds = Rounds::<(Vec<Event>, Option<Barrier>)>::new(1);
        let mut merger = Merger::new(context.clone(), scope.index());
        let mut unfinished: Option<(Capability<Time>, Option<Barrier>)> = None;
        move |(event_input, event_frontier), (barrier_input, order_frontier), output| {
            rounds.gather(event_input, |(events, _), more: Vec<Event>| events.extend(more));
            rounds.gather(barrier_input, |(_, barrier), mut barriers: Vec<Barrier>| {
                *barrier = barriers.pop()
            });
            while let Some((capability, barrier)) = unfinished.take().or_else(|| {
                let (mut capabilities, (events, barrier)) =
                    rounds.next_complete([event_frontier, order_frontier])?;
                events.into_iter().for_each(|event| merger.admit(event));
                Some((capabilities.remove(0), barrier))
            }) {
                let is_done = merger.run(barrier.as_ref());
                output.session(&capability).give_container(&mut merger.outcomes);
                if !is_done {
                    unfinished = Some((capability, barrier));
                    return activator.activate();
                }
            }
        }
    })
}

struct Merger {
    context: Arc<Context>,
    worker: usize,
    keys: KeyedState,
    /// By tick; then a row's joining before its being replaced.
    waiting: BinaryHeap<Reverse<(Tick, bool, SharedRow)>>,
    waiting_bytes: usize,
    accounted: usize,
    /// Every report up to this tick has been made.
    reported: Tick,
    restoring: bool,
    watchlist: Watchlist,
    /// Whether the rows have changed since the last preview, and when the next may be taken.
    preview: (bool, Instant),
    failed: bool,
    outcomes: Vec<Outcome>,
}

impl Merger {
    fn new(context: Arc<Context>, worker: usize) -> Merger {
        Merger {
            context,
            worker,
            keys: KeyedState::default(),
            waiting: BinaryHeap::new(),
            waiting_bytes: 0,
            accounted: 0,
            reported: EARLIEST,
            restoring: false,
            watchlist: Watchlist::default(),
            preview: (false, Instant::now()),
            failed: false,
            outcomes: Vec::new(),
        }
    }

    fn admit(&mut self, event: Event) {
        let (tick, leaves, row) = match event {
            Event::Joins(row) => (row.joins, false, row),
            Event::Replaced(row, at) => (at, true, row),
            Event::Watched(row, status, replaced) => {
                return self.watchlist.watch(row, status, replaced);
            }
            Event::Restored(row) => {
                self.restoring = true;
                return self.keys.insert(&self.context.spec, row);
            }
        };
        self.waiting_bytes += row.size();
        self.waiting.push(Reverse((tick, leaves, row)));
    }

    /// Carries out an barrier. Returns `false` if it has paused, and is to be called again.
    fn run(&mut self, barrier: Option<&Barrier>) -> bool {
        let outcome = if self.failed { Ok(true) } else { self.try_run(barrier) };
        outcome.unwrap_or_else(|error| {
            self.failed = true;
            self.outcomes.push(Outcome::Failed(error));
            true
        })
    }

    fn try_run(&mut self, barrier: Option<&Barrier>) -> Result<bool, Error> {
        let context = self.context.clone();
        if std::mem::take(&mut self.restoring) {
            let resumed = self.keys.settle(|_, state| {
                if context.tracks_changes { state.resume(&context.spec) } else { Ok(()) }
            });
            resumed.map_err(|excess| self.refusal(excess))?;
            self.preview.0 = true;
        }
        let Some(barrier) = barrier else { return Ok(true) };
        let mut changes = 0;
        while let Some(tick) =
            self.next_report().filter(|&tick| context.tracks_changes && tick <= barrier.closed)
        {
            if changes > CHANGES_PER_TURN {
                return Ok(false);
            }
            changes += self.report(tick, false)?;
            self.reported = tick;
        }
        if let Some(tick) = barrier.flush.or((!context.tracks_changes).then_some(barrier.closed)) {
            self.report(tick, true)?;
        }
        self.reported = barrier.closed;
        context.account(&mut self.accounted, self.keys.bytes() + self.waiting_bytes)?;
        if barrier.checkpoint {
            self.save();
        }
        if barrier.preview && self.preview.0 && (barrier.finish || Instant::now() >= self.preview.1)
        {
            let started = Instant::now();
            let preview = Preview::take(&context.spec, self.keys.iter_mut(), barrier.finish);
            self.outcomes.push(Outcome::Previewed(self.worker, Box::new(preview)));
            self.preview = (false, Instant::now() + started.elapsed() * PREVIEW_SHARE);
        }
        if barrier.finish && context.emits_final {
            self.finish(barrier.closed)?;
        }
        Ok(true)
    }

    /// The first report at which anything happens.
    fn next_report(&self) -> Option<Tick> {
        let next_event = self.waiting.peek().map(|Reverse((tick, ..))| *tick);
        let next = next_event.into_iter().chain(self.keys.next_expiry()).min()?;
        Some(self.context.clock.report_at(next.max(self.reported + 1)))
    }

    /// Brings the keys up to `tick`, and returns the number of changes.
    fn report(&mut self, tick: Tick, extra: bool) -> Result<usize, Error> {
        let Context { spec, tracks_changes, .. } = &*self.context;
        self.keys.expire(tick);
        while self.waiting.peek().is_some_and(|Reverse((due, ..))| *due <= tick) {
            let Some(Reverse((due, leaves, row))) = self.waiting.pop() else { break };
            self.waiting_bytes -= row.size();
            if leaves {
                self.watchlist.note_replacement(&row, due);
                self.keys.remove(&row, Reason::Replaced);
            } else if row.expires > tick {
                self.keys.insert(spec, row);
            }
        }
        let mut size = 0;
        let settled = self.keys.settle(|key, state| {
            self.preview.0 = true;
            let mut changes = Vec::new();
            if *tracks_changes {
                state.report(spec, &mut changes)?
            } else {
                state.settle(spec)
            }
            size += changes
                .iter()
                .map(
                    |change| {
                        if let Change::Groups(groups) = change { groups.members.len() } else { 1 }
                    },
                )
                .sum::<usize>();
            self.outcomes.extend(
                (!changes.is_empty())
                    .then(|| Outcome::Reported(Report { extra, tick, key: key.into(), changes })),
            );
            Ok(())
        });
        settled.map(|()| size).map_err(|excess| self.refusal(excess))
    }

    fn save(&mut self) {
        let waiting = self.waiting.iter().map(|Reverse((tick, leaves, row))| {
            if *leaves { Saved::Replaced(row.clone(), *tick) } else { Saved::Joining(row.clone()) }
        });
        let live =
            self.keys.iter_mut().flat_map(|(_, state)| state.rows().cloned().map(Saved::Live));
        self.outcomes
            .push(Outcome::Saved(live.chain(waiting).chain(self.watchlist.save()).collect()));
    }

    fn finish(&mut self, tick: Tick) -> Result<(), Error> {
        let spec = &self.context.spec;
        if self.context.watched.is_some() {
            self.outcomes.extend(
                self.watchlist
                    .explain(spec, &mut self.keys, tick)
                    .into_iter()
                    .map(Box::new)
                    .map(Outcome::Explained),
            );
            return Ok(());
        }
        let results = self.keys.iter_mut().try_for_each(|(key, state)| {
            let mut changes = Vec::new();
            state.result(spec, &mut changes)?;
            self.outcomes.push(Outcome::Result(Report {
                extra: true,
                tick,
                key: key.into(),
                changes,
            }));
            Ok(())
        });
        results.map_err(|excess| self.refusal(excess))
    }

    fn refusal(&self, excess: TooLarge) -> Error {
        match (excess, self.context.spec.goal) {
            (TooLarge::State, _) => self.context.too_much_state(),
            (excess, Goal::Groups { form, .. }) => {
                too_many_groups(&excess, form, self.context.spec.max_groups)
            }
            _ => self.context.too_much_state(),
        }
    }
}
