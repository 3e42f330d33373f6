//! Bounds the server's connections in number and in time, so that they cannot starve the job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_io_timeout::TimeoutStream;

const MAX_CONNECTIONS: u64 = 128;

/// Connections may take one in this many of the process's file descriptors.
const DESCRIPTOR_SHARE: u64 = 4;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a client may take nothing of its response.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

struct Connection {
    task: JoinHandle<()>,
    has_asked: Arc<AtomicBool>,
}

/// How many connections may be open at once.
pub fn capacity() -> std::io::Result<usize> {
    let descriptors = rlimit::increase_nofile_limit(MAX_CONNECTIONS * DESCRIPTOR_SHARE)?;
    Ok((descriptors / DESCRIPTOR_SHARE).clamp(1, MAX_CONNECTIONS) as usize)
}

/// A newcomer always gets in. When there is no room, the oldest connection gives way: a silent
/// one or one with a response, whichever are more, so that neither kind can crowd out the other.
pub async fn serve(mut listener: TcpListener, routes: Router, capacity: usize) {
    let mut open: Vec<Connection> = Vec::new();
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= capacity {
            let has_asked = |connection: &&Connection| connection.has_asked.load(Ordering::Relaxed);
            let most_have = 2 * open.iter().filter(has_asked).count() > open.len();
            let oldest = open.iter().position(|connection| has_asked(&connection) == most_have);
            let Connection { task, .. } = open.remove(oldest.unwrap_or(0));
            task.abort();
            // Only then is its socket closed.
            let _ = task.await;
        }
        let has_asked = Arc::new(AtomicBool::new(false));
        let task = tokio::spawn(answer(socket, routes.clone(), has_asked.clone()));
        open.push(Connection { task, has_asked });
        // Requests are read between arrivals, however fast those come.
        tokio::task::yield_now().await;
    }
}

/// Answers one request, so that no connection lies idle afterwards.
async fn answer(socket: TcpStream, routes: Router, has_asked: Arc<AtomicBool>) {
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(STALL_TIMEOUT));
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |request| {
        has_asked.store(true, Ordering::Relaxed);
        routes.call(request)
    });
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .keep_alive(false)
        .serve_connection(TokioIo::new(Box::pin(socket)), service)
        .await;
}
