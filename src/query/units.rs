//! Notes the units of each field, and of the numbers that a query holds against it.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use crate::model::{Column, Letters, Measure, Spelling, Unit};

/// A number in a query, and the field that it is held against.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
            // Zero and infinity are the same in any unit.
            let is_number = || {
                column.get(row).is_ok_and(|value| {
                    value.float().is_some_and(|float| float != 0.0 && float.is_finite())
                })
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
