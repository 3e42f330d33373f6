//! Expands a folder or a glob pattern to its files.

use std::collections::BTreeSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use same_file::{Handle, is_same_file};

use crate::model::{Error, inert};

/// The files of `path`, sorted by name, without the files that the job writes (`written`). If there are none, returns
/// `path` itself and no error, because only a process that reads the input needs to have it.
pub fn expand(path: &Path, written: &[&PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    if path.is_dir() {
        add(path, written, &mut files)?;
    } else if !path.exists() {
        matching(path).iter().try_for_each(|found| add(found, written, &mut files))?;
    }
    Ok(if files.is_empty() { vec![path.to_owned()] } else { files })
}

/// Fails if one of `files` is inside a Delta, Hudi or Iceberg table. The data files of such a table also hold deleted
/// rows, and only its log says which rows count.
pub fn check_unlogged(files: &[PathBuf]) -> Result<(), Error> {
    let folders: BTreeSet<&Path> = files.iter().flat_map(|file| file.ancestors().skip(1)).collect();
    for folder in folders {
        let mut about = folder.join("metadata").read_dir().into_iter().flatten().flatten();
        let is_metadata =
            |entry: DirEntry| entry.file_name().to_string_lossy().contains(".metadata.json");
        let (kind, export) = if folder.join("_delta_log").is_dir() {
            ("a Delta", "DuckDB's copy (from delta_scan('FOLDER')) to 'rows.parquet'")
        } else if folder.join(".hoodie").is_dir() {
            ("a Hudi", "Spark's read.format('hudi').load('FOLDER').write.parquet('rows')")
        } else if about.any(is_metadata) {
            ("an Iceberg", "DuckDB's copy (from iceberg_scan('FOLDER')) to 'rows.parquet'")
        } else {
            continue;
        };
        let name = inert(&folder.join("").to_string_lossy());
        return Err(Error::usage(format!(
            "./{name} is {kind} table, whose files also hold deleted rows; export its present rows first, as with {export}"
        ).replacen(".//", "/", 1)));
    }
    Ok(())
}

/// Whether `file` is among the files of the folder or pattern `input`, before the job's outputs are excluded.
pub fn holds(input: &Path, file: &Path) -> bool {
    let is_it = |other: &PathBuf| other.is_file() && is_same_file(other, file).unwrap_or(false);
    file.is_file() && expand(input, &[]).is_ok_and(|files| files.iter().any(is_it))
}

fn matching(pattern: &Path) -> Vec<PathBuf> {
    // Escape the part of the path that exists, because a job file's folder may have brackets in its name.
    let folder = pattern.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    let rest = pattern.strip_prefix(folder).unwrap_or(pattern);
    let pattern = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(rest);
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten();
    // A folder that cannot be listed is kept, so that reading it says why.
    found.map(|found| found.unwrap_or_else(|error| error.path().to_owned())).collect()
}

fn add(path: &Path, written: &[&PathBuf], files: &mut Vec<PathBuf>) -> Result<(), Error> {
    let unreadable =
        |error| Error::io(format!("cannot read {}: {error}", inert(&path.to_string_lossy())));
    let metadata = path.metadata().map_err(unreadable)?;
    // Only compare regular files and folders. Comparing opens the file, and opening a pipe can block.
    let is_plain = |path: &Path| path.is_file() || path.is_dir();
    let is_at = |stream: Handle| Handle::from_path(path).is_ok_and(|file| file == stream);
    let is_same = |other: &&PathBuf| is_plain(other) && is_same_file(other, path).unwrap_or(false);
    let is_output = || [Handle::stdout(), Handle::stderr()].into_iter().flatten().any(is_at);
    if is_plain(path) && (written.iter().any(is_same) || is_output()) {
        return Ok(());
    } else if !metadata.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(unreadable)?;
    entries.sort();
    let mut shown = entries.iter().filter(|entry| !is_hidden(entry));
    shown.try_for_each(|entry| add(entry, written, files))
}

/// Dot files, Excel's locks, the logs beside an SQLite file, and markers such as Spark's `_SUCCESS`.
fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_partition = name.contains('=') && (path.is_dir() || !name.starts_with(['.', '~']));
    let database = ["-wal", "-shm", "-journal"].iter().find_map(|end| name.strip_suffix(end));
    database.is_some_and(|database| path.is_file() && path.with_file_name(database).is_file())
        || !is_partition
            && (name.starts_with('.')
                || name.starts_with("~$")
                || name.starts_with('_') && !name.contains('.'))
}
