//! Decides which points of a key are in its result, by dispatching to the kernel that the plan names.
//!
//! A point is a distinct score vector, which all rows with those scores share. `settle` must be given every change
//! of a point's weight before `rank` is read.

use super::layers::Layers;
use super::plan::{Goal, Kernel, Plan, Removals};
use super::points::Points;
use super::skyband::Skyband;
use super::uncertain::threshold::Weight;
use super::vectors::PointId;
use crate::model::Ranked;

/// The state of a [`Kernel`].
pub enum Algorithm {
    /// Every live row is in the result: either the lattice union takes out those that lose, or the plan keeps them.
    Given,
    /// A skyline or skyband.
    Skyband(Skyband),
    /// Layers.
    Layers(Box<TopLayers>),
}

/// Layers, cut off after the first layer at which they hold at least `top` rows together.
pub struct TopLayers {
    layers: Layers,
    top: Option<u32>,
    shown: usize,
}

impl Algorithm {
    /// No points yet.
    pub fn new(plan: &Plan) -> Algorithm {
        let removals = plan.removals != Removals::Never;
        let top = if let Goal::Layers { top, .. } = plan.goal { top } else { None };
        let layers =
            |depth| TopLayers { layers: Layers::new(depth, removals), top, shown: usize::MAX };
        match plan.kernel {
            _ if plan.keeps_losers => Algorithm::Given,
            Kernel::LatticeUnion | Kernel::Batch => Algorithm::Given,
            Kernel::GrowingSkyline => Algorithm::Skyband(Skyband::new(1, false)),
            Kernel::Skyband(k) if plan.threshold.is_some() => {
                Algorithm::Skyband(Skyband::weighted(k, removals, plan.limits.max_bytes))
            }
            Kernel::Skyband(k) => Algorithm::Skyband(Skyband::new(k, removals)),
            Kernel::Layers(depth) => Algorithm::Layers(Box::new(layers(depth))),
        }
    }

    /// The bytes that the kernel holds beyond a fixed amount for each point.
    pub fn bytes(&self) -> usize {
        if let Algorithm::Skyband(band) = self { band.bytes() } else { 0 }
    }

    /// The layer in which a point is shown (always 1 in a skyband), or `None` if the point is not in the result.
    #[inline]
    pub fn rank<R: Ranked>(&self, points: &Points<R>, id: PointId) -> Option<u32> {
        match self {
            Algorithm::Given => (points.weight(id) > 0).then_some(1),
            Algorithm::Skyband(band) => band.holds(id).then_some(1),
            Algorithm::Layers(top) => {
                top.layers.layer(id).filter(|&layer| layer as usize <= top.shown)
            }
        }
    }

    /// Whether a point could be shown again if no row is ever removed.
    pub fn in_reach<R: Ranked>(&self, points: &Points<R>, id: PointId) -> bool {
        match self {
            Algorithm::Layers(top) => top.layers.layer(id).is_some(),
            _ => self.rank(points, id).is_some(),
        }
    }

    /// Updates the result. `changed` lists each point whose weight has changed, with its previous weight. Appends
    /// to `moved` the other points whose rank may have changed.
    pub fn settle<R: Ranked>(
        &mut self,
        points: &Points<R>,
        changed: &[(PointId, Weight)],
        moved: &mut Vec<PointId>,
    ) {
        match self {
            Algorithm::Given => {}
            Algorithm::Skyband(band) => band.settle(points, changed, moved),
            Algorithm::Layers(top) => {
                top.layers.settle(points, changed, moved);
                let Some(rows) = top.top else { return };
                let shown = top.layers.layers_holding(rows as usize);
                let before = std::mem::replace(&mut top.shown, shown);
                if before != usize::MAX {
                    let between = before.min(shown) + 1..=before.max(shown);
                    moved.extend(between.flat_map(|layer| top.layers.members(layer)));
                }
            }
        }
    }
}
