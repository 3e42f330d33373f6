//! The checkpoint directory: locking it, reading the last checkpoint, and replacing that checkpoint atomically.
//!
//! The file `checkpoint` holds the magic line, the format version (u32), the CRC-32 of the rest (u32), and the
//! [records](super::records) of that version. Both numbers are little-endian. From format 4 on, most rows of a large
//! state are in [other files](super::segments). Earlier versions are migrated as they are read, and later ones are
//! refused.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::records::{Header, Records, RowRecord, StoredRows, write_rows};
use super::segments::{self, Segments};
use super::state::Checkpoint;
use super::{v1, v2, v3};
use crate::model::{Error, ErrorKind};
use crate::query::schema::Schema;
use crate::sink::file::{private, sync_entry};
use crate::source::layout::Layout;
use crate::source::retention::history::History;

const MAGIC: &[u8] = b"skystream checkpoint\n";
const VERSION: u32 = 4;
const PREFIX_BYTES: usize = MAGIC.len() + 8;

/// A checkpoint directory, locked against other processes for as long as this exists.
pub struct Store {
    directory: PathBuf,
    lock: File,
}

/// Writes checkpoints into the directory of a [`Store`]. It does not hold the lock, so keep the store alive.
pub struct CheckpointWriter {
    directory: PathBuf,
    schema: Arc<Schema>,
    segments: Segments,
    history: Arc<History>,
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Checkpoint, message)
}

/// Unlocks explicitly. Closing the file is not enough, because a child process that another thread is just spawning has
/// a copy of the descriptor.
impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl Store {
    pub fn open(directory: &Path) -> Result<Store, Error> {
        let name = directory.display();
        let cannot = |error| Error::io(format!("cannot use {name} for checkpoints: {error}"));
        create_private(directory).map_err(cannot)?;
        let lock = private().open(directory.join("lock")).map_err(cannot)?;
        match lock.try_lock() {
            Ok(()) => Ok(Store { directory: directory.to_owned(), lock }),
            Err(TryLockError::WouldBlock) => Err(refusal(format!(
                "another process is using the checkpoints in {name}; stop it, or choose another directory"
            ))),
            Err(TryLockError::Error(error)) => {
                Err(Error::io(format!("cannot lock {name}: {error}")))
            }
        }
    }

    pub fn has_checkpoint(directory: &Path) -> bool {
        directory.join("checkpoint").exists()
    }

    pub fn writer(&self, schema: Arc<Schema>, history: Arc<History>) -> CheckpointWriter {
        let segments = Segments::new(&self.directory);
        CheckpointWriter { directory: self.directory.clone(), schema, segments, history }
    }
}

/// The error for a checkpoint in `directory` that cannot be used, for some `cause`.
pub fn unusable(directory: &Path, cause: &str) -> Error {
    let file = directory.join("checkpoint");
    refusal(format!("{} {cause}; to start again, delete {}", file.display(), directory.display()))
}

/// The last checkpoint in `directory`, if there is one, in the present format. Format 1 needs the job's `schema`.
pub fn read(directory: &Path, schema: &Schema) -> Result<Option<Records<StoredRows>>, Error> {
    let refuse = |cause: &str| unusable(directory, cause);
    let unreadable = |error| refuse(&format!("cannot be read: {error}"));
    let (prefix, found, mut body) = match open_checkpoint(&directory.join("checkpoint")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(unreadable)?,
    };
    let numbers = prefix.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk::<8>);
    let numbers = numbers.ok_or_else(|| refuse("is damaged, or is no checkpoint"))?;
    let [version, checksum] = [0, 1].map(|word| u32::from_le_bytes(numbers.as_chunks().0[word]));
    let records = match version {
        1..=VERSION if checksum != found => None,
        1 => {
            let mut bytes = Vec::new();
            body.read_to_end(&mut bytes).map_err(unreadable)?;
            v1::migrate(&bytes, schema).map(Records::from).map(v3::migrate)
        }
        2 => Records::read(body).map(v2::migrate).map(v3::migrate),
        3 => Records::read(body).map(v3::migrate),
        VERSION => Records::read(body),
        _ => {
            return Err(refuse(&format!(
                "is damaged, or comes from a later skystream: it has format {version}, and this one reads up to format {VERSION}"
            )));
        }
    };
    let Records { mut header, rows } =
        records.ok_or_else(|| refuse("is damaged: its checksum or content is wrong"))?;
    let rows =
        Box::new(segments::read(directory, std::mem::take(&mut header.segments)).chain(rows));
    Ok(Some(Records { header, rows }))
}

impl CheckpointWriter {
    /// Replaces the last checkpoint atomically, and then deletes the row files and history that are no longer needed.
    pub fn save(&mut self, checkpoint: Checkpoint) -> Result<(), Error> {
        let (draft, progress) = (self.directory.join("checkpoint.new"), &checkpoint.progress);
        let needed_from = progress.marks.first().unwrap_or(&progress.partitions[0]).position.kept;
        self.write(checkpoint, &draft).map_err(|error| {
            let _ = fs::remove_file(&draft);
            Error::io(format!("cannot write a checkpoint in {}: {error}; the last one is intact, so mend that and run the same command", self.directory.display()))
        })?;
        self.segments.sweep();
        self.history.trim(needed_from);
        Ok(())
    }

    fn write(&mut self, mut checkpoint: Checkpoint, draft: &Path) -> io::Result<()> {
        self.history.sync()?;
        let (events, sample) =
            (std::mem::take(&mut checkpoint.events), std::mem::take(&mut checkpoint.sink.sample));
        let bulk = std::mem::take(&mut checkpoint.bulk).into_iter();
        let events =
            events.into_iter().chain(bulk.flat_map(|(query, bulk)| bulk.into_events(query)));
        let layouts = Vec::from_iter(checkpoint.sink.layouts.iter().map(Layout::id));
        let (segments, left) = self.segments.store(events, &layouts)?;
        let header = Header { segments, ..Header::of(checkpoint, &self.schema) };
        let rows = left.iter().map(|event| RowRecord::of_event(event, &layouts));
        let rows = rows.chain(sample.iter().map(|row| RowRecord::of(row, &layouts)));
        // Do not reuse a draft that a crash has left: its permissions may let other users read it.
        if draft.is_file() {
            fs::remove_file(draft)?;
        }
        let mut file = private().open(draft)?;
        file.seek(SeekFrom::Start(PREFIX_BYTES as u64))?;
        let mut body = BufWriter::with_capacity(1 << 16, Checksummed::new(&file));
        ciborium::into_writer(&header, &mut body).map_err(io::Error::other)?;
        write_rows(rows, &mut body)?;
        let checksum = body.into_inner()?.checksum.finalize();
        file.rewind()?;
        file.write_all(&[MAGIC, &VERSION.to_le_bytes(), &checksum.to_le_bytes()].concat())?;
        file.sync_all()?;
        fs::rename(draft, self.directory.join("checkpoint"))?;
        sync_entry(draft)
    }
}

/// Creates `directory`, accessible only to its owner, and any missing parents. Syncs the new directory entries so that
/// they survive a power cut.
fn create_private(directory: &Path) -> io::Result<()> {
    let is_new = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    let new: Vec<&Path> = directory.ancestors().take_while(is_new).collect();
    directory.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory)?;
    new.into_iter().try_for_each(sync_entry)
}

/// Returns the file's prefix (magic line, version and stored checksum), the computed checksum of the rest, and a reader
/// at the start of the rest.
fn open_checkpoint(path: &Path) -> io::Result<(Vec<u8>, u32, BufReader<File>)> {
    let (mut file, mut prefix) = (BufReader::new(File::open(path)?), Vec::new());
    file.by_ref().take(PREFIX_BYTES as u64).read_to_end(&mut prefix)?;
    let mut rest = Checksummed::new(io::sink());
    io::copy(&mut file, &mut rest)?;
    file.seek(SeekFrom::Start(prefix.len() as u64))?;
    Ok((prefix, rest.checksum.finalize(), file))
}

struct Checksummed<W> {
    out: W,
    checksum: crc32fast::Hasher,
}

impl<W> Checksummed<W> {
    fn new(out: W) -> Self {
        Checksummed { out, checksum: crc32fast::Hasher::new() }
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&length| self.checksum.update(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
