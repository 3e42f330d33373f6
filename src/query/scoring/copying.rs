//! Takes the surviving rows out of a scored batch: into chunks, or into the aggregates of their entities.

use super::entities::PARTIAL;
use super::scored::ScoredBatch;
use crate::kernel::accumulator::Accumulator;
use crate::kernel::partials::Partials;
use crate::model::{Draft, Packer, Provenance, RowStatus, ScoreList, ScoreTable, Value, prefetch};

/// What is copied of a row.
#[derive(Clone, Copy)]
pub struct Copying {
    pub texts: Texts,
    /// Whether the copy serves as history, and so must keep all that is needed to parse the row again.
    pub is_history: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Texts {
    /// Only the row's `--latest-by` value.
    LatestBy,
    /// The row's record. The query's values are kept only if they are not all in the record.
    Record,
    /// The row's record and the query's values.
    Values,
    /// As `Values`, followed by each value that an `around` or a `between` measures. The row can then be scored
    /// against any other target.
    Aims,
}

impl ScoredBatch {
    /// Copies a row into `packer`. `draft` gives the row's number and lifetime, and `table` its scores.
    #[inline]
    pub fn pack(
        &self,
        row: usize,
        draft: Draft,
        table: &ScoreTable,
        copying: Copying,
        packer: &mut Packer,
    ) {
        let (cells, is_ranked) = (&self.batch.cells, self.statuses[row] == RowStatus::Ranked);
        let time = self.times.get(row).copied().flatten().unwrap_or_default();
        let draft = Draft { time, layout: self.batch.layout, ..draft };
        let provenance = copying.is_history.then(|| self.provenance(row));
        let provenance = provenance.as_deref().map(Value::Text);
        if copying.texts == Texts::LatestBy {
            let draft = Draft { scores: if is_ranked { &[PARTIAL] } else { &[] }, ..draft };
            let record = if copying.is_history { cells.record(row) } else { &[] };
            return packer.push(&draft, record, [&[], &[], self.latest_by(row)], [], provenance);
        }
        let scores = if is_ranked { table.vector(row) } else { ScoreList::new() };
        let draft = Draft { scores: &scores, probability: table.probability(row), ..draft };
        let names = [self.key(row), self.id(row), self.latest_by(row)];
        let is_ambiguous = |field: usize| self.schema.fields.mentions[field].is_ambiguous;
        let selected = self.schema.selection.fields_of(&self.batch, row, is_ambiguous);
        let selected = selected.chain(provenance);
        // Under `each(…)`, every key would get a copy of a record that is never written.
        let is_unwritten = !self.schema.selection.items.is_empty() && self.schema.has_each().0;
        let record = if is_unwritten && !copying.is_history { &[] } else { cells.record(row) };
        // A value that is in the record need not be stored again, unless the caller has asked for the values.
        let is_in_record =
            self.values.iter().all(Option::is_none) && self.schema.lookups.is_empty();
        if is_in_record && copying.texts == Texts::Record {
            return packer.push(&draft, record, names, [], selected);
        }
        let values = (0..self.schema.query.operands.len()).map(|operand| self.value(row, operand));
        let aims = (copying.texts == Texts::Aims).then(|| table.aimed_values(row));
        let exact = |value| Value::decimal(value).map_or(value, Value::Decimal);
        packer.push(
            &draft,
            record,
            names,
            values.chain(aims.into_iter().flatten().map(exact)),
            selected,
        )
    }

    fn provenance(&self, row: usize) -> Vec<u8> {
        let cells = &self.batch.cells;
        let provenance = Provenance {
            is_retraction: cells.retractions().binary_search(&row).is_ok(),
            envelope: cells.envelope(row).cloned(),
            input: if self.batch.is_live { String::new() } else { cells.place(row).input },
        };
        provenance.to_text()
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

    /// Adds rows to the accumulators of their entities, one aggregate at a time. `slots` pairs each row with its
    /// entity's slot, and `n` gives a row's number in the input.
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
