//! The G-Skyline: the groups of `k` rows that no other group of `k` rows dominates.
//!
//! A set of `k` rows is such a group exactly when it holds every dominator of each of its members. This holds with
//! tied rows too. For example, if `a` dominates `c`, and `b` is incomparable with both, the groups of two are
//! `{a, b}` and `{a, c}`, but not `{b, c}`.
//!
//! So only the k-skyband matters, and plain groups need not be stored between reports: the changed groups follow
//! from the old and the new band.

pub mod aggregate;
mod best;
mod count;
pub mod enumerate;
mod lists;

use num_bigint::BigUint;

use super::change_log::ChangeLog;
use super::dsg::Dsg;
use super::plan::{GroupForm, Plan};
use super::points::Points;
use super::uncertain::groups::LikelyGroups;
use crate::model::{Change, Error, GroupChange, GroupScore, GroupSet, Ranked, grouped};
use best::Covers;
use lists::{Ranking, compact, difference};

/// The most members of a group.
pub const MAX_K: u32 = 64;

/// `--best` may examine this many times `--max-groups`, because ranking a group is cheaper than printing it.
const BEST_FACTOR: u64 = 10;

/// What was last reported of a key's groups.
pub struct GSkyline<R> {
    k: usize,
    form: GroupForm,
    /// Whether there is only one report, which then gives the whole result rather than changes.
    once: bool,
    /// The k-skyband as of its last change. Kept only for the forms of result whose next report needs it.
    set: GroupSet<R>,
    /// With an aggregate, the members of the groups that are to be ranked.
    undominated: Option<Vec<u32>>,
    covers: Covers,
    /// The groups last reported, for results that do not follow directly from the band: the best groups, uncertain
    /// groups, and groups with an aggregate.
    listed: GroupChange<R>,
    count: BigUint,
}

impl<R: Ranked> GSkyline<R> {
    /// No groups.
    pub fn new(k: u32, form: GroupForm, once: bool) -> GSkyline<R> {
        let (k, (set, undominated, covers, count)) = (k as usize, Default::default());
        let listed = compact(true, &[], k, Default::default());
        GSkyline { k, form, once, set, undominated, covers, listed, count }
    }

    /// The memory held beyond a constant for each point.
    pub fn bytes(&self) -> usize {
        let undominated = self.undominated.as_deref().unwrap_or_default();
        self.covers.bytes()
            + size_of_val(undominated)
            + size_of_val(&self.listed.members[..])
            + size_of_val(&self.listed.scores[..])
    }

    /// Appends what has changed. `dsg` is the graph of the k-skyband.
    pub fn update(
        &mut self,
        plan: &Plan,
        points: &Points<R>,
        dsg: &Dsg,
        log: &ChangeLog<R>,
        band_changed: bool,
        changes: &mut Vec<Change<R>>,
    ) -> Result<(), Error> {
        let (k, limits) = (self.k, plan.limits);
        let at_most = |limit: u64, excess: &str| {
            let count = count::groups(points, dsg, k)?;
            if count <= limit.into() {
                return Ok(());
            }
            Err(limits.too_many_groups(&format!("there are {} groups, {excess}", grouped(count))))
        };
        let band = || GroupSet::new(points, dsg);
        let aggregated = plan.aggregate.map(|aggregate| aggregate::Wanted { k, aggregate, limits });
        let undominated =
            |set: &GroupSet<R>| aggregated.map(|wanted| aggregate::groups(set, wanted)).transpose();
        match (self.form, plan.threshold) {
            (GroupForm::Best(wanted), None) => {
                if band_changed {
                    self.set = band();
                    self.undominated = undominated(&self.set)?;
                    if self.undominated.is_none() {
                        let limit = limits.max_groups.saturating_mul(BEST_FACTOR);
                        at_most(limit, "too many to rank under")?;
                    }
                }
                self.covers.update(points, dsg, log, limits)?;
                let mut ranking = Ranking::new(wanted, &self.set.rows, plan.ties_by_id);
                let (listed, ids_decide) = (self.undominated.as_deref(), plan.ties_by_id.is_some());
                self.covers.rank(points, &self.set, listed, k, ids_decide, &mut ranking)?;
                self.relist(compact(true, &self.set.rows, k, ranking.finish()), true, changes);
            }
            _ if !band_changed && !self.once => {}
            (GroupForm::Count, threshold) => {
                let set = (threshold.is_some() || plan.aggregate.is_some()).then(band);
                let set = set.unwrap_or_default();
                let is_certain = set.rows.iter().all(|row| row.probability() == 1.0);
                let count = match (threshold, aggregated) {
                    (Some(threshold), _) if !is_certain => {
                        let mut search = LikelyGroups::new(&set, k, threshold, limits);
                        let mut count = 0u64;
                        while search.advance()? {
                            count += 1;
                        }
                        count.into()
                    }
                    (_, Some(wanted)) => aggregate::count(&set, wanted)?,
                    _ => count::groups(points, dsg, k)?,
                };
                if self.once || count != self.count {
                    changes.push(Change::Count(count.clone()));
                }
                self.count = count;
            }
            (_, Some(threshold)) => {
                let set = band();
                let search = LikelyGroups::new(&set, k, threshold, limits);
                let groups = self.likely(plan, &set.rows, search)?;
                self.relist(compact(true, &set.rows, k, groups), plan.tells_chances, changes);
            }
            _ if plan.aggregate.is_some() => {
                let set = band();
                let groups = (undominated(&set)?.unwrap_or_default(), Vec::new());
                self.relist(compact(true, &set.rows, k, groups), false, changes);
            }
            _ if self.once => {
                at_most(limits.max_groups, "more than")?;
                changes.push(Change::AllGroups(Box::new(band())));
            }
            _ if log.discarded => self.set = band(),
            _ => {
                let before = std::mem::replace(&mut self.set, band());
                let mut allowance = limits.max_groups;
                let sides = [(false, &before, &self.set), (true, &self.set, &before)];
                for (enters, set, other) in sides {
                    let members = set.groups_not_in(other, k, &mut allowance, limits)?;
                    if !members.is_empty() {
                        let groups = compact(enters, &set.rows, k, (members, Vec::new()));
                        changes.push(Change::Groups(Box::new(groups)));
                    }
                }
            }
        }
        Ok(())
    }

    /// The members and the chances of the best uncertain groups, or of all in input order.
    fn likely(
        &self,
        plan: &Plan,
        rows: &[R],
        mut search: LikelyGroups<R>,
    ) -> Result<(Vec<u32>, Vec<GroupScore>), Error> {
        if let GroupForm::Best(wanted) = self.form {
            let mut ranking = Ranking::new(wanted, rows, plan.ties_by_id);
            while search.advance()? {
                let (members, chance) = search.group();
                ranking.offer(&members, GroupScore::Chance(chance));
                if let Some(GroupScore::Chance(bar)) = ranking.bar() {
                    search.raise(bar);
                }
            }
            return Ok(ranking.finish());
        }
        let mut groups = Vec::new();
        while search.advance()? {
            if groups.len() as u64 == plan.limits.max_groups {
                return Err(plan.limits.too_many_groups("more groups reach the threshold than"));
            }
            groups.push(search.group());
            // The estimate covers this list, the result, and the result's difference from the last report.
            plan.limits.check_bytes(groups.len() * (80 + 12 * self.k))?;
        }
        groups.sort_unstable();
        let scores = groups.iter().map(|&(_, chance)| GroupScore::Chance(chance)).collect();
        Ok((groups.into_iter().flat_map(|(members, _)| members).collect(), scores))
    }

    /// Stores `now` as the current groups, and appends the groups that have left and entered since the last report.
    fn relist(&mut self, now: GroupChange<R>, scores_count: bool, changes: &mut Vec<Change<R>>) {
        let before = std::mem::replace(&mut self.listed, now);
        changes.extend(difference(false, (&before, &self.listed), scores_count));
        changes.extend(difference(true, (&self.listed, &before), scores_count));
    }
}
