//! How the journal and the history store a block.
//!
//! Entries are stored by field name, as checkpoints are. Never rename a field, and give each new field a default.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::{Envelope, Suspect, Tick};
use crate::source::block::{Block, Origin};

/// Opens a file that only its owner can access, and makes its directory entry survive a power cut.
pub type Create = fn(&Path) -> io::Result<File>;

/// A block without its origin.
#[derive(Serialize, Deserialize)]
pub struct Records {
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

impl Records {
    pub fn of(block: &Block) -> Records {
        Records {
            bytes: block.bytes.clone().into(),
            first_line: block.first_line,
            unterminated: block.unterminated,
            envelopes: block.envelopes.clone(),
            totals: block.totals.clone(),
            suspects: block.suspects.clone(),
            received: block.received,
            split: block.split,
        }
    }

    pub fn into_block(self, origin: Arc<Origin>) -> Block {
        let Records {
            bytes,
            first_line,
            unterminated,
            envelopes,
            totals,
            suspects,
            received,
            split,
        } = self;
        Block {
            unterminated,
            envelopes,
            totals,
            suspects,
            received,
            split,
            ..Block::new(origin, bytes.into_vec(), first_line)
        }
    }
}

/// Encodes an entry: the body's length and CRC-32, each a little-endian `u32`, and then the body as a CBOR map.
pub fn encode(entry: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; 8];
    ciborium::into_writer(entry, &mut bytes).map_err(io::Error::other)?;
    seal(&mut bytes);
    Ok(bytes)
}

/// Fills the first 8 `bytes` with the length and checksum of the rest.
pub fn seal(bytes: &mut [u8]) {
    let head = [(bytes.len() - 8) as u32, crc32fast::hash(&bytes[8..])];
    bytes[..8].copy_from_slice(head.map(u32::to_le_bytes).as_flattened());
}

/// Splits `bytes` into the body of the first entry and the rest. `None` if the entry is incomplete or corrupt.
pub fn body_of(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (head, rest) = bytes.split_first_chunk::<8>()?;
    let [length, checksum] = [0, 1].map(|word| u32::from_le_bytes(head.as_chunks().0[word]));
    rest.split_at_checked(length as usize)
        .filter(|(body, _)| length > 0 && crc32fast::hash(body) == checksum)
}

/// The files in `directory` that are named `prefix` followed by a number, keyed by that number.
pub fn numbered_files(directory: &Path, prefix: &str) -> io::Result<BTreeMap<u64, PathBuf>> {
    let numbered = |path: PathBuf| {
        Some((path.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok()?, path))
    };
    directory
        .read_dir()?
        .filter_map(|file| file.map(|file| numbered(file.path())).transpose())
        .collect()
}
