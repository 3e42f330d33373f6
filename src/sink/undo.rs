//! The undo log, which takes a feed's reader back to the last checkpoint after a crash.
//!
//! On resuming, a file is truncated to its length at the checkpoint, but a pipe or a topic cannot be. So before a
//! change is sent, its opposite is logged, and the next run sends those opposites first:
//!
//! ```text
//! checkpoint: {a}    sent: + b, - a    crash    next run sends: - b, + a
//! ```
//!
//! A change that was in flight may not have arrived, so the reader can get a removal of a row that it lacks, or a row
//! that it already has. The log is a series of CBOR [`Record`]s. A kill may cut it anywhere, and reading stops at the
//! first incomplete record.
//!
//! The feed goes on while a checkpoint is written. Those changes go into a second log, `undo.next`, which replaces the
//! first once the checkpoint is complete. After a crash in between, the second log takes the reader back to the new
//! checkpoint. If that checkpoint was never completed, the first log then takes the reader back to the old one.

use std::borrow::Cow;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use ciborium::de::from_reader_with_recursion_limit;
use foldhash::HashMap;
use num_bigint::BigUint;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::entry::{Body, OutputLine};
use super::file::{private, sync_entry};
use super::written::Written;
use crate::model::{
    Datum, Error, GroupScore, NOTHING_MEASURED, Ranked, Reason, Row, RowChange, Value,
};
use crate::source::decoding::members::typed_members;

/// How deep a record may nest. Each level of a [`Datum`] takes three, so the default of 256 is too few.
const DEPTH: usize = 1024;

#[derive(Serialize, Deserialize)]
enum Record {
    Start(Stamp, Heading),
    /// The first change of a row, group or count since the checkpoint, with the line that undoes it. These records are
    /// numbered from 0. `enters` is `None` for a count or a measure.
    First {
        enters: Option<bool>,
        opposite: ByteBuf,
        /// See [`Line::value`]. The log stores the names of [`Datum`]'s variants.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        value: Option<Datum<'static>>,
    },
    /// A further change of the row, group or count whose `First` record has this number.
    Again(usize),
    /// The reader has been given all changes so far.
    Delivered,
}

/// Identifies the checkpoint that a log belongs to: the job's title and format, as `TITLE as FORMAT`, and the output's
/// length and checksum at the checkpoint.
pub type Stamp = (String, Written);

/// The header to write before the undo lines, and the input's columns in that header.
pub type Heading = (ByteBuf, Vec<String>);

pub struct UndoLog {
    path: PathBuf,
    file: BufWriter<File>,
    stamp: Stamp,
    /// The number of the `First` record of each row, group or count that has changed. The key is two independent hashes
    /// of its identity, which makes a collision negligible.
    changed: HashMap<[u64; 2], usize>,
    hashers: [foldhash::quality::RandomState; 2],
    has_undelivered: bool,
}

fn failure(error: impl std::fmt::Display) -> Error {
    Error::io(format!(
        "cannot write in the checkpoint directory: {error}; the last checkpoint is intact, so mend that and run the same command"
    ))
}

/// The line that takes a change back.
pub struct Line {
    pub text: Vec<u8>,
    /// The line's fields, if the output is a service or a program that wants values.
    pub value: Option<Datum<'static>>,
}

impl Line {
    /// The line's fields. If the log has stored only the text, they are parsed from the text as JSON.
    pub fn into_value(self) -> Datum<'static> {
        self.value.unwrap_or_else(|| Datum::Object(typed_members(&self.text)))
    }
}

/// The undo lines that the previous run has left in the log, with their header.
type Unwritten = (Heading, Vec<Line>);

impl UndoLog {
    /// Opens the log, and returns the undo lines that the previous run has left. They stay in the log until
    /// [`UndoLog::clear`], in case this run crashes too.
    ///
    /// A log of another job is ignored. With `is_resumed`, the checkpoint vouches for the log, so the format must match
    /// but the title may differ.
    pub fn open(
        path: &Path,
        stamp: Stamp,
        is_resumed: bool,
    ) -> Result<(UndoLog, Option<Unwritten>), Error> {
        let file = private().read(true).open(path).map_err(failure)?;
        sync_entry(path).map_err(failure)?;
        let is_own = |job: &str| {
            job == stamp.0 || is_resumed && job.rsplit(' ').next() == stamp.0.rsplit(' ').next()
        };
        let next = File::open(path.with_extension("next")).ok();
        let later = next.and_then(|next| lines_to_write(&next, |(job, _)| is_own(job)));
        let earlier = lines_to_write(&file, |(job, written)| is_own(job) && *written == stamp.1);
        let lines = later.into_iter().chain(earlier).reduce(|(heading, mut all), (_, lines)| {
            all.extend(lines);
            (heading, all)
        });
        let log = UndoLog {
            path: path.to_owned(),
            file: BufWriter::with_capacity(1 << 16, file),
            stamp,
            changed: HashMap::default(),
            hashers: Default::default(),
            has_undelivered: false,
        };
        Ok((log, lines))
    }

    /// Empties both logs. Call it once the previous run's undo lines have been delivered.
    pub fn clear(&mut self) -> Result<(), Error> {
        match fs::remove_file(self.path.with_extension("next")) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(failure(error)),
            _ => self.file.rewind().and_then(|()| self.file.get_ref().set_len(0)).map_err(failure),
        }
    }

    /// Switches to `undo.next` at the start of a checkpoint. `written` is the extent of the output in that checkpoint.
    pub fn prepare(&mut self, written: Written) -> Result<(), Error> {
        self.delivered()?;
        let next = self.path.with_extension("next");
        let file = private().truncate(true).open(&next).map_err(failure)?;
        sync_entry(&next).map_err(failure)?;
        (self.file, self.changed, self.stamp.1) =
            (BufWriter::with_capacity(1 << 16, file), HashMap::default(), written);
        Ok(())
    }

    /// Makes `undo.next` the main log. Call it once the checkpoint has been written.
    pub fn commit(&mut self) -> Result<(), Error> {
        fs::rename(self.path.with_extension("next"), &self.path).map_err(failure)
    }

    /// Logs the opposite of `entry`, if it is a change. `heading` is called only for the log's first change. `line`
    /// formats the opposite entry.
    pub fn note(
        &mut self,
        entry: &OutputLine,
        query: Option<&str>,
        heading: impl FnOnce() -> Heading,
        line: impl FnOnce(&OutputLine) -> Line,
    ) -> Result<(), Error> {
        let Some((at, enters)) = entry.change else { return Ok(()) };
        let next = self.changed.len();
        let identity = self.hashers.each_ref().map(|hasher| identity(entry, query, hasher));
        let number = *self.changed.entry(identity).or_insert(next);
        self.has_undelivered = true;
        if number < next {
            return self.append(&Record::Again(number));
        }
        let row;
        let body = match entry.body {
            Body::Row(change) => {
                let (enters, reason) = (!enters, Reason::Resumed);
                row = RowChange { enters, reason, by: None, ..change.clone() };
                Body::Row(&row)
            }
            // A count or a measure is only reset to 0 here. `Feed::begin` then writes its value at the checkpoint.
            Body::Count(_) => Body::Count(&BigUint::ZERO),
            Body::Measure(..) => Body::Measure(&NOTHING_MEASURED),
            other => other,
        };
        let opposite =
            OutputLine { change: Some((at, !enters)), ..OutputLine::new(entry.key, body) };
        let Line { text, value } = line(&opposite);
        if next == 0 {
            self.append(&Record::Start(self.stamp.clone(), heading()))?;
        }
        let enters = entry.op().map(|_| enters);
        self.append(&Record::First { enters, opposite: text.into(), value })
    }

    /// Makes the log durable. Call it before sending the logged changes.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.file.flush().map_err(failure)?;
        if self.has_undelivered { self.file.get_ref().sync_data().map_err(failure) } else { Ok(()) }
    }

    /// Records that the reader has received all logged changes.
    pub fn delivered(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.has_undelivered) {
            self.append(&Record::Delivered)?;
        }
        self.file.flush().map_err(failure)
    }

    fn append(&mut self, record: &Record) -> Result<(), Error> {
        ciborium::into_writer(record, &mut self.file).map_err(|error| match error {
            ciborium::ser::Error::Io(error) => failure(error),
            other => failure(other),
        })
    }
}

/// A hash that identifies a row, group or count. It must be the same for the line that adds it and the line that
/// removes it.
fn identity(entry: &OutputLine, query: Option<&str>, hasher: &impl BuildHasher) -> u64 {
    fn name(row: &Row) -> (u64, &[u8]) {
        (row.n(), row.id())
    }
    // An entity has no record. Its aggregates tell its rows apart.
    fn content(row: &Row) -> (&[u8], Vec<Cow<'_, str>>) {
        let (record, aggregates) = (row.record(), row.selected().map(Value::shown));
        (record, if record.is_empty() { aggregates.collect() } else { Vec::new() })
    }
    let key = (query, entry.key);
    match entry.body {
        Body::Row(RowChange { row, layer, parents, .. }) => {
            let parents: Vec<_> = parents.iter().flat_map(|rows| rows.iter().map(name)).collect();
            hasher.hash_one((key, name(row), content(row), layer, parents))
        }
        Body::Group(.., score) => {
            let members: Vec<_> = entry.rows().map(|row| (name(row), content(row))).collect();
            hasher.hash_one((key, members, score.and_then(GroupScore::dominated)))
        }
        Body::Ids(ids, _) => hasher.hash_one((key, ids)),
        Body::Count(_) | Body::Measure(..) | Body::Empty => hasher.hash_one(key),
    }
}

/// Reads the undo lines from a log, removals first. Returns `None` if there are none, or if `fits` rejects the log's
/// stamp.
fn lines_to_write(file: &File, fits: impl Fn(&Stamp) -> bool) -> Option<Unwritten> {
    let mut file = BufReader::new(file);
    let read = || from_reader_with_recursion_limit::<Record, _>(&mut file, DEPTH).ok();
    let mut records = std::iter::from_fn(read);
    let Record::Start(found, heading) = records.next()? else { return None };
    if !fits(&found) {
        return None;
    }
    // One tuple for each `First` record: whether it entered, its undo line, whether it now differs from the checkpoint,
    // and how many deliveries came before its last change.
    let (mut changed, mut delivery) = (Vec::new(), 0);
    for record in records {
        match record {
            Record::First { enters, opposite, value } => {
                changed.push((enters, Line { text: opposite.into_vec(), value }, true, delivery))
            }
            Record::Again(number) => {
                if let Some((enters, _, differs, last)) = changed.get_mut(number) {
                    (*differs, *last) = (!*differs || enters.is_none(), delivery)
                }
            }
            Record::Delivered | Record::Start(..) => delivery += 1,
        }
    }
    // Also undo what changed after the last delivery, even if the changes cancel out: only some may have arrived.
    changed.retain(|&(_, _, differs, last)| differs || last == delivery);
    changed.sort_by_key(|(enters, ..)| *enters != Some(true));
    let lines = Vec::from_iter(changed.into_iter().map(|(_, line, ..)| line));
    (!lines.is_empty()).then_some((heading, lines))
}
