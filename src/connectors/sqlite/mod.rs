//! SQLite, for `--store FILE`.

mod claim;
mod journal;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::connector::{Connector, Databases};
use crate::model::{Error, inert, require};
use crate::sink::store::database::{Database, Fault, Session};
use crate::sink::store::table::Naming;
use crate::source::files::input::extension;

pub const CONNECTOR: Connector = Connector {
    database: Some(Databases { form: "an SQLite file", is_file: true, takes, open }),
    ..Connector::NONE
};

/// Whether `text` can be a file's name. A text that looks like a server's address is refused, since it may hold a
/// password.
fn takes(text: &str) -> bool {
    let text = text.to_lowercase();
    !["://", "password=", "pwd="].iter().any(|sign| text.contains(sign))
        && !text.starts_with("jdbc:")
}

fn open(path: &Path) -> Result<Arc<dyn Database>, Error> {
    require(
        !["duckdb", "ddb"].contains(&&*extension(path)),
        "--store writes SQLite files, not DuckDB files; name the file .db, which DuckDB can attach, or write -o FILE.parquet",
    )?;
    Ok(Arc::new(Sqlite(path.to_owned())))
}

struct Sqlite(PathBuf);

impl Database for Sqlite {
    fn name(&self) -> String {
        inert(&self.0.to_string_lossy())
    }

    fn naming(&self) -> Naming {
        Naming { reserved: &[], longest: usize::MAX }
    }

    fn connect(&self, table: &str) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(session::Open::new(&self.0, table)?))
    }
}
