//! Where wall-clock time enters a job: silence, idle splits, and the times of rows that have none of their own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::{Error, Tick, wall_clock};
use crate::query::schema::Timing;
use crate::runtime::context::{Context, Storing, Supply, Viewer};
use crate::runtime::messages::SourceEvent;
use crate::source::block::Block;
use crate::source::delivery::{Delivery, Reading};
use crate::source::files::input::Input;
use crate::source::transport::{Lifetime, Source};

/// After this much silence, a live input gets a report.
const SILENCE: Duration = Duration::from_millis(100);

/// How often the feeder checks the clock while it has nothing to feed.
pub const TICK: Duration = Duration::from_millis(20);

/// If the feeder has not polled the input for this long, the job itself stalled. That time does not count as silence.
const STALL: Duration = Duration::from_secs(1);

pub struct Timekeeper {
    context: Arc<Context>,
    timing: Timing,
    idle_timeout: Duration,
    /// Whether the input now being read is live. `are_all_live` is true for an endless source and with `--speed`.
    is_live: bool,
    are_all_live: bool,
    /// Since when the input has been silent, unless that has been reported.
    silent_since: Option<Instant>,
    /// When each split that is not idle last had a block.
    splits: BTreeMap<u32, Instant>,
    /// The last wall-clock reading, in nanoseconds. The system's clock may be set back, but this value only increases.
    pub clock: Tick,
    /// Whether rows are timed by their arrival.
    stamps: bool,
    /// The earliest arrival time that the next block may be given, so that its rows are not behind the watermark.
    earliest_arrival: Tick,
    /// Since when the input has been listened to without a break.
    listening_since: Tick,
    last_look: Instant,
    /// When the feeder last put anything into the dataflow.
    pub last_event: Instant,
}

impl Timekeeper {
    pub fn new(
        source: &dyn Source,
        reading: &Reading,
        idle_timeout: Duration,
        context: Arc<Context>,
    ) -> Timekeeper {
        let are_all_live = source.lifetime() == Lifetime::Endless || reading.speed.is_some();
        let now = Instant::now();
        Timekeeper {
            context,
            timing: reading.settings.demand.timing.clone(),
            idle_timeout,
            is_live: are_all_live || source.inputs().first().is_some_and(Input::is_pipe),
            are_all_live,
            silent_since: Some(now),
            splits: [(0, now)].into(),
            clock: 0,
            stamps: false,
            earliest_arrival: 0,
            listening_since: wall_clock(),
            last_look: now,
            last_event: now,
        }
    }

    pub fn read_clock(&mut self) {
        self.clock = wall_clock().max(self.clock + 1000);
    }

    /// Records that the feeder polls the input. While the job holds the input back (`is_held`), that time does not
    /// count as silence. `is_current` is false while the source has a backlog.
    pub fn look(&mut self, now: Instant, is_held: bool, is_current: bool) {
        let has_paused = is_held || now - std::mem::replace(&mut self.last_look, now) > STALL;
        if has_paused {
            self.splits.values_mut().chain(&mut self.silent_since).for_each(|since| *since = now);
        }
        if has_paused || !is_current {
            self.listening_since = self.clock;
        }
    }

    /// A split that has just become idle.
    pub fn idle_split(&mut self, now: Instant) -> Option<u32> {
        let is_idle =
            |_: &u32, since: &mut Instant| self.is_live && now - *since > self.idle_timeout;
        self.splits.extract_if(.., is_idle).next().map(|(split, _)| split)
    }

    /// The event, if one is due, that tells the dataflow that time has passed while the input delivers nothing.
    pub fn passing(
        &mut self,
        now: Instant,
        partition: usize,
        is_stopping: bool,
    ) -> Option<SourceEvent> {
        // A program that pushes rows asks for its own reports, so its silence triggers none.
        if self.is_live
            && self.context.supply != Supply::Pushed
            && self.silent_since.take_if(|since| now - *since >= SILENCE).is_some()
        {
            return Some(SourceEvent::Quiet);
        }
        let is_listening =
            self.is_live && self.context.clock.timed && self.listening_since < self.clock;
        if is_listening
            && !is_stopping
            && now - self.last_event >= if self.stamps { TICK } else { SILENCE }
        {
            self.earliest_arrival = self.clock + 1000;
            return Some(SourceEvent::Listening(self.listening_since));
        }
        let has_timers = self.context.viewer != Viewer::Nobody
            || self.context.stores == Storing::Regularly
            || self.context.checkpoint_every.is_some()
            || self.context.partitions > 1;
        (has_timers && partition == 0 && now - self.last_event >= SILENCE)
            .then_some(SourceEvent::Pulse)
    }

    /// Records a delivery from the input. A block whose rows need a time and have none gets the time of its arrival.
    pub fn note(&mut self, delivery: &mut Delivery, now: Instant) -> Result<(), Error> {
        if let Delivery::Splits(splits) = delivery {
            self.splits = splits.iter().map(|&split| (split, now)).collect();
        }
        let Delivery::Records(block, _) = delivery else { return Ok(()) };
        self.is_live = self.are_all_live || block.origin.live;
        self.splits.insert(block.split, now);
        self.silent_since = Some(now);
        let received = *block.received.get_or_insert(self.clock);
        if self.is_timed_by_arrival(block)? {
            let arrival = self.earliest_arrival.max(received);
            (block.received, block.arrival) = (Some(arrival), Some(arrival));
            (self.stamps, self.earliest_arrival) = (true, arrival + 1000);
        }
        Ok(())
    }

    /// Gives a replayed block the time of arrival that it had the first time.
    pub fn stamp_again(&self, block: &mut Block) -> Result<(), Error> {
        let received = *block.received.get_or_insert(self.clock);
        block.arrival = self.is_timed_by_arrival(block)?.then_some(received);
        Ok(())
    }

    fn is_timed_by_arrival(&self, block: &Block) -> Result<bool, Error> {
        let needs_time =
            self.context.clock.timed && block.size() > 0 && !block.has_times(&self.timing);
        if needs_time && !block.origin.live {
            return Err(Error::usage(format!(
                "{}: a file's rows need a time of their own here; name its field with --time, or use --window-rows instead",
                block.origin.place
            )));
        }
        Ok(needs_time)
    }
}
