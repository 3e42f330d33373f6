//! Authenticates a peer, and checks that it runs the same job.
//!
//! First each end sends a greeting that says whether it has a secret. If both have one, they run a Noise handshake with
//! the secret's SHA-256 as the pre-shared key, and all later frames are encrypted. Then they exchange an
//! `Introduction`, the caller first. A peer with another version, another `-w` or other job options is refused.
//!
//! Without a secret, nothing is authenticated or encrypted.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use snow::StatelessTransportState;

use super::frames::Connection;
use super::membership::Membership;
use crate::model::{first_difference, quoted};

const TIMEOUT: Duration = Duration::from_secs(5);

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";

/// The first frame from each end, without a secret and with one.
const GREETINGS: [&[u8]; 2] = [b"skystream open", b"skystream noise"];

const MAX_INTRODUCTION: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Introduction {
    skystream: String,
    process: usize,
    /// Which of the pair's connections this is: 0 for data, 1 for control.
    channel: usize,
    terms: BTreeMap<String, String>,
}

/// Why a connection is not used.
pub enum Refusal {
    /// The other end is not a skystream process, or the connection broke.
    Stray,
    /// The secrets differ. The text says what the other end has, such as "another SKYSTREAM_SECRET".
    Secret(&'static str),
    /// A frame failed authentication.
    Altered(io::Error),
    /// The peer is a skystream process that cannot work with this one, or encryption cannot be set up.
    Mismatch(String),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        match error.kind() {
            ErrorKind::InvalidData => Refusal::Altered(error),
            _ => Refusal::Stray,
        }
    }
}

impl From<snow::Error> for Refusal {
    fn from(error: snow::Error) -> Refusal {
        Refusal::Mismatch(format!("cannot set up encryption: {error}"))
    }
}

/// Runs the handshake. The end that dialled passes its `channel`, and the end that accepted passes `None`. Returns the
/// peer's process number, the channel and the connection.
pub fn shake(
    socket: TcpStream,
    membership: &Membership,
    channel: Option<usize>,
) -> Result<(usize, usize, Connection), Refusal> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    let mut connection = Connection::new(socket);
    let is_caller = channel.is_some();
    greet(&mut connection, membership.secret.is_some(), is_caller)?;
    if let Some(secret) = &membership.secret {
        let keys = agree_on_keys(&mut connection, secret, is_caller)?;
        connection.seal(keys);
    }

    let own = Introduction {
        skystream: env!("CARGO_PKG_VERSION").to_owned(),
        process: membership.process,
        channel: channel.unwrap_or(0),
        terms: terms(membership),
    };
    // The caller introduces itself first. A recorded handshake can be replayed, so only this encrypted message proves
    // that the caller holds the keys.
    if is_caller {
        connection.writer.send(&own)?;
    }
    let theirs: Introduction = connection.reader.receive(MAX_INTRODUCTION)?;
    if !is_caller {
        connection.writer.send(&own)?;
    }
    let peer = theirs.process;
    if theirs.skystream != own.skystream {
        let version = quoted(&theirs.skystream);
        return Err(Refusal::Mismatch(format!(
            "process {peer} runs skystream version {version}, and this is {}; install one version everywhere",
            own.skystream
        )));
    }
    if let Some([name, there, here]) = first_difference(&theirs.terms, &own.terms, |_, a, b| a == b)
    {
        return Err(Refusal::Mismatch(format!(
            "process {peer} differs in its {name}: {there} there, {here} here; every process needs the same command, but for -p"
        )));
    }
    connection.reader.set_timeout(None)?;
    Ok((peer, channel.unwrap_or(theirs.channel), connection))
}

fn greet(connection: &mut Connection, has_secret: bool, is_caller: bool) -> Result<(), Refusal> {
    let own = GREETINGS[usize::from(has_secret)];
    if is_caller {
        connection.writer.frame(own)?;
    }
    let theirs = connection.reader.frame()?;
    let theirs = GREETINGS.into_iter().find(|known| *known == theirs).ok_or(Refusal::Stray)?;
    if !is_caller {
        connection.writer.frame(own)?;
    }
    match has_secret {
        _ if theirs == own => Ok(()),
        true => Err(Refusal::Secret("no SKYSTREAM_SECRET, and this process has one")),
        false => Err(Refusal::Secret("a SKYSTREAM_SECRET, and this process has none")),
    }
}

fn agree_on_keys(
    Connection { reader, writer }: &mut Connection,
    secret: &str,
    is_caller: bool,
) -> Result<StatelessTransportState, Refusal> {
    let key: [u8; 32] = Sha256::digest(secret).into();
    let builder = snow::Builder::new(PROTOCOL.parse()?).prologue(GREETINGS[1])?.psk(0, &key)?;
    let mut noise = if is_caller { builder.build_initiator() } else { builder.build_responder() }?;
    let mut message = [0; 128];
    while !noise.is_handshake_finished() {
        if noise.is_my_turn() {
            let length = noise.write_message(&[], &mut message)?;
            writer.frame(&message[..length])?;
        } else if noise.read_message(reader.frame()?, &mut message).is_err() {
            // An empty frame makes the other end's handshake fail too, so it also reports that the secrets differ.
            let _ = writer.frame(&[]);
            return Err(Refusal::Secret("another SKYSTREAM_SECRET"));
        }
    }
    Ok(noise.into_stateless_transport_mode()?)
}

fn terms(membership: &Membership) -> BTreeMap<String, String> {
    let order = if cfg!(target_endian = "little") { "little" } else { "big" };
    let shared = [
        ("word format".to_owned(), format!("{} bits, {order}-endian", usize::BITS)),
        ("-n".to_owned(), membership.hosts.len().to_string()),
        ("-w".to_owned(), membership.workers.to_string()),
    ];
    let job = membership.job.iter().map(|(name, value)| (format!("job's {name}"), value.clone()));
    shared.into_iter().chain(job).collect()
}
