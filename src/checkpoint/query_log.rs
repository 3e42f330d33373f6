//! The queries that a job has accepted from an application, in the file `queries` of its checkpoint directory.
//!
//! The file is a sequence of [entries](crate::source::retention::entries), each of which sets or removes one name. For
//! example, "set ann, set bob, remove ann" leaves the query bob. The job reads the log at each start, like a file of
//! `--queries`. So an edit costs one sync, and needs no checkpoint.
//!
//! A crash may leave the last entry half written. That entry is ignored, which is safe because its edit was never
//! acknowledged. Damage before the last entry is an error.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{Error, ErrorKind};
use crate::sink::file::{private, sync_entry};
use crate::source::retention::entries::{body_of, encode};

/// The file is compacted once it has at least this many outdated entries, and at least as many as it has queries.
const OUTDATED: usize = 1000;

/// Queries by their names.
pub type Accepted<T> = BTreeMap<Box<str>, T>;

#[derive(Serialize, Deserialize)]
struct LoggedEdit<N, T> {
    name: N,
    /// `None` removes the query.
    query: Option<T>,
}

pub struct QueryLog {
    path: PathBuf,
    /// The file's length when it was read.
    length: u64,
    /// Once this run has written the file: the file, and the number of its entries.
    open: Option<(File, usize)>,
}

impl QueryLog {
    /// Reads the log in a checkpoint `directory`, and returns it with its queries. Writes nothing.
    pub fn read<T: for<'a> Deserialize<'a>>(
        directory: &Path,
    ) -> Result<(QueryLog, Accepted<T>), Error> {
        let (path, mut queries) = (directory.join("queries"), Accepted::new());
        let refuse = |cause: &str| {
            let advice = "restore it, or delete it and add its queries again";
            Error::new(ErrorKind::Checkpoint, format!("{} {cause}; {advice}", path.display()))
        };
        let bytes = match fs::read(&path) {
            // A missing file is an empty log. A problem with the directory is reported when the store opens it.
            Err(_) if !path.exists() => Vec::new(),
            read => read.map_err(|error| refuse(&format!("cannot be read: {error}")))?,
        };
        let mut rest = &bytes[..];
        while let Some((body, after)) = body_of(rest) {
            let LoggedEdit { name, query } = ciborium::from_reader(body)
                .map_err(|_| refuse("is damaged, or comes from a later skystream"))?;
            _ = match query {
                Some(query) => queries.insert(name, query),
                None => queries.remove(&name),
            };
            rest = after;
        }
        // A valid entry after the bad one means damage, not an interrupted write. Search for the CBOR key "name", which
        // comes 9 bytes into an entry: after the length, the checksum and the byte that opens the map.
        let mut starts =
            memchr::memmem::find_iter(rest, b"\x64name").filter_map(|at| at.checked_sub(9));
        if starts.any(|start| body_of(&rest[start..]).is_some()) {
            return Err(refuse("is damaged: a checksum is wrong"));
        }
        Ok((QueryLog { length: bytes.len() as u64, path, open: None }, queries))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file still has the length that it had when read. If not, another process has written to it.
    pub fn is_unchanged(&self) -> bool {
        self.path.metadata().map_or(0, |file| file.len()) == self.length
    }

    /// Logs and syncs the present state of each `edited` name: its query in `queries`, or else its removal.
    pub fn write<T: Serialize>(
        &mut self,
        edited: &[Box<str>],
        queries: &Accepted<T>,
    ) -> Result<(), Error> {
        let most = queries.len() + queries.len().max(OUTDATED);
        let written = match self.open.as_mut().filter(|(_, entries)| *entries < most) {
            Some((file, entries)) => {
                *entries += edited.len();
                append(file, edited.iter(), queries)
            }
            None => self.rewrite(queries),
        };
        written.map_err(|error| {
            let name = self.path.display();
            Error::io(format!("cannot write {name}: {error}; mend that and run the same command"))
        })
    }

    /// Replaces the file atomically with one entry for each query.
    fn rewrite<T: Serialize>(&mut self, queries: &Accepted<T>) -> io::Result<()> {
        let draft = self.path.with_extension("new");
        let mut file = private().truncate(true).open(&draft)?;
        append(&mut file, queries.keys(), queries)?;
        fs::rename(&draft, &self.path)?;
        self.open = Some((file, queries.len()));
        sync_entry(&self.path)
    }
}

fn append<'a, T: Serialize>(
    file: &mut File,
    names: impl Iterator<Item = &'a Box<str>>,
    queries: &Accepted<T>,
) -> io::Result<()> {
    let entries = names.map(|name| encode(&LoggedEdit { name, query: queries.get(name) }));
    file.write_all(&entries.collect::<io::Result<Vec<_>>>()?.concat())?;
    file.sync_data()
}
