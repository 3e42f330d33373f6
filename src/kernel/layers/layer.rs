//! One skyline layer: points of which none dominates another.

use std::collections::BTreeMap;

use crate::kernel::index::Index;
use crate::kernel::vectors::{PointId, Vectors};
use crate::model::{Score, Shape};

/// The points of a layer.
pub enum Layer {
    /// For two plain dimensions. Within a layer, `y` falls as `x` rises, so one look-up finds a dominator.
    Staircase {
        /// From `x` to `y` and the point.
        steps: BTreeMap<Score, (Score, PointId)>,
        /// The `(x, y)` of the step with the greatest `x`. Points that arrive in sorted order need only this step,
        /// which saves the look-up.
        last: (Score, Score),
    },
    /// Any other shape.
    Indexed(Index),
}

const NO_STEP: (Score, Score) = (Score::MISSING, Score::MISSING);

impl Layer {
    /// An empty layer.
    pub fn new(shape: &Shape) -> Layer {
        if shape.is_plain() && shape.width() == 2 {
            Layer::Staircase { steps: BTreeMap::new(), last: NO_STEP }
        } else {
            Layer::Indexed(Index::default())
        }
    }

    /// Whether the layer has no point.
    pub fn is_empty(&self) -> bool {
        match self {
            Layer::Staircase { steps, .. } => steps.is_empty(),
            Layer::Indexed(index) => index.is_empty(),
        }
    }

    /// Every point of the layer.
    pub fn ids(&self) -> Vec<PointId> {
        match self {
            Layer::Staircase { steps, .. } => steps.values().map(|&(_, id)| id).collect(),
            Layer::Indexed(index) => index.ids(),
        }
    }

    /// Whether a point here dominates `vector`, which must not be in the layer itself.
    #[inline]
    pub fn dominates(&self, vectors: &Vectors, vector: &[Score]) -> bool {
        match self {
            Layer::Staircase { last: (x, y), steps } if *x <= vector[0] => {
                *y <= vector[1] && !steps.is_empty()
            }
            _ => self.dominator(vectors, vector).is_some(),
        }
    }

    /// Some point here that dominates `vector`, which must not be in the layer itself.
    #[inline]
    pub fn dominator(&self, vectors: &Vectors, vector: &[Score]) -> Option<PointId> {
        match self {
            Layer::Staircase { steps, .. } => {
                let (_, &(y, id)) = steps.range(..=vector[0]).next_back()?;
                (y <= vector[1]).then_some(id)
            }
            Layer::Indexed(index) => index.any_above(vectors, vector, 0),
        }
    }

    /// Appends the points that `vector`, which must not be in the layer itself, dominates.
    pub fn below(&self, vectors: &Vectors, vector: &[Score], found: &mut Vec<PointId>) {
        match self {
            Layer::Staircase { last: (x, _), .. } if *x < vector[0] => {}
            Layer::Staircase { steps, .. } => {
                let after = steps.range(vector[0]..).map(|(_, step)| step);
                found.extend(after.take_while(|(y, _)| *y >= vector[1]).map(|&(_, id)| id));
            }
            Layer::Indexed(index) => index.below(vectors, vector, found),
        }
    }

    /// Adds a point that is incomparable with those here.
    pub fn insert(&mut self, vectors: &Vectors, id: PointId) {
        match self {
            Layer::Staircase { steps, last } => {
                let (x, y) = (vectors.get(id)[0], vectors.get(id)[1]);
                if steps.is_empty() || x > last.0 {
                    *last = (x, y);
                }
                steps.insert(x, (y, id));
            }
            Layer::Indexed(index) => index.insert(vectors, id),
        }
    }

    /// Removes a point of the layer.
    pub fn remove(&mut self, vectors: &Vectors, id: PointId) {
        match self {
            Layer::Staircase { steps, last } => {
                steps.remove(&vectors.get(id)[0]);
                *last = steps.last_key_value().map_or(NO_STEP, |(&x, &(y, _))| (x, y));
            }
            Layer::Indexed(index) => index.remove(vectors, id),
        }
    }
}
