//! Reads a file that grows, is truncated or is rotated.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::input::open_file;
use crate::model::Error;

const POLL: Duration = Duration::from_millis(10);

/// How many of the last bytes read are compared, to notice a file rewritten between two looks.
const ANCHOR: usize = 256;

/// One life of a file. It waits at the file's end, and ends when the file is replaced or truncated.
pub struct FollowedFile {
    file: File,
    path: PathBuf,
    pub inode: u64,
    /// Whether it was opened under another name than the one followed.
    pub is_renamed: bool,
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

impl FollowedFile {
    /// Opens the file at `path`, or the one with the inode `resumed` if that has been renamed.
    pub fn open(
        path: &Path,
        resumed: Option<u64>,
        stop_flags: [Arc<AtomicBool>; 2],
    ) -> Result<FollowedFile, Error> {
        let is_resumed =
            |path: &Path| path.metadata().is_ok_and(|found| Some(inode(&found)) == resumed);
        let directory =
            path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let siblings =
            resumed.and_then(|_| directory.read_dir().ok()).into_iter().flatten().flatten();
        let found = siblings.map(|entry| entry.path()).find(|sibling| is_resumed(sibling));
        let file = open_file(found.as_deref().unwrap_or(path))?;
        let inode = file.metadata().map_or(0, |metadata| inode(&metadata));
        Ok(FollowedFile {
            is_renamed: resumed == Some(inode) && !is_resumed(path),
            file,
            path: path.to_owned(),
            inode,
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
            let is_new = |metadata: Metadata| inode(&metadata) != self.inode && metadata.len() > 0;
            self.replaced = self.path.metadata().is_ok_and(is_new);
            if !self.replaced {
                std::thread::sleep(POLL);
            }
        }
        Ok(0)
    }
}
