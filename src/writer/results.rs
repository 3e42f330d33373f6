//! Writes a whole result: the last, a snapshot, or that of a tumbling window.

use super::output_order::{each_group, result_rows};
use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{Change, Ranked, Report, Row, RowChange};
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Entry, Period};
use crate::sink::output::Outputs;
use crate::sink::shortlist::shortlist;

/// Takes from `parts` the rows that `--pick`, `--sort` and `--limit` keep, by key.
pub fn shortened(parts: &mut [Report], sink: &Outputs) -> Vec<Report> {
    let settings = &sink.settings;
    let is_wanted = is_reordered(sink) || settings.shortlist.limit.is_some();
    if !is_wanted || parts.is_empty() || matches!(settings.goal, Goal::Groups { .. }) {
        let take = |part: &mut Report| Report::new(0, &part.key, std::mem::take(&mut part.changes));
        return parts.iter_mut().map(take).collect();
    }
    let mut rows = result_rows(parts);
    if settings.schema.key.is_some() {
        rows.sort_by_cached_key(|change| change.row.key());
    }
    let of_keys = rows.chunk_by(|a, b| settings.schema.key.is_none() || a.row.key() == b.row.key());
    let changes =
        of_keys.flat_map(|rows| shortlist(rows, sink.describer())).map(Change::Row).collect();
    parts.iter_mut().for_each(|part| part.changes = Vec::new());
    vec![Report::new(0, &[], changes)]
}

fn is_reordered(sink: &Outputs) -> bool {
    sink.settings.shortlist.pick.is_some() || !sink.settings.schema.selection.order.is_empty()
}

/// Writes `parts`, which have been shortened. Without a `period`, they are the last result.
pub fn write_result(
    parts: &mut [Report],
    period: Option<&Period>,
    threads: usize,
    sink: &mut Outputs,
) -> Result<(), Halt> {
    let (goal, limit) = (sink.settings.goal, sink.settings.shortlist.limit);
    let is_count = matches!(goal, Goal::Groups { form: GroupForm::Count, .. });
    if parts.is_empty() && period.is_none() && sink.settings.schema.key.is_none() {
        if is_count {
            return sink.write(&Entry::new(&[], Body::Count("0")));
        }
        if sink.settings.is_measure {
            return sink.write(&Entry::new(&[], Body::Measure(0, 0.0)));
        }
    }
    let changes = parts.iter().flat_map(|part| &part.changes);
    let rows: Vec<&RowChange<Row>> = match is_reordered(sink) {
        true => changes.filter_map(Change::row).collect(),
        false => result_rows(parts),
    };
    sink.write_rows(&rows, period, threads)?;
    each_group(parts, goal, limit, |entry| match entry.body {
        Body::Count("0") if period.is_some() => Ok(()),
        _ => sink.write(&Entry { period, ..entry }),
    })
}
