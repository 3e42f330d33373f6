//! Keeps each field, and the numbers that a query holds against it, to one unit.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use crate::model::{Column, Error, Letters, Measure, Spelling, Unit, inert, quoted};

/// A number in a query, and the field that it is held against.
#[derive(Clone, Debug, PartialEq)]
pub struct Literal {
    pub field: usize,
    pub text: String,
    /// Whether it was read before any input, so that its letters cannot follow the field's.
    pub is_fixed: bool,
}

impl Literal {
    /// Its unit against a field of this `spelling`. Zero is the same in any.
    pub fn unit(&self, spelling: &Spelling) -> Option<Unit> {
        let own = if self.is_fixed { Spelling::default() } else { spelling.of_field(self.field) };
        let (value, affix) = own.literal(&self.text)?;
        (value.to_f64() != 0.0).then_some(affix.unit)
    }

    /// What it proves of the field's letters.
    pub fn evidence(&self) -> Option<Letters> {
        let (_, affix) = Spelling::default().literal(&self.text)?;
        let is_minutes = self.is_fixed && affix.unit.measure == Measure::Seconds;
        Some(if is_minutes { Letters::Durations } else { affix.evidence })
    }
}

/// Notes the first row of each unit in the fields of a batch, as they are read.
#[derive(Default)]
pub struct UnitLog {
    /// The rows that no longer count. Empty if all do.
    excluded: RefCell<Vec<bool>>,
    /// The row, the field and the unit.
    firsts: RefCell<Vec<(usize, usize, Unit)>>,
}

impl UnitLog {
    pub fn exclude(&self, rows: usize, is_excluded: impl Fn(usize) -> bool) {
        let mut excluded = self.excluded.borrow_mut();
        excluded.resize(rows, false);
        excluded.iter_mut().enumerate().for_each(|(row, excluded)| *excluded |= is_excluded(row));
    }

    pub fn note(&self, field: usize, column: &Column) {
        let (excluded, mut firsts, bare) =
            (self.excluded.borrow(), self.firsts.borrow_mut(), Unit::default());
        let (before, mut last) = (firsts.len(), std::ptr::null());
        for row in (0..column.len()).filter(|&row| excluded.get(row) != Some(&true)) {
            let unit = column.unit(row).unwrap_or(&bare);
            let is_number = || {
                column.get(row).is_ok_and(|value| value.float().is_some_and(|float| float != 0.0))
            };
            if std::ptr::eq(unit, last) || unit.is_bare() && !is_number() {
                continue;
            }
            last = unit;
            if firsts[before..].iter().all(|(.., known)| known != unit) {
                firsts.push((row, field, unit.clone()));
            }
            // Any more than these hold a conflict.
            if !column.has_units() || firsts.len() > before + 3 {
                break;
            }
        }
    }

    /// In order of rows.
    pub fn into_firsts(self) -> Vec<(usize, usize, Unit)> {
        let mut firsts = self.firsts.into_inner();
        firsts.sort_by_key(|&(row, field, _)| (row, field));
        firsts
    }
}

/// The first value of a field in some unit. Checkpoints store this by its names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FirstUse {
    pub field: String,
    pub unit: Unit,
    pub text: String,
    /// Where it stands; none for the query.
    pub place: Option<String>,
}

impl FirstUse {
    /// Adds it to those `known`, unless it conflicts with one.
    pub fn admit(self, known: &mut Vec<FirstUse>) -> Result<(), Error> {
        let mut same_field = known.iter().filter(|other| other.field == self.field);
        if same_field
            .clone()
            .any(|other| other.unit == self.unit && other.place.is_some() == self.place.is_some())
        {
            return Ok(());
        }
        if let Some(error) = same_field.find_map(|other| self.conflict(other)) {
            return Err(error.in_input(self.place.unwrap_or_default()));
        }
        known.push(self);
        Ok(())
    }

    fn conflict(&self, earlier: &FirstUse) -> Option<Error> {
        let (field, name) = (quoted(&self.field), inert(&self.field));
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
            _ if self.unit.goes_with(&earlier.unit) => return None,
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
                let marker = [self, earlier].map(|one| {
                    one.text
                        .trim_matches(|next: char| next.is_ascii_digit() || " .,-".contains(next))
                });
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
