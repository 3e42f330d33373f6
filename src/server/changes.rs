//! `/changes`: a result, and then its changes, as server-sent events.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use tokio_stream::Stream;

use super::connections::Seat;
use super::shared::{Failure, PATIENCE, Shared, aside, unavailable, unknown};
use crate::sink::audience::QueueEnd;

/// How often a stream gets an empty comment, so that proxies do not close it as idle.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// The parameters of `/changes`. Unknown ones are refused: a misspelt `query` would otherwise subscribe the client to
/// the rows of all queries.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    query: Option<Box<str>>,
}

struct Events {
    result: Option<Bytes>,
    changes: QueueEnd,
    heartbeat: Interval,
    _open: Arc<()>,
}

impl Stream for Events {
    type Item = Result<Bytes, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        if let Some(result) = self.result.take() {
            return Poll::Ready(Some(Ok(result)));
        }
        if let Poll::Ready(event) = self.changes.poll(context) {
            return Poll::Ready(event.map(Ok));
        }
        self.heartbeat.poll_tick(context).map(|_| Some(Ok(Bytes::from_static(b":\n\n"))))
    }
}

pub async fn listen(
    State(shared): State<Arc<Shared>>,
    Extension(seat): Extension<Arc<Seat>>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Result<Response, Failure> {
    let Ok(Query(Wanted { query })) = wanted else {
        let cause = "/changes takes one parameter at most, as in /changes?query=NAME";
        return Err((StatusCode::BAD_REQUEST, cause.to_owned()));
    };
    shared.readable(query.as_deref()).await?;
    if !seat.reserve() {
        return Err(unavailable(
            "the server has no room for another listener; try again, or raise ulimit -n",
        ));
    }
    let signed_up = tokio::time::timeout(PATIENCE, sign_up(&shared, query)).await;
    let (result, changes) = signed_up
        .map_err(|_| unavailable("the job is waiting for one of its outputs; try again"))??;
    let mut heartbeat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let events = Events { result: Some(result), changes, heartbeat, _open: shared.streams.clone() };
    // `x-accel-buffering` makes nginx forward each event at once.
    let headers =
        [(header::CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(events)).into_response())
}

async fn sign_up(shared: &Shared, query: Option<Box<str>>) -> Result<(Bytes, QueueEnd), Failure> {
    let (turn, board) = (shared.signing_up.clone().acquire_owned().await, shared.board.clone());
    if board.budget.is_used_up() {
        return Err(unavailable("other listeners have too much to receive just now; try again"));
    }
    let signed_up = aside(move || board.listen(query).inspect(|_| drop(turn))).await?;
    signed_up.ok_or_else(unknown)?.map_err(|error| (StatusCode::CONFLICT, error.to_string()))
}
