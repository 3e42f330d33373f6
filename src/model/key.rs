//! Keys of several parts, and rows with several keys, as bytes. The marks are never part of UTF-8.

/// Starts a key of several parts. Each ends with a zero, so that such keys sort part by part.
pub const COMPOSITE_MARK: u8 = 0xfe;
/// Stands before each of the keys of a row that counts under several.
pub const EACH_MARK: u8 = 0xfc;

/// Starts a pattern, which stands for every key that has its parts.
pub const EVERY_MARK: u8 = 0xfa;

/// Whether a `pattern`, without its mark, stands for `key`.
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
        std::iter::from_fn(|| {
            bytes
                .next()
                .and_then(|byte| if byte == 1 { Some(bytes.next()? - 1) } else { Some(byte) })
        })
        .collect()
    };
    Some(
        key.strip_prefix(&[COMPOSITE_MARK])?
            .strip_suffix(&[0])?
            .split(|&byte| byte == 0)
            .map(unescaped),
    )
}

/// The keys that a row counts under.
pub fn each_key(keys: &[u8]) -> impl Iterator<Item = &[u8]> {
    keys.strip_prefix(&[EACH_MARK]).unwrap_or(keys).split(|&byte| byte == EACH_MARK)
}
