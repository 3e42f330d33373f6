//! The checkpoint directory.
//!
//! A file is the magic line, the format version (u32), the CRC-32 of the rest (u32), and the
//! records of that version. Earlier versions are migrated as they are read.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::records::Reading;
use super::records::{Records, write_records};
use super::state::{Checkpoint, QueryProgress};
use super::{v1, v2};
use crate::model::Spelling;
use crate::model::{Error, ErrorKind};

use crate::query::schema::Schema;
use crate::sink::file::{private, sync_entry};
use crate::source::layout::Layout;

const MAGIC: &[u8] = b"skystream checkpoint\n";
const VERSION: u32 = 3;
const PREFIX_BYTES: usize = MAGIC.len() + 8;

/// A checkpoint directory, locked against other processes for as long as this exists.
pub struct Store {
    directory: PathBuf,
    lock: File,
}

/// The means to write into a [`Store`], without its lock.
pub struct CheckpointWriter {
    directory: PathBuf,
    schema: Arc<Schema>,
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Checkpoint, message)
}

/// Closing the file is not enough: a child that another thread is just starting has a copy of it.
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

    /// The last checkpoint, if there is one. `differs` is given its job and the layouts of its inputs,
    /// and says how that job differs from the present one.
    pub fn load(
        &self,
        (schema, spelling, reading): (&Schema, &Spelling, Reading),
        differs: impl FnOnce(&BTreeMap<String, String>, &[Layout]) -> Option<String>,
    ) -> Result<Option<Checkpoint>, Error> {
        let path = self.directory.join("checkpoint");
        let (file, directory) = (path.display(), self.directory.display());
        let refuse =
            |cause: &str| refusal(format!("{file} {cause}; to start again, delete {directory}"));
        let unreadable = |error| refuse(&format!("cannot be read: {error}"));
        let (prefix, found, mut body) = match open_checkpoint(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(unreadable)?,
        };
        let numbers = prefix.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk::<8>);
        let numbers = numbers.ok_or_else(|| refuse("is damaged, or is no checkpoint"))?;
        let [version, checksum] =
            [0, 1].map(|word| u32::from_le_bytes(numbers.as_chunks().0[word]));
        let records = match version {
            1..=VERSION if checksum != found => None,
            1 => {
                let mut bytes = Vec::new();
                body.read_to_end(&mut bytes).map_err(unreadable)?;
                v1::migrate(&bytes, schema).map(Records::from)
            }
            2 => Records::read(body).map(|old| v2::migrate(old, schema.entities.is_some())),
            VERSION => Records::read(body),
            _ => {
                return Err(refuse(&format!(
                    "is damaged, or comes from a later skystream: it has format {version}, and this one reads up to format {VERSION}"
                )));
            }
        };
        let records =
            records.ok_or_else(|| refuse("is damaged: its checksum or content is wrong"))?;
        if let Some(difference) = differs(&records.header.job, &records.header.layouts) {
            return Err(refuse(&format!(
                "belongs to another job: {difference}; to go on, run the job as it was"
            )));
        }
        let checkpoint = records.restore(schema, spelling, reading);
        checkpoint.map(Some).ok_or_else(|| refuse("is damaged: its rows do not fit its job"))
    }

    pub fn writer(&self, schema: Arc<Schema>) -> CheckpointWriter {
        CheckpointWriter { directory: self.directory.clone(), schema }
    }
}

impl CheckpointWriter {
    /// Replaces the last checkpoint, all at once or not at all.
    pub fn save(&self, checkpoint: Checkpoint) -> Result<(), Error> {
        let draft = self.directory.join("checkpoint.new");
        let write = || -> io::Result<()> {
            // One that a crash has left may be open to others.
            if draft.is_file() {
                fs::remove_file(&draft)?;
            }
            let mut file = private().open(&draft)?;
            file.seek(SeekFrom::Start(PREFIX_BYTES as u64))?;
            let mut body = BufWriter::with_capacity(1 << 16, Checksummed::new(&file));
            write_records(checkpoint, &self.schema, &mut body)?;
            let checksum = body.into_inner()?.checksum.finalize();
            file.rewind()?;
            file.write_all(&[MAGIC, &VERSION.to_le_bytes(), &checksum.to_le_bytes()].concat())?;
            file.sync_all()?;
            fs::rename(&draft, self.directory.join("checkpoint"))?;
            sync_entry(&draft)
        };
        write().map_err(|error| {
            let _ = fs::remove_file(&draft);
            Error::io(format!("cannot write a checkpoint in {}: {error}; the last one is intact, so mend that and run the same command", self.directory.display()))
        })
    }
}

/// The job and the queries of the checkpoint in `directory`. What is wrong with it shows when it is loaded.
pub fn saved_queries(directory: &Path) -> Option<(BTreeMap<String, String>, QueryProgress)> {
    let (_, _, body) = open_checkpoint(&directory.join("checkpoint")).ok()?;
    let header = Records::read(body)?.header;
    Some((header.job, header.progress.queries?))
}

/// Makes a directory for its owner alone, and any above it, so that they outlast a power cut.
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

/// The start of a checkpoint, the checksum of the rest, and a reader of the rest.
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
