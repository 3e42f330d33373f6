//! Extracts the records from a JSON document as it streams in, without holding the whole document.
//!
//! ```text
//! --records data    {"data":[{"a":1},{"a":2}]}    gives {"a":1} and {"a":2}
//! --records '*'     {"x":{"a":1}}                 gives {"id":"x","a":1}
//! ```
//!
//! Each record is written out followed by `RECORD_END`. Only brackets and strings are tracked here, so the records are
//! validated later, when they are parsed. Line breaks outside records are kept, so that line numbers stay correct.

use memchr::{memchr2, memmem, memrchr};

use super::layout::RECORD_END;
use super::paths::{Found, Paths};
use super::text::mend_surrogates;
use crate::model::{Error, Span, inert, nearest, quoted};
use crate::query::expressions::field::Step;
use crate::source::settings::RecordsPath;

/// The deepest nesting outside the records.
const MAX_DEPTH: usize = 200;

/// The approximate limit, in bytes, on how much of a key outside the records is kept.
const MAX_KEY: usize = 64 << 10;

/// What must come next among the records.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Next {
    /// The first record or its key, or the end.
    #[default]
    First,
    /// Another record, or its key.
    Item,
    Colon,
    Value,
    /// A comma or the end.
    Comma,
}

/// The state of the scan through one document.
///
/// Without a path, the records are the elements of each top-level array, and each top-level object. With a path, they
/// are the elements of the array that it leads to, or with `takes_values` the values of the object there. A `*` within
/// the path matches every member or element.
#[derive(Default)]
pub struct Document {
    path: Option<Vec<String>>,
    takes_values: bool,
    depth: usize,
    /// How many keys of the path the enclosing objects have matched.
    matched: usize,
    /// For each enclosing container on the path: the key of its current member, or `None` for an array.
    trail: Vec<Option<String>>,
    /// The nesting depth of the records, while inside their container.
    records_depth: Option<usize>,
    /// Whether the records are the values of an object, rather than the elements of an array.
    are_keyed: bool,
    next: Next,
    in_record: bool,
    in_string: bool,
    escaped: bool,
    key: Vec<u8>,
    /// Whether the key last read is the next one of the path.
    key_matches: bool,
    /// Some keys that did not match the path, for the error message if the path is never found.
    keys_seen: Vec<String>,
    /// Whether the path has led to an object. If no array is found, the error then suggests `.*`.
    found_object: bool,
    /// How many top-level values have begun, and how many containers of records were found in them.
    documents: u64,
    arrays: u64,
}

impl Document {
    pub fn new(path: Option<RecordsPath>) -> Document {
        let takes_values = path.as_ref().is_some_and(|path| path.takes_values);
        Document { path: path.map(|path| path.keys), takes_values, ..Document::default() }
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

    /// Ends the document, and returns whether it was cut off. Fails if the path was never found.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<bool, Error> {
        out.push(RECORD_END);
        let is_cut_off = self.depth > 0 || self.in_string;
        let Some(path) = &self.path else { return Ok(is_cut_off) };
        if self.documents == 0 || self.arrays > 0 {
            return Ok(is_cut_off);
        }
        let wanted = path.get(self.matched).or(path.last()).map_or("", String::as_str);
        let seen = &self.keys_seen;
        let advice = match nearest(wanted, seen.iter().map(String::as_str)) {
            _ if self.found_object => format!(
                "for the values of the object there, pass --records '{}.*'",
                inert(&path.join("."))
            ),
            Some(key) => format!("did you mean {}?", quoted(key)),
            None if seen.is_empty() => "for a top-level array, leave --records out".to_owned(),
            None => format!("its keys include {}", quoted(seen.join(", "))),
        };
        let path = quoted(path.join("."));
        let kind = if self.takes_values { "object" } else { "array" };
        Err(Error::usage(format!("the document has no {kind} at {path}; {advice}")))
    }

    /// A warning if some top-level values lacked the path. Call after the document has ended.
    pub fn warning(&self) -> Option<String> {
        let lacking = self.documents.saturating_sub(self.arrays);
        (self.path.is_some() && lacking > 0).then(|| {
            format!("{lacking} of its {} documents lack the array of --records", self.documents)
        })
    }

    /// Consumes string content up to the next quote or backslash, and returns the remaining bytes.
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
            self.next = Next::Item;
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
            if self.are_keyed {
                let start = memrchr(RECORD_END, out).map_or(0, |end| end + 1);
                give_id(&self.key, start, out);
            }
            let steps = self.path.iter().flatten().zip(&self.trail);
            let starred = steps.filter(|(step, _)| *step == "*");
            let keys = Vec::from_iter(starred.filter_map(|(_, key)| key.as_deref()));
            if !keys.is_empty() {
                give_parent(&keys.join("."), out);
            }
            out.push(RECORD_END);
        }
    }

    fn outer_byte(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), Error> {
        let at_top = self.depth == 0;
        if at_top && !matches!(byte, b'{' | b'[') {
            // Skip a prefix such as a Twitter archive's `window.YTD.tweets.part0 =`, and separators between documents.
            if self.documents == 0 || b",;\x1e\xef\xbb\xbf".contains(&byte) {
                return Ok(());
            }
            let stray = quoted([byte]);
            return Err(Error::data(format!("{stray} stands outside any JSON object or array")));
        }
        self.documents += u64::from(at_top);
        if self.records_depth == Some(self.depth) {
            return self.byte_among_records(byte, out);
        }
        match byte {
            b']' | b'}' => self.close_if(true),
            b',' => self.key_matches = false,
            b'{' if at_top && self.path.is_none() => {
                self.in_record = true;
                self.record_byte(byte, out);
            }
            b'"' => (self.in_string, self.key) = (true, vec![b'"']),
            b':' if self.depth == self.matched + 1 => {
                let key = serde_json::from_slice::<String>(&mend_surrogates(&self.key))
                    .unwrap_or_default();
                self.key_matches = self.next_step().is_some_and(|step| step == key || step == "*");
                self.trail.truncate(self.matched);
                self.trail.push(Some(key.clone()));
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
                let is_element =
                    self.depth == self.matched + 1 && self.trail.get(self.matched) == Some(&None);
                let matches = std::mem::take(&mut self.key_matches)
                    || is_element && self.next_step() == Some("*");
                (self.depth, self.matched) = (self.depth + 1, self.matched + usize::from(matches));
                if self.depth == self.matched + 1 {
                    self.trail.truncate(self.matched);
                    self.trail.push((byte == b'{').then(String::new));
                }
                let at_path_end = self.matched == self.path.as_ref().map_or(0, Vec::len);
                let is_there = at_path_end && self.depth == self.matched + 1;
                self.found_object |= is_there && byte == b'{';
                if is_there && (byte == b'[' || self.takes_values) {
                    (self.records_depth, self.arrays) = (Some(self.depth), self.arrays + 1);
                    (self.are_keyed, self.next) = (byte == b'{', Next::First);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn next_step(&self) -> Option<&str> {
        Some(self.path.as_ref()?.get(self.matched)?)
    }

    fn byte_among_records(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), Error> {
        let fault = |cause| Err(Error::data(format!("the document is not JSON: {cause}")));
        match (self.next, byte) {
            (Next::First | Next::Comma, b']' | b'}') => self.close_if(true),
            (Next::Comma, b',') => self.next = Next::Item,
            (Next::Colon, b':') => self.next = Next::Value,
            (Next::First | Next::Item, b'"') if self.are_keyed => {
                (self.in_string, self.key, self.next) = (true, vec![b'"'], Next::Colon);
            }
            (Next::Comma, _) => return fault("a comma is missing before this record; add it"),
            (Next::Colon, _) => return fault("a colon is missing after a key; add it"),
            (Next::Value, b',' | b']' | b'}') => return fault("a key has no value; remove it"),
            (_, b',') => return fault("a comma has no record before it; remove it"),
            (_, b']' | b'}') => return fault("a comma follows the last record; remove it"),
            (Next::First | Next::Item, _) if self.are_keyed => {
                return fault("a record has no key in double quotes; add one");
            }
            _ => {
                (self.in_record, self.next) = (true, Next::Comma);
                self.record_byte(byte, out);
            }
        }
        Ok(())
    }

    /// If `closes`, leaves the current container, which is not part of a record.
    fn close_if(&mut self, closes: bool) {
        if closes {
            self.depth = self.depth.saturating_sub(1);
            self.matched = self.matched.min(self.depth.saturating_sub(1));
            (self.records_depth, self.key_matches) = (None, false);
        }
    }
}

/// Adds the member `_parent` to the object at the end of `out`. `keys` are those that the path's `*` steps matched.
fn give_parent(keys: &str, out: &mut Vec<u8>) {
    out.pop();
    let comma = if out.trim_ascii_end().ends_with(b"{") { "" } else { "," };
    out.extend(format!("{comma}\"_parent\":{}}}", serde_json::Value::from(keys)).bytes());
}

/// Inserts `key` as the `id` of the object in `out[start..]`. If the object has a different `id`, that becomes `_id`.
fn give_id(key: &[u8], start: usize, out: &mut Vec<u8>) {
    let record = out[start..].trim_ascii_start();
    let (start, mut found) = (out.len() - record.len(), Found::new());
    let Some(members) = record.strip_prefix(b"{") else { return };
    if memmem::find(record, b"\"id\"").is_some() {
        let mut paths = Paths::default();
        paths.add(&[Step::Key("id".to_owned())], 0);
        // Errors are ignored here, and reported when the record is parsed.
        let _ = paths.find(&mend_surrogates(record), Span::new(0, record.len()), &mut found);
    }
    let (at, text) = match found.last() {
        Some(&(_, own)) if record[own.range()] == *key => return,
        Some(&(_, own)) => (own.start as usize, [key, b",\"_id\":"].concat()),
        None if members.trim_ascii() == b"}" => (1, [b"\"id\":", key].concat()),
        None => (1, [b"\"id\":", key, b","].concat()),
    };
    out.splice(start + at..start + at, text);
}
