//! A recording of server-sent events, turned into JSON Lines.

use crate::source::cutting::events::{Line, Parser, is_keep_alive};
use crate::source::cutting::text::{LineFilter, SAMPLE_BYTES};

/// The usual fields of an event.
const FIELDS: [&[u8]; 4] = [b"data:", b"event:", b"id:", b"retry:"];

/// The data with which some servers end a stream.
const DONE: &[u8] = b"[DONE]";

fn is_json(data: &[u8]) -> bool {
    data.starts_with(b"{") || data.starts_with(b"[{")
}

/// Whether the input that begins with `start` is a stream of events with JSON data. `None` if more text is needed.
pub fn is_event_stream(start: &[u8]) -> Option<bool> {
    let may_be_field = |line: &[u8]| FIELDS.iter().any(|field| field.starts_with(line));
    for line in start[..start.len().min(SAMPLE_BYTES)].split(|&byte| byte == b'\n') {
        match Parser::default().line(line.trim_ascii_end()) {
            Line::Data(data) if is_json(data.trim_ascii()) || data.trim_ascii() == DONE => {
                return Some(true);
            }
            Line::Data(_) => {}
            Line::Other if line.contains(&b':') => {}
            _ if may_be_field(line.trim_ascii()) => {}
            _ => return Some(false),
        }
    }
    (start.len() >= SAMPLE_BYTES).then_some(false)
}

/// Writes the data of each event on the line where it begins.
#[derive(Default)]
pub struct Events {
    parser: Parser,
    /// The number of line breaks since the current event began.
    lines: usize,
    /// The number of brackets still open in the current event's data.
    depth: usize,
}

impl Events {
    fn follow_brackets(&mut self, part: &[u8]) {
        let (mut in_string, mut escaped) = (false, false);
        for byte in part {
            match byte {
                _ if std::mem::take(&mut escaped) => {}
                b'\\' => escaped = true,
                b'"' => in_string = !in_string,
                b'{' | b'[' if !in_string => self.depth += 1,
                b'}' | b']' if !in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        // A JSON string cannot span lines. If one is still open, the event is broken, so end it here.
        self.depth *= usize::from(!in_string);
    }
}

impl LineFilter for Events {
    fn line(&mut self, line: &[u8], out: &mut Vec<u8>) {
        let held = self.parser.data.len();
        match self.parser.line(line.trim_ascii_end()) {
            Line::Data(part) if part.trim_ascii() == DONE => {
                self.parser.data.truncate(held);
                self.flush(out);
            }
            Line::Data(part) if self.depth > 0 || is_json(part.trim_ascii()) => {
                self.follow_brackets(part)
            }
            // Turn a keep-alive into a comment, so that it is counted as one.
            Line::Data(part) if !part.is_empty() && is_keep_alive(part) => {
                self.parser.data = b"#".to_vec()
            }
            Line::Data(_) | Line::Other => {}
            Line::Blank => self.flush(out),
            Line::Stray => {
                self.flush(out);
                out.extend_from_slice(line.trim_ascii());
            }
        }
        self.lines += usize::from(line.ends_with(b"\n"));
        // Write complete JSON at once. The blank line that should end the event may have been stripped.
        if self.depth == 0 {
            self.flush(out);
        }
    }

    fn held(&self) -> usize {
        self.parser.data.len()
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        let data = std::mem::take(&mut self.parser.data);
        out.extend(data.trim_ascii().iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
        out.resize(out.len() + std::mem::take(&mut self.lines), b'\n');
        self.depth = 0;
    }
}
