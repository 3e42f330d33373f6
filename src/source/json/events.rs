//! Server-sent events, turned into JSON Lines.

use crate::source::text::{LineFilter, SAMPLE_BYTES};

const DATA: &[u8] = b"data:";

/// The usual lines of an event that hold no data.
const OTHER_FIELDS: [&[u8]; 3] = [b"event:", b"id:", b"retry:"];

/// What some servers end with.
const DONE: &[u8] = b"[DONE]";

fn data(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(DATA).map(<[u8]>::trim_ascii)
}

/// Whether the line is a field without data, of any name, or a comment.
fn is_other_field(line: &[u8]) -> bool {
    let name =
        line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
    line.get(name) == Some(&b':')
        && !line.first().is_some_and(u8::is_ascii_digit)
        && data(line).is_none()
}

/// Whether an event's data is a word such as `ping`, and no part of JSON.
pub fn is_keep_alive(data: &[u8]) -> bool {
    !data.iter().any(|byte| b"\"{}".contains(byte))
}

fn is_json(data: &[u8]) -> bool {
    data.starts_with(b"{") || data.starts_with(b"[{")
}

/// Whether the input that begins with `start` is events of JSON, or `None` if it is too early.
pub fn is_event_stream(start: &[u8]) -> Option<bool> {
    let may_be_field =
        |line: &[u8]| OTHER_FIELDS.iter().chain([&DATA]).any(|field| field.starts_with(line));
    for line in start[..start.len().min(SAMPLE_BYTES)].split_inclusive(|&byte| byte == b'\n') {
        match data(line) {
            Some(data) if is_json(data) || data == DONE => return Some(true),
            None if !(is_other_field(line) || may_be_field(line.trim_ascii())) => {
                return Some(false);
            }
            _ => {}
        }
    }
    (start.len() >= SAMPLE_BYTES).then_some(false)
}

/// Writes the data of each event on the line where it begins.
#[derive(Default)]
pub struct Events {
    data: Vec<u8>,
    /// The lines that have ended since it began.
    lines: usize,
    /// The brackets that it has left open.
    depth: usize,
}

impl Events {
    fn add(&mut self, part: &[u8]) {
        if !self.data.is_empty() {
            self.data.push(b' ');
        }
        self.data.extend_from_slice(part);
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
        match data(line) {
            Some(part) if is_json(part) || self.depth > 0 && part != DONE => self.add(part),
            // A keep-alive, such as `ping`. As a comment, it is counted.
            Some(part) if !part.is_empty() && part != DONE && self.data.is_empty() => {
                self.data.extend_from_slice(if is_keep_alive(part) { b"#" } else { part });
            }
            // A field may lack its colon.
            None if is_other_field(line)
                || line.trim_ascii().iter().all(u8::is_ascii_alphabetic)
                    && !line.trim_ascii().is_empty() => {}
            other => {
                self.flush(out);
                self.data.extend_from_slice(if other.is_none() { line.trim_ascii() } else { b"" });
            }
        }
        self.lines += usize::from(line.ends_with(b"\n"));
        // Whole JSON does not wait for the empty line, which people also strip.
        if self.depth == 0 {
            self.flush(out);
        }
    }

    fn held(&self) -> usize {
        self.data.len()
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.data);
        out.resize(out.len() + std::mem::take(&mut self.lines), b'\n');
        self.depth = 0;
    }
}
