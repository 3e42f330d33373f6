//! Rows that may be totals or comments. Each counts as a row, and stops the job if it enters a result.

use std::collections::BTreeMap;

use crate::model::{Change, Check, Error, Place, Ranked, Report, Row, Suspect, quoted};

/// The suspects of a job, by row number.
pub type Suspects = BTreeMap<u64, Suspect>;

/// Makes a suspect of a valid row whose `record` starts with `# `, as a comment does.
pub fn commented(record: &[u8], place: impl FnOnce() -> Place) -> Option<Suspect> {
    record.starts_with(b"# ").then(|| Suspect {
        check: Check::Comments,
        error: Error::data(format!(
            "the row {} would count in the result, and looks like a comment; if it is one, pass --comment '#', and if it is a row, --as-is=comments",
            quoted(record)
        ))
        .at(place()),
    })
}

/// Fails if one of the `rows` is among the `suspects`.
pub fn check_rows<'a>(
    suspects: &Suspects,
    rows: impl IntoIterator<Item = &'a Row>,
) -> Result<(), Error> {
    let found = rows.into_iter().filter_map(|row| suspects.get_key_value(&row.n()));
    let first = found.min_by_key(|(n, _)| **n);
    first.map_or(Ok(()), |(_, suspect)| Err(suspect.error.clone()))
}

/// Fails if one of the `reports` has a suspect row.
pub fn check_reports(suspects: &Suspects, reports: &[Report]) -> Result<(), Error> {
    if suspects.is_empty() {
        return Ok(());
    }
    let mut rows = Vec::new();
    for change in reports.iter().flat_map(|report| &report.changes) {
        match change {
            Change::Row(change) => rows.push(&change.row),
            Change::Groups(groups) => {
                rows.extend(groups.members.iter().map(|&member| &groups.rows[member as usize]))
            }
            Change::AllGroups(set) => rows.extend(&set.rows),
            Change::Count(_) | Change::Measure(..) => {}
        }
    }
    check_rows(suspects, rows)
}
