//! Keeps passwords and tokens out of messages that repeat what the user has given.

use crate::model::Error;

/// What follows one of these is a secret.
const NAMES: [&str; 4] = ["password=", "pwd=", "token=", "secret="];

/// Each piece of `text` that may hold a secret, and what may be shown in its place.
fn pieces(text: &str) -> impl Iterator<Item = (&str, String)> {
    let address = text.find("://").map(|start| &text[start..]);
    // A login also counts where the scheme is missing or mistyped.
    let login = address.map_or(text.find(':').map(|start| (&text[start..], ":…@")), |address| {
        Some((address, "://…@"))
    });
    let login = login.and_then(|(rest, shown)| Some((&rest[..=rest.rfind('@')?], shown)));
    let query = address.and_then(|address| address.split_whitespace().next());
    let query = query.and_then(|address| Some((&address[address.find('?')?..], "?…")));
    let lower = text.to_ascii_lowercase();
    let named = NAMES.map(|name| Some((&text[lower.find(name)?..], format!("{name}…"))));
    let parts = [query, login].into_iter().flatten().filter(|(piece, _)| piece.len() > 1);
    parts.map(|(piece, shown)| (piece, shown.to_owned())).chain(named.into_iter().flatten())
}

/// Replaces in `message` each login, query string or password that occurs in the `given` values.
pub fn hide(mut message: String, given: &[String]) -> String {
    for (piece, shown) in given.iter().flat_map(|text| pieces(text)) {
        message = message.replace(piece, &shown);
    }
    message
}

/// The words of `text` that may be keys or tokens: those that are long, or have a digit.
pub fn tokens(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|next: char| !next.is_ascii_alphanumeric() && !"-_.+/%".contains(next));
    let is_token = |word: &&str| {
        word.len() >= 16 || word.len() >= 6 && word.contains(|next: char| next.is_ascii_digit())
    };
    words.filter(is_token).map(str::to_owned)
}

/// Replaces each of the `secrets` in `text` with `…`.
pub fn blank_out<'a>(text: &str, secrets: impl Iterator<Item = &'a String>) -> String {
    let mut secrets = Vec::from_iter(secrets);
    // Replace the longest first, because one secret may contain another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "…"))
}

/// As [`hide`], for an error.
pub fn hide_in(error: Error, given: &[String]) -> Error {
    let message = error.to_string();
    let hidden = hide(message.clone(), given);
    if hidden == message { error } else { Error::new(error.kind(), hidden) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_secret_that_contains_another_is_hidden_whole() {
        let secrets = ["key123".to_owned(), "key123-and-more".to_owned()];
        assert_eq!(super::blank_out("bad key123-and-more", secrets.iter()), "bad …");
    }
}
