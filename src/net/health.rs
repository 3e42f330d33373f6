//! How a job's connections are doing, for the page, the metrics and `/health`.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct ConnectionState {
    pub is_up: bool,
    pub reconnections: u64,
    #[serde(skip)]
    has_been_up: bool,
}

/// The state of each connection, keyed by the connection's role.
#[derive(Default)]
pub struct Health(Mutex<BTreeMap<&'static str, ConnectionState>>);

impl Health {
    pub fn all(&self) -> MutexGuard<'_, BTreeMap<&'static str, ConnectionState>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, role: &'static str, is_up: bool) {
        let mut all = self.all();
        let standing = all.entry(role).or_default();
        standing.reconnections += u64::from(is_up && !standing.is_up && standing.has_been_up);
        (standing.is_up, standing.has_been_up) = (is_up, standing.has_been_up || is_up);
    }
}
