//! Reads a file that grows, is truncated or is rotated.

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

/// How many of the last bytes read are compared, to notice a file rewritten between two looks.
const ANCHOR: usize = 256;

/// Hears of another file that has the followed name, and returns all that have had it.
pub type SuccessorHook = Box<dyn FnMut(Life) -> Vec<Life> + Send>;

/// One life of a file. It waits at the file's end, and ends when the file is replaced or truncated.
pub struct FollowedFile {
    file: File,
    path: PathBuf,
    pub life: Life,
    on_successor: SuccessorHook,
    position: u64,
    anchor: Vec<u8>,
    replaced: bool,
    /// While either is set, the end of the file is the end.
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

/// The files beside `path`.
fn siblings(path: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let paths = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter_map(|path| Some((path.clone(), path.metadata().ok().filter(Metadata::is_file)?)))
}

/// The file to read after the one that has `ended`, unless that is the one at `path`. It is one of
/// the `successors` that were seen there, or a younger one whose name differs only in its digits.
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
    /// Opens the file at `path`, or the one beside it that has the `wanted` inode.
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

    /// Whether what was read last is still in its place. If so, the cursor is just after it.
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
            // A writer may go on with the renamed file until it first writes to the new one.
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
