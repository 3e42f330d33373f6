//! The services that a job can read from and write to, by the scheme of their addresses.

use std::path::Path;
use std::sync::Arc;

use super::job::Job;
#[cfg(feature = "kafka")]
use super::kafka;
use super::remote;
use crate::model::Error;
use crate::net::address::{Address, scheme_of};
use crate::sink::channel::Connect;
use crate::source::transport::Source;

/// Is given the job, and the whole address.
type Open<T> = fn(&Job, &str) -> Result<T, Error>;

const SOURCES: &[(&str, Open<Arc<dyn Source>>)] = &[
    ("http https", remote::http),
    ("ws wss", remote::websocket),
    ("mqtt mqtts", remote::mqtt),
    ("kafka", kafka::source),
];

const OUTPUTS: &[(&str, Open<Connect>)] = &[("kafka", kafka::output)];

/// `path`, if it is the address of a service and no file.
pub fn address(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| scheme_of(text).is_some())
}

/// What to call an input, without any secret.
pub fn name(path: &Path) -> String {
    address(path).map_or(path.display().to_string(), |text| {
        Address::parse(text).map_or(String::new(), |address| address.to_string())
    })
}

pub fn source(job: &Job, address: &str) -> Result<Arc<dyn Source>, Error> {
    open(SOURCES, "read from", job, address)
}

pub fn output(job: &Job, address: &str) -> Result<Connect, Error> {
    open(OUTPUTS, "write to", job, address)
}

fn open<T>(known: &[(&str, Open<T>)], verb: &str, job: &Job, address: &str) -> Result<T, Error> {
    let scheme = scheme_of(address).unwrap_or_default().to_lowercase();
    let Some((_, open)) =
        known.iter().find(|(schemes, _)| schemes.split(' ').any(|own| own == scheme))
    else {
        let all: Vec<String> = known
            .iter()
            .flat_map(|(schemes, _)| schemes.split(' '))
            .map(|own| format!("{own}://"))
            .collect();
        return Err(Error::usage(format!(
            "skystream cannot {verb} {scheme}://; it takes a file, or {}",
            all.join(", ")
        )));
    };
    open(job, address)
}

#[cfg(not(feature = "kafka"))]
mod kafka {
    pub use self::source as output;

    pub fn source<T>(_: &super::Job, _: &str) -> Result<T, super::Error> {
        Err(super::Error::usage(
            "this build has no Kafka support; install skystream with `--features kafka`",
        ))
    }
}
