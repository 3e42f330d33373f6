//! Keeps each field, and the numbers that a query holds against it, to one unit.

use crate::model::{AsIs, Check, Error, Measure, Unit, inert, literal, quoted, shell_word, term};
use crate::query::units::FirstUse;

impl FirstUse {
    /// Adds it to those `known`, unless it conflicts with one.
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

    /// A piece of its text, without digits, that the text of `other` lacks.
    fn marker(&self, other: &FirstUse) -> Option<String> {
        let pieces = self.text.split(|next: char| next.is_ascii_digit() || " .,-".contains(next));
        pieces.into_iter().find(|piece| !other.text.contains(piece)).map(literal)
    }

    /// Whether bare numbers are taken to be in its unit. A clock's reading has none to repeat.
    fn lends_its_unit(&self) -> bool {
        self.unit.is_money() || self.text.contains(':')
    }

    /// How to leave out or convert values like this one, and keep those like `usual`.
    fn advice(&self, usual: &FirstUse) -> (String, String) {
        let name = term(&self.field);
        // Durations and sizes come in several units, which no piece of one value stands for.
        let has_unit = |first: &FirstUse| {
            let letters: &[char] = match first.unit.measure {
                Measure::Seconds => &['s', 'm', 'h', 'd', 'w', ':'],
                Measure::Bytes => &['b', 'k', 'm', 'g', 't'],
                _ => return None,
            };
            let tests = letters.iter().map(|letter| format!("contains(lower({name}), '{letter}')"));
            Some(Vec::from_iter(tests).join(" or "))
        };
        let (kept, converted) = match (self.marker(usual), usual.marker(self)) {
            _ if let Some(test) = has_unit(usual).filter(|_| self.unit.is_bare()) => {
                (test.clone(), format!("if({test}, {name}, {name} * FACTOR)"))
            }
            _ if let Some(test) = has_unit(self).filter(|_| usual.unit.is_bare()) => {
                (format!("not ({test})"), format!("if({test}, {name} * FACTOR, {name})"))
            }
            (Some(odd), _) => (
                format!("not contains({name}, {odd})"),
                format!("if(contains({name}, {odd}), {name} * FACTOR, {name})"),
            ),
            (None, Some(usual)) => (
                format!("contains({name}, {usual})"),
                format!("if(contains({name}, {usual}), {name}, {name} * FACTOR)"),
            ),
            (None, None) => {
                let odd = literal(&self.text);
                (
                    format!("concat({name}) != {odd}"),
                    format!("if(concat({name}) = {odd}, {name} * FACTOR, {name})"),
                )
            }
        };
        (format!("--where {}", shell_word(&format!("{kept} or {name} is missing"))), converted)
    }

    fn conflict(&self, earlier: &FirstUse, as_is: AsIs) -> Option<Error> {
        let (field, name) = (quoted(&self.field), term(&self.field));
        let (text, other) = (quoted(&self.text), quoted(&earlier.text));
        let example = |unit: &Unit| if unit.measure == Measure::Bytes { "GB" } else { "s" };
        let error = match (&self.place, &earlier.place) {
            (None, _) => return None,
            (_, None) if earlier.unit.is_bare() && self.unit.measure != Measure::Number => {
                Error::usage(format!(
                    "field {field} has values such as {text}, so the bare {0} in the query could be in any unit; give it one, in single quotes, as in '{0}{1}'",
                    inert(&earlier.text),
                    example(&self.unit)
                ))
            }
            (_, None)
                if self.unit.is_bare()
                    || earlier.unit.is_bare()
                    || self.unit.converts(&earlier.unit) =>
            {
                return None;
            }
            (_, None) => Error::usage(format!(
                "field {field} has {text} and the query {other}, and their units do not convert; write the query's in the field's unit, or compare texts with lower({name})"
            )),
            _ if self.unit.converts(&earlier.unit) => return None,
            (_, Some(place)) if self.unit.goes_with(&earlier.unit) => {
                let (marked, bare) =
                    if self.unit.is_bare() { (earlier, self) } else { (self, earlier) };
                if !as_is.checks(Check::Units) || marked.lends_its_unit() {
                    return None;
                }
                Error::data(format!(
                    "field {field} has {text} here and {other} at {place}, and a bare number may be in another unit; if it is in the same, pass --as-is=units, and else convert with {}",
                    marked.advice(bare).1
                ))
            }
            (_, Some(place)) => {
                let both = format!(
                    "field {field} has {text} here and {other} at {place}, and their units do not convert"
                );
                let (converted, plain) = match self.unit.measure {
                    Measure::Number => (earlier, self),
                    _ => (self, earlier),
                };
                let is_letter =
                    plain.text.ends_with(['B', 'm', 'K', 'M', 'G']) && plain.unit.word.len() <= 1;
                // Among equally many, `8GB / 12GB` is odder than `6GB`.
                let weight = |first: &FirstUse| {
                    (first.count, !first.unit.word.contains(|next: char| next.is_ascii_digit()))
                };
                let (odd, usual) =
                    if weight(self) > weight(earlier) { (earlier, self) } else { (self, earlier) };
                let (left_out, conversion) = odd.advice(usual);
                Error::data(match converted.unit.measure {
                    Measure::Bytes | Measure::Seconds
                        if is_letter && plain.unit.measure == Measure::Number =>
                    {
                        let condition = format!(
                            "{name} >= '0{}' or {name} is missing",
                            example(&converted.unit)
                        );
                        format!(
                            "{both}; if both are of one kind, say so with --where {}",
                            shell_word(&condition)
                        )
                    }
                    _ => format!(
                        "{both}; leave out values like {} with {left_out}, or convert with {conversion}",
                        quoted(&odd.text)
                    ),
                })
            }
        };
        Some(error)
    }
}
