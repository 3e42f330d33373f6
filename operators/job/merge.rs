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

use super::Setup;
use super::clock::DAWN;
use super::keys::Keys;
use super::messages::{Event, Order, Outcome};
use super::rounds::{Rounds, Time};
use super::verdicts::Watchlist;
use crate::Error;
use crate::kernel::change::{Change, Goal, Reason, TooLarge};
use crate::kernel::{Ranked, Tick};
use crate::runtime::checkpoint::Saved;
use crate::sink::{Glimpse, Report, too_many_groups};
use crate::source::row::SharedRow;

/// After this many changes the writer gets a turn, so that they do not pile up.
const CHANGES_PER_TURN: usize = 50_000;

/// Glimpses may take one part in this many of a worker's time.
const GLIMPSE_SHARE: u32 = 20;

/// Applies `events` as each round's order says, and sends out the changes.
pub fn merge<'scope>(
    events: StreamVec<'scope, Time, Event>,
    orders: StreamVec<'scope, Time, Order>,
    setup: &Arc<Setup>,
) -> StreamVec<'scope, Time, Outcome> {
    let scope = events.scope();
    // The checksum of no bytes is 0, so a job without keys stays on the writer's worker.
    let by_key = Exchange::new(|event: &Event| crc32fast::hash(event.row().key()).into());
    events.binary_frontier(orders, by_key, Pipeline, "Merge", |_, info| {
        let activator = scope.activator_for(info.address);
        let mut rounds = Rounds::<(Vec<Event>, Option<Order>)>::new(1);
        let mut merger = Merger::new(setup.clone(), scope.index());
        let mut unfinished: Option<(Capability<Time>, Option<Order>)> = None;
        move |(event_input, event_frontier), (order_input, order_frontier), output| {
            rounds.gather(event_input, |(events, _), more: Vec<Event>| events.extend(more));
            rounds.gather(order_input, |(_, order), mut orders: Vec<Order>| *order = orders.pop());
            while let Some((capability, order)) = unfinished.take().or_else(|| {
                let (mut capabilities, (events, order)) =
                    rounds.next_complete([event_frontier, order_frontier])?;
                events.into_iter().for_each(|event| merger.admit(event));
                Some((capabilities.remove(0), order))
            }) {
                let is_done = merger.run(order.as_ref());
                output.session(&capability).give_container(&mut merger.outcomes);
                if !is_done {
                    unfinished = Some((capability, order));
                    return activator.activate();
                }
            }
        }
    })
}

struct Merger {
    setup: Arc<Setup>,
    worker: usize,
    keys: Keys,
    /// By tick; then a row's joining before its being replaced.
    waiting: BinaryHeap<Reverse<(Tick, bool, SharedRow)>>,
    waiting_bytes: usize,
    accounted: usize,
    /// Every report up to this tick has been made.
    reported: Tick,
    restoring: bool,
    watchlist: Watchlist,
    /// Whether the rows have changed since the last glimpse, and when the next may be taken.
    glimpse: (bool, Instant),
    failed: bool,
    outcomes: Vec<Outcome>,
}

impl Merger {
    fn new(setup: Arc<Setup>, worker: usize) -> Merger {
        Merger {
            setup,
            worker,
            keys: Keys::default(),
            waiting: BinaryHeap::new(),
            waiting_bytes: 0,
            accounted: 0,
            reported: DAWN,
            restoring: false,
            watchlist: Watchlist::default(),
            glimpse: (false, Instant::now()),
            failed: false,
            outcomes: Vec::new(),
        }
    }

    fn admit(&mut self, event: Event) {
        let (tick, leaves, row) = match event {
            Event::Joins(row) => (row.joins, false, row),
            Event::Replaced(row, at) => (at, true, row),
            Event::Watched(row, fate, replaced) => {
                return self.watchlist.watch(row, fate, replaced);
            }
            Event::Restored(row) => {
                self.restoring = true;
                return self.keys.insert(&self.setup.spec, row);
            }
        };
        self.waiting_bytes += row.size();
        self.waiting.push(Reverse((tick, leaves, row)));
    }

    /// Carries out an order. Returns `false` if it has paused, and is to be called again.
    fn run(&mut self, order: Option<&Order>) -> bool {
        let outcome = if self.failed { Ok(true) } else { self.try_run(order) };
        outcome.unwrap_or_else(|error| {
            self.failed = true;
            self.outcomes.push(Outcome::Failed(error));
            true
        })
    }

    fn try_run(&mut self, order: Option<&Order>) -> Result<bool, Error> {
        let setup = self.setup.clone();
        if std::mem::take(&mut self.restoring) {
            let resumed = self.keys.settle(|_, tracker| {
                if setup.tracks_changes { tracker.resume(&setup.spec) } else { Ok(()) }
            });
            resumed.map_err(|excess| self.refusal(excess))?;
            self.glimpse.0 = true;
        }
        let Some(order) = order else { return Ok(true) };
        let mut changes = 0;
        while let Some(tick) =
            self.next_report().filter(|&tick| setup.tracks_changes && tick <= order.closed)
        {
            if changes > CHANGES_PER_TURN {
                return Ok(false);
            }
            changes += self.report(tick, false)?;
            self.reported = tick;
        }
        if let Some(tick) = order.flush.or((!setup.tracks_changes).then_some(order.closed)) {
            self.report(tick, true)?;
        }
        self.reported = order.closed;
        setup.account(&mut self.accounted, self.keys.bytes() + self.waiting_bytes)?;
        if order.checkpoint {
            self.save();
        }
        if order.glimpse && self.glimpse.0 && (order.finish || Instant::now() >= self.glimpse.1) {
            let started = Instant::now();
            let glimpse = Glimpse::take(&setup.spec, self.keys.iter_mut(), order.finish);
            self.outcomes.push(Outcome::Glimpsed(self.worker, Box::new(glimpse)));
            self.glimpse = (false, Instant::now() + started.elapsed() * GLIMPSE_SHARE);
        }
        if order.finish && setup.emits_final {
            self.finish(order.closed)?;
        }
        Ok(true)
    }

    /// The first report at which anything happens.
    fn next_report(&self) -> Option<Tick> {
        let next_event = self.waiting.peek().map(|Reverse((tick, ..))| *tick);
        let next = next_event.into_iter().chain(self.keys.next_expiry()).min()?;
        Some(self.setup.clock.report_at(next.max(self.reported + 1)))
    }

    /// Brings the keys up to `tick`, and returns the number of changes.
    fn report(&mut self, tick: Tick, extra: bool) -> Result<usize, Error> {
        let Setup { spec, tracks_changes, .. } = &*self.setup;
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
        let settled = self.keys.settle(|key, tracker| {
            self.glimpse.0 = true;
            let mut changes = Vec::new();
            if *tracks_changes {
                tracker.report(spec, &mut changes)?
            } else {
                tracker.settle(spec)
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
            self.keys.iter_mut().flat_map(|(_, tracker)| tracker.rows().cloned().map(Saved::Live));
        self.outcomes
            .push(Outcome::Saved(live.chain(waiting).chain(self.watchlist.save()).collect()));
    }

    fn finish(&mut self, tick: Tick) -> Result<(), Error> {
        let spec = &self.setup.spec;
        if self.setup.watched.is_some() {
            self.outcomes.extend(
                self.watchlist
                    .judge(spec, &mut self.keys, tick)
                    .into_iter()
                    .map(Box::new)
                    .map(Outcome::Judged),
            );
            return Ok(());
        }
        let results = self.keys.iter_mut().try_for_each(|(key, tracker)| {
            let mut changes = Vec::new();
            tracker.result(spec, &mut changes)?;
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
        match (excess, self.setup.spec.goal) {
            (TooLarge::State, _) => self.setup.too_much_state(),
            (excess, Goal::Groups { form, .. }) => {
                too_many_groups(&excess, form, self.setup.spec.max_groups)
            }
            _ => self.setup.too_much_state(),
        }
    }
}
