//! From a job's options to its inputs.

use std::path::{Path, PathBuf};

use super::folders::expand;
use super::job::Job;
use super::values::Secret;
use crate::model::{Error, require};
use crate::source::input::{Input, Topic};

pub fn inputs(job: &Job) -> Result<Vec<Input>, Error> {
    let inputs = named(job)?;
    let has_topic = inputs.iter().any(|input| matches!(input, Input::Kafka(_)));
    let advice = "a Kafka topic never ends, so it must be the only input";
    require(inputs.len() == 1 || !has_topic, advice)?;
    let advice = "--start says where to begin in a Kafka topic, and the input is none";
    require(has_topic || job.input.start.is_none(), advice)?;
    let advice = "each Kafka message is one record, so --records does not go with a topic; name a nested field by its path, as in data.price";
    require(!has_topic || job.input.records.is_none(), advice)?;
    Ok(inputs)
}

fn named(job: &Job) -> Result<Vec<Input>, Error> {
    if job.caller.is_some() {
        return Ok(vec![Input::Given]);
    }
    if let Some(sample) = job.input.generated {
        let advice = "--generated takes the place of inputs; give one or the other";
        require(job.inputs.is_empty(), advice)?;
        return Ok(vec![Input::Generated(sample)]);
    }
    if job.inputs.is_empty() {
        return Ok(vec![Input::Stdin]);
    }
    let (output, long_run) = (&job.output, &job.long_run);
    let written =
        [&output.path, &output.plot, &job.input.rejects, &job.input.late, &long_run.checkpoint];
    let (written, mut inputs): (Vec<&PathBuf>, _) =
        (written.into_iter().flatten().collect(), Vec::new());
    let is_property = |path: &PathBuf| {
        let text = path.to_string_lossy();
        text.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '*'])) && !path.exists()
    };
    // Said without the name, which may hold a password.
    require(
        job.input.kafka.is_empty() || !job.inputs.iter().any(is_property),
        "an input looks like NAME=VALUE; write --kafka before each property",
    )?;
    for path in &job.inputs {
        match topic(job, path)? {
            Some(topic) => inputs.push(Input::Kafka(topic)),
            None if path.as_os_str() == "-" => inputs.push(Input::Stdin),
            None => inputs.extend(expand(path, &written)?.into_iter().map(Input::File)),
        }
    }
    let is_last_named =
        job.inputs.last().is_some_and(|last| inputs.last() == Some(&Input::File(last.clone())));
    require(
        job.input.follow != Some(true)
            || is_last_named
            || !matches!(inputs.last(), Some(Input::File(_))),
        "--follow does not watch a folder or a pattern for new files; name the file to follow last",
    )?;
    Ok(inputs)
}

/// The topic that `path` names, if it is a Kafka address.
pub fn topic(job: &Job, path: &Path) -> Result<Option<Topic>, Error> {
    let Some(address) = path.to_str().and_then(|path| path.strip_prefix("kafka://")) else {
        return Ok(None);
    };
    require(
        cfg!(feature = "kafka"),
        "this build has no Kafka support; install skystream with `--features kafka`",
    )?;
    require(
        !address.contains('@'),
        "a Kafka address takes no user or password; pass --kafka sasl.username=... and --kafka sasl.password=...",
    )?;
    let parts =
        address.split_once('/').filter(|(brokers, name)| !brokers.is_empty() && !name.is_empty());
    let (brokers, name) =
        parts.ok_or_else(|| Error::usage("a Kafka address is kafka://HOST:PORT/TOPIC"))?;
    let mut properties = Vec::new();
    for Secret(text) in &job.input.kafka {
        // Messages repeat names, so a mistyped value must not pass for one.
        let is_name = |name: &str| {
            name.trim().bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_'))
        };
        let property = text.split_once('=').filter(|(name, _)| is_name(name));
        let (name, value) = property.ok_or_else(|| Error::usage("--kafka takes NAME=VALUE"))?;
        properties.push((name.trim().to_owned(), value.to_owned()));
    }
    Ok(Some(Topic { brokers: brokers.to_owned(), name: name.to_owned(), properties }))
}
