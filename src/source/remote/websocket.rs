//! WebSocket: a record for each message. Jetstream is asked for what followed the last event.

use std::io::ErrorKind;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use tungstenite::client::{IntoClientRequest, client_with_config};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::protocol::{Connection, Fault, Opened, Overlap, Server, digest, remember};
use super::request::follow;
use crate::model::Error;
use crate::net::socket::Socket;
use crate::source::delivery::Reading;
use crate::source::json::bluesky::cursor;
use crate::source::position::Session;

struct Messages {
    socket: WebSocket<Socket>,
    /// The cursor that it was opened with.
    from: Option<u64>,
    overlap: Overlap,
    max_record: usize,
}

pub fn connect(server: &Server, reading: &Reading, session: &mut Session) -> Result<Opened, Fault> {
    let (mut address, max_record) = (server.address.clone(), reading.settings.max_record);
    if let Some(cursor) = &session.cursor {
        let query = address.rest.split_once('?').unwrap_or_default().1.split('&');
        let others: String = query
            .filter(|pair| !pair.is_empty() && !pair.starts_with("cursor="))
            .flat_map(|pair| [pair, "&"])
            .collect();
        address.rest = format!("{}?{others}cursor={cursor}", address.path());
    }
    let socket = follow(server, address, |address, headers| {
        let mut request = address
            .url()
            .into_client_request()
            .map_err(|_| Fault::Refused(Error::usage("this is no valid URL")))?;
        request.headers_mut().extend(headers);
        let config = WebSocketConfig::default()
            .max_message_size(Some(max_record))
            .max_frame_size(Some(max_record.max(125)));
        let socket = Socket::connect(address, server.patience).map_err(Fault::lost)?;
        match client_with_config(request, socket, Some(config)) {
            Ok((socket, _)) => Ok(Ok(socket)),
            Err(HandshakeError::Failure(tungstenite::Error::Http(answer))) => {
                Ok(Err((answer.status(), answer.headers().clone())))
            }
            Err(error) => Err(Fault::lost(error)),
        }
    })?;
    socket.get_ref().is_polled.store(true, Ordering::Relaxed);
    let from = session.cursor.as_ref().and_then(|cursor| cursor.parse().ok());
    Ok(Opened::Messages(Box::new(Messages {
        socket,
        from,
        overlap: Overlap::of(session),
        max_record,
    })))
}

impl Connection for Messages {
    fn goes_on(&self) -> bool {
        self.from.is_some()
    }

    fn next(&mut self, session: &mut Session) -> Result<Option<(String, Bytes)>, Fault> {
        loop {
            let value = match self.socket.read() {
                Ok(message @ (Message::Text(_) | Message::Binary(_))) => message.into_data(),
                Ok(Message::Close(_)) => {
                    let _ = self.socket.flush();
                    return Err(Fault::lost("the server has closed the connection"));
                }
                Ok(_) => continue,
                Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => {
                    return Ok(None);
                }
                Err(tungstenite::Error::Capacity(_)) => {
                    return Err(Fault::too_long(self.max_record));
                }
                Err(error) => return Err(Fault::lost(error)),
            };
            if let Some(at) = cursor(&value) {
                // A cursor names the first event to send, and several may share it.
                let own = digest(&[], &value);
                if self.overlap.lasts() && (Some(at) < self.from || self.overlap.holds(own)) {
                    continue;
                }
                session.cursor = Some(at.to_string());
                remember(session, own);
            }
            return Ok(Some((String::new(), value)));
        }
    }
}
