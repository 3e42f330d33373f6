//! A TCP connection, with or without TLS, whose reads fail once the server has been silent for too long.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use rustls::ClientConnection;

use super::address::Address;
use super::tls::Tls;
use crate::model::{Tick, wall_clock};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The timeout of one blocking read. Silence is counted in these steps.
const POLL: Duration = Duration::from_millis(50);

/// State shared between a socket and its creator, who can still reach it after handing the socket to a library.
#[derive(Debug, Default)]
pub struct Pulse {
    is_polled: AtomicBool,
    heard: AtomicI64,
}

impl Pulse {
    /// Switches the socket to polling. A read then returns `WouldBlock` at once when the received data runs out, and
    /// again after each `POLL` of silence.
    pub fn poll(&self) {
        self.is_polled.store(true, Ordering::Relaxed);
    }

    /// The wall-clock time at which the last byte arrived, in nanoseconds since 1970, or 0 before the first.
    pub fn heard(&self) -> Tick {
        self.heard.load(Ordering::Relaxed).into()
    }
}

#[derive(Debug)]
pub struct Socket {
    tcp: TcpStream,
    tls: Option<Box<ClientConnection>>,
    pub pulse: Arc<Pulse>,
    is_drained: bool,
    is_blocking: bool,
    /// How long reads have waited since the last data. A read fails once this reaches `patience`.
    waited: Duration,
    patience: Duration,
}

impl Socket {
    pub fn connect(address: &Address, trust: &Tls, patience: Duration) -> io::Result<Socket> {
        let host = address.host();
        let mut outcome = Err(io::Error::other("the name has no address"));
        for place in (host, address.port()).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&place, CONNECT_TIMEOUT));
        }
        let (mut tcp, mut tls) = (outcome?, None);
        tcp.set_nodelay(true)?;
        tcp.set_write_timeout(Some(patience))?;
        if address.is_secure() {
            let name = host.to_owned().try_into().map_err(io::Error::other)?;
            let session = ClientConnection::new(trust.config()?.into(), name);
            let tls = tls.insert(Box::new(session.map_err(io::Error::other)?));
            let limit = patience.min(CONNECT_TIMEOUT);
            tcp.set_read_timeout(Some(limit))?;
            let explain = |error| if is_silence(&error) { silent(limit) } else { error };
            while tls.is_handshaking() {
                tls.complete_io(&mut tcp).map_err(explain)?;
            }
        }
        tcp.set_read_timeout(Some(POLL))?;
        Ok(Socket {
            tcp,
            tls,
            pulse: Arc::default(),
            is_drained: false,
            is_blocking: true,
            waited: Duration::ZERO,
            patience,
        })
    }

    fn using<T>(
        &mut self,
        blocks: bool,
        work: impl FnOnce(&mut dyn Both) -> io::Result<T>,
    ) -> io::Result<T> {
        if std::mem::replace(&mut self.is_blocking, blocks) != blocks {
            self.tcp.set_nonblocking(!blocks)?;
        }
        match &mut self.tls {
            Some(tls) => work(&mut rustls::Stream::new(&mut **tls, &mut self.tcp)),
            None => work(&mut self.tcp),
        }
    }
}

trait Both: Read + Write {}
impl<T: Read + Write> Both for T {}

fn is_silence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

fn silent(patience: Duration) -> io::Error {
    io::Error::other(format!("it was silent for {patience:?}"))
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_polled = self.pulse.is_polled.load(Ordering::Relaxed);
        loop {
            let waits = self.is_drained || !is_polled;
            match self.using(waits, |stream| stream.read(buffer)) {
                Err(error) if is_silence(&error) => self.is_drained = true,
                outcome => {
                    (self.waited, self.is_drained) = (Duration::ZERO, false);
                    if matches!(outcome, Ok(1..)) {
                        self.pulse.heard.store(wall_clock() as i64, Ordering::Relaxed);
                    }
                    return outcome;
                }
            }
            self.waited += POLL * u32::from(waits);
            if self.waited >= self.patience {
                return Err(silent(self.patience));
            } else if is_polled {
                return Err(ErrorKind::WouldBlock.into());
            }
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.using(true, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.using(true, |stream| stream.flush())
    }
}
