//! Streams the records out of a JSON document, without holding it whole.
//!
//! Only brackets and strings are followed here; the records are checked when they are parsed.
//! Line breaks outside records are kept, so that lines can still be counted.

use memchr::memchr2;

use super::layout::RECORD_END;
use crate::model::{Error, nearest, quoted};

/// The deepest nesting outside the records.
const MAX_DEPTH: usize = 200;

/// The longest key that is remembered.
const MAX_KEY: usize = 1 << 10;

/// Without a path, the records are the elements of each top-level array, and each other top-level
/// value. With one, they are the elements of the array that it leads to.
#[derive(Default)]
pub struct Document {
    path: Option<Vec<String>>,
    depth: usize,
    /// How many keys of the path the enclosing objects have matched.
    matched: usize,
    /// The depth of the records, while among them.
    records_depth: Option<usize>,
    in_record: bool,
    in_string: bool,
    escaped: bool,
    key: Vec<u8>,
    /// Whether the key last read is the next one of the path.
    key_matches: bool,
    /// Keys met where the path went no further, for the message if it is never found.
    keys_seen: Vec<String>,
    /// The top-level values begun, and the arrays of records found in them.
    documents: u64,
    arrays: u64,
}

impl Document {
    pub fn new(path: Option<Vec<String>>) -> Document {
        Document { path, ..Document::default() }
    }

    /// Appends the records in the next `bytes` of the document to `out`, each with its terminator.
    pub fn feed(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.in_string {
                bytes = self.string(bytes, out);
                continue;
            }
            bytes = rest;
            if self.in_record {
                self.record_byte(byte, out);
            } else if byte == b'\n' {
                out.push(byte);
            } else if !byte.is_ascii_whitespace() {
                self.outer_byte(byte, out)?;
            }
        }
        Ok(())
    }

    /// Ends the document, and returns whether it stopped short.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<bool, Error> {
        out.push(RECORD_END);
        let Some(path) = self.path.as_ref().filter(|_| self.documents > 0 && self.arrays == 0)
        else {
            return Ok(self.depth > 0 || self.in_string);
        };
        let (wanted, seen) = (&path[self.matched.min(path.len() - 1)], &self.keys_seen);
        let advice = match nearest(wanted, seen.iter().map(String::as_str)) {
            Some(key) => format!("did you mean {}?", quoted(key)),
            None if seen.is_empty() => "for a top-level array, leave --records out".to_owned(),
            None => format!("its keys include {}", quoted(seen.join(", "))),
        };
        let path = quoted(path.join("."));
        Err(Error::usage(format!("the document has no array at {path}; {advice}")))
    }

    /// What the user should know of the whole document, once it has ended.
    pub fn warning(&self) -> Option<String> {
        if self.depth > 0 || self.in_string {
            return Some("the document is cut off before its end".to_owned());
        }
        let lacking = self.documents.saturating_sub(self.arrays);
        (self.path.is_some() && lacking > 0).then(|| {
            format!("{lacking} of its {} documents lack the array of --records", self.documents)
        })
    }

    /// Reads within a string, and returns what follows.
    fn string<'a>(&mut self, bytes: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
        let mut length = 1;
        if !std::mem::take(&mut self.escaped) {
            length = memchr2(b'"', b'\\', bytes).map_or(bytes.len(), |special| special + 1);
            self.escaped = bytes[length - 1] == b'\\';
            self.in_string = bytes[length - 1] != b'"';
        }
        if self.in_record {
            out.extend_from_slice(&bytes[..length]);
        } else if self.key.len() < MAX_KEY {
            self.key.extend_from_slice(&bytes[..length.min(MAX_KEY)]);
        }
        &bytes[length..]
    }

    fn record_byte(&mut self, byte: u8, out: &mut Vec<u8>) {
        let base = self.records_depth.unwrap_or(0);
        if self.depth == base && matches!(byte, b',' | b']' | b'}') {
            self.in_record = false;
            out.push(RECORD_END);
            return self.close_if(byte != b',');
        }
        out.push(byte);
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => return,
        }
        if self.depth == base && byte == b'}' {
            self.in_record = false;
            out.push(RECORD_END);
        }
    }

    fn outer_byte(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), Error> {
        let at_top = self.depth == 0;
        if at_top && !matches!(byte, b'{' | b'[') {
            // The archive's `window.YTD.tweets.part0 =`, and what may stand between documents.
            if self.documents == 0 || b",;\x1e\xef\xbb\xbf".contains(&byte) {
                return Ok(());
            }
            let stray = quoted([byte]);
            return Err(Error::data(format!("{stray} stands outside any JSON object or array")));
        }
        self.documents += u64::from(at_top);
        let among_records =
            self.records_depth == Some(self.depth) || at_top && byte == b'{' && self.path.is_none();
        match byte {
            b']' | b'}' => self.close_if(true),
            b',' => self.key_matches = false,
            _ if among_records => {
                self.in_record = true;
                self.record_byte(byte, out);
            }
            b'"' => (self.in_string, self.key) = (true, vec![b'"']),
            b':' if self.depth == self.matched + 1 => {
                let key = serde_json::from_slice::<String>(&self.key).unwrap_or_default();
                self.key_matches =
                    self.path.as_ref().and_then(|path| path.get(self.matched)) == Some(&key);
                if self.keys_seen.len() < 20 && !self.key_matches {
                    self.keys_seen.push(key);
                }
            }
            b'{' | b'[' if self.depth == MAX_DEPTH => {
                return Err(Error::data(format!(
                    "the document is nested more than {MAX_DEPTH} deep, which is the limit"
                )));
            }
            b'{' | b'[' => {
                self.depth += 1;
                self.matched += usize::from(std::mem::take(&mut self.key_matches));
                let at_path_end = self.matched == self.path.as_ref().map_or(0, Vec::len);
                if byte == b'[' && at_path_end && self.depth == self.matched + 1 {
                    (self.records_depth, self.arrays) = (Some(self.depth), self.arrays + 1);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Leaves a container that is not part of a record.
    fn close_if(&mut self, closes: bool) {
        if closes {
            self.depth = self.depth.saturating_sub(1);
            self.matched = self.matched.min(self.depth.saturating_sub(1));
            (self.records_depth, self.key_matches) = (None, false);
        }
    }
}

/// A record on one line and in strict JSON: Python's `NaN` becomes null, and `Infinity` 1e999.
pub fn compact(record: &[u8]) -> Vec<u8> {
    let mut line = Vec::with_capacity(record.len());
    let (mut rest, mut in_string) = (record, false);
    while let Some(&byte) = rest.first() {
        let (text, length): (&[u8], usize) = match byte {
            b'\\' if in_string => (&rest[..rest.len().min(2)], rest.len().min(2)),
            b'N' if !in_string && rest.starts_with(b"NaN") => (b"null", 3),
            b'I' if !in_string && rest.starts_with(b"Infinity") => (b"1e999", 8),
            _ if !in_string && byte.is_ascii_whitespace() => (b"", 1),
            b'"' => (b"\"", 1),
            _ if in_string => {
                let length = memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
                (&rest[..length], length)
            }
            _ => (&rest[..1], 1),
        };
        in_string ^= byte == b'"';
        line.extend_from_slice(text);
        rest = &rest[length..];
    }
    line
}
