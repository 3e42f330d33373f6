//! The files that libpq reads: the password file and the service file.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Once;

use super::address::Pairs;
use crate::model::{Error, inert};

/// The path at which libpq looks for a per-user file: `on_unix` in the home directory, or `on_windows` in
/// `%APPDATA%\postgresql`.
pub fn of_user(on_unix: &str, on_windows: &str) -> Option<PathBuf> {
    match cfg!(windows) {
        true => Some(Path::new(&std::env::var_os("APPDATA")?).join("postgresql").join(on_windows)),
        false => Some(std::env::home_dir()?.join(on_unix)),
    }
}

/// The password from the first line of the password file that matches `wanted`: host, port, database and user.
pub fn password(path: &Path, wanted: [&str; 4]) -> Option<String> {
    let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
    if is_open_to_others(&metadata) {
        static WARNED: Once = Once::new();
        let name = inert(&path.to_string_lossy());
        WARNED.call_once(|| {
            tracing::warn!(
                "the password file {name} is ignored, since others may read it; run chmod 600 on it"
            )
        });
        return None;
    }
    let text = fs::read_to_string(path).ok()?;
    let fits = |line: &Vec<String>| {
        line.iter().zip(wanted).all(|(own, wanted)| own == "*" || own == wanted)
    };
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    lines.filter(fits).find_map(|line| line.into_iter().nth(4))
}

#[cfg(unix)]
fn is_open_to_others(file: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o077 != 0
}

#[cfg(not(unix))]
fn is_open_to_others(_: &fs::Metadata) -> bool {
    false
}

/// Splits at each colon that no backslash escapes.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(next) = characters.next() {
        match next {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or(next)),
            _ => field.push(next),
        }
    }
    fields.push(field);
    fields
}

/// The pairs under `[name]` in the user's service file, or else in the system's.
pub fn service(name: &str) -> Result<Pairs, Error> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let own = variable("PGSERVICEFILE").or_else(|| of_user(".pg_service.conf", ".pg_service.conf"));
    let folder = variable("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into());
    let section = |text: String| {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        lines.find(|line| *line == format!("[{name}]"))?;
        let pairs =
            lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
        Some(pairs.map(|(keyword, value)| (keyword.to_owned(), value.to_owned())).collect())
    };
    let paths = own.into_iter().chain([folder.join("pg_service.conf")]);
    paths.filter_map(|path| fs::read_to_string(path).ok()).find_map(section).ok_or_else(|| {
        Error::usage("no service file defines the service of --store; add it to ~/.pg_service.conf, or name the file in PGSERVICEFILE")
    })
}
