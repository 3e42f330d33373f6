//! Takes the surviving rows out of a scored batch: into chunks, or into the aggregates of their entities.

use super::entities::PARTIAL;
use super::expression::{Expr, Operand};
use super::scored::ScoredBatch;
use crate::kernel::accumulator::Accumulator;
use crate::kernel::partials::Partials;
use crate::model::{
    Cells, Draft, Packer, RowStatus, ScoreList, ScoreTable, TextCells, Tick, Value, entity_number,
    prefetch,
};

impl ScoredBatch {
    /// Copies a row, with its number, its life and its scores in `table`. With `--per`, the copy is
    /// only what must be taken back when the row is replaced: its entity, and its share of each aggregate.
    #[inline]
    pub fn pack(
        &self,
        row: usize,
        (n, (joins, expires)): (u64, (Tick, Tick)),
        (table, with_values): (&ScoreTable, bool),
        packer: &mut Packer,
    ) {
        let (cells, is_ranked) = (&self.batch.cells, self.statuses[row] == RowStatus::Ranked);
        let time = self.times.get(row).copied().flatten().unwrap_or_default();
        let draft = Draft { n, time, joins, expires, ..Draft::BLANK };
        let identity = [self.key(row), self.id(row), self.latest_by(row)];
        let identity = identity.iter().copied();
        if let Some(entities) = &self.schema.entities {
            let mut partials = TextCells::new(entities.aggregates.len());
            let columns = self.values.iter().flatten();
            for (aggregate, values) in entities.aggregates.iter().zip(columns) {
                let value = values.get(row).unwrap_or(Value::Missing);
                partials.push(|out| aggregate.reduction.write_partial(value, (time, n), out));
            }
            let scores = if is_ranked { &[PARTIAL][..] } else { &[] };
            let draft = Draft { n: entity_number(n), scores, ..draft };
            let values =
                (0..entities.aggregates.len()).map(|aggregate| partials.text(0, aggregate));
            return packer.push(&draft, &[], identity.map(|text| text as &[u8]).chain(values), []);
        }
        let scores = if is_ranked { table.vector(row) } else { ScoreList::new() };
        let (probability, layout) = (table.probability(row), self.batch.layout);
        let draft = Draft { scores: &scores, probability, layout, ..draft };
        // A value that is in the record need not be kept beside it, unless it is asked for by itself.
        let operands = self.schema.query.operands.iter();
        let is_in_record = self.values.iter().all(Option::is_none);
        let is_ambiguous = |field: usize| self.schema.fields.mentions[field].is_ambiguous;
        let selected = self.schema.selection.texts(&self.batch, row, is_ambiguous);
        // Under `each(…)`, every key would get a copy of a record that is never written.
        let is_unwritten = !self.schema.selection.items.is_empty() && self.schema.has_each().0;
        let record = if is_unwritten { &[] } else { cells.record(row) };
        if is_in_record && !with_values && self.schema.lookups.is_empty() {
            packer.push(&draft, record, identity, selected)
        } else if is_in_record {
            let field = |operand: &Operand| {
                if let Expr::Field(field) = operand.expr { cells.text(row, field) } else { &[] }
            };
            packer.push(&draft, record, identity.chain(operands.map(field)), selected)
        } else {
            let values =
                Vec::from_iter((0..operands.len()).map(|operand| self.value_text(row, operand)));
            let others =
                identity.map(|text| text as &[u8]).chain(values.iter().map(|text| &**text));
            packer.push(&draft, record, others, selected.map(|text| text as &[u8]))
        }
    }

    /// Adds a row's share of each aggregate to `partials`.
    #[inline]
    pub fn share(&self, row: usize, n: u64, partials: &mut Partials) {
        let aggregates = self.schema.entities.iter().flat_map(|entities| &entities.aggregates);
        for (aggregate, values) in aggregates.zip(self.values.iter().flatten()) {
            let recency = || (self.times.get(row).copied().flatten().unwrap_or_default(), n);
            let value = values.get(row).unwrap_or(Value::Missing);
            partials.push_value(aggregate.reduction, value, recency);
        }
    }

    /// Adds each row to the accumulators of its slot, an aggregate at a time. `n` gives its number.
    pub fn accumulate(
        &self,
        slots: &[(u32, u32)],
        n: impl Fn(usize) -> u64,
        accumulators: &mut [Accumulator],
    ) {
        let aggregates =
            self.schema.entities.as_ref().map_or(&[][..], |entities| &entities.aggregates);
        let columns = aggregates.iter().zip(self.values.iter().flatten());
        for (index, (aggregate, values)) in columns.enumerate() {
            let at = |slot: u32| slot as usize * aggregates.len() + index;
            for slots in slots.chunks(64) {
                prefetch(slots.iter().map(|&(_, slot)| accumulators[at(slot)].touch()));
                for &(row, slot) in slots {
                    let row = row as usize;
                    let time = || self.times.get(row).copied().flatten().unwrap_or_default();
                    let value = values.get(row).unwrap_or(Value::Missing);
                    accumulators[at(slot)].add(aggregate.reduction, value, || (time(), n(row)));
                }
            }
        }
    }
}
