//! Reads the values in a batch's cells: times, the condition, and the scores.

use std::borrow::Cow;

use super::Batch;
use crate::kernel::sls::btg::Class;
use crate::model::{LastSecond, Observed, Problem, RowStatus, ScoreTable, display};
use crate::query::preference::{Preference, Rating};
use crate::source::schema::{Missing, Schema};
use crate::source::table::BadRow;

impl Batch {
    fn reject(&mut self, row: usize, field: &str, text: &[u8], problem: Problem) {
        if std::mem::replace(&mut self.statuses[row], RowStatus::Bad) != RowStatus::Bad {
            self.table.bad_rows.push(BadRow {
                row,
                cause: problem.cause(),
                message: problem.describe(field, text),
                truncated: false,
            });
        }
    }

    fn reject_cell(&mut self, schema: &Schema, row: usize, field: usize, problem: Problem) {
        let text = self.table.cell(row, field).to_vec();
        self.reject(row, &schema.fields[field].name, &text, problem);
    }

    pub(super) fn read_times(&mut self, schema: &Schema) {
        let fields = schema.time_fields(self.block.origin.layout.is_tweets());
        let Some((&first, others)) = fields.split_first() else {
            self.times.extend(
                self.block
                    .arrival
                    .iter()
                    .flat_map(|&now| std::iter::repeat_n(Some(now), self.statuses.len())),
            );
            return;
        };
        self.times.reserve(self.len());
        let mut last = LastSecond::default();
        for row in 0..self.len() {
            let mut text = Cow::Borrowed(self.table.cell(row, first).trim_ascii());
            for &field in others {
                text.to_mut().extend([b" ", self.table.cell(row, field).trim_ascii()].concat());
            }
            let is_missing =
                fields.iter().any(|&field| self.spelling.is_missing(self.table.cell(row, field)));
            let time = self.spelling.time.parse_after(&text, &mut last).filter(|_| !is_missing);
            self.times.push(time);
            if time.is_none() {
                let (names, text): (Vec<&str>, _) = (
                    fields.iter().map(|&field| schema.fields[field].name.as_str()).collect(),
                    text.into_owned(),
                );
                self.reject(
                    row,
                    &names.join(","),
                    &text,
                    if is_missing { Problem::Missing("a row's time") } else { Problem::NotTime },
                );
            }
        }
    }

    pub(super) fn filter(&mut self, schema: &Schema) {
        if let Some(field) = schema.latest_by {
            for row in 0..self.len() {
                if self.label(row, Some(field)).is_empty() {
                    self.reject_cell(schema, row, field, Problem::Missing("--latest-by"));
                }
            }
        }
        let Some(condition) = &schema.condition else { return };
        for row in 0..self.len() {
            match condition.passes(&|field| self.table.cell(row, field), &self.spelling) {
                Ok(false) if self.statuses[row] == RowStatus::Ranked => {
                    self.statuses[row] = RowStatus::Filtered
                }
                Err((field, problem)) => self.reject_cell(schema, row, field, problem),
                Ok(_) => {}
            }
        }
    }

    /// Scores a column at a time, so that each loop does one kind of work.
    pub(super) fn score(&mut self, schema: &Schema) {
        let (query, rows) = (&schema.query, self.len());
        let width = query.layout.len();
        let mut incomplete = Vec::new();
        let mut scores = ScoreTable::new(rows, if schema.domain.is_some() { 0 } else { width });
        let mut columns = Vec::new();
        for (index, preference) in query.preferences.iter().enumerate() {
            let observed = if schema.domain.is_some() {
                let missing_class = preference.classes().unwrap_or_default() as Class;
                let mut classes = vec![0; rows];
                let class = |rating| {
                    if let Rating::Class(class) = rating { class as Class } else { missing_class }
                };
                let observed = self.rate(schema, preference, &mut incomplete, |row, rating| {
                    classes[row] = class(rating)
                });
                columns.push(classes);
                observed
            } else {
                let mut positions = (0..width).filter(|&position| query.layout[position] == index);
                let first = positions.next().unwrap_or_default();
                let observed = self.rate(schema, preference, &mut incomplete, |row, rating| {
                    scores.set(row, first, rating.score())
                });
                for position in positions {
                    (0..rows).for_each(|row| scores.set(row, position, scores.vector(row)[first]));
                }
                observed
            };
            self.counts.preferences.push(observed);
        }
        self.scores = scores;
        if let Some(domain) = &schema.domain {
            domain.locate(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut self.nodes);
        }
        incomplete.sort_unstable();
        incomplete.dedup();
        for row in incomplete {
            match (self.statuses[row], schema.missing) {
                (RowStatus::Ranked, Missing::Skip) => self.statuses[row] = RowStatus::Incomplete,
                (RowStatus::Ranked, _) => self.counts.incomplete += 1,
                _ => {}
            }
        }
    }

    #[inline(always)]
    fn rate(
        &mut self,
        schema: &Schema,
        preference: &Preference,
        incomplete: &mut Vec<usize>,
        mut store: impl FnMut(usize, Rating),
    ) -> Observed {
        let (table, spelling, field) = (&self.table, &self.spelling, preference.field);
        let (mut observed, mut problems) = (Observed::default(), Vec::new());
        let is_ranked = |&row: &usize| self.statuses[row] == RowStatus::Ranked;
        for row in preference
            .rate_plain(table.column(field), spelling, &mut store)
            .into_iter()
            .filter(is_ranked)
        {
            match preference.rate(table.cell(row, field), spelling) {
                Err(problem) => problems.push((row, problem)),
                Ok(Rating::Missing) if schema.missing == Missing::Error => {
                    problems.push((row, Problem::Missing("--missing error")))
                }
                Ok(rating) => {
                    incomplete.extend((rating == Rating::Missing).then_some(row));
                    observed.missing += u64::from(rating == Rating::Missing);
                    observed.times += u64::from(matches!(rating, Rating::Time(_)));
                    store(row, rating);
                }
            }
        }
        let rated = |row| {
            Some((
                table.cell(row, field),
                preference
                    .rate(table.cell(row, field), spelling)
                    .ok()
                    .filter(|&rating| rating != Rating::Missing)?,
            ))
        };
        let mut rows = (0..self.len()).filter(is_ranked);
        if let Some((text, first)) = rows.find_map(rated) {
            observed.first = Some((first.score(), display(text).chars().take(60).collect()));
            observed.varied = rows
                .filter(|&row| table.cell(row, field) != text)
                .filter_map(rated)
                .any(|(_, rating)| rating != first);
        }
        problems
            .into_iter()
            .for_each(|(row, problem)| self.reject_cell(schema, row, field, problem));
        observed.rated = self.count(RowStatus::Ranked);
        observed
    }
}
