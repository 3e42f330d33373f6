//! What the routes share: handles to the running job, and helpers for responses and errors.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;

use crate::net::health::Health;
use crate::runtime::edits::{self, Editor};
use crate::sink::live::views::Latest;
use crate::writer::board::{Board, Directory};

/// How long a reader waits for a job that is starting, or for a query that is being given its history.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The most new listeners that may wait at once for the writer to finish a report. Each blocks a thread.
const SIGNING_UP: usize = 4;

/// An error response: a status and a message. The [guard](super::access::guard) wraps the message in JSON.
pub type Failure = (StatusCode, String);

pub fn unavailable(cause: &str) -> Failure {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_owned())
}

pub fn json(body: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

pub fn check_name(name: &str) -> Result<(), Failure> {
    edits::check_name(name).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}

pub fn unknown() -> Failure {
    (StatusCode::NOT_FOUND, "no query has this name; see /queries".to_owned())
}

pub struct Shared {
    pub board: Arc<Board>,
    /// Sends edits of queries to the job. `None` without `--accept-queries`.
    pub editor: Option<Editor>,
    pub health: Arc<Health>,
    pub latest: Latest,
    pub signing_up: Arc<Semaphore>,
    /// Each open `/changes` stream holds a clone, so the reference count tells whether any is open.
    pub streams: Arc<()>,
}

impl Shared {
    pub fn new(board: Arc<Board>, editor: Option<Editor>, health: Arc<Health>) -> Shared {
        let (latest, signing_up) = (Latest::new(None), Arc::new(Semaphore::new(SIGNING_UP)));
        Shared { board, editor, health, latest, signing_up, streams: Arc::default() }
    }

    pub fn has_listeners(&self) -> bool {
        Arc::strong_count(&self.streams) > 1 || !self.board.budget.is_unused()
    }

    /// Waits for a directory whose roster has at least this `version`, and in which the query `name` is not catching up
    /// on earlier rows. Fails if the job ends first.
    pub async fn in_effect(
        &self,
        version: u64,
        name: Option<&str>,
    ) -> Result<Arc<Directory>, Failure> {
        let is_ready = |directory: &Directory| {
            let posting = name.and_then(|name| directory.get(name));
            directory.version >= Some(version) && posting.is_none_or(|posting| !posting.is_behind)
        };
        let mut directories = self.board.directory.subscribe();
        let found =
            directories.wait_for(|directory| directory.has_ended || is_ready(directory)).await;
        let found =
            found.ok().map(|directory| directory.clone()).filter(|directory| is_ready(directory));
        found.ok_or_else(|| unavailable("the job has ended"))
    }

    /// Waits until the result of the query `name`, or of all queries, can be read, and returns the directory. Fails
    /// after `PATIENCE`, if no query has that name, or if the job keeps no current result.
    pub async fn readable(&self, name: Option<&str>) -> Result<Arc<Directory>, Failure> {
        name.map_or(Ok(()), check_name)?;
        let cause = "the job or the query is still reading its earlier rows; try again";
        let directory = tokio::time::timeout(PATIENCE, self.in_effect(0, name)).await;
        let directory = directory.map_err(|_| unavailable(cause))??;
        if name.is_some_and(|name| directory.get(name).is_none()) {
            return Err(unknown());
        }
        self.board
            .lacks_result
            .map_or(Ok(directory), |cause| Err((StatusCode::CONFLICT, cause.to_owned())))
    }
}

/// Does `work` on another thread, so that a large result holds up no other client.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|_| unavailable("the job has ended"))
}
