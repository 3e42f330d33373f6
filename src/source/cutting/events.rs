//! The parser of server-sent events, for a server's stream and for a recording of one.

use crate::source::files::input::unmarked;

/// The kinds of line in a stream of events.
pub enum Line<'a> {
    /// A `data` field, whose value has been added to the event.
    Data(&'a [u8]),
    /// Another field, or a comment.
    Other,
    /// An empty line, which ends the event.
    Blank,
    /// A line that is not a field. The standard skips it, but in a recording it may be a broken record.
    Stray,
}

/// Parses server-sent events a line at a time, as the HTML standard describes.
#[derive(Default)]
pub struct Parser {
    /// The data of the current event. The caller takes it when the event has ended.
    pub data: Vec<u8>,
    /// The last event id. It stays in force until the server sends another.
    pub id: Option<String>,
    /// Whether an `id` field has come since the caller last reset this.
    pub has_own_id: bool,
    /// The pause that the server asks for between connections.
    pub retry_milliseconds: Option<u64>,
}

impl Parser {
    /// Takes a line without its break.
    pub fn line<'a>(&mut self, line: &'a [u8]) -> Line<'a> {
        let line = unmarked(line);
        let (name, rest) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        let value = rest.strip_prefix(b": ").or(rest.strip_prefix(b":")).unwrap_or_default();
        let text = || String::from_utf8_lossy(value).into_owned();
        // The standard allows a field without a colon. Accept only letters then, or any text would be a field.
        let is_in_name = |byte: &u8| {
            byte.is_ascii_alphabetic()
                || !rest.is_empty() && (byte.is_ascii_digit() || b"-_".contains(byte))
        };
        match name {
            _ if line.is_empty() => return Line::Blank,
            b"data" => {
                self.data.extend([value, b"\n"].concat());
                return Line::Data(value);
            }
            b"id" if !value.contains(&0) => {
                (self.id, self.has_own_id) = (Some(text()).filter(|id| !id.is_empty()), true)
            }
            b"retry" => self.retry_milliseconds = text().parse().ok().or(self.retry_milliseconds),
            _ if name.iter().all(is_in_name) && !name.first().is_some_and(u8::is_ascii_digit) => {}
            _ => return Line::Stray,
        }
        Line::Other
    }
}

/// Whether an event's data is a word such as `ping`, and no part of JSON.
pub fn is_keep_alive(data: &[u8]) -> bool {
    !data.iter().any(|byte| b"\"{}".contains(byte))
}
