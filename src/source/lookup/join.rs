//! `--lookup`: gives each row of a block the fields of a table's row.

use std::rc::Rc;
use std::sync::Arc;

use super::side_table::SideTable;
use crate::doubts::keys::{Matches, near_miss};
use crate::model::{Batch, Cells, Check, Spelling};
use crate::query::schema::Schema;
use crate::query::scoring::replacing::ruled_out;
use crate::query::scoring::scored::UnitColumn;
use crate::source::decoding::derived::{Texts, add_fields};

/// One column of a lookup table, seen through the rows of a block. `found` has the table row for each block row.
struct Joined {
    table: Arc<SideTable>,
    found: Rc<[Option<u32>]>,
    column: usize,
}

impl Texts for Joined {
    fn cell(&self, row: usize) -> &[u8] {
        self.found[row].map_or(&[], |row| self.table.cells.text(row as usize, self.column))
    }

    fn floats(&self, spelling: &Spelling) -> Option<Vec<f64>> {
        let all = self.table.floats(self.column, spelling);
        Some(self.found.iter().map(|row| row.map_or(f64::NAN, |row| all[row as usize])).collect())
    }
}

/// Joins `batch` with all `tables`. Returns the extended batch, how well its keys matched each table, and the tables'
/// unit columns. The unit columns become extra fields after the batch's own.
pub fn look_up(
    mut batch: Batch,
    schema: &Schema,
    tables: &[Arc<SideTable>],
) -> (Batch, Vec<Matches>, Vec<UnitColumn>) {
    if tables.is_empty() {
        return (batch, Vec::new(), Vec::new());
    }
    let (rows, mut units, mut joins) = (batch.counts.rows as usize, Vec::new(), Vec::new());
    for (table, lookup) in tables.iter().zip(&schema.lookups) {
        let keys = lookup.key.of(&batch);
        let found: Rc<[_]> = table.find(rows, |row| keys.text(row)).into();
        let wanted = Vec::from_iter(lookup.fields.iter().map(|&(field, _)| field));
        let others = (batch.counts.present.len()..).take(table.fields.len() - wanted.len());
        let fields = Vec::from_iter(wanted.into_iter().chain(others));
        units.extend(table.units.iter().map(|unit| UnitColumn {
            name: format!("{}.{}", lookup.name, unit.name),
            position: fields[unit.position],
            field: fields[unit.field],
            rival: unit.rival.map(|rival| fields[rival]),
        }));
        let joined = |(&field, column)| {
            (field, Box::new(Joined { table: table.clone(), found: found.clone(), column }) as _)
        };
        batch = add_fields(batch, fields.iter().zip(1..).map(joined).collect());
        if !table.suspects.is_empty() {
            let suspect = |row: usize| Some((row, table.suspects.get(&found[row]?)?.clone()));
            batch.suspects.extend((0..rows).filter_map(suspect));
            batch.suspects.sort_by_key(|&(row, _)| row);
        }
        joins.push((keys, found));
    }
    let mut needs_match = vec![true; rows];
    let others = batch.bad_rows.iter().map(|bad| &bad.row).chain(&batch.totals);
    others.chain(batch.cells.retractions()).for_each(|&row| needs_match[row] = false);
    let is_unmatched =
        |&row: &usize| needs_match[row] && joins.iter().any(|(_, found)| found[row].is_none());
    let unmatched = Vec::from_iter((0..rows).filter(is_unmatched));
    batch.counts.unmatched = unmatched.len() as u64;

    let mut matches = Vec::new();
    let checked = if schema.as_is.checks(Check::Keys) { &unmatched[..] } else { &[] };
    for ((table, lookup), (keys, found)) in tables.iter().zip(&schema.lookups).zip(&joins) {
        let is_ruled_out = ruled_out(schema, &batch);
        let miss = |&row: &usize| {
            let (near, is_unique) = table.find_folded(keys.text(row))?;
            if is_ruled_out(row) {
                return None;
            }
            let error = near_miss([keys.text(row), near], lookup, &table.key_texts, is_unique);
            Some((row, error.at(batch.cells.place(row))))
        };
        matches.push(Matches {
            has_match: found.iter().any(Option::is_some),
            near_miss: checked.iter().filter(|&&row| found[row].is_none()).find_map(miss),
        });
    }
    (batch, if rows == 0 { Vec::new() } else { matches }, units)
}
