//! How far the inputs have been read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::layout::Layout;
use super::messaging::digests::Digests;
use crate::model::{Conventions, Tick};
use crate::query::demand::Asked;

/// How far a process has read its inputs. Checkpoints store this by its names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The length of all blocks so far, and the checksum of their bytes.
    pub bytes: u64,
    pub checksum: u32,
    /// The file being followed.
    pub followed: Option<Box<Followed>>,
    /// The next offset of each split, or the number of a server's next message.
    pub offsets: BTreeMap<i32, i64>,
    /// Those of the input being read, by split. After a restart, its start may look different.
    #[serde(default)]
    pub conventions: BTreeMap<u32, Arc<Conventions>>,
    #[serde(default)]
    pub bookmark: Option<Arc<Bookmark>>,
    /// A hash of each input's name, in the order that they are read in.
    #[serde(default)]
    pub order: Arc<[u64]>,
    /// After a migration: the rows to go on after, since `bytes` says nothing.
    #[serde(default)]
    pub rows: Option<u64>,
    /// The number of the journal's last entry.
    #[serde(default)]
    pub entry: u64,
    /// The number of blocks that have gone into the job's history.
    #[serde(default)]
    pub kept: u64,
    /// The layout that a pipe had, for what follows without a header.
    #[serde(default)]
    pub inherited: Option<Arc<Layout>>,
    /// What else a connector needs to go on, in a form that only it knows.
    #[serde(default)]
    pub state: ByteBuf,
    #[serde(default)]
    pub digests: Digests,
    /// What earlier releases stored in place of `state` and `digests`. See [`Position::migrate`].
    #[serde(default)]
    pub session: Option<Box<Session>>,
}

impl Position {
    /// Forgets what is known of each field, since another job has other fields in those positions.
    pub fn forget_fields(&mut self) {
        self.conventions.values_mut().for_each(|own| Arc::make_mut(own).forget_fields());
        let followed = self.followed.iter_mut().flat_map(|followed| &mut followed.inherited);
        for layout in self.inherited.iter_mut().map(Arc::make_mut).chain(followed) {
            layout.conventions_mut().forget_fields();
        }
    }

    /// Turns a stored `session` into the state, in which each connector finds its own names.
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
    /// After a rotation: the layout that the file inherited. `bytes` then counts in it alone.
    pub inherited: Option<Layout>,
    /// The files that have had its name since, in their order.
    #[serde(default)]
    pub successors: Vec<Life>,
}

/// Tells a file from any other, whatever its name. Inodes are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    pub inode: u64,
    /// When it was made, if the file system knows.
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
    /// Whether any process has fixed its place in a topic.
    pub has_offsets: bool,
    /// Whether the checkpoint's tumbling windows of less than days follow UTC, and not the zone.
    pub tumbles_in_utc: bool,
    /// What the queries of `--queries` read.
    pub asked: Option<Arc<Asked>>,
    pub keeping: Keeping,
}

/// A place at or before a position. Reading can go on from it if the stored bytes are the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub finished: Finished,
    /// The place in the next file, unless that is its start.
    pub within: Option<Within>,
    /// The position's `bytes` and `checksum` there.
    pub bytes: u64,
    pub checksum: u32,
}

/// The files that have been read to their ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    pub files: usize,
    /// Of their extents.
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
    /// The last seam before it.
    pub seam: Seam,
    /// Its place in the text, and its line.
    pub text: u64,
    pub line: u64,
    /// Enough of the file to hold all text before it.
    pub stored: Extent,
}

/// Where one member of a compressed file ends and the next may begin: in the file, and in its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seam {
    pub stored: u64,
    pub text: u64,
}

/// The start of a file, as it is stored.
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
