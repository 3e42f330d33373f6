//! The k-skyband under arrivals and removals: the points that fewer than `k` rows dominate.
//!
//! A point is *inside* or *outside* the band. An arrival can only push out the inside points that it dominates, so
//! only those are counted again. Each outside point watches enough dominators to keep it outside, and is looked at
//! again only when one of them loses weight.
//!
//! ```text
//! k = 2, and a, b, c all dominate x, which watches a and b
//! c leaves:       x is not looked at
//! then a leaves:  x is counted again, has only b, and moves inside
//! ```

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::index::Index;
use super::points::Points;
use super::uncertain::threshold::{UNIT, Weight};
use super::vectors::{PointId, Vectors, slot};
use super::watched_dominators::WatchedDominators;
use crate::model::{Ranked, in_parts};

/// In a smaller skyline, a search is too quick to be worth a thread.
const LARGE_SKYLINE: usize = 4096;
/// The fewest arrivals that are worth a thread of their own.
const PART: usize = 32;

/// Estimated bytes that the DSG and a `GroupSet` take for one edge from an uncertain row to a dominator.
const EDGE_BYTES: usize = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Side {
    #[default]
    Absent,
    Inside,
    Outside,
}

/// Sorts points into those with fewer than `k` dominating rows, and the rest. Uncertain rows
/// count by their weights.
pub struct Skyband {
    k: usize,
    /// The weight of dominators that puts a point outside.
    limit: Weight,
    loads: Option<Box<Loads>>,
    sides: Vec<Side>,
    inside: Index,
    /// `None` where no row is ever removed, so that a point outside can never return.
    outside: Option<Box<Outside>>,
}

/// An uncertain point inside may have very many dominators. These bounds save counting them again
/// at each arrival.
struct Loads {
    /// For each point inside, upper bounds on the total weight and on the number of its dominators.
    of_points: Vec<(Weight, usize)>,
    edges: usize,
    /// With more edges than this, the job is about to fail at its memory limit, so no more points are placed.
    most_edges: usize,
}

#[derive(Default)]
struct Outside {
    index: Index,
    watched: WatchedDominators,
    /// The last `k` points to arrive. They are the best dominators to watch, because they should expire last.
    newest: VecDeque<PointId>,
}

impl Skyband {
    /// An empty band. Without `removals`, it forgets the points outside.
    pub fn new(k: u32, removals: bool) -> Skyband {
        Skyband {
            k: k as usize,
            limit: k.into(),
            loads: None,
            sides: Vec::new(),
            inside: Index::default(),
            outside: removals.then(Box::default),
        }
    }

    /// An empty band for uncertain rows. Once [`Self::bytes`] exceeds `max_bytes`, the band stops updating and is
    /// no longer valid, so the caller must check the limit.
    pub fn weighted(k: u32, removals: bool, max_bytes: usize) -> Skyband {
        let loads = Loads { of_points: Vec::new(), edges: 0, most_edges: max_bytes / EDGE_BYTES };
        let (limit, loads) = (UNIT * Weight::from(k), Some(Box::new(loads)));
        Skyband { limit, loads, ..Skyband::new(k, removals) }
    }

    /// The memory that the edges between uncertain points take.
    pub fn bytes(&self) -> usize {
        self.loads.as_ref().map_or(0, |loads| loads.edges * EDGE_BYTES)
    }

    /// The points in the band.
    pub fn index(&self) -> &Index {
        &self.inside
    }

    /// Whether a point is in the band.
    pub fn holds(&self, id: PointId) -> bool {
        self.sides.get(id as usize) == Some(&Side::Inside)
    }

    /// Updates the band. `changed` lists each point whose weight has changed, with its previous weight. Appends to
    /// `moved` the points that may have entered or left the band.
    pub fn settle<R: Ranked>(
        &mut self,
        points: &Points<R>,
        changed: &[(PointId, Weight)],
        moved: &mut Vec<PointId>,
    ) {
        if self.is_void() {
            return;
        }
        let mut doubtful = Vec::new();
        for &(id, _) in changed.iter().filter(|&&(id, _)| points.weight(id) == 0) {
            self.set_side(points, id, Side::Absent);
        }
        for &(id, before) in changed {
            let now = points.weight(id);
            if now < before.min(self.limit) {
                if let Some(outside) = &mut self.outside {
                    outside.watched.fail(id, &mut doubtful);
                }
            } else if now > before && before < self.limit && self.holds(id) {
                self.weigh_down(points, id, now - before, &mut doubtful);
            }
        }
        let arrivals = changed.iter().filter(|&&(id, before)| before == 0 && points.weight(id) > 0);
        let mut arrivals: Vec<PointId> = arrivals.map(|&(id, _)| id).collect();
        if self.outside.is_some() && arrivals.len() > 1 {
            arrivals.sort_by_cached_key(|&id| Reverse(points.rows(id)[0].row.n()));
        }
        while let Some((id, is_new)) =
            doubtful.pop().map(|id| (id, false)).or_else(|| Some((arrivals.pop()?, true)))
        {
            if self.is_void() {
                return;
            }
            if is_new && self.hide_behind_newest(points, id) {
                continue;
            }
            let was_inside = self.holds(id);
            let is_inside = self.place(points, id);
            if is_inside && !was_inside {
                self.weigh_down(points, id, points.weight(id), &mut doubtful);
            }
            if is_inside != was_inside {
                moved.push(id);
            }
        }
    }

    /// Drops the `arrivals` that the skyline dominates. Only for a skyline without removals. The skyline does not
    /// change meanwhile, so a large batch can search it on several threads.
    pub fn screen<R: Ranked>(&self, vectors: &Vectors, arrivals: &mut Vec<R>, threads: usize) {
        let mut tests = Vec::from_iter(arrivals.iter().map(|row| (row.vector(), false)));
        in_parts(self.worth(threads), PART, &mut tests, |_, tests| {
            for (vector, passes) in tests {
                *passes = self.inside.any_above(vectors, &vector.to_list(), 0).is_none();
            }
        });
        let mut passes =
            tests.into_iter().map(|(_, passes)| passes).collect::<Vec<_>>().into_iter();
        arrivals.retain(|_| passes.next() == Some(true));
    }

    /// As [`Self::settle`], for arrivals that have passed [`Self::screen`].
    pub fn grow(
        &mut self,
        points: &Points<impl Ranked>,
        changed: &[(PointId, Weight)],
        moved: &mut Vec<PointId>,
        threads: usize,
    ) {
        let vectors = &points.vectors;
        let arrivals = changed.iter().filter(|&&(_, before)| before == 0);
        let mut arrivals: Vec<(PointId, Vec<PointId>)> =
            arrivals.map(|&(id, _)| (id, Vec::new())).collect();
        in_parts(self.worth(threads), PART, &mut arrivals, |_, arrivals| {
            arrivals
                .iter_mut()
                .for_each(|(id, beaten)| self.inside.below(vectors, vectors.get(*id), beaten));
        });
        // In this order, no arrival dominates an earlier one.
        arrivals.sort_unstable_by_key(|&(id, _)| vectors.get(id));
        let mut entrants = Index::default();
        for (id, beaten) in arrivals {
            if entrants.any_above(vectors, vectors.get(id), 0).is_none() {
                beaten.iter().for_each(|&loser| self.set_side(points, loser, Side::Absent));
                moved.extend(beaten);
                entrants.insert(vectors, id);
                self.set_side(points, id, Side::Inside);
            }
        }
    }

    /// Appends to `doubtful` the inside points that may be pushed out because the point `id` has gained `more`
    /// weight.
    fn weigh_down<R: Ranked>(
        &mut self,
        points: &Points<R>,
        id: PointId,
        more: Weight,
        doubtful: &mut Vec<PointId>,
    ) {
        let known = doubtful.len();
        self.inside.below(&points.vectors, points.vectors.get(id), doubtful);
        let Some(loads) = &mut self.loads else { return };
        loads.edges += doubtful.len() - known;
        let is_safe = |below: &mut PointId| {
            let (weight, edges) = &mut loads.of_points[*below as usize];
            (*weight, *edges) = (weight.saturating_add(more), *edges + 1);
            *weight < self.limit
        };
        doubtful.extract_if(known.., is_safe).for_each(drop);
    }

    fn is_void(&self) -> bool {
        self.loads.as_ref().is_some_and(|loads| loads.edges > loads.most_edges)
    }

    fn worth(&self, threads: usize) -> usize {
        if self.inside.len() < LARGE_SKYLINE { 1 } else { threads }
    }

    /// Puts an arrival outside without a search, if the `k` previous arrivals all dominate it and weigh enough.
    /// Returns whether it did. In a stream that steadily worsens, the point then needs no further look until one of
    /// those arrivals expires.
    fn hide_behind_newest<R: Ranked>(&mut self, points: &Points<R>, id: PointId) -> bool {
        let Some(outside) = &mut self.outside else { return false };
        let dominates =
            |&other: &PointId| points.weight(other) > 0 && points.vectors.dominates(other, id);
        let is_hidden = outside.newest.len() == self.k
            && outside.newest.iter().all(dominates)
            && outside.newest.iter().map(|&other| points.weight(other)).sum::<Weight>()
                >= self.limit;
        let newest: SmallVec<[PointId; 4]> =
            if is_hidden { outside.newest.iter().copied().collect() } else { SmallVec::new() };
        outside.newest.retain(|&other| other != id);
        outside.newest.truncate(self.k - 1);
        outside.newest.push_front(id);
        if is_hidden {
            self.set_side(points, id, Side::Outside);
            if let Some(outside) = &mut self.outside {
                newest.iter().for_each(|&other| outside.watched.watch(id, other));
            }
        }
        is_hidden
    }

    /// Counts a point's dominators until they reach the limit, and puts the point inside or outside accordingly.
    /// Returns whether it is inside.
    fn place<R: Ranked>(&mut self, points: &Points<R>, id: PointId) -> bool {
        let (vectors, vector) = (&points.vectors, points.vectors.get(id));
        let mut found: SmallVec<[PointId; 4]> = SmallVec::new();
        let mut dominators = 0;
        let mut count = |other, equal: bool| {
            if !equal {
                found.push(other);
                dominators += points.weight(other);
            }
            if dominators >= self.limit {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let mut rotation = 0;
        let beaten_outside = self.outside.as_mut().is_some_and(|outside| {
            rotation = outside.watched.rotation();
            outside.index.at_or_above(vectors, vector, rotation, &mut count).is_break()
        });
        let is_inside = !beaten_outside
            && self.inside.at_or_above(vectors, vector, rotation, &mut count).is_continue();
        self.set_side(points, id, if is_inside { Side::Inside } else { Side::Outside });
        if is_inside && let Some(loads) = &mut self.loads {
            *slot(&mut loads.of_points, id) = (dominators, found.len());
            loads.edges += found.len();
        }
        if !is_inside && let Some(outside) = &mut self.outside {
            found.iter().for_each(|&dominator| outside.watched.watch(id, dominator));
        }
        is_inside
    }

    fn set_side<R: Ranked>(&mut self, points: &Points<R>, id: PointId, side: Side) {
        let before = std::mem::replace(slot(&mut self.sides, id), side);
        if let Some(outside) = &mut self.outside {
            outside.watched.dismiss(id);
        }
        if before == Side::Inside
            && let Some(loads) = &mut self.loads
        {
            loads.edges -= loads.of_points[id as usize].1;
        }
        if before != side {
            if let Some(index) = self.index_of(before) {
                index.remove(&points.vectors, id);
            }
            if let Some(index) = self.index_of(side) {
                index.insert(&points.vectors, id);
            }
        }
    }

    fn index_of(&mut self, side: Side) -> Option<&mut Index> {
        match side {
            Side::Absent => None,
            Side::Inside => Some(&mut self.inside),
            Side::Outside => self.outside.as_mut().map(|outside| &mut outside.index),
        }
    }
}
