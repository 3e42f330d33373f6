//! The one type for a value in a result, and how it is written as JSON and as plain text.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Index;

use serde::{Deserialize, Serialize};

use super::clock::format_time;
use super::value::Value;

/// A value in a job's result. A whole line of the result is an [`Object`](Datum::Object).
///
/// Index an object by name, and a list by position. A member that is not there is [`Missing`](Datum::Missing).
///
/// ```
/// use skystream::Datum;
///
/// let row = Datum::Object(vec![("price".into(), Datum::Decimal("59.90".into()))]);
/// assert_eq!(row["price"].as_f64(), Some(59.9));
/// assert_eq!(row["stars"], Datum::Missing);
/// assert_eq!(row.to_json(), r#"{"price":59.90}"#);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Datum<'a> {
    /// No value: `null` in JSON.
    #[default]
    Missing,
    /// True or false.
    Boolean(bool),
    /// A whole number. A computed number is an `Integer` whenever it has no fraction.
    Integer(i128),
    /// A computed number, or a float of a typed input. It is never NaN.
    Float(f64),
    /// A number with its digits as they were written, in JSON's syntax.
    Decimal(Cow<'a, str>),
    /// Nanoseconds since 1970, in UTC.
    Time(i128),
    /// A text.
    Text(Cow<'a, str>),
    /// A list.
    List(Vec<Datum<'a>>),
    /// Values by name, in the order in which they are written.
    Object(Vec<(Cow<'a, str>, Datum<'a>)>),
    /// JSON that has not been taken apart. A program gets this variant only for JSON that no other
    /// variant can hold, such as a string with half a surrogate pair.
    Json(Cow<'a, [u8]>),
}

impl<'a> Datum<'a> {
    /// The text, if the value is a [`Text`](Datum::Text).
    pub fn as_str(&self) -> Option<&str> {
        if let Datum::Text(text) = self { Some(text) } else { None }
    }

    /// The number, if the value is an [`Integer`](Datum::Integer) that fits.
    pub fn as_i64(&self) -> Option<i64> {
        if let Datum::Integer(whole) = *self { whole.try_into().ok() } else { None }
    }

    /// The nearest float, if the value is a number of any kind.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Datum::Integer(whole) => Some(*whole as f64),
            Datum::Float(float) => Some(*float),
            Datum::Decimal(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// The value as JSON. A time is a string in RFC 3339, and an infinity is `1e999` or `-1e999`.
    pub fn to_json(&self) -> String {
        let mut json = Vec::new();
        self.write_json(&mut json);
        String::from_utf8(json).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
    }

    /// A number from its `digits`, which are in JSON's syntax.
    pub(crate) fn number(digits: Cow<'a, str>) -> Datum<'a> {
        // An integer would lose the sign of `-0`.
        let whole = digits.parse().ok().filter(|&whole| whole != 0 || digits == "0");
        whole.map_or(Datum::Decimal(digits), Datum::Integer)
    }

    /// A text, or a missing value if the text is empty.
    pub(crate) fn filled(text: Cow<'a, str>) -> Datum<'a> {
        if text.is_empty() { Datum::Missing } else { Datum::Text(text) }
    }

    /// The value as one cell of text. A missing value is empty, and a list or an object is JSON.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self {
            Datum::Missing => Cow::default(),
            Datum::Text(text) | Datum::Decimal(text) => Cow::Borrowed(text),
            Datum::Time(tick) => format_time(*tick).into(),
            Datum::Json(json) => String::from_utf8_lossy(json),
            _ => self.to_json().into(),
        }
    }

    pub(crate) fn write_json(&self, out: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        match self {
            Datum::Missing => out.extend_from_slice(b"null"),
            Datum::Boolean(truth) => _ = write!(out, "{truth}"),
            Datum::Integer(whole) => _ = serde_json::to_writer(out, whole),
            Datum::Float(float) if float.is_infinite() => _ = write!(out, "{}e999", float.signum()),
            Datum::Float(float) => {
                let start = out.len();
                Value::Number((*float).into()).write(out);
                if !out[start..].iter().any(|byte| b".e".contains(byte)) {
                    out.extend_from_slice(b".0");
                }
            }
            Datum::Decimal(digits) => out.extend_from_slice(digits.as_bytes()),
            Datum::Time(tick) => write_string(&format_time(*tick), out),
            Datum::Text(text) => write_string(text, out),
            Datum::List(items) => {
                out.push(b'[');
                for (position, item) in items.iter().enumerate() {
                    if position > 0 {
                        out.push(b',');
                    }
                    item.write_json(out);
                }
                out.push(b']');
            }
            Datum::Object(members) => {
                let mut object = JsonObject::new(out);
                members.iter().for_each(|(name, value)| object.value(name, value));
                object.close();
            }
            Datum::Json(json) => out.extend_from_slice(json),
        }
    }

    /// A copy that borrows nothing.
    pub(crate) fn into_owned(self) -> Datum<'static> {
        match self {
            Datum::Missing => Datum::Missing,
            Datum::Boolean(truth) => Datum::Boolean(truth),
            Datum::Integer(whole) => Datum::Integer(whole),
            Datum::Float(float) => Datum::Float(float),
            Datum::Decimal(digits) => Datum::Decimal(digits.into_owned().into()),
            Datum::Time(tick) => Datum::Time(tick),
            Datum::Text(text) => Datum::Text(text.into_owned().into()),
            Datum::List(items) => Datum::List(items.into_iter().map(Datum::into_owned).collect()),
            Datum::Object(members) => Datum::Object(Vec::from_iter(
                members
                    .into_iter()
                    .map(|(name, value)| (name.into_owned().into(), value.into_owned())),
            )),
            Datum::Json(json) => Datum::Json(json.into_owned().into()),
        }
    }
}

impl<'a> Index<&str> for Datum<'a> {
    type Output = Datum<'a>;

    fn index(&self, name: &str) -> &Datum<'a> {
        let Datum::Object(members) = self else { return &Datum::Missing };
        members.iter().rfind(|(own, _)| own == name).map_or(&Datum::Missing, |(_, value)| value)
    }
}

impl<'a> Index<usize> for Datum<'a> {
    type Output = Datum<'a>;

    fn index(&self, position: usize) -> &Datum<'a> {
        let Datum::List(items) = self else { return &Datum::Missing };
        items.get(position).unwrap_or(&Datum::Missing)
    }
}

/// Appends the members of one JSON object, in order.
pub struct JsonObject<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> JsonObject<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> JsonObject<'a> {
        out.push(b'{');
        JsonObject { out, is_empty: true }
    }

    /// Writes a member's name, and returns the buffer to which the caller must append its value.
    pub fn member(&mut self, name: &str) -> &mut Vec<u8> {
        self.member_with(name, write_string)
    }

    /// As `member`, but `write` appends the name as a JSON string.
    #[inline(always)]
    pub fn member_with(&mut self, name: &str, write: impl Fn(&str, &mut Vec<u8>)) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
        write(name, self.out);
        self.out.push(b':');
        self.out
    }

    pub fn value(&mut self, name: &str, value: &Datum) {
        value.write_json(self.member(name));
    }

    pub fn text(&mut self, name: &str, text: &str) {
        write_string(text, self.member(name));
    }

    /// Adds a member whose `value` already displays as valid JSON, such as a number.
    pub fn literal(&mut self, name: &str, value: impl std::fmt::Display) {
        let _ = write!(self.member(name), "{value}");
    }

    pub fn close(self) {
        self.out.push(b'}');
    }
}

/// Whether `text` can stand in a JSON string without any escape.
#[inline]
pub fn needs_no_escape(text: &[u8]) -> bool {
    text.iter()
        .fold(true, |is_plain, &byte| is_plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\'))
}

/// Appends a `text` that [`needs_no_escape`] as a JSON string.
#[inline]
pub fn write_plain_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Appends `text` as a JSON string.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    if needs_no_escape(text.as_bytes()) {
        return write_plain_string(text, out);
    }
    // Writing a string to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}
