//! Reads the text of a cell as a typed value.

use smallvec::SmallVec;

use super::conventions::{Conventions, DecimalMark};
use super::decimal::{Decimal, small_whole};
use super::problem::Problem;
use super::score::{Number, Score};
use super::time_spelling::TimeSpelling;
use super::value::{Type, Value};

/// Floats hold every whole number below this.
pub const EXACT_WHOLE: f64 = (1u64 << 53) as f64;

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

    /// The same, for an input that writes fractions with `mark` unless its start shows otherwise.
    pub fn of_input(&self, mark: DecimalMark, conventions: &Conventions) -> Spelling {
        Spelling { decimal_mark: conventions.proven_mark.unwrap_or(mark), ..self.clone() }
    }

    /// The same, for a format whose own numbers have a point, whatever its strings have.
    pub fn with_own_points(mut self) -> Spelling {
        if self.decimal_mark == DecimalMark::Comma {
            self.decimal_mark = DecimalMark::Either;
        }
        self
    }

    /// Whether whatever looks like a number is one.
    pub fn is_plain(&self) -> bool {
        !self.numbers_may_mislead
    }

    /// The common case, quickly: a float that needs no second look.
    #[inline(never)]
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

    /// Reads a cell as the type `wanted`.
    #[inline]
    pub fn read<'a>(&self, text: &'a [u8], wanted: Type) -> Result<Value<'a>, Problem> {
        let text = text.trim_ascii();
        match wanted {
            Type::Verbatim => Ok(Value::Text(text)),
            _ if self.is_missing(text) => Ok(Value::Missing),
            Type::Text => Ok(Value::Text(text)),
            Type::Time => self.time.parse(text).map(Value::Time).ok_or(Problem::NotTime),
            Type::Number => self.quantity(text),
            Type::Decimal => self.quantity(text).map(|value| with_all_digits(value, text)),
        }
    }

    /// Reads a number, a boolean or a time.
    fn quantity(&self, text: &[u8]) -> Result<Value<'static>, Problem> {
        let is_compact_time = self.time.is_all_digits() && self.time.parse(text).is_some();
        match if is_compact_time { Err(Problem::NotNumber) } else { self.number(text) } {
            Ok(number) if number.nearest.is_nan() => Ok(Value::Missing),
            Ok(number) => Ok(Value::Number(number)),
            Err(_) if text.eq_ignore_ascii_case(b"true") => Ok(Value::Boolean(true)),
            Err(_) if text.eq_ignore_ascii_case(b"false") => Ok(Value::Boolean(false)),
            Err(problem) => match self.time.written(text) {
                Some(tick) => Ok(Value::Time(tick)),
                None if problem == Problem::NotNumber && looks_like_date(text) => {
                    Err(Problem::NotTime)
                }
                None => Err(problem),
            },
        }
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

/// The exact form of the `value` that `text` has been read as, if that is a finite number.
fn with_all_digits(value: Value<'static>, text: &[u8]) -> Value<'static> {
    let mark = if text.contains(&b',') { b',' } else { b'.' };
    match value {
        Value::Number(number) if number.nearest.is_finite() => {
            Decimal::parse_with(&normalized(text, false), mark).map_or(value, Value::Decimal)
        }
        other => other,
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

fn looks_like_date(text: &[u8]) -> bool {
    let digit_runs =
        text.split(|byte| !byte.is_ascii_digit()).filter(|run| !run.is_empty()).count();
    digit_runs >= 3 && text.iter().any(|byte| b"-./:".contains(byte))
        || digit_runs == 2 && text.iter().any(|byte| b":/".contains(byte))
}
