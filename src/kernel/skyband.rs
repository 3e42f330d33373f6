//! The k-skyband under arrivals and removals.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::index::Index;
use super::points::Points;
use super::vectors::{PointId, slot};
use super::watched_dominators::WatchedDominators;
use crate::model::Ranked;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Side {
    #[default]
    Absent,
    Inside,
    Outside,
}

/// Sorts points into those with fewer than `k` dominating rows, and the rest.
pub struct Skyband {
    k: usize,
    sides: Vec<Side>,
    inside: Index,
    /// `None` where no row is ever removed, so that a point outside can never return.
    outside: Option<Box<Outside>>,
}

#[derive(Default)]
struct Outside {
    index: Index,
    watched: WatchedDominators,
}

impl Skyband {
    /// An empty band. Without `removals`, it forgets the points outside.
    pub fn new(k: u32, removals: bool) -> Skyband {
        Skyband {
            k: k as usize,
            sides: Vec::new(),
            inside: Index::default(),
            outside: removals.then(Box::default),
        }
    }

    /// Whether a point is in the band.
    pub fn holds(&self, id: PointId) -> bool {
        self.sides.get(id as usize) == Some(&Side::Inside)
    }

    /// Takes in points whose number of rows has changed from the one given, and appends to
    /// `moved` those that may have changed sides.
    pub fn settle<R: Ranked>(
        &mut self,
        points: &Points<R>,
        changed: &[(PointId, usize)],
        moved: &mut Vec<PointId>,
    ) {
        let mut uncertain = Vec::new();
        for &(id, _) in changed.iter().filter(|&&(id, _)| points.weight(id) == 0) {
            self.set_side(points, id, Side::Absent);
        }
        for &(id, before) in changed {
            let now = points.weight(id);
            if now < before.min(self.k) {
                self.outside
                    .iter_mut()
                    .for_each(|outside| outside.watched.fail(id, &mut uncertain));
            } else if now > before && before < self.k && self.holds(id) {
                self.inside.below(&points.vectors, points.vectors.get(id), &mut uncertain);
            }
        }
        let arrivals = changed.iter().filter(|&&(id, before)| before == 0 && points.weight(id) > 0);
        let mut arrivals = arrivals.map(|&(id, _)| id);
        while let Some(id) = uncertain.pop().or_else(|| arrivals.next()) {
            let was_inside = self.holds(id);
            let is_inside = self.place(points, id);
            if is_inside && !was_inside {
                self.inside.below(&points.vectors, points.vectors.get(id), &mut uncertain);
            }
            if is_inside != was_inside {
                moved.push(id);
            }
        }
    }

    /// Counts the dominators of a point as far as `k`, and returns whether it is inside.
    fn place<R: Ranked>(&mut self, points: &Points<R>, id: PointId) -> bool {
        let (vectors, vector) = (&points.vectors, points.vectors.get(id));
        let mut found: SmallVec<[PointId; 4]> = SmallVec::new();
        let mut dominators = 0;
        let mut count = |other, equal: bool| {
            if !equal {
                found.push(other);
                dominators += points.weight(other);
            }
            if dominators >= self.k { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let mut rotation = 0;
        let beaten_outside = self.outside.as_mut().is_some_and(|outside| {
            rotation = outside.watched.rotation();
            outside.index.at_or_above(vectors, vector, rotation, &mut count).is_break()
        });
        let is_inside = !beaten_outside
            && self.inside.at_or_above(vectors, vector, rotation, &mut count).is_continue();
        self.set_side(points, id, if is_inside { Side::Inside } else { Side::Outside });
        if let Some(outside) = self.outside.as_mut().filter(|_| !is_inside) {
            found.iter().for_each(|&dominator| outside.watched.watch(id, dominator));
        }
        is_inside
    }

    fn set_side<R: Ranked>(&mut self, points: &Points<R>, id: PointId, side: Side) {
        let before = std::mem::replace(slot(&mut self.sides, id), side);
        self.outside.iter_mut().for_each(|outside| outside.watched.dismiss(id));
        if before != side {
            self.index(before).into_iter().for_each(|index| index.remove(&points.vectors, id));
            self.index(side).into_iter().for_each(|index| index.insert(&points.vectors, id));
        }
    }

    fn index(&mut self, side: Side) -> Option<&mut Index> {
        match side {
            Side::Absent => None,
            Side::Inside => Some(&mut self.inside),
            Side::Outside => self.outside.as_mut().map(|outside| &mut outside.index),
        }
    }
}
