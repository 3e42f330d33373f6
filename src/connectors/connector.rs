//! What a connector registers, and what it is told of a job.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::model::Error;
use crate::sink::channel::Connect;
use crate::sink::store::database::Database;
use crate::source::transport::Source;

/// Checks an address and the options, without connecting.
pub type Open<T> = fn(&str, &Options) -> Result<T, Error>;

pub struct Connector {
    /// The schemes of its addresses, in lower case.
    pub schemes: &'static [&'static str],
    /// The flags that its source takes, among those that only some sources do. The job refuses the others.
    pub flags: &'static [&'static str],
    pub source: Option<Open<Arc<dyn Source>>>,
    /// For `-o`.
    pub output: Option<Open<Connect>>,
    /// For `--store`.
    pub database: Option<Databases>,
}

/// One kind of database.
pub struct Databases {
    /// How one is named, for messages.
    pub form: &'static str,
    /// Whether its name is a path. A connector of servers is asked first whether it takes a name.
    pub is_file: bool,
    pub takes: fn(&str) -> bool,
    /// Checks a name. It does not connect yet, and no error repeats a secret.
    pub open: fn(&Path) -> Result<Arc<dyn Database>, Error>,
}

/// The flags of a job that are for its connectors, with their files read. Any text here may be a secret.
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

    /// Stands for a connector that this build lacks. The Cargo feature must have the name of the scheme.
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
