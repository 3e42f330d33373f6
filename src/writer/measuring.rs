//! `measure` without `--reference`, or with `--normalize`: no volume is known before the final fronts are.
//!
//! The operators of such a job report rows, as they do for `skyline`. The writer postpones those reports. When the
//! input has ended, it takes the reference and the scale from the final fronts of all keys. Then it turns each report
//! into sizes and volumes, and writes it in the usual way.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Writer;
use crate::model::{
    Change, Datum, Measure, Number, QueryId, Ranked, Report, Row, Type, Unit, Value,
};
use crate::query::results::costs::Ranges;
use crate::query::results::gauges::{Gauges, Ruler};
use crate::query::results::selected::Style;
use crate::query::scoring::preference::Preference;
use crate::runtime::context::{Context, OutputMode};
use crate::sink::describe::Describer;
use crate::sink::destination::Halt;
use crate::sink::entry::Label;

/// The rows of `parts`, each with whether it enters.
pub fn changed_rows(parts: &[Report]) -> impl Iterator<Item = (&Row, bool)> {
    let changes = parts.iter().flat_map(|part| &part.changes).filter_map(Change::row);
    changes.map(|change| (&change.row, change.enters))
}

/// Writes an amount so that `--reference` reads it back, with all its digits.
fn with_unit(amount: f64, unit: &Unit) -> String {
    let base = match unit.measure {
        Measure::Number => "",
        Measure::Bytes => " bytes",
        Measure::Seconds => "s",
    };
    unit.label(amount < 0.0, &format!("{}{base}", amount.abs()))
}

/// The ruler for the query of `describer`, whose final `fronts` have these rows.
pub fn fitted_ruler(fronts: &[&Row], describer: &Describer) -> Option<Ruler> {
    let settings = &describer.settings;
    let measures = settings.schema.indicators.as_ref()?;
    let mut ranges = Ranges::new(measures.preferences.len());
    fronts.iter().for_each(|row| ranges.add(measures.costs(row.scores())));
    let mut ruler =
        Ruler::given(measures, &settings.interrupt).fitted(&ranges, settings.normalizes);
    let shown = |(preference, cost): (&Preference, &Number)| {
        let first = fronts.iter().find_map(|&row| {
            let column = describer.column(&[row], preference.operand, Type::Number);
            let (value, unit) = (column.get(0).ok()?, column.unit(0).cloned().unwrap_or_default());
            value.number().map(|_| (value.without_text(), unit))
        });
        let value = preference.sign() * cost.nearest;
        match first {
            _ if !value.is_finite() => Datum::Missing,
            Some((Value::Time(_), _)) if preference.target().is_none() => {
                Datum::Time((value * 1e6).round() as i128 * 1000)
            }
            Some((_, unit)) if !unit.is_bare() => Datum::Text(with_unit(value, &unit).into()),
            _ => Style::Nested.datum(Value::Number(value.into())),
        }
    };
    if settings.chooses_reference {
        ruler.shown = Some(measures.preferences.iter().zip(ruler.reference()).map(shown).collect());
    }
    Some(ruler)
}

/// The measure of each key among the rows of one query's whole result. The reports are like the first of `parts`.
fn measure_whole(parts: &[Report], ruler: &Ruler) -> Result<Vec<Report>, Halt> {
    let mut rows = Vec::from_iter(changed_rows(parts).map(|(row, _)| row));
    rows.sort_by_key(|row| row.key());
    let measure = |rows: &[&Row]| {
        let changes = vec![Change::Measure(ruler.measure(rows)?)];
        Ok(Report { query: parts[0].query, ..Report::new(parts[0].tick, rows[0].key(), changes) })
    };
    rows.chunk_by(|a, b| a.key() == b.key()).map(measure).collect()
}

impl Writer {
    /// Keeps the `parts` of one report until the input has ended.
    pub(super) fn postpone(&mut self, parts: &mut [Report], at: Label) {
        self.waiting_bytes += parts.iter().map(Report::bytes).sum::<usize>();
        let take = |part: &mut Report| Report {
            changes: std::mem::take(&mut part.changes),
            key: part.key.clone(),
            ..*part
        };
        self.postponed.push((at, parts.iter_mut().map(take).collect()));
    }

    /// Writes the postponed reports as measures, and returns the measures of the final `results`.
    pub(super) fn measure_all(
        &mut self,
        results: &[Report],
        context: &Context,
    ) -> Result<Vec<Report>, Halt> {
        let (postponed, are_windows) =
            (std::mem::take(&mut self.postponed), context.output == OutputMode::Windows);
        let mut rulers = HashMap::default();
        for (query, rows) in final_fronts(&postponed, results) {
            let ruler = self.with(query, |_, sink| fitted_ruler(&rows, sink.describer()));
            rulers.extend(ruler.map(|ruler| (query, (ruler, Gauges::default()))));
        }
        for (at, parts) in postponed {
            let mut measured = Vec::new();
            for parts in
                parts.chunk_by(|a, b| a.query == b.query && (are_windows || a.key == b.key))
            {
                let (first, key) = (&parts[0], &parts[0].key);
                let Some((ruler, gauges)) = rulers.get_mut(&first.query) else { continue };
                if first.is_removal {
                    measured.push(first.clone());
                } else if are_windows {
                    measured.extend(measure_whole(parts, ruler)?);
                } else if gauges.update(key, changed_rows(parts), ruler)? {
                    let changes = vec![Change::Measure(gauges.reading(key, ruler))];
                    measured.push(Report { changes, key: key.clone(), ..*first });
                }
            }
            if !measured.is_empty() {
                self.write_report(&mut measured, &at, context)?;
            }
        }
        let mut measured = Vec::new();
        for parts in results.chunk_by(|a, b| a.query == b.query) {
            if let Some((ruler, _)) = rulers.get(&parts[0].query) {
                measured.extend(measure_whole(parts, ruler)?);
            }
        }
        Ok(measured)
    }
}

/// The rows of each query's final fronts: those that have entered and not left. With `--tumble` no row leaves, so
/// these are the fronts of all windows.
fn final_fronts<'a>(
    postponed: &'a [(Label, Vec<Report>)],
    results: &'a [Report],
) -> BTreeMap<QueryId, Vec<&'a Row>> {
    let mut fronts: BTreeMap<QueryId, HashMap<_, &Row>> = BTreeMap::new();
    for part in postponed.iter().flat_map(|(_, parts)| parts).chain(results) {
        let (front, part) = (fronts.entry(part.query).or_default(), std::slice::from_ref(part));
        for (row, _) in changed_rows(part).filter(|&(_, enters)| !enters) {
            front.remove(&(row.key(), row.n()));
        }
        front.extend(
            changed_rows(part)
                .filter(|&(_, enters)| enters)
                .map(|(row, _)| ((row.key(), row.n()), row)),
        );
    }
    fronts.into_iter().map(|(query, front)| (query, front.into_values().collect())).collect()
}
