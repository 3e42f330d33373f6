//! Copies of a job's `--lookup` tables, so that a row from the journal looks up the same values after a crash.
//!
//! The file `tables-N` in the checkpoint directory holds the tables that were in effect from the journal's
//! entry N on, as compressed CBOR. It is deleted once a checkpoint covers all entries that used it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::Error;
use crate::sink::file::{private, sync_entry};
use crate::source::lookup::side_table::SideTable;
use crate::source::retention::entries::numbered_files;

pub type Tables = Vec<Arc<SideTable>>;

pub struct TableArchive {
    directory: PathBuf,
    /// The copies from earlier runs that `take` has not yet reached, by the first journal entry that used them.
    earlier: BTreeMap<u64, PathBuf>,
}

fn copies(directory: &Path) -> BTreeMap<u64, PathBuf> {
    numbered_files(directory, "tables-").unwrap_or_default()
}

impl TableArchive {
    pub fn open(directory: &Path) -> TableArchive {
        TableArchive { directory: directory.to_owned(), earlier: copies(directory) }
    }

    /// The tables for the journal's `entry`, or `None` if they are the same as for the previous entry. If the copy has
    /// other fields than the `present` tables, for example because of a new query, the `present` tables are returned.
    pub fn take(&mut self, entry: u64, present: &Tables) -> Result<Option<Tables>, Error> {
        let Some((_, path)) = self.earlier.extract_if(..=entry, |_, _| true).last() else {
            return Ok(None);
        };
        let read = || -> io::Result<Tables> {
            let text = BufReader::new(zstd::Decoder::new(File::open(&path)?)?);
            ciborium::from_reader(text).map_err(io::Error::other)
        };
        let tables = read().map_err(|error| {
            let name = path.display();
            Error::io(format!("cannot read {name}: {error}; to use the present tables for the last rows, delete it"))
        })?;
        let fits =
            tables.iter().map(|table| &table.names).eq(present.iter().map(|table| &table.names));
        Ok(Some(if fits { tables } else { present.clone() }))
    }

    /// Keeps the `tables` that are in effect from an `entry` on.
    pub fn save(&self, entry: u64, tables: &Tables) -> Result<(), Error> {
        let (draft, path) =
            (self.directory.join("tables.new"), self.directory.join(format!("tables-{entry}")));
        let write = || -> io::Result<()> {
            let file = private().open(&draft)?;
            file.set_len(0)?;
            let mut packer = zstd::Encoder::new(file, 1)?;
            packer.include_checksum(true)?;
            let mut text = BufWriter::new(packer);
            ciborium::into_writer(tables, &mut text).map_err(io::Error::other)?;
            text.into_inner()?.finish()?.sync_all()?;
            fs::rename(&draft, &path)?;
            sync_entry(&path)
        };
        write().map_err(|error| {
            let name = path.display();
            Error::io(format!("cannot write {name}: {error}; mend that and run the same command"))
        })
    }
}

/// Deletes the copies that are not needed for any journal entry after `covers`, the last entry in the checkpoint.
pub fn trim(directory: &Path, covers: u64) {
    // A failed deletion is retried at the next checkpoint.
    for (_, path) in copies(directory).range(..=covers + 1).rev().skip(1) {
        let _ = fs::remove_file(path);
    }
}
