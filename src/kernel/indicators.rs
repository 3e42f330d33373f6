//! Quality indicators that say how near one set of points comes to another: additive epsilon and IGD+.
//!
//! Both search a k-d tree by branch and bound. Less is better on every axis, and infinity is worst.

/// The most points in a leaf.
const LEAF: usize = 12;

/// A k-d tree that knows the best corner of each subtree.
pub struct Tree {
    dimensions: usize,
    /// The coordinates of the points, leaf by leaf. `order` has each point's position in the input.
    points: Vec<f64>,
    pub order: Vec<usize>,
    /// The lowest corner of each node's subtree. The root is node 1, and node `i` has the children `2i` and
    /// `2i + 1`.
    corners: Vec<f64>,
}

/// By how much `a` is worse than `b`.
#[inline(always)]
pub fn excess(a: f64, b: f64) -> f64 {
    if a == b { 0.0 } else { a - b }
}

impl Tree {
    pub fn new(points: &[f64], dimensions: usize) -> Tree {
        let mut order = Vec::from_iter(0..points.len() / dimensions);
        let nodes = 2 * order.len().div_ceil(LEAF).next_power_of_two();
        let (corners, sorted) =
            (vec![f64::INFINITY; nodes * dimensions], Vec::with_capacity(points.len()));
        let mut tree = Tree { dimensions, points: sorted, order: Vec::new(), corners };
        tree.build(points, &mut order, 1);
        Tree { order, ..tree }
    }

    fn build(&mut self, points: &[f64], order: &mut [usize], node: usize) {
        let width = self.dimensions;
        if order.len() <= LEAF {
            for point in order.iter().map(|&at| &points[at * width..][..width]) {
                self.points.extend_from_slice(point);
                for (corner, value) in self.corners[node * width..].iter_mut().zip(point) {
                    *corner = value.min(*corner);
                }
            }
            return;
        }
        let (axis, half) = (node.ilog2() as usize % width, order.len() / 2);
        order.select_nth_unstable_by(half, |a, b| {
            points[a * width + axis].total_cmp(&points[b * width + axis])
        });
        let (left, right) = order.split_at_mut(half);
        self.build(points, left, 2 * node);
        self.build(points, right, 2 * node + 1);
        for axis in 0..width {
            self.corners[node * width + axis] = self.corners[2 * node * width + axis]
                .min(self.corners[(2 * node + 1) * width + axis]);
        }
    }

    /// In the order of [`Self::order`].
    pub fn points(&self) -> impl Iterator<Item = &[f64]> {
        self.points.chunks(self.dimensions)
    }

    /// The lowest finite `cost` of any point, with that point's position in the input. The search ends early once
    /// it has found a cost of at most `enough`.
    ///
    /// `cost` must never fall as a coordinate rises, because its value at a corner is used as a bound for a
    /// subtree. Its second argument is the point's position, or `None` for a corner.
    pub fn least(
        &self,
        enough: f64,
        cost: impl Fn(&[f64], Option<usize>) -> f64,
    ) -> (f64, Option<usize>) {
        let (width, mut best) = (self.dimensions, (f64::INFINITY, None));
        let root = (f64::NEG_INFINITY, 1, 0, self.order.len());
        let mut stack = smallvec::SmallVec::<[_; 32]>::from_slice(&[root]);
        while best.0 > enough
            && let Some((bound, node, start, end)) = stack.pop()
        {
            if bound >= best.0 {
                continue;
            }
            if end - start <= LEAF {
                let points = self.points[start * width..end * width].chunks_exact(width);
                for (point, &position) in points.zip(&self.order[start..]) {
                    let own = cost(point, Some(position));
                    if own < best.0 {
                        best = (own, Some(position));
                    }
                }
                continue;
            }
            let middle = start + (end - start) / 2;
            let child = |node: usize, start, end| {
                (cost(&self.corners[node * width..][..width], None), node, start, end)
            };
            let (a, b) = (child(2 * node, start, middle), child(2 * node + 1, middle, end));
            stack.extend_from_slice(&if a.0 < b.0 { [b, a] } else { [a, b] });
        }
        best
    }

    /// The additive epsilon: the least amount to subtract from every coordinate of this tree's points so that each
    /// point of `reference` is dominated or equalled.
    pub fn epsilon(&self, reference: &Tree) -> f64 {
        let shift = |own: &[f64], other: &[f64]| {
            own.iter().zip(other).map(|(&a, &b)| excess(a, b)).fold(f64::NEG_INFINITY, f64::max)
        };
        reference.points().fold(f64::NEG_INFINITY, |most, other| {
            most.max(self.least(most, |own, _| shift(own, other)).0)
        })
    }

    /// IGD+: the mean distance from a point of `reference` to the region that this tree's points dominate.
    pub fn igd_plus(&self, reference: &Tree) -> f64 {
        let square = |(&a, &b): (&f64, &f64)| if a > b { (a - b) * (a - b) } else { 0.0 };
        let distance = |other: &[f64]| {
            self.least(0.0, |own, _| own.iter().zip(other).map(square).sum()).0.sqrt()
        };
        reference.points().map(distance).sum::<f64>() / reference.order.len() as f64
    }
}
