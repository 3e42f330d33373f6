//! Opens a WebSocket.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::rc::Rc;

use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use tungstenite::client::{IntoClientRequest, client_with_config};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, WebSocket};

use crate::connectors::remote::protocol::Fault;
use crate::connectors::remote::request::follow;
use crate::connectors::remote::server::Server;
use crate::model::Error;
use crate::net::address::Address;
use crate::net::socket::Socket;

/// The most bytes that are read from the body of a refusal.
const REASON_BYTES: usize = 4096;

pub enum Outcome {
    Open(Box<WebSocket<Shared>>, HeaderMap),
    /// The server answered 400 or 410. This holds the body, or the status if the body was empty.
    BadRequest(Vec<u8>),
}

/// Connects to `address` and follows redirects. Returns `None` for a 204.
pub fn open(
    server: &Server,
    address: Address,
    max_record: usize,
) -> Result<Option<Outcome>, Fault> {
    follow(server, address, |address, headers| {
        let request = address.url.as_str().into_client_request();
        let mut request =
            request.map_err(|_| Fault::Refused(Error::usage("this is no valid URL")))?;
        request.headers_mut().extend(headers);
        let config = WebSocketConfig::default()
            .max_message_size(Some(max_record))
            .max_frame_size(Some(max_record.max(125)));
        let socket = Shared(Rc::new(server.connect(address)?.into()));
        let (head, body) = match client_with_config(request, socket.clone(), Some(config)) {
            Ok((socket, answer)) => {
                return Ok(Ok(Outcome::Open(socket.into(), answer.into_parts().0.headers)));
            }
            Err(HandshakeError::Failure(tungstenite::Error::Http(answer))) => answer.into_parts(),
            Err(error) => return Err(Fault::lost(error)),
        };
        if ![400, 410].contains(&head.status.as_u16()) {
            return Ok(Err((head.status, head.headers)));
        }
        // The library returns only the part of the body that arrived with the headers, so read the rest from the
        // socket.
        let length = head.headers.get(CONTENT_LENGTH);
        let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
        let mut body = body.unwrap_or_default();
        let left = length.unwrap_or(0).min(REASON_BYTES).saturating_sub(body.len());
        let _ = socket.take(left as u64).read_to_end(&mut body);
        let reason = if body.is_empty() { head.status.to_string().into() } else { body };
        Ok(Ok(Outcome::BadRequest(reason)))
    })
}

/// A shared handle on the socket, so that the socket can still be read after a failed handshake.
#[derive(Clone)]
pub struct Shared(pub Rc<RefCell<Socket>>);

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.borrow_mut().flush()
    }
}
