//! What cannot be read again, kept on disk until a checkpoint covers it.
//!
//! A segment is named by the number of its first entry. An entry is its length (u32), its CRC-32 (u32), and a
//! CBOR map by name. As in a checkpoint, a name is never changed, and a new one has a default.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::block::{Block, Origin};
use super::envelope::Envelope;
use super::position::Position;
use crate::model::{Error, ErrorKind, Suspect, Tick};

/// A segment is closed once it is this long. Only whole ones are dropped.
const SEGMENT_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Where the source stood after it. That has the entry's number.
    position: Position,
    /// In the first of a segment: what tells its job from another.
    stamp: Option<String>,
    /// Unless it is that of the entry before.
    origin: Option<Arc<Origin>>,
    records: Option<Records>,
}

#[derive(Serialize, Deserialize)]
struct Records {
    bytes: ByteBuf,
    first_line: u64,
    unterminated: bool,
    envelopes: Vec<Envelope>,
    totals: Vec<(u64, u64)>,
    #[serde(default)]
    suspects: Vec<Suspect>,
    #[serde(default)]
    received: Option<Tick>,
    #[serde(default)]
    split: u32,
}

pub struct Journal {
    directory: PathBuf,
    stamp: String,
    /// Opens a file for its owner alone, and makes its name outlast a power cut.
    create: fn(&Path) -> io::Result<File>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The number of the last entry.
    last: u64,
    segments: BTreeMap<u64, PathBuf>,
    /// The last of them, its length, and the last origin in it.
    open: Option<(File, usize, Option<Arc<Origin>>)>,
}

impl Journal {
    pub fn new(directory: &Path, stamp: String, create: fn(&Path) -> io::Result<File>) -> Journal {
        Journal { directory: directory.to_owned(), stamp, create, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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
        let mut segments = BTreeMap::new();
        for entry in self.directory.read_dir().map_err(|error| self.failure(error))? {
            let path = entry.map_err(|error| self.failure(error))?.path();
            let first = path
                .file_name()
                .and_then(|name| name.to_str()?.strip_prefix("journal-")?.parse::<u64>().ok());
            segments.extend(first.map(|first| (first, path)));
        }
        let mut opened = None;
        for path in segments.values() {
            let (bytes, mut origin) = (fs::read(path).map_err(|error| self.failure(error))?, None);
            let mut rest = &bytes[..];
            // A half-written entry was never acknowledged, and another run went on in a new segment.
            while let Some(entry) = next_entry(&mut rest) {
                origin = entry.origin.or(origin);
                // Once there is a checkpoint, that says whether the job is the same.
                if position.entry == 0 && entry.stamp.is_some_and(|stamp| stamp != self.stamp) {
                    return Err(refuse("belongs to another job; run the job as it was").into());
                } else if entry.position.entry <= position.entry {
                    continue;
                } else if entry.position.entry > position.entry + 1 {
                    return Err(refuse("is damaged: it lacks an entry").into());
                }
                let block = entry.records.zip(origin.clone()).map(
                    |(records, origin): (Records, Arc<Origin>)| Block {
                        opens: opened.replace(origin.layout_id) != Some(origin.layout_id),
                        unterminated: records.unterminated,
                        envelopes: records.envelopes,
                        totals: records.totals,
                        suspects: records.suspects,
                        received: records.received,
                        split: records.split,
                        ..Block::new(origin, records.bytes.into_vec(), records.first_line)
                    },
                );
                position = entry.position;
                take(block, position.clone())?;
            }
            if skips_damage(rest) {
                return Err(refuse("is damaged: a checksum is wrong").into());
            }
        }
        *self.state() = State { last: position.entry, segments, open: None };
        Ok(position)
    }

    /// Makes an entry durable, and gives the `position` its number.
    pub fn append(&self, block: Option<&mut Block>, position: &mut Position) -> Result<(), Error> {
        let mut state = self.state();
        position.entry = state.last + 1;
        let (mut stamp, open) =
            (None, state.open.take().filter(|(_, length, _)| *length < SEGMENT_BYTES));
        let (mut file, length, known) = match open {
            Some(open) => open,
            None => {
                let path = self.directory.join(format!("journal-{}", position.entry));
                let file = (self.create)(&path).and_then(|file| file.set_len(0).map(|()| file));
                state.segments.insert(position.entry, path);
                stamp = Some(self.stamp.clone());
                (file.map_err(|error| self.failure(error))?, 0, None)
            }
        };
        let origin = block
            .as_ref()
            .map(|block| block.origin.clone())
            .filter(|own| known.as_ref().is_none_or(|known| !Arc::ptr_eq(own, known)));
        let mut entry = Entry { position: position.clone(), stamp, origin, records: None };
        let (mut block, mut bytes) = (block, vec![0; 8]);
        entry.records = block.as_mut().map(|block| Records {
            bytes: std::mem::take(&mut block.bytes).into(),
            first_line: block.first_line,
            unterminated: block.unterminated,
            envelopes: std::mem::take(&mut block.envelopes),
            totals: block.totals.clone(),
            suspects: block.suspects.clone(),
            received: block.received,
            split: block.split,
        });
        ciborium::into_writer(&entry, &mut bytes)
            .map_err(|error| self.failure(io::Error::other(error)))?;
        if let Some((block, records)) = block.zip(entry.records) {
            (block.bytes, block.envelopes) = (records.bytes.into_vec(), records.envelopes);
        }
        let head = [(bytes.len() - 8) as u32, crc32fast::hash(&bytes[8..])];
        bytes[..8].copy_from_slice(head.map(u32::to_le_bytes).as_flattened());
        file.write_all(&bytes)
            .and_then(|()| file.sync_data())
            .map_err(|error| self.failure(error))?;
        (state.last, state.open) =
            (position.entry, Some((file, length + bytes.len(), entry.origin.or(known))));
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
            }
            // One that stays is passed over, and tried again by the next run.
            let _ = state.segments.pop_first().map(|(_, path)| fs::remove_file(path));
        }
    }
}

/// The body of the entry at the start of `bytes`, whether its checksum holds, and what follows it.
fn split_entry(bytes: &[u8]) -> Option<(&[u8], bool, &[u8])> {
    let (head, rest) = bytes.split_first_chunk::<8>()?;
    let [length, checksum] = [0, 1].map(|word| u32::from_le_bytes(head.as_chunks().0[word]));
    let (body, rest) = rest.split_at_checked(length as usize).filter(|_| length > 0)?;
    Some((body, crc32fast::hash(body) == checksum, rest))
}

fn next_entry(bytes: &mut &[u8]) -> Option<Entry> {
    let (body, _, rest) = split_entry(bytes).filter(|&(_, holds, _)| holds)?;
    ciborium::from_reader(body).ok().inspect(|_| *bytes = rest)
}

/// Whether `rest`, which begins with no good entry, is more than the last one written in half.
fn skips_damage(rest: &[u8]) -> bool {
    split_entry(rest).is_some_and(|(_, holds, after)| {
        holds || split_entry(after).is_some_and(|(_, holds, _)| holds)
    })
}
