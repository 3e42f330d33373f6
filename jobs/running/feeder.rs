//! Feeds what a process reads into the dataflow, no faster than the results are written.
//!
//! Timely has no back-pressure, so the feeder limits the rounds in flight: with one query and four workers, to about
//! eight. Each round gets one event: a change of the queries or tables, a block of the input or of a replay, or a
//! notice that time has passed. A program's request may share the round of the block before it.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::Worker;

use super::timekeeper::{TICK, Timekeeper};
use crate::jobs::queries::query_list::QueryList;
use crate::jobs::recovery::rebuild::Recall;
use crate::jobs::recovery::replay::{Past, Replayer};
use crate::jobs::tables::lookups::Lookups;
use crate::runtime::context::{Context, Supply};
use crate::runtime::messages::{Barrier, Round, SourceEvent, SourceMessage};
use crate::source::delivery::{Delivery, Reader, Reading};
use crate::source::position::Position;
use crate::source::retention::history::History;
use crate::source::transport::Source;

/// How long a thread polls for a program's next push, or for the reply, before it parks. Waking a parked thread takes
/// longer than processing a small push.
pub const NEXT_PUSH: Duration = Duration::from_micros(200);
/// A live input's block of up to this many bytes is parsed by the feeder's own worker. That is quicker than waking
/// another.
const SMALL_BLOCK: usize = 4 << 10;

/// During a replay, the input gets one turn in this many.
const TURNS: u32 = 4;

/// What one process feeds in.
pub struct Feed {
    pub source: Arc<dyn Source>,
    pub reading: Reading,
    pub position: Position,
    pub partition: usize,
    /// The workers that parse its blocks.
    pub workers: Range<usize>,
    /// The workers of this process. A block that is a slice of a typed table can only go to these.
    pub own: Range<usize>,
    pub idle_timeout: Duration,
    pub lookups: Lookups,
    pub query_list: Option<QueryList>,
    pub history: Option<Arc<History>>,
    /// For a rebuild: where the earlier rows come from, and the position at which the input resumes afterwards.
    pub rebuild: Option<(Recall, Position)>,
}

/// What the feeder hears from the dataflow.
#[derive(Default)]
pub struct Signals {
    is_last: Cell<bool>,
    held: RefCell<Vec<usize>>,
    /// One more than the latest round that any process has fed.
    next_round: Cell<Round>,
}

impl Signals {
    pub fn note(&self, barrier: &Barrier) {
        self.is_last.set(self.is_last.get() || barrier.last.is_some());
        self.held.borrow_mut().clone_from(&barrier.held);
    }

    pub fn note_call(&self, round: Round) {
        self.next_round.set(self.next_round.get().max(round + 1));
    }
}

pub struct Feeder {
    context: Arc<Context>,
    time: Timekeeper,
    signals: Rc<Signals>,
    reader: Option<Reader>,
    partition: usize,
    workers: std::iter::Cycle<Range<usize>>,
    own: std::iter::Cycle<Range<usize>>,
    in_flight: Round,
    /// A delivery that is held back until its lookup tables have been sent, or until a replay has ended.
    deferred: Option<Delivery>,
    stopping: bool,
    lookups: Lookups,
    query_list: Option<QueryList>,
    replayer: Replayer,
    turn: u32,
    /// The input, until it is opened. A job that is being rebuilt opens it after the rebuild.
    unopened: Option<(Arc<dyn Source>, Reading, Position)>,
}

impl Feeder {
    pub fn new(feed: Feed, context: Arc<Context>, signals: Rc<Signals>) -> Feeder {
        let control = &context.control;
        let _ = control.feeder.set(std::thread::current());
        if context.processes == 1 {
            control.backlogs.get_or_init(|| feed.own.clone().map(|_| 0.into()).collect());
        }
        let in_flight = match feed.workers.len() {
            // With many queries, keep fewer rounds in flight: each block carries the scores of every form.
            workers if context.has_queries => 2 * workers - 2,
            1 => 2,
            workers => workers + 4,
        };
        let mut replayer = Replayer::new(&feed.reading.settings, feed.history, feed.position.kept);
        if let Some((recall, position)) = feed.rebuild {
            let past = match recall {
                Recall::Input => {
                    let start = Position { order: position.order.clone(), ..Position::default() };
                    let reading = Reading {
                        speed: None,
                        journal: None,
                        until: Some(position.clone()),
                        ..feed.reading.clone()
                    };
                    Past::Input(feed.source.clone().open(reading, start, Arc::default()))
                }
                Recall::Blocks(blocks) => Past::Blocks(blocks),
                Recall::Latest(rows) => Past::Latest(rows),
                Recall::Nothing => Past::Over,
            };
            replayer.rebuild(past, position, &context);
        }
        Feeder {
            time: Timekeeper::new(&*feed.source, &feed.reading, feed.idle_timeout, context.clone()),
            reader: None,
            unopened: Some((feed.source, feed.reading, feed.position)),
            replayer,
            turn: 0,
            context,
            signals,
            partition: feed.partition,
            in_flight: in_flight as Round,
            workers: feed.workers.cycle(),
            own: feed.own.cycle(),
            deferred: None,
            stopping: false,
            lookups: feed.lookups,
            query_list: feed.query_list,
        }
    }

    /// Feeds and steps until the sequencer has called the last round.
    pub fn run(
        mut self,
        worker: &mut Worker,
        mut messages: InputHandleVec<Round, SourceMessage>,
        mut calls: InputHandleVec<Round, Round>,
        probe: &ProbeHandle<Round>,
    ) {
        let mut round: Round = 0;
        while !self.signals.is_last.get() && !self.context.control.has_ended() {
            while let Some(event) =
                self.next_event(!probe.less_than(&round.saturating_sub(self.in_flight)))
            {
                let own = self.parser(&event, worker.index());
                let (partition, at, request) =
                    (self.partition, self.time.clock, self.request_after(&event));
                messages.advance_to(round);
                let mut send =
                    |worker, event| messages.send(SourceMessage { partition, worker, at, event });
                if event.is_for_all_workers() {
                    let others = (0..worker.peers()).filter(|&other| other != own);
                    others.for_each(|other| send(other, event.clone()));
                }
                [event].into_iter().chain(request).for_each(|event| send(own, event));
                calls.send(round);
                (round, self.time.last_event) = (round + 1, Instant::now());
            }
            // Skip the rounds that other processes have begun, so that they do not wait for this one.
            round = round.max(self.signals.next_round.get());
            messages.advance_to(round);
            calls.advance_to(round);
            if self.context.supply == Supply::Pushed && self.time.last_event.elapsed() < NEXT_PUSH {
                worker.step();
                if !probe.less_than(&round) {
                    std::thread::yield_now();
                }
            } else {
                worker.step_or_park(Some(TICK));
            }
        }
    }

    /// Picks the worker that parses a block: the one with the shortest backlog, or in a cluster each in turn.
    fn parser(&mut self, event: &SourceEvent, own: usize) -> usize {
        let SourceEvent::Read(Delivery::Records(block, _)) = event else { return own };
        let is_small = block.origin.live && block.size() <= SMALL_BLOCK;
        let Some(backlogs) = self.context.control.backlogs.get() else {
            let turns = if block.table.is_some() { &mut self.own } else { &mut self.workers };
            return if is_small { own } else { turns.next().unwrap_or(own) };
        };
        // Among equally idle workers, prefer the last, because worker 0 also runs the feeder and the sequencer.
        let backlog = |&worker: &usize| backlogs[worker].load(Ordering::Relaxed);
        let idlest = (0..backlogs.len()).rev().min_by_key(backlog);
        let parser = if is_small { own } else { idlest.unwrap_or(own) };
        backlogs[parser].fetch_add(1, Ordering::Relaxed);
        parser
    }

    /// If a program's request is already waiting behind this block, returns the request so that both share a round.
    fn request_after(&mut self, event: &SourceEvent) -> Option<SourceEvent> {
        if self.context.supply == Supply::Pushed
            && matches!(event, SourceEvent::Read(Delivery::Records(..)))
            && !self.is_behind()
        {
            self.deferred = self.reader.as_ref()?.deliveries.try_recv().ok();
        }
        let is_behind = self.is_behind();
        self.deferred
            .take_if(|next| matches!(next, Delivery::Request(_)) && !is_behind)
            .map(SourceEvent::Read)
    }

    /// The next event to feed, if any. Pending queries and tables go in even without `has_room`, because earlier rounds
    /// may be waiting for them.
    fn next_event(&mut self, has_room: bool) -> Option<SourceEvent> {
        if self.deferred.as_ref().is_some_and(|delivery| !self.must_wait(delivery)) {
            if !has_room {
                return None;
            }
            let delivery = self.deferred.take()?;
            return Some(self.admit(delivery, Instant::now()));
        }
        // A checkpoint's rows enter in the first round, so its queries must come before anything else.
        let event = self
            .replayer
            .next_notice()
            .or_else(|| self.query_list.as_mut()?.next_event(has_room, &self.context));
        let event =
            event.or_else(|| self.lookups.next_event(self.query_list.as_ref(), &self.context));
        if event.is_some() || !has_room {
            return event;
        }
        if self.partition == 0
            && !self.stopping
            && let Some(signal) = self.context.control.signal()
        {
            self.stopping = true;
            if self.replayer.is_rebuilding() {
                // End at once. A rebuild has written nothing yet, and the old checkpoint is still valid.
                self.context.control.stopped_by.store(signal, Ordering::Relaxed);
                self.context.control.end(Ok(()));
            }
            return Some(SourceEvent::Stop(signal));
        }
        self.time.read_clock();
        self.turn = self.turn.wrapping_add(1);
        if self.replayer.is_rebuilding() {
            return self.replay();
        }
        if let Some((source, reading, position)) = self.unopened.take() {
            self.reader =
                Some(source.open(reading, position, self.context.control.bytes_read.clone()));
        }
        match self.turn % TURNS {
            0 => self.listen().or_else(|| self.replay()),
            _ => self.replay().or_else(|| self.listen()),
        }
    }

    fn is_behind(&self) -> bool {
        self.replayer.is_busy(self.query_list.as_ref())
    }

    /// Whether `delivery` needs the results of all queries while some query is still being replayed.
    fn must_wait(&self, delivery: &Delivery) -> bool {
        matches!(delivery, Delivery::End | Delivery::Tail | Delivery::Request(_))
            && self.is_behind()
    }

    /// The next event of a replay.
    fn replay(&mut self) -> Option<SourceEvent> {
        if self.stopping {
            return None;
        }
        let mut next = || {
            let mut event = self.replayer.next_event(self.query_list.as_mut(), &self.context)?;
            if let Some(SourceEvent::Read(Delivery::Records(block, _))) = &mut event {
                self.time.stamp_again(block)?;
            }
            Ok(event)
        };
        next().unwrap_or_else(|error| {
            self.stopping = true;
            Some(SourceEvent::Read(Delivery::Failure(error)))
        })
    }

    /// The next event from the input, or else a notice that time has passed.
    fn listen(&mut self) -> Option<SourceEvent> {
        let now = Instant::now();
        let is_held = self.signals.held.borrow().contains(&self.partition)
            || self.replayer.is_full()
            || self.deferred.is_some();
        let is_current = self.reader.as_ref().is_some_and(Reader::is_current);
        self.time.look(now, is_held, is_current);
        if let Some(split) = self.reader.as_ref().and_then(|_| self.time.idle_split(now)) {
            return Some(SourceEvent::Idle(split));
        }
        let reader = if is_held || self.stopping { None } else { self.reader.as_ref() };
        let Some(delivery) = reader.and_then(Reader::try_next) else {
            return self.time.passing(now, self.partition, self.stopping);
        };
        if self.must_wait(&delivery) {
            self.deferred = Some(delivery);
            return None;
        }
        let Some(tables) = self.lookups.before(&delivery) else {
            return Some(self.admit(delivery, now));
        };
        self.deferred = Some(delivery);
        Some(tables)
    }

    fn admit(&mut self, mut delivery: Delivery, now: Instant) -> SourceEvent {
        if matches!(delivery, Delivery::End | Delivery::Failure(_)) {
            self.reader = None;
        }
        let noted = self.time.note(&mut delivery, now);
        match noted.and_then(|()| self.replayer.keep(&mut delivery, &self.context)) {
            Ok(()) => SourceEvent::Read(delivery),
            Err(error) => self.admit(Delivery::Failure(error), now),
        }
    }
}
