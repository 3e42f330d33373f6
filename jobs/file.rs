//! Job files.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::job::Job;
use crate::model::{Error, inert, nearest, quoted};
use crate::source::input::{decode, open_file};

/// The longest job file or host file.
const MAX_BYTES: u64 = 1 << 20;

impl Job {
    /// Reads a job from the text of a job file. Its paths are relative to the current directory.
    ///
    /// # Errors
    ///
    /// If the text is not TOML, or has an unknown key or a value of the wrong kind.
    pub fn from_toml(text: &str) -> Result<Job, Error> {
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start).min(text.len());
            let before = &text.as_bytes()[..start];
            let number = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            let line = text.lines().nth(number - 1).unwrap_or_default().trim();
            Error::usage(format!(
                "line {number}: {} in {}",
                explain(error.message(), line),
                quoted(line)
            ))
        })
    }

    /// Reads a job file. Its paths are relative to the file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, and as [`Job::from_toml`].
    pub fn from_file(path: impl AsRef<Path>) -> Result<Job, Error> {
        let path = path.as_ref();
        let mut job =
            Job::from_toml(&read_small(path)?).map_err(|error| error.at(path.display()))?;
        let Job { inputs, output, rejects, plot, checkpoint, hostfile, .. } = &mut job;
        let is_path = |given: &&mut PathBuf| {
            given.as_os_str() != "-" && !given.to_string_lossy().starts_with("kafka://")
        };
        for given in inputs
            .iter_mut()
            .chain([output, rejects, plot, checkpoint, hostfile].into_iter().flatten())
            .filter(is_path)
        {
            *given = path.parent().unwrap_or(Path::new("")).join(&given);
        }
        Ok(job)
    }
}

/// The text of a settings file.
pub(super) fn read_small(path: &Path) -> Result<String, Error> {
    let mut text = String::new();
    let read = decode(Box::new(open_file(path)?), None)
        .and_then(|stream| stream.take(MAX_BYTES + 1).read_to_string(&mut text));
    match read {
        Ok(length) if length as u64 > MAX_BYTES => Err(Error::usage(format!(
            "{} is over 1 MB, so it is no job file or host file",
            path.display()
        ))),
        Ok(_) => Ok(text),
        Err(error) => Err(Error::usage(format!(
            "cannot read {}: {error}; save it as UTF-8 text",
            path.display()
        ))),
    }
}

fn explain(message: &str, line: &str) -> String {
    if let Some((unknown, known)) = message
        .strip_prefix("unknown field ")
        .and_then(|rest| rest.split_once(", expected one of "))
    {
        let known = known.split(", ").map(|key| key.trim_matches('`'));
        let advice = nearest(&unknown.trim_matches('`').replace('_', "-"), known)
            .map_or("keys are the flags' long names".to_owned(), |key| {
                format!("did you mean `{key}`?")
            });
        return format!("unknown key {} ({advice})", inert(unknown));
    }
    let hint = match line {
        _ if line.contains(['“', '”', '„', '‘', '’']) => {
            " (type straight quotes, not curly ones)"
        }
        _ if line.contains('\u{a0}') => " (the line has a no-break space)",
        _ if line.contains('\\') => " (a path with backslashes goes in single quotes)",
        _ => "",
    };
    format!("{}{hint}", inert(message))
}
