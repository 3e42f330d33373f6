//! Connects every pair of processes, in whichever order they start.
//!
//! The process with the higher number dials the lower one, and retries until `--connect-timeout`. With three processes,
//! 2 dials 0 and 1, and 1 dials 0. Each pair opens two connections: channel 0 for data, and channel 1 for control
//! messages.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use super::frames::{Connection, cause_of};
use super::handshake::{Refusal, shake};
use super::membership::Membership;
use crate::model::Error;
use crate::runtime::control::Control;

const RETRY: Duration = Duration::from_millis(20);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

/// The most handshakes at once, so that silent callers cannot use up the threads.
const MAX_HANDSHAKES: usize = 256;

/// The data connection and the control connection to each process, by process number. This process has `None`.
pub type Pairs = Vec<Option<[Connection; 2]>>;

enum Attempt {
    /// The peer's process number, the channel (0 for data, 1 for control) and the connection.
    Connected(usize, usize, Box<Connection>),
    /// Why an attempt failed that may succeed later. The last such cause goes into the timeout error.
    Obstacle(String),
    Fatal(String),
}

/// The state shared by the threads that dial peers and the thread that accepts them.
struct Connector {
    membership: Membership,
    attempts: Sender<Attempt>,
    /// Once set, new connections are accepted and closed at once.
    settled: AtomicBool,
    closed: AtomicBool,
}

/// Keeps the port open while the job runs, so that health checks succeed.
pub struct OpenPort(Arc<Connector>);

impl Drop for OpenPort {
    fn drop(&mut self) {
        self.0.settled.store(true, Ordering::Relaxed);
        self.0.closed.store(true, Ordering::Relaxed);
    }
}

/// Waits until all peers are connected. Returns `None` if a signal arrives first.
pub fn connect(
    membership: &Membership,
    control: &Control,
) -> Result<Option<(Pairs, OpenPort)>, Error> {
    let listener = listen(membership)?;
    let (sender, attempts) = channel();
    let connector = Arc::new(Connector {
        membership: membership.clone(),
        attempts: sender,
        settled: AtomicBool::new(false),
        closed: AtomicBool::new(false),
    });
    let open_port = OpenPort(connector.clone());
    for peer in 0..membership.process {
        let connector = connector.clone();
        std::thread::spawn(move || call(&connector, peer));
    }
    std::thread::spawn(move || answer(&connector, &listener));

    let (started, timeout) = (Instant::now(), membership.connect_timeout);
    let mut sockets: Vec<[Option<Connection>; 2]> =
        membership.hosts.iter().map(|_| [None, None]).collect();
    let mut obstacle = "check that it was started, and that its port is open".to_owned();
    loop {
        let absent: Vec<String> = (0..sockets.len())
            .filter(|&peer| peer != membership.process && sockets[peer].iter().any(Option::is_none))
            .map(|peer| membership.name(peer))
            .collect();
        if absent.is_empty() {
            open_port.0.settled.store(true, Ordering::Relaxed);
            let pairs = sockets.into_iter().map(|[data, control]| Some([data?, control?]));
            return Ok(Some((pairs.collect(), open_port)));
        }
        if control.signal().is_some() {
            return Ok(None);
        }
        if started.elapsed() > timeout {
            let absent = absent.join(", ");
            return Err(Error::cluster(format!(
                "no connection with {absent} within --connect-timeout ({timeout:?}): {obstacle}"
            )));
        }
        match attempts.recv_timeout(RETRY) {
            // A peer that has restarted in the meantime replaces its old connections.
            Ok(Attempt::Connected(peer, channel, socket)) => {
                sockets[peer][channel % 2] = Some(*socket)
            }
            Ok(Attempt::Obstacle(cause)) => obstacle = cause,
            Ok(Attempt::Fatal(cause)) => return Err(Error::cluster(cause)),
            Err(_) => {}
        }
    }
}

fn listen(membership: &Membership) -> Result<TcpListener, Error> {
    let own = &membership.hosts[membership.process];
    let (host, port) = own.rsplit_once(':').unwrap_or_default();
    // A machine's own name may resolve to an address that other machines cannot reach, so for a name, listen on all
    // interfaces.
    let is_literal = host == "localhost" || own.parse::<SocketAddr>().is_ok();
    let address = if is_literal { own.clone() } else { format!("0.0.0.0:{port}") };
    let cannot = |error: io::Error| {
        Error::cluster(format!(
            "cannot listen on {address} as process {}: {error}; check -p and the host file",
            membership.process
        ))
    };
    let listener = TcpListener::bind(&address).map_err(cannot)?;
    listener.set_nonblocking(true).map_err(cannot)?;
    Ok(listener)
}

/// Connects to the first of a host's addresses that answers, or fails as the first one did.
fn dial(host: &str) -> io::Result<TcpStream> {
    let addresses = host.to_socket_addrs()?;
    let mut sockets = addresses.map(|address| TcpStream::connect_timeout(&address, DIAL_TIMEOUT));
    let first = sockets.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    first.or_else(|error| sockets.find_map(Result::ok).ok_or(error))
}

fn call(Connector { membership, attempts, settled, .. }: &Connector, peer: usize) {
    let (host, name) = (&membership.hosts[peer], membership.name(peer));
    let open = |channel| {
        let socket = dial(host).map_err(|error| Attempt::Obstacle(error.to_string()))?;
        let cause = match shake(socket, membership, Some(channel)) {
            Ok((other, _, socket)) if other == peer => {
                return Ok(Attempt::Connected(peer, channel, socket.into()));
            }
            Err(Refusal::Stray) => {
                let cause = "something answers there, but not a skystream process that is starting";
                return Err(Attempt::Obstacle(cause.to_owned()));
            }
            Ok((other, ..)) => format!(
                "process {other} answers in place of {name}; every process needs the same host file"
            ),
            Err(Refusal::Secret(what)) => format!("{name} has {what}; set the same on every host"),
            Err(Refusal::Altered(error)) => format!("lost {name}: {}", cause_of(&error)),
            Err(Refusal::Mismatch(cause)) => cause,
        };
        Err(Attempt::Fatal(cause))
    };
    while !settled.load(Ordering::Relaxed) {
        match open(0).and_then(|data| Ok([data, open(1)?])) {
            Ok(pair) => return pair.into_iter().for_each(|attempt| _ = attempts.send(attempt)),
            Err(attempt) => _ = attempts.send(attempt),
        }
        std::thread::sleep(RETRY);
    }
}

fn answer(connector: &Arc<Connector>, listener: &TcpListener) {
    let Connector { settled, closed, .. } = &**connector;
    let in_progress = Arc::new(());
    while !closed.load(Ordering::Relaxed) {
        let Ok((socket, from)) = listener.accept() else {
            std::thread::sleep(RETRY / 4);
            continue;
        };
        if settled.load(Ordering::Relaxed) || Arc::strong_count(&in_progress) > MAX_HANDSHAKES {
            continue;
        }
        let (connector, permit) = (connector.clone(), in_progress.clone());
        std::thread::spawn(move || {
            let (membership, _permit) = (&connector.membership, permit);
            let callers = membership.process + 1..membership.hosts.len();
            // A caller that has not proved that it knows the secret must not be able to end the job.
            let turned_away = |cause: &str| {
                Attempt::Obstacle(format!("a caller from {} was turned away: {cause}", from.ip()))
            };
            let attempt = match shake(socket, membership, None) {
                Ok((peer, channel, socket)) if callers.contains(&peer) => {
                    Attempt::Connected(peer, channel, socket.into())
                }
                Err(Refusal::Secret(what)) => turned_away(&format!("it has {what}")),
                Err(Refusal::Altered(error)) => turned_away(cause_of(&error)),
                Err(Refusal::Mismatch(cause)) => Attempt::Fatal(cause),
                Ok(_) | Err(Refusal::Stray) => return,
            };
            let _ = connector.attempts.send(attempt);
        });
    }
}
