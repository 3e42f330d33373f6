//! Decides which points of a key are in its result, by whichever algorithm fits the job.

use foldhash::HashMap;

use super::Ranked;
use super::band::Band;
use super::lattice::{Domain, Lattice, Node, Status};
use super::layers::Layers;
use super::points::Points;
use super::vectors::PointId;

/// One of the three ways to rank points.
pub enum Ranker {
    /// The union of the workers' lattices.
    Lattice(Box<LatticeUnion>),
    /// A skyline or skyband.
    Band(Band),
    /// Layers.
    Layers(Box<TopLayers>),
}

/// A lattice that knows the point at each occupied node.
pub struct LatticeUnion {
    lattice: Lattice,
    occupants: HashMap<Node, PointId>,
}

/// Layers, cut off after the first that brings them to `top` rows.
pub struct TopLayers {
    layers: Layers,
    top: Option<usize>,
    shown: usize,
}

impl Ranker {
    /// The skyline of rows whose scores are their classes in `domain`, and are never removed.
    pub fn lattice(domain: Domain) -> Ranker {
        Ranker::Lattice(Box::new(LatticeUnion {
            lattice: Lattice::new(domain),
            occupants: HashMap::default(),
        }))
    }

    /// The first `depth` layers, or as many of them as hold `top` rows.
    pub fn layers(depth: u32, top: Option<usize>, removals: bool) -> Ranker {
        Ranker::Layers(Box::new(TopLayers {
            layers: Layers::new(depth, removals),
            top,
            shown: usize::MAX,
        }))
    }

    /// The layer in which a point is shown (1 in a band), if it is.
    #[inline]
    pub fn rank<R: Ranked>(&self, points: &Points<R>, id: PointId) -> Option<u32> {
        match self {
            Ranker::Lattice(union) => {
                (union.occupants.get(&union.node(points, id)) == Some(&id)).then_some(1)
            }
            Ranker::Band(band) => band.holds(id).then_some(1),
            Ranker::Layers(top) => {
                top.layers.layer(id).filter(|&layer| layer as usize <= top.shown)
            }
        }
    }

    /// Whether a point could be shown again if no row is ever removed.
    pub fn in_reach<R: Ranked>(&self, points: &Points<R>, id: PointId) -> bool {
        match self {
            Ranker::Layers(top) => top.layers.layer(id).is_some(),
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
            Ranker::Lattice(union) => {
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
            Ranker::Band(band) => band.settle(points, changed, moved),
            Ranker::Layers(top) => {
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
