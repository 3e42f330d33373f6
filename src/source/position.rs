//! How far the inputs have been read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::model::Conventions;

/// How far a process has read its inputs. Checkpoints store this by its names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The bytes of all blocks so far, and their checksum.
    pub bytes: u64,
    pub checksum: u32,
    /// The file being followed.
    pub followed: Option<Box<Followed>>,
    /// The next offset of each Kafka partition.
    pub offsets: BTreeMap<i32, i64>,
    /// Those of the input being read, by split. After a restart, its start may look different.
    #[serde(default)]
    pub conventions: BTreeMap<u32, Arc<Conventions>>,
}

/// A followed file, which may have been renamed by the time a job resumes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Followed {
    pub inode: u64,
    /// After a rotation: the layout that the file inherited. `bytes` then counts in it alone.
    pub inherited: Option<Layout>,
}
