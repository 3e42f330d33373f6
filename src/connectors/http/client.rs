//! One request over HTTP, and its answer.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, LINK};
use http::{HeaderMap, HeaderName, HeaderValue};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

use crate::connectors::remote::protocol::Fault;
use crate::connectors::remote::request::follow;
use crate::connectors::remote::server::Server;
use crate::model::Error;
use crate::net::address::Address;
use crate::net::socket::{Pulse, Socket};
use crate::source::files::input::Stream;

pub struct Answer {
    /// The final address, after any redirects.
    pub address: Address,
    headers: HeaderMap,
    pub has_length: bool,
    pub body: Stream,
    pub pulse: Arc<Pulse>,
}

/// Sends a GET request for `address`, with `last_id` as `Last-Event-ID`, and follows redirects. Returns `None` for a
/// 204.
pub fn get(
    server: &Server,
    address: &Address,
    last_id: Option<&str>,
) -> Result<Option<Answer>, Fault> {
    follow(server, address.clone(), |address, mut headers| {
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("text/event-stream, */*;q=0.9"));
        if let Some(id) = last_id.and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok()) {
            headers.insert("last-event-id", id);
        }
        let mut request = http::Request::get(address.url.as_str())
            .body(())
            .map_err(|_| Fault::Refused(Error::usage("this is no valid URL")))?;
        *request.headers_mut() = headers;
        let socket = server.connect(address)?;
        let pulse = socket.pulse.clone();
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .build();
        let buffers = LazyBuffers::new(256 << 10, 64 << 10);
        let line = Given(Mutex::new(Some(Line { socket, is_tls: address.is_secure(), buffers })));
        let agent = ureq::Agent::with_parts(config, line, DefaultResolver::default());
        let answer = agent.run(request).map_err(|error| Fault::lost(error.into_io()))?;
        let (head, body) = answer.into_parts();
        Ok(match head.status.as_u16() {
            200 | 203 => Ok(Answer {
                address: address.clone(),
                headers: head.headers,
                has_length: body.content_length().is_some(),
                body: Box::new(body.into_reader()),
                pulse,
            }),
            _ => Err((head.status, head.headers)),
        })
    })
}

impl Answer {
    /// The values of all headers with this name.
    pub fn header(&self, name: HeaderName) -> impl Iterator<Item = &str> {
        let values = self.headers.get_all(name).into_iter();
        values.filter_map(|value| str::from_utf8(value.as_bytes()).ok())
    }

    pub fn is_events(&self) -> bool {
        let mut kinds = self.header(CONTENT_TYPE).filter_map(|value| value.split(';').next());
        kinds.any(|kind| kind.trim().eq_ignore_ascii_case("text/event-stream"))
    }

    pub fn max_age(&self) -> Option<Duration> {
        let directives = self.header(CACHE_CONTROL).flat_map(|value| value.split(','));
        let seconds = parameter(directives, "max-age")?.trim_matches([' ', '"']);
        seconds.parse().ok().map(Duration::from_secs)
    }

    /// The target of its `Link: <…>; rel="next"`.
    pub fn next_link(&self) -> Option<&str> {
        let links = self.header(LINK).flat_map(|value| value.split('<'));
        links.filter_map(|link| link.split_once('>')).find_map(|(target, parameters)| {
            let mut relations = parameter(parameters.split(';'), "rel")?.split([' ', '"', ',']);
            relations.any(|relation| relation.eq_ignore_ascii_case("next")).then_some(target)
        })
    }
}

/// The value of the first `name=value` among `pairs`, ignoring the name's case.
fn parameter<'a>(pairs: impl Iterator<Item = &'a str>, name: &str) -> Option<&'a str> {
    let mut pairs = pairs.filter_map(|pair| pair.split_once('='));
    pairs.find(|(own, _)| own.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// A transport for `ureq` over our own socket. The library can only limit the time for a whole body, but an endless
/// stream needs a limit on silence.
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
        self.socket.write_all(&self.buffers.output()[..amount])?;
        Ok(self.socket.flush()?)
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
