//! Applies a job's schema to a batch, a column at a time: times, keys, the condition and scores.
//!
//! Every row starts as `Ranked`. The checks then run in this order: the time, `--where`, the keys, the probability
//! and the preferences. A row that drops out is not checked further. So with `--where 'kind = 1' -q 'price min'`, a
//! bad `price` in a row of another kind is no error.
//!
//! Unless bad rows are skipped, the batch is cut off before the first one, and gets that row's error as its
//! `failure`.

use std::rc::Rc;
use std::sync::Arc;

use super::key::Key;
use super::observe::{count, observe};
use super::preference::{Missing, Preference};
use super::probability;
use super::replacing::{replaced_values, ruled_out};
use super::spellings::KeySpellings;
use super::times::{joined, row_times};
use crate::query::expressions::compare::truth;
use crate::query::expressions::evaluate::{Evaluator, describe_gap};
use crate::query::expressions::expression::{Expr, Operand};
use crate::query::expressions::units::{FirstUse, UnitLog, UnitRows};
use crate::query::schema::Schema;

use crate::model::{
    BadRow, Batch, COMPUTED, Cause, Check, Column, Problem, RowStatus, ScoreColumn, ScoreTable,
    Tick, Type, Unreadable, Value, display,
};

/// A column that gives the unit of a field.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct UnitColumn {
    pub name: String,
    /// The position of the unit column among the fields. `field` is the position of the field whose unit it gives.
    pub position: usize,
    pub field: usize,
    /// The position of the column on the unit column's other side. In a row where that column holds a number, the
    /// unit belongs to it and not to `field`.
    pub rival: Option<usize>,
}

/// Why a row is taken out after it has been scored.
#[derive(Clone, Copy)]
pub enum Withdrawal {
    Repeat,
    Total,
    Bad(Cause),
}

/// A batch whose rows have been judged and scored. No row has been copied.
pub struct ScoredBatch {
    pub(in crate::query) schema: Arc<Schema>,
    pub batch: Batch,
    pub statuses: Vec<RowStatus>,
    pub scores: ScoreTable,
    /// The time of each row. Empty where rows have none.
    pub times: Vec<Option<Tick>>,
    keys: Option<Column>,
    latest_by: Option<Column>,
    /// With `--per`, each row's entity. Otherwise each row's id, or `None` if the id is a plain field.
    ids: Option<Column>,
    /// The values of the query's computed operands, or with `--per` of the aggregates' arguments.
    pub(in crate::query) values: Vec<Option<Rc<Column>>>,
    /// For each preference that ranks a plain field, and so has no entry in `values`: its position and its values.
    pub field_values: Vec<(usize, Rc<Column>)>,
    /// The values of the fields that go into computed values, by field position. The sentinel check reads them.
    pub terms: Vec<(usize, Column)>,
    /// The first value in each unit of each field, with the rows in that unit. The query's own numbers come first,
    /// and have no rows.
    pub first_uses: Vec<(Vec<usize>, FirstUse)>,
    /// The rows that are ranked though they lack a value.
    incomplete: Vec<usize>,

    /// Set if `--on-error skip` would avoid the batch's failure: the number of its bad rows, and of all its rows.
    pub skippable: Option<(u64, u64)>,
    pub unit_columns: Vec<UnitColumn>,
    /// Whether a field that the input lacks is an error at once, because the input declares its columns.
    pub needs_columns: bool,
    /// Whether a field that the first record lacks is an error if it looks misspelt. Set for a live input that
    /// declares no columns.
    pub doubts_names: bool,
    /// The size in bytes of the block that the batch was decoded from. For a typed table, this is an estimate.
    pub size: usize,
}

impl ScoredBatch {
    pub fn new(schema: &Arc<Schema>, batch: Batch) -> ScoredBatch {
        let mut statuses = vec![RowStatus::Ranked; batch.counts.rows as usize];
        batch.bad_rows.iter().for_each(|bad| statuses[bad.row] = RowStatus::Bad);
        batch.totals.iter().for_each(|&row| statuses[row] = RowStatus::Repeated);
        batch.cells.retractions().iter().for_each(|&row| statuses[row] = RowStatus::Filtered);
        let rows = Evaluator::of(&batch);
        let id = Some(&schema.id).filter(|id| id.field().is_none());
        let ids = schema.per().map(|per| per.column(rows, Type::Text, true));
        let mut scored = ScoredBatch {
            schema: schema.clone(),
            times: row_times(&schema.timing, &batch),
            keys: schema.key.as_ref().map(|key| key.column(rows, Type::Text, false)),
            latest_by: schema.latest_by.as_ref().map(|key| replaced_values(key, schema, &batch)),
            ids: ids.or_else(|| id.map(|id| id.column(rows, Type::Verbatim, false))),
            values: Vec::new(),
            field_values: Vec::new(),
            terms: Vec::new(),
            first_uses: Vec::new(),
            skippable: None,
            unit_columns: Vec::new(),
            needs_columns: false,
            doubts_names: false,
            size: 0,

            incomplete: Vec::new(),
            scores: ScoreTable::new(0, Vec::new(), Vec::new(), Vec::new()),
            statuses,
            batch,
        };
        scored.check_times(schema);
        let checked =
            if schema.as_is.checks(Check::Sentinels) { schema.measures() } else { Vec::new() };
        let computed = checked.into_iter().filter(|expr| !matches!(expr, Expr::Field(_)));
        let terms = computed.flat_map(Expr::terms);
        let (skips, unread) =
            (scored.batch.is_live && schema.skip_bad_rows, scored.batch.bad_rows.len());
        let units = UnitLog::new(skips, terms);
        let (columns, probabilities) = scored.judge(schema, &units);
        // On a live input, one odd value must not end the job for good.
        if skips {
            for bad in &mut scored.batch.bad_rows[unread..] {
                bad.cause = if bad.cause == Cause::Misused { Cause::Doubted } else { bad.cause };
            }
        }
        scored.close();
        scored.note_units(units);
        let layout =
            if schema.entities.is_none() { schema.query.layout.clone() } else { Vec::new() };
        scored.scores = ScoreTable::new(scored.len(), columns, layout, probabilities);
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

    /// With `--per`, the values of an aggregate's argument.
    pub fn arguments(&self, aggregate: usize) -> Option<&Column> {
        self.values.get(aggregate)?.as_deref()
    }

    /// The values of a preference.
    pub fn values_of(&self, preference: usize) -> Option<&Column> {
        let own = self.field_values.iter().find(|(of, _)| *of == preference);
        own.map(|(_, values)| &**values)
            .or_else(|| self.arguments(self.schema.query.preferences[preference].operand))
    }

    /// The numbers of a field that a preference or an aggregate reads.
    pub fn numbers_of(&self, field: usize) -> Option<&Column> {
        let (schema, wanted) = (&self.schema, Expr::Field(field));
        let whole = match &schema.entities {
            Some(entities) => (entities.aggregates.iter())
                .position(|own| {
                    own.argument.expr == wanted && own.is_numeric && !own.reduction.counts()
                })
                .and_then(|aggregate| self.arguments(aggregate)),
            None => (schema.query.preferences.iter())
                .position(|own| schema.query.operands[own.operand].expr == wanted && !own.is_list())
                .and_then(|preference| self.values_of(preference)),
        };
        whole.or_else(|| Some(&self.terms.iter().find(|(own, _)| *own == field)?.1))
    }

    /// The values of `--by` and of `--per`.
    pub fn key_columns(&self) -> [Option<&Column>; 2] {
        [self.keys.as_ref(), self.ids.as_ref().filter(|_| self.schema.entities.is_some())]
    }

    /// Gives `7` and `7.0` one spelling as keys.
    pub fn respell(&mut self, spellings: &KeySpellings) {
        let ids = self.ids.as_mut().filter(|_| self.schema.entities.is_some());
        for (key, values) in [self.keys.as_mut(), ids].into_iter().enumerate() {
            if let Some(values) = values {
                *values = spellings.respelled(key, values);
            }
        }
    }

    /// Takes a row out, for a reason that only the rows before its block could show.
    pub fn withdraw(&mut self, row: usize, why: Withdrawal) {
        let counts = &mut self.batch.counts;
        // Nothing is wrong with the time of a total or of a doubted value, and it has moved the watermark.
        if !matches!(why, Withdrawal::Total | Withdrawal::Bad(Cause::Doubted)) {
            self.times.get_mut(row).map(Option::take);
        }
        match self.statuses[row] {
            RowStatus::Bad | RowStatus::Repeated => return,
            RowStatus::Filtered => counts.filtered -= 1,
            RowStatus::Incomplete => counts.skipped.retain(|cause, rows| {
                *rows -= u64::from(matches!(cause, Cause::Incomplete | Cause::NoEntity));
                *rows > 0
            }),
            RowStatus::Ranked => {
                counts.incomplete -= u64::from(self.incomplete.binary_search(&row).is_ok())
            }
        }
        let (status, count) = match why {
            Withdrawal::Repeat => (RowStatus::Repeated, &mut counts.repeats),
            Withdrawal::Total => (RowStatus::Repeated, &mut counts.totals),
            Withdrawal::Bad(cause) => (RowStatus::Bad, counts.skipped.entry(cause).or_default()),
        };
        (self.statuses[row], *count) = (status, *count + 1);
    }

    pub fn is_keyed(&self) -> bool {
        self.keys.is_some()
    }

    /// A row's id, or empty if the row is identified by its number. An id such as `NA` is not treated as missing.
    #[inline]
    pub fn id(&self, row: usize) -> &[u8] {
        let cells = &self.batch.cells;
        // A retraction gets no id, so that `why` does not mistake it for the row that it deletes.
        if self.statuses[row] == RowStatus::Filtered
            && cells.retractions().binary_search(&row).is_ok()
        {
            return &[];
        }
        match &self.ids {
            Some(ids) => ids.text(row),
            None => self.schema.id.field().map_or(&[], |field| cells.text(row, field).trim_ascii()),
        }
    }

    /// The value of one of the query's operands, as a row keeps it.
    #[inline]
    pub(in crate::query) fn value(&self, row: usize, operand: usize) -> Value<'_> {
        let query = &self.schema.query;
        if let Expr::Field(field) = query.operands[operand].expr {
            return self.batch.cells.value(row, field);
        }
        let value = self.values[operand].as_ref().and_then(|values| values.get(row).ok());
        query.typed(operand, value.unwrap_or(Value::Missing))
    }

    /// Gives each row its status, stage by stage, and returns the scores and the probabilities.
    fn judge(&mut self, schema: &Schema, units: &UnitLog) -> (Vec<ScoreColumn>, Vec<f64>) {
        let (query, entities) = (&schema.query, schema.entities.as_ref());
        let rows = Evaluator { units: Some(units), ..Evaluator::of(&self.batch) };
        let mut judge = Judge { schema, rows, statuses: &mut self.statuses, bad_rows: Vec::new() };
        if !self.batch.all_pass
            && let Some(condition) = &schema.condition
        {
            judge.apply_condition(condition);
            units.exclude(rows.rows, |row| !judge.is_ranked(row));
        }
        if let (Some(key), Some(values)) = (&schema.latest_by, &self.latest_by) {
            judge.check_latest_by(key, values, &self.batch);
        }
        if let (Some(key), Some(values)) = (&schema.key, &self.keys) {
            judge.check_gaps(&key.operand, values, |_, _| {});
        }
        if let (Some(entities), Some(ids)) = (entities, &self.ids) {
            judge.check_gaps(&entities.per.operand, ids, Judge::leave_out);
            for (aggregate, values) in entities.aggregates.iter().zip(entities.arguments(rows)) {
                judge.check_gaps(&aggregate.argument, &values, |_, _| {});
                self.values.push(Some(Rc::new(values)));
            }
        } else if let Some(ids) = &self.ids {
            judge.check_gaps(&schema.id.operand, ids, |_, _| {});
        }
        let probabilities = match &query.probability {
            Some(operand) if entities.is_none() => judge.probabilities(operand),
            _ => Vec::new(),
        };

        let (mut columns, mut incomplete, mut observed) = (Vec::new(), Vec::new(), Vec::new());
        let preferences = if entities.is_some() { &[][..] } else { &query.preferences };
        self.values.resize(self.values.len().max(query.operands.len()), None);
        for (preference, (operand, values, scores)) in
            preferences.iter().zip(query.score_columns(rows))
        {
            let missing = judge.check_preference(preference, &values);
            observed.push(observe(judge.statuses, &values, &scores, missing.len() as u64));
            incomplete.extend(missing);
            match operand.is_computed() {
                true => self.values[preference.operand] = Some(values),
                false => self.field_values.push((columns.len(), values)),
            }
            columns.push(scores);
        }
        incomplete.sort_unstable();
        incomplete.dedup();
        incomplete.retain(|&row| judge.is_ranked(row));
        if schema.missing == Missing::Skip {
            incomplete.drain(..).for_each(|row| judge.leave_out(row));
        }
        self.incomplete = incomplete;
        let bad_rows = judge.bad_rows;
        self.batch.bad_rows.extend(bad_rows);

        for ((observed, first), &Preference { operand, .. }) in observed.iter_mut().zip(preferences)
        {
            let text = |row| self.value(row, operand).shown().chars().take(60).collect();
            observed.first = first.map(text);
        }
        self.batch.counts.preferences = observed.into_iter().map(|(all, _)| all).collect();
        (columns, probabilities)
    }

    fn note_units(&mut self, units: UnitLog) {
        let (fields, cells) = (&self.schema.fields, &self.batch.cells);
        let first_use = |field: usize, unit, text: &str, place, count| FirstUse {
            field: fields[field].name.clone(),
            unit,
            text: text.chars().take(60).collect(),
            place,
            count,
        };
        let literals = fields.literals.iter().filter_map(|literal| {
            let unit = literal.unit(cells.spelling())?;
            Some((Vec::new(), first_use(literal.field, unit, &literal.text, None, 0)))
        });
        let (units, terms) = units.finish();
        let units = units.into_iter().filter(|own| own.rows[0] < self.statuses.len());
        let values = units.map(|UnitRows { field, unit, rows, count }| {
            let (text, place) = (display(cells.text(rows[0], field)), cells.place(rows[0]));
            let first = first_use(field, unit, &text, Some(place.to_string()), count);
            (rows, first)
        });
        (self.first_uses, self.terms) = (literals.chain(values).collect(), terms);
    }

    /// Rejects the rows that lack their time. A retraction, which is already filtered, needs none.
    fn check_times(&mut self, schema: &Schema) {
        let fields = schema.timing.fields(self.batch.is_posts);
        for row in (0..self.times.len()).filter(|&row| self.times[row].is_none()) {
            if self.statuses[row] == RowStatus::Ranked {
                self.statuses[row] = RowStatus::Bad;
                let names: Vec<&str> =
                    fields.iter().map(|&field| &*schema.fields[field].name).collect();
                let (text, is_missing) = joined(&self.batch, fields, row);
                let spelling = self.batch.cells.spelling().of_field(fields[0]);
                let problem = match spelling.read(&text, Type::Time) {
                    Err(problem) if !is_missing => problem,
                    _ => Problem::Missing("a row's time"),
                };
                let (cause, message) = (problem.cause(), problem.describe(&names.join(","), &text));
                let empty_field = text.is_empty().then_some(fields[0]);
                self.batch.bad_rows.push(BadRow { row, cause, message, empty_field });
            }
        }
    }

    /// Applies `--on-error`, and counts the rows. A bad row that is not skipped cuts the batch off, and becomes its
    /// failure.
    fn close(&mut self) {
        let Batch { cells, bad_rows, failure, counts, .. } = &mut self.batch;
        bad_rows.sort_by_key(|bad| bad.row);
        let ends_job = |bad: &&BadRow| !self.schema.skip_bad_rows || bad.cause == Cause::Misused;
        if let Some(bad) = bad_rows.iter().find(ends_job).cloned() {
            let is_skippable = !bad.cause.is_misreading();
            self.skippable = is_skippable.then_some((bad_rows.len() as u64, counts.rows));
            let mut error = bad.cause.error(&bad.message);
            error.empty_field = bad.empty_field;
            *failure = Some(error.at(cells.place(bad.row)));
            self.statuses.truncate(bad.row);
            self.times.truncate(bad.row);
            bad_rows.retain(|earlier| earlier.row < bad.row);
        }
        counts.rows = self.statuses.len() as u64;
        counts.incomplete =
            self.incomplete.partition_point(|&row| row < self.statuses.len()) as u64;
        let is_kept = |row: &&usize| self.statuses.get(**row) == Some(&RowStatus::Filtered);
        counts.retractions = cells.retractions().iter().filter(is_kept).count() as u64;
        counts.first_bad =
            bad_rows.first().map(|bad| format!("{}: {}", cells.place(bad.row), bad.message));
        bad_rows.iter().for_each(|bad| *counts.skipped.entry(bad.cause).or_default() += 1);
        let cause =
            if self.schema.entities.is_some() { Cause::NoEntity } else { Cause::Incomplete };
        let incomplete = count(&self.statuses, RowStatus::Incomplete);
        self.batch.counts.filtered = count(&self.statuses, RowStatus::Filtered);
        if incomplete > 0 {
            self.batch.counts.skipped.insert(cause, incomplete);
        }
    }
}

/// Takes the rows of a batch out of the ranking, one check after another.
struct Judge<'a> {
    schema: &'a Schema,
    rows: Evaluator<'a>,
    statuses: &'a mut [RowStatus],
    bad_rows: Vec<BadRow>,
}

impl Judge<'_> {
    fn is_ranked(&self, row: usize) -> bool {
        self.statuses[row] == RowStatus::Ranked
    }

    fn leave_out(&mut self, row: usize) {
        self.statuses[row] = RowStatus::Incomplete;
    }

    /// Marks a row as bad. If it is bad already, the first cause is kept.
    fn reject(&mut self, row: usize, operand: &Operand, (field, problem): Unreadable) {
        if std::mem::replace(&mut self.statuses[row], RowStatus::Bad) == RowStatus::Bad {
            return;
        }
        let field = if field == COMPUTED { operand.expr.origin() } else { field };
        let name = |field: usize| &*self.schema.fields[field].name;
        let message = describe_gap(self.rows, row, operand, (field, problem), name);
        let is_empty =
            field != COMPUTED && self.rows.cells.text(row, field).trim_ascii().is_empty();
        let empty_field = is_empty.then_some(field);
        self.bad_rows.push(BadRow { row, cause: problem.cause(), message, empty_field });
    }

    fn apply_condition(&mut self, condition: &Expr) {
        let passes = self.rows.condition(condition);
        let operand = Operand::new("--where", Expr::Boolean(true));
        for row in 0..self.statuses.len() {
            match truth(&passes, row) {
                _ if !self.is_ranked(row) => {}
                Err(why) => self.reject(row, &operand, why),
                Ok(None | Some(false)) => self.statuses[row] = RowStatus::Filtered,
                Ok(_) => {}
            }
        }
    }

    fn check_latest_by(&mut self, key: &Key, values: &Column, batch: &Batch) {
        let (field, is_ruled_out) =
            (key.field().unwrap_or(COMPUTED), ruled_out(self.schema, batch));
        let is_retraction = |row| batch.cells.retractions().binary_search(&row).is_ok();
        for row in values.gaps() {
            let problem = match self.is_ranked(row) {
                true => Problem::Missing("--latest-by"),
                false if is_retraction(row) && !is_ruled_out(row) => Problem::Unnamed,
                false => continue,
            };
            self.reject(row, &key.operand, values.get(row).err().unwrap_or((field, problem)));
        }
    }

    /// Rejects each ranked row whose value cannot be read, and calls `missing` for each that has none.
    fn check_gaps(
        &mut self,
        operand: &Operand,
        values: &Column,
        mut missing: impl FnMut(&mut Self, usize),
    ) {
        for row in values.gaps() {
            match values.get(row) {
                _ if !self.is_ranked(row) => {}
                Err(why) => self.reject(row, operand, why),
                Ok(_) => missing(self, row),
            }
        }
    }

    fn probabilities(&mut self, operand: &Operand) -> Vec<f64> {
        let (probabilities, faults) = probability::column(operand, self.rows);
        for (row, why) in faults {
            if self.is_ranked(row) {
                self.reject(row, operand, why);
            }
        }
        probabilities
    }

    /// Returns the rows that lack the preference's value, and are still ranked.
    fn check_preference(&mut self, preference: &Preference, values: &Column) -> Vec<usize> {
        let Schema { query, missing, .. } = self.schema;
        let (operand, mut incomplete) = (&query.operands[preference.operand], Vec::new());
        for row in query.suspects(values) {
            if let Ok(value) = values.get(row)
                && self.is_ranked(row)
                && let Some(problem) = query.refusal(preference, value, *missing)
            {
                self.reject(row, operand, (COMPUTED, problem));
            }
        }
        let refusal = (COMPUTED, Problem::Missing("--missing error"));
        self.check_gaps(operand, values, |judge, row| match missing {
            _ if preference.is_list() => {}
            Missing::Error => judge.reject(row, operand, refusal),
            _ => incomplete.push(row),
        });
        incomplete
    }
}
