//! From a job's options to a Kafka topic.

use std::sync::Arc;

use super::job::Job;
use super::options::Start;
use super::values::Secret;
use crate::model::{Error, require};
use crate::sink::channel::Connect;
use crate::sink::kafka::Producer;
use crate::source::kafka::Messages;
use crate::source::kafka::client::Topic;
use crate::source::transport::Source;

pub fn source(job: &Job, address: &str) -> Result<Arc<dyn Source>, Error> {
    let topic = topic(job, address)?;
    require(job.input.speed.is_none(), "--speed replays a recording, not a Kafka topic")?;
    let advice = "each Kafka message is one record, so --records does not go with a topic; name a nested field by its path, as in data.price";
    require(job.input.records.is_none(), advice)?;
    Ok(Arc::new(Messages { topic, starts_at_newest: job.input.start == Some(Start::Newest) }))
}

pub fn output(job: &Job, address: &str) -> Result<Connect, Error> {
    let topic = topic(job, address)?;
    Ok(Arc::new(move || Ok(Box::new(Producer::connect(&topic)?))))
}

fn topic(job: &Job, address: &str) -> Result<Topic, Error> {
    let address = address.split_once("://").unwrap_or_default().1;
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
    Ok(Topic { brokers: brokers.to_owned(), name: name.to_owned(), properties })
}
