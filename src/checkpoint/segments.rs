//! The rows of checkpoints, in files that are written once.
//!
//! Most rows of a large state are the same from one checkpoint to the next. So a checkpoint writes only its new rows,
//! to a file `rows-N`, and lists the earlier files with a bitmap of the rows that have gone.
//!
//! ```text
//! state a b c    writes rows-1 (a b c)
//! state a c d    writes rows-2 (d), and lists rows-1 with b gone
//! ```
//!
//! A file is a zstd frame of [`RowRecord`]s. Once half of a file's rows have gone, the next checkpoint writes the rest
//! again as new rows. New rows of less than 1 MiB get no such file, and stay in the checkpoint's own file. Files are
//! reused only within one run, so the first checkpoint after a restart writes all rows.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, BufReader, BufWriter, IntoInnerError};
use std::path::{Path, PathBuf};

use foldhash::quality::RandomState;
use hashbrown::HashTable;
use serde_bytes::ByteBuf;

use super::records::{RowRecord, Segment, StoredRows, read_rows, write_rows};
use crate::model::{Event, LayoutId, Ranked};
use crate::sink::file::{private, sync_entry};
use crate::source::retention::entries::numbered_files;

/// New rows stay in the checkpoint's own file while they take less memory than this.
const FEWEST_BYTES: usize = 1 << 20;

/// Recognises an event across checkpoints: its row's number, and a hash of the rest of the event.
type Identity = (u64, u64);

/// The files of the last checkpoint that this run has written.
pub struct Segments {
    directory: PathBuf,
    /// Sorted by file number.
    held: Vec<HeldFile>,
    last_number: u64,
    hasher: RandomState,
}

struct HeldFile {
    number: u64,
    /// The identity of each event in the file, in file order.
    identities: Vec<Identity>,
    /// How many of the file's events were still part of the last checkpoint.
    present: usize,
}

fn path(directory: &Path, number: u64) -> PathBuf {
    directory.join(format!("rows-{number}"))
}

impl Segments {
    pub fn new(directory: &Path) -> Segments {
        let last_number = numbered_files(directory, "rows-").unwrap_or_default().into_keys().max();
        let (held, hasher) = Default::default();
        Segments {
            directory: directory.to_owned(),
            held,
            last_number: last_number.unwrap_or(0),
            hasher,
        }
    }

    fn identity(&self, Event { row, kind, query }: &Event) -> Identity {
        let life = (row.time(), row.joins(), row.expires());
        let rest = (row.layout(), row.is_filtered(), row.probability().to_bits());
        (row.n(), self.hasher.hash_one((query, kind, life, rest, row.texts())))
    }

    /// Writes the `events` that no held file has to a new file. Returns the files that the checkpoint must list, and
    /// the new events if they were too few for a file. The caller stores those events in the checkpoint itself.
    pub fn store(
        &mut self,
        events: impl Iterator<Item = Event>,
        layouts: &[LayoutId],
    ) -> io::Result<(Vec<Segment>, Vec<Event>)> {
        let mut held = std::mem::take(&mut self.held);
        held.retain(|file| 2 * file.present > file.identities.len());
        let mut unmet = Unmet::new(&held);
        let mut identities = Vec::new();
        let mut new = events.filter(|event| {
            let identity = self.identity(event);
            let is_new = !unmet.meet(identity);
            if is_new {
                identities.push(identity);
            }
            is_new
        });
        let (mut left, mut bytes) = (Vec::new(), 0);
        while bytes < FEWEST_BYTES
            && let Some(event) = new.next()
        {
            bytes += event.row.size();
            left.push(event);
        }
        let (number, has_file) = (self.last_number + 1, bytes >= FEWEST_BYTES);
        if has_file {
            let rows = left.drain(..).chain(new).map(|event| RowRecord::of_event(&event, layouts));
            write_file(&path(&self.directory, number), rows)?;
        }
        let mut segments = Vec::new();
        let all_gone = unmet.into_bits();
        for (file, gone) in held.into_iter().zip(all_gone) {
            let lost: usize = gone.iter().map(|byte| byte.count_ones() as usize).sum();
            if lost < file.identities.len() {
                segments.push(Segment { number: file.number, gone: gone.into() });
                self.held.push(HeldFile { present: file.identities.len() - lost, ..file });
            }
        }
        if has_file {
            self.last_number = number;
            self.held.push(HeldFile { number, present: identities.len(), identities });
            segments.push(Segment { number, gone: ByteBuf::new() });
        }
        Ok((segments, left))
    }

    /// Deletes the files that the last checkpoint does not list. A failed deletion is retried after the next
    /// checkpoint.
    pub fn sweep(&self) {
        for (number, path) in numbered_files(&self.directory, "rows-").unwrap_or_default() {
            if self.held.binary_search_by_key(&number, |file| file.number).is_err() {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// The rows of the held files that have not yet been seen among the new checkpoint's events. Those that remain at the
/// end have gone from the state.
struct Unmet<'a> {
    held: &'a [HeldFile],
    /// For each row: the index of its file in `held`, and its index in that file.
    places: HashTable<(u32, u32)>,
}

impl<'a> Unmet<'a> {
    fn new(held: &'a [HeldFile]) -> Unmet<'a> {
        let mut places =
            HashTable::with_capacity(held.iter().map(|own| own.identities.len()).sum());
        let hash = |&place: &(u32, u32)| table_hash(identity_at(held, place));
        for (file, position) in held.iter().zip(0..) {
            for row in 0..file.identities.len() as u32 {
                places.insert_unique(hash(&(position, row)), (position, row), hash);
            }
        }
        Unmet { held, places }
    }

    /// Takes out a row that has this `identity`. Returns whether there was one.
    fn meet(&mut self, identity: Identity) -> bool {
        let is_same = |&place: &(u32, u32)| identity_at(self.held, place) == identity;
        self.places.find_entry(table_hash(identity), is_same).map(|found| found.remove()).is_ok()
    }

    /// For each file, a bitmap of the rows that were never seen, as `Segment::gone` stores it.
    fn into_bits(self) -> Vec<Vec<u8>> {
        let blank = |file: &HeldFile| vec![0; file.identities.len().div_ceil(8)];
        let mut bits = Vec::from_iter(self.held.iter().map(blank));
        for (file, row) in self.places {
            bits[file as usize][row as usize / 8] |= 1 << (row % 8);
        }
        bits
    }
}

fn identity_at(held: &[HeldFile], (file, row): (u32, u32)) -> Identity {
    held[file as usize].identities[row as usize]
}

/// Rows that differ only in their numbers have the same `rest`, so the number is mixed into all bits of the hash.
fn table_hash((n, rest): Identity) -> u64 {
    rest ^ n.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn write_file(path: &Path, rows: impl Iterator<Item = RowRecord>) -> io::Result<()> {
    let mut packer = zstd::Encoder::new(private().truncate(true).open(path)?, 1)?;
    packer.include_checksum(true)?;
    let mut text = BufWriter::with_capacity(1 << 16, packer);
    write_rows(rows, &mut text)?;
    text.into_inner().map_err(IntoInnerError::into_error)?.finish()?.sync_all()?;
    sync_entry(path)
}

/// Reads the rows of `segments` in `directory`, and skips those that are marked as gone.
pub fn read(directory: &Path, segments: Vec<Segment>) -> StoredRows {
    let directory = directory.to_owned();
    Box::new(segments.into_iter().flat_map(move |Segment { number, gone }| -> StoredRows {
        let Ok(text) = File::open(path(&directory, number)).and_then(zstd::Decoder::new) else {
            return Box::new([None].into_iter());
        };
        let is_gone =
            move |at: usize| gone.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1);
        let rows = read_rows(BufReader::new(text)).enumerate();
        Box::new(rows.filter(move |(at, row)| row.is_none() || !is_gone(*at)).map(|(_, row)| row))
    }))
}
