//! `--latest-by`: each row replaces the one before it with the same value.
//!
//! A gate puts each value's rows in order and turns them into upserts. A differential arrangement
//! holds the live collection, and its insertions and retractions are the kernel's events.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use differential_dataflow::operators::arrange::upsert::arrange_from_upsert;
use differential_dataflow::trace::implementations::{ValBuilder, ValSpine};
use foldhash::HashMap;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Capability, Concat, Operator};

use super::context::Context;
use super::messages::{Barrier, Event, Outcome};
use super::parse::VecOutput;
use super::rounds::{Rounds, Time, round_of};
use crate::checkpoint::store::Saved;
use crate::model::{NEVER, Ranked, SharedRow, Tick};

/// A row, and whether it comes from a checkpoint and so has been seen downstream already.
type Entry = (SharedRow, bool);
type Upsert = (Vec<u8>, Option<Entry>, Time);

/// What the tables hold for each row, beyond the row.
const ENTRY_BYTES: usize = 250;

/// Resolves replacements among `events`, in which a restored row is the latest of its value.
/// Returns the events for the kernels, and what the writer is to be sent.
pub fn latest_by<'scope>(
    events: StreamVec<'scope, Time, Event>,
    barriers: StreamVec<'scope, Time, Barrier>,
    context: &Arc<Context>,
) -> (StreamVec<'scope, Time, Event>, StreamVec<'scope, Time, Outcome>) {
    let (worker, workers) = (events.scope().index() as Time, events.scope().peers() as Time);
    let mut builder = OperatorBuilder::new("LatestGate".to_owned(), events.scope());
    let mut event_input = builder.new_input(
        events,
        Exchange::new(|event: &Event| crc32fast::hash(event.row().subject()).into()),
    );
    let mut barrier_input = builder.new_input(barriers, Pipeline);
    let ((upsert_output, upserts), (event_output, bypassing), (outcome_output, outcomes)) =
        (builder.new_output(), builder.new_output(), builder.new_output());
    let (mut upsert_output, mut event_output, mut outcome_output) = (
        VecOutput::from(upsert_output),
        VecOutput::from(event_output),
        VecOutput::from(outcome_output),
    );
    let mut rounds = Rounds::<(Vec<Event>, Option<Barrier>)>::new(3);
    let (context, mut gate, mut accounted) = (context.clone(), Gate::default(), 0);
    builder.build(move |_| {
        move |frontiers| {
            rounds.gather(&mut event_input, |(events, _), more: Vec<Event>| events.extend(more));
            rounds.gather(&mut barrier_input, |(_, barrier), mut barriers: Vec<Barrier>| {
                *barrier = barriers.pop()
            });
            while let Some((capabilities, (events, barrier))) = rounds.next_complete(frontiers) {
                let mut released = Released {
                    time: *capabilities[0].time() + worker,
                    stride: workers,
                    upserts: Vec::new(),
                    events: Vec::new(),
                };
                events.into_iter().for_each(|event| gate.admit(event, &mut released));
                let mut outcomes = Vec::new();
                if let Some(barrier) = barrier {
                    gate.release(barrier.flush.unwrap_or(barrier.closed), &mut released);
                    outcomes.extend(barrier.checkpoint.then(|| Outcome::Saved(gate.save())));
                }
                outcomes
                    .extend(context.account(&mut accounted, gate.bytes).err().map(Outcome::Failed));
                upsert_output
                    .activate()
                    .session(&capabilities[0])
                    .give_container(&mut released.upserts);
                event_output
                    .activate()
                    .session(&capabilities[1])
                    .give_container(&mut released.events);
                outcome_output.activate().session(&capabilities[2]).give_container(&mut outcomes);
            }
        }
    });
    let live = arrange_from_upsert::<
        ValBuilder<Vec<u8>, Entry, _, _>,
        ValSpine<Vec<u8>, Entry, _, _>,
        _,
        _,
    >(upserts, "Latest");
    (to_events(live.as_collection(|_, entry| entry.clone()).inner).concat(bypassing), outcomes)
}

/// A retraction shares its step with the insertion that causes it. Alone, it is an expiry, which
/// the kernel sees to by itself.
fn to_events(updates: StreamVec<'_, Time, (Entry, Time, isize)>) -> StreamVec<'_, Time, Event> {
    updates.unary_frontier(Pipeline, "Replacements", |_, _| {
        let mut waiting: Vec<(Entry, Time, isize)> = Vec::new();
        let mut held: Option<Capability<Time>> = None;
        move |(input, frontier), output| {
            input.for_each(|capability, updates| {
                let least = capability.retain_least(0);
                held = held
                    .take()
                    .into_iter()
                    .chain(least)
                    .min_by_key(|capability| *capability.time());
                waiting.append(updates);
            });
            let Some(capability) = held.take() else { return };
            waiting.sort_by_key(|&(_, time, diff)| (time, diff));
            let complete: Vec<_> = waiting
                .drain(..waiting.partition_point(|(_, time, _)| !frontier.less_equal(time)))
                .collect();
            for round in complete.chunk_by(|a, b| round_of(a.1) == round_of(b.1)) {
                let delayed = capability.delayed(&round[0].1.max(*capability.time()));
                let mut session = output.session(&delayed);
                for step in round.chunk_by(|a, b| a.1 == b.1) {
                    let Some((((row, restored), _, 1), replaced)) = step.split_last() else {
                        continue;
                    };
                    let replaced =
                        replaced.iter().map(|((old, _), ..)| old).filter(|old| !old.is_filtered());
                    session
                        .give_iterator(replaced.map(|old| Event::Replaced(old.clone(), row.joins)));
                    session.give_iterator(
                        (!restored && !row.is_filtered())
                            .then(|| Event::Joins(row.clone()))
                            .into_iter(),
                    );
                }
            }
            held = waiting.first().map(|(_, time, _)| capability.delayed(time));
        }
    })
}

struct Released {
    time: Time,
    /// The number of workers, which take turns at the steps.
    stride: Time,
    upserts: Vec<Upsert>,
    events: Vec<Event>,
}

impl Released {
    /// Each upsert has a step of its own.
    fn upsert(&mut self, subject: &[u8], entry: Option<Entry>) {
        self.upserts.push((subject.to_vec(), entry, self.time));
        self.time += self.stride;
    }
}

#[derive(Default)]
struct Gate {
    /// By when they join, then by time, then by input order.
    queue: BinaryHeap<Reverse<(Tick, Tick, SharedRow)>>,
    latest: HashMap<Vec<u8>, SharedRow>,
    expiries: BTreeSet<(Tick, SharedRow)>,
    bytes: usize,
}

impl Gate {
    fn admit(&mut self, event: Event, released: &mut Released) {
        match event {
            Event::Joins(row) => {
                self.bytes += ENTRY_BYTES + row.size();
                self.queue.push(Reverse((row.joins, row.time, row)));
            }
            Event::Restored(row) => {
                self.bytes += ENTRY_BYTES + row.size();
                self.install(row, true, released);
            }
            other => released.events.push(other),
        }
    }

    fn release(&mut self, until: Tick, released: &mut Released) {
        while self.queue.peek().is_some_and(|Reverse((joins, ..))| *joins <= until) {
            let Some(Reverse((.., row))) = self.queue.pop() else { break };
            if self
                .latest
                .get(row.subject())
                .is_some_and(|latest| (latest.time, latest.n) > (row.time, row.n))
            {
                // It has come after its own successor.
                self.forget(&row);
                released.events.push(Event::Replaced(row.clone(), row.joins));
            } else {
                self.install(row, false, released);
            }
        }
        while let Some((_, row)) =
            self.expiries.first().filter(|(expires, _)| *expires <= until).cloned()
        {
            self.forget(&row);
            self.latest.remove(row.subject());
            released.upsert(row.subject(), None);
        }
    }

    fn install(&mut self, row: SharedRow, restored: bool, released: &mut Released) {
        if let Some(old) = self.latest.insert(row.subject().to_vec(), row.clone()) {
            self.forget(&old);
        }
        self.expiries.extend((row.expires != NEVER).then(|| (row.expires, row.clone())));
        released.upsert(row.subject(), Some((row.clone(), restored)));
    }

    fn forget(&mut self, row: &SharedRow) {
        self.bytes -= ENTRY_BYTES + row.size();
        self.expiries.remove(&(row.expires, row.clone()));
    }

    fn save(&self) -> Vec<Saved> {
        let queued = self.queue.iter().map(|Reverse((.., row))| Saved::Queued(row.clone()));
        queued.chain(self.latest.values().cloned().map(Saved::Latest)).collect()
    }
}
