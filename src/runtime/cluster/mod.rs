//! The processes of a cluster, and the sockets between them.
//!
//! Each pair has two connections. One is timely's. The other carries heartbeats and the reason
//! for leaving, so that a busy process is never taken for a dead one, nor an error for a crash.

mod connect;
mod handshake;
mod link;
pub mod membership;

use std::io::ErrorKind::{TimedOut, WouldBlock};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::control::{Control, Ending};
use crate::model::{Error, ErrorKind};
use crate::source::block::Position;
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

type ControlSockets = Arc<Vec<Option<Mutex<TcpStream>>>>;

/// A connected cluster.
pub struct Cluster {
    process: usize,
    data_links: Vec<Option<DataLink>>,
    lines: ControlSockets,
    starts: Receiver<Position>,
    /// Disconnects once every peer has left or been lost.
    listeners: Receiver<()>,
    traffic: Arc<AtomicU64>,
    _open_port: OpenPort,
}

impl Cluster {
    /// Connects to every other process. `None` means that a signal came first.
    pub fn join(membership: &Membership, control: &Arc<Control>) -> Result<Option<Cluster>, Error> {
        let Some((pairs, open_port)) = connect::connect(membership, control)? else {
            return Ok(None);
        };
        let ((start_sender, starts), (listening, listeners)) = (channel(), channel());
        let (mut data_links, mut lines, traffic) =
            (Vec::new(), Vec::new(), Arc::new(AtomicU64::new(0)));
        for (peer, pair) in pairs.into_iter().enumerate() {
            let (data, line) = pair.map(|[data, line]| (data, line)).unzip();
            data_links.push(data.map(|socket| {
                DataLink::new(socket, membership.name(peer), control.clone(), traffic.clone())
            }));
            if let Some(line) = &line {
                // A little under the timeout, so that the process has ended when that is up.
                let patience = membership.peer_timeout.mul_f64(0.9);
                let socket = line
                    .set_read_timeout(Some(patience))
                    .and_then(|()| line.set_write_timeout(Some(LEAVING_TIMEOUT)))
                    .and_then(|()| line.try_clone());
                let socket = socket.map_err(|error| {
                    Error::cluster(format!("lost {}: {error}", membership.name(peer)))
                })?;
                let listener = Listener {
                    socket,
                    peer,
                    membership: membership.clone(),
                    control: control.clone(),
                    starts: start_sender.clone(),
                    _listening: listening.clone(),
                };
                std::thread::spawn(move || listener.run());
            }
            lines.push(line.map(Mutex::new));
        }
        let lines: ControlSockets = Arc::new(lines);
        let (beating, shared, interval) = (
            lines.clone(),
            control.clone(),
            (membership.peer_timeout / 5).min(Duration::from_secs(1)),
        );
        std::thread::spawn(move || {
            while shared.wait(interval).is_none() {
                (0..beating.len())
                    .for_each(|peer| tell(&beating, peer, &ControlMessage::Heartbeat));
            }
        });
        Ok(Some(Cluster {
            process: membership.process,
            data_links,
            lines,
            starts,
            listeners,
            traffic,
            _open_port: open_port,
        }))
    }

    pub fn process(&self) -> usize {
        self.process
    }

    /// The sockets for timely, by process.
    pub fn take_data_links(&mut self) -> Vec<Option<DataLink>> {
        std::mem::take(&mut self.data_links)
    }

    /// On process 0: tells each process where its inputs resume.
    pub fn announce(&self, position: impl Fn(usize) -> Position) {
        (0..self.lines.len())
            .for_each(|peer| tell(&self.lines, peer, &ControlMessage::Start(position(peer))));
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
        tell(&self.lines, 0, &ControlMessage::Signal(signal));
    }

    /// Tells the others how the job ended here.
    pub fn leave(self, ending: &Ending) {
        (0..self.lines.len())
            .for_each(|peer| tell(&self.lines, peer, &ControlMessage::Leaving(ending.clone())));
        tracing::debug!(bytes_sent = self.traffic.load(Ordering::Relaxed), "left the cluster");
        // A lost peer will not answer, and the rest know of the loss by themselves too.
        let is_loss = ending.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cluster);
        let _ = self.listeners.recv_timeout(if is_loss {
            LEAVING_TIMEOUT / 10
        } else {
            LEAVING_TIMEOUT
        });
    }
}

fn tell(lines: &ControlSockets, peer: usize, message: &ControlMessage) {
    if let Some(line) = &lines[peer] {
        // If the peer is gone, its listener says so.
        let _ = write_frame(&mut *line.lock().unwrap_or_else(PoisonError::into_inner), message);
    }
}

/// Listens to one peer.
struct Listener {
    socket: TcpStream,
    peer: usize,
    membership: Membership,
    control: Arc<Control>,
    starts: Sender<Position>,
    _listening: Sender<()>,
}

impl Listener {
    fn run(mut self) {
        let cause = loop {
            match read_frame(&mut self.socket, MAX_FRAME) {
                Ok(ControlMessage::Heartbeat) => {}
                Ok(ControlMessage::Start(position)) => _ = self.starts.send(position),
                Ok(ControlMessage::Signal(signal)) => {
                    self.control.signal.store(signal, Ordering::Relaxed)
                }
                // Only process 0 knows when all results are written.
                Ok(ControlMessage::Leaving(Ok(()))) if self.peer != 0 => return,
                Ok(ControlMessage::Leaving(ending)) => return self.control.end(ending),
                Err(error) if matches!(error.kind(), WouldBlock | TimedOut) => {
                    break format!(
                        "it has not answered within --peer-timeout ({:?})",
                        self.membership.peer_timeout
                    );
                }
                Err(_) => break "its connection closed".to_owned(),
            }
        };
        self.control
            .end(Err(Error::cluster(format!("lost {}: {cause}", self.membership.name(self.peer)))));
    }
}
