//! Checks, before a job starts, that it can read its inputs and will not write over a file that it uses.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::secrets::{SECRET, TOKEN, secret_file};
use super::settings::Settings;
use crate::jobs::description::job::Job;
use crate::model::{Error, require};
use crate::source::files::input::{Input, open_file};

pub fn check_files(job: &Job, settings: &Settings) -> Result<(), Error> {
    let mut used: Vec<PathBuf> = Vec::new();
    for input in settings.source.inputs() {
        if *input == Input::Stdin && stdin().is_terminal() {
            tracing::info!("reading rows from the terminal; end with Ctrl-D, or name a file");
        } else if let Input::File(path) = input {
            if !input.is_pipe() {
                open_file(path)?;
            }
            used.push(path.clone());
        }
    }
    let Job { file, query, input, output, long_run, runtime, .. } = job;
    used.extend(
        [file, &query.queries, &runtime.hostfile, &secret_file(SECRET), &secret_file(TOKEN)]
            .into_iter()
            .flatten()
            .cloned(),
    );
    if let Some(directory) = &long_run.checkpoint {
        used.extend(["checkpoint", "queries"].map(|name| directory.join(name)));
    }
    used.extend(input.lookup.iter().map(|lookup| lookup.file.clone()));
    let reads_stdin = settings.source.inputs().contains(&Input::Stdin);
    let written = [&output.path, &output.store, &input.rejects, &input.late, &output.plot];
    for path in written.into_iter().flatten() {
        let is_used = used.iter().any(|other| is_same_file(other, path));
        let advice = "is both written and used otherwise by this job; choose another name";
        require(
            !(is_used || reads_stdin && is_stdin(path)),
            format!("{} {advice}", path.display()),
        )?;
        used.push(path.clone());
    }
    Ok(())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false)
}

fn is_stdin(path: &Path) -> bool {
    let is_at_path = |stdin| Handle::from_path(path).is_ok_and(|file| file == stdin);
    path.is_file() && Handle::stdin().is_ok_and(is_at_path)
}
