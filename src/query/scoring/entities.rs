//! `--per`: from the aggregates of entities to their scores and rows.
//!
//! An entity is the set of live rows that share a `--per` value. With `--per author -q 'sum(likes) max'`, each
//! author is an entity, and the query ranks authors instead of rows. In such a query, `Expr::Field` is the position
//! of an aggregate. `EntityCells` presents the aggregates as columns, so the evaluator of rows serves for entities
//! too.

use bumpalo::Bump;

use super::key::Key;
use super::preference::Missing;
use super::preferences::Query;
use super::probability;
use crate::kernel::accumulator::{Aggregated, Reduction};
use crate::kernel::aggregates::Aggregates;
use crate::model::Target;
use crate::model::{
    COMPUTED, Cells, Column, Datum, DecimalMark, Draft, Error, Holds, Number, Ranked, Row,
    RowStatus, Score, ScoreTable, Spelling, Tick, Type, Unreadable, Value, Values, display,
    parse_number, quoted,
};
use crate::query::expressions::compare::truth;
use crate::query::expressions::evaluate::{Evaluator, describe_gap, presence};
use crate::query::expressions::expression::{Aggregate, Expr, Kind, Operand};
use crate::query::results::selected::kept_datum;

/// A placeholder score for a row that is not ranked itself. A row without scores counts as filtered out, so such a
/// row needs one.
pub const PARTIAL: Score = Score::MISSING;

/// The entities of a `--per` job: their key, their aggregates and the `--having` condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Entities {
    pub per: Key,
    pub aggregates: Vec<Aggregate>,
    pub having: Option<Expr>,
}

/// The aggregates of some entities at the last report.
pub struct EntityCells<'a> {
    aggregates: &'a Aggregates,
    slots: &'a [u32],
    /// The position of each of the query's aggregates among those of its pool.
    places: &'a [usize],
    /// Holds the numbers that have been wanted as texts.
    arena: Bump,
    spelling: Spelling,
}

impl<'a> EntityCells<'a> {
    pub fn new(aggregates: &'a Aggregates, slots: &'a [u32], places: &'a [usize]) -> Self {
        EntityCells { aggregates, slots, places, arena: Bump::new(), spelling: Spelling::default() }
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator { cells: self, rows: self.slots.len(), has: &[], units: None }
    }
}

impl Cells for EntityCells<'_> {
    fn column(&self, field: usize, wanted: Type) -> Column {
        let (rows, value) = (self.slots.len(), |row: usize| {
            self.aggregates.value(self.slots[row], self.places[field])
        });
        if wanted == Type::Number {
            let (mut floats, mut gaps) = (Vec::with_capacity(rows), Vec::new());
            for row in 0..rows {
                match value(row) {
                    &Aggregated::Number(Number { nearest, remainder: 0 }) => floats.push(nearest),
                    Aggregated::Missing => {
                        gaps.push(row);
                        floats.push(0.0)
                    }
                    _ => break,
                }
            }
            if floats.len() == rows {
                let mut column = Column::new(Values::Floats(floats));
                gaps.into_iter().for_each(|row| column.set(row, Ok(Value::Missing)));
                return column;
            }
        }
        // Small whole numbers, such as counts, are the quickest to sort into classes.
        let whole = |row| match *value(row) {
            Aggregated::Number(Number { nearest, remainder: 0 })
                if f64::from(nearest as i32) == nearest =>
            {
                Some(nearest as i64)
            }
            _ => None,
        };
        if let Some(wholes) =
            (wanted == Type::Decimal).then(|| (0..rows).map(whole).collect()).flatten()
        {
            return Column::new(Values::Integers(wholes));
        }
        self.spelling.column_of(rows, field, wanted, |row| self.value(row, field))
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        self.value(row, field).text_in(&self.arena)
    }

    fn value(&self, row: usize, field: usize) -> Value<'_> {
        self.aggregates.value(self.slots[row], self.places[field]).value().rounded()
    }

    fn spelling(&self) -> &Spelling {
        &self.spelling
    }
}

impl Entities {
    pub fn reductions(&self) -> Vec<Reduction> {
        self.aggregates.iter().map(|aggregate| aggregate.reduction).collect()
    }

    /// Evaluates the argument of each aggregate for all `rows`, and returns one column for each aggregate.
    pub fn arguments(&self, rows: Evaluator) -> Vec<Column> {
        let spelling = rows.cells.spelling();
        let argument = |Aggregate { reduction, argument, is_numeric }: &Aggregate| {
            let wanted = match reduction {
                _ if *is_numeric => Type::Number,
                Reduction::First | Reduction::Last | Reduction::Distinct
                    if rows.holds(&argument.expr) == Holds::Words =>
                {
                    Type::Text
                }
                Reduction::Distinct => Type::Presence,
                _ => presence(&argument.expr),
            };
            let values = rows.column(&argument.expr, wanted);
            if *reduction == Reduction::Distinct {
                return Column::from_texts(rows.rows, |row, out| {
                    values.get(row).map(|value| write_distinct(value.text(), out))
                });
            }
            let has_point = spelling.decimal_mark == DecimalMark::Point;
            if *is_numeric || *reduction == Reduction::Count || has_point {
                return values;
            }
            // Rewrite a number such as `1,5` with a decimal point, because aggregates are read back in the default
            // spelling.
            let numbers = rows.column(&argument.expr, Type::Text);
            Column::from_fn(rows.rows, Type::Text, |row| {
                let text = numbers.text(row);
                match spelling.read(text, Type::Number) {
                    Ok(number @ Value::Number(_)) if text.contains(&b',') => Ok(number),
                    _ => values.get(row),
                }
            })
        };
        self.aggregates.iter().map(argument).collect()
    }

    /// Applies `--having` and `--missing` to each entity, and returns the entities' statuses and scores.
    pub fn judge(
        &self,
        query: &Query,
        missing: Missing,
        cells: &EntityCells,
    ) -> Result<(Vec<RowStatus>, ScoreTable), Error> {
        let (rows, mut statuses) = (cells.evaluator(), vec![RowStatus::Ranked; cells.slots.len()]);
        let fault = |row: usize, operand, why: Unreadable| {
            let name = |field: usize| &*self.aggregates[field].argument.name;
            let cause = describe_gap(rows, row, operand, why, name);
            let [_, id] = cells.aggregates.table().key(cells.slots[row]);
            why.1.cause().error(format!("entity {}: {cause}", quoted(display(id).as_bytes())))
        };
        if let Some(passes) = self.having.as_ref().map(|having| rows.column(having, Type::Number)) {
            for (row, status) in statuses.iter_mut().enumerate() {
                let holds =
                    truth(&passes, row).map_err(|why| fault(row, &self.per.operand, why))?;
                if holds != Some(true) {
                    *status = RowStatus::Filtered;
                }
            }
        }
        let scored: Vec<_> = query.score_columns(rows).collect();
        for (preference, (operand, values, _)) in query.preferences.iter().zip(&scored) {
            for row in values.gaps() {
                if statuses[row] == RowStatus::Ranked {
                    values.get(row).map_err(|why| fault(row, operand, why))?;
                    if missing == Missing::Skip && !preference.is_list() {
                        statuses[row] = RowStatus::Incomplete;
                    }
                }
            }
        }
        let is_ranked = |row: &usize| statuses[*row] == RowStatus::Ranked;
        for (preference, (operand, values, _)) in query.preferences.iter().zip(&scored) {
            for row in query.suspects(values).filter(is_ranked) {
                let Ok(value) = values.get(row) else { continue };
                if let Some(problem) = query.refusal(preference, value, missing) {
                    return Err(fault(row, operand, (COMPUTED, problem)));
                }
            }
        }
        let mut probabilities = Vec::new();
        if let Some(operand) = &query.probability {
            let faults;
            (probabilities, faults) = probability::column(operand, rows);
            if let Some((row, why)) = faults.into_iter().find(|(row, _)| is_ranked(row)) {
                return Err(fault(row, operand, why));
            }
        }
        let columns = scored.into_iter().map(|(.., scores)| scores).collect();
        Ok((statuses, ScoreTable::new(rows.rows, columns, query.layout.clone(), probabilities)))
    }

    /// Builds a row for each entity, which joins at `tick`, and returns it with the entity's status. Such a row has
    /// no record. It stores the aggregates as its selected values.
    pub fn rows(
        &self,
        query: &Query,
        missing: Missing,
        cells: &EntityCells,
        variant: &[(usize, Target)],
        tick: Tick,
    ) -> Result<Vec<(Row, RowStatus)>, Error> {
        let (statuses, table) = self.judge(query, missing, cells)?;
        let table = table.aimed_at(variant);
        let computed = |operand: &Operand| {
            let wanted = if self.is_typed(&operand.expr) { Type::Number } else { Type::Text };
            operand.is_computed().then(|| cells.evaluator().column(&operand.expr, wanted))
        };
        let computed: Vec<Option<Column>> = query.operands.iter().map(computed).collect();
        let row = |(index, (&slot, status)): (usize, (&u32, RowStatus))| {
            let [key, id] = cells.aggregates.table().key(slot);
            let aggregate = |at: usize| match cells.value(index, at) {
                // An accumulator holds the value of `first`, or a time, as a text.
                stored @ Value::Text(text) if self.is_typed(&Expr::Field(at)) => {
                    cells.spelling.read(text, Type::Number).unwrap_or(stored)
                }
                value => value,
            };
            let value = |operand: usize| match &computed[operand] {
                Some(column) => column.get(index).map_or(Value::Missing, Value::rounded),
                None => aggregate(query.operands[operand].expr.origin()),
            };
            let vector = table.vector(index);
            let n = cells.aggregates.number(slot).unwrap_or_default();
            let mut draft = Draft { n, joins: tick, ..Draft::BLANK };
            if status == RowStatus::Ranked {
                (draft.scores, draft.probability) = (&vector, table.probability(index));
            }
            let (values, aggregates) = (0..computed.len(), 0..self.aggregates.len());
            let names = [key, id, &[]];
            (draft.with_parts(&[], names, values.map(value), aggregates.map(aggregate)), status)
        };
        Ok(cells.slots.iter().zip(statuses).enumerate().map(row).collect())
    }

    /// Whether an expression of the aggregates is sure to give a number, a time or a boolean. `last(name)` is not.
    fn is_typed(&self, expr: &Expr) -> bool {
        match (expr, expr.kind()) {
            (&Expr::Field(at), _) => {
                let Aggregate { reduction, argument, is_numeric } = &self.aggregates[at];
                *is_numeric || reduction.counts() || argument.expr.kind().is_numeric()
            }
            (Expr::Call(..), Kind::Any) => expr.branches().iter().all(|own| self.is_typed(own)),
            (_, kind) => kind.is_numeric(),
        }
    }

    /// The row that `why` shows for an entity whose last row has expired. `draft` describes that last row.
    pub fn expired_row(&self, query: &Query, [key, id]: [&[u8]; 2], draft: Draft) -> Row {
        draft.with_parts(&[], [key, id, &[]], query.operands.iter().map(|_| Value::Missing), [])
    }

    /// The field names of an entity in the output: the `--per` key, the aggregates, and the operands named by
    /// `--let`.
    pub fn names<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a str> {
        let aggregates = self.aggregates.iter().map(|aggregate| &aggregate.argument);
        let named = named_operands(query).map(|(_, operand)| operand);
        [&self.per.operand].into_iter().chain(aggregates).chain(named).map(|operand| &*operand.name)
    }

    /// The value of an entity's `row` under each of its [`names`](Self::names). An expired entity has only the first.
    pub fn values<'a>(&self, query: &'a Query, row: &'a Row) -> impl Iterator<Item = Datum<'a>> {
        let is_expired = !self.aggregates.is_empty() && row.selected().next().is_none();
        let named = named_operands(query).map(|(operand, _)| row.value(operand));
        let values = [Value::Text(row.id())].into_iter().chain(row.selected()).chain(named);
        values.map(kept_datum).take(if is_expired { 1 } else { usize::MAX })
    }
}

/// Appends the spelling of `text` that `count(distinct …)` compares. `1.0` becomes `1`, but `007`, `12e4` and long
/// ids stay as they are.
fn write_distinct(text: &[u8], out: &mut Vec<u8>) {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let is_code = matches!(digits, [b'0', b'0'..=b'9', ..]) || text.len() > 20;
    let is_plain = digits.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
    let mut end = text.len();
    if is_plain && !is_code && digits.contains(&b'.') {
        let last = text.iter().rposition(|&byte| byte != b'0');
        end = last.map_or(0, |last| last + usize::from(text[last] != b'.'));
    }
    let is_number = end < text.len() && parse_number(text).is_some();
    out.extend_from_slice(match &text[..if is_number { end } else { text.len() }] {
        b"-0" | b"" | b"-" if is_plain && !digits.is_empty() => b"0",
        other => other,
    });
}

fn named_operands(query: &Query) -> impl Iterator<Item = (usize, &Operand)> {
    let operands = query.operands.iter().enumerate();
    operands.filter(|(_, operand)| operand.is_named && operand.is_computed())
}
