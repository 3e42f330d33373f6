//! Where bytes go: standard output, a file that can be rolled back, or Kafka.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::Halt;
use crate::Error;
#[cfg(feature = "kafka")]
use crate::source::input::Topic;

/// Bytes are held back until there are this many, or nothing more is ready.
const BUFFER: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Stdout,
    File(PathBuf),
    #[cfg(feature = "kafka")]
    Kafka(Topic),
}

impl Target {
    pub fn is_terminal(&self) -> bool {
        *self == Target::Stdout && io::stdout().is_terminal()
    }
}

enum Channel {
    Stdout,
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
    length: u64,
}

/// Fails now, rather than after the job, if `path` has nowhere to go.
pub fn check_directory(path: &Path) -> Result<(), Error> {
    match path.parent().filter(|parent| !parent.as_os_str().is_empty() && !parent.is_dir()) {
        Some(parent) => Err(Error::data(format!(
            "cannot write {}: there is no directory {}",
            path.display(),
            parent.display()
        ))),
        None => Ok(()),
    }
}

impl Destination {
    /// Opens `target`, of which a checkpoint has vouched for the first `length` bytes.
    pub fn open(target: &Target, length: u64) -> Result<Destination, Error> {
        let (name, channel) = match target {
            Target::Stdout => ("standard output".to_owned(), Channel::Stdout),
            #[cfg(feature = "kafka")]
            Target::Kafka(topic) => {
                (topic.name.clone(), Channel::Kafka(super::kafka::Producer::connect(topic)?))
            }
            Target::File(path) => {
                let name = path.display().to_string();
                // What it holds stays until there is something to replace it with.
                let file = File::options()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(path)
                    .map_err(|error| Error::data(format!("cannot write {name}: {error}")))?;
                if file
                    .metadata()
                    .is_ok_and(|metadata| metadata.is_file() && metadata.len() < length)
                {
                    return Err(Error::data(format!(
                        "{name} is shorter than it was at the checkpoint; restore it, or delete the checkpoint directory to start again"
                    )));
                }
                (name, Channel::File(file, false))
            }
        };
        Ok(Destination { name, channel, buffer: Vec::new(), length })
    }

    /// Writes the buffer out if it is full.
    pub fn spill(&mut self) -> Result<(), Halt> {
        if self.buffer.len() >= BUFFER { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Halt> {
        if self.buffer.is_empty() { Ok(()) } else { self.write(false) }
    }

    /// Makes all that was written durable, and returns its length.
    pub fn commit(&mut self) -> Result<u64, Halt> {
        self.write(true).map(|()| self.length)
    }

    /// Ends the output, even if it is empty.
    pub fn finish(&mut self) -> Result<(), Halt> {
        self.write(!matches!(self.channel, Channel::File(..)))
    }

    fn write(&mut self, durably: bool) -> Result<(), Halt> {
        let (bytes, length) = (&self.buffer[..], self.length);
        let written = match &mut self.channel {
            Channel::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Channel::File(file, begun) => {
                append(file, (!std::mem::replace(begun, true)).then_some(length), bytes, durably)
            }
            #[cfg(feature = "kafka")]
            Channel::Kafka(producer) => producer.send(bytes, durably),
        };
        self.length += bytes.len() as u64;
        self.buffer.clear();
        written.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Halt::Closed,
            _ => Error::data(format!("cannot write to {}: {error}", self.name)).into(),
        })
    }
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
