//! A connection, with TLS or without, that notices silence.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::address::Address;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The longest that one look at a silent socket takes.
const POLL: Duration = Duration::from_millis(50);

/// Trusts the system's certificates, or those of `SSL_CERT_FILE` or `SSL_CERT_DIR`.
pub fn tls_config() -> io::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[expect(deprecated, reason = "its successor, aws-lc, needs more than a C compiler to build")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// `cause`, with the way out if it is about a certificate.
pub fn with_advice(cause: String) -> String {
    let advice =
        "; if you trust the certificate's issuer, name a file with its own in SSL_CERT_FILE";
    if cause.contains("certificate") { cause + advice } else { cause }
}

#[derive(Debug)]
pub struct Socket {
    tcp: TcpStream,
    tls: Option<Box<ClientConnection>>,
    /// Once this is set, a read says `WouldBlock` when all has been read, and now and then in silence.
    pub is_polled: Arc<AtomicBool>,
    is_drained: bool,
    is_blocking: bool,
    /// How long it has waited for bytes, and how long it may.
    waited: Duration,
    patience: Duration,
}

impl Socket {
    pub fn connect(address: &Address, patience: Duration) -> io::Result<Socket> {
        let host = address.host.trim_matches(['[', ']']);
        let mut outcome = Err(io::Error::other("the name has no address"));
        for place in (host, address.port()).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&place, CONNECT_TIMEOUT));
        }
        let (mut tcp, mut tls) = (outcome?, None);
        tcp.set_nodelay(true)?;
        tcp.set_write_timeout(Some(patience))?;
        if address.is_secure() {
            let name = host.to_owned().try_into().map_err(io::Error::other)?;
            let tls = tls.insert(Box::new(
                ClientConnection::new(tls_config()?.into(), name).map_err(io::Error::other)?,
            ));
            tcp.set_read_timeout(Some(patience.min(CONNECT_TIMEOUT)))?;
            while tls.is_handshaking() {
                tls.complete_io(&mut tcp).map_err(|error| {
                    if is_silence(&error) { silent(patience.min(CONNECT_TIMEOUT)) } else { error }
                })?;
            }
        }
        tcp.set_read_timeout(Some(POLL))?;
        Ok(Socket {
            tcp,
            tls,
            is_polled: Arc::default(),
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
        let is_polled = self.is_polled.load(Ordering::Relaxed);
        loop {
            let waits = self.is_drained || !is_polled;
            match self.using(waits, |stream| stream.read(buffer)) {
                Err(error) if is_silence(&error) => self.is_drained = true,
                outcome => {
                    (self.waited, self.is_drained) = (Duration::ZERO, false);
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
