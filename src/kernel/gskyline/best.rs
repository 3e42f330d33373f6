//! `--best`: finds the groups that dominate the most live rows.
//!
//! Each live row has a bit, and each skyline point has a *cover*: the bit set of the rows that it dominates. A
//! group's score is the size of the union of its members' covers, less the members that lie in that union. A member
//! outside the skyline adds nothing to the union, because its dominators are members too.

use fearless_simd::{Level, dispatch};
use foldhash::{HashMap, HashSet};

use super::lists::Ranking;
use crate::kernel::change_log::ChangeLog;
use crate::kernel::dsg::Dsg;
use crate::kernel::limits::Limits;
use crate::kernel::points::Points;
use crate::kernel::vectors::PointId;
use crate::model::{Error, GroupScore, GroupSet, Ranked};

#[derive(Default)]
pub struct Covers {
    bits: HashMap<u64, usize>,
    free_bits: Vec<usize>,
    covers: HashMap<PointId, Vec<u64>>,
}

impl Covers {
    pub fn bytes(&self) -> usize {
        self.covers.len() * self.words() * 8 + self.bits.len() * 32
    }

    fn words(&self) -> usize {
        (self.bits.len() + self.free_bits.len()).div_ceil(64)
    }

    /// Brings the sets of dominated rows up to date.
    pub fn update<R: Ranked>(
        &mut self,
        points: &Points<R>,
        dsg: &Dsg,
        log: &ChangeLog<R>,
        limits: Limits,
    ) -> Result<(), Error> {
        let skyline: HashSet<PointId> =
            dsg.index().ids().into_iter().filter(|&id| dsg.above(id).is_empty()).collect();
        self.covers.retain(|id, _| skyline.contains(id));
        for bit in log.left.iter().filter_map(|(_, row, _)| self.bits.remove(&row.n())) {
            self.covers.values_mut().for_each(|cover| cover[bit / 64] &= !(1 << (bit % 64)));
            self.free_bits.push(bit);
        }
        let mut joined: Vec<(PointId, u64)> =
            log.joined.iter().copied().filter(|&(id, n)| points.row(id, n).is_some()).collect();
        if self.bits.is_empty() {
            let rows = |id| points.rows(id).iter().map(move |held| (id, held.row.n()));
            joined = points.ids().flat_map(rows).collect();
        }
        for &(_, n) in &joined {
            let bit = self.free_bits.pop().unwrap_or(self.bits.len());
            self.bits.insert(n, bit);
        }
        let words = self.words();
        limits.check_bytes(skyline.len() * words * 8)?;
        let entrants: Vec<PointId> =
            skyline.into_iter().filter(|id| !self.covers.contains_key(id)).collect();
        self.covers.extend(entrants.iter().map(|&id| (id, Vec::new())));
        self.covers.values_mut().for_each(|cover| cover.resize(words, 0));
        let mut mark = |dominator: PointId, n: u64| {
            if let Some(cover) = self.covers.get_mut(&dominator) {
                let bit = self.bits[&n];
                cover[bit / 64] |= 1 << (bit % 64);
            }
        };
        for &(id, n) in &joined {
            let vector = points.vectors.get(id);
            dsg.index().each_above(&points.vectors, vector, |dominator| mark(dominator, n));
        }
        if joined.len() < points.row_count() {
            for entrant in entrants {
                let below = points.ids().filter(|&id| points.vectors.dominates(entrant, id));
                below.flat_map(|id| points.rows(id)).for_each(|held| mark(entrant, held.row.n()));
            }
        }
        Ok(())
    }

    /// Offers `ranking` the groups that may be among the best. The candidates are the groups in `listed`, which
    /// must be in input order, or all groups of `set` if `listed` is `None`.
    pub fn rank<R: Ranked>(
        &self,
        points: &Points<R>,
        set: &GroupSet<R>,
        listed: Option<&[u32]>,
        k: usize,
        ids_decide: bool,
        ranking: &mut Ranking,
    ) -> Result<(), Error> {
        let nothing = vec![0; self.words()];
        let cover_of = |(position, row): (usize, &R)| match points.find(&row.scores()) {
            Some(id) if set.in_skyline(position) => {
                (&self.covers[&id], union_size(&self.covers[&id], &nothing) as i64)
            }
            // A member outside the skyline lies in the cover of another member. Members are not counted as
            // dominated rows, so it lowers the score by one.
            _ => (&nothing, -1),
        };
        let covers: Vec<(&Vec<u64>, i64)> = set.rows.iter().enumerate().map(cover_of).collect();

        let (mut prefix, mut union, mut union_score) = (None::<Vec<u32>>, nothing.clone(), 0);
        let (mut enumerator, mut listed) = (set.groups(k), listed.map(|members| members.chunks(k)));
        while let Some(group) = match &mut listed {
            Some(listed) => listed.next(),
            None => enumerator.next_group()?,
        } {
            // Groups come in input order, so a later group with an equal score loses, unless ties go by ids.
            let bar = ranking.bar().and_then(GroupScore::dominated);
            let bar = bar.map_or(i64::MIN, |score| score as i64 - i64::from(ids_decide));
            let bound = |members: &[u32]| {
                members.iter().map(|&member| covers[member as usize].1).sum::<i64>()
            };
            if bound(group) <= bar {
                continue;
            }
            let (others, last) = group.split_at(k - 1);
            let hidden = |members: &[u32]| {
                members.iter().filter(|&&member| covers[member as usize].1 < 0).count() as i64
            };
            if prefix.as_deref() != Some(others) {
                union.fill(0);
                for &member in others {
                    let (cover, _) = covers[member as usize];
                    union.iter_mut().zip(cover).for_each(|(all, word)| *all |= word);
                }
                union_score = union_size(&union, &nothing) as i64 - hidden(others);
                prefix = Some(others.to_vec());
            }
            if union_score + bound(last) <= bar {
                continue;
            }
            let score = union_size(&union, covers[last[0] as usize].0) as i64 - hidden(group);
            if score > bar {
                ranking.offer(group, GroupScore::Dominated(score as u64));
            }
        }
        Ok(())
    }
}

fn union_size(a: &[u64], b: &[u64]) -> u64 {
    dispatch!(Level::new(), _ => count_union(a, b))
}

#[inline(always)]
fn count_union(a: &[u64], b: &[u64]) -> u64 {
    let mut size = 0;
    for (a, b) in a.iter().zip(b) {
        size += u64::from((a | b).count_ones());
    }
    size
}
