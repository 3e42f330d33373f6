//! Reads a number with all that people write around it: `(₹1,04,990)`, `113.6 ± 0.6 ms`.

use super::conventions::{DecimalMark, Letters};
use super::digits::{Digits, digits_length};
use super::unit::{Affix, seconds};
use crate::model::decimal::Decimal;
use crate::model::problem::Problem;

/// The most affixes that are cached. An affix is the text before and after a number, such as `$` or `ms`.
const KNOWN_AFFIXES: usize = 64;

/// A cell, taken apart.
pub struct QuantityText<'a> {
    is_negative: bool,
    prefix: &'a str,
    pub digits: &'a [u8],
    suffix: &'a str,
}

impl QuantityText<'_> {
    pub fn of(text: &str) -> Option<QuantityText<'_>> {
        let (mut signs, mut is_open) = (0, false);
        let rest = unsigned(text, &mut signs, &mut is_open);
        let starts_number = |next: char| next.is_ascii_digit() || "(+-−.,".contains(next);
        let length = rest.find(starts_number)?;
        // The point of `Rs.500` is not a decimal one.
        let is_short_form =
            rest[..length].ends_with(char::is_alphabetic) && rest[length..].starts_with('.');
        let (prefix, rest) = rest.split_at(length + usize::from(is_short_form));
        let rest = unsigned(rest.trim_start(), &mut signs, &mut is_open);
        let (digits, mut suffix) = rest.split_at(digits_length(rest.as_bytes()));
        if is_open {
            suffix = suffix.strip_prefix(')').or(suffix.strip_suffix(')'))?;
        }
        // A whole price may have a dash for its cents: `999,- €`.
        let dashes = [",-", ".-", ",–", ".–"];
        suffix = dashes.iter().find_map(|dash| suffix.strip_prefix(dash)).unwrap_or(suffix);
        // Accounting programs put the minus last.
        if suffix == "-" {
            (signs, suffix) = (signs + if signs > 0 { 3 } else { 1 }, "");
        }
        if let Some((unit, spread)) = suffix.split_once('±').or_else(|| suffix.split_once("+/-")) {
            let spread = spread.trim_start();
            let after = Some(digits_length(spread.as_bytes())).filter(|&length| length > 0)?;
            let after = Some(&spread[after..]).filter(|after| after.trim() != "%");
            suffix = if unit.trim().is_empty() { after.unwrap_or("") } else { unit };
        }
        let parts =
            QuantityText { is_negative: signs % 2 == 1, prefix, digits: digits.as_bytes(), suffix };
        (signs <= 2 && !digits.is_empty()).then_some(parts)
    }
}

/// Strips a sign or an opening parenthesis from `text`, and adds to `signs`: 1 for a minus or a parenthesis, 2 for a
/// plus, and 3 for any second sign. A total above 2 makes the number invalid.
fn unsigned<'a>(text: &'a str, signs: &mut u8, is_open: &mut bool) -> &'a str {
    let Some(rest) = text.strip_prefix(['(', '-', '−', '+']) else { return text };
    *signs += if *signs > 0 { 3 } else { 1 + u8::from(text.starts_with('+')) };
    *is_open |= text.starts_with('(');
    rest
}

/// Reads the cells of one field, and remembers their affixes, of which most fields have few.
pub struct Quantities {
    mark: DecimalMark,
    /// Whether `1,234` is known to be above a thousand.
    has_thousands: bool,
    letters: Letters,
    known: Vec<(String, String, Affix)>,
    /// The position in `known` of the last cell's affix, or `usize::MAX` if that cell had none there.
    last: usize,
}

impl Quantities {
    pub fn new(mark: DecimalMark, has_thousands: bool, letters: Letters) -> Quantities {
        Quantities { mark, has_thousands, letters, known: Vec::new(), last: 0 }
    }

    pub fn read(&mut self, text: &[u8]) -> Result<(Decimal, &Affix), Problem> {
        let text = str::from_utf8(text).map_err(|_| Problem::NotNumber)?.trim();
        let Some(parts) = QuantityText::of(text).filter(|parts| self.recall(parts).is_some())
        else {
            static SECONDS: Affix = Affix::SECONDS;
            self.last = usize::MAX;
            return seconds(text).map(|value| (value, &SECONDS)).ok_or(Problem::NotNumber);
        };
        let affix = &self.known[self.last].2;
        let value = affix.scaled(self.digits(parts.digits)?).ok_or(Problem::NotNumber)?;
        Ok((if parts.is_negative { value.negated() } else { value }, affix))
    }

    /// The fast path, for an unsigned number with the same affix as the last cell. `None` means that the cell needs
    /// `read`.
    #[inline(always)]
    pub fn read_like_last(&self, text: &[u8]) -> Option<Decimal> {
        let (prefix, suffix, affix) = self.known.get(self.last)?;
        let (before, rest) = text.split_at_checked(prefix.len())?;
        let (digits, after) = rest.split_at_checked(rest.len().checked_sub(suffix.len())?)?;
        let is_same = |a: &[u8], b: &str| a.iter().zip(b.bytes()).all(|(&a, b)| a == b);
        let is_whole = digits.first()?.is_ascii_digit() && digits.last()?.is_ascii_digit();
        if !is_whole || !is_same(before, prefix) || !is_same(after, suffix) {
            return None;
        }
        affix.scaled(self.digits(digits).ok()?)
    }

    /// Finds or parses the affix of `parts`, and points `last` at it. `None` if it is not a valid affix.
    fn recall(&mut self, parts: &QuantityText) -> Option<()> {
        let is_known = |(prefix, suffix, _): &(String, String, Affix)| {
            prefix == parts.prefix && suffix == parts.suffix
        };
        self.last = match self.known.iter().position(is_known) {
            Some(known) => known,
            None => {
                let affix = Affix::read(parts.prefix, parts.suffix, self.letters)?;
                self.known.truncate(KNOWN_AFFIXES - 1);
                self.known.push((parts.prefix.to_owned(), parts.suffix.to_owned(), affix));
                self.known.len() - 1
            }
        };
        Some(())
    }

    #[inline(always)]
    fn digits(&self, text: &[u8]) -> Result<Decimal, Problem> {
        let (mark, other) =
            if self.mark == DecimalMark::Point { (b'.', b',') } else { (b',', b'.') };
        match Digits::read(text, mark) {
            Some(digits) if digits.is_ambiguous && mark == b'.' && !self.has_thousands => {
                Err(Problem::UnclearMark)
            }
            Some(digits) => Ok(digits.value),
            None => match (Digits::read(text, other), self.mark) {
                (None, _) => Err(Problem::NotNumber),
                (Some(digits), DecimalMark::Either) => Ok(digits.value),
                (_, DecimalMark::Point) => Err(Problem::Comma),
                (_, DecimalMark::Comma) => Err(Problem::Point),
            },
        }
    }
}
