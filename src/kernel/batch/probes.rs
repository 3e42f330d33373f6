//! Lets up to 256 points, the *probes*, search a tree together.
//!
//! Each dimension of the probes' bounding box is cut into cells. Each cell has a bit set with the probes that lie
//! in that cell or a higher one. The probes that a rival may dominate are then the AND of one such set for each
//! dimension. Cells are coarse, so the caller must confirm each hit.
//!
//! Neighbours on the Z-curve have a small box and meet the same rivals, so they share most of the work.

use fearless_simd::prelude::*;
use fearless_simd::u64x4;

use super::z_order::ZOrder;

pub const PROBES: usize = 256;
const CELLS: usize = 64;

/// A bit for each point.
pub type Mask = [u64; PROBES / 64];

pub struct Probes {
    /// For each dimension, the highest key of any point.
    pub highest: Vec<i16>,
    axes: Vec<Axis>,
}

struct Axis {
    lowest: i16,
    shift: u32,
    at_or_above: [Mask; CELLS],
}

impl Axis {
    #[inline(always)]
    fn cell(&self, key: i16) -> usize {
        (key.saturating_sub(self.lowest).max(0) >> self.shift) as usize % CELLS
    }
}

impl Probes {
    #[inline(always)]
    pub fn new(sorted: &ZOrder, points: impl Iterator<Item = usize> + Clone) -> Probes {
        let (mut lowest, mut highest) =
            (vec![i16::MAX; sorted.dimensions], vec![i16::MIN; sorted.dimensions]);
        for point in points.clone() {
            for ((low, high), &key) in lowest.iter_mut().zip(&mut highest).zip(sorted.keys(point)) {
                (*low, *high) = (key.min(*low), key.max(*high));
            }
        }
        let axis = |(&lowest, &highest): (&i16, &i16)| {
            let bits = u16::BITS - highest.abs_diff(lowest).leading_zeros();
            let shift = bits.saturating_sub(CELLS.ilog2());
            Axis { lowest, shift, at_or_above: [Mask::default(); CELLS] }
        };
        let mut axes = Vec::from_iter(lowest.iter().zip(&highest).map(axis));
        for (probe, point) in points.enumerate() {
            for (axis, &key) in axes.iter_mut().zip(sorted.keys(point)) {
                axis.at_or_above[axis.cell(key)][probe / 64 % 4] |= 1 << (probe % 64);
            }
        }
        for axis in &mut axes {
            let mut above = Mask::default();
            for cell in axis.at_or_above.iter_mut().rev() {
                above = std::array::from_fn(|word| above[word] | cell[word]);
                *cell = above;
            }
        }
        Probes { highest, axes }
    }

    /// Computes the cell of each of a node's 32 children, given their `keys` in each dimension.
    #[inline(always)]
    pub fn locate<'a>(&self, keys: impl Iterator<Item = &'a [i16; 32]>, cells: &mut [[u16; 32]]) {
        for ((axis, keys), cells) in self.axes.iter().zip(keys).zip(cells) {
            let (lowest, shift) = (axis.lowest, axis.shift & 15);
            *cells = std::array::from_fn(|lane| {
                (keys[lane].saturating_sub(lowest).max(0) as u16) >> shift
            });
        }
    }

    /// The probes in `among` that lie in or above the cell of the child `lane` in every dimension. Only these
    /// probes can be dominated by a point under that child.
    #[inline(always)]
    pub fn above<S: Simd>(
        &self,
        simd: S,
        cells: &[[u16; 32]],
        lane: usize,
        among: u64x4<S>,
    ) -> u64x4<S> {
        let mut all = among;
        for (axis, cells) in self.axes.iter().zip(cells) {
            all &= u64x4::simd_from(simd, axis.at_or_above[usize::from(cells[lane % 32]) % CELLS]);
        }
        all
    }
}
