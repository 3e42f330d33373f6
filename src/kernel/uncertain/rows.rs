//! The probabilistic skyline: the rows whose chance of being true and undominated reaches the threshold.
//!
//! A row's chance is its own probability times the chance that all its dominators are false. A row with 0.5 and one
//! dominator with 0.4 has the chance 0.5 * (1 - 0.4) = 0.3. At a report, only the points that have changed or lie
//! below a changed point are weighed again.

use foldhash::HashMap;

use super::product::{Factor, chance};
use super::threshold::Threshold;
use crate::kernel::change_log::ChangeLog;
use crate::kernel::dsg::Dsg;
use crate::kernel::points::Points;
use crate::kernel::vectors::{PointId, slot};
use crate::model::{Chance, Change, Ranked, Reason, RowChange, Weighing};

/// How many of a row's dominators `why` names.
const NAMED: usize = 10;

/// The rows that were last reported.
pub struct LikelyRows<R> {
    threshold: Threshold,
    /// Whether a row that stays is reported again when its chance changes.
    tells_chances: bool,
    /// For each point, its reported rows with their chances, in input order.
    shown: Vec<Vec<(R, Chance)>>,
}

impl<R: Ranked> LikelyRows<R> {
    /// No rows.
    pub fn new(threshold: Threshold, tells_chances: bool) -> LikelyRows<R> {
        LikelyRows { threshold, tells_chances, shown: Vec::new() }
    }

    /// Appends the differences at the points `affected`, each given with whether it is in the band.
    pub fn update(
        &mut self,
        points: &Points<R>,
        dsg: &Dsg,
        log: &ChangeLog<R>,
        affected: impl Iterator<Item = (PointId, bool)>,
        changes: &mut Vec<Change<R>>,
    ) {
        let left = log.left.iter().filter(|(.., reason)| *reason != Reason::Dominated);
        let left: HashMap<u64, Reason> = left.map(|(_, row, reason)| (row.n(), *reason)).collect();
        let mut say = |enters, row: &R, chance, reason| {
            let shown = RowChange::shown(row, 1);
            changes.push(Change::Row(RowChange { enters, reason, chance, ..shown }))
        };
        for (id, is_in_band) in affected {
            let before = self.shown.get_mut(id as usize).map(std::mem::take).unwrap_or_default();
            let (mut stays, mut now) = (vec![false; before.len()], Vec::new());
            let above = if is_in_band { dsg.above(id) } else { &[] };
            let dominators = above.iter().flat_map(|&above| points.rows(above));
            let dominators = dominators.map(|held| Factor::False(held.row.probability()));
            let undominated: f64 = dominators.clone().map(Factor::float).product();
            for held in is_in_band.then(|| points.rows(id)).into_iter().flatten() {
                let (row, own) = (&held.row, held.row.probability());
                let factors = || dominators.clone().chain([Factor::True(own)]).collect::<Vec<_>>();
                if !self.threshold.is_reached(own * undominated, factors) {
                    continue;
                }
                // An entity may leave and return under the same number, so a fresh row never counts as already
                // shown.
                let known = before.binary_search_by_key(&row.n(), |(row, _)| row.n());
                let known = known.ok().filter(|_| !held.fresh);
                let was = known.map(|position| before[position].1);
                let is = match was {
                    Some(was) if !self.tells_chances => was,
                    _ => chance(&mut factors()),
                };
                match was {
                    None if held.fresh => say(true, row, is, Reason::Arrived),
                    None => say(true, row, is, Reason::Promoted),
                    Some(was) if was != is => {
                        say(false, row, was, Reason::Moved);
                        say(true, row, is, Reason::Moved);
                    }
                    Some(_) => {}
                }
                if let Some(position) = known {
                    stays[position] = true;
                }
                now.push((row.clone(), is));
            }
            for ((row, was), _) in before.iter().zip(stays).filter(|(_, stays)| !stays) {
                say(false, row, *was, left.get(&row.n()).copied().unwrap_or(Reason::Unlikely));
            }
            if !now.is_empty() {
                *slot(&mut self.shown, id) = now;
            }
        }
    }
}

/// The chance of `row`, given all its live `dominators`.
pub fn weigh<R: Ranked>(row: &R, mut dominators: Vec<&R>, threshold: Threshold) -> Weighing<R> {
    dominators.sort_unstable_by(|a, b| {
        b.probability().total_cmp(&a.probability()).then_with(|| a.n().cmp(&b.n()))
    });
    let factors = dominators.iter().map(|other| Factor::False(other.probability()));
    let mut factors: Vec<Factor> = factors.chain([Factor::True(row.probability())]).collect();
    let chance = chance(&mut factors);
    Weighing {
        chance,
        reaches_threshold: threshold.is_reached(chance.into(), || factors),
        dominators: dominators.len() as u64,
        likeliest: dominators.into_iter().take(NAMED).cloned().collect(),
    }
}
