//! Buffers an output's bytes, and tracks the length and checksum of what has been sent, for checkpoints.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::caller::Caller;
use super::channel::{Channel, Connect};
use super::file::{FileTarget, OutputFile};
use super::undo::UndoLog;
pub use super::written::Written;
use crate::model::{Datum, Error};
use crate::net::health::Health;
use crate::source::files::input::extension;

/// The buffer is sent when it holds this many bytes, or at an earlier flush.
const BUFFER: usize = 64 << 10;

#[derive(Clone)]
pub enum Target {
    Stdout,
    Caller(Caller),
    File(FileTarget),
    Service(Connect),
}

impl Target {
    pub fn has_extension(&self, wanted: &str) -> bool {
        matches!(self, Target::File(file) if extension(&file.path) == wanted)
    }

    pub fn caller(&self) -> Option<&Caller> {
        if let Target::Caller(caller) = self { Some(caller) } else { None }
    }

    pub fn is_service(&self) -> bool {
        matches!(self, Target::Service(_))
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Target::Stdout) && io::stdout().is_terminal()
    }
}

pub struct Destination {
    channel: Box<dyn Channel>,
    /// Whole lines that have yet to be written.
    pub buffer: Vec<u8>,
    written: Written,
    pub undo_log: Option<UndoLog>,
    /// Whether its lines are the elements of one JSON array.
    pub is_array: bool,
    /// Whether the job goes on after a broken pipe. It does if it also keeps a table with `--store`.
    pub outlasts_reader: bool,
    /// Whether the reader has closed the pipe. Further bytes are then dropped.
    is_closed: bool,
}

/// When the write in progress began, or `None` between writes. This is global because it serves the handling of
/// signals, which is process-wide too.
static WRITING_SINCE: Mutex<Option<Instant>> = Mutex::new(None);

pub fn note_writing(since: Option<Instant>) {
    *WRITING_SINCE.lock().unwrap_or_else(PoisonError::into_inner) = since;
}

/// Whether the write in progress has been blocked for at least `patience`.
pub fn is_stalled(patience: Duration) -> bool {
    let since = *WRITING_SINCE.lock().unwrap_or_else(PoisonError::into_inner);
    since.is_some_and(|since| since.elapsed() >= patience)
}

impl Destination {
    pub fn report_to(&self, health: &Arc<Health>) {
        self.channel.report_to(health);
    }

    /// Opens `target`, to go on after what was `written` before a checkpoint.
    pub fn open(target: &Target, written: Written) -> Result<Destination, Error> {
        let channel: Box<dyn Channel> = match target {
            Target::Stdout => Box::new(io::stdout()),
            Target::Caller(caller) => Box::new(caller.clone()),
            Target::File(file) => Box::new(OutputFile::new(file.clone(), written)?),
            Target::Service(connect) => connect()?,
        };
        Ok(Destination {
            channel,
            buffer: Vec::new(),
            written,
            undo_log: None,
            is_array: false,
            outlasts_reader: false,
            is_closed: false,
        })
    }

    pub fn written(&self) -> Written {
        self.written
    }

    /// Runs the check against overwriting an input on a `sample` of the output. Parquet needs this, because its columns
    /// are named at the end of the file.
    pub fn admit(&mut self, sample: &[u8]) -> Result<(), Error> {
        self.channel.admit(sample)
    }

    /// Tells a service the fields of the next line. It must hear of every line, in order.
    pub fn announce(&mut self, line: &Datum) {
        self.channel.announce(line);
    }

    /// Writes the buffer out if it is full.
    pub fn spill(&mut self) -> Result<(), Halt> {
        if self.buffer.len() >= BUFFER { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Halt> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.join_lines();
        self.write(false)
    }

    /// For a JSON array: replaces the line breaks in the buffer by a `[` or `,` before each element. The separator
    /// comes first because it is not known yet which element is the last.
    fn join_lines(&mut self) {
        if !self.is_array {
            return;
        }
        for line in std::mem::take(&mut self.buffer).split_inclusive(|&byte| byte == b'\n') {
            let is_first = self.written.length == 0 && self.buffer.is_empty();
            self.buffer.extend(if is_first { b"[\n" } else { b",\n" });
            self.buffer.extend(line.trim_ascii_end());
        }
    }

    /// Makes everything written so far durable, and returns its length and checksum.
    pub fn commit(&mut self) -> Result<Written, Halt> {
        if self.buffer.is_empty() && self.channel.can_wait() {
            return Ok(self.written);
        }
        self.write(true).map(|()| self.written)
    }

    /// Ends the output, even if it is empty.
    pub fn finish(&mut self) -> Result<(), Halt> {
        if self.is_array {
            self.flush()?;
            self.buffer.extend(if self.written.length == 0 { "[]\n" } else { "\n]\n" }.bytes());
        }
        self.write(false)?;
        note_writing(Some(Instant::now()));
        let finished = if self.is_closed { Ok(()) } else { self.channel.finish() };
        note_writing(None);
        finished.or_else(|error| self.fail(error))?;
        if let Some(log) = &mut self.undo_log {
            log.delivered()?;
        }
        Ok(())
    }

    /// Discards a partly written final result, where the channel can.
    pub fn discard(&mut self) {
        self.channel.discard();
    }

    fn write(&mut self, durably: bool) -> Result<(), Halt> {
        if let Some(log) = &mut self.undo_log {
            log.sync()?;
        }
        let bytes = &self.buffer[..];
        self.channel.admit(bytes)?;
        note_writing(Some(Instant::now()));
        let written = if self.is_closed { Ok(()) } else { self.channel.send(bytes, durably) };
        note_writing(None);
        self.written.add(bytes);
        self.buffer.clear();
        if written.is_ok()
            && (durably || self.channel.is_immediate())
            && let Some(log) = &mut self.undo_log
        {
            log.delivered()?;
        }
        written.or_else(|error| self.fail(error))
    }

    fn fail(&mut self, error: io::Error) -> Result<(), Halt> {
        match error.kind() {
            io::ErrorKind::BrokenPipe if self.outlasts_reader => self.is_closed = true,
            io::ErrorKind::BrokenPipe => return Err(Halt::Closed),
            _ => Err(Error::io(format!("cannot write to {}: {error}", self.channel.name())))?,
        }
        Ok(())
    }
}

/// Why writing stops early.
pub enum Halt {
    Failed(Error),
    /// Whoever read the output has gone, which is no error.
    Closed,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error)
    }
}
