//! Server-sent events from a server, with their ids, as the HTML standard defines them.

use std::io::ErrorKind;

use bytes::{Buf, Bytes, BytesMut};

use super::protocol::{Connection, Fault, Overlap, digest, remember};
use crate::source::input::{Stream, unmarked};
use crate::source::json::events::is_keep_alive;
use crate::source::position::Session;
use crate::source::settings::InputSettings;

pub struct EventStream {
    stream: Stream,
    room: Vec<u8>,
    /// What has been read, and how much of it is known to hold no line end.
    unread: BytesMut,
    searched: usize,
    follows_return: bool,
    /// The event so far. An id holds until another is given.
    data: Vec<u8>,
    id: Option<String>,
    overlap: Overlap,
    goes_on: bool,
    max_record: usize,
    is_json: bool,
}

impl EventStream {
    pub fn new(stream: Stream, settings: &InputSettings, session: &Session) -> EventStream {
        EventStream {
            stream,
            room: vec![0; 64 << 10],
            unread: BytesMut::new(),
            searched: 0,
            follows_return: false,
            data: Vec::new(),
            id: session.cursor.clone(),
            overlap: Overlap::of(session),
            goes_on: session.cursor.is_some(),
            max_record: settings.max_record,
            is_json: settings.columns.is_none(),
        }
    }

    /// The next line, unless it has yet to end.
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
            if self.searched + self.data.len() > self.max_record + 1024 {
                return Err(Fault::too_long(self.max_record));
            }
            match self.stream.read(&mut self.room) {
                Ok(0) => return Err(Fault::lost("the stream has ended")),
                Ok(length) => self.unread.extend_from_slice(&self.room[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(Fault::lost(error)),
            }
        }
    }
}

impl Connection for EventStream {
    fn goes_on(&self) -> bool {
        self.goes_on
    }

    fn next(&mut self, session: &mut Session) -> Result<Option<(String, Bytes)>, Fault> {
        while let Some(line) = self.line()? {
            let line = unmarked(&line);
            let (name, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
            let value = value.strip_prefix(b": ").or(value.strip_prefix(b":")).unwrap_or_default();
            match name {
                b"data" if self.data.len() + value.len() > self.max_record => {
                    return Err(Fault::too_long(self.max_record));
                }
                b"data" => self.data.extend([value, b"\n"].concat()),
                b"id" if !value.contains(&0) => {
                    self.id = Some(String::from_utf8_lossy(value).into_owned())
                        .filter(|id| !id.is_empty())
                }
                b"retry" => {
                    session.retry_milliseconds =
                        String::from_utf8_lossy(value).parse().ok().or(session.retry_milliseconds)
                }
                _ => {}
            }
            if !line.is_empty() {
                continue;
            }
            let data = std::mem::take(&mut self.data);
            let is_record = !(data.trim_ascii().is_empty() || self.is_json && is_keep_alive(&data));
            let own = digest(self.id.as_deref().unwrap_or_default().as_bytes(), &data);
            if is_record && self.overlap.holds(own) {
                continue;
            }
            session.cursor.clone_from(&self.id);
            if is_record {
                remember(session, own);
                return Ok(Some((String::new(), data.into())));
            }
        }
        Ok(None)
    }
}
