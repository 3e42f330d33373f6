//! The state of one run against one server, across reconnections.
//!
//! Messages are gathered into blocks. Each block is journalled together with the protocol's state after its last
//! message, and only then acknowledged to the server. So after a crash, the state matches exactly the messages in the
//! journal.
//!
//! ```text
//! Connection::next (many times) -> Run::save (journal, deliver) -> Connection::acknowledge
//! ```

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::protocol::{Connection, Fault, Received, Session};
use super::server::Server;
use crate::model::{Error, ErrorKind, Numbering, Place, SECOND, Tick, covering, wall_clock};
use crate::net::pauses::{Pauses, sleep};
use crate::net::socket::Pulse;
use crate::source::delivery::{Delivery, DeliverySender, Reading, Stop};
use crate::source::files::input::Input;
use crate::source::files::reader::Files;
use crate::source::messaging::body::Body;
use crate::source::messaging::partition::{Message, Partition};
use crate::source::position::Position;

/// A connection that lasts this long counts as stable, and resets the growing pause between retries.
pub const HELD: Duration = Duration::from_secs(10);

/// While no message comes, the time at which the server was last heard is still saved this often.
const HEARD_EVERY: Tick = 10 * SECOND;

/// A protocol's state for resuming. Checkpoints store it by field name, so a field must never be renamed, and each
/// needs a default.
pub trait State: Clone + Default + PartialEq + Serialize + DeserializeOwned {}
impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> State for T {}

#[derive(Default, Serialize, Deserialize)]
struct Saved<S> {
    heard: Option<Tick>,
    #[serde(flatten)]
    own: S,
}

pub struct Run<'a, S> {
    pub server: &'a Server,
    pub reading: &'a Reading,
    pub sender: &'a DeliverySender,
    pub session: Session<S>,
    pub pauses: Pauses,
    pub has_connected: bool,
    position: Position,
    /// The state that was last put into the position.
    saved: Saved<S>,
    partition: Partition,
    /// `heard` is the wall-clock time of the last byte received. `connection` is the current connection, with its start
    /// time.
    heard: Option<Tick>,
    connection: Option<(Arc<Pulse>, Instant)>,
}

impl<'a, S: State> Run<'a, S> {
    pub fn new(
        server: &'a Server,
        reading: &'a Reading,
        sender: &'a DeliverySender,
        mut position: Position,
    ) -> Result<Run<'a, S>, Error> {
        position.migrate();
        let saved: Saved<S> = match &position.state[..] {
            [] => Saved::default(),
            state => ciborium::from_reader(state).map_err(|_| {
                Error::new(ErrorKind::Checkpoint, "the checkpoint is of another kind of input; run the job as it was, or delete the checkpoint directory")
            })?,
        };
        let place =
            Place { input: server.address.to_string(), line: None, numbering: Numbering::Message };
        let (own, digests) = (saved.own.clone(), position.digests.clone());
        Ok(Run {
            server,
            reading,
            sender,
            session: Session { own, digests, warnings: Vec::new() },
            pauses: Pauses::default(),
            has_connected: false,
            position,
            heard: saved.heard,
            saved,
            partition: Partition::new(place, 0, &reading.settings),
            connection: None,
        })
    }

    /// Records a new connection. Returns the time since the last byte of the previous connection, formatted for a
    /// warning, if there was one.
    pub fn connected(&mut self, pulse: &Arc<Pulse>) -> Option<String> {
        (self.has_connected, self.connection) = (true, Some((pulse.clone(), Instant::now())));
        self.reading.health.set("input", true);
        self.heard.map(|heard| covering((wall_clock() - heard).max(1)).to_string())
    }

    /// Notes that the connection has ended. Returns whether one had been made.
    pub fn disconnected(&mut self) -> bool {
        self.sender.is_current.store(false, Ordering::Relaxed);
        let Some((pulse, start)) = self.connection.take() else { return false };
        self.heard = Some(pulse.heard());
        if start.elapsed() >= HELD {
            self.pauses.count = 0;
        }
        true
    }

    /// Sleeps between two polls. The last response was complete, so the pause does not count as a gap in the data.
    pub fn rest(&mut self, length: Duration) -> Result<(), Stop> {
        (self.heard, self.connection, self.pauses.count) = (None, None, 0);
        self.sender.is_current.store(true, Ordering::Relaxed);
        sleep(length, || self.sender.check().is_err());
        self.sender.check()
    }

    /// Warns the user with `text`, prefixed by the server's address.
    pub fn warn(&self, text: String) -> Result<(), Stop> {
        self.sender.send(Delivery::Warning(format!("{} {text}", self.server.address)))
    }

    pub fn warn_of_gap(&self, gap: Option<String>) -> Result<(), Stop> {
        let Some(gap) = gap else { return Ok(()) };
        self.warn(format!(
            "cannot go on where it was, so what it sent in a gap of {gap} is missing"
        ))
    }

    /// Reads `bodies` as files. With `go_on`, their rows follow those read so far. Otherwise they are the input from
    /// its start, and are checked against the checkpoint.
    pub fn take_bodies(&mut self, bodies: Vec<Body>, go_on: bool) -> Result<(), Stop> {
        let files = Files { inputs: bodies.into_iter().map(Input::Body).collect(), follow: false };
        files.read_on(self.reading, &mut self.position, go_on, self.sender)
    }

    /// Whether any body has had content, in this run or an earlier one.
    pub fn has_read(&self) -> bool {
        self.position.bytes > 0
    }

    /// Delivers a connection's messages until the connection ends, and returns the fault that ended it.
    pub fn take_messages<C: Connection<State = S>>(&mut self, connection: &mut C) -> Fault {
        loop {
            if let Err(fault) = self.take_block(connection) {
                return fault;
            }
        }
    }

    fn take_block<C: Connection<State = S>>(&mut self, connection: &mut C) -> Result<(), Fault> {
        self.sender.check()?;
        let first = self.position.offsets.get(&0).map_or(1, |&next| next as u64);
        let (mut bytes, mut count, mut outcome) = (0, 0, Ok(()));
        while outcome.is_ok()
            && bytes < self.reading.settings.block_size.get()
            && count < C::MOST_AT_ONCE
            && !self.partition.must_cut()
        {
            let offset = first + count as u64;
            match connection.next(&mut self.session) {
                Ok(Some(Received::Message { topic, value })) => {
                    bytes += value.len();
                    let value = Some(&value[..]).filter(|value| !value.is_empty());
                    let milliseconds = Some((wall_clock() / 1_000_000) as i64);
                    let message = Message { offset, key: &[], topic: &topic, value, milliseconds };
                    outcome = self.partition.push(message).map_err(Fault::Refused);
                }
                Ok(Some(Received::PassedOver(content))) => {
                    self.partition.pass_over(offset, content)
                }
                nothing => {
                    outcome = nothing.map(drop);
                    break;
                }
            }
            count += 1;
        }
        self.sender.bytes_read.fetch_add(bytes as u64, Ordering::Relaxed);
        self.heard = self.connection.as_ref().map(|(pulse, _)| pulse.heard());
        let is_stale = self.heard.map(|heard| heard - HEARD_EVERY) > self.saved.heard;
        if count > 0 || is_stale || self.session.own != self.saved.own {
            self.save()?;
        }
        for warning in std::mem::take(&mut self.session.warnings) {
            self.warn(self.server.quote(&warning))?;
        }
        if let Some(warning) = self.partition.warning.take() {
            self.sender.send(Delivery::Warning(warning))?;
        }
        outcome.and_then(|()| connection.acknowledge())?;
        // The source has caught up only if no message was waiting. Until then, a quiet stretch of time may just be
        // unread.
        self.sender.is_current.store(count == 0, Ordering::Relaxed);
        Ok(())
    }

    /// Writes the session and the messages so far to the journal, as one entry, and delivers the messages.
    pub fn save(&mut self) -> Result<(), Stop> {
        self.saved = Saved { heard: self.heard, own: self.session.own.clone() };
        if self.reading.journal.is_some() {
            self.position.state.clear();
            ciborium::into_writer(&self.saved, &mut *self.position.state)
                .map_err(|error| Error::io(format!("cannot save the input's place: {error}")))?;
            self.position.digests = self.session.digests.clone();
        }
        match self.partition.cut(&mut self.position)? {
            Some(records) => self.sender.keep(records),
            None if self.reading.journal.is_none() => Ok(()),
            None => self.sender.keep(Delivery::Moved(self.position.clone())),
        }
    }
}
