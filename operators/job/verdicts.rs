//! `why`: what became of the rows with one id.

use std::collections::BTreeMap;

use super::keys::Keys;
use crate::kernel::Tick;
use crate::kernel::change::Spec;
use crate::runtime::checkpoint::Saved;
use crate::sink::{Standing, Verdict};
use crate::source::batch::Fate;
use crate::source::row::SharedRow;

/// The rows that are asked about.
#[derive(Default)]
pub struct Watchlist {
    rows: Vec<(SharedRow, Fate)>,
    /// When each was replaced, by its number.
    replaced: BTreeMap<u64, Option<Tick>>,
}

impl Watchlist {
    pub fn watch(&mut self, row: SharedRow, fate: Fate, replaced: Option<Tick>) {
        self.replaced.insert(row.n, replaced);
        self.rows.push((row, fate));
    }

    pub fn note_replacement(&mut self, row: &SharedRow, at: Tick) {
        self.replaced.entry(row.n).and_modify(|replaced| *replaced = Some(at));
    }

    pub fn save(&self) -> impl Iterator<Item = Saved> {
        self.rows
            .iter()
            .map(|(row, fate)| Saved::Watched(row.clone(), *fate, self.replaced[&row.n]))
    }

    /// Judges each row against the skyline at `now`.
    pub fn judge(&self, spec: &Spec, keys: &mut Keys, now: Tick) -> Vec<Verdict> {
        let judge = |(row, fate): &(SharedRow, Fate)| {
            let standing = match (fate, self.replaced.get(&row.n).copied().flatten()) {
                (Fate::Bad, _) => Standing::Unreadable,
                (Fate::Filtered, _) => Standing::Filtered,
                (Fate::Incomplete, _) => Standing::Incomplete,
                (_, Some(at)) if at < row.expires => Standing::Replaced(at),
                _ if row.expires <= now => Standing::Expired(row.expires),
                _ if row.joins > now => Standing::Pending(row.joins),
                _ => {
                    let skyline = keys
                        .get_mut(row.key())
                        .into_iter()
                        .flat_map(|tracker| tracker.ranked(spec))
                        .map(|(other, _)| other);
                    let mut better: Vec<SharedRow> = skyline
                        .filter(|other| spec.shape.dominates(&other.scores, &row.scores))
                        .cloned()
                        .collect();
                    better.sort();
                    if better.is_empty() { Standing::InSkyline } else { Standing::Beaten(better) }
                }
            };
            Verdict { row: row.clone(), standing }
        };
        self.rows.iter().map(judge).collect()
    }
}
