//! A fast path for JSON records that differ from an earlier one only in their scalar values.
//!
//! ```text
//! learned from    {"a":1,"b":"x"}
//! template        {"a":_,"b":_}
//! fits            {"a":2.5,"b":null}
//! does not fit    {"a": 1,"b":"x"} or {"b":"x","a":1}
//! ```
//!
//! A record that fits is valid JSON with the same paths. All others go to the full parser, including those with an
//! escape in a string. Bytes are read eight at a time, so a record at the very end of a block may not fit either.

use super::paths::Found;
use crate::model::Span;

/// The longest number that fits a template, in bytes. It is far below the full parser's own limit on digits.
const LONGEST_NUMBER: usize = 64;

/// No template is learned from a record of more bytes than this, because a template takes about 70 bytes a value.
const LONGEST_RECORD: usize = 1 << 20;

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// A record with holes where its values were.
pub struct Template {
    holes: Vec<Hole>,
    tail: Vec<u8>,
}

struct Hole {
    /// The fixed text before the value, as 64-bit words with masks, to be compared eight bytes at a time.
    before: Vec<(u64, u64)>,
    length: usize,
    captures: Vec<usize>,
}

impl Template {
    /// Learns a template from a valid `record` and its captures, `found`. `None` if a capture is not a scalar, a string
    /// has an escape, or the record is too long.
    pub fn learn(bytes: &[u8], record: Span, found: &Found) -> Option<Template> {
        if record.range().len() > LONGEST_RECORD {
            return None;
        }
        let (mut holes, mut fixed_from, mut position) =
            (Vec::new(), record.start as usize, record.start as usize);
        while position < record.end as usize {
            if b"{}[],: \t\r\n".contains(&bytes[position]) {
                position += 1;
                continue;
            }
            let value = Span::new(position, scalar_end(bytes, position)?);
            position = value.end as usize;
            if !bytes[position..].trim_ascii_start().starts_with(b":") {
                let before = &bytes[fixed_from..value.start as usize];
                let own = found.iter().filter(|&&(_, span)| span == value);
                let captures = own.map(|&(capture, _)| capture).collect();
                let words = before.chunks(8).map(masked).collect();
                holes.push(Hole { before: words, length: before.len(), captures });
                fixed_from = position;
            }
        }
        let is_complete =
            holes.iter().map(|hole| hole.captures.len()).sum::<usize>() == found.len();
        is_complete.then(|| Template { holes, tail: bytes[fixed_from..position].to_vec() })
    }

    /// Calls `visit` for each capture of `record`. Returns `None` if the record does not fit, and the caller must then
    /// discard what was visited.
    #[inline]
    pub fn apply(
        &self,
        bytes: &[u8],
        record: Span,
        mut visit: impl FnMut(usize, Span),
    ) -> Option<()> {
        let mut position = record.start as usize;
        for hole in &self.holes {
            for (index, &(expected, mask)) in hole.before.iter().enumerate() {
                if word(bytes, position + 8 * index)? & mask != expected {
                    return None;
                }
            }
            let start = position + hole.length;
            position = scalar_end(bytes, start)?;
            hole.captures.iter().for_each(|&capture| visit(capture, Span::new(start, position)));
        }
        bytes.get(position..record.end as usize)?.iter().eq(&self.tail).then_some(())
    }
}

/// Up to eight bytes as a word, and the mask of those bytes.
fn masked(text: &[u8]) -> (u64, u64) {
    let word = text.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    (word, u64::MAX >> (64 - 8 * text.len()))
}

#[inline(always)]
fn word(bytes: &[u8], position: usize) -> Option<u64> {
    bytes.get(position..)?.first_chunk().copied().map(u64::from_le_bytes)
}

/// Finds the first byte from `position` on that `stops` flags. `stops` takes eight bytes, and sets the high bit of each
/// matching byte. Only its first flag has to be right.
#[inline(always)]
fn scan(bytes: &[u8], mut position: usize, stops: impl Fn(u64) -> u64) -> Option<usize> {
    loop {
        match stops(word(bytes, position)?) & (0x80 * ONES) {
            0 => position += 8,
            flags => return Some(position + flags.trailing_zeros() as usize / 8),
        }
    }
}

/// The end of one or more digits.
#[inline(always)]
fn digits_end(bytes: &[u8], start: usize) -> Option<usize> {
    let outside = |word: u64| {
        word.wrapping_sub(u64::from(b'0') * ONES)
            | word.wrapping_add(u64::from(0x7f - b'9') * ONES)
            | word
    };
    scan(bytes, start, outside).filter(|&end| end > start)
}

/// The end of a number, a literal, or a string without escapes.
#[inline(always)]
fn scalar_end(bytes: &[u8], start: usize) -> Option<usize> {
    let first = *bytes.get(start)?;
    if first == b'"' {
        let below = |word: u64, limit: u8| word.wrapping_sub(u64::from(limit) * ONES) & !word;
        let special = |word: u64| {
            below(word, b' ')
                | below(word ^ (u64::from(b'"') * ONES), 1)
                | below(word ^ (u64::from(b'\\') * ONES), 1)
        };
        return scan(bytes, start + 1, special)
            .filter(|&end| bytes[end] == b'"')
            .map(|end| end + 1);
    }
    if first > b'9' {
        return [&b"null"[..], b"true", b"false"]
            .into_iter()
            .find(|literal| bytes[start..].starts_with(literal))
            .map(|literal| start + literal.len());
    }
    let whole = start + usize::from(first == b'-');
    let mut end =
        digits_end(bytes, whole).filter(|&end| (bytes[whole] != b'0') | (end == whole + 1))?;
    if bytes[end] == b'.' {
        end = digits_end(bytes, end + 1)?;
    }
    if bytes[end] | 0x20 == b'e' {
        let has_sign = matches!(bytes.get(end + 1), Some(b'+' | b'-'));
        end = digits_end(bytes, end + 1 + usize::from(has_sign))?;
    }
    (end - start <= LONGEST_NUMBER).then_some(end)
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::query::expressions::field::Field;
    use crate::source::json::paths::Paths;

    #[test]
    fn whatever_fits_reads_as_the_full_parser_reads_it() {
        let mut paths = Paths::default();
        ["a", "long_name.c[1]", "s", "absent"]
            .iter()
            .zip(0..)
            .for_each(|(path, capture)| paths.add(&Field::named(path).path, capture));
        let parse = |record: &[u8]| {
            let (bytes, span, mut found) =
                ([record, b"\n        "].concat(), Span::new(0, record.len()), Found::new());
            let found = paths.find(&bytes, span, &mut found).ok().map(|()| found);
            (bytes, span, found)
        };
        let model =
            r#"{"a": -10.5e+3, "long_name":{"c":[true,1234567890123]},"s":"some é text","n":null}"#
                .as_bytes();
        let (bytes, span, found) = parse(model);
        let template = Template::learn(&bytes, span, &found.unwrap()).unwrap();
        let (mut random, mut fitted) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
        for _ in 0..50_000 {
            let mut record = model.to_vec();
            for _ in 0..random.random_range(1..4) {
                let (at, byte) = (
                    random.random_range(0..record.len()),
                    *b"019-+.eE\"\\/:, \x1f\x7f\xba\xffnul{}[]".choose(&mut random).unwrap(),
                );
                record.splice(
                    at..at + random.random_range(0..2),
                    random.random_bool(0.7).then_some(byte),
                );
            }
            let ((bytes, span, expected), mut found) = (parse(&record), Found::new());
            if template.apply(&bytes, span, |capture, span| found.push((capture, span))).is_some() {
                assert_eq!(Some(found), expected, "{}", String::from_utf8_lossy(&record));
                fitted += 1;
            }
        }
        assert!(fitted > 2000);
    }
}
