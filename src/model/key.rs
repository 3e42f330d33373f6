//! The byte encoding of keys that have several parts, and of rows that have several keys.
//!
//! ```text
//! --by city            Rome
//! --by 'city, stars'   FE Rome 00 4 00
//! --by 'each(tags)'    FC pool FC spa
//! ```
//!
//! The marks, shown here in hex, never occur in UTF-8. Within a part of a composite key, the bytes 0 and 1 are
//! escaped as `01 01` and `01 02`.

use unicode_normalization::UnicodeNormalization;

/// Starts a key of several parts. Each part ends with a zero byte, so that such keys sort part by part.
pub const COMPOSITE_MARK: u8 = 0xfe;
/// Stands before each of the keys of a row that counts under several.
pub const EACH_MARK: u8 = 0xfc;

/// Starts a pattern, which matches every key that agrees with its non-empty parts.
pub const EVERY_MARK: u8 = 0xfa;

/// Stands between a `--latest-by` value and the database table that it belongs to.
pub const TABLE_MARK: u8 = 0xf8;

/// Splits a `--latest-by` value into the value itself and its table. The table is empty unless the row is a change
/// event.
#[inline]
pub fn split_table(value: &[u8]) -> (&[u8], &[u8]) {
    match value.iter().rposition(|&byte| byte == TABLE_MARK) {
        Some(at) => (&value[..at], &value[at + 1..]),
        None => (value, &[]),
    }
}

/// Whether two tables may be the same. A row that names no table, such as a tombstone, fits any.
pub fn are_one_table(a: &[u8], b: &[u8]) -> bool {
    a == b || a.is_empty() || b.is_empty()
}

/// If `part` is a whole number such as `7` or `7.0`: the number without its point and zeros.
/// `007` is a code, and no number.
#[inline]
pub fn whole_number(part: &[u8]) -> Option<&[u8]> {
    let sign = usize::from(part.first() == Some(&b'-'));
    let length = part[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (number, rest) = part.split_at(sign + length);
    let has_only_zeros = match rest {
        [] => true,
        [b'.', zeros @ ..] => !zeros.is_empty() && zeros.iter().all(|&byte| byte == b'0'),
        _ => false,
    };
    (has_only_zeros && (length == 1 || length > 1 && part[sign] != b'0')).then_some(number)
}

/// The spelling that `7` and `7.0` share as parts of a key.
pub fn plain_part(part: &[u8]) -> &[u8] {
    whole_number(part).unwrap_or(part)
}

/// Appends `text` without what often differs between two spellings of one key: letter case, spaces,
/// leading zeros and Unicode form.
pub fn fold(text: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    if text.is_ascii() {
        let kept = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        out.extend(kept.map(u8::to_ascii_lowercase));
    } else {
        let characters = String::from_utf8_lossy(text).nfkc().collect::<String>().to_lowercase();
        out.extend(characters.split_whitespace().flat_map(str::bytes));
    }
    let is_leading_zero = |pair: &&[u8]| pair[0] == b'0' && pair[1].is_ascii_alphanumeric();
    let zeros = out[start..].windows(2).take_while(is_leading_zero).count();
    out.drain(start..start + zeros);
    out.truncate(start + plain_part(&out[start..]).len());
}

/// Appends `keys` to `out`, with each part as `write` appends it. `write` gets the part's position
/// in its key, and its stored bytes.
pub fn rewrite_parts(
    keys: &[u8],
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, &[u8], &mut Vec<u8>),
) {
    for key in each_key(keys) {
        out.extend(keys.first().filter(|&&first| first == EACH_MARK));
        let [COMPOSITE_MARK, parts @ .., 0] = key else {
            write(0, key, out);
            continue;
        };
        out.push(COMPOSITE_MARK);
        for (position, part) in parts.split(|&byte| byte == 0).enumerate() {
            write(position, part, out);
            out.push(0);
        }
    }
}

/// Appends `keys` with each whole number in its plain spelling.
pub fn write_plain_key(keys: &[u8], out: &mut Vec<u8>) {
    rewrite_parts(keys, out, |_, part, out| out.extend_from_slice(plain_part(part)));
}

/// Whether `key` matches a `pattern`, which is given without its `EVERY_MARK`. An empty part matches anything.
pub fn is_matched(pattern: &[u8], key: &[u8]) -> bool {
    match key_parts(pattern).zip(key_parts(key)) {
        Some((wanted, parts)) => {
            wanted.zip(parts).all(|(wanted, part)| wanted.is_empty() || wanted == part)
        }
        None => pattern.is_empty() || pattern == key,
    }
}

/// Appends one part of a composite key.
pub fn push_key_part(part: &[u8], key: &mut Vec<u8>) {
    for &byte in part {
        if byte <= 1 {
            key.push(1);
        }
        key.push(if byte <= 1 { byte + 1 } else { byte });
    }
    key.push(0);
}

/// The parts of a key, if it has several. A missing one is empty.
pub fn key_parts(key: &[u8]) -> Option<impl Iterator<Item = Vec<u8>>> {
    let unescaped = |part: &[u8]| {
        let mut bytes = part.iter().copied();
        let next = || match bytes.next()? {
            1 => Some(bytes.next()? - 1),
            byte => Some(byte),
        };
        std::iter::from_fn(next).collect()
    };
    let parts = key.strip_prefix(&[COMPOSITE_MARK])?.strip_suffix(&[0])?;
    Some(parts.split(|&byte| byte == 0).map(unescaped))
}

/// The keys that a row counts under.
pub fn each_key(keys: &[u8]) -> impl Iterator<Item = &[u8]> {
    keys.strip_prefix(&[EACH_MARK]).unwrap_or(keys).split(|&byte| byte == EACH_MARK)
}
