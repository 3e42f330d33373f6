//! The queries that a job has accepted from an application, in the file `queries` of its checkpoint directory.
//!
//! The file is a sequence of [entries](crate::source::retention::entries), each of which sets or removes one name. It stands
//! beside the checkpoint as a file of `--queries` does: at each start, the job takes its queries from it. So an edit
//! costs one sync, and no checkpoint. A crash may leave the last entry half written. That edit was never answered.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{Error, ErrorKind};
use crate::sink::file::{private, sync_entry};
use crate::source::retention::entries::{body_of, encode};

/// The file is written anew once it has this many outdated entries, and more than it has queries.
const OUTDATED: usize = 1000;

/// Queries by their names.
pub type Accepted<T> = BTreeMap<Box<str>, T>;

#[derive(Serialize, Deserialize)]
struct LoggedEdit<N, T> {
    name: N,
    /// None removes the name.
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
    /// The log in a checkpoint `directory`, and its queries. Nothing is written yet.
    pub fn read<T: for<'a> Deserialize<'a>>(
        directory: &Path,
    ) -> Result<(QueryLog, Accepted<T>), Error> {
        let (path, mut queries) = (directory.join("queries"), Accepted::new());
        let refuse = |cause: &str| {
            let advice = "restore it, or delete it and add its queries again";
            Error::new(ErrorKind::Checkpoint, format!("{} {cause}; {advice}", path.display()))
        };
        let bytes = match fs::read(&path) {
            // What is wrong with the directory shows when it is opened.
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
        // The first name of an entry stands after its length, its checksum and a byte that opens the map.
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

    /// Whether no other process has written the file since it was read.
    pub fn is_unchanged(&self) -> bool {
        self.path.metadata().map_or(0, |file| file.len()) == self.length
    }

    /// Makes it durable that the `edited` names now are as in `queries`.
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

    /// Replaces the file, all at once or not at all.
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
