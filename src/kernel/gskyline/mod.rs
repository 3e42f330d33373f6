//! The G-Skyline.
//!
//! A set of `k` rows is a group exactly when it holds every dominator of each member, with ties
//! too. So only the k-skyband matters, and no group has to be stored between reports.

mod best;
mod count;
pub mod enumerate;

use num_bigint::BigUint;

use super::change_log::ChangeLog;
use super::dsg::Dsg;
use super::plan::{GroupForm, Plan};
use super::points::Points;
use crate::model::{Change, Error, GroupChange, GroupSet, Ranked, grouped};
use best::Best;

/// The most members of a group.
pub const MAX_K: u32 = 64;

/// Ranking a group is cheaper than printing it, so `--best` may look at this many times more.
const BEST_FACTOR: u64 = 10;

/// What was last reported of a key's groups.
pub struct GSkyline<R> {
    k: usize,
    state: State<R>,
}

enum State<R> {
    Whole,
    Changes(GroupSet<R>),
    Count(Option<BigUint>, bool),
    Best(GroupSet<R>, Best<R>),
}

impl<R: Ranked> GSkyline<R> {
    /// No groups. A key that is reported only `once` gives a whole result.
    pub fn new(k: u32, form: GroupForm, once: bool) -> GSkyline<R> {
        let state = match form {
            GroupForm::List if once => State::Whole,
            GroupForm::List => State::Changes(GroupSet::default()),
            GroupForm::Count => State::Count(None, once),
            GroupForm::Best(wanted) => State::Best(GroupSet::default(), Best::new(wanted)),
        };
        GSkyline { k: k as usize, state }
    }

    /// The memory held beyond a constant for each point.
    pub fn bytes(&self) -> usize {
        if let State::Best(_, best) = &self.state { best.bytes() } else { 0 }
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
        match &mut self.state {
            State::Whole => {
                at_most(limits.max_groups, "more than")?;
                changes.push(Change::AllGroups(Box::new(GroupSet::new(points, dsg))));
            }
            State::Count(last, once) if band_changed || *once => {
                let count = count::groups(points, dsg, k)?;
                if *once || count != last.take().unwrap_or_default() {
                    changes.push(Change::Count(count.to_string()));
                }
                *last = Some(count);
            }
            State::Changes(last) if log.discarded => *last = GroupSet::new(points, dsg),
            State::Changes(last) if band_changed => {
                let before = std::mem::replace(last, GroupSet::new(points, dsg));
                let mut allowance = limits.max_groups;
                for (enters, set, other) in [(false, &before, &*last), (true, &*last, &before)] {
                    let members = set.groups_not_in(other, k, (&mut allowance, limits))?;
                    if !members.is_empty() {
                        changes.push(Change::Groups(Box::new(compact(enters, set, k, members))));
                    }
                }
            }
            State::Best(set, best) => {
                if band_changed {
                    let limit = limits.max_groups.saturating_mul(BEST_FACTOR);
                    at_most(limit, "too many to rank under")?;
                    *set = GroupSet::new(points, dsg);
                }
                best.cover(points, dsg, log, limits)?;
                best.rank(points, set, (k, plan.ties_by_id), changes)?;
            }
            State::Count(..) | State::Changes(_) => {}
        }
        Ok(())
    }
}

/// Groups with only the rows that they use.
fn compact<R: Ranked>(
    enters: bool,
    set: &GroupSet<R>,
    k: usize,
    mut members: Vec<u32>,
) -> GroupChange<R> {
    let mut rows = Vec::new();
    let mut positions = vec![u32::MAX; set.rows.len()];
    for member in &mut members {
        let position = &mut positions[*member as usize];
        if *position == u32::MAX {
            *position = rows.len() as u32;
            rows.push(set.rows[*member as usize].clone());
        }
        *member = *position;
    }
    GroupChange { enters, rows, k, members, scores: Vec::new() }
}
