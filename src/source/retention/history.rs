//! The history: the blocks of a job's window, compressed on disk, to be replayed for new queries and for `--rebuild`.
//!
//! Blocks are numbered from 0, and stored in segments. A segment is a zstd stream of entries (see `entries.rs`). It is
//! a file in the checkpoint directory, named after its first block, or a temporary file if there are no checkpoints.
//!
//! ```text
//! history-0     blocks 0 to 39
//! history-40    blocks 40 and later
//! ```
//!
//! Segments are synced only at a checkpoint, which records how many blocks are valid. Any later blocks are left over
//! from a crash. They are ignored, and the input delivers them again. When the history outgrows `--history`, its oldest
//! segments are dropped whole.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::entries::{Create, Records, body_of, encode, numbered_files};
use crate::model::{Envelope, Error, Spelling};
use crate::source::block::{Block, Origin};
use crate::source::decoding::table::count_lines;
use crate::source::typed::stored::{slice_of, stored_rows};

/// A segment is closed at this many compressed bytes, or at `1 / SEGMENTS` of the whole history if that is more. Either
/// size is capped at an eighth of `--history`.
const SEGMENT_BYTES: u64 = 256 << 10;
const SEGMENTS: u64 = 32;

#[derive(Serialize, Deserialize)]
struct HistoryEntry {
    /// Only in a segment's first entry: identifies the fields that the job read. Another stamp makes a block foreign.
    stamp: Option<String>,
    /// `None` if the origin is the same as in the previous entry.
    origin: Option<Arc<Origin>>,
    records: Records,
    /// For a typed table: the record of each row.
    rows: Option<Vec<ByteBuf>>,
}

pub struct History {
    directory: Option<PathBuf>,
    stamp: String,
    /// The limit of `--history`, in compressed bytes.
    most_bytes: u64,
    create: Create,
    state: Mutex<State>,
}

type Packer = zstd::Encoder<'static, Vec<u8>>;

#[derive(Default)]
struct State {
    segments: VecDeque<Segment>,
    /// The number of the next block.
    next: u64,
    /// While the last segment is being written: its compressor, and the origin of its last block.
    open: Option<(Packer, Option<Arc<Origin>>)>,
}

/// One file of the history. The handle is shared, so a replay can still read the file after it has been deleted.
#[derive(Clone)]
struct Segment {
    first: u64,
    file: Arc<Mutex<File>>,
    length: u64,
    is_synced: bool,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl History {
    /// Opens the history of a checkpoint that covers `kept` blocks. Deletes the segments that start after those blocks.
    pub fn open(
        directory: Option<&Path>,
        kept: u64,
        stamp: String,
        most_bytes: u64,
        create: Create,
    ) -> Result<History, Error> {
        let state = Mutex::new(State { next: kept, ..State::default() });
        let history =
            History { directory: directory.map(Path::to_owned), stamp, most_bytes, create, state };
        let find = || {
            for (first, path) in directory
                .map(|own| numbered_files(own, "history-"))
                .transpose()?
                .unwrap_or_default()
            {
                if first >= kept {
                    fs::remove_file(path)?;
                    continue;
                }
                let file = File::open(path)?;
                let (length, file) = (file.metadata()?.len(), Arc::new(Mutex::new(file)));
                lock(&history.state).segments.push_back(Segment {
                    first,
                    file,
                    length,
                    is_synced: true,
                });
            }
            Ok(())
        };
        find().map_err(|error| history.failure(error))?;
        Ok(history)
    }

    fn failure(&self, error: io::Error) -> Error {
        let directory = self.directory.clone().unwrap_or_else(std::env::temp_dir);
        Error::io(format!(
            "cannot use the history in {}: {error}; mend that and run the same command, or keep none with --history 0",
            directory.display()
        ))
    }

    fn path(&self, first: u64) -> Option<PathBuf> {
        Some(self.directory.as_ref()?.join(format!("history-{first}")))
    }

    /// The number of the oldest block in the history.
    pub fn first(&self) -> u64 {
        let state = lock(&self.state);
        state.segments.front().map_or(state.next, |segment| segment.first)
    }

    /// Adds the next block, and drops the oldest segments while the history exceeds its size limit.
    pub fn append(&self, block: &Block) -> Result<(), Error> {
        let mut state = lock(&self.state);
        self.write(&mut state, block).map_err(|error| self.failure(error))?;
        while state.bytes() > self.most_bytes {
            self.drop_first(&mut state);
        }
        Ok(())
    }

    fn write(&self, state: &mut State, block: &Block) -> io::Result<()> {
        let stamp = state.open.is_none().then(|| self.stamp.clone());
        let (packer, last) = match &mut state.open {
            Some(open) => open,
            closed => {
                let file = self
                    .path(state.next)
                    .map_or_else(tempfile::tempfile, |path| (self.create)(&path))?;
                let file = Arc::new(Mutex::new(file));
                state.segments.push_back(Segment {
                    first: state.next,
                    file,
                    length: 0,
                    is_synced: true,
                });
                closed.insert((zstd::Encoder::new(Vec::new(), 1)?, None))
            }
        };
        let is_new = last
            .replace(block.origin.clone())
            .is_none_or(|last| !Arc::ptr_eq(&last, &block.origin));
        let (origin, rows) =
            (is_new.then(|| block.origin.clone()), block.table.as_deref().map(stored_rows));
        packer.write_all(&encode(&HistoryEntry {
            stamp,
            origin,
            records: Records::of(block),
            rows,
        })?)?;
        state.next += 1;
        state.drain()?;
        let full = SEGMENT_BYTES.max(state.bytes() / SEGMENTS).min(self.most_bytes / 8);
        if state.segments.back().is_some_and(|last| last.length >= full) {
            state.flush()?;
            state.open = None;
        }
        Ok(())
    }

    fn drop_first(&self, state: &mut State) {
        // A failure to delete is ignored: the next run finds the file again.
        let _ = state
            .segments
            .pop_front()
            .and_then(|segment| self.path(segment.first))
            .map(fs::remove_file);
        if state.segments.is_empty() {
            state.open = None;
        }
    }

    /// Drops the segments whose blocks all have numbers below `needed`.
    pub fn trim(&self, needed: u64) {
        let mut state = lock(&self.state);
        while !state.segments.is_empty() && state.end(0) <= needed {
            self.drop_first(&mut state);
        }
    }

    /// Makes all blocks so far durable.
    pub fn sync(&self) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.flush()?;
        let unsynced = state.segments.iter_mut().filter_map(|own| {
            (!std::mem::replace(&mut own.is_synced, true)).then(|| lock(&own.file).try_clone())
        });
        let files = unsynced.collect::<io::Result<Vec<_>>>()?;
        drop(state);
        files.iter().try_for_each(File::sync_data)
    }

    /// Replays the blocks from number `first` to the latest one so far. `spelling` is that of the current job.
    pub fn replay(&self, first: u64, spelling: &Spelling) -> Result<Blocks, Error> {
        let mut state = lock(&self.state);
        state.flush().map_err(|error| self.failure(error))?;
        let all =
            state.segments.iter().enumerate().map(|(at, segment)| (segment.clone(), state.end(at)));
        Ok(Blocks {
            segments: all.filter(|&(_, end)| end > first).collect(),
            stamp: self.stamp.clone(),
            spelling: spelling.clone(),
            first,
            open: None,
            ahead: None,
        })
    }
}

impl State {
    fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.length).sum()
    }

    /// The number after the last block of the segment at index `at`.
    fn end(&self, at: usize) -> u64 {
        self.segments.get(at + 1).map_or(self.next, |next| next.first)
    }

    /// Writes the compressor's output so far to the open segment's file.
    fn drain(&mut self) -> io::Result<()> {
        let Some(((packer, _), segment)) = self.open.as_mut().zip(self.segments.back_mut()) else {
            return Ok(());
        };
        let bytes = std::mem::take(packer.get_mut());
        if !bytes.is_empty() {
            let mut file = lock(&segment.file);
            file.seek(SeekFrom::Start(segment.length))?;
            file.write_all(&bytes)?;
            (segment.length, segment.is_synced) = (segment.length + bytes.len() as u64, false);
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.open.iter_mut().try_for_each(|(packer, _)| packer.flush())?;
        self.drain()
    }
}

/// A replay of the history.
pub struct Blocks {
    /// The segments still to be read, each with the number after its last block.
    segments: VecDeque<(Segment, u64)>,
    stamp: String,
    spelling: Spelling,
    first: u64,
    open: Option<OpenSegment>,
    /// A block that was read but could not be joined to the previous one, with the number after it.
    ahead: Option<(Block, u64)>,
}

struct OpenSegment {
    text: zstd::Decoder<'static, io::Cursor<Vec<u8>>>,
    /// The numbers of the blocks that are left.
    numbers: std::ops::Range<u64>,
    origin: Option<Arc<Origin>>,
    is_foreign: bool,
}

impl Blocks {
    /// Returns the next block, and the number of the stored block that follows it.
    ///
    /// Consecutive small blocks are joined until they reach the number of bytes that `size` returns.
    pub fn next(&mut self, size: impl Fn(&Block) -> usize) -> Result<Option<(Block, u64)>, Error> {
        let mut join = || {
            let Some((mut block, mut end)) = self.read()? else { return Ok(None) };
            let mut next_line = block.first_line + count_lines(&block.bytes);
            while block.size() < size(&block)
                && let Some((next, after)) = self.read()?
            {
                if !follows(&block, &next)
                    || next.envelopes.is_empty() && next.first_line != next_line
                {
                    self.ahead = Some((next, after));
                    break;
                }
                let moved =
                    |own: Envelope| Envelope { start: own.start + block.bytes.len() as u32, ..own };
                block.envelopes.extend(next.envelopes.into_iter().map(moved));
                next_line += count_lines(&next.bytes);
                block.bytes.extend(next.bytes);
                (block.received, block.unterminated, end) =
                    (next.received, next.unterminated, after);
            }
            Ok(Some((block, end)))
        };
        join().map_err(|error: io::Error| {
            Error::io(format!(
                "the history is damaged ({error}); to go on without it, delete the files history-* in the checkpoint directory"
            ))
        })
    }

    fn read(&mut self) -> io::Result<Option<(Block, u64)>> {
        if self.ahead.is_some() {
            return Ok(self.ahead.take());
        }
        loop {
            let Some((number, open)) =
                self.open.as_mut().and_then(|open| Some((open.numbers.next()?, open)))
            else {
                let Some((segment, end)) = self.segments.pop_front() else { return Ok(None) };
                let (mut file, mut bytes) = (lock(&segment.file), vec![0; segment.length as usize]);
                file.rewind().and_then(|()| file.read_exact(&mut bytes))?;
                let text = zstd::Decoder::with_buffer(io::Cursor::new(bytes))?;
                self.open = Some(OpenSegment {
                    text,
                    numbers: segment.first..end,
                    origin: None,
                    is_foreign: false,
                });
                continue;
            };
            let mut bytes = vec![0; 8];
            open.text.read_exact(&mut bytes)?;
            let length = u32::from_le_bytes(bytes.as_chunks().0[0]);
            open.text.by_ref().take(length.into()).read_to_end(&mut bytes)?;
            let (body, _) =
                body_of(&bytes).ok_or_else(|| io::Error::other("a checksum is wrong"))?;
            let HistoryEntry { stamp, origin, records, rows } =
                ciborium::from_reader(body).map_err(io::Error::other)?;
            open.is_foreign = stamp.map_or(open.is_foreign, |stamp| stamp != self.stamp);
            open.origin = origin.or(open.origin.take());
            if number >= self.first
                && let Some(origin) = open.origin.clone()
            {
                let table = rows.map(|rows| slice_of(rows, &origin.layout, &self.spelling));
                return Ok(Some((
                    Block { table, is_foreign: open.is_foreign, ..records.into_block(origin) },
                    number + 1,
                )));
            }
        }
    }
}

/// Whether `next` can be appended to `block` without changing how either is parsed.
///
/// CSV messages are never joined, because one may leave a quote open.
fn follows(block: &Block, next: &Block) -> bool {
    let is_plain =
        |own: &Block| own.table.is_none() && own.totals.is_empty() && own.suspects.is_empty();
    Arc::ptr_eq(&block.origin, &next.origin)
        && block.split == next.split
        && block.envelopes.is_empty() == next.envelopes.is_empty()
        && !block.unterminated
        && block.origin.layout.format().columns().is_none_or(|_| block.envelopes.is_empty())
        && is_plain(block)
        && is_plain(next)
}
