//! Why a value or a row cannot be used.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::row::MAX_ELEMENTS;
use super::text::{inert, quoted};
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
    #[serde(rename = "a placeholder")]
    Placeholder,
    #[serde(rename = "stray quote")]
    StrayQuote,
    #[serde(rename = "too far ahead")]
    TooFarAhead,
    #[serde(rename = "too few cells")]
    TooFewCells,
    #[serde(rename = "too many cells")]
    TooManyCells,
    #[serde(rename = "unclear date")]
    UnclearDate,
    #[serde(rename = "unclear decimal mark")]
    UnclearMark,
}

impl Cause {
    /// Whether such a row is sound, and only read wrongly, so that skipping it would lose it.
    pub fn is_misreading(self) -> bool {
        matches!(
            self,
            Cause::NotUtf8 | Cause::Placeholder | Cause::UnclearDate | Cause::UnclearMark
        )
    }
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
    /// It is a dash or the like, which may mean zero.
    Placeholder,
    /// It has a comma, whose meaning is unknown.
    UnclearComma,
    /// It has a decimal comma, in an input of points.
    Comma,
    /// It has a point, in an input of decimal commas.
    Point,
    /// It is a time, where only a number will do.
    TimeForNumber,
    /// It is no time in a known spelling.
    NotTime,
    /// It is a duration or a clock time, where a date is wanted too.
    NoDate,
    /// It needs to know whether days come first, or contradicts what is known.
    DateOrder(Option<bool>),
    /// It is compared with another field's value in a unit that does not convert.
    OtherUnit,
    /// It is not a whole number between these ends.
    OutOfRange(i128, i128),
    /// It is not from 0 to 1, and may be a percentage if true.
    NotProbability(bool),
    /// It is a time or an infinity, in a sum.
    NotSummable,
    /// It is missing, in an aggregate of a group.
    MissingMember,
    /// It is a list of more elements than `each` takes.
    LongList,
    /// It is missing, and the flag named does not allow that.
    Missing(&'static str),
}

impl Problem {
    pub fn cause(self) -> Cause {
        match self {
            Problem::Placeholder => Cause::Placeholder,
            Problem::DateOrder(_) => Cause::UnclearDate,
            Problem::NotNumber | Problem::TimeForNumber | Problem::OtherUnit => Cause::NotNumber,
            Problem::UnclearComma | Problem::Comma | Problem::Point => Cause::UnclearMark,
            Problem::NotTime | Problem::NoDate => Cause::NotTime,
            Problem::OutOfRange(..)
            | Problem::LongList
            | Problem::NotProbability(_)
            | Problem::NotSummable => Cause::OutOfRange,
            Problem::Missing(_) | Problem::MissingMember => Cause::NoValue,
        }
    }

    /// The field, the value, the cause and the way out.
    pub fn describe(self, field: &str, text: &[u8]) -> String {
        let value =
            if text.first() == Some(&LIST_MARK) { "a list".to_owned() } else { quoted(text) };
        let is_word = field.chars().all(|next| next.is_alphanumeric() || "_.".contains(next));
        let term = if is_word { field.to_owned() } else { format!("\"{field}\"") };
        format!("field {}: {}", quoted(field), self.complaint(&value, &term, &null_flag(text)))
    }

    /// The same, for the value of an expression.
    pub fn describe_computed(self, expression: &str) -> String {
        let term = format!("({expression})");
        format!("{}: {}", quoted(expression), self.complaint("its value", &term, "--null"))
    }

    /// `term` stands for the field or expression within another.
    fn complaint(self, value: &str, term: &str, null: &str) -> String {
        match self {
            Problem::NotNumber => format!(
                "{value} is not a number, time or boolean; if it stands for a missing value, pass {null}"
            ),
            Problem::Placeholder => format!(
                "{value} may mean zero or no value; pass {null} to take it as missing, and for zero also write coalesce(…, 0) around the field"
            ),
            Problem::UnclearComma => format!(
                "the comma in {value} may mark decimals or thousands, and nothing at the start of the input shows which; pass --decimal-comma or --thousands"
            ),
            Problem::Comma => format!(
                "{value} has a decimal comma; if all the input's numbers do, pass --decimal-comma, and else save it with one decimal mark"
            ),
            Problem::Point => format!(
                "{value} has a decimal point, but this input writes decimal commas; save it with one decimal mark"
            ),
            Problem::NoDate => format!(
                "{value} is a duration or a clock time, and has no date; join it to a column of dates, as in --time Date,Time, or take it as missing with {null}"
            ),
            Problem::DateOrder(None) => format!(
                "{value} may have the day or the month first, and nothing at the start of the input shows which; pass --time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"
            ),
            Problem::DateOrder(Some(day_first)) => format!(
                "{value} cannot have the {} first, as this input's other dates or --time-format do; save the dates in one order",
                if day_first { "day" } else { "month" }
            ),
            Problem::OtherUnit => format!(
                "{value} is compared with a value in another unit; convert one of them, or compare them as text with lower(…)"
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
            Problem::NotProbability(true) => format!(
                "{value} is no probability, which is from 0 to 1; if the values are percentages, pass --probability '{} / 100'",
                inert(term)
            ),
            Problem::NotProbability(false) => {
                format!("{value} is no probability, which is a number from 0 to 1, or up to 100%")
            }
            Problem::NotSummable => format!(
                "{value} is a time or an infinity, which has no sum; use --aggregate worst, or leave such rows out with --where"
            ),
            Problem::MissingMember => format!(
                "{value} is a missing value, which no aggregate of a group can hold; leave such rows out with --missing skip"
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

/// The flag that makes `text` a missing value, as a shell takes it.
fn null_flag(text: &[u8]) -> String {
    match str::from_utf8(text.trim_ascii()) {
        Ok(text) if text.len() <= 30 && inert(text) == text && !text.contains('\'') => {
            format!("--null='{text}'")
        }
        _ => "--null with it".to_owned(),
    }
}
