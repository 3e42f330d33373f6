//! `--latest-by`: which earlier rows a row, or a retraction, takes the place of.

use std::cell::LazyCell;

use super::key::Key;
use crate::model::{Batch, Column, EVERY_MARK, TABLE_MARK, Type};
use crate::query::expressions::compare::truth;
use crate::query::expressions::evaluate::Evaluator;
use crate::query::expressions::expression::Expr;
use crate::query::schema::Schema;

/// Each row's `--latest-by` value, followed by its database table if the row has one.
///
/// A retraction that clears many rows gets a pattern instead: `EVERY_MARK`, and then the parts of the key that it
/// has.
pub fn replaced_values(key: &Key, schema: &Schema, batch: &Batch) -> Column {
    let (values, cells) = (key.of(batch), &batch.cells);
    let clearings = cells.clearings();
    if clearings.is_empty() && (0..values.len()).all(|row| cells.source_table(row).is_empty()) {
        return values;
    }
    let (patterns, is_ruled_out) =
        (LazyCell::new(|| key.patterns(batch)), ruled_out(schema, batch));
    Column::from_texts(values.len(), |row, out| {
        let start = out.len();
        match clearings.binary_search(&row) {
            Err(_) => out.extend_from_slice(values.get(row)?.text()),
            Ok(_) if is_ruled_out(row) => {}
            Ok(_) => out.extend([EVERY_MARK].iter().chain(patterns.text(row))),
        }
        if out.len() > start && !cells.source_table(row).is_empty() {
            out.extend([TABLE_MARK].iter().chain(cells.source_table(row)));
        }
        Ok(())
    })
}

/// Returns a test of whether `--where` rejects a row whatever its missing values would be. That is so if one part of
/// the condition's `and` is false, and the row has every field which that part reads.
pub fn ruled_out<'a>(schema: &'a Schema, batch: &'a Batch) -> impl Fn(usize) -> bool + 'a {
    let judged = |part: &Expr| {
        (Evaluator::of(batch).column(part, Type::Number), part.fields(&batch.counts.present))
    };
    let parts = LazyCell::new(move || Vec::from_iter(schema.conjuncts().iter().map(judged)));
    move |row| {
        parts.iter().any(|(passes, fields)| {
            truth(passes, row) == Ok(Some(false))
                && fields.iter().all(|&field| !batch.cells.text(row, field).is_empty())
        })
    }
}
