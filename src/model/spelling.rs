//! Reads the text of a cell as a number, a time or a missing value.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::decimal::Decimal;
use super::score::{Number, Score};
use super::text::quoted;
use super::time_spelling::TimeSpelling;

/// Stands before each element in the text of a list. It is never part of UTF-8.
pub const LIST_MARK: u8 = 0xff;

/// Floats hold every whole number below this.
const EXACT_WHOLE: f64 = (1u64 << 53) as f64;

/// The elements of a list, or a single value.
pub fn elements(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == LIST_MARK).skip(usize::from(text.first() == Some(&LIST_MARK)))
}

/// How an input writes fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    /// `1.5`.
    #[default]
    Point,
    /// `1,5`.
    Comma,
    /// Both: JSON's own numbers have a point, whatever its strings have.
    Either,
}

impl DecimalMark {
    /// The mark that `text` proves. `1,234` and `1.234` might hold a thousands separator.
    pub fn proven_by(text: &[u8]) -> Option<DecimalMark> {
        let text = text.trim_ascii();
        let position = text.iter().position(|byte| b".,".contains(byte))?;
        Decimal::parse_with(text, text[position])?;
        let whole = text[..position].strip_prefix(b"-").unwrap_or(&text[..position]);
        let ambiguous =
            text.len() - position == 4 && (1..=3).contains(&whole.len()) && whole[0] != b'0';
        let mark = if text[position] == b',' { DecimalMark::Comma } else { DecimalMark::Point };
        (!ambiguous && position + 1 < text.len()).then_some(mark)
    }
}

/// What a cell holds.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    /// Nothing.
    Missing,
    /// A number; true is 1 and false 0.
    Number(Number),
    /// A time, in seconds since 1970 with the nanoseconds as the remainder.
    Time(Number),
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
    /// It is missing, and the flag named does not allow that.
    Missing(&'static str),
}

impl Problem {
    /// A few words that rows with this problem are counted under.
    pub fn cause(self) -> &'static str {
        match self {
            Problem::NotNumber | Problem::TimeForNumber => "not a number",
            Problem::Comma | Problem::Point => "unclear decimal mark",
            Problem::NotTime => "not a time",
            Problem::OutOfRange(..) => "out of range",
            Problem::Missing(_) => "no value",
        }
    }

    /// The field, the value, the cause and the way out.
    pub fn describe(self, field: &str, text: &[u8]) -> String {
        let value =
            if text.first() == Some(&LIST_MARK) { "a list".to_owned() } else { quoted(text) };
        let complaint = match self {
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
            Problem::Missing(flag) => {
                format!("{value} is a missing value, which {flag} does not allow")
            }
        };
        format!("field {}: {complaint}", quoted(field))
    }
}

/// How the values of one input are written.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    /// How it writes fractions.
    pub decimal_mark: DecimalMark,
    /// How it writes times.
    pub time: TimeSpelling,
    null_words: Vec<Vec<u8>>,
    null_numbers: Vec<Score>,
    /// Whether what looks like a number may be a missing value or a time.
    numbers_may_mislead: bool,
}

impl Spelling {
    /// A spelling in which `nulls` also stand for a missing value.
    pub fn new(time: TimeSpelling, nulls: &[String]) -> Spelling {
        let null_words: Vec<Vec<u8>> = nulls.iter().map(|null| null.trim().into()).collect();
        let lenient = Spelling { decimal_mark: DecimalMark::Either, ..Spelling::default() };
        let null_numbers: Vec<Score> = null_words
            .iter()
            .filter_map(|word| lenient.number(word).ok())
            .map(Score::lowest)
            .collect();
        let numbers_may_mislead = !null_numbers.is_empty() || time.is_all_digits();
        Spelling {
            numbers_may_mislead,
            decimal_mark: DecimalMark::Point,
            time,
            null_words,
            null_numbers,
        }
    }

    /// Whether whatever looks like a number is one.
    pub fn is_plain(&self) -> bool {
        !self.numbers_may_mislead
    }

    /// The common case, quickly: a float that needs no second look.
    #[inline(always)]
    pub fn plain_number(&self, text: &[u8]) -> Option<f64> {
        if text.len() <= 2 || self.decimal_mark == DecimalMark::Comma {
            return small_whole(text).map(f64::from);
        }
        fast_float2::parse(text).ok().filter(|value: &f64| value.abs() < EXACT_WHOLE)
    }

    /// Whether `text` stands for no value.
    #[inline]
    pub fn is_missing(&self, text: &[u8]) -> bool {
        let text = text.trim_ascii();
        (text.len() <= 4 || !self.null_words.is_empty()) && self.spells_missing(text)
    }

    fn spells_missing(&self, text: &[u8]) -> bool {
        let usual = text.len() <= 4
            && ["", "null", "na", "n/a", "nan"]
                .iter()
                .any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
        let is_null_number = || {
            self.number(text).is_ok_and(|number| self.null_numbers.contains(&Score::lowest(number)))
        };
        usual
            || self.null_words.iter().any(|word| word == text)
            || !self.null_numbers.is_empty() && is_null_number()
    }

    /// Reads a cell.
    pub fn value(&self, text: &[u8]) -> Result<Value, Problem> {
        let text = text.trim_ascii();
        if self.is_missing(text) {
            return Ok(Value::Missing);
        }
        let is_compact_time = self.time.is_all_digits() && self.time.parse(text).is_some();
        match if is_compact_time { Err(Problem::NotNumber) } else { self.number(text) } {
            Ok(number) if number.nearest.is_nan() => Ok(Value::Missing),
            Ok(number) => Ok(Value::Number(number)),
            Err(_) if text.eq_ignore_ascii_case(b"true") => Ok(Value::Number(1.into())),
            Err(_) if text.eq_ignore_ascii_case(b"false") => Ok(Value::Number(0.into())),
            Err(problem) => match self.time.written(text) {
                Some(tick) => Ok(Value::Time(Number {
                    nearest: tick.div_euclid(1_000_000_000) as f64,
                    remainder: tick.rem_euclid(1_000_000_000) as i64,
                })),
                None if problem == Problem::NotNumber && looks_like_date(text) => {
                    Err(Problem::NotTime)
                }
                None => Err(problem),
            },
        }
    }

    /// The exact value of `text`, which reads as `number`, unless that is infinite.
    pub fn decimal(&self, text: &[u8], number: Number) -> Option<Decimal> {
        let mark = if text.contains(&b',') { b',' } else { b'.' };
        let written = || Decimal::parse_with(&normalized(text.trim_ascii(), false), mark);
        number
            .nearest
            .is_finite()
            .then(|| written().unwrap_or(Decimal::from_whole(number.nearest as i128)))
    }

    fn number(&self, text: &[u8]) -> Result<Number, Problem> {
        let number = parse_number(&normalized(text, true));
        let (comma, point) = (text.contains(&b','), text.contains(&b'.'));
        let is_grouped = || {
            text.iter().any(u8::is_ascii_digit)
                && text.iter().all(|byte| b"0123456789,.-+".contains(byte))
        };
        match (number, self.decimal_mark) {
            (Some(_), DecimalMark::Comma) if point => Err(Problem::Point),
            (Some(_), DecimalMark::Point) if comma => Err(Problem::Comma),

            (Some(number), _) => Ok(number),
            (None, DecimalMark::Comma) if comma && point && is_grouped() => Err(Problem::Point),
            (None, _) if comma && is_grouped() => Err(Problem::Comma),
            (None, _) => Err(Problem::NotNumber),
        }
    }
}

/// `text` with a hyphen for a typographic minus and, if asked, a point for each comma.
fn normalized(text: &[u8], points: bool) -> SmallVec<[u8; 48]> {
    let (sign, digits) =
        text.strip_prefix("−".as_bytes()).map_or((None, text), |digits| (Some(b'-'), digits));
    sign.into_iter()
        .chain(digits.iter().map(|&byte| if points && byte == b',' { b'.' } else { byte }))
        .collect()
}

/// Reads a number with a decimal point. Whole numbers of 64 bits are exact, however written.
pub fn parse_number(text: &[u8]) -> Option<Number> {
    let nearest: f64 = fast_float2::parse(text).ok()?;
    let whole = (nearest.abs() >= EXACT_WHOLE).then(|| Decimal::parse(text)?.whole()).flatten();
    Some(whole.map_or(nearest.into(), Number::whole))
}

/// Reads up to nine digits.
#[inline(always)]
pub fn small_whole(text: &[u8]) -> Option<i32> {
    let digit = |byte: u8| i32::from(byte.wrapping_sub(b'0'));
    if let (1..=2, Some(&first), Some(&last)) = (text.len(), text.first(), text.last()) {
        // Without a branch on the length, which varies from row to row.
        return (digit(first).max(digit(last)) <= 9)
            .then_some(digit(last) + 10 * digit(first) * (text.len() as i32 - 1));
    }
    let is_short = (1..=9).contains(&text.len());
    text.iter()
        .try_fold(0, |value, &byte| {
            (is_short && digit(byte) <= 9).then(|| 10 * value + digit(byte))
        })
        .filter(|_| is_short)
}

fn looks_like_date(text: &[u8]) -> bool {
    let digit_runs =
        text.split(|byte| !byte.is_ascii_digit()).filter(|run| !run.is_empty()).count();
    digit_runs >= 3 && text.iter().any(|byte| b"-./:".contains(byte))
        || digit_runs == 2 && text.iter().any(|byte| b":/".contains(byte))
}

/// The text of a cell for people, with a list's elements between commas.
pub fn display(text: &[u8]) -> Cow<'_, str> {
    if text.first() != Some(&LIST_MARK) {
        return String::from_utf8_lossy(text.trim_ascii());
    }
    elements(text).map(String::from_utf8_lossy).collect::<Vec<_>>().join(", ").into()
}
