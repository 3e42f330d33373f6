//! Ranks afresh, for a report that replaces much: of all live rows, few need to reach a key's kernel.

use super::growing_skyband::Admission;
use super::local_filter::LocalFilter;
use crate::kernel::plan::{Plan, Reach};
use crate::model::ScoreTable;

/// Those of the `rows` of `table` that are within `reach` among the rows of their `key`, and some others.
pub fn screen<'a>(
    plan: &Plan,
    reach: Reach,
    table: &ScoreTable,
    mut rows: Vec<usize>,
    key: impl Fn(usize) -> &'a [u8],
) -> Vec<usize> {
    let (mut filter, mut kept, mut vector) =
        (LocalFilter::new(plan.shape.clone(), reach), Vec::new(), Vec::new());
    if rows.len() == table.rows() && rows.iter().all(|&row| key(row).is_empty()) {
        filter.filter::<false>(table, 0..table.rows(), true, |row, _| kept.push(row));
        return kept;
    }
    rows.sort_by_key(|&row| key(row));
    for rows in rows.chunk_by(|&a, &b| key(a) == key(b)) {
        filter.clear();
        kept.extend(
            rows.iter()
                .filter(|&&row| filter.offer_row(table, row, &mut vector) != Admission::Lost),
        );
    }
    kept
}
