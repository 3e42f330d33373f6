//! `--per`: from rows to partial aggregates, and from aggregates to the rows of entities.

use super::compare::truth;
use super::evaluate::{Evaluator, describe_gap, presence};
use super::expression::{Aggregate, Expr, Operand};
use super::key::Key;
use super::preference::Missing;
use super::preferences::Query;
use super::probability;
use super::typed::write_typed;
use crate::kernel::accumulator::{Accumulator, Reduction};
use crate::model::{
    COMPUTED, Cells, Column, DecimalMark, EARLIEST, Error, Holds, NEVER, Row, RowStatus, Score,
    TextCells, Tick, Type, Unreadable, Value, display, quoted,
};

/// What a job compares in place of rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Entities {
    pub per: Key,
    pub aggregates: Vec<Aggregate>,
    pub having: Option<Expr>,
    /// Whether `--select` or `--sort` needs the aggregates of each row.
    pub is_selected: bool,
}

/// One entity, at one report.
pub struct Totals<'a> {
    pub key: &'a [u8],
    pub id: &'a [u8],
    pub n: u64,
    pub accumulators: &'a [Accumulator],
}

impl Entities {
    pub fn accumulators(&self, rows_leave: bool) -> Vec<Accumulator> {
        self.aggregates
            .iter()
            .map(|aggregate| Accumulator::new(aggregate.reduction, rows_leave))
            .collect()
    }

    /// The argument of each aggregate.
    pub fn arguments(&self, rows: Evaluator) -> Vec<Column> {
        let argument = |Aggregate { reduction, argument, is_numeric }: &Aggregate| {
            let wanted = match reduction {
                _ if *is_numeric => Type::Number,
                Reduction::First | Reduction::Last
                    if rows.holds(&argument.expr) == Holds::Words =>
                {
                    Type::Text
                }
                _ => presence(&argument.expr),
            };
            let values = rows.column(&argument.expr, wanted);
            if *is_numeric
                || *reduction == Reduction::Count
                || rows.cells.spelling().decimal_mark == DecimalMark::Point
            {
                return values;
            }
            // A text that is a number loses its decimal comma.
            let numbers = rows.column(&argument.expr, Type::Text);
            Column::from_fn(rows.rows, Type::Text, |row| {
                match rows.cells.spelling().read(numbers.text(row), Type::Number) {
                    Ok(number @ Value::Number(_)) if numbers.text(row).contains(&b',') => {
                        Ok(number)
                    }
                    _ => values.get(row),
                }
            })
        };
        self.aggregates.iter().map(argument).collect()
    }

    /// A row that stands for all that `entity` has taken in, with a partial for each aggregate.
    pub fn partial_row(&self, entity: &Totals) -> Row {
        let mut partials = TextCells::new(self.aggregates.len());
        for (aggregate, accumulator) in self.aggregates.iter().zip(entity.accumulators) {
            partials.push(|out| accumulator.write_partial(aggregate.reduction, out));
        }
        self.row_of([entity.key, entity.id, &[]], entity.n, &partials)
    }

    /// A row of `partials` with the given key, id and `--latest-by` value.
    pub fn row_of(&self, identity: [&[u8]; 3], n: u64, partials: &TextCells) -> Row {
        let values = (0..self.aggregates.len()).map(|index| partials.text(0, index));
        let texts = Row::pack(&[], identity.into_iter().chain(values));
        Row {
            n,
            time: 0,
            joins: EARLIEST,
            expires: NEVER,
            scores: [PARTIAL].into(),
            probability: 1.0,
            layout: 0,
            texts,
        }
    }

    /// The row of each entity as it joins at `tick`, and what `--having` and `--missing` make of it.
    pub fn rows(
        &self,
        query: &Query,
        missing: Missing,
        entities: &[Totals],
        tick: Tick,
    ) -> Vec<Result<(Row, RowStatus), Error>> {
        let mut cells = TextCells::new(self.aggregates.len());
        for (aggregate, accumulator) in
            entities.iter().flat_map(|entity| self.aggregates.iter().zip(entity.accumulators))
        {
            cells.push(|out| accumulator.write_value(aggregate.reduction, out));
        }
        let rows = Evaluator { cells: &cells, rows: entities.len(), has: &[], units: None };
        let passes = self.having.as_ref().map(|having| rows.column(having, Type::Number));
        let scored: Vec<_> = query.score_columns(rows).collect();
        let shown = |operand: &Operand| {
            operand.is_computed().then(|| rows.column(&operand.expr, Type::Text))
        };
        let shown: Vec<Option<Column>> = query.operands.iter().map(shown).collect();
        let odds =
            query.probability.as_ref().map(|operand| (operand, probability::column(operand, rows)));
        let members = self.members(query);
        let mut record = Vec::new();
        let row = |(index, entity): (usize, &Totals)| {
            let fault = |operand, why: Unreadable| {
                let cause = describe_gap(rows, index, operand, why, |field| {
                    &self.aggregates[field].argument.name
                });
                why.1
                    .cause()
                    .error(format!("entity {}: {cause}", quoted(display(entity.id).as_bytes())))
            };
            let passes = passes.as_ref().map_or(Ok(Some(true)), |passes| truth(passes, index));
            let mut status = if passes.map_err(|why| fault(&self.per.operand, why))? == Some(true) {
                RowStatus::Ranked
            } else {
                RowStatus::Filtered
            };
            for (preference, (operand, values, _)) in query.preferences.iter().zip(&scored) {
                if status == RowStatus::Ranked
                    && let Value::Missing = values.get(index).map_err(|why| fault(operand, why))?
                    && missing == Missing::Skip
                    && !preference.is_list()
                {
                    status = RowStatus::Incomplete;
                }
            }
            let mut probability = 1.0;
            if status == RowStatus::Ranked {
                for (operand, values, _) in &scored {
                    let refusal =
                        values.get(index).ok().and_then(|value| query.refusal(value, missing));
                    refusal.map_or(Ok(()), |problem| Err(fault(operand, (COMPUTED, problem))))?;
                }
                if let Some((operand, (probabilities, faults))) = &odds {
                    if let Ok(at) = faults.binary_search_by_key(&index, |&(row, _)| row) {
                        return Err(fault(operand, faults[at].1));
                    }
                    probability = probabilities[index];
                }
            }
            let value = |operand: usize| match (&shown[operand], &query.operands[operand].expr) {
                (None, &Expr::Field(aggregate)) => cells.text(index, aggregate),
                (column, _) => column.as_ref().map_or(&[][..], |column| column.text(index)),
            };
            record.clear();
            let aggregates =
                (0..self.aggregates.len()).map(|aggregate| cells.text(index, aggregate));
            let named = named_operands(query).map(|(operand, _)| value(operand));
            for (member, text) in
                members.iter().zip([entity.id].into_iter().chain(aggregates).chain(named))
            {
                record.extend_from_slice(member.as_bytes());
                write_typed(text, &mut record);
            }
            record.push(b'}');
            let layout = query.layout.iter().filter(|_| status == RowStatus::Ranked);
            let scores = layout.map(|&preference| scored[preference].2.get(index)).collect();
            let selected = (0..self.aggregates.len())
                .filter(|_| self.is_selected)
                .map(|aggregate| cells.text(index, aggregate));
            let texts = Row::pack_selected(
                &record,
                [entity.key, entity.id, &[]].into_iter().chain((0..shown.len()).map(value)),
                selected,
            );
            let (n, joins, expires) = (entity.n, tick, NEVER);
            Ok((Row { n, time: 0, joins, expires, scores, probability, layout: 0, texts }, status))
        };
        entities.iter().enumerate().map(row).collect()
    }

    /// What `why` shows of an entity whose `last` partial left at `tick`.
    pub fn expired_row(&self, query: &Query, last: &Row, tick: Tick) -> Row {
        let mut record = self.members(query).swap_remove(0).into_bytes();
        write_typed(last.id(), &mut record);
        record.push(b'}');
        let texts = Row::pack(
            &record,
            [last.key(), last.id(), &[]].into_iter().chain(query.operands.iter().map(|_| &[][..])),
        );
        Row { expires: tick, scores: Box::default(), texts, ..*last }
    }

    /// The names in an entity's record: its value, its aggregates, and what `--let` makes of them.
    pub fn names<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a str> {
        let aggregates = self.aggregates.iter().map(|aggregate| &aggregate.argument);
        let operands = [&self.per.operand]
            .into_iter()
            .chain(aggregates)
            .chain(named_operands(query).map(|(_, operand)| operand));
        operands.map(|operand| &*operand.name)
    }

    /// What stands before each value of a record.
    fn members(&self, query: &Query) -> Vec<String> {
        let member = |(index, name)| {
            format!("{}{}:", if index == 0 { '{' } else { ',' }, serde_json::Value::from(name))
        };
        self.names(query).enumerate().map(member).collect()
    }
}

/// The one score of a row of partials. It only tells that the row has not been filtered out.
pub const PARTIAL: Score = Score::MISSING;

fn named_operands(query: &Query) -> impl Iterator<Item = (usize, &Operand)> {
    query
        .operands
        .iter()
        .enumerate()
        .filter(|(_, operand)| operand.is_named && operand.is_computed())
}
