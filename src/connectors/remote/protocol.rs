//! The interface that a connection must implement to deliver messages.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;

use crate::model::Content;
use crate::model::{Error, ErrorKind};
use crate::source::delivery::Stop;
use crate::source::messaging::digests::Digests;

/// Why a connection has ended.
pub enum Fault {
    /// A failure that is worth a retry: its cause, and the least delay if the server has asked for one.
    Lost(String, Option<Duration>),
    /// Another try would not help. The error is shown with the address.
    Refused(Error),
    Stopped(Stop),
}

impl From<Stop> for Fault {
    fn from(stop: Stop) -> Fault {
        Fault::Stopped(stop)
    }
}

impl Fault {
    pub fn lost(cause: impl Display) -> Fault {
        Fault::Lost(cause.to_string(), None)
    }

    pub fn refused(cause: impl Into<String>) -> Fault {
        Fault::Refused(Error::io(cause.into()))
    }

    pub fn too_long(limit: usize) -> Fault {
        let limit = ByteSize(limit as u64).display().si();
        let message = format!("a message is longer than {limit}; raise --max-record");
        Fault::Refused(Error::new(ErrorKind::Limit, message))
    }
}

/// The state that survives a reconnection. `own` (the protocol's state) and `digests` also survive a crash, because
/// they are journalled together with the messages.
pub struct Session<State> {
    pub own: State,
    pub digests: Digests,
    /// Warnings that have not been shown yet. Each is printed after the server's address, so it starts with a verb.
    pub warnings: Vec<String>,
}

pub enum Received {
    Message {
        topic: String,
        value: Bytes,
    },
    /// A message that gives no row, and is only counted.
    PassedOver(Content),
}

pub trait Connection {
    type State;

    /// The most messages that may wait to be acknowledged.
    const MOST_AT_ONCE: usize = 10_000;

    /// Returns the next message, or `None` if none is available for now. Must advance `session` past the message.
    fn next(&mut self, session: &mut Session<Self::State>) -> Result<Option<Received>, Fault>;

    /// Called once all messages so far are in the journal, if the job has one. Also called several times a second while
    /// no message comes, so it can send pings.
    fn acknowledge(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}
