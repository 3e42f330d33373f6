//! Kafka, as an input and as an output. Each message is one record: JSON, or a line under `--columns`.
//!
//! Offsets are stored in the checkpoint, so that they always match the job's state. A consumer group only gets a copy,
//! for monitoring.

mod client;
mod group;
mod read;
mod write;

use std::sync::Arc;

use self::client::Topic;
use self::read::Messages;
use self::write::Producer;
use super::connector::{Connector, Options};
use crate::model::{Error, require};

pub const CONNECTOR: Connector = Connector {
    schemes: &["kafka"],
    flags: &["--start", "--records"],
    source: Some(|address, options| {
        let topic = topic(address, options)?;
        Ok(Arc::new(Messages { topic, starts_at_newest: options.starts_at_newest }))
    }),
    output: Some(|address, options| {
        let topic = topic(address, options)?;
        Ok(Arc::new(move || Ok(Box::new(Producer::connect(&topic)?))))
    }),
    ..Connector::NONE
};

/// Parses `kafka://BROKERS/TOPIC` and the `--kafka` properties. A URL parser would not do, as the address may list
/// several brokers.
fn topic(address: &str, options: &Options) -> Result<Topic, Error> {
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
    for text in &options.properties {
        // Error messages repeat a property's name, so a mistyped secret must not be taken for a name.
        let is_name = |name: &str| {
            name.trim().bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_'))
        };
        let property = text.split_once('=').filter(|(name, _)| is_name(name));
        let (name, value) = property.ok_or_else(|| Error::usage("--kafka takes NAME=VALUE"))?;
        properties.push((name.trim().to_owned(), value.to_owned()));
    }
    Ok(Topic { brokers: brokers.to_owned(), name: name.to_owned(), properties })
}
