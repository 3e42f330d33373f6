//! Reads job files. Errors never quote a line or a value, since either may hold a password.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use super::job::Job;
use super::values::{Secret, read_small};
use crate::jobs::setup::connecting::address;
use crate::model::{Error, inert, nearest};

impl Job {
    /// Reads a job from the text of a job file. Its paths are relative to the current directory.
    ///
    /// # Errors
    ///
    /// If the text is not TOML, or has an unknown key or a value of the wrong kind.
    pub fn from_toml(text: &str) -> Result<Job, Error> {
        let fault = |start: usize, cause: &str| {
            let before = &text[..text.floor_char_boundary(start)];
            let number = 1 + before.matches('\n').count();
            let line = text.lines().nth(number - 1).unwrap_or_default();
            Error::usage(format!("{}{}", inert(cause), hint(line))).on_line(number as u64)
        };
        let malformed = |error: toml::de::Error| {
            let start = error.span().map_or(0, |span| span.start);
            let before = text[..text.floor_char_boundary(start)].chars().rev();
            let column = 1 + before.take_while(|&character| character != '\n').count();
            fault(start, &format!("at column {column}: {}", without_value(&error)))
        };
        let options: BTreeMap<toml::Spanned<String>, toml::Value> =
            toml::from_str(text).map_err(malformed)?;
        // Check each key alone, because an error from deserializing the whole job does not name the key.
        for (key, value) in &options {
            check_option(key.get_ref(), value).map_err(|cause| fault(key.span().start, &cause))?;
        }
        toml::from_str(text).map_err(|error| Error::usage(inert(without_value(&error))))
    }

    /// Reads a job file. Its paths are relative to the file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, and as [`Job::from_toml`].
    pub fn from_file(path: impl AsRef<Path>) -> Result<Job, Error> {
        let path = path.as_ref();
        let mut job =
            Job::from_toml(&read_small(path)?).map_err(|error| error.in_input(path.display()))?;

        let folder = path.parent().unwrap_or(Path::new(""));
        let server =
            job.output.store.take_if(|store| crate::jobs::setup::storing::is_on_server(store));
        let is_path = |given: &&mut PathBuf| given.as_os_str() != "-" && address(given).is_none();
        for given in job.paths().filter(is_path) {
            *given = folder.join(&given);
        }
        job.output.store = job.output.store.or(server);
        for Secret(text) in job.input.header.iter_mut().chain(&mut job.input.send) {
            if let Some(file) = text.strip_prefix('@') {
                *text = format!("@{}", folder.join(file).display());
            }
        }
        job.file = Some(path.to_owned());
        Ok(job)
    }
}

/// Says what is wrong with one key of a job file and its value, if anything.
fn check_option(key: &str, value: &toml::Value) -> Result<(), String> {
    let known = serde_json::to_value(Job::default()).unwrap_or_default();
    if known.get(key).is_none() {
        let keys = known.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let advice = match nearest(&key.replace('_', "-"), keys) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "keys are the flags' long names".to_owned(),
        };
        // Quote the key only if it looks like a flag's name. Anything else may be a misplaced secret.
        let is_name =
            key.chars().all(|letter| letter.is_ascii_lowercase() || "-_".contains(letter));
        let name = if is_name { format!(" `{key}`") } else { String::new() };
        return Err(format!("unknown key{name} ({advice})"));
    }
    let table = toml::Table::from_iter([(key.to_owned(), value.clone())]);
    table.try_into::<Job>().map(drop).map_err(|error| format!("`{key}`: {}", without_value(&error)))
}

/// The error's message without the offending value, which serde puts before "expected".
fn without_value(error: &toml::de::Error) -> &str {
    let message = error.message();
    let has_value = ["invalid type", "invalid value", "unknown variant"];
    match message.rfind("expected ") {
        Some(at) if has_value.iter().any(|start| message.starts_with(start)) => &message[at..],
        _ => message,
    }
}

fn hint(line: &str) -> &'static str {
    match line {
        _ if line.contains(['“', '”', '„', '‘', '’']) => {
            " (type straight quotes, not curly ones)"
        }
        _ if line.contains('\u{a0}') => " (the line has a no-break space)",
        _ if line.contains('\\') => " (text with backslashes goes in single quotes)",
        _ => "",
    }
}
