//! Applies a job's schema to a batch, a column at a time: times, keys, the condition and scores.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use super::compare::truth;

use super::evaluate::{Evaluator, describe_gap};
use super::expression::{Expr, Operand};
use super::observe::{count, observe};
use super::preference::{Missing, Preference};
use super::probability;
use super::replacing::{replaced_values, ruled_out};
use super::schema::Schema;
use super::spellings::KeySpellings;
use super::times::{joined, row_times};
use super::units::{FirstUse, UnitLog, UnitRows};

use crate::model::{
    BadRow, Batch, COMPUTED, Cause, Check, Column, Observed, Problem, RowStatus, ScoreColumn,
    ScoreTable, Tick, Type, Unreadable, display,
};

/// A column that gives the unit of a field.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct UnitColumn {
    pub name: String,
    /// Its own position among the fields, and that of the field that it speaks for.
    pub position: usize,
    pub field: usize,
    /// That of another column, which it speaks for instead where that holds a number.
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
    pub(super) schema: Arc<Schema>,
    pub batch: Batch,
    pub statuses: Vec<RowStatus>,
    pub scores: ScoreTable,
    /// The time of each row. Empty where rows have none.
    pub times: Vec<Option<Tick>>,
    keys: Option<Column>,
    latest_by: Option<Column>,
    /// Each row's entity with `--per`, and else its id, unless that is a field.
    ids: Option<Column>,
    /// The values of the query's computed operands, or with `--per` of the aggregates' arguments.
    pub(super) values: Vec<Option<Rc<Column>>>,
    /// For each preference whose values are not among those: its position, and its values.
    pub field_values: Vec<(usize, Rc<Column>)>,
    /// The numbers of the fields that computed values come from.
    pub terms: Vec<(usize, Column)>,
    /// The first value of each unit in each field, with its rows. Those of the query come first, without any.
    pub first_uses: Vec<(Vec<usize>, FirstUse)>,
    /// The rows that are ranked though they lack a value.
    incomplete: Vec<usize>,

    /// If skipping would mend the batch's failure: its bad rows, and all its rows.
    pub skippable: Option<(u64, u64)>,
    pub unit_columns: Vec<UnitColumn>,
    /// Whether a field that it lacks is an error at once, as its input names its columns.
    pub needs_columns: bool,
    /// Whether that is so only of one that looks misspelt, as its input is live.
    pub doubts_names: bool,
    /// That of its block.
    pub size: usize,
}

impl ScoredBatch {
    pub fn new(schema: &Arc<Schema>, batch: Batch) -> ScoredBatch {
        let mut statuses = vec![RowStatus::Ranked; batch.counts.rows as usize];
        batch.bad_rows.iter().for_each(|bad| statuses[bad.row] = RowStatus::Bad);
        batch.totals.iter().for_each(|&row| statuses[row] = RowStatus::Repeated);
        batch.cells.retractions().iter().for_each(|&row| statuses[row] = RowStatus::Filtered);
        let rows = Evaluator::of(&batch);
        let (entities, id) =
            (schema.entities.as_ref(), Some(&schema.id).filter(|id| id.field().is_none()));
        let ids = entities.map(|entities| entities.per.column(rows, Type::Text, true));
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
        let computed = schema.measures().into_iter().filter(|expr| !matches!(expr, Expr::Field(_)));
        let terms =
            computed.filter(|_| schema.as_is.checks(Check::Sentinels)).flat_map(Expr::terms);
        let (skips, unread) =
            (scored.batch.is_live && schema.skip_bad_rows, scored.batch.bad_rows.len());
        let units = UnitLog::new(skips, terms);
        let (columns, probabilities, incomplete) = scored.judge(schema, &units);
        // On a live input, one odd value must not end the job for good.
        for bad in scored.batch.bad_rows[unread..].iter_mut().filter(|_| skips) {
            bad.cause = if bad.cause == Cause::Misused { Cause::Doubted } else { bad.cause };
        }
        scored.close(&incomplete);
        scored.incomplete = incomplete;
        scored.note_units(units);
        scored.scores = ScoreTable::new(
            scored.len(),
            columns,
            schema.query.layout.iter().copied().filter(|_| entities.is_none()).collect(),
            probabilities,
        );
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

    /// A row's id; empty where its number serves. An id is never taken for a missing value.
    #[inline]
    pub fn id(&self, row: usize) -> &[u8] {
        match &self.ids {
            // It is no row that `why` could be asked about.
            _ if self.statuses[row] == RowStatus::Filtered
                && self.batch.cells.retractions().binary_search(&row).is_ok() =>
            {
                &[]
            }
            Some(ids) => ids.text(row),
            None => self
                .schema
                .id
                .field()
                .map_or(&[], |field| self.batch.cells.text(row, field).trim_ascii()),
        }
    }

    /// The text of one of the query's operands.
    pub(super) fn value_text(&self, row: usize, operand: usize) -> Cow<'_, [u8]> {
        if let Expr::Field(field) = self.schema.query.operands[operand].expr {
            return self.batch.cells.text(row, field).into();
        }
        let mut text = Vec::new();
        self.values[operand]
            .iter()
            .flat_map(|values| values.get(row))
            .for_each(|value| value.write(&mut text));
        text.into()
    }

    /// Gives each row its status, stage by stage, and returns the scores, the probabilities, and the
    /// rows that lack a score.
    fn judge(
        &mut self,
        schema: &Schema,
        units: &UnitLog,
    ) -> (Vec<ScoreColumn>, Vec<f64>, Vec<usize>) {
        let (rows, mut bad_rows, statuses) = (
            Evaluator { units: Some(units), ..Evaluator::of(&self.batch) },
            Vec::new(),
            &mut self.statuses,
        );
        let mut reject = |statuses: &mut [RowStatus],
                          row: usize,
                          operand: &Operand,
                          (field, problem): Unreadable| {
            if std::mem::replace(&mut statuses[row], RowStatus::Bad) != RowStatus::Bad {
                let field = if let (COMPUTED, &Expr::Field(own)) = (field, &operand.expr) {
                    own
                } else {
                    field
                };
                let message = describe_gap(rows, row, operand, (field, problem), |field| {
                    &schema.fields[field].name
                });
                let empty_field = Some(field).filter(|&field| {
                    field != COMPUTED && rows.cells.text(row, field).trim_ascii().is_empty()
                });
                bad_rows.push(BadRow { row, cause: problem.cause(), message, empty_field });
            }
        };

        if let Some(condition) = schema.condition.as_ref().filter(|_| !self.batch.all_pass) {
            let passes = rows.condition(condition);
            let operand =
                Operand { name: "--where".to_owned(), expr: Expr::Boolean(true), is_named: false };
            for row in 0..statuses.len() {
                match truth(&passes, row) {
                    _ if statuses[row] != RowStatus::Ranked => {}
                    Err(why) => reject(statuses, row, &operand, why),
                    Ok(None | Some(false)) => statuses[row] = RowStatus::Filtered,
                    Ok(_) => {}
                }
            }
            units.exclude(statuses.len(), |row| statuses[row] != RowStatus::Ranked);
        }
        if let Some((key, values)) = schema.latest_by.as_ref().zip(self.latest_by.as_ref()) {
            let (cells, field) = (&self.batch.cells, key.field().unwrap_or(COMPUTED));
            let is_ruled_out = ruled_out(schema, &self.batch);
            for row in values.gaps() {
                let problem = match statuses[row] {
                    RowStatus::Ranked => Problem::Missing("--latest-by"),
                    _ if cells.retractions().binary_search(&row).is_ok() && !is_ruled_out(row) => {
                        Problem::Unnamed
                    }
                    _ => continue,
                };
                reject(
                    statuses,
                    row,
                    &key.operand,
                    values.get(row).err().unwrap_or((field, problem)),
                );
            }
        }
        let entities = schema.entities.as_ref();
        self.values.extend(
            entities
                .into_iter()
                .flat_map(|entities| entities.arguments(rows))
                .map(|values| Some(Rc::new(values))),
        );
        let id = entities.map_or(&schema.id, |entities| &entities.per);
        let keys = [(schema.key.as_ref(), &self.keys), (Some(id), &self.ids)]
            .map(|(key, values)| (key.map(|key| &key.operand), values.as_ref()));
        let arguments = entities
            .into_iter()
            .flat_map(|entities| &entities.aggregates)
            .map(|aggregate| Some(&aggregate.argument));
        for (position, (operand, values)) in keys
            .into_iter()
            .chain(arguments.zip(self.values.iter().map(Option::as_deref)))
            .enumerate()
        {
            let Some((operand, values)) = operand.zip(values) else { continue };
            for row in values.gaps() {
                match values.get(row) {
                    _ if statuses[row] != RowStatus::Ranked => {}
                    Err(why) => reject(statuses, row, operand, why),
                    Ok(_) if position == 1 && entities.is_some() => {
                        statuses[row] = RowStatus::Incomplete
                    }
                    Ok(_) => {}
                }
            }
        }

        let mut probabilities = Vec::new();
        if let Some(operand) = schema.query.probability.as_ref().filter(|_| entities.is_none()) {
            let faults;
            (probabilities, faults) = probability::column(operand, rows);
            for (row, why) in faults {
                if statuses[row] == RowStatus::Ranked {
                    reject(statuses, row, operand, why);
                }
            }
        }

        let (mut columns, mut incomplete, mut observed) = (Vec::new(), Vec::new(), Vec::new());
        let preferences = if entities.is_some() { &[][..] } else { &schema.query.preferences };
        self.values.resize_with(self.values.len().max(schema.query.operands.len()), || None);
        for (preference, (operand, values, scores)) in
            preferences.iter().zip(schema.query.score_columns(rows))
        {
            let before = incomplete.len();
            for row in schema.query.suspects(&values) {
                let value = values.get(row).ok().filter(|_| statuses[row] == RowStatus::Ranked);
                if let Some(problem) =
                    value.and_then(|value| schema.query.refusal(preference, value, schema.missing))
                {
                    reject(statuses, row, operand, (COMPUTED, problem));
                }
            }
            for row in values.gaps() {
                match values.get(row) {
                    _ if statuses[row] != RowStatus::Ranked => {}
                    Err(why) => reject(statuses, row, operand, why),
                    Ok(_) if preference.is_list() => {}
                    Ok(_) if schema.missing == Missing::Error => reject(
                        statuses,
                        row,
                        operand,
                        (COMPUTED, Problem::Missing("--missing error")),
                    ),
                    Ok(_) => incomplete.push(row),
                }
            }
            observed.push(observe(statuses, &values, &scores, (incomplete.len() - before) as u64));
            match operand.is_computed() {
                true => self.values[preference.operand] = Some(values),
                false => self.field_values.push((columns.len(), values)),
            }
            columns.push(scores);
        }
        incomplete.sort_unstable();
        incomplete.dedup();
        incomplete.retain(|&row| statuses[row] == RowStatus::Ranked);
        if schema.missing == Missing::Skip {
            incomplete.drain(..).for_each(|row| statuses[row] = RowStatus::Incomplete);
        }
        let text = |row, preference: &Preference| {
            display(&self.value_text(row, preference.operand)).chars().take(60).collect()
        };
        let observed =
            observed.into_iter().zip(preferences).map(|((observed, first), preference)| Observed {
                first: first.map(|row| text(row, preference)),
                ..observed
            });
        self.batch.counts.preferences = observed.collect();

        self.batch.bad_rows.append(&mut bad_rows);
        (columns, probabilities, incomplete)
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
                let (message, empty_field) = (
                    problem.describe(&names.join(","), &text),
                    text.is_empty().then_some(fields[0]),
                );
                self.batch.bad_rows.push(BadRow {
                    row,
                    cause: problem.cause(),
                    message,
                    empty_field,
                });
            }
        }
    }

    /// Applies `--on-error`, and counts the rows.
    fn close(&mut self, incomplete: &[usize]) {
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
        counts.incomplete = incomplete.partition_point(|&row| row < self.statuses.len()) as u64;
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
