//! Stores and loads checkpoints.
//!
//! A file is the magic line, the format version (u32), the CRC-32 of the rest (u32), and a
//! [`Checkpoint`] in bincode 1 with fixed-width little-endian integers. Any change to a type in it
//! is a new version, which needs a migration from each earlier one.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{Error, Newest, RowStatus, SharedRow, Tick, inert, quoted};
use crate::sink::output::SinkState;
use crate::source::block::Position;

const MAGIC: &[u8] = b"skystream checkpoint\n";
const VERSION: u32 = 1;

/// All that a job needs to go on from the end of one round, at any number of workers.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// The settings that the result depends on, by flag.
    pub job: BTreeMap<String, String>,
    pub progress: Progress,
    pub rows: Vec<Saved>,
    pub sink: SinkState,
}

/// How far the inputs have been read and reported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub partitions: Vec<PartitionProgress>,
    /// Every report up to this tick has been made.
    pub closed: Tick,
}

/// How far one process has read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionProgress {
    pub rows: u64,
    /// The rows that the last report on silence covered.
    pub flushed: u64,
    pub position: Position,
    /// The newest time in each split that has had one.
    pub newest: BTreeMap<u32, Newest>,
}

/// A row, and where in the dataflow it was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Saved {
    /// Live at the last report.
    Live(SharedRow),
    /// Waiting for its report.
    Joining(SharedRow),
    /// Replaced at this tick, which is yet to be reported.
    Replaced(SharedRow, Tick),
    /// Waiting for the watermark, before `--latest-by`.
    Queued(SharedRow),
    /// The latest of its `--latest-by` value.
    Latest(SharedRow),
    /// Asked about by `why`; perhaps replaced at this tick.
    Watched(SharedRow, RowStatus, Option<Tick>),
}

/// A checkpoint directory, locked against other processes for as long as this exists.
pub struct Store {
    directory: PathBuf,
    _lock: File,
}

/// The means to write into a [`Store`].
pub struct Shelf {
    directory: PathBuf,
}

impl Store {
    pub fn open(directory: &Path) -> Result<Store, Error> {
        let name = directory.display();
        let lock = fs::create_dir_all(directory)
            .and_then(|()| File::options().create(true).append(true).open(directory.join("lock")));
        let lock = lock
            .map_err(|error| Error::data(format!("cannot use {name} for checkpoints: {error}")))?;
        match lock.try_lock() {
            Ok(()) => Ok(Store { directory: directory.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::data(format!(
                "another process is using the checkpoints in {name}; stop it, or choose another directory"
            ))),
            Err(TryLockError::Error(error)) => {
                Err(Error::data(format!("cannot lock {name}: {error}")))
            }
        }
    }

    /// The last checkpoint, if there is one. It must be of the job with these `settings`.
    pub fn load(&self, settings: &BTreeMap<String, String>) -> Result<Option<Checkpoint>, Error> {
        let path = self.directory.join("checkpoint");
        let refuse = |cause: &str| {
            Error::data(format!(
                "{} {cause}; to start again, delete {}",
                path.display(),
                self.directory.display()
            ))
        };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| refuse(&format!("cannot be read: {error}")))?,
        };
        let number = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes);
        let (version, rest) = bytes
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::split_first_chunk)
            .ok_or_else(|| refuse("is damaged, or is no checkpoint"))?;
        if number(version) != VERSION {
            return Err(refuse(&format!(
                "is damaged, or comes from a later skystream: it has format {}, and this one reads format {VERSION}",
                number(version)
            )));
        }
        let body = rest
            .split_first_chunk()
            .filter(|(checksum, body)| number(checksum) == crc32fast::hash(body));
        let checkpoint: Checkpoint = body
            .and_then(|(_, body)| bincode::deserialize(body).ok())
            .ok_or_else(|| refuse("is damaged: its checksum does not match"))?;
        match difference(&checkpoint.job, settings) {
            Some((flag, then, now)) => Err(refuse(&format!(
                "belongs to another job: its {flag} was {then}, and is now {now}"
            ))),
            None => Ok(Some(checkpoint)),
        }
    }

    pub fn shelf(&self) -> Shelf {
        Shelf { directory: self.directory.clone() }
    }
}

impl Shelf {
    /// Replaces the last checkpoint, all at once or not at all.
    pub fn save(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        let draft = self.directory.join("checkpoint.new");
        let write = || -> io::Result<()> {
            let body = bincode::serialize(checkpoint).map_err(io::Error::other)?;
            let mut file = File::create(&draft)?;
            file.write_all(
                &[MAGIC, &VERSION.to_le_bytes(), &crc32fast::hash(&body).to_le_bytes()].concat(),
            )?;
            file.write_all(&body)?;
            file.sync_all()?;
            fs::rename(&draft, self.directory.join("checkpoint"))?;
            if cfg!(unix) { File::open(&self.directory)?.sync_all() } else { Ok(()) }
        };
        write().map_err(|error| {
            let _ = fs::remove_file(&draft);
            Error::data(format!("cannot write a checkpoint in {}: {error}; the last one is intact, so mend that and run the same command", self.directory.display()))
        })
    }
}

/// The first setting in which two jobs differ, with both values.
pub fn difference(
    a: &BTreeMap<String, String>,
    b: &BTreeMap<String, String>,
) -> Option<(String, String, String)> {
    let name = a.keys().chain(b.keys()).find(|&name| a.get(name) != b.get(name))?;
    let value = |settings: &BTreeMap<String, String>| {
        settings.get(name).map_or("not set".to_owned(), quoted)
    };
    Some((inert(name), value(a), value(b)))
}
