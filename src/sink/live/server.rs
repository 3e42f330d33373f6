//! `--serve`: the page, its event stream, the result and the metrics. All of it is read-only.
//!
//! The job only ever replaces the latest snapshot, so no browser can hold it up.

use std::convert::Infallible;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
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
            Error::io(format!(
                "cannot serve on {address}: {error}; choose another address for --serve"
            ))
        };
        let listener = TcpListener::bind(address).map_err(cannot)?;
        let bound =
            listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(cannot)?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot)?;
        let listener = runtime
            .block_on(async { tokio::net::TcpListener::from_std(listener) })
            .map_err(cannot)?;
        tracing::info!("the live page is at http://{bound}/");
        if !bound.ip().is_loopback() {
            tracing::warn!(
                "the page has no login: anyone who can reach {bound} can read the result"
            );
        }
        let latest = watch::Sender::new(Arc::new(Snapshot {
            page: "null".to_owned(),
            result: "null".to_owned(),
            metrics: String::new(),
        }));
        let own_name: Arc<str> = address.rsplit_once(':').unwrap_or_default().0.into();
        let routes = routes()
            .with_state(latest.clone())
            .layer(middleware::from_fn_with_state(own_name, guard));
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
        let snapshots = WatchStream::new(latest.subscribe());
        Sse::new(snapshots.map(|snapshot| {
            Ok::<_, Infallible>(Event::default().retry(Duration::from_secs(1)).data(&snapshot.page))
        }))
        .keep_alive(KeepAlive::default())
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
    let authority = request
        .headers()
        .get(header::HOST)
        .and_then(|host| host.to_str().ok()?.parse::<axum::http::uri::Authority>().ok());
    let is_own = |host: &str| {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || ["localhost", &own_name].iter().any(|name| host.eq_ignore_ascii_case(name))
    };
    if !authority.is_some_and(|authority| is_own(authority.host())) {
        return (
            StatusCode::FORBIDDEN,
            "unknown host: use localhost, an IP address, or the name given to --serve\n",
        )
            .into_response();
    }
    let mut response = next.run(request).await;
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
