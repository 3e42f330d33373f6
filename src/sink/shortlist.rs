//! `--pick`, `--sort` and `--limit`: which rows of a whole result are written, and in what order.

use super::describe::Describer;

use crate::kernel::pick::{pick, scaled};
use crate::model::{Ranked, Row, RowChange};
use crate::query::results::selected::Sorted;
use crate::query::scoring::preferences::Query;
use smallvec::SmallVec;

/// Each preference of a query without `then`, scaled over `rows` from 0, the best, to 1.
pub fn scaled_columns(query: &Query, rows: &[&Row]) -> Vec<Vec<f64>> {
    let mut columns = vec![Vec::with_capacity(rows.len()); query.layout.len()];
    for row in rows {
        let scores = query.layout.iter().zip(row.scores());
        for (column, (&preference, score)) in columns.iter_mut().zip(scores) {
            column.push(query.preferences[preference].position(score));
        }
    }
    columns.into_iter().map(|positions| scaled(&positions)).collect()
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

/// Applies `--pick`, then `--sort`, then `--limit` to one key's `rows`, which must come by layer and then in input
/// order.
pub fn shortlist(rows: &[&RowChange<Row>], describer: &Describer) -> Vec<RowChange<Row>> {
    let (schema, wanted) = (describer.schema(), &describer.settings.shortlist);
    let mut chosen: Vec<(&RowChange<Row>, u32)> = match wanted.pick {
        Some(count) => {
            let candidates = Vec::from_iter(rows.iter().map(|change| &change.row));
            let mut columns = scaled_columns(&schema.query, &candidates);
            let heaviest = wanted.weights.iter().copied().fold(0.0, f64::max);
            for (column, weight) in columns.iter_mut().zip(&wanted.weights) {
                column.iter_mut().for_each(|position| *position *= weight / heaviest);
            }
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
    kept.map(|(change, pick)| RowChange { pick, ..change.clone() }).collect()
}
