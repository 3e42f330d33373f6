//! The block of a Parquet file: the stored pages of some rows, and then what they are.
//!
//! A checkpoint's position counts and sums these bytes, so their form must not change.

use std::ops::Range;

use parquet::basic::{Compression, Type as Physical};
use serde::{Deserialize, Serialize};

use super::kind::Kind;
use super::tree::Node;

/// By the numbers that Parquet gives them.
pub const PHYSICAL_TYPES: [Physical; 8] = [
    Physical::BOOLEAN,
    Physical::INT32,
    Physical::INT64,
    Physical::INT96,
    Physical::FLOAT,
    Physical::DOUBLE,
    Physical::BYTE_ARRAY,
    Physical::FIXED_LEN_BYTE_ARRAY,
];

pub fn codecs() -> [Compression; 7] {
    [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::LZ4,
        Compression::ZSTD(Default::default()),
        Compression::LZ4_RAW,
    ]
}

#[derive(Serialize, Deserialize)]
pub struct Slice {
    pub tree: Node,
    /// The rows of the file before these.
    pub first: u64,
    pub rows: usize,
    pub chunks: Vec<Chunk>,
}

/// The pages of one column of values.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub name: String,
    pub kind: Kind,
    /// Positions in [`PHYSICAL_TYPES`] and [`codecs`].
    pub physical: usize,
    pub codec: usize,
    /// The bytes of each value, where that is fixed.
    pub length: i32,
    pub definition: i16,
    pub repetition: i16,
    pub bytes: Range<usize>,
    /// The rows in the first page that belong to earlier slices.
    pub skipped: usize,
}

impl Slice {
    pub fn append_to(&self, pages: &mut Vec<u8>) {
        let start = pages.len() as u64;
        // Writing to memory cannot fail.
        let _ = bincode::serialize_into(&mut *pages, self);
        pages.extend(start.to_le_bytes());
    }

    /// The slice that `block` holds, unless it is empty.
    pub fn of(block: &[u8]) -> Option<Slice> {
        bincode::deserialize(block.get(u64::from_le_bytes(*block.last_chunk()?) as usize..)?).ok()
    }
}
