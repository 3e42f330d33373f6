//! The record by which a connector registers its sources, outputs and databases, and the job's options that it gets.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::model::Error;
use crate::sink::channel::Connect;
use crate::sink::store::database::Database;
use crate::source::transport::Source;

/// Validates an address and the options, and returns a source or an output that has not connected yet.
pub type Open<T> = fn(&str, &Options) -> Result<T, Error>;

pub struct Connector {
    /// The schemes of its addresses, in lower case.
    pub schemes: &'static [&'static str],
    /// The source-specific flags that this connector's source accepts. The job refuses the other source-specific flags.
    pub flags: &'static [&'static str],
    pub source: Option<Open<Arc<dyn Source>>>,
    /// For `-o`.
    pub output: Option<Open<Connect>>,
    /// For `--store`.
    pub database: Option<Databases>,
}

/// One kind of database.
pub struct Databases {
    /// The form of an address, for error messages, such as `an SQLite file`.
    pub form: &'static str,
    /// Whether the address is a file's path. Connectors for servers get the first chance to accept an address with
    /// `takes`.
    pub is_file: bool,
    pub takes: fn(&str) -> bool,
    /// Validates an address without connecting. Its errors must not repeat a secret.
    pub open: fn(&Path) -> Result<Arc<dyn Database>, Error>,
}

/// The job's flags that concern connectors, with each `@FILE` already read. Any text here may be a secret.
pub struct Options {
    /// Lines of the form `Name: value`.
    pub headers: Vec<String>,
    pub send: Vec<String>,
    /// Each is `NAME=VALUE`, for the client library.
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    pub properties: Vec<String>,
    pub client_id: Option<String>,
    /// The files of the client's certificate and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub follows: bool,
    pub poll: Option<Duration>,
    pub starts_at_newest: bool,
    /// After this much silence, a connection counts as lost.
    pub patience: Duration,
}

impl Connector {
    /// A connector that offers nothing. Each registration starts from it.
    pub const NONE: Connector =
        Connector { schemes: &[], flags: &[], source: None, output: None, database: None };

    /// A placeholder for a connector that this build lacks, whose error names the Cargo feature to enable. That feature
    /// must have the same name as the scheme.
    #[cfg(not(feature = "kafka"))]
    pub const fn left_out(
        schemes: &'static [&'static str],
        flags: &'static [&'static str],
    ) -> Connector {
        fn refuse<T>(address: &str, _: &Options) -> Result<T, Error> {
            let name = crate::net::address::scheme_of(address).unwrap_or_default().to_lowercase();
            Err(Error::usage(format!(
                "this build has no support for {name}://; install skystream with `--features {name}`"
            )))
        }
        Connector { schemes, flags, source: Some(refuse), output: Some(refuse), database: None }
    }
}
