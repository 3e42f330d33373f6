//! The transport under an output: it carries bytes that are already formatted.

use std::io::{self, Write};
use std::sync::Arc;

use crate::model::{Datum, Error};
use crate::net::health::Health;

/// Standard output, a file, a topic or the calling program.
pub trait Channel: Send {
    /// The channel's name in error messages.
    fn name(&self) -> String;

    /// Sends whole lines. With `durably`, blocks until everything sent so far would survive a crash.
    fn send(&mut self, bytes: &[u8], durably: bool) -> io::Result<()>;

    /// Gives a service the fields of a line, before the line's bytes are sent. Kafka makes the message key from them.
    fn announce(&mut self, _line: &Datum) {}

    /// Gives a service the `Health` record in which to note whether its connection is up.
    fn report_to(&self, _: &Arc<Health>) {}

    /// Whether bytes have reached the reader when `send` returns, even without `durably`. The undo log then marks them
    /// as delivered.
    fn is_immediate(&self) -> bool {
        false
    }

    /// Checks the first bytes before they are sent. A file uses this to refuse to overwrite what may be an input.
    fn admit(&mut self, _first: &[u8]) -> Result<(), Error> {
        Ok(())
    }

    /// Whether a checkpoint may skip this channel while there are no bytes to send. This keeps an old file untouched.
    fn can_wait(&self) -> bool {
        false
    }

    fn finish(&mut self) -> io::Result<()> {
        self.send(&[], true)
    }

    /// Discards a partly written final result, where the channel can.
    fn discard(&mut self) {}
}

/// Opens a channel to a service.
pub type Connect = Arc<dyn Fn() -> Result<Box<dyn Channel>, Error> + Send + Sync>;

impl Channel for io::Stdout {
    fn name(&self) -> String {
        "standard output".to_owned()
    }

    fn send(&mut self, bytes: &[u8], _: bool) -> io::Result<()> {
        self.write_all(bytes).and_then(|()| self.flush())
    }

    fn is_immediate(&self) -> bool {
        true
    }
}
