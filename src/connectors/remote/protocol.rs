//! What a connection that brings messages must offer.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;

use crate::model::Content;
use crate::model::{Error, ErrorKind};
use crate::source::delivery::Stop;
use crate::source::messaging::digests::Digests;

/// Why a connection gives no more.
pub enum Fault {
    /// It is worth another try, though perhaps not before a time that the server names.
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

/// What outlasts a connection. `own` and `digests` also outlast a crash, together with the messages so far.
pub struct Session<State> {
    pub own: State,
    pub digests: Digests,
    /// What the user has yet to be told. Each is shown after the address.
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

    /// The next message, unless none has come for now. The `session` moves past it.
    fn next(&mut self, session: &mut Session<Self::State>) -> Result<Option<Received>, Fault>;

    /// Is called once all messages so far are in the journal, and several times a second in silence.
    fn acknowledge(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}
