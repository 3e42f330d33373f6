//! Tracks the length and checksum of a file's raw bytes, so that a resumed job can check them without unpacking them.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};

use super::input::{Input, Stream};
use super::unpack::{Codec, magic};
use crate::source::position::{Bookmark, Extent, Finished, Seam, Within};

/// The checksum of the raw bytes read from one file so far, and the seams found in them.
#[derive(Default)]
pub struct Trail {
    extent: Arc<Mutex<Extent>>,
    pub seams: Option<Receiver<Seam>>,
    /// The last seam at or before the latest block's end, and the next seam if it has been received.
    passed: Seam,
    ahead: Option<Seam>,
}

impl Trail {
    pub fn extent(&self) -> Extent {
        *self.extent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The resume point for `place`, a byte offset and line number in the text. `None` within the first compressed
    /// member, where resuming would save no work.
    pub fn within(&mut self, place: Option<(u64, u64)>) -> Option<Within> {
        let Some((text, line)) = place else {
            self.seams = None;
            return None;
        };
        while let Some(seam) = self.ahead.take().or_else(|| self.seams.as_ref()?.try_recv().ok()) {
            if seam.text > text {
                self.ahead = Some(seam);
                break;
            }
            self.passed = seam;
        }
        let seam = self.passed;
        (seam.stored > 0).then(|| Within { seam, text, line, stored: self.extent() })
    }

    /// Skips to the seam of `within` in the compressed file `stored`, and returns the text from `within` on.
    pub fn reopen(&mut self, mut stored: Stream, within: Within) -> io::Result<Stream> {
        let (start, seam) = (magic(&mut stored)?, within.seam);
        let codec = Codec::of(&start).ok_or(io::ErrorKind::InvalidData)?;
        pass_over(&mut stored, seam.stored.saturating_sub(start.len() as u64))?;
        let mut text;
        (text, self.seams) = codec.unpack(stored, seam);
        pass_over(&mut text, within.text.saturating_sub(seam.text)).map(|()| text)
    }
}

fn pass_over(stream: &mut Stream, length: u64) -> io::Result<()> {
    let mut start = io::BufReader::with_capacity(1 << 16, stream.take(length));
    io::copy(&mut start, &mut io::sink()).map(|_| ())
}

/// Wraps `stored` so that each read is added to `bytes_read`, and to the length and checksum in `trail`.
pub fn counted(stored: Stream, bytes_read: &Arc<AtomicU64>, trail: Option<&Trail>) -> Stream {
    let extent = trail.map(|trail| trail.extent.clone());
    Box::new(Counted { stored, bytes_read: bytes_read.clone(), extent })
}

struct Counted {
    stored: Stream,
    bytes_read: Arc<AtomicU64>,
    extent: Option<Arc<Mutex<Extent>>>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stored.read(buffer)?;
        self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
        if let Some(extent) = &self.extent {
            extent.lock().unwrap_or_else(PoisonError::into_inner).add(&buffer[..length]);
        }
        Ok(length)
    }
}

/// Whether the raw bytes of `inputs` are unchanged up to the `bookmark`.
pub fn are_unchanged(inputs: &[Input], bookmark: &Bookmark) -> bool {
    let files = bookmark.finished.files;
    let add = |finished: Finished, input| Some(finished.and(extent(input, u64::MAX)?));
    let is_same = |Within { stored, .. }| {
        inputs.get(files).and_then(|input| extent(input, stored.length)) == Some(stored)
    };
    inputs.iter().take(files).try_fold(Finished::default(), add) == Some(bookmark.finished)
        && bookmark.within.is_none_or(is_same)
}

/// The length and checksum of up to `length` first bytes of `input`. `None` unless it is a readable regular file.
pub fn extent(input: &Input, length: u64) -> Option<Extent> {
    let (file, trail) = (input.size().and_then(|_| input.open().ok())?, Trail::default());
    pass_over(&mut counted(file, &Arc::default(), Some(&trail)), length).ok()?;
    Some(trail.extent())
}
