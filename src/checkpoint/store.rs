//! The checkpoint directory.
//!
//! A file is the magic line, the format version (u32), the CRC-32 of the rest (u32), and the
//! records of that version. Earlier versions are migrated as they are read.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::state::Checkpoint;
use super::v1;
use super::v2::{Records, write_records};
use crate::model::{Error, ErrorKind};
use crate::query::schema::Schema;
use crate::source::layout::Layout;
use crate::source::settings::InputSettings;

const MAGIC: &[u8] = b"skystream checkpoint\n";
const VERSION: u32 = 2;

/// A checkpoint directory, locked against other processes for as long as this exists.
pub struct Store {
    directory: PathBuf,
    _lock: File,
}

/// The means to write into a [`Store`], without its lock.
pub struct CheckpointWriter {
    directory: PathBuf,
    schema: Arc<Schema>,
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Checkpoint, message)
}

impl Store {
    pub fn open(directory: &Path) -> Result<Store, Error> {
        let name = directory.display();
        let cannot = |error| Error::io(format!("cannot use {name} for checkpoints: {error}"));
        fs::create_dir_all(directory).map_err(cannot)?;
        let lock = File::options().create(true).append(true).open(directory.join("lock"));
        let lock = lock.map_err(cannot)?;
        match lock.try_lock() {
            Ok(()) => Ok(Store { directory: directory.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(refusal(format!(
                "another process is using the checkpoints in {name}; stop it, or choose another directory"
            ))),
            Err(TryLockError::Error(error)) => {
                Err(Error::io(format!("cannot lock {name}: {error}")))
            }
        }
    }

    /// The last checkpoint, if there is one. `differs` is given its job and the layouts of its inputs,
    /// and says how that job differs from the present one.
    pub fn load(
        &self,
        settings: &InputSettings,
        differs: impl FnOnce(&BTreeMap<String, String>, &[Layout]) -> Option<String>,
    ) -> Result<Option<Checkpoint>, Error> {
        let path = self.directory.join("checkpoint");
        let (file, directory) = (path.display(), self.directory.display());
        let refuse =
            |cause: &str| refusal(format!("{file} {cause}; to start again, delete {directory}"));
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| refuse(&format!("cannot be read: {error}")))?,
        };
        let header = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk::<8>);
        let (numbers, body) = header.ok_or_else(|| refuse("is damaged, or is no checkpoint"))?;
        let [version, checksum] =
            [0, 1].map(|word| u32::from_le_bytes(numbers.as_chunks().0[word]));
        let is_intact = checksum == crc32fast::hash(body);
        let records = match version {
            1 => is_intact.then(|| v1::migrate(body, &settings.schema)).flatten(),
            VERSION => is_intact.then(|| Records::read(body)).flatten(),
            _ => {
                return Err(refuse(&format!(
                    "is damaged, or comes from a later skystream: it has format {version}, and this one reads up to format {VERSION}"
                )));
            }
        };
        let records =
            records.ok_or_else(|| refuse("is damaged: its checksum or content is wrong"))?;
        if let Some(difference) = differs(&records.header.job, &records.header.layouts) {
            return Err(refuse(&format!("belongs to another job: {difference}")));
        }
        let checkpoint = records.restore(settings);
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
            let (mut file, mut body) = (File::create(&draft)?, Vec::new());
            write_records(checkpoint, &self.schema, &mut body)?;
            let checksum = crc32fast::hash(&body);
            file.write_all(&[MAGIC, &VERSION.to_le_bytes(), &checksum.to_le_bytes()].concat())?;
            file.write_all(&body)?;
            file.sync_all()?;
            fs::rename(&draft, self.directory.join("checkpoint"))?;
            if cfg!(unix) { File::open(&self.directory)?.sync_all() } else { Ok(()) }
        };
        write().map_err(|error| {
            let _ = fs::remove_file(&draft);
            Error::io(format!("cannot write a checkpoint in {}: {error}; the last one is intact, so mend that and run the same command", self.directory.display()))
        })
    }
}
