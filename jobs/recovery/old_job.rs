//! Recovers the old job's last result, so that the change feed of a rebuilt job can retract it.
//!
//! A checkpoint holds rows and no result. So the old job is recreated from the options in its checkpoint, and runs just
//! long enough to rank those rows. It reads no input and writes nothing. Its result is called the *bequest*, and is
//! sent through `Job::heir`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::mpsc::channel;

use serde_json::{Map, Value};

use crate::checkpoint::store::unusable;
use crate::jobs::description::given::Given;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Command;
use crate::jobs::setup::settings::Settings;
use crate::model::Error;
use crate::runtime::control::Control;
use crate::sink::caller::{Caller, Wanted};
use crate::writer::succession::Bequest;

/// Stored options that the old job is recreated without: they are no flag, or only say how inputs are read.
const UNUSED: [&str; 8] =
    ["output format", "format", "delimiter", "columns", "records", "comment", "sheet", "on-error"];

/// The job that has these `saved` options.
fn job_of(saved: &Given) -> Option<Job> {
    let (known, mut options) = (serde_json::to_value(Job::default()).ok()?, Map::new());
    for (name, text) in saved
        .iter()
        .filter(|(name, _)| known.get(name).is_some() && !UNUSED.contains(&name.as_str()))
    {
        // A checkpoint stores each value as text. For a flag that takes a number or a list, that text is JSON.
        let fits = |value: &Value| {
            serde_json::from_value::<Job>(Map::from_iter([(name.clone(), value.clone())]).into())
                .is_ok()
        };
        let value = serde_json::from_str(text)
            .ok()
            .filter(|value: &Value| !value.is_string() && fits(value));
        options.insert(
            name.clone(),
            value.unwrap_or_else(|| text.trim_end_matches(" from Monday").into()),
        );
    }
    serde_json::from_value(options.into()).ok()
}

/// Computes the result of the checkpoint in `directory`, whose job had the `saved` options. Checkpoints store no
/// limits, so those of the `new` job apply.
pub fn bequest(saved: &Given, new: &Job, directory: &Path) -> Result<Bequest, Error> {
    let damaged = || unusable(directory, "is damaged: its job cannot be read");
    let ((heir, bequests), (replies, _heard)) = (channel(), channel());
    let mut job = job_of(saved).ok_or_else(damaged)?;
    job.caller = Some(Caller { replies, is_streaming: true, wanted: Wanted::Text });
    job.heir = Some((directory.to_owned(), heir));
    (job.runtime.workers, job.long_run.max_state) = (Some(1), new.long_run.max_state);
    job.long_run.max_groups =
        new.long_run.max_groups.filter(|_| job.command == Some(Command::Groups));
    // Start with a signal already set, so that the job stops as soon as it has loaded its checkpoint.
    let control = Arc::new(Control::new(Arc::new(AtomicUsize::new(1)), Default::default()));
    job.execute(Settings::new(&job, &control)?, false, &control, &mut None)?;
    bequests.try_recv().map_err(|_| damaged())
}
