//! Limits the number and duration of connections, so that clients cannot starve the job or each other.
//!
//! There are two classes of connection, each with its own limit:
//!
//! - A *stranger* is any new connection. It is always accepted. If there are too many strangers, an old one is closed.
//! - A connection that has sent the token, or listens to `/changes`, *reserves* its seat if there is room. It is then
//!   never closed to make way for another connection.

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

/// How long a client may take to send a request's headers. This also limits the idle time between requests.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a write may block on a client that does not read, before the connection is closed.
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
    /// Tries to raise the limit on file descriptors. All connections together may then use half of the descriptors, and
    /// strangers at most a quarter.
    pub fn of_process() -> std::io::Result<Capacity> {
        let descriptors = rlimit::increase_nofile_limit(2 * (MAX_STRANGERS + MAX_RESERVED))?;
        let strangers = (descriptors / 4).clamp(1, MAX_STRANGERS);
        let reserved = (descriptors / 2).saturating_sub(strangers).clamp(1, MAX_RESERVED);
        Ok(Capacity { strangers: strangers as usize, reserved: reserved as usize })
    }
}

/// The standing of one connection: whether it has sent a request, and whether it is reserved.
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

/// Accepts connections for ever.
///
/// Strangers either have sent a request or are still silent. When there is no room for another, the oldest of the more
/// numerous kind is closed, so that neither kind can crowd out the other.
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
            // The socket is closed only once the aborted task has ended.
            let _ = task.await;
        }
        let (has_asked, reservation) = Default::default();
        let seat = Arc::new(Seat { has_asked, free: free.clone(), reservation });
        strangers.push((tokio::spawn(answer(socket, routes.clone(), seat.clone())), seat));
        // Let the open connections read their requests, however fast new ones arrive.
        tokio::task::yield_now().await;
    }
}

/// Answers the requests of one connection. Handlers get `seat` as an extension of each request.
async fn answer(socket: TcpStream, routes: Router, seat: Arc<Seat>) {
    // Turn off Nagle's algorithm, so that an event does not wait for the previous one to be acknowledged.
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
