//! What a protocol must offer.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::HeaderMap;

use crate::model::{Error, ErrorKind};
use crate::net::address::Address;
use crate::source::body::Body;
use crate::source::position::Session;

/// How many of the last messages are known again when a server repeats them.
const REMEMBERED: usize = 512;

/// What the user has said of a server.
#[derive(Clone)]
pub struct Server {
    pub address: Address,
    pub headers: HeaderMap,
    /// After this much silence, the connection counts as lost.
    pub patience: Duration,
    /// Whether a body that has ended is asked for again.
    pub follows: bool,
}

pub enum Opened {
    Messages(Box<dyn Connection>),
    Body(Body),
}

/// Why a connection gives no more.
pub enum Fault {
    /// It is worth another try, though perhaps not before a time that the server names.
    Lost(String, Option<Duration>),
    Refused(Error),
    /// The server has said that there is no more.
    Ended,
}

impl Fault {
    pub fn lost(cause: impl Display) -> Fault {
        Fault::Lost(cause.to_string(), None)
    }

    pub fn too_long(limit: usize) -> Fault {
        let limit = ByteSize(limit as u64).display().si();
        Fault::Refused(Error::new(
            ErrorKind::Limit,
            format!("a message is longer than {limit}; raise --max-record"),
        ))
    }
}

pub trait Connection {
    /// Whether the server goes on where the last connection ended.
    fn goes_on(&self) -> bool;

    /// The topic and the value of the next new message, unless none has come for now. The `session` moves past it.
    fn next(&mut self, session: &mut Session) -> Result<Option<(String, Bytes)>, Fault>;

    /// The most messages that may wait to be acknowledged.
    fn most_at_once(&self) -> usize {
        usize::MAX
    }

    /// Hears that all messages so far are safe.
    fn acknowledge(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Hears that the job is over.
    fn leave(&mut self) {}
}

pub fn digest(mark: &[u8], value: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(value) ^ twox_hash::XxHash3_64::oneshot(mark).rotate_left(1)
}

pub fn remember(session: &mut Session, digest: u64) {
    if session.seen.len() == REMEMBERED {
        session.seen.pop_front();
    }
    session.seen.push_back(digest);
}

/// The messages that a new connection may begin with again.
pub struct Overlap(Vec<u64>);

impl Overlap {
    pub fn of(session: &Session) -> Overlap {
        Overlap(session.seen.iter().copied().filter(|_| session.cursor.is_some()).collect())
    }

    /// Whether no new message has come yet.
    pub fn lasts(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether a message is one of them. The first that is not ends it.
    pub fn holds(&mut self, digest: u64) -> bool {
        let found = self.0.iter().position(|&seen| seen == digest).map(|at| self.0.swap_remove(at));
        if found.is_none() {
            self.0.clear();
        }
        found.is_some()
    }
}
