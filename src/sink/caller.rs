//! The messages from a job to the program that runs it as a library.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use super::channel::Channel;
use crate::model::{Datum, Error};
use crate::source::decoding::members::take_apart;

pub enum Reply {
    /// JSON Lines.
    Lines(Vec<u8>),
    /// One line, for a program that wants values.
    Value(Datum<'static>),
    Warning(String),
    /// The lines from here to the next answer are a whole result.
    ResultFollows,
    /// The program's request has been answered. The number is the count of rows read by then.
    Answered(u64),
    Ended(Result<(), Error>),
}

/// How the program wants the lines of the output.
#[derive(Clone)]
pub enum Wanted {
    Text,
    Values,
    /// As values, each passed to this function instead of being sent as a `Reply`.
    Taken(Arc<dyn Fn(Datum<'static>) + Send + Sync>),
}

#[derive(Clone)]
pub struct Caller {
    pub replies: Sender<Reply>,
    /// Whether the program keeps pushing rows, and may ask for the result in between.
    pub is_streaming: bool,
    pub wanted: Wanted,
}

impl std::fmt::Debug for Caller {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Caller")
    }
}

impl Caller {
    /// Sends `reply`. Returns false if the program has dropped its receiver.
    pub fn say(&self, reply: Reply) -> bool {
        self.replies.send(reply).is_ok()
    }

    pub fn wants_values(&self) -> bool {
        !matches!(self.wanted, Wanted::Text)
    }

    /// Gives a line to the program, if it wants values.
    pub fn give(&self, mut line: Datum<'static>) {
        take_apart(&mut line);
        match &self.wanted {
            Wanted::Text => {}
            Wanted::Values => _ = self.say(Reply::Value(line)),
            Wanted::Taken(take) => take(line),
        }
    }
}

impl Channel for Caller {
    fn name(&self) -> String {
        "the program".to_owned()
    }

    fn send(&mut self, bytes: &[u8], _: bool) -> io::Result<()> {
        let is_heard = self.wants_values() || self.say(Reply::Lines(bytes.to_vec()));
        if is_heard { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }

    fn is_immediate(&self) -> bool {
        true
    }
}
