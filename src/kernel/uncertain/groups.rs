//! Finds the sets of rows whose chance of being a G-Skyline group reaches the threshold.
//!
//! A set is a group if all its members are true and every other dominator of a member is false. If `a` (0.4)
//! dominates `b` (0.5) and `c` (0.9) is incomparable, `{b, c}` has the chance 0.5 * 0.9 * (1 - 0.4) = 0.27.
//!
//! Sets grow depth first, and each row is considered after its dominators. A later member therefore never dominates
//! an earlier one, so the chance can only fall, and a branch can be abandoned once it is below the threshold.

use super::product::{Factor, chance};
use super::threshold::{Threshold, floor_of};
use crate::kernel::limits::{Limits, MAX_STEPS};
use crate::model::{Chance, Error, GroupSet, Ranked};

/// About what a decimal product costs, in steps of the search.
const EXACT_STEPS: u64 = 20;

/// A cursor over the likely groups: `advance` moves to the next group, and `group` reads it.
pub struct LikelyGroups<'a, R> {
    set: &'a GroupSet<R>,
    k: usize,
    threshold: Threshold,
    limits: Limits,
    /// A branch is abandoned when its estimated chance falls below this.
    floor: f64,
    /// For each row, the probabilities that it is true and that it is false.
    odds: Vec<(f64, f64)>,
    candidates: Vec<u32>,
    members: Vec<ChosenMember>,
    /// The members and their dominators, each once, and for each row whether it is among them.
    counted: Vec<u32>,
    is_counted: Vec<bool>,
    steps: u64,
}

struct ChosenMember {
    candidate: usize,
    /// The chance of the set up to here.
    estimate: f64,
    /// The member's position in `counted`. The dominators that it has added to `counted` follow it.
    start: usize,
}

impl<'a, R: Ranked> LikelyGroups<'a, R> {
    /// `set` must hold every live dominator of each of its rows.
    pub fn new(set: &'a GroupSet<R>, k: usize, threshold: Threshold, limits: Limits) -> Self {
        let odds = |row: &R| (row.probability(), Factor::False(row.probability()).float());
        let odds: Vec<(f64, f64)> = set.rows.iter().map(odds).collect();
        let floor = floor_of(threshold.chance());
        // An upper bound on the chance of any group with this row: each dominator is either a true member or false.
        let at_best = |row: u32| {
            let above = set.above[row as usize].iter().map(|&above| odds[above as usize]);
            odds[row as usize].0 * above.map(|(yes, no)| yes.max(no)).product::<f64>()
        };
        let rows = 0..set.rows.len() as u32;
        let mut candidates: Vec<u32> = rows.filter(|&row| at_best(row) >= floor).collect();
        // A row has more dominators than any of its dominators has, so this order puts dominators first.
        candidates.sort_by(|&a, &b| {
            let (a, b) = (a as usize, b as usize);
            set.above[a].len().cmp(&set.above[b].len()).then(odds[b].0.total_cmp(&odds[a].0))
        });
        let (members, counted, is_counted) = (Vec::new(), Vec::new(), vec![false; odds.len()]);
        LikelyGroups {
            set,
            k,
            threshold,
            limits,
            floor,
            odds,
            candidates,
            members,
            counted,
            is_counted,
            steps: 0,
        }
    }

    /// Moves to the next group, and returns whether there is one. Must not be called again after returning `false`.
    pub fn advance(&mut self) -> Result<bool, Error> {
        let mut from = self.retreat().unwrap_or(0);
        loop {
            if self.steps > MAX_STEPS {
                return Err(self.limits.too_entangled());
            }
            if !self.extend(from) {
                let Some(next) = self.retreat() else { return Ok(false) };
                from = next;
            } else if let Some(last) = self.members.get(self.k - 1) {
                let mut exact_steps = 0;
                let is_reached = self.threshold.is_reached(last.estimate, || {
                    exact_steps = EXACT_STEPS * self.counted.len() as u64;
                    self.factors()
                });
                self.steps += exact_steps;
                if is_reached {
                    return Ok(true);
                }
                from = self.retreat().unwrap_or(0);
            } else {
                from = self.members.last().map_or(0, |last| last.candidate + 1);
            }
        }
    }

    /// The members of the present group as ascending positions in the set, and its chance.
    pub fn group(&mut self) -> (Vec<u32>, Chance) {
        self.steps += EXACT_STEPS * self.k as u64;
        let members = self.members.iter().map(|member| self.counted[member.start]);
        let mut members: Vec<u32> = members.collect();
        members.sort_unstable();
        (members, chance(&mut self.factors()))
    }

    /// From now on, passes over groups that are plainly less likely than `chance`.
    pub fn raise(&mut self, chance: Chance) {
        self.floor = self.floor.max(floor_of(chance.into()));
    }

    /// Adds the first candidate, from position `from` on, that keeps the estimated chance at or above `floor`.
    /// Returns whether there was one.
    fn extend(&mut self, from: usize) -> bool {
        let before = self.members.last().map_or(1.0, |last| last.estimate);
        let end = (self.candidates.len() + self.members.len() + 1).saturating_sub(self.k);
        for candidate in from..end {
            let row = self.candidates[candidate];
            let mut estimate = before * self.odds[row as usize].0;
            self.steps += 1;
            if estimate < self.floor {
                continue;
            }
            let above = &self.set.above[row as usize];
            self.steps += above.len() as u64 / 2;
            for &above in above.iter().filter(|&&above| !self.is_counted[above as usize]) {
                estimate *= self.odds[above as usize].1;
            }
            if estimate >= self.floor {
                self.members.push(ChosenMember { candidate, estimate, start: self.counted.len() });
                for &row in [row].iter().chain(above) {
                    if !std::mem::replace(&mut self.is_counted[row as usize], true) {
                        self.counted.push(row);
                    }
                }
                return true;
            }
        }
        false
    }

    /// Takes the last member out, and returns the candidate after it.
    fn retreat(&mut self) -> Option<usize> {
        let last = self.members.pop()?;
        self.counted.drain(last.start..).for_each(|row| self.is_counted[row as usize] = false);
        Some(last.candidate + 1)
    }

    fn factors(&self) -> Vec<Factor> {
        let probability = |place: usize| self.odds[self.counted[place] as usize].0;
        let mut factors: Vec<Factor> =
            (0..self.counted.len()).map(|place| Factor::False(probability(place))).collect();
        for member in &self.members {
            factors[member.start] = Factor::True(probability(member.start));
        }
        factors
    }
}
