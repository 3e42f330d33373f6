//! The volume in four dimensions, by the sweep of Guerreiro and Fonseca (*Computing and Updating Hypervolume
//! Contributions in Up to Four Dimensions*, 2018).
//!
//! The boxes come from the highest to the lowest on the fourth axis. Each adds its contribution in the other three
//! axes, times its height. To find that contribution, a second sweep goes down the third axis, and keeps up to date
//! which part of the box's base the earlier boxes have left free:
//!
//! ```text
//! y  +--+-------------+      The free area shrinks whenever the sweep reaches the top of another box.
//!    |##|    free     |      The piece that this box covers was free from the sweep's start down to
//!    |##+-----+       |      that level, so it adds its area times that depth.
//!    |########+-------+
//!    +----------------+ x
//! ```
//!
//! The paper finds the first edges of the free area by links between the boxes. Here the boxes lie in columns, and a
//! vectorised scan finds the edges. Both take O(n) steps for each box.

use fearless_simd::{Level, dispatch};

use super::real::Real;

/// How many boxes are tested at a time for whether any of them meets the free area.
const LANES: usize = 16;

/// The boxes so far that no other box contains in the first three axes, by descending `z`. Sides are positive, so
/// they compare like their bits, and integers let the compiler vectorise the scans.
#[derive(Default)]
pub struct Sweep {
    xs: Vec<i64>,
    ys: Vec<i64>,
    zs: Vec<f64>,
    /// The corners of the covered part of the base: `x` rises and `y` falls. The first corner lies on the base's
    /// upper edge, and the last on its right edge.
    stairs: Vec<[f64; 2]>,
    /// The positions of the boxes that the new box contains.
    contained: Vec<usize>,
}

fn bits(side: f64) -> i64 {
    side.to_bits() as i64
}

fn side(bits: i64) -> f64 {
    f64::from_bits(bits as u64)
}

impl Sweep {
    pub fn clear(&mut self) {
        self.xs.clear();
        self.ys.clear();
        self.zs.clear();
    }

    /// Adds a box. Returns the volume that it newly covers, and a count of the steps that this took.
    pub fn add<T: Real>(&mut self, own: [f64; 3]) -> (T, usize) {
        dispatch!(Level::new(), _simd => self.add_inline(own))
    }

    #[inline(always)]
    fn add_inline<T: Real>(&mut self, [x, y, z]: [f64; 3]) -> (T, usize) {
        let higher = self.zs.partition_point(|&other| other >= z);
        let (mut left, mut bottom, mut steps) = (0, 0, self.zs.len() / 8);
        for (&other_x, &other_y) in self.xs[..higher].iter().zip(&self.ys[..higher]) {
            left = left.max(if other_y >= bits(y) { other_x } else { 0 });
            bottom = bottom.max(if other_x >= bits(x) { other_y } else { 0 });
        }
        let mut volume = T::from(0.0);
        if left >= bits(x) {
            return (volume, steps);
        }
        self.stairs.clear();
        self.stairs.extend([[side(left), y], [x, side(bottom)]]);
        self.contained.clear();
        let groups = self.xs.chunks(LANES).zip(self.ys.chunks(LANES));
        'sweep: for ((xs, ys), first) in groups.zip((0..).step_by(LANES)) {
            let meet = xs.iter().zip(ys).map(|(&x, &y)| u32::from((x > left) & (y > bottom)));
            let mut meeting = meet.enumerate().fold(0, |all, (at, meets)| all | meets << at);
            while meeting != 0 {
                let at = first + meeting.trailing_zeros() as usize;
                meeting &= meeting - 1;
                let [other_x, other_y, other_z] =
                    [side(self.xs[at]), side(self.ys[at]), self.zs[at]];
                if other_x <= x && other_y <= y && other_z <= z {
                    self.contained.push(at);
                }
                let area: T = cover(&mut self.stairs, [other_x.min(x), other_y.min(y)]);
                volume = volume + area * T::span(other_z.min(z), z);
                steps += 10 + self.stairs.len() / 4;
                if self.stairs.len() == 1 {
                    break 'sweep;
                }
                (left, bottom) =
                    (bits(self.stairs[0][0]), bits(self.stairs[self.stairs.len() - 1][1]));
            }
        }
        volume = volume + cover::<T>(&mut self.stairs, [x, y]) * T::from(z);
        let own = (bits(x), bits(y), z);
        replace(&mut self.xs, higher, own.0, &self.contained);
        replace(&mut self.ys, higher, own.1, &self.contained);
        replace(&mut self.zs, higher, own.2, &self.contained);
        (volume, steps)
    }
}

/// Inserts `new` at `position` of a column, and removes the items at the ascending positions in `removed`. All
/// positions are those before the call.
fn replace<T: Copy>(column: &mut Vec<T>, position: usize, new: T, removed: &[usize]) {
    let (before, after) = removed.split_at(removed.partition_point(|&at| at < position));
    match after.split_first() {
        Some((&first, later)) => {
            later.iter().rev().for_each(|&at| _ = column.remove(at));
            column.copy_within(position..first, position + 1);
            column[position] = new;
        }
        None => column.insert(position, new),
    }
    before.iter().rev().for_each(|&at| _ = column.remove(at));
}

/// Adds a `corner` within the base to the `stairs`, and returns the area that it newly covers.
#[inline(always)]
fn cover<T: Real>(stairs: &mut Vec<[f64; 2]>, [x, y]: [f64; 2]) -> T {
    let right = stairs.partition_point(|step| step[0] < x);
    let (mut area, mut edge, mut floor, mut first) = (T::from(0.0), x, stairs[right][1], right);
    // Nothing left of the first corner is free.
    if floor >= y || right == 0 {
        return area;
    }
    while floor < y {
        let step = stairs[first - 1];
        area = area + T::span(step[0], edge) * T::span(floor, y);
        (edge, floor) = (step[0], step[1]);
        first -= usize::from(floor <= y);
    }
    let end = right + usize::from(stairs[right][0] == x);
    if first == end {
        stairs.insert(first, [x, y]);
    } else {
        stairs[first] = [x, y];
        stairs.drain(first + 1..end);
    }
    area
}
