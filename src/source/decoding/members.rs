//! The members of a JSON object, with their values as they are written.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};

use crate::model::Datum;

/// The deepest nesting that `take_apart` parses, so that no record can overflow the stack.
const MOST_DEPTH: usize = 100;

/// The name and raw JSON of each member of `object`, in order. Stops silently at the first syntax error.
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

/// A JSON value as cell text: a string is unquoted, null becomes empty, and anything else stays as written.
pub fn member_text(json: &[u8]) -> Cow<'_, str> {
    match serde_json::from_slice::<Option<String>>(json) {
        Ok(text) => text.unwrap_or_default().into(),
        Err(_) => String::from_utf8_lossy(json),
    }
}

/// A value with its type. A list or an object stays JSON.
pub fn member_value(json: &[u8]) -> Datum<'_> {
    match json {
        b"null" => Datum::Missing,
        b"true" | b"false" => Datum::Boolean(json == b"true"),
        [b'"', ..] => serde_json::from_slice(json).map_or(Datum::Json(json.into()), Datum::Text),
        [b'0'..=b'9' | b'-', ..] => Datum::number(String::from_utf8_lossy(json)),
        _ => Datum::Json(json.into()),
    }
}

/// Each name in `object`, with its [value](member_value).
pub fn typed_members(object: &[u8]) -> Vec<(Cow<'static, str>, Datum<'static>)> {
    let member = |(name, json): (String, &[u8])| (name.into(), member_value(json).into_owned());
    members(object).into_iter().map(member).collect()
}

/// Parses each `Datum::Json` within `value` into lists and objects. JSON that is too deep, or has a string that is not
/// valid Unicode, stays unparsed.
pub fn take_apart(value: &mut Datum<'static>) {
    match value {
        Datum::List(items) => items.iter_mut().for_each(take_apart),
        Datum::Object(members) => members.iter_mut().for_each(|(_, value)| take_apart(value)),
        Datum::Json(text) => {
            let mut json = Jiter::new(text);
            if let Some(parts) = json.peek().ok().and_then(|peek| parsed(&mut json, peek, 0)) {
                *value = parts;
            }
        }
        _ => {}
    }
}

fn parsed(json: &mut Jiter, peek: Peek, depth: usize) -> Option<Datum<'static>> {
    match peek {
        _ if depth > MOST_DEPTH => None,
        Peek::String => Some(Datum::Text(json.known_str().ok()?.to_owned().into())),
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), json.known_array().ok()?);
            while let Some(peek) = next {
                items.push(parsed(json, peek, depth + 1)?);
                next = json.array_step().ok()?;
            }
            Some(Datum::List(items))
        }
        Peek::Object => {
            let (mut members, mut key) = (Vec::new(), json.known_object().ok()?.map(str::to_owned));
            while let Some(name) = key {
                let peek = json.peek().ok()?;
                members.push((name.into(), parsed(json, peek, depth + 1)?));
                key = json.next_key().ok()?.map(str::to_owned);
            }
            Some(Datum::Object(members))
        }
        _ => {
            let start = json.current_index();
            json.known_skip(peek).ok()?;
            Some(member_value(json.slice_to_current(start)).into_owned())
        }
    }
}
