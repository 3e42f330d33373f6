//! Where bytes go: standard output, a file that can be rolled back, Kafka, or the calling program.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::caller::{Caller, Reply};
use super::undo::UndoLog;
pub use super::written::Written;
use crate::model::{Error, ErrorKind};
#[cfg(feature = "kafka")]
use crate::source::input::Topic;
use crate::source::input::extension;

/// Bytes are held back until there are this many, or nothing more is ready.
const BUFFER: usize = 64 << 10;

#[derive(Clone, Debug)]
pub enum Target {
    Stdout,
    Caller(Caller),
    File(PathBuf),
    #[cfg(feature = "kafka")]
    Kafka(Topic),
}

impl Target {
    pub fn has_extension(&self, wanted: &str) -> bool {
        matches!(self, Target::File(path) if extension(path) == wanted)
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Target::Stdout) && io::stdout().is_terminal()
    }
}

enum Channel {
    Stdout,
    Caller(Caller),
    /// With whether it has been cut back to where this run begins.
    File(File, bool),
    #[cfg(feature = "kafka")]
    Kafka(super::kafka::Producer),
}

pub struct Destination {
    name: String,
    channel: Channel,
    /// Whole lines that have yet to be written.
    pub buffer: Vec<u8>,
    written: Written,
    pub undo_log: Option<UndoLog>,
}

/// When the write under way began. Like signals, which it is kept for, it is of the whole process.
static WRITING_SINCE: Mutex<Option<Instant>> = Mutex::new(None);

fn note_writing(since: Option<Instant>) {
    *WRITING_SINCE.lock().unwrap_or_else(PoisonError::into_inner) = since;
}

/// Whether a write has waited for its reader for `patience`.
pub fn is_stalled(patience: Duration) -> bool {
    let since = *WRITING_SINCE.lock().unwrap_or_else(PoisonError::into_inner);
    since.is_some_and(|since| since.elapsed() >= patience)
}

/// Fails now, rather than after the job, if `path` has nowhere to go.
pub fn check_directory(path: &Path) -> Result<(), Error> {
    let is_missing = |parent: &&Path| !parent.as_os_str().is_empty() && !parent.is_dir();
    let Some(parent) = path.parent().filter(is_missing) else { return Ok(()) };
    let (path, parent) = (path.display(), parent.display());
    Err(Error::io(format!("cannot write {path}: there is no directory {parent}")))
}

impl Destination {
    /// Opens `target`, to go on after what was `written` before a checkpoint.
    pub fn open(target: &Target, written: Written) -> Result<Destination, Error> {
        let (name, channel) = match target {
            Target::Stdout => ("standard output".to_owned(), Channel::Stdout),
            Target::Caller(caller) => ("the program".to_owned(), Channel::Caller(caller.clone())),
            #[cfg(feature = "kafka")]
            Target::Kafka(topic) => {
                (topic.name.clone(), Channel::Kafka(super::kafka::Producer::connect(topic)?))
            }
            Target::File(path) => (path.display().to_string(), open_file(path, written)?),
        };
        Ok(Destination { name, channel, buffer: Vec::new(), written, undo_log: None })
    }

    pub fn written(&self) -> Written {
        self.written
    }

    /// Writes the buffer out if it is full.
    pub fn spill(&mut self) -> Result<(), Halt> {
        if self.buffer.len() >= BUFFER { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Halt> {
        if self.buffer.is_empty() { Ok(()) } else { self.write(false) }
    }

    /// Makes all that was written durable, and returns its extent.
    pub fn commit(&mut self) -> Result<Written, Halt> {
        self.write(true).map(|()| self.written)
    }

    /// Ends the output, even if it is empty.
    pub fn finish(&mut self) -> Result<(), Halt> {
        self.write(!matches!(self.channel, Channel::File(..)))
    }

    fn write(&mut self, durably: bool) -> Result<(), Halt> {
        self.undo_log.iter_mut().try_for_each(UndoLog::flush)?;
        let (bytes, length) = (&self.buffer[..], self.written.length);
        note_writing(Some(Instant::now()));
        let written = match &mut self.channel {
            Channel::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Channel::Caller(caller) if caller.say(Reply::Lines(bytes.to_vec())) => Ok(()),
            Channel::Caller(_) => Err(io::ErrorKind::BrokenPipe.into()),
            Channel::File(file, begun) => {
                append(file, (!std::mem::replace(begun, true)).then_some(length), bytes, durably)
            }
            #[cfg(feature = "kafka")]
            Channel::Kafka(producer) => producer.send(bytes, durably),
        };
        note_writing(None);
        self.written.add(bytes);
        self.buffer.clear();
        if written.is_ok()
            && (durably || matches!(self.channel, Channel::Stdout | Channel::Caller(_)))
        {
            self.undo_log.iter_mut().try_for_each(UndoLog::delivered)?;
        }
        written.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Halt::Closed,
            _ => Error::io(format!("cannot write to {}: {error}", self.name)).into(),
        })
    }
}

fn open_file(path: &Path, written: Written) -> Result<Channel, Error> {
    let name = path.display();
    // What it holds stays until there is something to replace it with.
    let file = File::options().write(true).create(true).truncate(false).open(path);
    let file = file.map_err(|error| Error::io(format!("cannot write {name}: {error}")))?;
    if written.length > 0 && path.is_file() && !written.is_start_of(path).unwrap_or(false) {
        let message = format!(
            "{name} does not hold the output that the checkpoint goes on from; restore it, or delete the checkpoint directory to start again"
        );
        return Err(Error::new(ErrorKind::Checkpoint, message));
    }
    Ok(Channel::File(file, false))
}

fn append(file: &mut File, cut_to: Option<u64>, bytes: &[u8], durably: bool) -> io::Result<()> {
    // A device or a named pipe can be neither cut nor synced.
    let is_regular = (cut_to.is_some() || durably) && file.metadata()?.is_file();
    if let Some(length) = cut_to.filter(|_| is_regular) {
        file.set_len(length)?;
        file.seek(SeekFrom::Start(length))?;
    }
    file.write_all(bytes)?;
    if durably && is_regular { file.sync_data() } else { Ok(()) }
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
