//! The services that a job can read from and write to, by the scheme of their addresses.

use std::path::Path;
use std::sync::Arc;

use super::job::Job;
use crate::model::Error;
use crate::sink::channel::Connect;
use crate::source::transport::Source;

/// Each function is given the job, and the address after its scheme.
pub struct Transport {
    scheme: &'static str,
    pub source: fn(&Job, &str) -> Result<Arc<dyn Source>, Error>,
    pub output: fn(&Job, &str) -> Result<Connect, Error>,
}

static TRANSPORTS: [Transport; 1] =
    [Transport { scheme: "kafka://", source: kafka::source, output: kafka::output }];

/// The transport that `path` names, and the rest of its address.
pub fn transport(path: &Path) -> Option<(&'static Transport, &str)> {
    TRANSPORTS.iter().find_map(|it| Some((it, path.to_str()?.strip_prefix(it.scheme)?)))
}

#[cfg(feature = "kafka")]
use super::kafka;

#[cfg(not(feature = "kafka"))]
mod kafka {
    pub use self::source as output;

    pub fn source<T>(_: &super::Job, _: &str) -> Result<T, super::Error> {
        let advice = "this build has no Kafka support; install skystream with `--features kafka`";
        Err(super::Error::usage(advice))
    }
}
