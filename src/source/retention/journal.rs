//! The journal: a write-ahead log of input that cannot be read again, such as a pipe.
//!
//! Each entry is synced before its block enters the dataflow, and is kept until a checkpoint covers it. Entries (see
//! `entries.rs`) are numbered from 1, and stored in segment files named after their first entry:
//!
//! ```text
//! journal-1     entries 1 to 56
//! journal-57    entries 57 and later
//! journal       the number of the last complete entry
//! ```
//!
//! A crash may leave a segment's last entry half written. That entry was never acknowledged, so a replay skips it. A
//! bad entry counts as damage instead if a good entry follows it, or if the file `journal` says that it was complete.
//! That file is not synced, so after a power cut it may lag, but it is never ahead.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::entries::{Create, Records, body_of, encode, numbered_files, seal};
use crate::model::{Error, ErrorKind};
use crate::source::block::{Block, Origin};
use crate::source::position::Position;

/// A segment is closed once it has this many bytes. Only whole segments are deleted.
const SEGMENT_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct JournalEntry {
    /// The source's position after this entry. `Position::entry` is the entry's number.
    position: Position,
    /// Only in a segment's first entry: identifies the job that wrote the segment.
    stamp: Option<String>,
    /// `None` if the entry has no block, or if the origin is the same as that of the segment's previous block.
    origin: Option<Arc<Origin>>,
    records: Option<Records>,
    /// Whether `position` omits `conventions` and `inherited`, because they are the same as in the previous entry.
    #[serde(default)]
    is_alike: bool,
    /// The position's digests, as a change: the new digests, and how many are kept after adding them.
    #[serde(default)]
    digests: (Vec<u64>, usize),
}

pub struct Journal {
    directory: PathBuf,
    /// The job's stamp, and the one that earlier releases gave it.
    stamps: [String; 2],
    /// Whether to accept entries written by a job that read other fields, as `--rebuild` does.
    takes_foreign: bool,
    create: Create,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The number of the last entry.
    last: u64,
    segments: BTreeMap<u64, PathBuf>,
    /// The segment that is being written.
    open: Option<Segment>,
    /// The [`count`](crate::source::messaging::digests::Digests::count) of the digests in the last entry.
    digests: u64,
}

struct Segment {
    file: File,
    length: usize,
    /// The last origin and the last position in this segment.
    origin: Option<Arc<Origin>>,
    position: Option<Position>,
    /// The file `journal`, which holds the number of the last complete entry.
    end: File,
}

impl Journal {
    pub fn new(
        directory: &Path,
        stamps: [String; 2],
        takes_foreign: bool,
        create: Create,
    ) -> Journal {
        Journal {
            directory: directory.to_owned(),
            stamps,
            takes_foreign,
            create,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn end(&self) -> PathBuf {
        self.directory.join("journal")
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::io(format!(
            "cannot use the journal in {}: {error}; what it holds is intact, so mend that and run the same command",
            self.directory.display()
        ))
    }

    /// Gives `take` each entry after a checkpoint's `position`, and returns the position after the last.
    pub fn replay<E: From<Error>>(
        &self,
        mut position: Position,
        mut take: impl FnMut(Option<Block>, Position) -> Result<(), E>,
    ) -> Result<Position, E> {
        let refuse = |cause: &str| {
            let name = self.directory.display();
            Error::new(
                ErrorKind::Checkpoint,
                format!("the journal in {name} {cause}; to start again, delete {name}"),
            )
        };
        let segments =
            numbered_files(&self.directory, "journal-").map_err(|error| self.failure(error))?;
        let (mut opened, mut is_foreign) = (None, false);
        for path in segments.values() {
            let bytes = fs::read(path).map_err(|error| self.failure(error))?;
            let (mut rest, mut origin, mut forms) = (&bytes[..], None, Default::default());
            while let Some(mut entry) = next_entry(&mut rest) {
                origin = entry.origin.or(origin);
                if entry.is_alike {
                    (entry.position.conventions, entry.position.inherited) = forms;
                }
                forms = (entry.position.conventions.clone(), entry.position.inherited.clone());
                is_foreign = entry.stamp.map_or(is_foreign, |stamp| !self.stamps.contains(&stamp));
                // The stamp matters only if no checkpoint covers an entry. Otherwise the checkpoint identifies the job.
                if position.entry == 0 && is_foreign && !self.takes_foreign {
                    return Err(refuse("belongs to another job; run the job as it was, or add --rebuild to change it").into());
                } else if entry.position.entry <= position.entry {
                    continue;
                } else if entry.position.entry > position.entry + 1 {
                    return Err(refuse("is damaged: it lacks an entry").into());
                }
                let block = entry.records.zip(origin.clone()).map(
                    |(records, origin): (Records, Arc<Origin>)| Block {
                        opens: opened.replace(origin.layout_id) != Some(origin.layout_id),
                        is_foreign,
                        ..records.into_block(origin)
                    },
                );
                if is_foreign {
                    entry.position.forget_fields();
                }
                position = Position { digests: position.digests, ..entry.position };
                entry.digests.0.into_iter().for_each(|digest| position.digests.push(digest));
                position.digests.keep(entry.digests.1);
                take(block, position.clone())?;
            }
            if hides_entries(rest, position.entry) {
                return Err(refuse("is damaged: a checksum is wrong").into());
            }
        }
        let end = fs::read(self.end()).unwrap_or_default();
        let end =
            body_of(&end).and_then(|(number, _)| Some(u64::from_le_bytes(*number.first_chunk()?)));
        if end.is_some_and(|end| end > position.entry) {
            return Err(refuse("is damaged: it lacks its last entries").into());
        }
        *self.state() =
            State { last: position.entry, segments, open: None, digests: position.digests.count };
        Ok(position)
    }

    /// Writes and syncs an entry, and sets `position.entry` to its number.
    pub fn append(&self, block: Option<&Block>, position: &mut Position) -> Result<(), Error> {
        let mut state = self.state();
        position.entry = state.last + 1;
        let open = state.open.take().filter(|segment| segment.length < SEGMENT_BYTES);
        let stamp = open.is_none().then(|| self.stamps[0].clone());
        let mut segment = match open {
            Some(segment) => segment,
            None => {
                let path = self.directory.join(format!("journal-{}", position.entry));
                let create = |path: &Path| (self.create)(path).map_err(|error| self.failure(error));
                let (file, end) = (create(&path)?, create(&self.end())?);
                file.set_len(0).map_err(|error| self.failure(error))?;
                state.segments.insert(position.entry, path);
                Segment { file, length: 0, origin: None, position: None, end }
            }
        };
        let origin = block
            .map(|block| block.origin.clone())
            .filter(|own| segment.origin.as_ref().is_none_or(|known| !Arc::ptr_eq(own, known)));
        let mut own = position.clone();
        let all = std::mem::take(&mut own.digests);
        let digests = (all.last((all.count - state.digests) as usize).collect(), all.len());
        let is_alike = segment.position.replace(own.clone()).is_some_and(|last| {
            last.conventions == own.conventions && last.inherited == own.inherited
        });
        if is_alike {
            (own.conventions, own.inherited) = Default::default();
        }
        let entry = JournalEntry {
            position: own,
            stamp,
            origin,
            records: block.map(Records::of),
            is_alike,
            digests,
        };
        let bytes = encode(&entry).map_err(|error| self.failure(error))?;
        let mut end = [[0; 8], position.entry.to_le_bytes()];
        seal(end.as_flattened_mut());
        let mut write = || {
            segment.file.write_all(&bytes)?;
            segment.file.sync_data()?;
            segment.end.rewind()?;
            segment.end.write_all(end.as_flattened())
        };
        write().map_err(|error| self.failure(error))?;
        (segment.length, segment.origin) =
            (segment.length + bytes.len(), entry.origin.or(segment.origin));
        (state.last, state.open, state.digests) = (position.entry, Some(segment), all.count);
        Ok(())
    }

    /// Deletes the segments whose entries all have numbers up to `covers`, the last entry that a checkpoint covers.
    pub fn trim(&self, covers: u64) {
        let mut state = self.state();
        while let Some(end) = (!state.segments.is_empty())
            .then(|| state.segments.keys().nth(1).map_or(state.last, |next| next - 1))
            && end <= covers
        {
            if state.segments.len() == 1 {
                state.open = None;
                let _ = fs::remove_file(self.end());
            }
            // A failure to delete is ignored: the next run skips the file's entries, and tries again.
            let _ = state.segments.pop_first().map(|(_, path)| fs::remove_file(path));
        }
    }
}

fn next_entry(bytes: &mut &[u8]) -> Option<JournalEntry> {
    let (body, rest) = body_of(bytes)?;
    ciborium::from_reader(body).ok().inspect(|_| *bytes = rest)
}

/// Whether the unreadable `rest` of a segment is damage, rather than a half-written last entry.
///
/// It is damage if it contains an entry with a valid checksum that is numbered above `last`, or cannot be parsed.
fn hides_entries(rest: &[u8], last: u64) -> bool {
    // Every entry has the CBOR key `position` at byte 9, after its length, its checksum and the map's first byte.
    let starts =
        memchr::memmem::find_iter(rest, b"\x68position").filter_map(|at| at.checked_sub(9));
    starts.filter_map(|start| body_of(&rest[start..])).any(|(body, _)| {
        !ciborium::from_reader(body).is_ok_and(|entry: JournalEntry| entry.position.entry <= last)
    })
}
