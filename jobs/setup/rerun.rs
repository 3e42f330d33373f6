//! The command line that a page shows for a job with other preferences.
//!
//! It has the options that decide which rows take part and how they are read. It leaves out all that shortens or
//! stores the result, since the page shows the whole front, and all options of servers, which may hold secrets.
//!
//! With `--select` there is no command, because paths and conditions may tell what the user wants to keep off the page.

use std::path::Path;

use serde_json::Value;

use crate::jobs::description::given::options;
use crate::jobs::description::job::Job;
use crate::jobs::description::values::Lookup;
use crate::sink::settings::Rerun;

/// The options of the input group that the command keeps.
const OF_INPUT: &str = "format delimiter columns decimal-comma thousands comment sheet missing-columns \
    as-is encoding records on-error max-lead";

/// `text` as one word of a POSIX shell.
fn word(text: &str) -> String {
    let is_safe = |next: char| next.is_ascii_alphanumeric() || "-_./,:=+@%".contains(next);
    match !text.is_empty() && text.chars().all(is_safe) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn push_flag(name: &str, value: &Value, words: &mut Vec<String>) {
    let text = match value {
        Value::Null | Value::Bool(false) => return,
        Value::Bool(true) => return words.push(format!("--{name}")),
        Value::Array(values) => {
            return values.iter().for_each(|value| push_flag(name, value, words));
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let separator = if text.starts_with('-') || name == "as-is" { "=" } else { " " };
    words.push(format!("--{name}{separator}{}", word(&text)));
}

/// A path that cannot be taken for a flag.
fn path_text(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.starts_with('-') { format!("./{text}") } else { text.into_owned() }
}

pub fn rerun(job: &Job) -> Rerun {
    let name = |text: &String| text.split('=').next().unwrap_or_default().trim().to_owned();
    let lets = job.query.lets.iter().map(name).collect();
    let can_be_read_again =
        !job.inputs.is_empty() && job.inputs.iter().all(|path| path.is_file() || path.is_dir());
    let is_alone = job.caller.is_none() && job.runtime.partitioned != Some(true);
    if !can_be_read_again || !is_alone || job.output.select.is_some() {
        return Rerun { lets, ..Rerun::default() };
    }
    let mut before = vec!["skystream skyline".to_owned()];
    before.extend(job.inputs.iter().map(|path| word(&path_text(path))));
    let mut all = options(&job.input);
    all.retain(|name, _| OF_INPUT.split_whitespace().any(|kept| kept == name));
    all.extend(options(&job.query).into_iter().chain(options(&job.time)));
    all.shift_remove("query");
    let lookup = |Lookup { file, name, column, key, .. }: &Lookup| {
        format!("\"{}\" as \"{name}\" on {column} = {key}", path_text(file))
    };
    all.insert("lookup".to_owned(), job.input.lookup.iter().map(lookup).collect());
    if job.time.window.is_some() || job.time.window_rows.is_some() {
        all.insert("emit".to_owned(), "final".into());
    }
    let mut after = Vec::new();
    all.iter().for_each(|(name, value)| push_flag(name, value, &mut after));
    Rerun { before: before.join(" "), after: after.join(" "), lets }
}
