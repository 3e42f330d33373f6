//! WebSocket as a source: sends the messages of `--send`, and then reads each message that arrives. Only Jetstream can
//! resume after a lost connection; with any other server, what was sent in the gap is missing.

mod handshake;
mod jetstream;

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tungstenite::protocol::CloseFrame;
use tungstenite::{Message, WebSocket};

use self::handshake::{Outcome, Shared};
use self::jetstream::{BOOT_HEADER, Events, Place, reason, with_cursor};
use super::connector::Connector;
use super::remote::protocol::{Connection, Fault, Received, Session};
use super::remote::run::Run;
use super::remote::server::Server;
use super::remote::source::{Protocol, source};

use crate::net::address::Address;

pub const CONNECTOR: Connector = Connector {
    schemes: &["ws", "wss"],
    flags: &["--header", "--cert", "--send", "--start", "--records"],
    source: Some(|address, options| {
        let client =
            Client { send: options.send.clone(), starts_at_newest: options.starts_at_newest };
        Ok(source(Server::new(address, options)?, client))
    }),
    ..Connector::NONE
};

/// The longest silence before the server is pinged.
const QUIET: Duration = Duration::from_secs(20);

struct Client {
    send: Vec<String>,
    /// `--start newest`: if the server refuses the cursor, go on with the newest events instead of failing.
    starts_at_newest: bool,
}

impl Protocol for Client {
    type State = Place;

    fn visit(&self, run: &mut Run<Place>) -> Result<(), Fault> {
        let own = &run.server.address;
        let cursor = run.session.own.cursor.as_deref();
        let address = cursor.map_or(own.clone(), |cursor| with_cursor(own, Some(cursor)));
        let has_cursor = address.url.query_pairs().any(|(name, _)| name == "cursor");
        let Some(mut cause) = self.read(run, address)? else { return Ok(()) };
        if has_cursor && !self.starts_at_newest {
            return Err(Fault::refused(format!(
                "the server cannot go on from the cursor: {cause}; to keep the job's state and go on with the newest events, pass --start newest"
            )));
        } else if has_cursor {
            run.warn(format!(
                "cannot go on from the cursor: {cause}; going on with the newest events"
            ))?;
            run.disconnected();
            run.session.own = Place::default();
            let Some(again) = self.read(run, with_cursor(own, None))? else { return Ok(()) };
            cause = again;
        }
        Err(Fault::refused(format!("the server refuses the request: {cause}; check the address")))
    }
}

impl Client {
    /// Reads one connection until it ends. Returns the server's reason if it refuses the request or the cursor, and
    /// `None` if it answers 204. A lost connection is an `Err`.
    fn read(&self, run: &mut Run<Place>, address: Address) -> Result<Option<String>, Fault> {
        let max_record = run.reading.settings.max_record;
        let (mut socket, headers) = match handshake::open(run.server, address.clone(), max_record)?
        {
            Some(Outcome::Open(socket, headers)) => (*socket, headers),
            Some(Outcome::BadRequest(body)) => return Ok(Some(run.server.quote(&reason(&body)))),
            None => return Ok(None),
        };
        let pulse = socket.get_ref().0.borrow().pulse.clone();
        let gap = run.connected(&pulse);
        run.warn_of_gap(gap.filter(|_| run.session.own.cursor.is_none()))?;
        for text in &self.send {
            socket.send(text.as_str().into()).map_err(Fault::lost)?;
        }
        pulse.poll();
        let boot = headers.get(BOOT_HEADER).and_then(|id| id.to_str().ok()).unwrap_or_default();
        let mut messages = Messages {
            socket,
            events: Events::new(format!("{} {boot}", address.origin()), &run.session),
            refusal: None,
            quiet: (Instant::now(), QUIET.min(run.server.patience / 3)),
            max_record,
        };
        let fault = run.take_messages(&mut messages);
        if matches!(fault, Fault::Stopped(_)) {
            let _ = messages.socket.close(None);
            return Err(fault);
        }
        messages.refusal.map(|cause| Some(run.server.quote(&cause))).ok_or(fault)
    }
}

struct Messages {
    socket: WebSocket<Shared>,
    events: Events,
    /// Why the server cannot go on from the cursor, once that is known.
    refusal: Option<String>,
    /// The time of the last message or ping, and the silence after which the next ping is sent.
    quiet: (Instant, Duration),
    max_record: usize,
}

impl Connection for Messages {
    type State = Place;

    fn next(&mut self, session: &mut Session<Place>) -> Result<Option<Received>, Fault> {
        let value = loop {
            match self.socket.read() {
                Ok(message @ (Message::Text(_) | Message::Binary(_))) => break message.into_data(),
                Ok(Message::Close(frame)) => {
                    let _ = self.socket.flush();
                    session.warnings.extend(frame.map(|CloseFrame { code, reason }| {
                        let colon = if reason.is_empty() { "" } else { ": " };
                        format!("has closed the connection with the code {code}{colon}{reason}")
                    }));
                    return Err(Fault::lost("the server has closed the connection"));
                }
                Ok(_) => {}
                Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => {
                    return Ok(None);
                }
                Err(tungstenite::Error::Capacity(_)) => {
                    return Err(Fault::too_long(self.max_record));
                }
                Err(error) => return Err(Fault::lost(error)),
            }
        };
        self.quiet.0 = Instant::now();
        match self.events.judge(&value, session) {
            Ok(None) => Ok(Some(Received::Message { topic: String::new(), value })),
            Ok(Some(content)) => Ok(Some(Received::PassedOver(content))),
            Err(cause) => Err(Fault::lost(self.refusal.insert(cause))),
        }
    }

    fn acknowledge(&mut self) -> Result<(), Fault> {
        if self.quiet.0.elapsed() >= self.quiet.1 {
            self.quiet.0 = Instant::now();
            self.socket.send(Message::Ping(Bytes::new())).map_err(Fault::lost)?;
        }
        Ok(())
    }
}
