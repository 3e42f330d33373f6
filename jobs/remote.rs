//! From a job's options to a server that it reads from.

use std::path::Path;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::job::Job;
use super::values::read_small;
use super::values::{Period, Secret};
use crate::model::{Error, MINUTE, require};
use crate::net::address::Address;
use crate::source::remote::protocol::Server;
use crate::source::remote::{
    Connect, Remote, http as over_http, mqtt as over_mqtt, websocket as over_websocket,
};
use crate::source::transport::{Lifetime, Source};

pub fn http(job: &Job, address: &str) -> Result<Arc<dyn Source>, Error> {
    let lifetime = if job.input.follow == Some(true) { Lifetime::Endless } else { Lifetime::Open };
    Ok(remote(server(job, address)?, over_http::connect, lifetime))
}

pub fn websocket(job: &Job, address: &str) -> Result<Arc<dyn Source>, Error> {
    Ok(remote(of_messages(job, address)?, over_websocket::connect, Lifetime::Endless))
}

pub fn mqtt(job: &Job, address: &str) -> Result<Arc<dyn Source>, Error> {
    let server = of_messages(job, address)?;
    require(
        server.headers.is_empty(),
        "MQTT has no headers; a login goes in the address, as in mqtt://USER:PASSWORD@HOST/TOPIC",
    )?;
    let advice = "an MQTT address ends in a topic or a filter, as in mqtt://HOST/sensors/#, where + stands for a level and # for all that follow";
    require(over_mqtt::is_filter(over_mqtt::filter(&server)), advice)?;
    Ok(remote(server, over_mqtt::connect, Lifetime::Endless))
}

fn remote(server: Server, connect: Connect, lifetime: Lifetime) -> Arc<dyn Source> {
    Arc::new(Remote { server, connect, lifetime })
}

fn of_messages(job: &Job, address: &str) -> Result<Server, Error> {
    require(job.input.speed.is_none(), "--speed replays a recording, not a live stream")?;
    require(
        job.input.records.is_none(),
        "each message is one record, so --records does not go with it; name a nested field by its path, as in data.price",
    )?;
    server(job, address)
}

fn server(job: &Job, address: &str) -> Result<Server, Error> {
    require(
        job.input.start.is_none(),
        "--start says where to begin in a Kafka topic, and the input is none",
    )?;
    let mut headers = HeaderMap::new();
    for Secret(given) in &job.input.header {
        let text = given
            .strip_prefix('@')
            .map_or(Ok(given.clone()), |path| read_small(Path::new(path)))?;
        for line in
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            let header = |(name, value): (&str, &str)| {
                Some((
                    name.trim().parse::<HeaderName>().ok()?,
                    value.trim().parse::<HeaderValue>().ok()?,
                ))
            };
            let malformed =
                || Error::usage("--header takes 'Name: value', or @FILE with such lines");
            let (name, value) = line.split_once(':').and_then(header).ok_or_else(malformed)?;
            headers.append(name, value);
        }
    }
    let patience = job.runtime.idle_timeout.unwrap_or(Period(MINUTE)).duration();
    Ok(Server {
        address: Address::parse(address)?,
        headers,
        patience,
        follows: job.input.follow == Some(true),
    })
}
