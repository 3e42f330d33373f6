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

/// The rows of a batch in which one field has one unit.
pub struct UnitRows {
    pub field: usize,
    pub unit: Unit,
    /// The first row, or all rows if the log `lists_rows`.
    pub rows: Vec<usize>,
    pub count: u64,
}

/// Hears of each field of a batch that is read as numbers, and notes its units.
#[derive(Default)]
pub struct UnitLog {
    /// Whether rows in a second unit are skipped, so that each must be known.
    lists_rows: bool,
    /// The rows that no longer count. Empty if all do.
    excluded: RefCell<Vec<bool>>,
    units: RefCell<Vec<UnitRows>>,
    /// The fields whose numbers are wanted afterwards, each with them once they have been read.
    kept: RefCell<Vec<(usize, Option<Column>)>>,
}

impl UnitLog {
    pub fn new(lists_rows: bool, kept: impl Iterator<Item = usize>) -> UnitLog {
        let kept = Vec::from_iter(kept.map(|field| (field, None))).into();
        UnitLog { lists_rows, kept, ..UnitLog::default() }
    }

    pub fn exclude(&self, rows: usize, is_excluded: impl Fn(usize) -> bool) {
        let mut excluded = self.excluded.borrow_mut();
        excluded.resize(rows, false);
        excluded.iter_mut().enumerate().for_each(|(row, excluded)| *excluded |= is_excluded(row));
    }

    pub fn note(&self, field: usize, column: &Column) {
        if let Some((_, kept)) = self.kept.borrow_mut().iter_mut().find(|(own, _)| *own == field) {
            kept.get_or_insert_with(|| column.clone());
        }
        let (excluded, mut units, bare) =
            (self.excluded.borrow(), self.units.borrow_mut(), Unit::default());
        let (before, mut last) = (units.len(), (std::ptr::null(), 0));
        for row in (0..column.len()).filter(|&row| excluded.get(row) != Some(&true)) {
            let unit = column.unit(row).unwrap_or(&bare);
            // Zero and infinity are the same in any unit.
            let float = || column.get(row).ok()?.float();
            if unit.is_bare() && float().is_none_or(|float| float == 0.0 || !float.is_finite()) {
                continue;
            }
            if !std::ptr::eq(unit, last.0) {
                let known = (before..units.len()).find(|&at| units[at].unit == *unit);
                last = (unit, known.unwrap_or(units.len()));
                if known.is_none() {
                    units.push(UnitRows { field, unit: unit.clone(), rows: Vec::new(), count: 0 });
                }
            }
            let own = &mut units[last.1];
            own.count += 1;
            if self.lists_rows || own.rows.is_empty() {
                own.rows.push(row);
            }
            // Any more than these hold a conflict.
            if !self.lists_rows && (!column.has_units() || units.len() > before + 3) {
                break;
            }
        }
    }

    /// The units in the order of their first rows, and the numbers that were kept.
    pub fn finish(self) -> (Vec<UnitRows>, Vec<(usize, Column)>) {
        let mut units = self.units.into_inner();
        units.sort_by_key(|own| (own.rows[0], own.field));
        let kept = self.kept.into_inner().into_iter();
        (units, kept.filter_map(|(field, column)| Some((field, column?))).collect())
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
    /// About how many values have had this unit, so that advice can keep the commoner of two.
    #[serde(default)]
    pub count: u64,
}
