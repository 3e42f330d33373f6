//! Reads the text of a cell as a typed value.
//!
//! The same text can mean different things. `1,234` may be above a thousand or just above one, and `5m` may be
//! minutes, metres or millions. A `Spelling` holds what the flags and the start of the input have settled. Part of
//! that differs by field, so take `of_field` before reading a field's cells with `read` or `fill`.

use std::sync::{Arc, OnceLock};

use super::conventions::{Conventions, DecimalMark, Holds, Letters};
use super::quantity::Quantities;
use super::time_spelling::TimeSpelling;
use super::unit::Affix;
use crate::model::decimal::{Decimal, EXACT_WHOLE, small_whole};
use crate::model::problem::Problem;
use crate::model::score::{Number, Score};
use crate::model::value::{Type, Value};

/// What spreadsheets write where a formula has no value, in their commonest languages.
const ERROR_CELLS: &str = "#DIV/0! #N/A #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! \
    #GETTING_DATA #NV #WERT! #BEZUG! #ZAHL! #VALEUR! #NOM? #NOMBRE! #N/D #¡DIV/0! #¡VALOR! #¡REF! #NA";
/// Stands for a workbook's formula that has no value yet.
pub const UNCALCULATED: &str = "#UNCALCULATED!";

/// The value of a cell, with the affix of a number that is not plain.
type Read<'a, 'q> = Result<(Value<'a>, Option<&'q Affix>), Problem>;

/// How the values of one input are written.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    /// How it writes fractions.
    pub decimal_mark: DecimalMark,
    /// Whether a flag gave the decimal mark. Nothing in the input overrides a flag.
    pub is_mark_given: bool,
    /// Whether `1,234` is known to be above a thousand.
    has_thousands: bool,
    /// How it writes times.
    pub time: TimeSpelling,
    /// What ambiguous letters mean in each of the job's fields. `of_field` copies one entry into `letters`, and
    /// likewise one of `all_holds` into `holds`.
    all_letters: Arc<[Letters]>,
    letters: Letters,
    all_holds: Arc<[Holds]>,
    pub holds: Holds,
    /// Whether `1.234` may be above a thousand.
    pub has_unclear_points: bool,
    /// Whether the format has missing values of its own, so that a string is never one.
    pub has_typed_strings: bool,
    null_words: Arc<[Vec<u8>]>,
    null_numbers: Arc<[Score]>,
    /// Whether what looks like a number may be a missing value or a time.
    numbers_may_mislead: bool,
    /// For each field that comes from a lookup table: that table's spelling.
    lent: Arc<[OnceLock<Spelling>]>,
    /// For one of many queries: the position of each of its fields among the job's.
    places: Option<Arc<[usize]>>,
}

impl Spelling {
    /// A spelling in which `nulls` also stand for a missing value.
    pub fn new(time: TimeSpelling, nulls: &[String]) -> Spelling {
        let null_words: Arc<[Vec<u8>]> = nulls.iter().map(|null| null.trim().into()).collect();
        let number = |word: &Vec<u8>| plain(word, DecimalMark::Either).map(Score::lowest);
        let null_numbers: Arc<[Score]> = null_words.iter().filter_map(number).collect();
        let numbers_may_mislead = !null_numbers.is_empty() || time.is_all_digits();
        Spelling { numbers_may_mislead, time, null_words, null_numbers, ..Spelling::default() }
    }

    /// This spelling with the decimal mark that `--thousands` or `--decimal-comma` gives, if either is set.
    pub fn with_given_mark(self, mark: Option<DecimalMark>) -> Spelling {
        let (decimal_mark, is_given) = (mark.unwrap_or_default(), mark.is_some());
        Spelling { decimal_mark, is_mark_given: is_given, has_thousands: is_given, ..self }
    }

    /// This spelling with the `conventions` of one input. `mark` is the decimal mark to use if neither a flag nor
    /// the input's start settles it.
    pub fn of_input(&self, mark: DecimalMark, conventions: &Conventions) -> Spelling {
        let mut spelling = Spelling { all_letters: conventions.letters[..].into(), ..self.clone() };
        if !self.is_mark_given {
            spelling.decimal_mark = conventions.proven_mark.unwrap_or(mark);
            spelling.has_thousands = conventions.proven_mark.is_some();
        }
        spelling.time.day_first = conventions.day_first;
        spelling.all_holds = conventions.holds[..].into();
        spelling
    }

    /// Adapts the spelling to a format such as JSON, whose numbers have a decimal point even if its strings have
    /// commas.
    pub fn with_own_points(mut self) -> Spelling {
        if self.decimal_mark == DecimalMark::Comma {
            self.decimal_mark = DecimalMark::Either;
        }
        self
    }

    /// Makes room for `lend` to be called on any of the first `fields` fields.
    pub fn with_tables(self, fields: usize) -> Spelling {
        Spelling { lent: (0..fields).map(|_| OnceLock::new()).collect(), ..self }
    }

    /// Makes `field` use the spelling that a lookup `table` has for its field `own`. This affects all clones of this
    /// spelling. Only the first call for a field has an effect.
    pub fn lend(&self, field: usize, table: &Spelling, own: usize) {
        let own = table.of_field(own);
        let (all_letters, all_holds) =
            (vec![own.letters; field + 1].into(), vec![own.holds; field + 1].into());
        let _ =
            self.lent[field].set(Spelling { all_letters, all_holds, lent: Arc::default(), ..own });
    }

    /// Whether it reads `1,234` and `03/04/2024` as `other` does.
    pub fn agrees_with(&self, other: &Spelling) -> bool {
        let is_comma = |it: &Spelling| it.decimal_mark == DecimalMark::Comma;
        is_comma(self) == is_comma(other)
            && self.time.day_first.zip(other.time.day_first).is_none_or(|(a, b)| a == b)
    }

    /// The spelling of one of the job's fields.
    pub fn of_field(&self, field: usize) -> Spelling {
        let field =
            self.places.as_ref().and_then(|places| places.get(field).copied()).unwrap_or(field);
        if let Some(lent) = self.lent.get(field).and_then(OnceLock::get) {
            return Spelling { places: self.places.clone(), ..lent.clone() };
        }
        let mut own = self.clone();
        own.letters = self.all_letters.get(field).copied().unwrap_or_default();
        own.holds = self.all_holds.get(field).copied().unwrap_or_default();
        own.time.has_digit_dates = own.holds == Holds::DigitDates;
        own.numbers_may_mislead |= own.holds == Holds::Times;
        own
    }

    /// This spelling for one of many queries. `places` has the position of each of the query's fields among the
    /// job's.
    pub fn for_fields(&self, places: &Arc<[usize]>) -> Spelling {
        Spelling { places: Some(places.clone()), ..self.clone() }
    }

    /// Whether the start of the input has shown this field to be text.
    pub fn has_words(&self) -> bool {
        self.letters == Letters::Words
    }

    /// Reads a quoted number of a query, which is compared with this field. Unless the field's values show
    /// otherwise, `5m` is five minutes, as it is in a flag.
    pub fn literal(&self, text: &str) -> Option<(Decimal, Affix)> {
        let letters =
            if self.letters == Letters::Unknown { Letters::Durations } else { self.letters };
        [DecimalMark::Point, DecimalMark::Comma].into_iter().find_map(|mark| {
            let mut quantities = Quantities::new(mark, true, letters);
            quantities.read(text.as_bytes()).ok().map(|(value, affix)| (value, affix.clone()))
        })
    }

    pub fn has_nulls(&self) -> bool {
        !self.null_words.is_empty()
    }

    /// Whether every cell that looks like a number is one, and cannot be a `--null` or a time.
    pub fn is_plain(&self) -> bool {
        !self.numbers_may_mislead
    }

    /// Whether a cell that reads as a quantity is one, rather than a missing value or a time.
    pub(super) fn is_unmistakable(&self) -> bool {
        self.null_words.iter().all(|word| !word.iter().any(u8::is_ascii_digit))
            && self.time.format.is_none()
    }

    /// The fast path for a plain number. `None` means only that the cell needs the full reader.
    #[inline(never)]
    pub fn plain_number(&self, text: &[u8]) -> Option<f64> {
        if text.len() <= 2 || self.decimal_mark == DecimalMark::Comma {
            return small_whole(text).map(f64::from);
        }
        fast_float2::parse(text).ok().filter(|value: &f64| value.abs() < EXACT_WHOLE)
    }

    /// Whether `text` is a missing value when it is read as the type `wanted`.
    #[inline]
    pub fn lacks(&self, text: &[u8], wanted: Type) -> bool {
        match wanted {
            Type::Verbatim => false,
            Type::Presence if !self.has_typed_strings => self.is_missing(text),
            Type::Text | Type::Presence => {
                let text = text.trim_ascii();
                text.is_empty() || self.has_nulls() && self.is_given_null(text)
            }
            Type::Number | Type::Decimal | Type::Time => self.is_missing(text),
        }
    }

    /// Whether `text` is a missing number or time: empty, `null`, `NA`, `n/a` or `NaN` in any case, or a `--null`.
    #[inline]
    pub fn is_missing(&self, text: &[u8]) -> bool {
        let text = text.trim_ascii();
        (text.len() <= 4 || !self.null_words.is_empty()) && self.spells_missing(text)
    }

    fn spells_missing(&self, text: &[u8]) -> bool {
        let is_word = |word: &&str| text.eq_ignore_ascii_case(word.as_bytes());
        text.len() <= 4 && ["", "null", "na", "n/a", "nan"].iter().any(is_word)
            || self.is_given_null(text)
    }

    fn is_given_null(&self, text: &[u8]) -> bool {
        let is_null_number =
            || plain(text, self.decimal_mark).is_some_and(|number| self.is_null(number));
        self.null_words.iter().any(|word| word == text)
            || !self.null_numbers.is_empty() && is_null_number()
    }

    fn is_null(&self, number: Number) -> bool {
        self.null_numbers.contains(&Score::lowest(number))
    }

    /// A reader for the numbers of this field that are not plain.
    pub(super) fn quantities(&self) -> Quantities {
        Quantities::new(self.decimal_mark, self.has_thousands, self.letters)
    }

    /// Reads a cell as the type `wanted`.
    #[inline]
    pub fn read<'a>(&self, text: &'a [u8], wanted: Type) -> Result<Value<'a>, Problem> {
        self.read_with_affix(text, wanted, &mut self.quantities()).map(|(value, _)| value)
    }

    /// As `read`, but also returns the affix of a number that is not plain.
    #[inline]
    pub(super) fn read_with_affix<'a, 'q>(
        &self,
        text: &'a [u8],
        wanted: Type,
        quantities: &'q mut Quantities,
    ) -> Read<'a, 'q> {
        let text = text.trim_ascii();
        let value = match wanted {
            _ if self.lacks(text, wanted) => Value::Missing,
            Type::Text | Type::Presence | Type::Verbatim => Value::Text(text),
            _ if is_error_cell(text) => Value::Missing,
            Type::Time => {
                Value::Time(self.time.parse(text).ok_or_else(|| self.time.problem(text))?)
            }
            Type::Number | Type::Decimal => {
                let read = self.rankable(text, wanted, quantities)?;
                let is_number = matches!(read.0, Value::Number(_) | Value::Decimal(_));
                return match read.0 {
                    Value::Time(_) if self.holds.is_numeric() => Err(Problem::TimeAmongNumbers),
                    _ if is_number && self.holds == Holds::Times => Err(Problem::NumberAmongTimes),
                    _ => Ok(read),
                };
            }
        };
        Ok((value, None))
    }

    /// Reads a number, a boolean or a time.
    fn rankable<'q>(
        &self,
        text: &[u8],
        wanted: Type,
        quantities: &'q mut Quantities,
    ) -> Read<'static, 'q> {
        let number = plain(text, self.decimal_mark);
        let may_be_time = self.time.is_all_digits() || number.is_none();
        if may_be_time && let Some(tick) = self.time.formatted(text) {
            return Ok((Value::Time(tick), None));
        }
        let value = match number {
            Some(number) if number.nearest.is_nan() => Value::Missing,
            Some(number) if wanted == Type::Decimal && number.nearest.is_finite() => {
                let mark = if text.contains(&b',') { b',' } else { b'.' };
                let unsigned = text.strip_prefix("−".as_bytes());
                let exact = Decimal::parse_with(unsigned.unwrap_or(text), mark);
                let exact = if unsigned.is_some() { exact.map(Decimal::negated) } else { exact };
                exact.map_or(Value::Number(number), Value::Decimal)
            }
            Some(number) => Value::Number(number),
            None if text.eq_ignore_ascii_case(b"true") => Value::Boolean(true),
            None if text.eq_ignore_ascii_case(b"false") => Value::Boolean(false),
            // The commonest time, which need not wait for the rest to fail.
            None if text.get(4) == Some(&b'-')
                && let Some(tick) = self.time.written(text) =>
            {
                Value::Time(tick)
            }
            None => return self.quantity(text, wanted, quantities),
        };
        Ok((value, None))
    }

    /// Reads a number that is not plain, such as `$1,200`, or else a time.
    #[inline]
    fn quantity<'q>(
        &self,
        text: &[u8],
        wanted: Type,
        quantities: &'q mut Quantities,
    ) -> Read<'static, 'q> {
        let is_date = self.letters == Letters::Dates && !self.holds.is_numeric();
        match quantities.read(text) {
            Ok((exact, _)) if self.is_null(exact.to_number()) => Ok((Value::Missing, None)),
            Ok(_) if is_date => Err(self.time.problem(text)),
            Ok((exact, affix)) if wanted == Type::Decimal => {
                Ok((Value::Decimal(exact), Some(affix)))
            }
            Ok((exact, affix)) => Ok((Value::Number(exact.to_number()), Some(affix))),
            Err(_) if let Some(tick) = self.time.written(text) => Ok((Value::Time(tick), None)),
            Err(Problem::NotNumber) if looks_like_date(text) => Err(self.time.problem(text)),
            Err(Problem::NotNumber) if is_placeholder(text) => Err(Problem::Placeholder),
            Err(Problem::Comma) if self.has_thousands => Err(Problem::CommaAmongPoints),
            Err(problem) => Err(problem),
        }
    }
}

/// Reads a number without unit or thousands marks, in which only `mark` may stand.
fn plain(text: &[u8], mark: DecimalMark) -> Option<Number> {
    let (sign, digits) =
        text.strip_prefix("−".as_bytes()).map_or((None, text), |digits| (Some(b'-'), digits));
    let point = |&byte: &u8| match (byte, mark) {
        (b',', DecimalMark::Comma | DecimalMark::Either) => b'.',
        (b'.', DecimalMark::Comma) => b'?',
        _ => byte,
    };
    let text: smallvec::SmallVec<[u8; 48]> =
        sign.into_iter().chain(digits.iter().map(point)).collect();
    parse_number(&text)
}

/// Reads a number with a decimal point. Whole numbers of 64 bits are exact, however written.
pub fn parse_number(text: &[u8]) -> Option<Number> {
    let nearest: f64 = fast_float2::parse(text).ok()?;
    let whole = (nearest.abs() >= EXACT_WHOLE).then(|| Decimal::parse(text)?.whole()).flatten();
    Some(whole.map_or(nearest.into(), Number::whole))
}

fn is_error_cell(text: &[u8]) -> bool {
    let is_libre_office =
        text.strip_prefix(b"Err:").is_some_and(|code| small_whole(code).is_some());
    is_libre_office
        || text == UNCALCULATED.as_bytes()
        || text.starts_with(b"#") && ERROR_CELLS.split(' ').any(|cell| cell.as_bytes() == text)
}

/// Whether `text` is what tables put where they have nothing, or zero: `-`, `?`, `$ -`.
fn is_placeholder(text: &[u8]) -> bool {
    matches!(text, b"\\N" | b"MM") || text.len() <= 6 && !text.iter().any(u8::is_ascii_alphanumeric)
}

/// Whether `text` begins with three short parts between the same separator, as `31/02/2024` does.
fn looks_like_date(text: &[u8]) -> bool {
    let date = text.split(|byte| b" T".contains(byte)).next().unwrap_or_default();
    let is_part = |part: &&[u8]| {
        matches!(part.len(), 1 | 2 | 4) && part.iter().all(u8::is_ascii_digit)
            || (3..=9).contains(&part.len()) && part.iter().all(u8::is_ascii_alphabetic)
    };
    b"-./".iter().any(|separator| {
        let parts = Vec::from_iter(date.split(|byte| byte == separator));
        let numbers = parts.iter().filter(|part| part.first().is_some_and(u8::is_ascii_digit));
        parts.len() == 3 && parts.iter().all(is_part) && numbers.count() >= 2
    })
}
