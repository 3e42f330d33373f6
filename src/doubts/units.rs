//! Keeps each field, and the numbers that a query holds against it, to one unit.

use crate::model::{Error, Measure, Unit, inert, quoted, term};
use crate::query::units::FirstUse;

impl FirstUse {
    /// Adds it to those `known`, unless it conflicts with one.
    pub fn admit(self, known: &mut Vec<FirstUse>, is_as_is: bool) -> Result<(), Error> {
        let mut same_field = known.iter().filter(|other| other.field == self.field);
        if same_field
            .clone()
            .any(|other| other.unit == self.unit && other.place.is_some() == self.place.is_some())
        {
            return Ok(());
        }
        if let Some(error) = same_field.find_map(|other| self.conflict(other, is_as_is)) {
            return Err(error.in_input(self.place.unwrap_or_default()));
        }
        known.push(self);
        Ok(())
    }

    /// Its text without its number.
    fn marker(&self) -> &str {
        self.text.trim_matches(|next: char| next.is_ascii_digit() || " .,-".contains(next))
    }

    /// Whether bare numbers are taken to be in its unit. A clock's reading has none to repeat.
    fn lends_its_unit(&self) -> bool {
        self.unit.is_money() || self.text.contains(':')
    }

    fn conflict(&self, earlier: &FirstUse, is_as_is: bool) -> Option<Error> {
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
                let marked = if self.unit.is_bare() { earlier } else { self };
                if is_as_is || marked.lends_its_unit() {
                    return None;
                }
                let marker = inert(marked.marker());
                Error::data(format!(
                    "field {field} has {text} here and {other} at {place}, and a bare number may be in another unit; if it is in the same, pass --as-is, and else convert with if(contains({name}, '{marker}'), {name} * FACTOR, {name})"
                ))
            }
            (_, Some(place)) => {
                let both = format!(
                    "field {field} has {text} here and {other} at {place}, and their units do not convert"
                );
                let (converted, plain) = if self.unit.measure == Measure::Number {
                    (earlier, self)
                } else {
                    (self, earlier)
                };
                let is_letter =
                    plain.text.ends_with(['B', 'm', 'K', 'M', 'G']) && plain.unit.word.len() <= 1;
                let marker = [self, earlier].map(FirstUse::marker);
                let marker = inert(
                    marker
                        .into_iter()
                        .find(|marker| {
                            !(self.text.contains(marker) && earlier.text.contains(marker))
                        })
                        .unwrap_or_default(),
                );
                Error::data(match converted.unit.measure {
                    Measure::Bytes | Measure::Seconds if is_letter => format!(
                        "{both}; if both are of one kind, say so with --where \"{name} >= '0{}' or {name} is missing\"",
                        example(&converted.unit)
                    ),
                    _ => format!(
                        "{both}; keep one with --where \"contains({name}, '{marker}')\", or convert with if(contains({name}, '{marker}'), {name} * FACTOR, {name})"
                    ),
                })
            }
        };
        Some(error)
    }
}
