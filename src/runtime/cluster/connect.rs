//! Connects every pair of processes, whichever starts first. The higher one calls the lower.

use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use super::handshake::{Refusal, shake};
use super::membership::Membership;
use crate::model::Error;
use crate::runtime::control::Control;

const RETRY: Duration = Duration::from_millis(20);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

/// The most handshakes at once, so that silent strangers cannot use up the threads.
const MAX_HANDSHAKES: usize = 256;

/// For each process but this one, its data and control connections.
pub type Pairs = Vec<Option<[TcpStream; 2]>>;

enum Attempt {
    Connected {
        peer: usize,
        channel: usize,
        socket: TcpStream,
    },
    /// Why a peer is not there yet.
    Obstacle(String),
    Fatal(String),
}

/// Keeps the port open while the job runs, so that health checks succeed.
#[derive(Default)]
pub struct OpenPort {
    /// Once set, callers are let in and shown out at once.
    settled: Arc<AtomicBool>,
    closed: Arc<AtomicBool>,
}

impl Drop for OpenPort {
    fn drop(&mut self) {
        self.settled.store(true, Ordering::Relaxed);
        self.closed.store(true, Ordering::Relaxed);
    }
}

/// `None` means that a signal came first.
pub fn connect(
    membership: &Membership,
    control: &Control,
) -> Result<Option<(Pairs, OpenPort)>, Error> {
    let listener = listen(membership)?;
    let (sender, attempts) = channel();
    let open_port = OpenPort::default();
    let shared = Arc::new(membership.clone());
    for peer in 0..membership.process {
        let (membership, sender, settled) =
            (shared.clone(), sender.clone(), open_port.settled.clone());
        std::thread::spawn(move || call(&membership, peer, &sender, &settled));
    }
    let (settled, closed) = (open_port.settled.clone(), open_port.closed.clone());
    std::thread::spawn(move || answer(&listener, &shared, &sender, &settled, &closed));

    let started = Instant::now();
    let mut sockets: Vec<[Option<TcpStream>; 2]> =
        membership.hosts.iter().map(|_| [None, None]).collect();
    let mut obstacle = None;
    loop {
        let absent: Vec<String> = (0..sockets.len())
            .filter(|&peer| peer != membership.process && sockets[peer].iter().any(Option::is_none))
            .map(|peer| membership.name(peer))
            .collect();
        if absent.is_empty() {
            open_port.settled.store(true, Ordering::Relaxed);
            return Ok(Some((
                sockets.into_iter().map(|[data, line]| Some([data?, line?])).collect(),
                open_port,
            )));
        }
        if control.signal().is_some() {
            return Ok(None);
        }
        if started.elapsed() > membership.connect_timeout {
            let cause = obstacle.unwrap_or_else(|| {
                "check that it was started, and that its port is open".to_owned()
            });
            return Err(Error::cluster(format!(
                "no connection with {} within --connect-timeout ({:?}): {cause}",
                absent.join(", "),
                membership.connect_timeout
            )));
        }
        match attempts.recv_timeout(RETRY) {
            // A peer that has restarted in the meantime replaces its old connections.
            Ok(Attempt::Connected { peer, channel, socket }) => {
                sockets[peer][channel % 2] = Some(socket)
            }
            Ok(Attempt::Obstacle(cause)) => obstacle = Some(cause),
            Ok(Attempt::Fatal(cause)) => return Err(Error::cluster(cause)),
            Err(_) => {}
        }
    }
}

fn listen(membership: &Membership) -> Result<TcpListener, Error> {
    let own = &membership.hosts[membership.process];
    let (host, port) = own.rsplit_once(':').unwrap_or_default();
    // A machine's own name may resolve to an address at which no other can reach it.
    let address = if host == "localhost" || own.parse::<SocketAddr>().is_ok() {
        own.clone()
    } else {
        format!("0.0.0.0:{port}")
    };
    let listener = TcpListener::bind(&address)
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    let listener = listener.map_err(|error| {
        Error::cluster(format!(
            "cannot listen on {address} as process {}: {error}; check -p and the host file",
            membership.process
        ))
    })?;
    let is_local = listener.local_addr().is_ok_and(|address| IpAddr::is_loopback(&address.ip()));
    if !is_local && membership.secret.is_none() {
        tracing::warn!(
            "listening on {address} without SKYSTREAM_SECRET: anyone who can reach this port can join the job"
        );
    }
    Ok(listener)
}

fn call(membership: &Membership, peer: usize, sender: &Sender<Attempt>, settled: &AtomicBool) {
    let dial = |channel| {
        let addresses = membership.hosts[peer]
            .to_socket_addrs()
            .map_err(|error| Attempt::Obstacle(error.to_string()))?;
        let mut attempts =
            addresses.map(|address| TcpStream::connect_timeout(&address, DIAL_TIMEOUT));
        let first =
            attempts.next().unwrap_or_else(|| Err(std::io::ErrorKind::AddrNotAvailable.into()));
        let mut socket = first
            .or_else(|error| attempts.find_map(Result::ok).ok_or(error))
            .map_err(|error| Attempt::Obstacle(error.to_string()))?;
        match shake(&mut socket, membership, Some(channel)) {
            Ok((answering, _)) if answering == peer => {
                Ok(Attempt::Connected { peer, channel, socket })
            }
            Ok((other, _)) => Err(Attempt::Fatal(format!(
                "process {other} answers in place of {}; every process needs the same host file",
                membership.name(peer)
            ))),
            Err(Refusal::Stray) => Err(Attempt::Obstacle(
                "something answers there, but not a skystream process that is starting".to_owned(),
            )),
            Err(Refusal::Secret) => Err(Attempt::Fatal(format!(
                "{} has another SKYSTREAM_SECRET; set the same on every host",
                membership.name(peer)
            ))),
            Err(Refusal::Mismatch(cause)) => Err(Attempt::Fatal(cause)),
        }
    };
    while !settled.load(Ordering::Relaxed) {
        match dial(0).and_then(|data| Ok([data, dial(1)?])) {
            Ok(pair) => return pair.into_iter().for_each(|attempts| _ = sender.send(attempts)),
            Err(attempts) => _ = sender.send(attempts),
        }
        std::thread::sleep(RETRY);
    }
}

fn answer(
    listener: &TcpListener,
    membership: &Arc<Membership>,
    sender: &Sender<Attempt>,
    settled: &AtomicBool,
    closed: &AtomicBool,
) {
    let in_progress = Arc::new(());
    while !closed.load(Ordering::Relaxed) {
        let Ok((mut socket, from)) = listener.accept() else {
            std::thread::sleep(RETRY / 4);
            continue;
        };
        if settled.load(Ordering::Relaxed) || Arc::strong_count(&in_progress) > MAX_HANDSHAKES {
            continue;
        }
        let (membership, sender, ticket) =
            (membership.clone(), sender.clone(), in_progress.clone());
        std::thread::spawn(move || {
            let _ticket = ticket;
            let attempts = match shake(&mut socket, &membership, None) {
                Ok((peer, channel))
                    if (membership.process + 1..membership.hosts.len()).contains(&peer) =>
                {
                    Attempt::Connected { peer, channel, socket }
                }
                Err(Refusal::Secret) => Attempt::Obstacle(format!(
                    "a caller from {} was turned away for having another SKYSTREAM_SECRET",
                    from.ip()
                )),
                Err(Refusal::Mismatch(cause)) => Attempt::Fatal(cause),
                Ok(_) | Err(Refusal::Stray) => return,
            };
            let _ = sender.send(attempts);
        });
    }
}
