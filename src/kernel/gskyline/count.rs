//! Counts groups without visiting each one.
//!
//! A group is determined by its *tips*, which are the members outside the skyline that dominate no other member,
//! and by the skyline rows that fill the places left over by the tips and their dominators. Only the sets of tips
//! are enumerated. A binomial coefficient counts the ways to fill each set up.
//!
//! ```text
//! k = 3, skyline {a, b, c}, and a dominates d
//! no tip:  any 3 of {a, b, c}           1 group
//! tip d:   a, d, and any 1 of {b, c}    2 groups
//! ```

use foldhash::HashMap;
use num_bigint::BigUint;
use smallvec::SmallVec;

use crate::kernel::dsg::Dsg;
use crate::kernel::limits::{Limits, MAX_STEPS};
use crate::kernel::points::Points;
use crate::model::{Dominators, Error, Ranked};

struct Node {
    rows: usize,
    /// The number of rows that dominate it.
    dominators: usize,
    above: SmallVec<[u32; 4]>,
    below: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Out,
    Tip,
    Dominator,
}

struct Search<'a> {
    k: usize,
    /// Ordered by number of dominators, so that a dominator comes before what it dominates.
    nodes: &'a [Node],
    roles: Vec<Role>,
    dominators: Vec<u32>,
    /// The number of ways to choose tips, indexed by `skyline_used * (k + 1) + places`. The count is the sum of
    /// both fields: the `u64` is the fast path, and the `BigUint` takes the choices that involve tied rows.
    ways: Vec<(u64, BigUint)>,
    steps: u64,
}

/// The number of groups of `k` rows. `dsg` is the graph of the k-skyband.
pub fn groups<R: Ranked>(points: &Points<R>, dsg: &Dsg, k: usize) -> Result<BigUint, Error> {
    let weight = |ids: &[u32]| ids.iter().map(|&id| points.rows(id).len()).sum::<usize>();
    let order = dsg.index().ids().into_iter().map(|id| (weight(dsg.above(id)), id)).collect();
    of_points(order, |id| (points.rows(id).len(), dsg.above(id)), k)
}

/// Like `groups`, but for single rows. `above` has the positions of each row's dominators.
pub fn of_rows(above: &[Dominators], k: usize) -> Result<BigUint, Error> {
    let order = above.iter().map(Dominators::len).zip(0..).collect();
    of_points(order, |row| (1, &above[row as usize]), k)
}

/// Counts the groups of `k` rows. `order` lists each point as (number of dominating rows, id). `point` gives a
/// point's number of rows, and the points that dominate it.
fn of_points<'a>(
    mut order: Vec<(usize, u32)>,
    point: impl Fn(u32) -> (usize, &'a [u32]),
    k: usize,
) -> Result<BigUint, Error> {
    order.sort_unstable();
    let positions: HashMap<_, _> =
        order.iter().zip(0u32..).map(|(&(_, id), position)| (id, position)).collect();
    let mut nodes: Vec<Node> = Vec::with_capacity(order.len());
    for (&(dominators, id), position) in order.iter().zip(0..) {
        let (rows, above) = point(id);
        let above: SmallVec<[u32; 4]> = above.iter().map(|id| positions[id]).collect();
        above.iter().for_each(|&dominator| nodes[dominator as usize].below.push(position));
        nodes.push(Node { rows, dominators, above, below: Vec::new() });
    }
    let first_tip = nodes.partition_point(|node| node.dominators == 0);
    let skyline: usize = nodes[..first_tip].iter().map(|node| node.rows).sum();

    let ways = vec![Default::default(); (k + 1) * (k + 1)];
    let roles = vec![Role::Out; nodes.len()];
    let mut search = Search { k, nodes: &nodes, roles, dominators: Vec::new(), ways, steps: 0 };
    search.extend(first_tip, 0, k, None)?;
    let used = search.ways.into_iter().enumerate().filter(|(_, ways)| *ways != Default::default());
    let fillings = |cell: usize| binomial(skyline - cell / (k + 1), cell % (k + 1));
    Ok(used.map(|(cell, (small, big))| (big + small) * fillings(cell)).sum())
}

impl Search<'_> {
    /// Counts the current set of tips, and then tries to add each further tip from position `from` on. `places` is
    /// the number of members still missing. `ways` is the number of ways to choose the tips among tied rows, where
    /// `None` means one.
    fn extend(
        &mut self,
        from: usize,
        skyline_used: usize,
        places: usize,
        ways: Option<&BigUint>,
    ) -> Result<(), Error> {
        let cell = &mut self.ways[skyline_used * (self.k + 1) + places];
        match ways {
            None => cell.0 += 1,
            Some(ways) => cell.1 += ways,
        }
        if places == 0 {
            return Ok(());
        }
        if self.steps > MAX_STEPS {
            return Err(Limits::NONE.too_entangled());
        }
        let nodes = self.nodes;
        let small = from + nodes[from..].partition_point(|node| node.dominators < places);
        for tip in from..small {
            self.try_tip(tip, skyline_used, places, ways)?;
        }
        // A tip with more dominators fits only if it shares some with those chosen.
        for shared in 0..self.dominators.len() {
            let shared = self.dominators[shared];
            let below = &nodes[shared as usize].below;
            for &tip in &below[below.partition_point(|&tip| (tip as usize) < small)..] {
                self.steps += 1;
                let is_chosen = |&&above: &&u32| self.roles[above as usize] == Role::Dominator;
                if nodes[tip as usize].above.iter().find(is_chosen) == Some(&shared) {
                    self.try_tip(tip as usize, skyline_used, places, ways)?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn try_tip(
        &mut self,
        tip: usize,
        mut skyline_used: usize,
        places: usize,
        ways: Option<&BigUint>,
    ) -> Result<(), Error> {
        let node = &self.nodes[tip];
        self.steps += 2;
        let mut needed = 0;
        for &above in &node.above {
            let dominator = &self.nodes[above as usize];
            match self.roles[above as usize] {
                Role::Tip => return Ok(()),
                Role::Dominator => {}
                Role::Out => {
                    needed += dominator.rows;
                    skyline_used += if dominator.dominators == 0 { dominator.rows } else { 0 };
                }
            }
        }
        if needed >= places {
            return Ok(());
        }
        let (places, before) = (places - needed, self.dominators.len());
        if places == 1 && node.rows == 1 {
            return self.extend(tip + 1, skyline_used, 0, ways);
        }
        for &above in &node.above {
            if std::mem::replace(&mut self.roles[above as usize], Role::Dominator) == Role::Out {
                self.dominators.push(above);
            }
        }
        self.roles[tip] = Role::Tip;
        for taken in 1..=node.rows.min(places) {
            let tied = (taken < node.rows).then(|| {
                self.steps += 20;
                ways.into_iter().fold(binomial(node.rows, taken), |product, ways| product * ways)
            });
            self.extend(tip + 1, skyline_used, places - taken, tied.as_ref().or(ways))?;
        }
        self.roles[tip] = Role::Out;
        self.dominators.drain(before..).for_each(|above| self.roles[above as usize] = Role::Out);
        Ok(())
    }
}

fn binomial(n: usize, k: usize) -> BigUint {
    (0..k).fold(1u8.into(), |ways: BigUint, taken| ways * n.saturating_sub(taken) / (taken + 1))
}
