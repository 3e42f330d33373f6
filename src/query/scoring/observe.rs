//! What the warnings need to know of a preference's values.

use crate::model::{Column, Observed, RowStatus, ScoreColumn, Value};

/// Summarizes a preference's values over the ranked rows. Also returns the first ranked row that has a value.
pub fn observe(
    statuses: &[RowStatus],
    values: &Column,
    scores: &ScoreColumn,
    missing: u64,
) -> (Observed, Option<usize>) {
    let ranked = (0..statuses.len()).filter(|&row| statuses[row] == RowStatus::Ranked);
    let mut present = ranked.filter(|&row| !matches!(values.get(row), Ok(Value::Missing)));
    let first = present.next();
    let first_score = first.map(|row| scores.get(row));
    let is_ranked = |&row: &usize| statuses.get(row) == Some(&RowStatus::Ranked);
    let times = values.times().filter(is_ranked).count() as u64;
    let varied = present.any(|row| Some(scores.get(row)) != first_score);
    let rated = count(statuses, RowStatus::Ranked);

    (Observed { rated, missing, times, first: None, first_score, varied }, first)
}

pub fn count(statuses: &[RowStatus], status: RowStatus) -> u64 {
    // Small sums let the compiler count many rows at once.
    let count =
        |some: &[RowStatus]| some.iter().map(|&other| u8::from(other == status)).sum::<u8>();
    statuses.chunks(128).map(|some| u64::from(count(some))).sum()
}
