//! Applies a job's schema to a batch, a column at a time: times, keys, the condition and scores.

use std::sync::Arc;

use super::condition::Condition;
use super::schema::{Missing, Schema};
use crate::model::{
    BadRow, Batch, Cause, Column, Error, Observed, Problem, Row, RowStatus, ScoreColumn,
    ScoreTable, Tick, Type, Value, Values, display,
};

/// A batch whose rows have been judged and scored. No row has been copied.
pub struct ScoredBatch {
    schema: Arc<Schema>,
    pub batch: Batch,
    pub statuses: Vec<RowStatus>,
    pub scores: ScoreTable,
    /// The time of each row. Empty where rows have none.
    pub times: Vec<Option<Tick>>,
    keys: Option<Column>,
    latest_by: Option<Column>,
}

/// The time of each row of `batch`; empty where rows have none.
pub fn row_times(schema: &Schema, batch: &Batch) -> Vec<Option<Tick>> {
    let (cells, rows) = (&batch.cells, 0..batch.counts.rows as usize);
    match schema.time_fields(batch.is_tweets) {
        [] => batch.arrival.map_or(Vec::new(), |now| vec![Some(now); rows.len()]),
        &[field] => {
            let column = cells.column(field, Type::Time);
            rows.map(
                |row| if let Ok(Value::Time(tick)) = column.get(row) { Some(tick) } else { None },
            )
            .collect()
        }
        fields => rows
            .map(|row| joined(batch, fields, row))
            .map(|(text, is_missing)| cells.spelling().time.parse(&text).filter(|_| !is_missing))
            .collect(),
    }
}

/// The texts of `fields` with spaces between, and whether any is missing.
fn joined(batch: &Batch, fields: &[usize], row: usize) -> (Vec<u8>, bool) {
    let texts: Vec<&[u8]> =
        fields.iter().map(|&field| batch.cells.text(row, field).trim_ascii()).collect();
    (texts.join(&b' '), texts.iter().any(|text| batch.cells.spelling().is_missing(text)))
}

impl ScoredBatch {
    pub fn new(schema: &Arc<Schema>, batch: Batch) -> ScoredBatch {
        let mut statuses = vec![RowStatus::Ranked; batch.counts.rows as usize];
        batch.bad_rows.iter().for_each(|bad| statuses[bad.row] = RowStatus::Bad);
        let texts = |field: Option<usize>| field.map(|field| batch.cells.column(field, Type::Text));
        let mut scored = ScoredBatch {
            schema: schema.clone(),
            times: row_times(schema, &batch),
            keys: texts(schema.key),
            latest_by: texts(schema.latest_by),
            scores: ScoreTable::new(0, Vec::new(), Vec::new()),
            statuses,
            batch,
        };
        scored.check_times_and_values(schema);
        schema.condition.iter().for_each(|condition| scored.filter(condition));
        let columns = scored.score(schema);
        scored.close();
        scored.scores = ScoreTable::new(scored.len(), columns, schema.query.layout.clone());
        scored
    }

    pub fn len(&self) -> usize {
        self.statuses.len()
    }

    /// A row's `--by` value; empty where that is missing.
    #[inline]
    pub fn key(&self, row: usize) -> &[u8] {
        self.keys.as_ref().map_or(&[], |keys| keys.text(row))
    }

    /// A row's `--latest-by` value.
    #[inline]
    pub fn latest_by(&self, row: usize) -> &[u8] {
        self.latest_by.as_ref().map_or(&[], |values| values.text(row))
    }

    pub fn is_keyed(&self) -> bool {
        self.keys.is_some()
    }

    /// A row's id; empty where its number serves. An id is never taken for a missing value.
    pub fn id(&self, row: usize) -> &[u8] {
        self.batch.cells.text(row, self.schema.id).trim_ascii()
    }

    /// Copies a row out of the batch.
    pub fn row(&self, row: usize, n: u64, (joins, expires): (Tick, Tick)) -> Row {
        let (cells, mut scores) = (&self.batch.cells, Vec::new());
        if self.statuses[row] == RowStatus::Ranked {
            scores.reserve_exact(self.schema.query.layout.len());
            self.scores.vector(row, &mut scores);
        }

        let identity = [self.key(row), self.id(row), self.latest_by(row)];
        let values = (0..self.schema.query.fields.len()).map(|field| cells.text(row, field));
        let time = self.times.get(row).copied().flatten().unwrap_or_default();
        let texts = Row::pack(cells.record(row), identity.into_iter().chain(values));
        Row { n, time, joins, expires, scores: scores.into(), layout: self.batch.layout, texts }
    }

    fn reject(&mut self, row: usize, fields: &[usize], problem: Problem) {
        if std::mem::replace(&mut self.statuses[row], RowStatus::Bad) != RowStatus::Bad {
            let names: Vec<&str> =
                fields.iter().map(|&field| &*self.schema.fields[field].name).collect();
            let (text, _) = joined(&self.batch, fields, row);
            let message = problem.describe(&names.join(","), &text);
            let empty_field = text.is_empty().then_some(fields[0]);
            self.batch.bad_rows.push(BadRow { row, cause: problem.cause(), message, empty_field });
        }
    }

    /// Rejects the rows that lack their time or their `--latest-by` value.
    fn check_times_and_values(&mut self, schema: &Schema) {
        let fields = schema.time_fields(self.batch.is_tweets);
        for row in 0..self.times.len() {
            if self.times[row].is_none() {
                let (_, is_missing) = joined(&self.batch, fields, row);
                let problem =
                    if is_missing { Problem::Missing("a row's time") } else { Problem::NotTime };
                self.reject(row, fields, problem);
            }
        }
        for row in self.latest_by.iter().flat_map(Column::gaps).collect::<Vec<_>>() {
            self.reject(row, schema.latest_by.as_slice(), Problem::Missing("--latest-by"));
        }
    }

    fn filter(&mut self, condition: &Condition) {
        let passes = condition.evaluate(&*self.batch.cells, self.len());
        for row in 0..self.len() {
            match passes.get(row) {
                Err((field, problem)) => self.reject(row, &[field], problem),
                Ok(Value::Boolean(true)) => {}
                Ok(_) if self.statuses[row] == RowStatus::Ranked => {
                    self.statuses[row] = RowStatus::Filtered
                }
                Ok(_) => {}
            }
        }
    }

    fn score(&mut self, schema: &Schema) -> Vec<ScoreColumn> {
        let (mut columns, mut incomplete) = (Vec::new(), Vec::new());
        for preference in &schema.query.preferences {
            let mut values = self.batch.cells.column(preference.field, preference.wants());
            let (scores, before) = (preference.score_column(&mut values), incomplete.len());
            for row in values.gaps() {
                match values.get(row) {
                    _ if self.statuses[row] != RowStatus::Ranked => {}
                    Err((field, problem)) => self.reject(row, &[field], problem),
                    Ok(_) if schema.missing == Missing::Error => {
                        self.reject(row, &[preference.field], Problem::Missing("--missing error"))
                    }
                    Ok(_) => incomplete.push(row),
                }
            }
            let missing = (incomplete.len() - before) as u64;
            let observed = Observed { missing, ..self.observe(preference.field, &values, &scores) };
            self.batch.counts.preferences.push(observed);
            columns.push(scores);
        }
        incomplete.sort_unstable();
        incomplete.dedup();
        for row in incomplete {
            match (self.statuses[row], schema.missing) {
                (RowStatus::Ranked, Missing::Skip) => self.statuses[row] = RowStatus::Incomplete,
                (RowStatus::Ranked, _) => self.batch.counts.incomplete += 1,
                _ => {}
            }
        }
        columns
    }

    /// What the warnings need to know of one preference's values.
    fn observe(&self, field: usize, values: &Column, scores: &ScoreColumn) -> Observed {
        let ranked = || (0..self.len()).filter(|&row| self.statuses[row] == RowStatus::Ranked);
        let mut present = ranked().filter(|&row| !matches!(values.get(row), Ok(Value::Missing)));
        let first = present.next();
        let first_score = first.map(|row| scores.get(row));
        let may_hold_times = matches!(values.values, Values::Times(_) | Values::Mixed(_));
        let is_time = |&row: &usize| matches!(values.get(row), Ok(Value::Time(_)));
        Observed {
            rated: self.count(RowStatus::Ranked),
            missing: 0,
            times: if may_hold_times { ranked().filter(is_time).count() as u64 } else { 0 },
            first: first
                .map(|row| display(self.batch.cells.text(row, field)).chars().take(60).collect()),
            first_score,
            varied: present.any(|row| Some(scores.get(row)) != first_score),
        }
    }

    fn count(&self, status: RowStatus) -> u64 {
        // Small sums let the compiler count many rows at once.
        let count =
            |some: &[RowStatus]| some.iter().map(|&other| u8::from(other == status)).sum::<u8>();
        self.statuses.chunks(128).map(|some| u64::from(count(some))).sum()
    }

    /// Applies `--on-error`, and counts the rows.
    fn close(&mut self) {
        let Batch { cells, bad_rows, failure, counts, .. } = &mut self.batch;
        bad_rows.sort_by_key(|bad| bad.row);
        if let Some(bad) = bad_rows.first().filter(|_| !self.schema.skip_bad_rows) {
            let mut error = Error::data(format!(
                "{} (to pass over such rows, use --on-error skip)",
                bad.message
            ));
            error.empty_field = bad.empty_field;
            *failure = Some(error.at(cells.place(bad.row)));
            self.statuses.truncate(bad.row);
            self.times.truncate(bad.row);
            bad_rows.clear();
        }
        counts.rows = self.statuses.len() as u64;
        counts.first_bad =
            bad_rows.first().map(|bad| format!("{}: {}", cells.place(bad.row), bad.message));
        bad_rows.iter().for_each(|bad| *counts.skipped.entry(bad.cause).or_default() += 1);
        let incomplete = self.count(RowStatus::Incomplete);
        self.batch.counts.filtered = self.count(RowStatus::Filtered);
        self.batch
            .counts
            .skipped
            .extend((incomplete > 0).then_some((Cause::Incomplete, incomplete)));
    }
}
