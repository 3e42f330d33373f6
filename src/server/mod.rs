//! `--serve`: the live [`page`], and the HTTP interface to [`queries`] and their [`changes`].
//!
//! The server has a thread of its own. It reads what the job has posted. The job waits only while a result is being
//! copied, and never for a client to send or to receive.
//! `docs/openapi.json` describes the routes.

mod access;
mod changes;
mod connections;
mod page;
mod queries;
mod shared;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::middleware;
use axum::response::Response;
use axum::routing::get;
use tokio::runtime::Builder;
use tokio::sync::oneshot;

pub use self::access::Token;
use self::access::{Access, guard};
use self::connections::{Capacity, serve};
pub use self::shared::Shared;
use self::shared::{Failure, json, unavailable};
use crate::model::Error;
use crate::sink::live::views::Latest;

/// How long a job that has ended waits for open pages and listeners to receive their last events.
const PARTING: Duration = Duration::from_secs(1);

/// The most threads that format results for clients.
const THREADS: usize = 16;

/// Serves until it is dropped.
pub struct Server {
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

impl Server {
    /// Binds `address`, and serves on a new thread. With a `token`, every route but `/health` and `/metrics` requires
    /// it.
    pub fn start(address: &str, token: Option<Token>, shared: Shared) -> Result<Server, Error> {
        let cannot = |error: std::io::Error| {
            let advice = "choose another address for --serve";
            Error::io(format!("cannot serve on {address}: {error}; {advice}"))
        };
        let listener = TcpListener::bind(address).map_err(cannot)?;
        listener.set_nonblocking(true).map_err(cannot)?;
        let bound = listener.local_addr().map_err(cannot)?;
        let capacity = Capacity::of_process().map_err(cannot)?;
        let runtime =
            Builder::new_current_thread().max_blocking_threads(THREADS).enable_all().build();
        let runtime = runtime.map_err(cannot)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) });
        let listener = listener.map_err(cannot)?;
        tracing::info!("the live page is at http://{bound}/");
        if !bound.ip().is_loopback() && token.is_none() {
            tracing::warn!(
                "the page has no login: anyone who can reach {bound} can read the result; to ask for a token, set SKYSTREAM_TOKEN"
            );
        }
        let (shared, own_name) =
            (Arc::new(shared), address.rsplit_once(':').unwrap_or_default().0.into());
        let guard = middleware::from_fn_with_state(Arc::new(Access { token, own_name }), guard);
        let routes = routes(&shared).layer(guard);
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime.spawn(serve(listener, routes, capacity));
            let _ = runtime.block_on(stopped);
        });
        Ok(Server { shared, _stop: stop })
    }

    /// Where the job puts the snapshots for the page.
    pub fn latest(&self) -> Latest {
        self.shared.latest.clone()
    }

    /// Call this when the job has ended. Waits up to `PARTING` for open pages and listeners to receive their last
    /// events.
    pub fn wind_down(&self) {
        let Shared { latest, board, .. } = &*self.shared;
        board.close();
        let last = latest.borrow().clone().filter(|_| latest.receiver_count() > 0);
        if let Some(last) = last.as_ref().filter(|last| last.listing.is_none()) {
            last.scene.page_data();
        }
        let started = Instant::now();
        let is_awaited =
            || last.is_some() && latest.receiver_count() > 0 || self.shared.has_listeners();
        while is_awaited() && started.elapsed() < PARTING {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn routes(shared: &Arc<Shared>) -> Router {
    let query = match shared.editor {
        Some(_) => get(queries::read).put(queries::put).delete(queries::delete),
        None => get(queries::read),
    };
    Router::new()
        .route("/queries/{name}", query)
        .route("/changes", get(changes::listen))
        .route("/health", get(health))
        .with_state(shared.clone())
        .merge(page::routes().with_state(shared.latest.clone()))
}

async fn health(State(shared): State<Arc<Shared>>) -> Result<Response, Failure> {
    let directory = shared.board.now();
    let lost = shared.health.all().iter().find(|(_, own)| !own.is_up).map(|(&role, _)| role);
    match lost {
        _ if directory.has_ended => Err(unavailable("the job has ended")),
        _ if directory.version.is_none() => {
            Err(unavailable("the job is starting, or being rebuilt"))
        }
        Some(role) => Err(unavailable(&format!("the connection of the job's {role} is down"))),
        None => Ok(json(br#"{"status":"running"}"#.to_vec())),
    }
}
