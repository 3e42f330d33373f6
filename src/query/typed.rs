//! Values as JSON.

use std::cmp::Reverse;

use crate::model::{LIST_MARK, Score, Value, display, elements, key_parts};

/// A value that `--select` or `--sort` has asked for.
pub enum Typed {
    Missing,
    /// A number, a time or a boolean, and how it was written if it had a unit.
    Value(Value<'static>, Option<String>),
    /// A size or duration with words that its number would lose, as in `512GB SSD`. It sorts by the number.
    Labelled(Value<'static>, String),
    /// A text, a list or an object.
    Text(Vec<u8>),
}

impl Typed {
    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Typed::Text(text) if !text.starts_with(b"{") && str::from_utf8(text).is_ok() => {
                _ = serde_json::to_writer(out, &display(text))
            }
            Typed::Text(text) => write_nested(text, out),
            Typed::Labelled(_, text) => _ = serde_json::to_writer(out, text),
            _ => write_typed(self.cell().as_bytes(), out),
        }
    }

    /// As a cell of CSV.
    pub fn cell(&self) -> String {
        let mut text = Vec::new();
        match self {
            Typed::Missing => {}
            Typed::Value(value, _) => value.write(&mut text),
            Typed::Text(written) => text.extend(written),
            Typed::Labelled(_, written) => text.extend(written.bytes()),
        }
        display(&text).into_owned()
    }

    /// For people: with its unit, and without the last digits of a float.
    pub fn shown(&self) -> String {
        match self {
            Typed::Value(_, Some(written)) => written.clone(),
            Typed::Value(Value::Number(number), _)
                if number.nearest.abs() < 1e5 && self.cell().len() > 12 =>
            {
                let rounded =
                    format!("{:.5e}", number.nearest).parse::<f64>().unwrap_or(number.nearest);
                Typed::Value(Value::Number(rounded.into()), None).cell()
            }
            _ => self.cell(),
        }
    }

    /// Its place in an order in which the lowest lead, or the `highest`.
    pub fn sorted(self, highest: bool) -> Sorted {
        match (self, highest) {
            (Typed::Missing, _) => Sorted::Missing,
            (Typed::Value(value, _) | Typed::Labelled(value, _), _) => {
                Sorted::Number(value.number().map(if highest {
                    Score::highest
                } else {
                    Score::lowest
                }))
            }
            (Typed::Text(text), false) => Sorted::Text(text),
            (Typed::Text(text), true) => Sorted::ReversedText(Reverse(text)),
        }
    }
}

/// Numbers come before texts, and missing values last, whichever way an order runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sorted {
    Number(Option<Score>),
    Text(Vec<u8>),
    ReversedText(Reverse<Vec<u8>>),
    Missing,
}

/// As [`write_typed`], but an object stays one.
fn write_nested(text: &[u8], out: &mut Vec<u8>) {
    match serde_json::from_slice::<serde_json::Map<_, _>>(text) {
        Ok(object) => _ = serde_json::to_writer(out, &object),
        Err(_) if text.first() == Some(&LIST_MARK) => write_list(elements(text), write_nested, out),
        Err(_) => write_typed(text, out),
    }
}

fn write_list<T: AsRef<[u8]>>(
    parts: impl Iterator<Item = T>,
    write: fn(&[u8], &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    for (index, part) in parts.enumerate() {
        out.push(if index == 0 { b'[' } else { b',' });
        write(part.as_ref(), out);
    }
    out.push(b']');
}

/// Appends a text as the JSON value that it spells. `007` stays a text, since it is no JSON number.
pub fn write_typed(text: &[u8], out: &mut Vec<u8>) {
    let is_number = || serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
    match (text, key_parts(text)) {
        (_, Some(parts)) => write_list(parts, write_typed, out),
        ([LIST_MARK, ..], _) => write_list(elements(text), write_typed, out),
        ([], _) => out.extend_from_slice(b"null"),
        (b"inf" | b"-inf", _) => out.extend(text[..text.len() - 3].iter().chain(b"1e999")),
        (b"true" | b"false", _) => out.extend_from_slice(text),
        ([b'0'..=b'9' | b'-', ..], _) if is_number() => out.extend_from_slice(text),
        _ => _ = serde_json::to_writer(out, &String::from_utf8_lossy(text)),
    }
}
