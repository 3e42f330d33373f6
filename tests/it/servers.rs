//! Servers on loopback that a test scripts, with TLS or without.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;
use tungstenite::WebSocket;
use tungstenite::protocol::Role;

use crate::support::{Sandbox, free_address};

pub const EVENTS: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n";

pub trait Wire: Read + Write + Send {}
impl<T: Read + Write + Send> Wire for T {}

/// One request, and the way to answer it.
pub struct Call {
    /// It is the server's first at 0.
    pub number: usize,
    pub head: String,
    pub wire: Box<dyn Wire>,
}

/// It stops listening when dropped.
pub struct Server {
    pub address: String,
    is_over: Arc<AtomicBool>,
}

/// Writes `cert.pem` and `key.pem` for 127.0.0.1 and localhost.
pub fn certify(sandbox: &Sandbox) -> Arc<ServerConfig> {
    certify_as(sandbox, &["127.0.0.1", "localhost"], false)
}

/// The same for other `names`. With `is_authority`, the certificate is as `openssl req -x509` makes it.
pub fn certify_as(sandbox: &Sandbox, names: &[&str], is_authority: bool) -> Arc<ServerConfig> {
    let mut params =
        rcgen::CertificateParams::new(Vec::from_iter(names.iter().map(|name| name.to_string())))
            .unwrap();
    if is_authority {
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    }
    let key = rcgen::KeyPair::generate().unwrap();
    let cert = params.self_signed(&key).unwrap();
    sandbox.write("cert.pem", cert.pem());
    sandbox.write("key.pem", key.serialize_pem());
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    #[expect(deprecated, reason = "as in the product")]
    let provider = rustls::crypto::ring::default_provider();
    ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![cert.der().clone()], key)
        .unwrap()
        .into()
}

impl Server {
    pub fn start(answer: impl Fn(Call) -> io::Result<()> + Send + Sync + 'static) -> Server {
        Server::at(free_address(), None, answer)
    }

    pub fn at(
        address: String,
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(Call) -> io::Result<()> + Send + Sync + 'static,
    ) -> Server {
        let mut listener = None;
        crate::support::wait_until("the port", || {
            listener = TcpListener::bind(&address).ok();
            listener.is_some()
        });
        let (answer, is_over) = (Arc::new(answer), Arc::new(AtomicBool::new(false)));
        let server = Server { address, is_over: is_over.clone() };
        std::thread::spawn(move || {
            for (number, socket) in listener
                .unwrap()
                .incoming()
                .flatten()
                .take_while(|_| !is_over.load(Ordering::Relaxed))
                .enumerate()
            {
                let (answer, tls) = (answer.clone(), tls.clone());
                std::thread::spawn(move || {
                    socket.set_nodelay(true)?;
                    let mut wire: Box<dyn Wire> = match tls {
                        Some(tls) => {
                            Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket))
                        }
                        None => Box::new(socket),
                    };
                    let (mut head, mut byte) = (String::new(), [0]);
                    while !head.ends_with("\r\n\r\n") {
                        wire.read_exact(&mut byte)?;
                        head.push(byte[0].into());
                    }
                    answer(Call { number, head, wire })
                });
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(&self.address);
    }
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|(own, _)| own.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// With its query.
    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub fn cursor(&self) -> Option<u64> {
        self.head.split_once("cursor=")?.1.split([' ', '&']).next()?.parse().ok()
    }

    pub fn say(&mut self, text: impl AsRef<[u8]>) -> io::Result<()> {
        self.wire.write_all(text.as_ref()).and_then(|()| self.wire.flush())
    }

    /// Answers with a status, any `headers` with their line ends, and a body.
    pub fn reply(mut self, status: &str, headers: &str, body: impl AsRef<[u8]>) -> io::Result<()> {
        self.say(format!(
            "HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n",
            body.as_ref().len()
        ))?;
        self.say(body)
    }

    /// Completes a WebSocket's handshake.
    pub fn upgrade(&mut self) -> io::Result<()> {
        let key = tungstenite::handshake::derive_accept_key(
            self.header("sec-websocket-key").unwrap().as_bytes(),
        );
        self.say(format!("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: {key}\r\n\r\n"))
    }

    /// Says nothing until the client hangs up.
    pub fn linger(mut self) -> io::Result<()> {
        io::copy(&mut self.wire, &mut io::sink()).map(drop)
    }
}

/// A WebSocket's message, as a server sends it.
pub fn frame(text: &str) -> Vec<u8> {
    let mut socket = WebSocket::from_raw_socket(io::Cursor::new(Vec::new()), Role::Server, None);
    socket.send(text.into()).unwrap();
    socket.get_ref().get_ref().clone()
}

/// A generated event of Jetstream: the like or repost `key` of `post`, or without a post its delete.
pub fn commit(time_us: u64, kind: &str, key: u64, post: Option<u64>) -> String {
    let mut commit = json!({ "rev": "3l", "operation": "delete", "collection": format!("app.bsky.feed.{kind}"), "rkey": format!("k{key}") });
    if let Some(post) = post {
        commit["operation"] = "create".into();
        commit["record"] = json!({ "subject": { "cid": "bafy", "uri": format!("at://did:plc:a/app.bsky.feed.post/{post}") } });
    }
    json!({ "did": "did:plc:b", "time_us": time_us, "kind": "commit", "commit": commit })
        .to_string()
}
