//! One job's claim to a table: a lock on a hidden file beside the database.
//!
//! The system releases the lock when the process ends, however that happens. Each table has its own
//! file, so that jobs can share a database.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::sink::store::database::Fault;

/// Tells whether a path still leads to the file that it led to at first.
///
/// It never opens the file, since closing a database's file would release all of SQLite's locks on it.
pub struct Pinned {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

fn identity(metadata: io::Result<fs::Metadata>) -> Option<(u64, u64)> {
    #[cfg(unix)]
    use std::os::unix::fs::MetadataExt;
    #[cfg(unix)]
    return metadata.ok().map(|file| (file.dev(), file.ino()));
    // Elsewhere, a database that is open cannot be replaced.
    #[cfg(not(unix))]
    metadata.ok().map(|_| (0, 0))
}

impl Pinned {
    pub fn new(path: &Path) -> Pinned {
        Pinned { path: path.to_owned(), identity: identity(path.metadata()) }
    }

    pub fn is_there(&self) -> bool {
        identity(self.path.metadata()) == self.identity
    }
}

pub struct Claim {
    place: Pinned,
    _lock: File,
}

impl Claim {
    pub fn new(database: &Path, table: &str) -> Result<Claim, Fault> {
        let failed = |error: io::Error| {
            Fault::Failed(format!(
                "cannot lock a file beside it: {error}; choose a folder that you may write"
            ))
        };
        let database = fs::canonicalize(database).map_err(failed)?;
        // SQLite ignores case in table names, so `Front` and `front` must share one lock.
        let table = table.to_ascii_lowercase();
        let names = [database.file_name().unwrap_or_default().as_encoded_bytes(), table.as_bytes()];
        let hash = twox_hash::XxHash3_64::oneshot(&names.join(&0));
        let path = database.with_file_name(format!(".skystream-{hash:016x}.lock"));
        loop {
            // A killed job of another user may have left a file that can only be read.
            let created = File::options().append(true).create(true).open(&path);
            let lock =
                created.or_else(|error| File::open(&path).map_err(|_| error)).map_err(failed)?;
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Err(Fault::Taken),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
            let place = Pinned { path: path.clone(), identity: identity(lock.metadata()) };
            // The previous owner may have removed the file between our opening and locking it. If so, try again.
            if place.is_there() {
                return Ok(Claim { place, _lock: lock });
            }
        }
    }

    pub fn is_held(&self) -> bool {
        self.place.is_there()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.is_held() {
            let _ = fs::remove_file(&self.place.path);
        }
    }
}
