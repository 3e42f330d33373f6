//! What cannot be read again, kept on disk until a checkpoint covers it.
//!
//! A segment is named by the number of its first entry. Its [entries](super::entries) follow one another.
//!
//! A crash may leave a segment's last entry half written. That entry was never acknowledged, and is left out. Two things
//! tell it from damage: a good entry after it, and the file `journal`, which has the number of the last entry
//! that was whole. That file is not synced, so after a power cut it may lag, but it is never ahead.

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

/// A segment is closed once it is this long. Only whole ones are dropped.
const SEGMENT_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct JournalEntry {
    /// Where the source stood after it. That has the entry's number.
    position: Position,
    /// In the first of a segment: what tells its job from another.
    stamp: Option<String>,
    /// Unless it is that of the entry before.
    origin: Option<Arc<Origin>>,
    records: Option<Records>,
    /// Whether the position leaves out its `conventions` and `inherited`, which are those of the entry before.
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
    /// Whether the entries of a job with other fields will do, as they do under `--rebuild`.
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
    /// The file that has the number of the last entry.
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
                // Once there is a checkpoint, that says whether the job is the same.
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

    /// Makes an entry durable, and gives the `position` its number.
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

    /// Drops the segments that hold nothing after the entry that a checkpoint `covers`.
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
            // One that stays is passed over, and tried again by the next run.
            let _ = state.segments.pop_first().map(|(_, path)| fs::remove_file(path));
        }
    }
}

fn next_entry(bytes: &mut &[u8]) -> Option<JournalEntry> {
    let (body, rest) = body_of(bytes)?;
    ciborium::from_reader(body).ok().inspect(|_| *bytes = rest)
}

/// Whether `rest`, which begins with no good entry, has one that follows the number `last`, or one that cannot be read.
fn hides_entries(rest: &[u8], last: u64) -> bool {
    // The first name of an entry stands after its length, its checksum and a byte that opens the map.
    let starts =
        memchr::memmem::find_iter(rest, b"\x68position").filter_map(|at| at.checked_sub(9));
    starts.filter_map(|start| body_of(&rest[start..])).any(|(body, _)| {
        !ciborium::from_reader(body).is_ok_and(|entry: JournalEntry| entry.position.entry <= last)
    })
}
