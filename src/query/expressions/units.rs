//! Records the units in which each field is written, and the units of the numbers that a query compares with it.
//! `doubts/units.rs` checks that they agree.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use crate::model::{Column, Letters, Measure, Spelling, Unit};

/// A number in a query, and the field that it is compared with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Literal {
    pub field: usize,
    pub text: String,
    /// Whether the number's value was fixed before any input was read. Its letters, such as the `m` of `5m`, then
    /// have their default meaning, whatever they mean in the field.
    pub is_fixed: bool,
}

impl Literal {
    /// The number's unit, for an input with this `spelling`. `None` for zero, which is the same in any unit.
    pub fn unit(&self, spelling: &Spelling) -> Option<Unit> {
        let own = if self.is_fixed { Spelling::default() } else { spelling.of_field(self.field) };
        let (value, affix) = own.literal(&self.text)?;
        (value.to_f64() != 0.0).then_some(affix.unit)
    }

    /// What the number shows about the meaning of ambiguous letters in its field.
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

/// Records the units of each field of a batch that the evaluator reads as numbers.
#[derive(Default)]
pub struct UnitLog {
    /// Whether to list every row of each unit, and not only the first. Needed if rows in a conflicting unit are
    /// skipped.
    lists_rows: bool,
    /// For each row, whether it has been filtered out, so that its unit does not count. Empty if none has.
    excluded: RefCell<Vec<bool>>,
    units: RefCell<Vec<UnitRows>>,
    /// The fields whose values are wanted after the evaluation, each with its column once that has been read.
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
            // A column without units has nothing more to show. Four different units are sure to include a conflict.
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

/// The first value of a field in some unit. Checkpoints store the field names, so do not rename them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FirstUse {
    pub field: String,
    pub unit: Unit,
    pub text: String,
    /// The value's place in the input. `None` for a number in the query.
    pub place: Option<String>,
    /// About how many values have had this unit, so that advice can keep the commoner of two.
    #[serde(default)]
    pub count: u64,
}
