//! The one error type, and text that is safe to put in a message.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a job could not run or finish. The message names the place, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Data,
    Usage,
    Cluster,
}

impl Error {
    /// Bad data, failed I/O or a limit.
    pub(crate) fn data(message: impl Into<String>) -> Error {
        Error { kind: Kind::Data, message: message.into() }
    }

    /// Bad flags or a bad query.
    pub(crate) fn usage(message: impl Into<String>) -> Error {
        Error { kind: Kind::Usage, message: message.into() }
    }

    /// A peer that cannot be reached or has been lost.
    pub(crate) fn cluster(message: impl Into<String>) -> Error {
        Error { kind: Kind::Cluster, message: message.into() }
    }

    /// The same error, said to have happened at `place`.
    pub(crate) fn at(self, place: impl fmt::Display) -> Error {
        Error { kind: self.kind, message: format!("{place}: {}", self.message) }
    }

    /// The exit status for this error: 1 for bad data, failed I/O or a limit, 2 for bad usage or a
    /// bad query, 3 for a cluster failure.
    pub fn exit_status(&self) -> u8 {
        match self.kind {
            Kind::Data => 1,
            Kind::Usage => 2,
            Kind::Cluster => 3,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
