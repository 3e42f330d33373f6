//! Why a value or a row cannot be used.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::row::MAX_ELEMENTS;
use super::text::quoted;
use super::value::LIST_MARK;

/// What skipped rows are counted under. Checkpoints store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    #[serde(rename = "missing a value")]
    Incomplete,
    #[serde(rename = "no --per value")]
    NoEntity,
    #[serde(rename = "no value")]
    NoValue,
    #[serde(rename = "not JSON")]
    NotJson,
    #[serde(rename = "not UTF-8")]
    NotUtf8,
    #[serde(rename = "not a JSON object")]
    NotObject,
    #[serde(rename = "not a number")]
    NotNumber,
    #[serde(rename = "not a time")]
    NotTime,
    #[serde(rename = "out of range")]
    OutOfRange,
    #[serde(rename = "stray quote")]
    StrayQuote,
    #[serde(rename = "too few cells")]
    TooFewCells,
    #[serde(rename = "too many cells")]
    TooManyCells,
    #[serde(rename = "unclear decimal mark")]
    UnclearMark,
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// Why a value cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    /// It is no number, time or boolean.
    NotNumber,
    /// It has a comma, whose meaning is unknown.
    Comma,
    /// It has a point, in an input of decimal commas.
    Point,
    /// It is a time, where only a number will do.
    TimeForNumber,
    /// It is no time in a known spelling.
    NotTime,
    /// It is not a whole number between these ends.
    OutOfRange(i128, i128),
    /// It is a list of more elements than `each` takes.
    LongList,
    /// It is missing, and the flag named does not allow that.
    Missing(&'static str),
}

impl Problem {
    pub fn cause(self) -> Cause {
        match self {
            Problem::NotNumber | Problem::TimeForNumber => Cause::NotNumber,
            Problem::Comma | Problem::Point => Cause::UnclearMark,
            Problem::NotTime => Cause::NotTime,
            Problem::OutOfRange(..) | Problem::LongList => Cause::OutOfRange,
            Problem::Missing(_) => Cause::NoValue,
        }
    }

    /// The field, the value, the cause and the way out.
    pub fn describe(self, field: &str, text: &[u8]) -> String {
        let value =
            if text.first() == Some(&LIST_MARK) { "a list".to_owned() } else { quoted(text) };
        format!("field {}: {}", quoted(field), self.complaint(&value))
    }

    /// The same, for the value of an expression.
    pub fn describe_computed(self, expression: &str) -> String {
        format!("{}: {}", quoted(expression), self.complaint("its value"))
    }

    fn complaint(self, value: &str) -> String {
        match self {
            Problem::NotNumber => format!(
                "{value} is not a number, time or boolean; if it stands for a missing value, name it with --null"
            ),
            Problem::Comma => format!(
                "the comma in {value} may mark decimals or thousands; for decimals pass --decimal-comma, for thousands save the file without them"
            ),
            Problem::Point => format!(
                "{value} has a point, but this input writes decimal commas; save it with one decimal mark and no thousands separators"
            ),
            Problem::TimeForNumber => {
                format!("{value} is a time, which only plain min and max can rank")
            }
            Problem::NotTime => format!(
                "{value} is not a time in a spelling that speaks for itself, or in the one given; describe it with --time-format, such as '%d/%m/%Y %H:%M'"
            ),
            Problem::OutOfRange(low, high) => format!(
                "{value} is not a whole number in the declared range {low}..{high}; widen the range or leave it out"
            ),
            Problem::LongList => format!(
                "the list has more than {MAX_ELEMENTS} elements, the most that each(…) takes"
            ),
            Problem::Missing(flag) => {
                format!("{value} is a missing value, which {flag} does not allow")
            }
        }
    }
}
