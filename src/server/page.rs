//! The live page with its event stream, and the routes that read the same snapshots: `/result`, `/queries` and `/metrics`.

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Instant;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use serde::Deserialize;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

use super::shared::{Failure, unknown};
use crate::sink::live::document::{HTML, STYLE, script};
use crate::sink::live::snapshot::Snapshot;
use crate::sink::live::views::Latest;

/// Throttles each page's stream while the job runs: after a scene took some time to make, the next scene waits until
/// this many times as long has passed.
const SCENE_SHARE: u32 = 40;

/// The URL parameters for a job with many queries: one query's name, or a text to search the names for.
#[derive(Deserialize)]
struct Wanted {
    query: Option<String>,
    search: Option<String>,
}

pub fn routes() -> Router<Latest> {
    let asset = |kind: &'static str, body: fn() -> String| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], body()) })
    };
    let part = |kind: &'static str, body: fn(&Snapshot, Wanted) -> Body, at_first: &'static str| {
        get(move |State(latest): State<Latest>, Query(wanted): Query<Wanted>| async move {
            // Clone the snapshot to release the lock, so that the job can publish a new one while the body is made.
            let snapshot = latest.borrow().clone();
            snapshot
                .map_or(Ok(at_first.into()), |snapshot| body(&snapshot, wanted))
                .map(|body| ([(header::CONTENT_TYPE, kind)], body))
        })
    };
    // A page that has the final snapshot keeps this silent stream open. When the stream breaks, this server has gone,
    // and another job may take over the address.
    let alive = || async {
        Sse::new(tokio_stream::pending::<Result<Event, Infallible>>())
            .keep_alive(KeepAlive::default())
    };
    Router::new()
        .route("/", asset("text/html; charset=utf-8", || HTML.into()))
        .route("/page.css", asset("text/css", || STYLE.into()))
        .route("/page.js", asset("text/javascript", script))
        .route("/events", get(events))
        .route("/alive", get(alive))
        .route("/result", part("application/json", result, "null"))
        .route("/queries", part("application/json", queries, "null"))
        .route("/metrics", part("text/plain; version=0.0.4", |job, _| Ok(job.metrics()), ""))
}

type Body = Result<String, Failure>;

fn queries(snapshot: &Snapshot, Wanted { search, .. }: Wanted) -> Body {
    Ok(snapshot.queries(&search.unwrap_or_default()))
}

fn result(snapshot: &Snapshot, Wanted { query, .. }: Wanted) -> Body {
    let unnamed = "the job has many queries: ask for /result?query=NAME, and see /queries";
    match query {
        None if snapshot.listing.is_some() => Err((StatusCode::BAD_REQUEST, unnamed.to_owned())),
        None => Ok(snapshot.result()),
        Some(name) => Ok(snapshot.of_query(Some(&name)).ok_or_else(unknown)?.result()),
    }
}

/// Streams the latest snapshots to a page. Each event has the job's progress. It has the scene (the result to draw)
/// only if the scene has changed and `SCENE_SHARE` allows it.
async fn events(State(latest): State<Latest>, Query(wanted): Query<Wanted>) -> impl IntoResponse {
    let (mut sent, mut next) = (Weak::new(), Instant::now());
    let event = move |snapshot: Option<Arc<Snapshot>>| {
        let (snapshot, now) = (snapshot?, Instant::now());
        let scene = Arc::downgrade(&snapshot.scene);
        let with_scene = !sent.ptr_eq(&scene) && (now >= next || !snapshot.is_running());
        let message = match snapshot.of_query(wanted.query.as_deref()) {
            Some(own) => own.message(with_scene),
            None => snapshot.message(with_scene && snapshot.listing.is_none()),
        };
        let event = Event::default().data(message);
        if with_scene {
            (sent, next) = (scene, now + now.elapsed() * SCENE_SHARE);
        }
        Some(Ok::<_, Infallible>(event))
    };
    Sse::new(WatchStream::new(latest.subscribe()).filter_map(event))
        .keep_alive(KeepAlive::default())
}
