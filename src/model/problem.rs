//! Why a value or a row cannot be used.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::numbering::MAX_ELEMENTS;
use super::spelling::digits::{Digits, digits_length};
use super::text::{inert, literal, quoted, shell_word, term};
use super::value::LIST_MARK;

/// What skipped rows are counted under. Checkpoints store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    #[serde(rename = "doubted")]
    Doubted,
    #[serde(rename = "missing a value")]
    Incomplete,
    /// The job asks for something that has no meaning. Such a row ends the job even under `--on-error skip`.
    #[serde(rename = "misused")]
    Misused,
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
    #[serde(rename = "not calculated")]
    NotCalculated,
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
    #[serde(rename = "too late")]
    TooLate,
    #[serde(rename = "too many cells")]
    TooManyCells,
    #[serde(rename = "unavailable")]
    Unavailable,
    #[serde(rename = "unclear date")]
    UnclearDate,
    #[serde(rename = "unclear decimal mark")]
    UnclearMark,
}

impl Cause {
    /// Whether the whole record is malformed, so that the row is bad whatever the query is.
    pub fn is_of_record(self) -> bool {
        use Cause::{NotJson, NotObject, NotUtf8, StrayQuote, TooFewCells, TooManyCells};
        matches!(self, NotJson | NotObject | NotUtf8 | StrayQuote | TooFewCells | TooManyCells)
    }

    /// Whether the row is probably valid, and only read wrongly. Skipping it would lose data, so errors do not
    /// suggest that.
    pub fn is_misreading(self) -> bool {
        use Cause::*;
        matches!(self, Misused | NotCalculated | NotUtf8 | Placeholder | UnclearDate | UnclearMark)
    }

    /// The error with which such a row ends its job.
    pub fn error(self, message: impl Into<String>) -> Error {
        if self == Cause::Misused { Error::usage(message) } else { Error::data(message) }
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
    /// The value is not a number, a time or a boolean.
    NotNumber,
    /// The value is a list with an element that is not a number.
    NotNumbers,
    /// A retraction lacks its `--latest-by` value, so it names no row to delete.
    Unnamed,
    /// The value is a dash or the like, which may mean zero.
    Placeholder,
    /// The value has a comma or a point, whose meaning is unknown.
    UnclearMark,
    /// The value has a decimal comma, and nothing has shown the input's decimal mark.
    Comma,
    /// The value has a decimal comma, in an input that is known to have decimal points.
    CommaAmongPoints,
    /// The value has a point, in an input of decimal commas.
    Point,
    /// The value is a time, where only a number will do.
    TimeForNumber,
    /// The value is a time, but the field's first values are numbers. `NumberAmongTimes` is the reverse.
    TimeAmongNumbers,
    NumberAmongTimes,
    /// The value is a time, and is compared with a number too small to be one.
    TimeAgainstNumber,
    /// The value is a number too small to be a time, and is compared with a time.
    NumberAgainstTime,
    /// The query wants an element of the value, which is not a list.
    NotList,
    /// The value is Debezium's placeholder for a value that the database did not log.
    Unavailable,
    /// The value is a decimal in base64, without the schema that gives its scale.
    Base64,
    /// The unit given to `with_unit` is not a duration or a size.
    NotUnit,
    /// The value is no time in a known spelling.
    NotTime,
    /// The value is a duration or a clock time, where a date is wanted too.
    NoDate,
    /// With `None`, the date may have the day or the month first. With `Some(day_first)`, it contradicts the known
    /// order.
    DateOrder(Option<bool>),
    /// The value is compared with another field's value in a unit that does not convert.
    OtherUnit,
    /// The value is not a whole number between these ends.
    OutOfRange(i128, i128),
    /// The value is not from 0 to 1. The flag says whether it could be a percentage.
    NotProbability(bool),
    /// The value is a time or an infinity, in a sum.
    NotSummable,
    /// The value is infinitely good, in a volume.
    Boundless,
    /// The value is missing, in an aggregate of a group.
    MissingMember,
    /// The value is a list of more elements than `each` takes.
    LongList,
    /// The value is missing, and the flag named does not allow that.
    Missing(&'static str),
}

impl Problem {
    pub fn cause(self) -> Cause {
        use Problem::*;
        match self {
            Placeholder => Cause::Placeholder,
            DateOrder(_) => Cause::UnclearDate,
            NotNumber | NotNumbers | TimeForNumber | TimeAmongNumbers | NotUnit | NotList
            | OtherUnit => Cause::NotNumber,
            TimeAgainstNumber | Unnamed | Base64 => Cause::Misused,
            Unavailable => Cause::Unavailable,
            UnclearMark | Comma | CommaAmongPoints | Point => Cause::UnclearMark,
            NumberAmongTimes | NumberAgainstTime | NotTime | NoDate => Cause::NotTime,
            OutOfRange(..) | LongList | NotProbability(_) | Boundless | NotSummable => {
                Cause::OutOfRange
            }
            Missing(_) | MissingMember => Cause::NoValue,
        }
    }

    /// The error message for a `field` with this `text`: the value, what is wrong with it, and how to fix that.
    pub fn describe(self, field: &str, text: &[u8]) -> String {
        let value =
            if text.first() == Some(&LIST_MARK) { "a list".to_owned() } else { quoted(text) };
        let term = term(field);
        let is_unread =
            matches!(self, Problem::NotNumber | Problem::Placeholder | Problem::NotTime);
        let complaint = match text.trim_ascii() {
            [LIST_MARK, ..] | [b'[', .., b']'] if is_unread => format!(
                "it is a list, where one value is wanted; name an element, as in {term}[0], or use list_min, list_max, list_sum, list_avg or list_median"
            ),
            text if is_unread && let Some(member) = first_member(text) => {
                let term = format!("{term}.\"{member}\"");
                format!(
                    "{value} is an object, where one value is wanted; name its member, as in {}",
                    inert(&term)
                )
            }
            text if is_unread && ["±", "+/-", "+-"].iter().any(|sign| sign.as_bytes() == text) => {
                format!(
                    "{value} stands between a value and its error, and has been taken for a cell; name every cell of a row with --columns, or save the table as CSV"
                )
            }
            b"..." | b".." | b"\xe2\x80\xa6" | b"\xc2\xb7" if is_unread => format!(
                "{value} stands for rows or columns that were left out in printing; print the whole table, or save it as CSV"
            ),
            text if self == Problem::UnclearMark
                && let Some(start) = text.iter().position(u8::is_ascii_digit) =>
            {
                let digits = &text[start..start + digits_length(&text[start..])];
                let [point, comma] = [b'.', b','].map(|mark| {
                    Digits::read(digits, mark).map_or(f64::NAN, |digits| digits.value.to_f64())
                });
                format!(
                    "the {} in {value} may mark decimals or thousands, and nothing at the start of the input shows which; pass --decimal-comma for {comma}, or --thousands for {point}",
                    if digits.contains(&b',') { "comma" } else { "point" }
                )
            }
            text if is_unread && let Some(separator) = separator_of_numbers(text) => format!(
                "{value} holds several numbers, where one is wanted; take one, as in split_part({term}, '{separator}', 1)"
            ),
            text if matches!(self, Problem::NotNumber | Problem::NotTime)
                && may_mean_missing(text) =>
            {
                format!(
                    "{value} is not a number, time or boolean; if it stands for a missing value, pass {}",
                    null_flag(text)
                )
            }
            text if self == Problem::NotNumber && text.len() <= 30 => {
                let text = literal(&String::from_utf8_lossy(text));
                format!(
                    "{value} is not a number, time or boolean; if it stands for a number, say which, as in if({term} = {text}, 0, {term}), or leave such rows out with --where {}",
                    shell_word(&format!("{term} != {text} or {term} is missing"))
                )
            }
            text if self == Problem::NotTime && !text.iter().any(u8::is_ascii_digit) => {
                format!(
                    "{value} is not a time; write the time that it stands for, or remove the row"
                )
            }
            text => self.complaint(&value, &term, &null_flag(text)),
        };
        format!("field {}: {complaint}", quoted(field))
    }

    /// As `describe`, for the value of an expression.
    pub fn describe_computed(self, expression: &str) -> String {
        let term = format!("({expression})");
        format!("{}: {}", quoted(expression), self.complaint("its value", &term, "--null"))
    }

    /// The message after the field's name. `term` is the field or expression as it would be typed inside another
    /// expression, and `null` the flag that would make the value missing.
    fn complaint(self, value: &str, term: &str, null: &str) -> String {
        match self {
            Problem::NotNumber => format!(
                "{value} is not a number, time or boolean; convert it with if(…) or split_part(…), or leave such rows out with --where"
            ),
            Problem::NotNumbers => format!(
                "{value} has an element that is no number; if that element stands for a missing value, name it with --null"
            ),
            Problem::NotList => format!(
                "{value} is no list, and so has no element; a list is written as in JSON: [2.5, -4]"
            ),
            Problem::Unnamed => {
                "this delete lacks the value, so nothing says which row it takes back; give --latest-by the table's primary key, or have the database log whole rows (REPLICA IDENTITY FULL)".to_owned()
            }
            Problem::Unavailable => {
                "the database left this large value out of its change, as it had not changed; have it log whole rows, with ALTER TABLE … REPLICA IDENTITY FULL".to_owned()
            }
            Problem::Base64 => {
                "the value looks like a decimal in base64, whose scale only a schema gives; set decimal.handling.mode=string in the connector, or schemas.enable=true in its converter".to_owned()
            }
            Problem::NumberAgainstTime => format!(
                "{value} is a small number, and is compared with a time; pass --time-unit spreadsheet for a spreadsheet's day numbers, --time-format '%Y' for years, or --time-unit s for seconds since 1970; for days since 1970, compare {term} * 86400"
            ),
            Problem::CommaAmongPoints => format!(
                "{value} has a decimal comma, but this input writes decimal points; save it with one decimal mark, or convert with if(contains({term}, ','), concat(split_part({term}, ',', 1), '.', split_part({term}, ',', 2)), {term}) + 0"
            ),
            Problem::Placeholder => format!(
                "{value} may mean zero or no value; pass {null} to take it as missing, and for zero also write coalesce(…, 0) around the field"
            ),
            Problem::UnclearMark => format!(
                "{value} may have decimals or thousands; pass --decimal-comma or --thousands"
            ),
            Problem::TimeAmongNumbers => format!(
                "{value} is a date among numbers, as a spreadsheet makes of 1.2 or 3-4; write the number that it was"
            ),
            Problem::NumberAmongTimes => format!(
                "{value} is a number among times; write the time that it stands for, or if it is a placeholder for no time, pass {null}"
            ),
            Problem::TimeAgainstNumber => format!(
                "{value} is a time, and a bare number beside it would be seconds since 1970; write a date in single quotes, as in {} >= '2024-01-01'",
                inert(term)
            ),
            Problem::NotUnit => format!(
                "{value} is no unit of duration or size, such as ms, MB or ops/s; leave such rows out with --where"
            ),
            Problem::Comma => format!(
                "{value} has a decimal comma; if all the input's numbers do, pass --decimal-comma, and else save it with one decimal mark"
            ),
            Problem::Point => format!(
                "{value} has a decimal point, but this input writes decimal commas; save it with one decimal mark"
            ),
            Problem::NoDate => format!(
                "{value} is a duration or a clock time, and has no date; join it to a column of dates, as in --time Date,Time"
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
            Problem::Boundless => format!("{value} is infinitely good, so the front has no volume; if it stands for a missing value, pass {null}"),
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

/// The name of the first member, if `text` is a JSON object.
fn first_member(text: &[u8]) -> Option<String> {
    jiter::Jiter::new(text).next_object().ok()?.map(str::to_owned)
}

/// The separator, if `text` holds several numbers, as `19.2,24.6` or `1920x1080` does.
fn separator_of_numbers(text: &[u8]) -> Option<char> {
    let text = str::from_utf8(text).ok()?;
    let is_number = |part: &str| part.trim().parse::<f64>().is_ok();
    if text.starts_with("0x") {
        return None;
    }
    [',', ';', '|', 'x', ' ']
        .into_iter()
        .find(|&separator| text.contains(separator) && text.split(separator).all(is_number))
}

/// Whether people write `text` for a value that they do not have. `Free` and `Unlimited` are values.
fn may_mean_missing(text: &[u8]) -> bool {
    const WORDS: &str = "na nan nat nd nr ns nc nv ka null nil none missing unknown unk undefined \
        undisclosed unavailable unspecified empty blank void tbd tba pending err error fail failed \
        invalid offline timeout dnf dns oom x xx xxx m";
    let text = String::from_utf8_lossy(text).to_lowercase();
    let letters = String::from_iter(text.chars().filter(|next| next.is_alphanumeric()));
    letters.is_empty()
        || WORDS.split_whitespace().any(|word| word == letters)
        || ["not ", "not_", "no ", "no_", "nodata", "#"].iter().any(|start| text.starts_with(start))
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
