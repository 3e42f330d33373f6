//! Resumes Jetstream, Bluesky's stream of events, from a cursor.
//!
//! The `cursor` parameter names the first event to send. It has two forms:
//!
//! ```text
//! version 1   cursor=1725911162329308   a time in microseconds; any server understands it roughly
//! version 2   cursor=48151623           a sequence number; it is valid only on the server that gave it
//! ```
//!
//! A server does not complain about another server's sequence number. But the right server starts with an event that
//! the job has already had, and is recognised by that. Such repeats are skipped. Messages that are not Jetstream's pass
//! through unchanged.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::connectors::remote::overlap::{Overlap, digest, remember};
use crate::connectors::remote::protocol::Session;

use crate::model::Content;
use crate::net::address::Address;

/// A cursor of at least this value is a time in microseconds. A smaller one is a sequence number.
const FIRST_TIME: u64 = 1_000_000_000_000_000;

/// The response header that tells apart the servers behind one address.
pub const BOOT_HEADER: &str = "jetstream-boot-id";

/// How far the events have been read.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub cursor: Option<String>,
    /// The origin and the boot id of the server that the cursor came from.
    server: Option<String>,
}

/// `address`, with this cursor in place of any that it has.
pub fn with_cursor(address: &Address, cursor: Option<&str>) -> Address {
    let pairs = address.url.query().unwrap_or_default().split('&');
    let own = cursor.map(|cursor| format!("cursor={cursor}"));
    let others = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("cursor="));
    let (query, mut address) =
        (Vec::from_iter(others.chain(own.as_deref())).join("&"), address.clone());
    address.url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    address
}

/// The text of a server's error or notice. `body` is JSON with a name and a message, or plain text.
pub fn reason(body: &[u8]) -> String {
    // A chunked body has the chunks' lengths around the JSON, so parse just the first object.
    let start = memchr::memchr(b'{', body).unwrap_or(0);
    let json = serde_json::Deserializer::from_slice(&body[start..]).into_iter::<Value>().next();
    let json = json.and_then(Result::ok).unwrap_or_default();
    let json = json.get("payload").unwrap_or(&json);
    let parts =
        Vec::from_iter(["error", "name", "message"].iter().filter_map(|name| json[name].as_str()));
    let text =
        if parts.is_empty() { String::from_utf8_lossy(body) } else { parts.join(": ").into() };
    text.trim().to_owned()
}

/// Follows the events of one connection.
pub struct Events {
    server: String,
    /// The cursor that was sent, and the events that may be repeated. Cleared at the first new event.
    start: Option<(u64, Overlap)>,
    /// Whether the cursor came from this server, as far as is known.
    is_same_server: bool,
    /// Whether the server has repeated an event, which proves that there is no gap between the old events and the new.
    has_overlapped: bool,
}

impl Events {
    pub fn new(server: String, session: &Session<Place>) -> Events {
        let from = session.own.cursor.as_ref().and_then(|cursor| cursor.parse().ok());
        Events {
            is_same_server: session.own.server.as_ref().is_none_or(|known| *known == server),
            has_overlapped: false,
            start: from.map(|from| (from, Overlap::of(&session.digests))),
            server,
        }
    }

    /// Classifies a message, and advances the cursor. Returns `Ok(None)` for a message to deliver, and `Ok(Some(_))`
    /// for a repeat or a notice to skip. `Err` says why the server cannot resume from the cursor.
    pub fn judge(
        &mut self,
        message: &[u8],
        session: &mut Session<Place>,
    ) -> Result<Option<Content>, String> {
        let Some(at) = cursor(message) else { return announcement(message, session) };
        let own = digest(&[], message);
        if let Some((from, overlap)) = &mut self.start {
            if overlap.holds(own) {
                (self.is_same_server, self.has_overlapped) = (true, true);
                return Ok(Some(Content::SentAgain));
            }
            let is_time = *from >= FIRST_TIME;
            let foreign = || {
                format!(
                    "it answers the cursor {from} with the event {at}, so the cursor is another server's"
                )
            };
            match (at.cmp(from), is_time, self.is_same_server) {
                _ if is_time != (at >= FIRST_TIME) => return Err(foreign()),
                (Ordering::Less, true, true) | (Ordering::Equal, false, true) => {
                    self.has_overlapped = true;
                    return Ok(Some(Content::SentAgain));
                }
                (Ordering::Less, ..) | (_, false, false) => return Err(foreign()),
                (_, true, false) => session.warnings.push(
                    "is another server than before, with times of its own, so a few events may be missing or counted twice".to_owned(),
                ),
                (Ordering::Greater, ..) if !self.has_overlapped => session.warnings.push(format!(
                    "goes on at the event {at}, and not at the cursor {from}, so events may be missing"
                )),
                _ => {}
            }
            self.start = None;
        }
        session.own.cursor = Some(at.to_string());
        if session.own.server.as_ref() != Some(&self.server) {
            session.own.server = Some(self.server.clone());
        }
        remember(&mut session.digests, own);
        Ok(None)
    }
}

/// Classifies a message that is not a Jetstream event, with the same results as `Events::judge`. It may be Jetstream's
/// error or notice, or a message of another service, which is delivered.
fn announcement(message: &[u8], session: &mut Session<Place>) -> Result<Option<Content>, String> {
    if memchr::memmem::find(message, b"\"$type\"").is_none() {
        return Ok(None);
    }
    let json: Value = serde_json::from_slice(message).unwrap_or_default();
    let kind = json["payload"]["$type"].as_str().unwrap_or_default();
    let warning = if json["$type"] == "error"
        && let Some(name) = json["error"].as_str()
    {
        if name.contains("Cursor") && session.own.cursor.is_some() {
            return Err(reason(message));
        }
        format!("reports an error: {}", reason(message))
    } else if kind.starts_with("network.bsky.jetstream.") && kind.ends_with("#info") {
        format!("announces a gap, so events may be missing: {}", reason(message))
    } else {
        return Ok(None);
    };
    session.warnings.push(warning);
    Ok(Some(Content::Notice))
}

/// The cursor of a Jetstream event: its `time_us` or its `seq`. `None` for any other message.
fn cursor(message: &[u8]) -> Option<u64> {
    fn find(json: &mut jiter::Jiter, is_payload: bool) -> Result<Option<u64>, jiter::JiterError> {
        let (mut has_did, mut number, mut member) = (false, None, json.next_object()?);
        while let Some(name) = member {
            match (name, is_payload) {
                ("payload", false) => return find(json, true),
                ("time_us", false) | ("seq", true) => {
                    let text = str::from_utf8(json.next_number_bytes()?);
                    number = text.ok().and_then(|text| text.parse().ok());
                }
                ("did", _) => has_did = json.next_bytes()?.starts_with(b"did:"),
                _ => json.next_skip()?,
            }
            if has_did && number.is_some() {
                return Ok(number);
            }
            member = json.next_key()?;
        }
        Ok(None)
    }
    find(&mut jiter::Jiter::new(message), false).ok()?
}
