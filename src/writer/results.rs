//! Writes a whole result: the last, a snapshot, or that of a tumbling window.

use num_bigint::BigUint;

use super::output_order::{each_group, result_rows};
use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{Change, Error, NOTHING_MEASURED, Ranked, Report, Row, RowChange};
use crate::sink::describe::Describer;
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, OutputLine, Period};
use crate::sink::output::Outputs;
use crate::sink::settings::OutputSettings;
use crate::sink::shortlist::{shortlist, weighs_rows};

/// Moves the result out of `parts`, and applies `--pick`, `--sort` and `--limit` to the rows of each key. Groups pass
/// through unchanged: `each_group` limits them later.
pub fn shortened(parts: &mut [Report], describer: &Describer) -> Result<Vec<Report>, Error> {
    let settings = &describer.settings;
    let is_wanted =
        is_reordered(settings) || weighs_rows(settings) || settings.shortlist.limit.is_some();
    if !is_wanted || parts.is_empty() || matches!(settings.goal, Goal::Groups { .. }) {
        let take = |part: &mut Report| Report::new(0, &part.key, std::mem::take(&mut part.changes));
        return Ok(parts.iter_mut().map(take).collect());
    }
    let mut rows = result_rows(parts, settings.goal);
    if settings.schema.key.is_some() {
        rows.sort_by_cached_key(|change| change.row.key());
    }
    let of_keys = rows.chunk_by(|a, b| settings.schema.key.is_none() || a.row.key() == b.row.key());
    let mut changes = Vec::new();
    for rows in of_keys {
        changes.extend(shortlist(rows, describer)?.into_iter().map(Change::Row));
    }
    parts.iter_mut().for_each(|part| part.changes = Vec::new());
    Ok(vec![Report::new(0, &[], changes)])
}

fn is_reordered(settings: &OutputSettings) -> bool {
    settings.shortlist.pick.is_some() || !settings.schema.selection.order.is_empty()
}

/// The rows of `parts` in output order. `parts` must come from `shortened`.
fn rows<'a>(parts: &'a [Report], settings: &OutputSettings) -> Vec<&'a RowChange<Row>> {
    match is_reordered(settings) {
        true => parts.iter().flat_map(|part| &part.changes).filter_map(Change::row).collect(),
        false => result_rows(parts, settings.goal),
    }
}

/// Visits the lines of `parts` that are not rows: groups, counts and measures.
///
/// An empty final result without keys still gets a line with a count or a measure of 0. A snapshot or a window
/// (`period`) omits counts of 0.
fn each_other_line(
    parts: &mut [Report],
    period: Option<&Period>,
    settings: &OutputSettings,
    mut visit: impl FnMut(&OutputLine) -> Result<(), Halt>,
) -> Result<(), Halt> {
    if parts.is_empty() && period.is_none() && settings.schema.key.is_none() {
        if matches!(settings.goal, Goal::Groups { form: GroupForm::Count, .. }) {
            return visit(&OutputLine::new(&[], Body::Count(&BigUint::ZERO)));
        }
        if settings.is_measure {
            return visit(&OutputLine::new(&[], Body::Measure(&NOTHING_MEASURED)));
        }
    }
    each_group(parts, settings.goal, settings.shortlist.limit, |entry| match entry.body {
        Body::Count(count) if *count == BigUint::ZERO && period.is_some() => Ok(()),
        _ => visit(&OutputLine { period, ..entry }),
    })
}

/// Writes a whole result. `parts` must come from `shortened`. `period` labels a snapshot or a tumbling window, and is
/// `None` for the final result.
pub fn write_result(
    parts: &mut [Report],
    period: Option<&Period>,
    threads: usize,
    sink: &mut Outputs,
) -> Result<(), Halt> {
    let settings = sink.settings.clone();
    sink.write_rows(&rows(parts, &settings), period, threads)?;
    each_other_line(parts, period, &settings, |entry| sink.write(entry))
}

/// Visits the lines that `parts` would have as a final result. `parts` must come from a kept result: its groups are
/// already listed, so no enumeration can fail here.
pub fn each_line(
    mut parts: Vec<Report>,
    describer: &Describer,
    mut visit: impl FnMut(&OutputLine),
) -> Result<(), Error> {
    let (mut parts, settings) = (shortened(&mut parts, describer)?, &describer.settings);
    rows(&parts, settings).into_iter().for_each(|row| visit(&OutputLine::row(row)));
    let _ = each_other_line(&mut parts, None, settings, |entry| {
        visit(entry);
        Ok(())
    });
    Ok(())
}
