//! The processes of a cluster, and the sockets between them.
//!
//! Each pair has two connections. One is timely's. The other carries heartbeats and the reason
//! for leaving, so that a busy process is never taken for a dead one, nor an error for a crash.

mod connect;
mod handshake;
mod link;
pub mod membership;

use std::collections::BTreeMap;
use std::io::ErrorKind::{TimedOut, WouldBlock};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::control::{Control, Ending};
use crate::model::{Error, ErrorKind};
use crate::source::position::Position;

use connect::OpenPort;
use handshake::{read_frame, write_frame};
pub use link::DataLink;
use membership::Membership;

/// How long a leaving process waits for the others to hear why.
const LEAVING_TIMEOUT: Duration = Duration::from_millis(500);

/// The longest frame from an admitted peer.
const MAX_FRAME: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
enum ControlMessage {
    Heartbeat,
    /// From process 0: where the receiver's own inputs resume.
    Start(Position),
    Signal(usize),
    /// The job is over, and why.
    Leaving(Ending),
}

/// The control connection to each peer.
type ControlSockets = BTreeMap<usize, Mutex<TcpStream>>;

/// A connected cluster.
pub struct Cluster {
    pub(super) process: usize,
    /// The sockets for timely, by process.
    pub(super) data_links: Vec<Option<DataLink>>,
    sockets: Arc<ControlSockets>,
    starts: Receiver<Position>,
    /// Disconnects once every peer has left or been lost.
    listeners: Receiver<()>,
    traffic: Arc<AtomicU64>,
    _open_port: OpenPort,
}

impl Cluster {
    /// Connects to every other process. `None` means that a signal came first.
    pub fn join(membership: &Membership, control: &Arc<Control>) -> Result<Option<Cluster>, Error> {
        let Some((pairs, _open_port)) = connect::connect(membership, control)? else {
            return Ok(None);
        };
        let (start_sender, starts) = channel();
        let (listening, listeners) = channel();
        let traffic = Arc::new(AtomicU64::new(0));
        let (mut data_links, mut sockets) = (Vec::new(), ControlSockets::new());
        for (peer, pair) in pairs.into_iter().enumerate() {
            let Some([data, socket]) = pair else {
                data_links.push(None);
                continue;
            };
            let (name, timeout) = (membership.name(peer), membership.peer_timeout);
            let lost = |error| Error::cluster(format!("lost {name}: {error}"));
            // A little under the timeout, so that the process has ended when that is up.
            socket.set_read_timeout(Some(timeout.mul_f64(0.9))).map_err(lost)?;
            socket.set_write_timeout(Some(LEAVING_TIMEOUT)).map_err(lost)?;
            let reader = socket.try_clone().map_err(lost)?;
            sockets.insert(peer, Mutex::new(socket));
            data_links.push(Some(DataLink::new(data, name, control.clone(), traffic.clone())));
            let (membership, control) = (membership.clone(), control.clone());
            let (starts, listening) = (start_sender.clone(), listening.clone());
            std::thread::spawn(move || {
                listen(reader, peer, &membership, &control, &starts);
                drop(listening);
            });
        }
        let sockets = Arc::new(sockets);
        let (peers, control) = (sockets.clone(), control.clone());
        let interval = (membership.peer_timeout / 5).min(Duration::from_secs(1));
        std::thread::spawn(move || {
            while control.wait(interval).is_none() {
                peers.values().for_each(|socket| send(socket, &ControlMessage::Heartbeat));
            }
        });
        let process = membership.process;
        Ok(Some(Cluster { process, data_links, sockets, starts, listeners, traffic, _open_port }))
    }

    /// On process 0: tells each process where its inputs resume.
    pub fn announce(&self, position: impl Fn(usize) -> Position) {
        for (&peer, socket) in self.sockets.iter() {
            send(socket, &ControlMessage::Start(position(peer)));
        }
    }

    /// On any other: waits to hear that, unless the job ends first.
    pub fn await_start(&self, control: &Control) -> Result<Position, Ending> {
        loop {
            if let Ok(position) = self.starts.recv_timeout(Duration::from_millis(20)) {
                return Ok(position);
            }
            if let Some(ending) = control.wait(Duration::ZERO) {
                return Err(ending.clone());
            }
        }
    }

    /// Passes a signal on to process 0, which stops the job in good order.
    pub fn relay_signal(&self, signal: usize) {
        if let Some(socket) = self.sockets.get(&0) {
            send(socket, &ControlMessage::Signal(signal));
        }
    }

    /// Tells the others how the job ended here.
    pub fn leave(self, ending: &Ending) {
        let message = ControlMessage::Leaving(ending.clone());
        self.sockets.values().for_each(|socket| send(socket, &message));
        tracing::debug!(bytes_sent = self.traffic.load(Ordering::Relaxed), "left the cluster");
        // A lost peer will not answer, and the rest know of the loss by themselves too.
        let is_loss = ending.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cluster);
        let timeout = if is_loss { LEAVING_TIMEOUT / 10 } else { LEAVING_TIMEOUT };
        let _ = self.listeners.recv_timeout(timeout);
    }
}

fn send(socket: &Mutex<TcpStream>, message: &ControlMessage) {
    // If the peer is gone, its listener says so.
    let _ = write_frame(&mut *socket.lock().unwrap_or_else(PoisonError::into_inner), message);
}

/// Listens to one peer, until it leaves or is lost.
fn listen(
    mut socket: TcpStream,
    peer: usize,
    membership: &Membership,
    control: &Control,
    starts: &Sender<Position>,
) {
    let cause = loop {
        match read_frame(&mut socket, MAX_FRAME) {
            Ok(ControlMessage::Heartbeat) => {}
            Ok(ControlMessage::Start(position)) => _ = starts.send(position),
            Ok(ControlMessage::Signal(signal)) => control.signal.store(signal, Ordering::Relaxed),
            // Only process 0 knows when all results are written.
            Ok(ControlMessage::Leaving(Ok(()))) if peer != 0 => return,
            Ok(ControlMessage::Leaving(ending)) => return control.end(ending),
            Err(error) if matches!(error.kind(), WouldBlock | TimedOut) => {
                let timeout = membership.peer_timeout;
                break format!("it has not answered within --peer-timeout ({timeout:?})");
            }
            Err(_) => break "its connection closed".to_owned(),
        }
    };
    control.end(Err(Error::cluster(format!("lost {}: {cause}", membership.name(peer)))));
}
