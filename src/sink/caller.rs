//! What a job says to the program that has given it its rows.

use std::sync::mpsc::Sender;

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
