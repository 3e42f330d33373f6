//! A recording of server-sent events, turned into JSON Lines.

use crate::source::cutting::events::{Line, Parser, is_keep_alive};
use crate::source::cutting::text::{LineFilter, SAMPLE_BYTES};

/// The usual fields of an event.
const FIELDS: [&[u8]; 4] = [b"data:", b"event:", b"id:", b"retry:"];

/// What some servers end with.
const DONE: &[u8] = b"[DONE]";

fn is_json(data: &[u8]) -> bool {
    data.starts_with(b"{") || data.starts_with(b"[{")
}

/// Whether the input that begins with `start` is events of JSON, or `None` if it is too early.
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
    /// The lines that have ended since it began.
    lines: usize,
    /// The brackets that it has left open.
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
        // No later line can close a string.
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
            // As a comment, a keep-alive is counted.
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
        // Whole JSON does not wait for the empty line, which people also strip.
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
