//! Rewrites the text of a record.

use memchr::{memchr, memchr2};
use serde_json::Value;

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

/// Replaces each lone surrogate escape with `\ufffd`, which has the same length, so offsets stay valid.
///
/// Parsers reject lone surrogates, which occur when a tweet is cut in the middle of an emoji.
pub fn mend_surrogates(json: &[u8]) -> Vec<u8> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut position) = (json.to_vec(), 0);
    while let Some(distance) = json.get(position..).and_then(|rest| memchr(b'\\', rest)) {
        position += distance;
        position += match (unit(position), unit(position + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                mended[position..position + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

/// Parses a whole record into a tree. This is slow, and is meant for a few records only.
pub fn parsed(record: &[u8]) -> Option<Value> {
    serde_json::from_slice(&mend_surrogates(&compact(record))).ok()
}
