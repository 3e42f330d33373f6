//! Checks that a field's values, and the numbers that a query compares with them, are all in units that convert.
//!
//! `512MB` and `8GB` can share a field. `5kg` and `11lb` cannot, and neither can `8GB` and a bare `512`. The error
//! suggests a `--where` or an expression that settles the conflict.

use crate::model::{AsIs, Check, Error, Measure, Unit, inert, literal, quoted, shell_word, term};
use crate::query::expressions::units::FirstUse;

impl FirstUse {
    /// Records this unit in `known`. Fails if it conflicts with a unit that the same field has had before.
    pub fn admit(&self, known: &mut Vec<FirstUse>, as_is: AsIs) -> Result<(), Error> {
        let is_alike = |other: &FirstUse| {
            (&other.field, &other.unit, other.place.is_some())
                == (&self.field, &self.unit, self.place.is_some())
        };
        if let Some(alike) = known.iter_mut().find(|other| is_alike(other)) {
            alike.count += self.count;
            return Ok(());
        }
        let mut same_field = known.iter().filter(|other| other.field == self.field);
        if let Some(error) = same_field.find_map(|other| self.conflict(other, as_is)) {
            return Err(error.in_input(self.place.as_deref().unwrap_or_default()));
        }
        known.push(self.clone());
        Ok(())
    }

    /// A piece of this value's text, without digits, that the text of `other` lacks. It is returned as a quoted
    /// literal, for `contains(…)` in advice.
    fn marker(&self, other: &FirstUse) -> Option<String> {
        let pieces = self.text.split(|next: char| next.is_ascii_digit() || " .,-".contains(next));
        pieces.into_iter().find(|piece| !other.text.contains(piece)).map(literal)
    }

    /// Whether bare numbers in the same field are assumed to be in this unit. That holds for money, and for a clock
    /// reading such as `1:26.5`, which has no unit that the other values could repeat.
    fn lends_its_unit(&self) -> bool {
        self.unit.is_money() || self.text.contains(':')
    }

    /// A `--where` flag that leaves out values like this one, and an expression that converts them. Both leave
    /// values like `usual` as they are.
    fn advice(&self, usual: &FirstUse) -> (String, String) {
        let name = term(&self.field);
        // Durations and sizes come in several units, so test for any of their letters instead of this value's own
        // suffix.
        let has_unit = |first: &FirstUse| {
            let letters: &[char] = match first.unit.measure {
                Measure::Seconds => &['s', 'm', 'h', 'd', 'w', ':'],
                Measure::Bytes => &['b', 'k', 'm', 'g', 't'],
                _ => return None,
            };
            let tests = letters.iter().map(|letter| format!("contains(lower({name}), '{letter}')"));
            Some(Vec::from_iter(tests).join(" or "))
        };
        // The odd values are scaled: those that fail a test for the usual ones, or pass one for the odd.
        let scale_unless = |test: &str| format!("if({test}, {name}, {name} * FACTOR)");
        let scale_if = |test: &str| format!("if({test}, {name} * FACTOR, {name})");
        let contains = |piece: String| format!("contains({name}, {piece})");
        let (converted, kept) = if self.unit.is_bare()
            && let Some(test) = has_unit(usual)
        {
            (scale_unless(&test), test)
        } else if usual.unit.is_bare()
            && let Some(test) = has_unit(self)
        {
            (scale_if(&test), format!("not ({test})"))
        } else if let Some(test) = self.marker(usual).map(contains) {
            (scale_if(&test), format!("not {test}"))
        } else if let Some(test) = usual.marker(self).map(contains) {
            (scale_unless(&test), test)
        } else {
            let odd = literal(&self.text);
            (scale_if(&format!("concat({name}) = {odd}")), format!("concat({name}) != {odd}"))
        };
        (format!("--where {}", shell_word(&format!("{kept} or {name} is missing"))), converted)
    }

    fn conflict(&self, earlier: &FirstUse, as_is: AsIs) -> Option<Error> {
        let (field, name) = (quoted(&self.field), term(&self.field));
        let (text, other) = (quoted(&self.text), quoted(&earlier.text));
        let example = |unit: &Unit| if unit.measure == Measure::Bytes { "GB" } else { "s" };
        // Only a value of the input has a place. One without is a number in the query.
        self.place.as_ref()?;
        let Some(place) = &earlier.place else {
            if earlier.unit.is_bare() && self.unit.measure != Measure::Number {
                return Some(Error::usage(format!(
                    "field {field} has values such as {text}, so the bare {0} in the query could be in any unit; give it one, in single quotes, as in '{0}{1}'",
                    inert(&earlier.text),
                    example(&self.unit)
                )));
            }
            if self.unit.is_bare() || earlier.unit.is_bare() || self.unit.converts(&earlier.unit) {
                return None;
            }
            return Some(Error::usage(format!(
                "field {field} has {text} and the query {other}, and their units do not convert; write the query's in the field's unit, or compare texts with lower({name})"
            )));
        };
        if self.unit.converts(&earlier.unit) {
            return None;
        }
        let both = format!("field {field} has {text} here and {other} at {place}");
        let ordered = |is_first: bool| if is_first { (self, earlier) } else { (earlier, self) };
        if self.unit.goes_with(&earlier.unit) {
            let (bare, marked) = ordered(self.unit.is_bare());
            if !as_is.checks(Check::Units) || marked.lends_its_unit() {
                return None;
            }
            return Some(Error::data(format!(
                "{both}, and a bare number may be in another unit; if it is in the same, pass --as-is=units, and else convert with {}",
                marked.advice(bare).1
            )));
        }
        let (plain, converted) = ordered(self.unit.measure == Measure::Number);
        let is_letter =
            plain.text.ends_with(['B', 'm', 'K', 'M', 'G']) && plain.unit.word.len() <= 1;
        let may_be_alike = matches!(converted.unit.measure, Measure::Bytes | Measure::Seconds);
        let advice = if may_be_alike && is_letter && plain.unit.measure == Measure::Number {
            let condition =
                format!("{name} >= '0{}' or {name} is missing", example(&converted.unit));
            format!("if both are of one kind, say so with --where {}", shell_word(&condition))
        } else {
            // The rarer unit is the odd one. In a tie, a unit with digits is: `8GB / 12GB` is odder than `6GB`.
            let weight = |first: &FirstUse| {
                (first.count, !first.unit.word.contains(|next: char| next.is_ascii_digit()))
            };
            let (usual, odd) = ordered(weight(self) > weight(earlier));
            let ((left_out, conversion), odd) = (odd.advice(usual), quoted(&odd.text));
            format!("leave out values like {odd} with {left_out}, or convert with {conversion}")
        };
        Some(Error::data(format!("{both}, and their units do not convert; {advice}")))
    }
}
