//! HTTP: server-sent events, or any other body as the file that it is.

use std::io::{Read, Write};
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use http::HeaderValue;
use http::header::ACCEPT;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

use super::events::EventStream;
use super::protocol::{Fault, Opened, Server};
use super::request::follow;
use crate::model::Error;
use crate::net::socket::Socket;
use crate::source::body::Body;
use crate::source::delivery::Reading;
use crate::source::position::Session;

pub fn connect(server: &Server, reading: &Reading, session: &mut Session) -> Result<Opened, Fault> {
    let (response, is_polled) = follow(server, server.address.clone(), |address, mut headers| {
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("text/event-stream, */*;q=0.9"));
        if let Some(id) =
            session.cursor.as_ref().and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok())
        {
            headers.insert("last-event-id", id);
        }
        let mut request = http::Request::get(address.url())
            .body(())
            .map_err(|_| Fault::Refused(Error::usage("this is no valid URL")))?;
        *request.headers_mut() = headers;
        let socket = Socket::connect(address, server.patience).map_err(Fault::lost)?;
        let is_polled = socket.is_polled.clone();
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .build();
        let line = Line {
            socket,
            is_tls: address.is_secure(),
            buffers: LazyBuffers::new(256 << 10, 64 << 10),
        };
        let agent = ureq::Agent::with_parts(
            config,
            Given(Mutex::new(Some(line))),
            DefaultResolver::default(),
        );
        let response = agent.run(request).map_err(|error| Fault::lost(error.into_io()))?;
        Ok(match response.status().as_u16() {
            200 | 203 => Ok((response, is_polled)),
            _ => Err((response.status(), response.headers().clone())),
        })
    })?;
    let body = response.into_body();
    let (is_events, length) = (
        body.mime_type().is_some_and(|kind| kind.trim().eq_ignore_ascii_case("text/event-stream")),
        body.content_length(),
    );
    let stream = Box::new(body.into_reader());
    if is_events {
        is_polled.store(true, Ordering::Relaxed);
        return Ok(Opened::Messages(Box::new(EventStream::new(
            stream,
            &reading.settings,
            session,
        ))));
    }
    let name = server.address.to_string();
    // One whose end is known is fetched first, so that it can be read twice, or from its end.
    let body = if length.is_some() && !server.follows {
        Body::fetched(name, stream).map_err(Fault::lost)?
    } else {
        Body::streamed(name, stream)
    };
    Ok(Opened::Body(body))
}

/// Our own socket, since the library's limits the time for a whole body, and not that for a silence.
#[derive(Debug)]
struct Line {
    socket: Socket,
    is_tls: bool,
    buffers: LazyBuffers,
}

#[derive(Debug)]
struct Given(Mutex<Option<Line>>);

impl Connector for Given {
    type Out = Line;

    fn connect(&self, _: &ConnectionDetails, _: Option<()>) -> Result<Option<Line>, ureq::Error> {
        Ok(self.0.lock().ok().and_then(|mut line| line.take()))
    }
}

impl Transport for Line {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        Ok(self
            .socket
            .write_all(&self.buffers.output()[..amount])
            .and_then(|()| self.socket.flush())?)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        let length = self.socket.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(length);
        Ok(length > 0)
    }

    fn is_open(&mut self) -> bool {
        false
    }

    fn is_tls(&self) -> bool {
        self.is_tls
    }
}
