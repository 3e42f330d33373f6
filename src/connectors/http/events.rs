//! Reads server-sent events, and resumes after the last event's id on reconnecting.
//!
//! A server may resend events, or ignore `Last-Event-ID` and start again. Repeats are recognised by their digests and
//! skipped, but only among the last `REMEMBERED` events. If the server restarts from an event older than those, the job
//! fails instead of counting rows twice. A stream without ids cannot be resumed.

use std::io::{ErrorKind, Write};

use bytes::{Buf, Bytes, BytesMut};
use flate2::write::MultiGzDecoder;
use http::header::CONTENT_ENCODING;
use serde::{Deserialize, Serialize};

use super::client::Answer;
use crate::connectors::remote::overlap::{Overlap, REMEMBERED, digest, remember};
use crate::connectors::remote::protocol::{Connection, Fault, Received, Session};
use crate::model::Content;
use crate::model::{counted, quoted};
use crate::source::cutting::events::{Line, Parser, is_keep_alive};
use crate::source::files::input::Stream;
use crate::source::settings::InputSettings;

/// How far a stream has been read.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// The last event's id.
    pub cursor: Option<String>,
    pub retry_milliseconds: Option<u64>,
    is_events: bool,
    /// The digest of the first event that had an id. Seeing it again shows that the server has started over.
    first: Option<u64>,
}

impl Place {
    /// Whether the address has ever answered with an event stream.
    pub fn has_events(&self) -> bool {
        self.is_events || self.cursor.is_some()
    }
}

pub struct EventStream {
    stream: Stream,
    room: Vec<u8>,
    /// The decoder is the kind that is written to. The reading kind would hold decoded text back while it waits for
    /// more bytes.
    gzip: Option<MultiGzDecoder<Vec<u8>>>,
    /// The bytes that are read but not parsed yet. The first `searched` of them are known to hold no line end.
    unread: BytesMut,
    searched: usize,
    follows_return: bool,
    parser: Parser,
    /// The events that the server may send again on this connection. Dropped at the first new event that has an id.
    overlap: Option<Overlap>,
    max_record: usize,
    is_json: bool,
}

impl EventStream {
    pub fn new(
        answer: Answer,
        settings: &InputSettings,
        session: &mut Session<Place>,
    ) -> Result<EventStream, Fault> {
        let gzip = match &*answer.header(CONTENT_ENCODING).collect::<String>().to_lowercase() {
            "" | "identity" => None,
            "gzip" | "x-gzip" => Some(MultiGzDecoder::new(Vec::new())),
            other => {
                return Err(Fault::refused(format!(
                    "the events are compressed as {}; pass --header 'Accept-Encoding: gzip'",
                    quoted(other)
                )));
            }
        };
        answer.pulse.poll();
        session.own.is_events = true;
        let Place { cursor, retry_milliseconds, .. } = session.own.clone();
        Ok(EventStream {
            stream: answer.body,
            room: vec![0; 64 << 10],
            gzip,
            unread: BytesMut::new(),
            searched: 0,
            follows_return: false,
            overlap: cursor.is_some().then(|| Overlap::of(&session.digests)),
            parser: Parser { id: cursor, retry_milliseconds, ..Parser::default() },
            max_record: settings.max_record,
            is_json: settings.columns.is_none(),
        })
    }

    /// The next complete line, or `None` if no more bytes are available for now.
    fn line(&mut self) -> Result<Option<BytesMut>, Fault> {
        loop {
            if !self.unread.is_empty()
                && std::mem::take(&mut self.follows_return)
                && self.unread[0] == b'\n'
            {
                self.unread.advance(1);
            }
            if let Some(end) = memchr::memchr2(b'\n', b'\r', &self.unread[self.searched..]) {
                let line = self.unread.split_to(std::mem::take(&mut self.searched) + end);
                self.follows_return = self.unread.get_u8() == b'\r';
                return Ok(Some(line));
            }
            self.searched = self.unread.len();
            if self.searched + self.parser.data.len() > self.max_record + 1024 {
                return Err(Fault::too_long(self.max_record));
            }
            match (self.stream.read(&mut self.room), &mut self.gzip) {
                (Ok(0), _) => return Err(Fault::lost("the stream has ended")),
                (Ok(length), None) => self.unread.extend_from_slice(&self.room[..length]),
                (Ok(length), Some(gzip)) => {
                    gzip.write_all(&self.room[..length]).and_then(|()| gzip.flush()).map_err(|error| {
                        Fault::refused(format!("the events are not the gzip that they are said to be: {error}; pass --header 'Accept-Encoding: identity'"))
                    })?;
                    self.unread.extend_from_slice(&std::mem::take(gzip.get_mut()));
                }
                (Err(error), _) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                (Err(error), _) => return Err(Fault::lost(error)),
            }
        }
    }

    /// Classifies the event that has just ended as a message, a keep-alive or a repeat, and advances the cursor.
    fn dispatch(&mut self, session: &mut Session<Place>) -> Result<Option<Received>, Fault> {
        let data = std::mem::take(&mut self.parser.data);
        let has_own_id = std::mem::take(&mut self.parser.has_own_id);
        if data.trim_ascii().is_empty() || self.is_json && is_keep_alive(&data) {
            // If this keep-alive comes among repeats, its id moves the cursor back. That is harmless, since repeats are
            // skipped.
            session.own.cursor.clone_from(&self.parser.id);
            return Ok((!data.is_empty()).then_some(Received::PassedOver(Content::Notice)));
        }
        let own = digest(self.parser.id.as_deref().unwrap_or_default().as_bytes(), &data);
        if self.overlap.as_mut().is_some_and(|overlap| overlap.holds(own)) {
            return Ok(Some(Received::PassedOver(Content::SentAgain)));
        }
        let has_forgotten = session.digests.len() == REMEMBERED;
        // An event without an id, such as a greeting, may come before the repeats.
        if has_own_id
            && self.overlap.take().is_some()
            && has_forgotten
            && session.own.first == Some(own)
        {
            return Err(Fault::refused(format!(
                "the server ignores Last-Event-ID and starts again, and only the last {} are known again; ask it for recent events alone",
                counted(REMEMBERED as u64, "event")
            )));
        }
        session.own.cursor.clone_from(&self.parser.id);
        session.own.first = session.own.first.or(has_own_id.then_some(own));
        remember(&mut session.digests, own);
        let value = Bytes::copy_from_slice(&data[..data.len() - 1]);
        Ok(Some(Received::Message { topic: String::new(), value }))
    }
}

impl Connection for EventStream {
    type State = Place;

    fn next(&mut self, session: &mut Session<Place>) -> Result<Option<Received>, Fault> {
        while let Some(line) = self.line()? {
            let is_end = matches!(self.parser.line(&line), Line::Blank);
            session.own.retry_milliseconds = self.parser.retry_milliseconds;
            if self.parser.data.len() > self.max_record + 1 {
                return Err(Fault::too_long(self.max_record));
            } else if is_end && let Some(received) = self.dispatch(session)? {
                return Ok(Some(received));
            }
        }
        Ok(None)
    }
}
