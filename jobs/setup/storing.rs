//! From a job's options to its stored table.

use std::path::Path;

use crate::connectors::ALL;
use crate::connectors::connector::Databases;
use crate::jobs::description::given::Given;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Command;
use crate::jobs::recovery::fingerprint::job_difference;
use crate::model::{Error, require};
use crate::sink::settings::Storage;
use crate::sink::store::database::LIST;
use crate::source::layout::Layout;

/// The options that identify the job which owns a stored table: those that decide which rows a window's result has.
/// Jobs that agree in these may replace each other's windows. So the inputs, `--select` and the handling of bad rows
/// may change. Databases store these names, so do not rename them.
const OF_OWNER: &str = "command query queries let where by per having latest-by probability threshold band \
    ties depth top k count best aggregate reference pick weights limit time time-zone tumble";

fn databases() -> impl Iterator<Item = &'static Databases> {
    ALL.iter().filter_map(|connector| connector.database.as_ref())
}

fn find(name: &Path) -> Option<&'static Databases> {
    databases().filter(|kind| (kind.takes)(&name.to_string_lossy())).min_by_key(|kind| kind.is_file)
}

/// Whether `name` is the address of a database, and no path.
pub fn is_on_server(name: &Path) -> bool {
    find(name).is_some_and(|kind| !kind.is_file)
}

pub fn storage(job: &Job, command: Command, fingerprint: &Given) -> Result<Option<Storage>, Error> {
    require(job.output.store.is_some() || job.output.table.is_none(), "--table goes with --store")?;
    let Some(name) = &job.output.store else { return Ok(None) };
    require(
        command != Command::Why,
        "`why` explains rows and has no result to keep, so --store does not go with it",
    )?;
    let kind = find(name).ok_or_else(|| {
        let forms = Vec::from_iter(databases().map(|kind| kind.form));
        Error::usage(format!("--store takes {}", forms.join(", or ")))
    })?;
    let table = job.output.table.as_deref().unwrap_or("front");
    require(
        !table.is_empty() && !table.eq_ignore_ascii_case(LIST) && !table.contains('\0'),
        "--table needs a name of its own",
    )?;
    let mut owner = fingerprint.clone();
    owner.retain(|option, _| OF_OWNER.split_whitespace().any(|own| own == option));
    // Always store `let`, so that `job_difference` compares definitions by their uses and ignores an unused one.
    owner.entry("let".to_owned()).or_insert("[]".to_owned());
    Ok(Some(Storage {
        database: (kind.open)(name)?,
        table: table.to_owned(),
        has_windows: job.time.tumble.is_some(),
        owner,
        // The earlier job's inputs are unknown, so compare as for JSON, where only equal names are the same field.
        difference: |earlier, present| {
            job_difference(earlier, present, &[Layout::Json(Default::default())])
        },
    }))
}
