//! The processes of a cluster, and the sockets between them.
//!
//! Each pair of processes has two connections. The data connection carries timely's messages. The control connection
//! carries heartbeats and the reason for leaving. Heartbeats have their own connection and thread so that a busy
//! process is not mistaken for a dead one. The reason lets peers report the real error instead of a crash.
//!
//! There is no reconnecting: when a peer is lost, the job ends.

mod connect;
mod frames;
mod handshake;
mod link;
pub mod membership;

use std::collections::BTreeMap;
use std::io::ErrorKind::{TimedOut, WouldBlock};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::control::{Control, Ending};
use crate::model::{Error, ErrorKind};
use crate::source::position::Start;

use connect::OpenPort;
use frames::{Connection, FrameReader, FrameWriter, cause_of};
pub use link::DataLink;
use link::{Traffic, locked};
use membership::Membership;

/// How long a leaving process waits for the others to hear why.
const LEAVING_TIMEOUT: Duration = Duration::from_millis(500);

/// The size limit in bytes for a control message from a peer that has passed the handshake.
const MAX_MESSAGE: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
enum ControlMessage {
    /// Carries the number of frames sent so far on the data connection.
    Heartbeat(u64),
    /// From process 0: where the receiver's own inputs resume.
    Start(Start),
    Signal(usize),
    /// The job is over, and why.
    Leaving(Ending),
}

/// The sending half of the control connection to a peer, and the counters of the data connection.
struct Peer {
    writer: Mutex<FrameWriter>,
    traffic: Arc<Traffic>,
}

/// A connected cluster.
pub struct Cluster {
    pub(super) process: usize,
    /// The sockets for timely, by process.
    pub(super) data_links: Vec<Option<DataLink>>,
    peers: Arc<BTreeMap<usize, Peer>>,
    starts: Receiver<Start>,
    /// Carries no messages. Each listener thread holds a sender, so it disconnects once every peer has left or is lost.
    listeners: Receiver<()>,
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
        let (mut data_links, mut peers) = (Vec::new(), BTreeMap::new());
        for (peer, pair) in pairs.into_iter().enumerate() {
            let Some([data, Connection { reader, writer }]) = pair else {
                data_links.push(None);
                continue;
            };
            let (name, timeout) = (membership.name(peer), membership.peer_timeout);
            let lost = |error| Error::cluster(format!("lost {name}: {error}"));
            // A little under the timeout, so that the process has ended when that is up.
            reader.set_timeout(Some(timeout.mul_f64(0.9))).map_err(lost)?;
            writer.socket.set_write_timeout(Some(LEAVING_TIMEOUT)).map_err(lost)?;
            let traffic = Arc::new(Traffic::default());
            peers.insert(peer, Peer { writer: Mutex::new(writer), traffic: traffic.clone() });
            data_links.push(Some(DataLink::new(data, name, control.clone(), traffic.clone())));
            let (membership, control) = (membership.clone(), control.clone());
            let (starts, listening) = (start_sender.clone(), listening.clone());
            std::thread::spawn(move || {
                listen(reader, peer, &membership, &control, &starts, &traffic);
                drop(listening);
            });
        }
        let peers = Arc::new(peers);
        let (hearers, control) = (peers.clone(), control.clone());
        let interval = (membership.peer_timeout / 5).min(Duration::from_secs(1));
        std::thread::spawn(move || {
            while control.wait(interval).is_none() {
                for peer in hearers.values() {
                    let sent = peer.traffic.frames_sent.load(Ordering::Relaxed);
                    peer.send(&ControlMessage::Heartbeat(sent));
                }
            }
        });
        let process = membership.process;
        Ok(Some(Cluster { process, data_links, peers, starts, listeners, _open_port }))
    }

    /// On process 0: tells each process where its inputs resume.
    pub fn announce(&self, start: impl Fn(usize) -> Start) {
        for (&process, peer) in self.peers.iter() {
            peer.send(&ControlMessage::Start(start(process)));
        }
    }

    /// On the other processes: waits for the `Start` that process 0 announces. Fails if the job ends first.
    pub fn await_start(&self, control: &Control) -> Result<Start, Ending> {
        loop {
            if let Ok(start) = self.starts.recv_timeout(Duration::from_millis(20)) {
                return Ok(start);
            }
            if let Some(ending) = control.wait(Duration::ZERO) {
                return Err(ending.clone());
            }
        }
    }

    /// Passes a signal on to process 0, which stops the job in good order.
    pub fn relay_signal(&self, signal: usize) {
        if let Some(peer) = self.peers.get(&0) {
            peer.send(&ControlMessage::Signal(signal));
        }
    }

    /// Tells the others how the job ended here.
    pub fn leave(self, ending: &Ending) {
        let message = ControlMessage::Leaving(ending.clone());
        self.peers.values().for_each(|peer| peer.send(&message));
        let sent = self.peers.values().map(|peer| peer.traffic.bytes_sent.load(Ordering::Relaxed));
        tracing::debug!(bytes_sent = sent.sum::<u64>(), "left the cluster");
        // After a lost peer, wait only briefly: that peer will not answer, and the others detect the loss themselves.
        let is_loss = ending.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cluster);
        let timeout = if is_loss { LEAVING_TIMEOUT / 10 } else { LEAVING_TIMEOUT };
        let _ = self.listeners.recv_timeout(timeout);
    }
}

impl Peer {
    fn send(&self, message: &ControlMessage) {
        // Errors are ignored: the thread that listens to this peer reports a lost connection.
        let _ = locked(&self.writer).send(message);
    }
}

/// Listens to one peer, until it leaves or is lost.
fn listen(
    mut reader: FrameReader,
    peer: usize,
    membership: &Membership,
    control: &Control,
    starts: &Sender<Start>,
    traffic: &Traffic,
) {
    let timeout = membership.peer_timeout;
    // The number of a data frame that the peer has sent but that has not arrived, and when that was first noticed.
    let mut overdue = (0, Instant::now());
    let cause = loop {
        match reader.receive(MAX_MESSAGE) {
            // A frame removed in transit normally makes the next frame fail authentication. The last frame has no
            // successor, so compare the peer's count of sent frames with the frame that the reader awaits.
            Ok(ControlMessage::Heartbeat(sent)) => match traffic.awaited.load(Ordering::Relaxed) {
                awaited if !(1..=sent).contains(&awaited) => {}
                awaited if awaited != overdue.0 => overdue = (awaited, Instant::now()),
                _ if overdue.1.elapsed() < timeout => {}
                _ => {
                    break format!(
                        "a frame from it was cut on its way, or held up beyond --peer-timeout ({timeout:?})"
                    );
                }
            },
            Ok(ControlMessage::Start(start)) => _ = starts.send(start),
            Ok(ControlMessage::Signal(signal)) => control.signal.store(signal, Ordering::Relaxed),
            // Only process 0 knows when all results are written.
            Ok(ControlMessage::Leaving(Ok(()))) if peer != 0 => return,
            Ok(ControlMessage::Leaving(ending)) => return control.end(ending),
            Err(error) if matches!(error.kind(), WouldBlock | TimedOut) => {
                break format!("it has not answered within --peer-timeout ({timeout:?})");
            }
            Err(error) => break cause_of(&error).to_owned(),
        }
    };
    control.end(Err(Error::cluster(format!("lost {}: {cause}", membership.name(peer)))));
}
