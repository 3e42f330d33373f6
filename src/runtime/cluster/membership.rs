//! Which processes make up a cluster.

use std::collections::BTreeMap;
use std::time::Duration;

/// This process's place in a cluster. It is not `Debug`, since it holds the secret.
#[derive(Clone)]
pub struct Membership {
    /// The address of each process.
    pub hosts: Vec<String>,
    pub process: usize,
    pub workers: usize,
    pub connect_timeout: Duration,
    pub peer_timeout: Duration,
    pub secret: Option<String>,
    /// The settings on which all processes must agree.
    pub job: BTreeMap<String, String>,
}

impl Membership {
    pub(super) fn name(&self, process: usize) -> String {
        format!("process {process} ({})", self.hosts[process])
    }
}
