//! From a job's options to its source.

use std::path::PathBuf;
use std::sync::Arc;

use super::connecting;
use super::folders::{check_unlogged, expand};
use crate::jobs::description::job::Job;
use crate::model::{Error, require};
use crate::source::files::input::Input;
use crate::source::files::reader::Files;
use crate::source::transport::{Given, Source};

pub fn source(job: &Job) -> Result<Arc<dyn Source>, Error> {
    let is_property = |path: &PathBuf| {
        let text = path.to_string_lossy();
        text.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '*']))
            && !path.exists()
            && connecting::address(path).is_none()
    };
    // The message does not quote the input, because it may hold a password.
    require(
        job.input.kafka.is_empty() || !job.inputs.iter().any(is_property),
        "an input looks like NAME=VALUE; write --kafka before each property",
    )?;
    connecting::check_files(job)?;
    let advice = "--generated takes the place of inputs; give one or the other";
    require(job.input.generated.is_none() || job.inputs.is_empty(), advice)?;
    if let Some(address) = job.inputs.iter().find_map(|path| connecting::address(path)) {
        let source = connecting::source(job, address)?;
        require(job.inputs.len() == 1, "an address may never end, so it must be the only input")?;
        return Ok(source);
    }
    connecting::check_flags(job, &connecting::OF_FILES)?;
    let inputs = match job.input.generated {
        _ if job.caller.is_some() => return Ok(Arc::new(Given::default())),
        Some(sample) => vec![Input::Generated(sample)],
        None if job.inputs.is_empty() => vec![Input::Stdin],
        None => files(job)?,
    };
    Ok(Arc::new(Files { inputs, follow: job.input.follow == Some(true) }))
}

fn files(job: &Job) -> Result<Vec<Input>, Error> {
    let Job { input, output, long_run, .. } = job;
    let outputs = [&output.path, &output.plot, &output.store];
    let others = [&input.rejects, &input.late, &long_run.checkpoint];
    let tables = input.lookup.iter().map(|lookup| &lookup.file);
    let written = Vec::from_iter(outputs.into_iter().chain(others).flatten().chain(tables));
    let mut files = Vec::new();
    for path in &job.inputs {
        files.extend(if path == "-" { vec![path.clone()] } else { expand(path, &written)? });
    }
    // A single file that is named explicitly is read even if it is inside a Delta, Hudi or Iceberg table.
    if files.len() > 1 || files != job.inputs {
        check_unlogged(&files)?;
    }
    require(
        job.input.follow != Some(true) || files.last() == job.inputs.last(),
        "--follow does not watch a folder or a pattern for new files; name the file to follow last",
    )?;
    let as_input = |path: PathBuf| if path == *"-" { Input::Stdin } else { Input::File(path) };
    Ok(files.into_iter().map(as_input).collect())
}
