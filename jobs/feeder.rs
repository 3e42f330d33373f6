//! Puts what a process reads into the dataflow, no faster than it is written out.
//!
//! Timely has no back-pressure, so the feeder keeps a bounded number of rounds in flight. It is
//! also where wall-clock time enters: silence, idle partitions and the arrival clock.

use super::lookups::Lookups;
use super::query_list::QueryList;
use super::rebuild::Recall;
use super::replay::{Past, Replayer};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::TryRecvError;
use std::time::{Duration, Instant};

use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::Worker;

use crate::model::{Error, ErrorKind, Tick, wall_clock};
use crate::query::schema::Timing;
use crate::runtime::context::{Context, Storing, Supply, Viewer};
use crate::runtime::messages::{Barrier, Round, SourceEvent, SourceMessage};
use crate::source::block::Block;
use crate::source::delivery::{Delivery, Reader, Reading};
use crate::source::history::History;
use crate::source::input::Input;
use crate::source::position::Position;
use crate::source::transport::{Lifetime, Source};

/// After this much silence, a live input gets a report.
const SILENCE: Duration = Duration::from_millis(100);

/// How often time is looked at while nothing else happens.
const TICK: Duration = Duration::from_millis(20);

/// A longer pause in feeding was ours, and is not held against the input.
const STALL: Duration = Duration::from_secs(1);

/// For this long after a push, the next one is awaited without parking. Waking a thread takes longer than a small push.
pub const NEXT_PUSH: Duration = Duration::from_micros(200);
/// A smaller block of a live input is parsed on the spot, which is quicker than waking a worker.
const SMALL_BLOCK: usize = 4 << 10;

const TURNS: u32 = 4;

/// What one process feeds in.
pub struct Feed {
    pub source: Arc<dyn Source>,
    pub reading: Reading,
    pub position: Position,
    pub partition: usize,
    /// The workers that parse its blocks.
    pub workers: Range<usize>,
    /// Those of its own process, which the slice of a table cannot leave.
    pub own: Range<usize>,
    pub idle_timeout: Duration,
    pub lookups: Lookups,
    pub query_list: Option<QueryList>,
    pub history: Option<Arc<History>>,
    /// For a job that is being rebuilt: where it gets its rows, and where its input goes on after them.
    pub rebuild: Option<(Recall, Position)>,
}

/// What the feeder hears from the dataflow.
#[derive(Default)]
pub struct Signals {
    is_last: Cell<bool>,
    held: RefCell<Vec<usize>>,
    /// The round after the latest into which any process has put something.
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
    timing: Timing,
    signals: Rc<Signals>,
    reader: Option<Reader>,
    partition: usize,
    workers: std::iter::Cycle<Range<usize>>,
    own: std::iter::Cycle<Range<usize>>,
    in_flight: Round,
    idle_timeout: Duration,
    /// Whether any input is live, and whether all count as live.
    live: (bool, bool),
    /// Since when the input has been silent, unless that has been reported.
    silent_since: Option<Instant>,
    /// When each split that is not idle last had a block.
    splits: BTreeMap<u32, Instant>,
    /// The last time given out. The system's clock may be set back; this one never is.
    clock: Tick,
    /// Whether rows are timed by their arrival.
    stamps: bool,
    /// No further row can be said to have arrived before this time.
    earliest_arrival: Tick,
    /// What the reader has delivered, and has to wait for the tables that it needs.
    deferred: Option<Delivery>,
    /// Since when the input has been listened to without a break.
    listening_since: Tick,
    last_look: Instant,
    last_packet: Instant,
    stopping: bool,
    lookups: Lookups,
    query_list: Option<QueryList>,
    replayer: Replayer,
    /// It counts the turns, of which the input gets one in [`TURNS`] during a replay.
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
            // The blocks of many queries are large, and wait with the scores of every form.
            workers if context.has_queries => 2 * workers - 2,
            1 => 2,
            workers => workers + 4,
        };
        let all_live = feed.source.lifetime() == Lifetime::Endless || feed.reading.speed.is_some();
        let live = (all_live || feed.source.inputs().first().is_some_and(Input::is_pipe), all_live);
        let (now, mut replayer) = (
            Instant::now(),
            Replayer::new(&feed.reading.settings, feed.history, feed.position.kept),
        );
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
            timing: feed.reading.settings.demand.timing.clone(),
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
            idle_timeout: feed.idle_timeout,
            live,
            silent_since: Some(now),
            splits: [(0, now)].into(),
            clock: 0,
            stamps: false,
            earliest_arrival: 0,
            deferred: None,
            listening_since: wall_clock(),
            last_look: now,
            last_packet: now,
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
                    (self.partition, self.clock, self.request_after(&event));
                messages.advance_to(round);
                let mut send =
                    |worker, event| messages.send(SourceMessage { partition, worker, at, event });
                if event.is_for_all_workers() {
                    let others = (0..worker.peers()).filter(|&other| other != own);
                    others.for_each(|other| send(other, event.clone()));
                }
                [event].into_iter().chain(request).for_each(|event| send(own, event));
                calls.send(round);
                (round, self.last_packet) = (round + 1, Instant::now());
            }
            // With nothing for a round that another process has begun, pass.
            round = round.max(self.signals.next_round.get());
            messages.advance_to(round);
            calls.advance_to(round);
            if self.context.supply == Supply::Pushed && self.last_packet.elapsed() < NEXT_PUSH {
                worker.step();
                if !probe.less_than(&round) {
                    std::thread::yield_now();
                }
            } else {
                worker.step_or_park(Some(TICK));
            }
        }
    }

    /// The worker that is to parse a block: the one with the least to do, or in a cluster each in turn.
    fn parser(&mut self, event: &SourceEvent, own: usize) -> usize {
        let SourceEvent::Read(Delivery::Records(block, _)) = event else { return own };
        let is_small = block.origin.live && block.size() <= SMALL_BLOCK;
        let Some(backlogs) = self.context.control.backlogs.get() else {
            let turns = if block.table.is_some() { &mut self.own } else { &mut self.workers };
            return if is_small { own } else { turns.next().unwrap_or(own) };
        };
        // Of equally idle workers, this one comes last: it also feeds and sequences.
        let backlog = |&worker: &usize| backlogs[worker].load(Ordering::Relaxed);
        let idlest = (0..backlogs.len()).rev().min_by_key(backlog);
        let parser = idlest.filter(|_| !is_small).unwrap_or(own);
        backlogs[parser].fetch_add(1, Ordering::Relaxed);
        parser
    }

    /// A program's request, if one follows this block at once. It then shares the block's round.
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

    /// Queries and tables go in even if the dataflow lacks room, since earlier rounds may be waiting for the first tables.
    fn next_event(&mut self, has_room: bool) -> Option<SourceEvent> {
        if self.deferred.as_ref().is_some_and(|delivery| !self.must_wait(delivery)) {
            let delivery = self.deferred.take_if(|_| has_room)?;
            return Some(self.admit(delivery, Instant::now()));
        }
        // The rows of a checkpoint come in the first round, and so must its queries.
        let event = self
            .replayer
            .next_notice()
            .or_else(|| self.query_list.as_mut()?.next_event(&self.context));
        let event = event.or_else(|| self.lookups.next_event(&self.context));
        if event.is_some() || !has_room {
            return event;
        }
        if let Some(signal) =
            self.context.control.signal().filter(|_| self.partition == 0 && !self.stopping)
        {
            self.stopping = true;
            if self.replayer.is_rebuilding() {
                // Nothing has been written, and the old checkpoint stays.
                self.context.control.stopped_by.store(signal, Ordering::Relaxed);
                self.context.control.end(Ok(()));
            }
            return Some(SourceEvent::Stop(signal));
        }
        self.clock = wall_clock().max(self.clock + 1000);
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

    /// Whether a `delivery` calls for the results of all queries, and some have none yet.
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
                let received = *block.received.get_or_insert(self.clock);
                block.arrival = self.is_timed_by_arrival(block)?.then_some(received);
            }
            Ok(event)
        };
        next().unwrap_or_else(|error| {
            self.stopping = true;
            Some(SourceEvent::Read(Delivery::Failure(error)))
        })
    }

    /// The next event of the input, or of the time that passes.
    fn listen(&mut self) -> Option<SourceEvent> {
        let now = Instant::now();
        let is_held = self.signals.held.borrow().contains(&self.partition)
            || self.replayer.is_full()
            || self.deferred.is_some();
        if is_held || now - std::mem::replace(&mut self.last_look, now) > STALL {
            self.splits.values_mut().chain(&mut self.silent_since).for_each(|since| *since = now);
            self.listening_since = self.clock;
        }
        if !self.reader.as_ref().is_some_and(Reader::is_current) {
            self.listening_since = self.clock;
        }
        let can_idle = self.live.0 && self.reader.is_some();
        if let Some((&split, _)) =
            self.splits.iter().find(|&(_, &since)| can_idle && now - since > self.idle_timeout)
        {
            self.splits.remove(&split);
            return Some(SourceEvent::Idle(split));
        }
        let reader = self.reader.as_ref().filter(|_| !is_held && !self.stopping);
        let delivery = match reader.map(|reader| reader.deliveries.try_recv()) {
            Some(Ok(delivery)) => delivery,
            Some(Err(TryRecvError::Disconnected)) => {
                let message = "the reader panicked; this is a bug in skystream";
                Delivery::Failure(Error::new(ErrorKind::Bug, message))
            }
            _ => return self.passing_time(now),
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

    fn passing_time(&mut self, now: Instant) -> Option<SourceEvent> {
        // A program says when it is done for now.
        if self.live.0
            && self.context.supply != Supply::Pushed
            && self.silent_since.take_if(|since| now - *since >= SILENCE).is_some()
        {
            return Some(SourceEvent::Quiet);
        }
        let is_listening =
            self.live.0 && self.context.clock.timed && self.listening_since < self.clock;
        if is_listening
            && !self.stopping
            && now - self.last_packet >= if self.stamps { TICK } else { SILENCE }
        {
            self.earliest_arrival = self.clock + 1000;
            return Some(SourceEvent::Listening(self.listening_since));
        }
        let has_timers = self.context.viewer != Viewer::Nobody
            || self.context.stores == Storing::Regularly
            || self.context.checkpoint_every.is_some()
            || self.context.partitions > 1;
        (has_timers && self.partition == 0 && now - self.last_packet >= SILENCE)
            .then_some(SourceEvent::Pulse)
    }

    fn admit(&mut self, mut delivery: Delivery, now: Instant) -> SourceEvent {
        match &mut delivery {
            Delivery::Records(block, _) => {
                self.live.0 = self.live.1 || block.origin.live;
                self.splits.insert(block.split, now);
                self.silent_since = Some(now);
                if let Err(error) = self.stamp(block) {
                    return self.admit(Delivery::Failure(error), now);
                }
            }
            Delivery::Splits(splits) => {
                self.splits = splits.iter().map(|&split| (split, now)).collect()
            }
            Delivery::End | Delivery::Failure(_) => self.reader = None,
            _ => {}
        }
        match self.replayer.keep(&mut delivery, &self.context) {
            Ok(()) => SourceEvent::Read(delivery),
            Err(error) => self.admit(Delivery::Failure(error), now),
        }
    }

    /// Gives a block the time of its arrival, if its rows need a time and have none.
    fn stamp(&mut self, block: &mut Block) -> Result<(), Error> {
        let received = *block.received.get_or_insert(self.clock);
        if self.is_timed_by_arrival(block)? {
            let arrival = self.earliest_arrival.max(received);
            (block.received, block.arrival) = (Some(arrival), Some(arrival));
            (self.stamps, self.earliest_arrival) = (true, arrival + 1000);
        }
        Ok(())
    }

    fn is_timed_by_arrival(&self, block: &Block) -> Result<bool, Error> {
        let has_times = !self.timing.fields(block.origin.layout.format().is_posts()).is_empty();
        let needs_time = self.context.clock.timed && block.size() > 0 && !has_times;
        if needs_time && !block.origin.live {
            return Err(Error::usage(format!(
                "{}: a file's rows need a time of their own here; name its field with --time, or use --window-rows instead",
                block.origin.place
            )));
        }
        Ok(needs_time)
    }
}
