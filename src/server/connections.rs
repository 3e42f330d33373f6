//! Bounds the server's connections in number and in time, so that they cannot starve the job or each other.
//!
//! A new connection is a stranger's, and always gets in, if need be in place of another stranger's. Once it has shown the
//! token or listens to changes, it *reserves* a seat of a second kind, which nobody can take from it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio_io_timeout::TimeoutStream;

const MAX_STRANGERS: u64 = 128;
const MAX_RESERVED: u64 = 16_384;

/// How long a client has for the head of a request. A connection that stays open may be idle for as long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a client may take nothing of its response.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// For this long after the last response, what the client still sends is read. If the socket were closed at once, a
/// client that is sending a body which is too large would get a reset in place of the error.
const LINGER: Duration = Duration::from_secs(2);

/// How many connections of each kind may be open at once.
pub struct Capacity {
    strangers: usize,
    reserved: usize,
}

impl Capacity {
    /// All connections together may take half of the process's file descriptors, and strangers half of those.
    pub fn of_process() -> std::io::Result<Capacity> {
        let descriptors = rlimit::increase_nofile_limit(2 * (MAX_STRANGERS + MAX_RESERVED))?;
        let strangers = (descriptors / 4).clamp(1, MAX_STRANGERS);
        let reserved = (descriptors / 2).saturating_sub(strangers).clamp(1, MAX_RESERVED);
        Ok(Capacity { strangers: strangers as usize, reserved: reserved as usize })
    }
}

/// The place of one connection.
pub struct Seat {
    has_asked: AtomicBool,
    free: Arc<Semaphore>,
    reservation: OnceLock<OwnedSemaphorePermit>,
}

impl Seat {
    /// Keeps the connection from being dropped for a newcomer. Returns whether there was room for that.
    pub fn reserve(&self) -> bool {
        let reserve =
            || self.free.clone().try_acquire_owned().map(|permit| self.reservation.set(permit));
        self.reservation.get().is_some() || reserve().is_ok()
    }
}

/// When there is no room for another stranger, the oldest gives way: a silent one or one with a response, whichever
/// are more, so that neither kind can crowd out the other.
pub async fn serve(mut listener: TcpListener, routes: Router, capacity: Capacity) {
    let mut strangers: Vec<(JoinHandle<()>, Arc<Seat>)> = Vec::new();
    let free = Arc::new(Semaphore::new(capacity.reserved));
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        strangers.retain(|(task, seat)| !task.is_finished() && seat.reservation.get().is_none());
        if strangers.len() >= capacity.strangers {
            let has_asked = |(_, seat): &(_, Arc<Seat>)| seat.has_asked.load(Ordering::Relaxed);
            let most_have =
                2 * strangers.iter().filter(|own| has_asked(own)).count() > strangers.len();
            let oldest = strangers.iter().position(|own| has_asked(own) == most_have);
            let (task, _) = strangers.remove(oldest.unwrap_or(0));
            task.abort();
            // Only then is its socket closed.
            let _ = task.await;
        }
        let (has_asked, reservation) = Default::default();
        let seat = Arc::new(Seat { has_asked, free: free.clone(), reservation });
        strangers.push((tokio::spawn(answer(socket, routes.clone(), seat.clone())), seat));
        // Requests are read between arrivals, however fast those come.
        tokio::task::yield_now().await;
    }
}

/// Answers the requests of one connection. The routes find its `seat` in each request.
async fn answer(socket: TcpStream, routes: Router, seat: Arc<Seat>) {
    // An event must not wait for the one before it to be acknowledged.
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(STALL_TIMEOUT));
    let (mut socket, routes) = (Box::pin(socket), TowerToHyperService::new(routes));
    let service = service_fn(|mut request: http::Request<_>| {
        seat.has_asked.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(seat.clone());
        routes.call(request)
    });
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .serve_connection(TokioIo::new(&mut socket), service)
        .await;
    if served.is_ok() {
        let _ = socket.shutdown().await;
        let _ = tokio::time::timeout(LINGER, copy(&mut socket, &mut sink())).await;
    }
}
