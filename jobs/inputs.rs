//! From a job's options to its inputs.

use std::path::{Path, PathBuf};

use super::job::Job;
use crate::model::{Error, require};
use crate::source::input::{Input, Topic};

pub fn inputs(job: &Job) -> Result<Vec<Input>, Error> {
    if let Some(sample) = job.input.generated {
        let advice = "--generated takes the place of inputs; give one or the other";
        require(job.inputs.is_empty(), advice)?;
        return Ok(vec![Input::Generated(sample)]);
    }
    if job.inputs.is_empty() {
        return Ok(vec![Input::Stdin]);
    }
    let input = |path: &PathBuf| match topic(job, path)? {
        Some(topic) => Ok(Input::Kafka(topic)),
        None if path.as_os_str() == "-" => Ok(Input::Stdin),
        None => Ok(Input::File(path.clone())),
    };
    let inputs: Vec<Input> = job.inputs.iter().map(input).collect::<Result<_, Error>>()?;
    let has_topic = inputs.iter().any(|input| matches!(input, Input::Kafka(_)));
    let advice = "a Kafka topic never ends, so it must be the only input";
    require(inputs.len() == 1 || !has_topic, advice)?;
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
    let parts =
        address.split_once('/').filter(|(brokers, name)| !brokers.is_empty() && !name.is_empty());
    let (brokers, name) =
        parts.ok_or_else(|| Error::usage("a Kafka address is kafka://HOST:PORT/TOPIC"))?;
    let mut properties = Vec::new();
    for text in &job.input.kafka {
        let (name, value) =
            text.split_once('=').ok_or_else(|| Error::usage("--kafka takes NAME=VALUE"))?;
        properties.push((name.trim().to_owned(), value.to_owned()));
    }
    Ok(Some(Topic { brokers: brokers.to_owned(), name: name.to_owned(), properties }))
}
