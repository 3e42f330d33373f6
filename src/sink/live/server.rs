//! `--serve`: the page, its event stream, the result and the metrics. All of it is read-only.
//!
//! The job only ever replaces the latest snapshot, so no browser can hold it up.

use std::convert::Infallible;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::runtime::Builder;
use tokio::sync::{oneshot, watch};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

use crate::model::Error;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// How long open pages get to hear that the job has ended.
const LAST_SNAPSHOT_DELAY: Duration = Duration::from_millis(300);

/// The bodies of the routes at one moment.
pub struct Snapshot {
    pub page: String,
    pub result: String,
    pub metrics: String,
}

type Latest = watch::Sender<Arc<Snapshot>>;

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
        let runtime = Builder::new_current_thread().enable_all().build().map_err(cannot)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) });
        let listener = listener.map_err(cannot)?;
        tracing::info!("the live page is at http://{bound}/");
        if !bound.ip().is_loopback() {
            tracing::warn!(
                "the page has no login: anyone who can reach {bound} can read the result"
            );
        }
        let empty = Snapshot { page: "null".into(), result: "null".into(), metrics: String::new() };
        let latest = watch::Sender::new(Arc::new(empty));
        let own_name: Arc<str> = address.rsplit_once(':').unwrap_or_default().0.into();
        let guard = middleware::from_fn_with_state(own_name, guard);
        let routes = routes().with_state(latest.clone()).layer(guard);
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime.spawn(axum::serve(listener, routes).into_future());
            let _ = runtime.block_on(stopped);
        });
        Ok(Server { latest, _stop: stop })
    }

    pub(in crate::sink) fn publish(&self, snapshot: Snapshot) {
        self.latest.send_replace(Arc::new(snapshot));
    }

    /// Gives open pages a moment to receive the last snapshot.
    pub fn await_viewers(&self) {
        if self.latest.receiver_count() > 0 {
            std::thread::sleep(LAST_SNAPSHOT_DELAY);
        }
    }
}

fn routes() -> Router<Latest> {
    let asset = |kind: &'static str, body: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], body) })
    };
    let part = |kind: &'static str, body: fn(&Snapshot) -> &String| {
        get(move |State(latest): State<Latest>| async move {
            ([(header::CONTENT_TYPE, kind)], body(&latest.borrow()).clone())
        })
    };
    let events = |State(latest): State<Latest>| async move {
        let event = |page: &str| Event::default().retry(Duration::from_secs(1)).data(page);
        let snapshots = WatchStream::new(latest.subscribe());
        let events = snapshots.map(move |snapshot| Ok::<_, Infallible>(event(&snapshot.page)));
        Sse::new(events).keep_alive(KeepAlive::default())
    };
    Router::new()
        .route("/", asset("text/html; charset=utf-8", include_str!("page/index.html")))
        .route("/page.css", asset("text/css", include_str!("page/page.css")))
        .route("/page.js", asset("text/javascript", include_str!("page/page.js")))
        .route("/chart.js", asset("text/javascript", include_str!("page/chart.js")))
        .route("/events", get(events))
        .route("/result", part("application/json", |snapshot| &snapshot.result))
        .route("/metrics", part("text/plain; version=0.0.4", |snapshot| &snapshot.metrics))
}

/// Turns away any name but the server's own, with which a foreign page could pass for this one.
async fn guard(State(own_name): State<Arc<str>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let authority = host.and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
    let is_own = |host: &str| {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || ["localhost", &own_name].iter().any(|name| host.eq_ignore_ascii_case(name))
    };
    if !authority.is_some_and(|authority| is_own(authority.host())) {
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
