//! Decides which points of a key are in its result, by whichever algorithm fits the job.

use foldhash::HashMap;

use super::layers::Layers;
use super::points::Points;
use super::skyband::Skyband;
use super::sls::btg::{Btg, Domain, Node, Status};
use super::vectors::PointId;
use crate::model::Ranked;

/// One of the three ways to rank points.
pub enum Algorithm {
    /// The union of the workers' lattices.
    Btg(Box<LatticeUnion>),
    /// A skyline or skyband.
    Skyband(Skyband),
    /// Layers.
    Layers(Box<TopLayers>),
}

/// A lattice that knows the point at each occupied node.
pub struct LatticeUnion {
    lattice: Btg,
    occupants: HashMap<Node, PointId>,
}

/// Layers, cut off after the first that brings them to `top` rows.
pub struct TopLayers {
    layers: Layers,
    top: Option<usize>,
    shown: usize,
}

impl Algorithm {
    /// The skyline of rows whose scores are their classes in `domain`, and are never removed.
    pub fn lattice(domain: Domain) -> Algorithm {
        Algorithm::Btg(Box::new(LatticeUnion {
            lattice: Btg::new(domain),
            occupants: HashMap::default(),
        }))
    }

    /// The first `depth` layers, or as many of them as hold `top` rows.
    pub fn layers(depth: u32, top: Option<usize>, removals: bool) -> Algorithm {
        Algorithm::Layers(Box::new(TopLayers {
            layers: Layers::new(depth, removals),
            top,
            shown: usize::MAX,
        }))
    }

    /// The layer in which a point is shown (1 in a band), if it is.
    #[inline]
    pub fn rank<R: Ranked>(&self, points: &Points<R>, id: PointId) -> Option<u32> {
        match self {
            Algorithm::Btg(union) => {
                (union.occupants.get(&union.node(points, id)) == Some(&id)).then_some(1)
            }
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

    /// Takes in points whose number of rows has changed from the one given, and appends to
    /// `moved` the others whose rank may have changed.
    pub fn settle<R: Ranked>(
        &mut self,
        points: &Points<R>,
        changed: &[(PointId, usize)],
        moved: &mut Vec<PointId>,
    ) {
        match self {
            Algorithm::Btg(union) => {
                for &(id, _) in changed {
                    let node = union.node(points, id);
                    let LatticeUnion { lattice, occupants } = &mut **union;
                    if lattice.offer(node, |displaced| moved.extend(occupants.remove(&displaced)))
                        == Status::Empty
                    {
                        occupants.insert(node, id);
                    }
                }
            }
            Algorithm::Skyband(band) => band.settle(points, changed, moved),
            Algorithm::Layers(top) => {
                top.layers.settle(points, changed, moved);
                if let Some(rows) = top.top {
                    let shown = top.layers.layers_holding(rows);
                    let before = std::mem::replace(&mut top.shown, shown);
                    if before != usize::MAX {
                        moved.extend(
                            (before.min(shown) + 1..=before.max(shown))
                                .flat_map(|layer| top.layers.members(layer)),
                        );
                    }
                }
            }
        }
    }
}

impl LatticeUnion {
    fn node<R: Ranked>(&self, points: &Points<R>, id: PointId) -> Node {
        self.lattice.domain().node(points.vectors.get(id).iter().map(|score| score.coarse() as u32))
    }
}
