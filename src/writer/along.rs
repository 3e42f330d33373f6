//! `measure --along`: a line for each key and each value of a field, over the key's rows up to that value.
//!
//! The rows may come in any order, so the operators keep them all. When the input has ended, the writer sorts each
//! key's rows by the field, and lets the key's front grow one value at a time.

use super::Writer;
use super::measuring::{changed_rows, fitted_ruler};
use super::round::Results;
use crate::kernel::incremental::Incremental;
use crate::kernel::plan::{Goal, Plan, Removals};
use crate::model::{Change, Error, Measured, Ranked, Report, Row, Score, quoted};
use crate::query::expressions::expression::Operand;
use crate::query::results::gauges::Gauges;
use crate::query::results::selected::Selected;
use crate::sink::describe::Describer;
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Label, OutputLine};

/// One value of the field in one key. `order` sorts the values.
struct Stage<'a> {
    order: Score,
    at: Label,
    key: &'a [u8],
    /// How the rows with this value change the key's front.
    changes: Vec<Change<Row>>,
}

/// Each of `rows` with its place along the `field`, sorted by key and then by that place.
fn placed<'a>(
    rows: &[&'a Row],
    field: &Operand,
    describer: &Describer,
) -> Result<Vec<(&'a Row, Score, Label)>, Error> {
    let place = |(&row, value): (&&'a Row, Selected)| {
        let value = if let Selected::Value(value, _) = value { Some(value) } else { None };
        let place =
            value.and_then(|value| Some((row, Score::lowest(value.number()?), Label::of(value)?)));
        place.ok_or_else(|| {
            Error::data(format!(
                "the row {} has no number or time in {}, so --along cannot place it; leave such rows out with --where",
                quoted(&*describer.id(row)),
                quoted(&field.name)
            ))
        })
    };
    let mut rows: Vec<_> =
        rows.iter().zip(describer.values(field, rows)).map(place).collect::<Result<_, _>>()?;
    rows.sort_by(|a, b| (a.0.key(), a.1).cmp(&(b.0.key(), b.1)));
    Ok(rows)
}

/// The lines of one query, whose rows are in `parts`. They come by value, and then by key.
fn lines<'a>(
    parts: &'a [Report],
    describer: &Describer,
) -> Result<Vec<(Stage<'a>, Measured)>, Error> {
    let (schema, mut rows) =
        (describer.schema(), Vec::from_iter(changed_rows(parts).map(|(row, _)| row)));
    let Some(field) = &schema.selection.along else { return Ok(Vec::new()) };
    rows.sort_by_key(|row| row.n());
    let plan = Plan::new(schema.query.shape.clone(), Goal::SKYLINE, Removals::Never, None);
    let (mut stages, mut fronts) = (Vec::new(), Vec::new());
    for rows in placed(&rows, field, describer)?.chunk_by(|a, b| a.0.key() == b.0.key()) {
        let mut front = Incremental::new(&plan);
        for rows in rows.chunk_by(|a, b| a.1 == b.1) {
            if describer.settings.interrupt.is_raised() {
                return Err(Error::interrupted());
            }
            let ((first, order, at), mut changes) = (rows[0].clone(), Vec::new());
            rows.iter().for_each(|&(row, ..)| front.insert(row.clone()));
            front.report(&plan, &mut changes)?;
            stages.push(Stage { order, at, key: first.key(), changes });
        }
        fronts.extend(front.ranked(&plan).map(|(row, _)| row.clone()));
    }
    let Some(ruler) = fitted_ruler(&Vec::from_iter(&fronts), describer) else {
        return Ok(Vec::new());
    };
    let mut gauges = Gauges::default();
    stages.sort_by_key(|stage| stage.order);
    let measure = |mut stage: Stage<'a>| {
        let changes = std::mem::take(&mut stage.changes);
        gauges.update(
            stage.key,
            changes.iter().filter_map(Change::row).map(|own| (&own.row, own.enters)),
            &ruler,
        )?;
        let measured = gauges.reading(stage.key, &ruler);
        Ok((stage, measured))
    };
    stages.into_iter().map(measure).collect()
}

impl Writer {
    pub(super) fn goes_along(&self) -> bool {
        self.sink.settings.schema.selection.along.is_some()
    }

    /// Writes the lines of each query in turn. `results` has all their rows.
    pub(super) fn write_along(&mut self, results: &Results) -> Result<(), Halt> {
        for (query, parts) in results {
            self.with(*query, |_, sink| {
                lines(parts, sink.describer())?.iter().try_for_each(|(stage, measured)| {
                    let line = OutputLine::new(stage.key, Body::Measure(measured));
                    sink.write_along(&OutputLine { change: Some((&stage.at, true)), ..line })
                })
            })?;
        }
        Ok(())
    }
}
