//! Admits a peer, and checks that it runs the same job.
//!
//! Both ends send a greeting with a fresh nonce, then an HMAC of both greetings under the shared
//! secret. The caller proves itself first, and the job's settings cross only after both have.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::membership::Membership;
use crate::model::{first_difference, quoted};

const TIMEOUT: Duration = Duration::from_secs(5);

/// The longest frames before and after admission.
const MAX_GREETING: usize = 1 << 10;
const MAX_TERMS: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Greeting {
    skystream: String,
    nonce: [u8; 16],
    process: usize,
    /// Which of the pair's two connections this is.
    channel: usize,
}

/// Why a connection is not used.
pub enum Refusal {
    /// It is not from skystream, or it broke.
    Stray,
    /// The two ends have different secrets.
    Secret,
    /// The peer is one of ours, but cannot work with this process.
    Mismatch(String),
}

impl From<io::Error> for Refusal {
    fn from(_: io::Error) -> Refusal {
        Refusal::Stray
    }
}

/// Shakes hands, as the caller on `channel` or else as the one called. Returns the peer's process
/// and the channel.
pub fn shake(
    socket: &mut TcpStream,
    membership: &Membership,
    channel: Option<usize>,
) -> Result<(usize, usize), Refusal> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    let own = Greeting {
        skystream: env!("CARGO_PKG_VERSION").to_owned(),
        nonce: rand::random(),
        process: membership.process,
        channel: channel.unwrap_or(0),
    };
    let is_caller = channel.is_some();
    if is_caller {
        write_frame(socket, &own)?;
    }
    let theirs: Greeting = read_frame(socket, MAX_GREETING)?;
    if !is_caller {
        write_frame(socket, &own)?;
    }
    let (caller, called) = if is_caller { (&own, &theirs) } else { (&theirs, &own) };
    let mac_of = |by_caller: bool| {
        let key = membership.secret.as_deref().unwrap_or_default().as_bytes();
        let mac = Hmac::<Sha256>::new_from_slice(key).map_err(io::Error::other)?;
        io::Result::Ok(mac.chain_update(serde_json::to_vec(&(by_caller, caller, called))?))
    };
    let proof = mac_of(is_caller)?.finalize().into_bytes().to_vec();
    if is_caller {
        write_frame(socket, &proof)?;
    }
    let admitted =
        mac_of(!is_caller)?.verify_slice(&read_frame::<Vec<u8>>(socket, MAX_GREETING)?).is_ok();
    if !is_caller {
        write_frame(socket, if admitted { &proof[..] } else { &[] })?;
    }
    if !admitted {
        return Err(Refusal::Secret);
    }

    let peer = theirs.process;
    if theirs.skystream != own.skystream {
        let version = quoted(&theirs.skystream);
        return Err(Refusal::Mismatch(format!(
            "process {peer} runs skystream version {version}, and this is {}; install one version everywhere",
            own.skystream
        )));
    }
    let terms = terms(membership);
    write_frame(socket, &terms)?;
    let their_terms = read_frame(socket, MAX_TERMS)?;
    if let Some([name, there, here]) = first_difference(&their_terms, &terms, |_, a, b| a == b) {
        return Err(Refusal::Mismatch(format!(
            "process {peer} differs in its {name}: {there} there, {here} here; every process needs the same command, but for -p"
        )));
    }
    socket.set_read_timeout(None)?;
    Ok((peer, caller.channel))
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

/// Writes a value as JSON after its length.
pub fn write_frame(socket: &mut impl Write, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    let json = serde_json::to_vec(value)?;
    socket.write_all(&[&(json.len() as u32).to_be_bytes(), &json[..]].concat())
}

pub fn read_frame<T: DeserializeOwned>(socket: &mut impl Read, limit: usize) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut json = vec![0; length];
    socket.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
