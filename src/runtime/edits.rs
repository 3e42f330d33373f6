//! How an application changes one query of a running job, over HTTP or through a `Stream`.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use serde::{Deserialize, Serialize};

use super::control::Control;
use crate::model::{Error, require};

/// The limit in bytes on the combined length of a query's `query`, `where` and `having` texts.
pub const MAX_TEXTS: usize = 256 << 10;

pub fn check_name(name: &str) -> Result<(), Error> {
    require(matches!(name.len(), 1..=1024), "a query's name has from 1 to 1,024 bytes; use another")
}

/// A query as an application gives it. This is the body of a `PUT`, and the log stores it by these names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct QueryTexts {
    pub query: Box<str>,
    #[serde(rename = "where")]
    pub condition: Option<Box<str>>,
    pub having: Option<Box<str>>,
}

pub struct Edit {
    pub name: Box<str>,
    /// The new query, or `None` to remove the query called `name`.
    pub texts: Option<QueryTexts>,
    /// Called with the outcome. A successful edit is first synced to the query log, if the job has a checkpoint. If the
    /// job ends before that, the callback is dropped without being called.
    pub answer: Box<dyn FnOnce(Result<Edited, Refusal>) + Send>,
}

/// An edit that has been made.
#[derive(Clone, Copy)]
pub struct Edited {
    /// Whether there was a query of that name.
    pub has_replaced: bool,
    /// The version of the first roster that has the edit.
    pub version: u64,
}

#[derive(Clone)]
pub enum Refusal {
    /// The name or the query is bad, or there is no room for it.
    Bad(Error),
    /// The name belongs to a query in the file of `--queries`, which an application cannot edit.
    Listed,
    /// There is no such query to remove.
    Unknown,
}

/// Sends edits to the feeder of process 0.
#[derive(Clone)]
pub struct Editor {
    edits: Sender<Edit>,
    control: Arc<Control>,
}

impl Editor {
    pub fn new(control: Arc<Control>) -> (Editor, Receiver<Edit>) {
        let (edits, received) = channel();
        (Editor { edits, control }, received)
    }

    pub fn send(&self, edit: Edit) {
        let _ = self.edits.send(edit);
        if let Some(feeder) = self.control.feeder.get() {
            feeder.unpark();
        }
    }
}

impl Refusal {
    /// The error for a refused edit of the query called `name`.
    pub fn into_error(self, name: &str) -> Error {
        let name = crate::model::quoted(name);
        match self {
            Refusal::Bad(error) => error,
            Refusal::Listed => Error::usage(format!(
                "the query {name} is in the file of --queries; change it there, or use another name"
            )),
            Refusal::Unknown => Error::usage(format!("no query has the name {name}")),
        }
    }
}
