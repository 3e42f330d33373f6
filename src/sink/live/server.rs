//! `--serve`: the page, its event stream, the result and the metrics. All of it is read-only.
//!
//! The job only ever replaces the latest snapshot, so no browser can hold it up.

use std::convert::Infallible;
use std::net::{IpAddr, TcpListener};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use tokio::runtime::Builder;
use tokio::sync::{oneshot, watch};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

use super::connections::{capacity, serve};
use super::document::{HTML, STYLE, script};
use super::snapshot::Snapshot;
use crate::model::Error;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// How long open pages get to take the last snapshot.
const LAST_SNAPSHOT_PATIENCE: Duration = Duration::from_secs(1);

/// While the job runs, making a page's scenes may take one part in this many of the time.
const SCENE_SHARE: u32 = 40;

type Latest = watch::Sender<Option<Arc<Snapshot>>>;

/// What a request asks for of many queries.
#[derive(Deserialize)]
struct Wanted {
    query: Option<String>,
    search: Option<String>,
}

/// Serves until it is dropped.
pub struct Server {
    latest: Latest,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(address: &str) -> Result<Server, Error> {
        let cannot = |error: std::io::Error| {
            let advice = "choose another address for --serve";
            Error::io(format!("cannot serve on {address}: {error}; {advice}"))
        };
        let listener = TcpListener::bind(address).map_err(cannot)?;
        listener.set_nonblocking(true).map_err(cannot)?;
        let bound = listener.local_addr().map_err(cannot)?;
        let capacity = capacity().map_err(cannot)?;
        let runtime = Builder::new_current_thread().enable_all().build().map_err(cannot)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) });
        let listener = listener.map_err(cannot)?;
        tracing::info!("the live page is at http://{bound}/");
        if !bound.ip().is_loopback() {
            tracing::warn!(
                "the page has no login: anyone who can reach {bound} can read the result"
            );
        }
        let latest = Latest::new(None);
        let own_name: Arc<str> = address.rsplit_once(':').unwrap_or_default().0.into();
        let guard = middleware::from_fn_with_state(own_name, guard);
        let routes = routes().with_state(latest.clone()).layer(guard);
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime.spawn(serve(listener, routes, capacity));
            let _ = runtime.block_on(stopped);
        });
        Ok(Server { latest, _stop: stop })
    }

    pub(in crate::sink) fn publish(&self, snapshot: Snapshot) {
        self.latest.send_replace(Some(Arc::new(snapshot)));
    }

    /// Gives open pages a moment to receive the last snapshot, after which they hang up.
    pub fn await_viewers(&self) {
        let last = self.latest.borrow().clone().filter(|_| self.latest.receiver_count() > 0);
        let Some(last) = last else { return };
        if last.listing.is_none() {
            last.scene.page_data();
        }
        let started = Instant::now();
        while self.latest.receiver_count() > 0 && started.elapsed() < LAST_SNAPSHOT_PATIENCE {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn routes() -> Router<Latest> {
    let asset = |kind: &'static str, body: fn() -> String| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], body()) })
    };
    let part = |kind: &'static str, body: fn(&Snapshot, Wanted) -> Body, at_first: &'static str| {
        get(move |State(latest): State<Latest>, Query(wanted): Query<Wanted>| async move {
            // Cloned, so that the job can replace it while the body is made.
            let snapshot = latest.borrow().clone();
            snapshot
                .map_or(Ok(at_first.into()), |snapshot| body(&snapshot, wanted))
                .map(|body| ([(header::CONTENT_TYPE, kind)], body))
        })
    };
    // A page that has the last snapshot waits here, to learn when another job may have the address.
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

type Body = Result<String, (StatusCode, &'static str)>;

fn queries(snapshot: &Snapshot, Wanted { search, .. }: Wanted) -> Body {
    Ok(snapshot.queries(&search.unwrap_or_default()))
}

fn result(snapshot: &Snapshot, Wanted { query, .. }: Wanted) -> Body {
    let unnamed = "the job has many queries: ask for /result?query=NAME, and see /queries\n";
    let unknown = (StatusCode::NOT_FOUND, "no query has this name; see /queries\n");
    match query {
        None if snapshot.listing.is_some() => Err((StatusCode::BAD_REQUEST, unnamed)),
        None => Ok(snapshot.result()),
        Some(name) => Ok(snapshot.of_query(Some(&name)).ok_or(unknown)?.result()),
    }
}

/// Tells a page of every snapshot, with the scene if that is new and there is time for it.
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

/// Turns away any name but the server's own, with which a foreign page could pass for this one.
/// The metrics hold only counts, and a monitor asks for them by whatever name it knows.
async fn guard(State(own_name): State<Arc<str>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let authority = host.and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
    let is_own = |host: &str| {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || ["localhost", &own_name].iter().any(|name| host.eq_ignore_ascii_case(name))
    };
    let is_open = request.uri().path() == "/metrics";
    if !is_open && !authority.is_some_and(|authority| is_own(authority.host())) {
        let advice = "unknown host: use localhost, an IP address, or the name given to --serve\n";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
