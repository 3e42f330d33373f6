//! Remembers the result last reported for a key, and turns the difference from the current result into changes.
//!
//! Only the points in the change log, and those whose dominators have changed, are compared. A whole result is
//! produced in the same way, as the difference from an empty `Reported`.

use std::sync::Arc;

use super::algorithm::Algorithm;
use super::change_log::ChangeLog;
use super::dsg::{Dsg, Edges};
use super::gskyline::GSkyline;
use super::plan::{Goal, Kernel, Plan};
use super::points::{Points, StoredRow};
use super::uncertain::rows::LikelyRows;
use super::vectors::{PointId, slot};
use crate::model::{Change, Error, Ranked, Reason, RowChange, Ties};

/// How a point appears in a result.
struct Shown<R> {
    layer: u32,
    parents: Option<Arc<Vec<R>>>,
    /// The one row that `--ties first` or `last` shows for the point. `None` if all of its rows are shown.
    pick: Option<R>,
}

impl<R: Ranked> Shown<R> {
    fn shows(&self, row: &R) -> bool {
        self.pick.as_ref().is_none_or(|pick| pick.n() == row.n())
    }

    fn same_place(&self, other: &Shown<R>) -> bool {
        let numbers = |shown: &Shown<R>| {
            shown.parents.iter().flat_map(|parents| parents.iter().map(R::n)).collect::<Vec<_>>()
        };
        self.layer == other.layer && (self.parents.is_none() || numbers(self) == numbers(other))
    }

    fn change(&self, enters: bool, row: &R, reason: Reason, by: Option<R>) -> Change<R> {
        let parents = self.parents.clone();
        Change::Row(RowChange { enters, parents, reason, by, ..RowChange::shown(row, self.layer) })
    }
}

/// A result as it was last reported.
pub struct Reported<R> {
    shown: Vec<Option<Shown<R>>>,
    /// Absent if nothing needs the edges, and dominators are either not named or found in a skyband's own index.
    dsg: Option<Dsg>,
    groups: Option<Box<GSkyline<R>>>,
    likely: Option<Box<LikelyRows<R>>>,
}

impl<R: Ranked> Reported<R> {
    /// An empty result. Set `once` if there will be only one report, which needs less state.
    pub fn new(plan: &Plan, once: bool) -> Reported<R> {
        let (edges, groups) = match plan.goal {
            Goal::Groups { k, form } => {
                (Some(Edges::All), Some(Box::new(GSkyline::new(k, form, once))))
            }
            Goal::Layers { parents: true, .. } => (Some(Edges::Direct), None),
            _ if plan.threshold.is_some() => (Some(Edges::All), None),
            _ if matches!(plan.kernel, Kernel::Skyband(_) | Kernel::GrowingSkyline) => (None, None),
            _ => ((!once && plan.reach.is_some()).then_some(Edges::None), None),
        };
        let likely = |threshold| Box::new(LikelyRows::new(threshold, plan.tells_chances));
        let likely = plan.threshold.filter(|_| groups.is_none()).map(likely);
        Reported { shown: Vec::new(), dsg: edges.map(Dsg::new), groups, likely }
    }

    /// The memory held beyond a constant for each point.
    pub fn bytes(&self) -> usize {
        self.groups.as_ref().map_or(0, |groups| groups.bytes())
    }

    /// Catches up with `algorithm`, and appends the differences in no particular order.
    pub fn update(
        &mut self,
        plan: &Plan,
        points: &Points<R>,
        algorithm: &Algorithm,
        log: &mut ChangeLog<R>,
        changes: &mut Vec<Change<R>>,
    ) -> Result<(), Error> {
        let (mut left, mut entered, mut altered) = (Vec::new(), Vec::new(), Vec::new());
        log.joined.sort_unstable();
        log.left.sort_unstable_by_key(|&(id, ..)| id);
        for &id in &log.touched {
            match (self.is_shown(id), algorithm.rank(points, id).is_some()) {
                (true, false) => left.push(id),
                (false, true) => entered.push(id),
                (true, true) if !joined_at(log, id).is_empty() || !left_at(log, id).is_empty() => {
                    altered.push(id)
                }
                _ => {}
            }
        }
        let update = |dsg: &mut Dsg| dsg.update(&points.vectors, &left, &entered, &altered);
        let mut affected = self.dsg.as_mut().map(update).unwrap_or_default();
        // Groups and uncertain rows are computed from the band, so `shown` only records which points are in the
        // band.
        if self.groups.is_some() || self.likely.is_some() {
            left.iter().for_each(|&id| self.shown[id as usize] = None);
            for &id in &entered {
                *slot(&mut self.shown, id) = Some(Shown { layer: 1, parents: None, pick: None });
            }
        }
        if let (Some(groups), Some(dsg)) = (&mut self.groups, &self.dsg) {
            let band_changed = !(left.is_empty() && entered.is_empty() && altered.is_empty());
            return groups.update(plan, points, dsg, log, band_changed, changes);
        }

        let mut parents_bytes = 0;
        let touched = if affected.is_empty() {
            &log.touched
        } else {
            affected.extend(&log.touched);
            affected.sort_unstable();
            affected.dedup();
            &affected
        };
        if let (Some(likely), Some(dsg)) = (&mut self.likely, &self.dsg) {
            let affected = touched.iter().map(|&id| (id, algorithm.rank(points, id).is_some()));
            likely.update(points, dsg, log, affected, changes);
            return Ok(());
        }
        for &id in touched {
            let now =
                algorithm.rank(points, id).map(|layer| self.appearance(plan, points, id, layer));
            let parents = now.as_ref().and_then(|now| now.parents.as_ref());
            parents_bytes += parents.map_or(0, |parents| size_of_val(&parents[..]));
            plan.limits.check_bytes(parents_bytes)?;
            let before = self.shown.get_mut(id as usize).and_then(Option::take);
            let dominator = || self.earliest_dominator(plan, points, algorithm, id);
            compare(points, log, id, [before.as_ref(), now.as_ref()], dominator, changes);
            if now.is_some() {
                *slot(&mut self.shown, id) = now;
            }
        }
        Ok(())
    }

    fn is_shown(&self, id: PointId) -> bool {
        self.shown.get(id as usize).is_some_and(Option::is_some)
    }

    fn appearance(&self, plan: &Plan, points: &Points<R>, id: PointId, layer: u32) -> Shown<R> {
        let wants_parents = matches!(plan.goal, Goal::Layers { parents: true, .. });
        let parents = self.dsg.as_ref().filter(|_| wants_parents).map(|dsg| {
            let stored = dsg.above(id).iter().flat_map(|&parent| points.rows(parent));
            let mut rows: Vec<R> = stored.map(|held| held.row.clone()).collect();
            rows.sort_unstable_by_key(R::n);
            Arc::new(rows)
        });
        Shown { layer, parents, pick: pick(plan, points, id).cloned() }
    }

    fn earliest_dominator(
        &self,
        plan: &Plan,
        points: &Points<R>,
        algorithm: &Algorithm,
        id: PointId,
    ) -> Option<R> {
        let mut earliest: Option<&R> = None;
        let index = match algorithm {
            Algorithm::Skyband(band) => band.index(),
            _ => self.dsg.as_ref()?.index(),
        };
        index.each_above(&points.vectors, points.vectors.get(id), |dominator| {
            let row = pick(plan, points, dominator).unwrap_or(&points.rows(dominator)[0].row);
            if earliest.is_none_or(|earliest| row.n() < earliest.n()) {
                earliest = Some(row);
            }
        });
        earliest.cloned()
    }
}

/// Appends the changes at one point, given how the point was shown `before` and how it is shown `now`.
fn compare<R: Ranked>(
    points: &Points<R>,
    log: &ChangeLog<R>,
    id: PointId,
    [before, now]: [Option<&Shown<R>>; 2],
    dominator: impl Fn() -> Option<R> + Copy,
    changes: &mut Vec<Change<R>>,
) {
    let enter = |now: &Shown<R>, held: &StoredRow<R>, otherwise| {
        now.change(true, &held.row, if held.fresh { Reason::Arrived } else { otherwise }, None)
    };
    if let Some(before) = before {
        for (_, row, reason) in left_at(log, id).iter().filter(|(_, row, _)| before.shows(row)) {
            let by = (*reason == Reason::Dominated).then(dominator).flatten();
            changes.push(before.change(false, row, *reason, by));
        }
    }
    let rows = points.rows(id);
    match (before, now) {
        (None, None) => {}
        (None, Some(now)) => {
            let shown = rows.iter().filter(|held| now.shows(&held.row));
            changes.extend(shown.map(|held| enter(now, held, Reason::Promoted)));
        }
        (Some(before), None) => {
            let mut leavers =
                rows.iter().filter(|held| !held.fresh && before.shows(&held.row)).peekable();
            let by = leavers.peek().and_then(|_| dominator());
            let leave = |row| before.change(false, row, Reason::Dominated, by.clone());
            changes.extend(leavers.map(|held| leave(&held.row)));
        }
        (Some(before), Some(now)) if let (Some(old), Some(new)) = (&before.pick, &now.pick) => {
            // An entity may leave and return under the same number, so equal numbers do not prove that the row
            // is unchanged.
            let picked = points.row(id, new.n());
            if old.n() != new.n() || picked.is_some_and(|held| held.fresh) {
                let tied = points.row(id, old.n()).filter(|held| !held.fresh);
                changes.extend(tied.map(|_| before.change(false, old, Reason::Tied, None)));
                changes.extend(picked.map(|held| enter(now, held, Reason::Promoted)));
            }
        }
        (Some(before), Some(now)) if before.same_place(now) => {
            let joined = joined_at(log, id).iter().filter_map(|&(_, n)| points.row(id, n));
            changes.extend(joined.map(|held| enter(now, held, Reason::Arrived)));
        }
        (Some(before), Some(now)) => {
            for held in rows {
                if !held.fresh {
                    changes.push(before.change(false, &held.row, Reason::Moved, None));
                }
                changes.push(enter(now, held, Reason::Moved));
            }
        }
    }
}

/// The row that `--ties` shows for a point, unless it shows all.
pub fn pick<'a, R: Ranked>(plan: &Plan, points: &'a Points<R>, id: PointId) -> Option<&'a R> {
    let held = match plan.goal {
        Goal::Skyband { ties: Ties::First, .. } => points.rows(id).front(),
        Goal::Skyband { ties: Ties::Last, .. } => points.rows(id).back(),
        _ => None,
    };
    held.map(|held| &held.row)
}

fn joined_at<R>(log: &ChangeLog<R>, id: PointId) -> &[(PointId, u64)] {
    run_of(&log.joined, id, |entry| entry.0)
}

fn left_at<R>(log: &ChangeLog<R>, id: PointId) -> &[(PointId, R, Reason)] {
    run_of(&log.left, id, |entry| entry.0)
}

fn run_of<T>(sorted: &[T], id: PointId, point: impl Fn(&T) -> PointId) -> &[T] {
    let from = &sorted[sorted.partition_point(|entry| point(entry) < id)..];
    &from[..from.iter().take_while(|entry| point(entry) == id).count()]
}
