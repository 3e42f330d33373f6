//! How far the inputs have been read, so that a job can resume from a checkpoint.
//!
//! Files resume by byte count: the reader skips `Position::bytes` and compares the checksum. A `Bookmark` lets it do so
//! without unpacking everything again. Servers resume from `offsets` and `state`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::layout::Layout;
use super::messaging::digests::Digests;
use crate::model::{Conventions, Tick};
use crate::query::demand::Asked;

/// How far a process has read its inputs. Checkpoints store the field names, so do not change them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The sum of `Block::length` over all blocks so far, plus the column names of each input. `checksum` is the CRC-32
    /// of those bytes. Both describe the decoded text, not the file on disk.
    pub bytes: u64,
    pub checksum: u32,
    /// The file being followed.
    pub followed: Option<Box<Followed>>,
    /// The next offset of each split, or the number of a server's next message.
    pub offsets: BTreeMap<i32, i64>,
    /// The conventions of the current input, by split. They are stored because a resumed job may see different first
    /// rows, from which it would detect different conventions.
    #[serde(default)]
    pub conventions: BTreeMap<u32, Arc<Conventions>>,
    #[serde(default)]
    pub bookmark: Option<Arc<Bookmark>>,
    /// A hash of each input's name, in the order that they are read in.
    #[serde(default)]
    pub order: Arc<[u64]>,
    /// Set by the migration of a checkpoint that has no byte count: the number of rows to skip instead.
    #[serde(default)]
    pub rows: Option<u64>,
    /// The number of the journal's last entry.
    #[serde(default)]
    pub entry: u64,
    /// The number of blocks that have gone into the job's history.
    #[serde(default)]
    pub kept: u64,
    /// The layout of the pipe so far. A resumed job uses it if the new pipe starts without a header.
    #[serde(default)]
    pub inherited: Option<Arc<Layout>>,
    /// Any other state that a connector needs to resume, in the connector's own encoding.
    #[serde(default)]
    pub state: ByteBuf,
    #[serde(default)]
    pub digests: Digests,
    /// What earlier releases stored in place of `state` and `digests`. See [`Position::migrate`].
    #[serde(default)]
    pub session: Option<Box<Session>>,
}

impl Position {
    /// Drops the per-field conventions. They are indexed by field position, which differs in a job with other fields.
    pub fn forget_fields(&mut self) {
        self.conventions.values_mut().for_each(|own| Arc::make_mut(own).forget_fields());
        let followed = self.followed.iter_mut().flat_map(|followed| &mut followed.inherited);
        for layout in self.inherited.iter_mut().map(Arc::make_mut).chain(followed) {
            layout.conventions_mut().forget_fields();
        }
    }

    /// Moves a stored `session` into `digests` and `state`. Each connector reads the keys that it knows from `state`.
    pub fn migrate(&mut self) {
        let Some(mut session) = self.session.take() else { return };
        self.digests = std::mem::take(&mut session.seen).into();
        self.state.clear();
        let _ = ciborium::into_writer(&session, &mut *self.state);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    cursor: Option<String>,
    seen: Vec<u64>,
    name: String,
    is_subscribed: bool,
    retry_milliseconds: Option<u64>,
    heard: Option<Tick>,
}

/// A followed file, which may have been renamed by the time a job resumes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Followed {
    pub inode: u64,
    /// After a rotation: the layout of the previous file. `Position::bytes` then counts within this file only.
    pub inherited: Option<Layout>,
    /// The files that have appeared under the followed name since this one, oldest first.
    #[serde(default)]
    pub successors: Vec<Life>,
}

/// Identifies a file across renames. The inode alone is not enough, because file systems reuse inodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    pub inode: u64,
    /// The creation time, if the file system records one.
    pub created: Option<SystemTime>,
}

/// What a job keeps of its input, for new queries and for `--rebuild`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keeping {
    #[default]
    Nothing,
    /// The blocks of its window, on disk.
    Blocks,
    /// The whole record of each row in the table of `--latest-by`.
    LatestRows,
}

/// How a process's part of a job begins.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Start {
    pub position: Position,
    /// Whether the checkpoint has an offset for any split, in any process.
    pub has_offsets: bool,
    /// Whether the checkpoint's tumbling windows that are shorter than a day align to UTC instead of the time zone.
    pub tumbles_in_utc: bool,
    /// What the queries of `--queries` read.
    pub asked: Option<Arc<Asked>>,
    pub keeping: Keeping,
}

/// A shortcut to a point at or before a position. If the files on disk are unchanged up to that point, a resumed job
/// starts there and does not decode the earlier text again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub finished: Finished,
    /// The point within the first unfinished file, or `None` for the start of that file.
    pub within: Option<Within>,
    /// The values of `Position::bytes` and `Position::checksum` at the bookmark.
    pub bytes: u64,
    pub checksum: u32,
}

/// The files that have been read to their ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    pub files: usize,
    /// A CRC-32 over the length and checksum of each file, in order.
    pub checksum: u32,
}

impl Finished {
    pub fn and(self, file: Extent) -> Finished {
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum);
        checksum.update(&file.length.to_le_bytes());
        checksum.update(&file.checksum.to_le_bytes());
        Finished { files: self.files + 1, checksum: checksum.finalize() }
    }
}

/// The start of a record in a compressed file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Within {
    /// The last seam before the record. Unpacking can restart there.
    pub seam: Seam,
    /// The record's byte offset in the unpacked text, and its line number.
    pub text: u64,
    pub line: u64,
    /// A prefix of the compressed file that is long enough to hold all text before the record.
    pub stored: Extent,
}

/// A boundary between two independently compressed members of a file, such as gzip members or zstd frames. `stored` is
/// its byte offset in the file, and `text` its byte offset in the unpacked text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seam {
    pub stored: u64,
    pub text: u64,
}

/// The length and CRC-32 of a prefix of a file, as it is on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub length: u64,
    pub checksum: u32,
}

impl Extent {
    pub fn add(&mut self, bytes: &[u8]) {
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum);
        checksum.update(bytes);
        *self = Extent { length: self.length + bytes.len() as u64, checksum: checksum.finalize() };
    }
}
