//! The rows of checkpoints, in files that are written once.
//!
//! Most rows of a large state are the same from one checkpoint to the next. So a checkpoint writes only its new rows,
//! to a file `rows-N`, and names the earlier files with a bit for each row that has gone. A file is a zstd frame of
//! [`RowRecord`]s. Once half of its rows have gone, the others are written again as if they were new.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, BufReader, BufWriter, IntoInnerError};
use std::path::{Path, PathBuf};

use foldhash::quality::RandomState;
use serde_bytes::ByteBuf;

use super::records::{RowRecord, Segment, StoredRows, read_rows, write_rows};
use crate::model::{Event, LayoutId, QueryId, Ranked};
use crate::sink::file::{private, sync_entry};
use crate::source::entries::numbered_files;

/// New rows stay in the checkpoint's own file while they take less memory than this.
const FEWEST_BYTES: usize = 1 << 20;

/// An event's query, the number of its row, and a hash of all else.
type Identity = (QueryId, u64, u64);

/// The files of the last checkpoint that this run has written.
pub struct Segments {
    directory: PathBuf,
    /// The number of each, and its events in their order, which is that of their identities.
    held: Vec<(u64, Vec<Identity>)>,
    last_number: u64,
    hasher: RandomState,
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
        (*query, row.n(), self.hasher.hash_one((kind, life, rest, row.texts())))
    }

    /// Has files hold the `events`, whose rows have these `layouts`. Returns the files, and the events that are left.
    pub fn store<'a>(
        &mut self,
        events: &'a [Event],
        layouts: &[LayoutId],
    ) -> io::Result<(Vec<Segment>, Vec<&'a Event>)> {
        let mut new =
            Vec::from_iter(events.iter().map(|event| (self.identity(event), Some(event))));
        new.sort_unstable_by_key(|&(identity, _)| identity);
        let mut segments = Vec::new();
        self.held.retain(|(number, identities)| {
            let (mut gone, mut found, mut at) =
                (vec![0; identities.len().div_ceil(8)], Vec::new(), 0);
            for (position, identity) in identities.iter().enumerate() {
                // As a rule, the next row of the file is the next of all.
                if new.get(at).is_some_and(|(other, _)| other < identity) {
                    at += new[at..].partition_point(|(other, _)| other < identity);
                }
                if new.get(at).is_some_and(|(other, event)| other == identity && event.is_some()) {
                    found.push(at);
                    at += 1;
                } else {
                    gone[position / 8] |= 1 << (position % 8);
                }
            }
            let is_worth = 2 * found.len() > identities.len();
            if is_worth {
                found.into_iter().for_each(|at| new[at].1 = None);
                segments.push(Segment { number: *number, gone: gone.into() });
            }
            is_worth
        });
        let left = new.into_iter().filter_map(|(identity, event)| Some((identity, event?)));
        let (identities, left): (Vec<_>, Vec<_>) = left.unzip();
        if left.iter().map(|event| event.row.size()).sum::<usize>() < FEWEST_BYTES {
            return Ok((segments, left));
        }
        self.last_number += 1;
        let (number, path) = (self.last_number, path(&self.directory, self.last_number));
        let file = private().truncate(true).open(&path)?;
        let mut packer = zstd::Encoder::new(file, 1)?;
        packer.include_checksum(true)?;
        let mut text = BufWriter::with_capacity(1 << 16, packer);
        write_rows(left.into_iter().map(|event| RowRecord::of_event(event, layouts)), &mut text)?;
        text.into_inner().map_err(IntoInnerError::into_error)?.finish()?.sync_all()?;
        sync_entry(&path)?;
        self.held.push((number, identities));
        segments.push(Segment { number, gone: ByteBuf::new() });
        Ok((segments, Vec::new()))
    }

    /// Deletes the files that the last checkpoint does not name. One that stays is tried again after the next.
    pub fn sweep(&self) {
        for (number, path) in numbered_files(&self.directory, "rows-").unwrap_or_default() {
            if self.held.binary_search_by_key(&number, |&(held, _)| held).is_err() {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// The rows that a checkpoint has in these `segments` of its `directory`.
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
