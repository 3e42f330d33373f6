//! `--emit snapshots`: writes the kept result whenever it would be written differently.

use std::collections::BTreeMap;

use crate::model::{Change, Error, Ranked, Report, Row};
use crate::query::results::selected::Style;
use crate::sink::describe::Describer;
use crate::sink::kept::KeptResult;

/// The lines of the last snapshot, by key.
#[derive(Default)]
pub struct Snapshot(BTreeMap<Box<[u8]>, Vec<Change<Row>>>);

impl Snapshot {
    /// Updates the snapshot from `result`, for the keys that `reports` have changed. Returns whether any line now
    /// differs.
    pub fn renew(
        &mut self,
        result: &KeptResult,
        reports: &[Report],
        describer: &Describer,
    ) -> Result<bool, Error> {
        let mut differs = false;
        for key in reports.chunk_by(|a, b| a.key == b.key).map(|parts| &parts[0].key) {
            let (before, now) =
                (self.0.remove(key).unwrap_or_default(), result.lines(key, describer)?);
            differs |= before.len() != now.len()
                || before.iter().zip(&now).any(|(a, b)| !is_same(a, b, describer));
            if !now.is_empty() {
                self.0.insert(key.clone(), now);
            }
        }
        Ok(differs)
    }

    /// The result to write.
    pub fn parts(&self) -> Vec<Report> {
        self.0.iter().map(|(key, changes)| Report::new(0, key, changes.clone())).collect()
    }
}

/// Whether `a` and `b` would be written as the same lines. The values of a group's members count only with `--select`.
fn is_same(a: &Change<Row>, b: &Change<Row>, describer: &Describer) -> bool {
    let same_values = |a: &Row, b: &Row| {
        a.texts() == b.texts() || describer.selects() && describer.record(a) == describer.record(b)
    };
    let same_rows = |a: &[Row], b: &[Row], with_values: bool| {
        a.len() == b.len()
            && a.iter().zip(b).all(|(a, b)| {
                (a.n(), a.id()) == (b.n(), b.id()) && (!with_values || same_values(a, b))
            })
    };
    match (a, b) {
        (Change::Row(a), Change::Row(b)) => {
            let [above_a, above_b] =
                [a, b].map(|change| change.parents.as_deref().map_or(&[][..], |parents| parents));
            (a.layer, a.pick, a.chance) == (b.layer, b.pick, b.chance)
                && same_rows(std::slice::from_ref(&a.row), std::slice::from_ref(&b.row), true)
                && same_rows(above_a, above_b, false)
        }
        (Change::Groups(a), Change::Groups(b)) => {
            let aggregate = |members: &[u32], rows: &[Row]| {
                let members = Vec::from_iter(members.iter().map(|&at| &rows[at as usize]));
                Vec::from_iter(describer.aggregate(&members, Style::Flat))
            };
            (&a.scores, &a.members) == (&b.scores, &b.members)
                && same_rows(&a.rows, &b.rows, describer.selects())
                && (a.members.chunks(a.k))
                    .all(|members| aggregate(members, &a.rows) == aggregate(members, &b.rows))
        }
        (Change::Count(a), Change::Count(b)) => a == b,
        (Change::Measure(a), Change::Measure(b)) => a == b,
        _ => false,
    }
}
