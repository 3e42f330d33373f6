//! Reads a file that grows, is truncated or is rotated.
//!
//! A `FollowedFile` polls at the end of the file, and reports the end only once the file has been replaced or
//! rewritten. The caller then asks `next_file` what to read next, because several rotations may have happened:
//!
//! ```text
//! app.log.2    just finished
//! app.log.1    read next
//! app.log      read last
//! ```
//!
//! Rotated files are looked for only in the same directory. A rewrite is noticed only if it changes or removes the last
//! `ANCHOR` bytes that were read.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::input::open_file;
use crate::model::Error;
use crate::source::position::Life;

const POLL: Duration = Duration::from_millis(10);

/// How many of the last bytes read are checked before each read, to notice that the file was truncated or rewritten.
const ANCHOR: usize = 256;

/// Called when another file appears under the followed name. Returns all such files seen so far.
pub type SuccessorHook = Box<dyn FnMut(Life) -> Vec<Life> + Send>;

/// Reads one file under the followed name. It waits at the file's end, and ends when the file is replaced or truncated.
pub struct FollowedFile {
    file: File,
    path: PathBuf,
    pub life: Life,
    on_successor: SuccessorHook,
    position: u64,
    anchor: Vec<u8>,
    replaced: bool,
    /// While either flag is set, `read` returns 0 at the end of the file instead of waiting.
    stop_flags: [Arc<AtomicBool>; 2],
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(metadata)
}

#[cfg(not(unix))]
fn inode(metadata: &Metadata) -> u64 {
    let age = |created: std::time::SystemTime| created.duration_since(std::time::UNIX_EPOCH).ok();
    metadata.created().ok().and_then(age).map_or(0, |age| age.as_nanos() as u64)
}

fn life(metadata: &Metadata) -> Life {
    Life { inode: inode(metadata), created: metadata.created().ok() }
}

/// The regular files in the directory of `path`.
fn siblings(path: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let paths = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter_map(|path| Some((path.clone(), path.metadata().ok().filter(Metadata::is_file)?)))
}

/// The inode of the rotated file to read after the one that has `ended`, or `None` to go on with the file at `path`.
///
/// The candidates are the `successors` that were seen at `path`, and newer files whose names differ from the ended
/// file's only in their digits. The oldest candidate that is not empty is chosen.
pub fn next_file(path: &Path, ended: Life, successors: &[Life]) -> Option<u64> {
    let present = path.metadata().ok().map(|found| inode(&found));
    let (old, others): (Vec<_>, Vec<_>) = siblings(path)
        .filter(|(_, found)| Some(inode(found)) != present)
        .partition(|(_, found)| life(found) == ended);
    let age = |found: &Metadata| found.created().or(found.modified()).ok();
    let pattern =
        |path: &Path| path.to_string_lossy().replace(|next: char| next.is_ascii_digit(), "");
    let is_between = |(name, found): &&(PathBuf, Metadata)| {
        let follows = |(old_name, old): &(PathBuf, Metadata)| {
            pattern(name) == pattern(old_name)
                && pattern(name) != pattern(path)
                && age(found) > age(old)
        };
        successors.contains(&life(found)) || old.iter().any(follows)
    };
    let between = others.iter().filter(is_between).filter(|(_, found)| found.len() > 0);
    between.min_by_key(|(_, found)| age(found)).map(|(_, found)| inode(found))
}

impl FollowedFile {
    /// Opens the file with the `wanted` inode in the directory of `path`, or if there is none, `path` itself.
    pub fn open(
        path: &Path,
        wanted: Option<u64>,
        stop_flags: [Arc<AtomicBool>; 2],
        on_successor: SuccessorHook,
    ) -> Result<FollowedFile, Error> {
        let found =
            wanted.and_then(|wanted| siblings(path).find(|(_, found)| inode(found) == wanted));
        let file = open_file(found.as_ref().map_or(path, |(path, _)| path))?;
        let unreadable = |error| Error::io(format!("cannot read {}: {error}", path.display()));
        Ok(FollowedFile {
            life: life(&file.metadata().map_err(unreadable)?),
            on_successor,
            file,
            path: path.to_owned(),
            position: 0,
            anchor: Vec::new(),
            replaced: false,
            stop_flags,
        })
    }

    /// Whether the last bytes read are still unchanged in the file. If so, the cursor is left just after them.
    fn is_intact(&mut self) -> io::Result<bool> {
        self.file.seek(SeekFrom::Start(self.position - self.anchor.len() as u64))?;
        let mut found = Vec::new();
        self.file.by_ref().take(self.anchor.len() as u64).read_to_end(&mut found)?;
        Ok(found == self.anchor)
    }
}

impl Read for FollowedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.is_intact()? {
            let length = self.file.read(buffer)?;
            let is_stopped = || self.stop_flags.iter().any(|flag| flag.load(Ordering::Relaxed));
            if length > 0 || self.replaced || is_stopped() {
                self.position += length as u64;
                self.anchor.extend_from_slice(&buffer[length.saturating_sub(ANCHOR)..length]);
                self.anchor.drain(..self.anchor.len().saturating_sub(ANCHOR));
                return Ok(length);
            }
            // A writer may keep appending to the renamed file until its first write to the new one.
            if let Some(new) =
                self.path.metadata().ok().filter(|found| inode(found) != self.life.inode)
            {
                let successors = (self.on_successor)(life(&new));
                self.replaced =
                    new.len() > 0 || next_file(&self.path, self.life, &successors).is_some();
            }
            if !self.replaced {
                std::thread::sleep(POLL);
            }
        }
        Ok(0)
    }
}
