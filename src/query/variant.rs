//! Queries that differ only in what `around` and `between` aim at have one *form*. They pass over, refuse and
//! doubt the same rows, so one of them judges a block for all.

use super::preference::{Order, Preference};
use super::schema::Schema;
use super::scored::ScoredBatch;
use crate::kernel::filter::rough_skyline::Axis;
use crate::model::{GROUP, RowStatus, Score, ScoreTable, Value};
use std::ops::Range;

/// The preferences in which a query differs from the first of its form, by position.
pub type Variant = Box<[(usize, Preference)]>;

impl Schema {
    /// A text that the queries of one job share if they have one form.
    pub fn form(&self) -> String {
        // These are scored elsewhere, by their own schema.
        let is_fixed = self.entities.is_some() || self.indicators.is_some();
        let preference = |preference: &Preference| match &preference.order {
            Order::Near { .. } if !is_fixed => format!("{} near", preference.operand),
            Order::Listed(_) => format!("{} {:?}", preference.operand, preference.class_names()),
            _ => format!("{preference:?}"),
        };
        let unit = |text: &str| {
            (
                text.replace(|next: char| next.is_ascii_digit() || ".-".contains(next), ""),
                text.contains(|next| ('1'..='9').contains(&next)),
            )
        };
        let query = &self.query;
        format!(
            "{:?}",
            (
                Vec::from_iter(self.fields.iter().map(|field| &field.path)),
                Vec::from_iter(self.fields.literals.iter().map(|literal| (
                    literal.field,
                    literal.is_fixed,
                    unit(&literal.text)
                ))),
                Vec::from_iter(query.preferences.iter().map(preference)),
                (&query.operands, &query.layout, &query.shape, &self.condition, &self.entities),
            )
        )
    }

    /// How it differs from the `first` of its form.
    pub fn variant_of(&self, first: &Schema) -> Variant {
        let differs =
            |(position, own): &(usize, &Preference)| **own != first.query.preferences[*position];
        self.query
            .preferences
            .iter()
            .enumerate()
            .filter(differs)
            .map(|(position, own)| (position, own.clone()))
            .collect()
    }

    /// The schema of a `variant`, but for the texts that messages quote.
    pub fn varied(&self, variant: &Variant) -> Schema {
        let mut schema = self.clone();
        variant
            .iter()
            .for_each(|(position, own)| schema.query.preferences[*position] = own.clone());
        schema
    }
}

/// A batch in `f32`, for all variants of its query.
pub struct RoughBatch {
    /// For each dimension: its leading preference, and its values if that has a target, or else its scores.
    columns: Vec<(usize, Vec<[f32; GROUP]>)>,
    /// A bit for each row that is ranked.
    pub ranked: Vec<u64>,
    /// In a window: the runs of rows that are live together.
    pub segments: Option<Vec<Range<usize>>>,
}

impl ScoredBatch {
    /// The scores that a `variant` gives some `rows`.
    pub fn scores_of(&self, variant: &Variant, rows: &[u32]) -> ScoreTable {
        self.scores.gather(rows, |position| {
            let ((_, own), values) =
                (variant.iter().find(|(at, _)| *at == position)?, self.values_of(position)?);
            let score = |&row: &u32| {
                own.score(values.get(row as usize).unwrap_or(Value::Missing))
                    .unwrap_or(Score::MISSING)
            };
            Some(rows.iter().map(score).collect())
        })
    }

    pub fn rough(&self, schema: &Schema, segments: Option<Vec<Range<usize>>>) -> RoughBatch {
        let query = &schema.query;
        let column = |position: usize| {
            let mut groups = vec![[f32::INFINITY; GROUP]; self.len().div_ceil(GROUP)];
            let (floats, scores) = (
                groups.as_flattened_mut().iter_mut().zip(0..self.len()),
                self.scores.column(position),
            );
            match self
                .values_of(position)
                .filter(|_| matches!(query.preferences[position].order, Order::Near { .. }))
            {
                Some(values) => floats.for_each(|(float, row)| {
                    *float = values
                        .get(row)
                        .ok()
                        .and_then(Value::float)
                        .map_or(f32::INFINITY, |value| value as f32)
                }),
                None => floats.for_each(|(float, row)| *float = scores.get(row).coarse() as f32),
            }
            (position, groups)
        };
        let bits = |statuses: &[RowStatus]| {
            statuses
                .iter()
                .rev()
                .fold(0, |bits, &status| bits << 1 | u64::from(status == RowStatus::Ranked))
        };
        RoughBatch {
            columns: query
                .shape
                .dimensions()
                .iter()
                .map(|span| column(query.layout[span.start]))
                .collect(),
            segments,
            ranked: self.statuses.chunks(GROUP).map(bits).collect(),
        }
    }
}

impl RoughBatch {
    /// Its dimensions for a `variant` of `schema`.
    pub fn axes<'a>(&'a self, schema: &Schema, variant: &Variant) -> Vec<Axis<'a>> {
        let axis = |(position, values): &'a (usize, Vec<[f32; GROUP]>)| {
            let own = variant.iter().find(|(at, _)| at == position);
            let target = own.map_or(&schema.query.preferences[*position], |(_, own)| own).target();
            Axis { values, target: target.map(|(low, high)| (low as f32, high as f32)) }
        };
        self.columns.iter().map(axis).collect()
    }
}
