//! The members of a JSON object, with their values as they are written.

use std::borrow::Cow;

use jiter::{Jiter, JiterError};

/// Each name and its JSON, in order, as far as `object` is one.
pub fn members(object: &[u8]) -> Vec<(String, &[u8])> {
    let (mut json, mut members) = (Jiter::new(object).with_allow_inf_nan(), Vec::new());
    let mut read = || -> Result<(), JiterError> {
        let mut key = json.next_object()?.map(str::to_owned);
        while let Some(name) = key {
            let (peek, start) = (json.peek()?, json.current_index());
            json.known_skip(peek)?;
            members.push((name, &object[start..json.current_index()]));
            key = json.next_key()?.map(str::to_owned);
        }
        Ok(())
    };
    let _ = read();
    members
}

/// A value as a cell: a string without its quotes, nothing for null, and all else as it is.
pub fn member_text(json: &[u8]) -> Cow<'_, str> {
    match serde_json::from_slice::<Option<String>>(json) {
        Ok(text) => text.unwrap_or_default().into(),
        Err(_) => String::from_utf8_lossy(json),
    }
}
