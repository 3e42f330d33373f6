//! Keeps passwords and tokens out of messages that repeat what the user has given.

use crate::model::Error;

/// What follows one of these is a secret.
const NAMES: [&str; 4] = ["password=", "pwd=", "token=", "secret="];

/// Each piece of `text` that may hold a secret, and what may be shown in its place.
fn pieces(text: &str) -> impl Iterator<Item = (&str, String)> {
    let address = text.find("://").map(|start| &text[start..]);
    let login = address.and_then(|address| Some((&address[..=address.rfind('@')?], "://…@")));
    let query = address.and_then(|address| address.split_whitespace().next());
    let query = query.and_then(|address| Some((&address[address.find('?')?..], "?…")));
    let lower = text.to_ascii_lowercase();
    let named = NAMES.map(|name| Some((&text[lower.find(name)?..], format!("{name}…"))));
    let parts = [query, login].into_iter().flatten().filter(|(piece, _)| piece.len() > 1);
    parts.map(|(piece, shown)| (piece, shown.to_owned())).chain(named.into_iter().flatten())
}

/// `message`, without any secret of the values that were `given`.
pub fn hide(mut message: String, given: &[String]) -> String {
    for (piece, shown) in given.iter().flat_map(|text| pieces(text)) {
        message = message.replace(piece, &shown);
    }
    message
}

/// The same for an error.
pub fn hide_in(error: Error, given: &[String]) -> Error {
    let message = error.to_string();
    let hidden = hide(message.clone(), given);
    if hidden == message { error } else { Error::new(error.kind(), hidden) }
}
