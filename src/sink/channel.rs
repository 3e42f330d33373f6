//! What carries the bytes of an output.

use std::io::{self, Write};
use std::sync::Arc;

use crate::model::{Datum, Error};
use crate::net::health::Health;

/// Standard output, a file, a topic or the calling program.
pub trait Channel: Send {
    /// Its name in messages.
    fn name(&self) -> String;

    /// Sends whole lines; if `durably`, waits until all so far would outlast a crash.
    fn send(&mut self, bytes: &[u8], durably: bool) -> io::Result<()>;

    /// Gives a service the fields of a line, before the line's bytes are sent. Kafka makes the message key from them.
    fn announce(&mut self, _line: &Datum) {}

    /// Has a service say there whether its connection is up.
    fn report_to(&self, _: &Arc<Health>) {}

    /// Whether its reader has what was sent, even if not durably.
    fn is_immediate(&self) -> bool {
        false
    }

    /// Fails if an output that begins with these bytes must not be written here.
    fn admit(&mut self, _first: &[u8]) -> Result<(), Error> {
        Ok(())
    }

    /// Whether nothing need be done until there are bytes.
    fn can_wait(&self) -> bool {
        false
    }

    fn finish(&mut self) -> io::Result<()> {
        self.send(&[], true)
    }

    /// Leaves no half of a final result behind.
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
