//! `--pick`, `--sort` and `--limit`: which rows of a whole result are written, and in what order.

use std::cmp::Ordering;

use super::describe::Describer;
use crate::kernel::pick::{pick, scaled};
use crate::model::{Row, RowChange, SharedRow};
use crate::query::preferences::Query;

/// Each preference of a query without `then`, scaled over `rows` from 0, the best, to 1.
pub fn scaled_columns(query: &Query, rows: &[&Row]) -> Vec<Vec<f64>> {
    let mut columns = vec![Vec::with_capacity(rows.len()); query.layout.len()];
    for row in rows {
        for ((column, &preference), &score) in
            columns.iter_mut().zip(&query.layout).zip(&row.scores)
        {
            column.push(query.preferences[preference].position(score));
        }
    }
    columns.into_iter().map(|positions| scaled(&positions)).collect()
}

/// What is written of one key's `rows`, which come by layer and then in input order.
pub fn shortlist(
    rows: &[&RowChange<SharedRow>],
    describer: &Describer,
) -> Vec<RowChange<SharedRow>> {
    let (schema, wanted) = (&describer.settings.schema, &describer.settings.shortlist);
    let mut chosen: Vec<(&RowChange<SharedRow>, u32)> = match wanted.pick {
        Some(count) => {
            let mut columns = scaled_columns(
                &schema.query,
                &rows.iter().map(|change| &*change.row).collect::<Vec<_>>(),
            );
            let heaviest = wanted.weights.iter().copied().fold(0.0, f64::max);
            for (column, weight) in columns.iter_mut().zip(&wanted.weights) {
                column.iter_mut().for_each(|position| *position *= weight / heaviest);
            }
            pick(&columns, count).into_iter().map(|row| rows[row]).zip(1..).collect()
        }
        None => rows.iter().map(|&change| (change, 0)).collect(),
    };
    if !schema.selection.order.is_empty() {
        let rows: Vec<&Row> = chosen.iter().map(|(change, _)| &*change.row).collect();
        let columns: Vec<_> = schema
            .selection
            .order
            .iter()
            .map(|(operand, highest)| (describer.values(operand, &rows), *highest))
            .collect();
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_unstable_by(|&a, &b| {
            let mut orders =
                columns.iter().map(|(values, highest)| values[a].compare(&values[b], *highest));
            orders
                .find(|&order| order != Ordering::Equal)
                .unwrap_or_else(|| rows[a].n.cmp(&rows[b].n))
        });
        chosen = order.into_iter().map(|position| chosen[position]).collect();
    }
    let kept = chosen.into_iter().take(wanted.limit.unwrap_or(usize::MAX));
    kept.map(|(change, pick)| RowChange { pick, ..change.clone() }).collect()
}
