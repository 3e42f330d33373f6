//! Skyline layers under arrivals and removals, for batches of any size.
//!
//! A point's layer is one more than the deepest layer among its dominators. If `a` dominates `b` and `b` dominates
//! `c`, they are in layers 1, 2 and 3; when `a` leaves, `b` and `c` each rise by one.
//!
//! Points whose layer may have changed (`uncertain` in the code, which has nothing to do with probabilities) are
//! lifted out and placed again in lexicographic order. In that order every dominator comes first, so a binary
//! search over the layers places each point for good. No other points are visited.

mod layer;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::index::Index;
use super::points::Points;
use super::uncertain::threshold::Weight;
use super::vectors::{PointId, Vectors, slot};
use super::watched_dominators::WatchedDominators;
use crate::model::{Ranked, Score};
use layer::Layer;

/// The layer of each point, down to layer `depth`.
pub struct Layers {
    depth: usize,
    layers: Vec<Layer>,
    /// The number of rows in each layer.
    rows: Vec<usize>,
    /// Each point's layer, counted from 0. All points that are too deep to show have the value `depth`.
    places: Vec<Option<u32>>,
    /// The points too deep to show. `None` where no row is ever removed, so that none can rise.
    deeper: Option<Box<Deeper>>,
}

#[derive(Default)]
struct Deeper {
    index: Index,
    watched: WatchedDominators,
}

/// Lifted points, best first, each with the layer it had.
type Lifted = BinaryHeap<Reverse<(SmallVec<[Score; 4]>, PointId, u32)>>;

impl Layers {
    /// No layers yet. Without `removals`, points deeper than `depth` are forgotten.
    pub fn new(depth: u32, removals: bool) -> Layers {
        let (depth, deeper) = (depth as usize, removals.then(Box::default));
        Layers { depth, layers: Vec::new(), rows: Vec::new(), places: Vec::new(), deeper }
    }

    /// The layer of a point, from 1, unless it is too deep.
    #[inline]
    pub fn layer(&self, id: PointId) -> Option<u32> {
        self.place(id).filter(|&place| (place as usize) < self.depth).map(|place| place + 1)
    }

    /// The fewest layers that hold `rows` rows, or all of them.
    pub fn layers_holding(&self, rows: usize) -> usize {
        let mut held = 0;
        let enough = self.rows.iter().position(|in_layer| {
            held += in_layer;
            held >= rows
        });
        enough.map_or(self.rows.len(), |last| last + 1)
    }

    /// The points of a layer, counted from 1.
    pub fn members(&self, layer: usize) -> Vec<PointId> {
        self.layers.get(layer - 1).map(Layer::ids).unwrap_or_default()
    }

    /// Updates the layers. `changed` lists each point whose number of rows has changed, with its previous number.
    /// Appends to `moved` the points that have changed layer.
    pub fn settle<R: Ranked>(
        &mut self,
        points: &Points<R>,
        changed: &[(PointId, Weight)],
        moved: &mut Vec<PointId>,
    ) {
        let vectors = &points.vectors;
        let (mut arrivals, mut gone) = (Vec::new(), Vec::new());
        for &(id, before) in changed {
            let (before, now) = (before as usize, points.rows(id).len());
            if before > 0
                && let Some(layer) = self.layer(id)
            {
                let rows = &mut self.rows[layer as usize - 1];
                *rows = *rows + now - before;
            }
            match (before, now) {
                (0, 0) => *slot(&mut self.places, id) = None,
                (0, _) => arrivals.push((vectors.get(id)[0], id)),
                (_, 0) => gone.extend(self.lift(points, id).map(|place| (id, place))),
                _ => {}
            }
        }
        let (mut lifted, mut uncertain) = (Lifted::new(), Vec::new());
        for (id, place) in gone {
            self.vacated(vectors, id, place, None, &mut uncertain);
            self.lift_all(points, &mut uncertain, &mut lifted);
        }

        arrivals.sort_unstable_by(|a, b| {
            b.0.cmp(&a.0).then_with(|| vectors.get(b.1).cmp(vectors.get(a.1)))
        });
        // If the layers start out empty, no placed point can be dominated by a point placed after it, so the search
        // for such points can be skipped.
        let from_scratch = self.layers.is_empty();
        loop {
            let arrival_first = |&mut (_, id): &mut (Score, PointId)| {
                lifted.peek().is_none_or(|Reverse((other, ..))| vectors.get(id) < &other[..])
            };
            let arrival = arrivals.pop_if(arrival_first).map(|(_, id)| (id, None));
            let next_lifted = || lifted.pop().map(|Reverse((_, id, before))| (id, Some(before)));
            let Some((id, before)) = arrival.or_else(next_lifted) else { break };
            let vector = vectors.get(id);
            let place = self.layers.partition_point(|layer| layer.dominates(vectors, vector));
            if before != Some(place as u32) {
                moved.push(id);
                if !from_scratch && let Some(layer) = self.layers.get(place) {
                    layer.below(vectors, vector, &mut uncertain);
                }
                if let Some(before) = before.filter(|&before| before as usize > place) {
                    self.vacated(vectors, id, before, Some(place), &mut uncertain);
                }
                self.lift_all(points, &mut uncertain, &mut lifted);
            }
            self.put(points, id, place);
        }
        while self.layers.pop_if(|layer| layer.is_empty()).is_some() {
            self.rows.pop();
        }
    }

    fn place(&self, id: PointId) -> Option<u32> {
        self.places.get(id as usize).copied().flatten()
    }

    /// Appends the points that may rise because `id` rose from `place` to `now`, or left.
    fn vacated(
        &mut self,
        vectors: &Vectors,
        id: PointId,
        place: u32,
        now: Option<usize>,
        uncertain: &mut Vec<PointId>,
    ) {
        if let Some(next) = self.layers.get(place as usize + 1) {
            next.below(vectors, vectors.get(id), uncertain);
        }
        if now.is_none_or(|now| now + 1 < self.depth)
            && let Some(deeper) = &mut self.deeper
        {
            deeper.watched.fail(id, uncertain);
        }
    }

    fn lift_all<R: Ranked>(
        &mut self,
        points: &Points<R>,
        ids: &mut Vec<PointId>,
        lifted: &mut Lifted,
    ) {
        for id in ids.drain(..) {
            if let Some(place) = self.lift(points, id) {
                lifted.push(Reverse((points.vectors.get(id).into(), id, place)));
            }
        }
    }

    /// Takes a point out of its layer, or out of `deeper`, and returns the place that it had.
    fn lift<R: Ranked>(&mut self, points: &Points<R>, id: PointId) -> Option<u32> {
        let place = slot(&mut self.places, id).take()?;
        if let Some(layer) = self.layers.get_mut(place as usize) {
            layer.remove(&points.vectors, id);
            self.rows[place as usize] -= points.rows(id).len();
        } else if let Some(deeper) = &mut self.deeper {
            deeper.index.remove(&points.vectors, id);
            deeper.watched.dismiss(id);
        }
        Some(place)
    }

    fn put<R: Ranked>(&mut self, points: &Points<R>, id: PointId, place: usize) {
        let (vectors, vector) = (&points.vectors, points.vectors.get(id));
        *slot(&mut self.places, id) = Some(place as u32);
        if place < self.depth {
            if place == self.layers.len() {
                self.layers.push(Layer::new(vectors.shape()));
                self.rows.push(0);
            }
            self.layers[place].insert(vectors, id);
            self.rows[place] += points.rows(id).len();
        } else if let Some(deeper) = &mut self.deeper {
            let among_deeper = deeper.index.any_above(vectors, vector, deeper.watched.rotation());
            if let Some(dominator) =
                among_deeper.or_else(|| self.layers[place - 1].dominator(vectors, vector))
            {
                deeper.watched.watch(id, dominator);
            }
            deeper.index.insert(vectors, id);
        }
    }
}
