//! `--pick`, `--sort` and `--limit`: which rows of a whole result are written, and in what order.

use smallvec::SmallVec;

use super::describe::Describer;
use super::merits::{rated, weighted_columns};
use super::settings::OutputSettings;
use crate::kernel::pick::pick;
use crate::model::{Error, Ranked, Row, RowChange};
use crate::query::results::selected::Sorted;

/// Whether what is written of a row depends on the other rows of its key's result.
pub fn weighs_rows(settings: &OutputSettings) -> bool {
    settings.shortlist.pick.is_some() || !settings.schema.selection.merits.is_empty()
}

/// Where a row stands in the order of `--sort`.
pub type SortKey = SmallVec<[Sorted; 1]>;

/// The key of each of `rows`; none without `--sort`.
pub fn sort_keys(rows: &[&Row], describer: &Describer) -> Vec<SortKey> {
    let order = &describer.schema().selection.order;
    let mut keys = vec![SortKey::new(); if order.is_empty() { 0 } else { rows.len() }];
    for (operand, highest) in order {
        for (key, value) in keys.iter_mut().zip(describer.values(operand, rows)) {
            key.push(value.sorted(*highest));
        }
    }
    keys
}

/// Applies `--pick`, then `--sort`, then `--limit` to one key's `rows`, which must come in the order of a plain
/// result. Functions such as `crowding()` are computed first, over all the rows.
pub fn shortlist(
    rows: &[&RowChange<Row>],
    describer: &Describer,
) -> Result<Vec<RowChange<Row>>, Error> {
    let (schema, wanted) = (describer.schema(), &describer.settings.shortlist);
    let (mut rows, copies) = (rows.to_vec(), with_merits(rows, &describer.settings)?);
    if !copies.is_empty() {
        rows = copies.iter().collect();
    }
    let mut chosen: Vec<(&RowChange<Row>, u32)> = match wanted.pick {
        Some(count) => {
            let candidates = Vec::from_iter(rows.iter().map(|change| &change.row));
            let columns = weighted_columns(&candidates, &candidates, &describer.settings);
            pick(&columns, count).into_iter().map(|row| rows[row]).zip(1..).collect()
        }
        None => rows.iter().map(|&change| (change, 0)).collect(),
    };
    if !schema.selection.order.is_empty() {
        let rows: Vec<&Row> = chosen.iter().map(|(change, _)| &change.row).collect();
        let keys = sort_keys(&rows, describer);
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_unstable_by_key(|&row| (&keys[row], rows[row].n()));
        chosen = order.into_iter().map(|position| chosen[position]).collect();
    }
    let kept = chosen.into_iter().take(wanted.limit.unwrap_or(usize::MAX));
    Ok(kept.map(|(change, pick)| RowChange { pick, ..change.clone() }).collect())
}

/// Copies of `rows` that hold their merits. Empty if the job needs no merits.
fn with_merits(
    rows: &[&RowChange<Row>],
    settings: &OutputSettings,
) -> Result<Vec<RowChange<Row>>, Error> {
    if settings.schema.selection.merits.is_empty() {
        return Ok(Vec::new());
    }
    let copies = rated(&Vec::from_iter(rows.iter().map(|own| (&own.row, own.layer))), settings)?;
    Ok(rows.iter().zip(copies).map(|(&change, row)| RowChange { row, ..change.clone() }).collect())
}
