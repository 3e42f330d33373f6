//! Puts what a process reads into the dataflow, no faster than it is written out.
//!
//! Timely has no back-pressure, so the feeder keeps a bounded number of rounds in flight. It is
//! also where wall-clock time enters: silence, idle partitions and the arrival clock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::TryRecvError;
use std::time::{Duration, Instant};

use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::Worker;

use crate::Error;
use crate::kernel::Tick;
use crate::operators::job::Setup;
use crate::operators::job::messages::{News, Order, Packet};
use crate::operators::job::rounds::{ROUND, Time};
use crate::source::block::{Block, Delivery, Position};
use crate::source::input::Input;
use crate::source::reader::{self, Reader, Sources};

/// After this much silence, a live input gets a report.
const SILENCE: Duration = Duration::from_millis(100);

/// How often time is looked at while nothing else happens.
const TICK: Duration = Duration::from_millis(20);

/// A longer pause in feeding was ours, and is not held against the input.
const STALL: Duration = Duration::from_secs(1);

/// A smaller block of a live input is parsed on the spot, which is quicker than waking a worker.
const SMALL_BLOCK: usize = 4 << 10;

/// What one process feeds in.
pub struct Feed {
    pub sources: Sources,
    pub position: Position,
    pub partition: usize,
    /// The workers that parse its blocks, in turn.
    pub workers: Range<usize>,
    pub idle_timeout: Duration,
}

/// What the feeder hears from the dataflow.
#[derive(Default)]
pub struct Signals {
    is_last: Cell<bool>,
    held: RefCell<Vec<usize>>,
    /// The latest round into which any process has put something.
    called: Cell<Time>,
}

impl Signals {
    pub fn note(&self, order: &Order) {
        self.is_last.set(self.is_last.get() || order.last.is_some());
        self.held.borrow_mut().clone_from(&order.held);
    }

    pub fn note_call(&self, round: Time) {
        self.called.set(self.called.get().max(round));
    }
}

pub struct Feeder {
    setup: Arc<Setup>,
    signals: Rc<Signals>,
    reader: Option<Reader>,
    partition: usize,
    workers: std::iter::Cycle<Range<usize>>,
    in_flight: Time,
    idle_timeout: Duration,
    /// Whether any input is live, and whether all count as live.
    live: (bool, bool),
    /// Since when the input has been silent, unless that has been reported.
    silent_since: Option<Instant>,
    /// When each lane that is not idle last had a block.
    lanes: BTreeMap<u32, Instant>,
    /// The last time given out, for each lane on the arrival clock.
    arrivals: BTreeMap<u32, Tick>,
    last_look: Instant,
    last_packet: Instant,
    stopping: bool,
}

impl Feeder {
    pub fn new(feed: Feed, setup: Arc<Setup>, signals: Rc<Signals>) -> Feeder {
        let sources = &feed.sources;
        let all_live = sources.follow
            || sources.speed.is_some()
            || matches!(sources.inputs[..], [Input::Kafka(_)]);
        let (now, live) = (
            Instant::now(),
            (all_live || sources.inputs.first().is_some_and(Input::is_pipe), all_live),
        );
        Feeder {
            reader: Some(reader::spawn(
                feed.sources,
                feed.position,
                setup.control.bytes_read.clone(),
            )),
            setup,
            signals,
            partition: feed.partition,
            in_flight: match feed.workers.len() {
                1 => 4,
                workers => (2 * workers).max(12) as Time,
            },
            workers: feed.workers.cycle(),
            idle_timeout: feed.idle_timeout,
            live,
            silent_since: Some(now),
            lanes: [(0, now)].into(),
            arrivals: BTreeMap::new(),
            last_look: now,
            last_packet: now,
            stopping: false,
        }
    }

    /// Feeds and steps until the ledger has called the last round.
    pub fn run(
        mut self,
        worker: &mut Worker,
        mut packets: InputHandleVec<Time, Packet>,
        mut calls: InputHandleVec<Time, Time>,
        probe: &ProbeHandle<Time>,
    ) {
        // Round 0 is for the rows of a checkpoint.
        let mut round = ROUND;
        while !self.signals.is_last.get() && !self.setup.control.has_ended() {
            while !probe.less_than(&round.saturating_sub(self.in_flight * ROUND)) {
                let Some(news) = self.next_news() else { break };
                let is_large = matches!(&news, News::Read(Delivery::Records(block, _)) if !block.origin.live || block.bytes.len() > SMALL_BLOCK);
                let parser = if is_large { self.workers.next() } else { None };
                packets.advance_to(round);
                packets.send(Packet {
                    partition: self.partition,
                    worker: parser.unwrap_or(worker.index()),
                    news,
                });
                calls.send(round);
                (round, self.last_packet) = (round + ROUND, Instant::now());
            }
            // With nothing for a round that another process has begun, pass.
            round = round.max(self.signals.called.get() + ROUND);
            packets.advance_to(round);
            calls.advance_to(round);
            worker.step_or_park(Some(TICK));
        }
    }

    fn next_news(&mut self) -> Option<News> {
        if let Some(signal) =
            self.setup.control.signal().filter(|_| self.partition == 0 && !self.stopping)
        {
            self.stopping = true;
            return Some(News::Stop(signal));
        }
        let now = Instant::now();
        let is_held = self.signals.held.borrow().contains(&self.partition);
        if is_held || now - std::mem::replace(&mut self.last_look, now) > STALL {
            self.lanes.values_mut().chain(&mut self.silent_since).for_each(|since| *since = now);
        }
        let can_idle = self.live.0 && self.reader.is_some();
        if let Some((&lane, _)) =
            self.lanes.iter().find(|&(_, &since)| can_idle && now - since > self.idle_timeout)
        {
            self.lanes.remove(&lane);
            return Some(News::Idle(lane));
        }
        match self
            .reader
            .as_ref()
            .filter(|_| !is_held && !self.stopping)
            .map(|reader| reader.deliveries.try_recv())
        {
            Some(Ok(delivery)) => Some(News::Read(self.admit(delivery, now))),
            Some(Err(TryRecvError::Disconnected)) => Some(News::Read(self.admit(
                Delivery::Failure(Error::data("the reader panicked; this is a bug in skystream")),
                now,
            ))),
            _ => self.passing_time(now),
        }
    }

    fn passing_time(&mut self, now: Instant) -> Option<News> {
        if self.live.0 && self.silent_since.take_if(|since| now - *since >= SILENCE).is_some() {
            return Some(News::Quiet);
        }
        let is_stale = |time: Tick| wall_clock() - time >= TICK.as_nanos() as Tick;
        if let Some((&lane, time)) =
            self.arrivals.iter_mut().find(|(_, time)| self.reader.is_some() && is_stale(**time))
        {
            *time = wall_clock();
            return Some(News::Clock(lane, *time));
        }
        let has_timers = self.setup.glimpses
            || self.setup.checkpoint_every.is_some()
            || self.setup.partitions > 1;
        (has_timers && self.partition == 0 && now - self.last_packet >= SILENCE)
            .then_some(News::Pulse)
    }

    fn admit(&mut self, mut delivery: Delivery, now: Instant) -> Delivery {
        match &mut delivery {
            Delivery::Records(block, _) => {
                self.live.0 = self.live.1 || block.origin.live;
                self.lanes.insert(block.lane, now);
                self.silent_since = Some(now);
                if let Err(error) = self.stamp(block) {
                    return self.admit(Delivery::Failure(error), now);
                }
            }
            Delivery::Lanes(lanes) => self.lanes = lanes.iter().map(|&lane| (lane, now)).collect(),
            Delivery::End | Delivery::Failure(_) => self.reader = None,
            Delivery::Warning(_) => {}
        }
        delivery
    }

    /// Gives a block the time of its arrival, if its rows need a time and have none.
    fn stamp(&mut self, block: &mut Block) -> Result<(), Error> {
        if !self.setup.clock.timed
            || block.bytes.is_empty()
            || !self.setup.schema.time_fields(block.origin.layout.is_tweets()).is_empty()
        {
            return Ok(());
        }
        if !block.origin.live {
            return Err(Error::usage(format!(
                "{}: a file's rows need a time of their own here; name its field with --time, or use --window-rows",
                block.origin.name
            )));
        }
        // The system's clock may be set back; this one never is.
        let time = self.arrivals.entry(block.lane).or_insert(0);
        *time = wall_clock().max(*time + 1000);
        block.arrival = Some(*time);
        Ok(())
    }
}

/// The time now, to the microsecond.
fn wall_clock() -> Tick {
    Tick::from(jiff::Timestamp::now().as_microsecond()) * 1000
}
