//! Converts values to texts that PostgreSQL accepts.
//!
//! PostgreSQL's `text` cannot hold NUL. Its `jsonb` also refuses `\u0000`, half a surrogate pair, and a number beyond
//! the range of `numeric`. All three are valid JSON, and occur in real feeds.

use crate::model::Datum;
use crate::sink::kinds::Kind;

/// The most digits and the largest exponent of a number in JSON. `numeric` has 16,383 digits after its point.
const MOST_DIGITS: usize = 8000;
/// The deepest JSON that is stored as JSON. The server's parser recurses, and has a small stack.
const MOST_DEPTH: usize = 1000;

/// The text to send for `value`, or `None` for null. `column` is the column's kind, or `None` if a user has chosen its
/// type.
pub fn storable(value: &Datum, column: Option<Kind>) -> Option<String> {
    let (kind, text) = (Kind::of(value, Kind::Unknown), &*value.text());
    let plain = || text.replace('\0', "\u{fffd}");
    match (kind, column) {
        (Kind::Unknown, _) => None,
        (Kind::Json, _) => Some(json(text)),
        (Kind::Text | Kind::Time, Some(Kind::Json)) => Some(string(text)),
        (_, Some(Kind::Json)) => Some(plain()),
        _ if kind.is_number() && column.is_none_or(|own| own.is_number() || own == Kind::Text) => {
            Some(match text {
                "1e999" => "Infinity".to_owned(),
                "-1e999" => "-Infinity".to_owned(),
                _ => plain(),
            })
        }
        (_, None | Some(Kind::Text)) => Some(plain()),
        // Store null for a value of another kind. The server would otherwise read the text `now` as a time, and the
        // number 1 as true.
        (_, Some(own)) => (own == kind).then(plain),
    }
}

/// `text` as a JSON string.
fn string(text: &str) -> String {
    serde_json::Value::from(text.replace('\0', "\u{fffd}")).to_string()
}

/// Rewrites JSON so that `jsonb` accepts it. A refused character becomes U+FFFD, and a refused number becomes a string.
/// A text that is still not JSON, or is nested too deeply, is stored as one JSON string.
fn json(text: &str) -> String {
    let (mut out, mut rest, mut depth) = (String::with_capacity(text.len()), text, 0_usize);
    while let Some(next) = rest.chars().next() {
        let is_of_word = |next: char| next.is_ascii_alphanumeric() || "+-.".contains(next);
        if next == '"' {
            rest = copy_string(&rest[1..], &mut out);
        } else if is_of_word(next) {
            let word;
            (word, rest) = rest.split_at(rest.find(|next| !is_of_word(next)).unwrap_or(rest.len()));
            let quote = if is_storable(word) { "" } else { "\"" };
            out.extend([quote, word, quote]);
        } else {
            depth = (depth + usize::from("[{".contains(next)))
                .saturating_sub("]}".contains(next).into());
            if depth > MOST_DEPTH {
                return string(text);
            }
            out.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    if serde_json::from_str::<serde::de::IgnoredAny>(&out).is_ok() { out } else { string(text) }
}

/// Whether a word outside strings is one that `jsonb` takes. `NaN` and `Infinity` are not.
fn is_storable(word: &str) -> bool {
    let (digits, exponent) = word.split_once(['e', 'E']).unwrap_or((word, "0"));
    ["true", "false", "null"].contains(&word)
        || digits.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit())
            && digits.len() <= MOST_DIGITS
            && exponent.parse().is_ok_and(|power: isize| power.unsigned_abs() <= MOST_DIGITS)
}

/// Copies the string whose opening quote came just before `rest`. Returns what follows the string.
fn copy_string<'a>(mut rest: &'a str, out: &mut String) -> &'a str {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    out.push('"');
    while let Some(at) = rest.find(['"', '\\']) {
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        if let Some(after) = rest.strip_prefix('"') {
            out.push('"');
            return after;
        }
        let (length, is_refused) = match unit(rest) {
            Some(0xd800..=0xdbff) if matches!(unit(&rest[6..]), Some(0xdc00..=0xdfff)) => {
                (12, false)
            }
            Some(unit) => (6, matches!(unit, 0 | 0xd800..=0xdfff)),
            None => (rest.chars().take(2).map(char::len_utf8).sum(), false),
        };
        out.push_str(if is_refused { "\u{fffd}" } else { &rest[..length] });
        rest = &rest[length..];
    }
    out.push_str(rest);
    ""
}
