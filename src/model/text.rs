//! Users' text and large numbers, made fit for a terminal.

use std::collections::BTreeMap;

/// The most characters of a value that a message repeats.
const QUOTED_LENGTH: usize = 60;

/// `text` with its control characters and direction overrides replaced, so that it is safe to print on a terminal.
pub fn inert(text: &str) -> String {
    let replace = |character| match character {
        '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        other if char::is_control(other) => char::REPLACEMENT_CHARACTER,
        other => other,
    };
    text.chars().map(replace).collect()
}

/// The start of a value, in quotes, for a message.
pub fn quoted(value: impl AsRef<[u8]>) -> String {
    let value = value.as_ref();
    let text = String::from_utf8_lossy(&value[..value.len().min(4 * QUOTED_LENGTH + 4)]);
    let start: String = text.chars().take(QUOTED_LENGTH).collect();
    format!("\"{}{}\"", inert(&start), if start.len() < text.len() { "…" } else { "" })
}

/// The name of a field, as it is typed in an expression.
pub fn term(field: &str) -> String {
    let is_word = field.chars().all(|next| next.is_alphanumeric() || "_.".contains(next));
    inert(&if is_word { field.to_owned() } else { format!("\"{field}\"") })
}

/// A text, as it is typed in an expression.
pub fn literal(text: &str) -> String {
    format!("'{}'", inert(text).replace('\'', "''"))
}

/// An expression, as it is typed in a shell: one word, in double quotes.
pub fn shell_word(expression: &str) -> String {
    let (mut word, mut rest) = (String::from('"'), expression.chars().peekable());
    while let Some(next) = rest.next() {
        if matches!(next, '"' | '\\' | '`') || next == '$' && rest.peek() != Some(&'\'') {
            word.push('\\');
        }
        word.push(next);
    }
    word + "\""
}

/// A number with commas between its thousands.
pub fn grouped(number: impl ToString) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A number with its noun: "1 row", "2,000 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// The one of `names` most like `wanted`, unless none is much like it.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let leaf = name.rsplit('.').next().unwrap_or_default();
        strsim::jaro_winkler(&wanted, &name).max(strsim::jaro_winkler(&wanted, leaf) - 0.01)
    };
    let rated = names.into_iter().map(|name| (likeness(name), name));
    let rated = rated.filter(|(likeness, _)| *likeness > 0.7);
    rated.reduce(|best, other| if other.0 > best.0 { other } else { best }).map(|(_, name)| name)
}

/// Finds the first option whose values in `a` and `b` are not the `same`. Returns its name and both values, ready
/// for a message.
pub fn first_difference(
    a: &BTreeMap<String, String>,
    b: &BTreeMap<String, String>,
    same: impl Fn(&str, Option<&String>, Option<&String>) -> bool,
) -> Option<[String; 3]> {
    let name = a.keys().chain(b.keys()).find(|&name| !same(name, a.get(name), b.get(name)))?;
    let [a, b] = [a, b].map(|options| options.get(name).map_or("not set".to_owned(), quoted));
    Some([inert(name), a, b])
}
