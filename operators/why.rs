//! `why`: what became of the rows with one id.

use std::collections::BTreeMap;

use crate::checkpoint::store::Saved;
use crate::kernel::keyed_state::KeyedState;
use crate::kernel::plan::Spec;
use crate::model::{RowStatus, SharedRow, Tick};
use crate::sink::entry::{Explanation, Finding};

/// The rows that are asked about.
#[derive(Default)]
pub struct Watchlist {
    rows: Vec<(SharedRow, RowStatus)>,
    /// When each was replaced, by its number.
    replaced: BTreeMap<u64, Option<Tick>>,
}

impl Watchlist {
    pub fn watch(&mut self, row: SharedRow, status: RowStatus, replaced: Option<Tick>) {
        self.replaced.insert(row.n, replaced);
        self.rows.push((row, status));
    }

    pub fn note_replacement(&mut self, row: &SharedRow, at: Tick) {
        self.replaced.entry(row.n).and_modify(|replaced| *replaced = Some(at));
    }

    pub fn save(&self) -> impl Iterator<Item = Saved> {
        self.rows
            .iter()
            .map(|(row, status)| Saved::Watched(row.clone(), *status, self.replaced[&row.n]))
    }

    /// Judges each row against the skyline at `now`.
    pub fn explain(&self, spec: &Spec, keys: &mut KeyedState, now: Tick) -> Vec<Explanation> {
        let explain = |(row, status): &(SharedRow, RowStatus)| {
            let finding = match (status, self.replaced.get(&row.n).copied().flatten()) {
                (RowStatus::Bad, _) => Finding::Unreadable,
                (RowStatus::Filtered, _) => Finding::Filtered,
                (RowStatus::Incomplete, _) => Finding::Incomplete,
                (_, Some(at)) if at < row.expires => Finding::Replaced(at),
                _ if row.expires <= now => Finding::Expired(row.expires),
                _ if row.joins > now => Finding::Pending(row.joins),
                _ => {
                    let skyline = keys
                        .get_mut(row.key())
                        .into_iter()
                        .flat_map(|state| state.ranked(spec))
                        .map(|(other, _)| other);
                    let mut better: Vec<SharedRow> = skyline
                        .filter(|other| spec.shape.dominates(&other.scores, &row.scores))
                        .cloned()
                        .collect();
                    better.sort();
                    if better.is_empty() { Finding::InSkyline } else { Finding::Beaten(better) }
                }
            };
            Explanation { row: row.clone(), finding }
        };
        self.rows.iter().map(explain).collect()
    }
}
