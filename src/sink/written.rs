//! The extent of an output at a checkpoint, by which a resumed job verifies and truncates its file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The length in bytes and the CRC-32 of everything written to an output so far.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub length: u64,
    pub checksum: u32,
}

impl Written {
    pub(super) fn add(&mut self, bytes: &[u8]) {
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum);
        checksum.update(bytes);
        *self = Written { length: self.length + bytes.len() as u64, checksum: checksum.finalize() };
    }

    pub(super) fn is_start_of(self, path: &Path) -> io::Result<bool> {
        let mut start = BufReader::new(File::open(path)?.take(self.length));
        let mut found = Written::default();
        while let bytes @ [_, ..] = start.fill_buf()? {
            let length = bytes.len();
            found.add(bytes);
            start.consume(length);
        }
        Ok((found.length, found.checksum) == (self.length, self.checksum))
    }
}
