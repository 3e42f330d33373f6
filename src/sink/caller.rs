//! What a job says to the program that has given it its rows.

use std::io;
use std::sync::mpsc::Sender;

use super::channel::Channel;
use crate::model::Error;

pub enum Reply {
    /// JSON Lines.
    Lines(Vec<u8>),
    Warning(String),
    /// The lines from here to the next answer are a whole result.
    ResultFollows,
    /// A request has been met, after so many rows.
    Answered(u64),
    Ended(Result<(), Error>),
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub replies: Sender<Reply>,
    /// Whether it gives rows again and again, and may ask for the result.
    pub is_streaming: bool,
}

impl Caller {
    /// Returns whether it still listens.
    pub fn say(&self, reply: Reply) -> bool {
        self.replies.send(reply).is_ok()
    }
}

impl Channel for Caller {
    fn name(&self) -> String {
        "the program".to_owned()
    }

    fn send(&mut self, bytes: &[u8], _: bool) -> io::Result<()> {
        let is_heard = self.say(Reply::Lines(bytes.to_vec()));
        if is_heard { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }

    fn is_immediate(&self) -> bool {
        true
    }
}
