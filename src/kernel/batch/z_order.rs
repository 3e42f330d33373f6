//! Sorts score vectors along a Z-curve, and gives them short keys that keep their order.
//!
//! Each dimension is mapped to a 15-bit key, by sampled quantiles so that skewed scores still spread out. A
//! vector's place on the curve interleaves the leading bits of its keys:
//!
//! ```text
//! x = 10, y = 01 (binary)  ->  code 1001
//! ```
//!
//! A dominator has no higher key in any dimension, so it has no higher code. Vectors with the same code are sorted
//! by their exact scores. So every dominator comes before the vectors that it dominates.

use std::array::from_fn;

use crate::model::{Shape, Vector, in_parts, prefetch};

/// The cells that sampled quantiles cut each dimension into.
const CELLS: usize = 256;
/// A key has `BITS` bits. The leading bits name the cell, and the last `FINE_BITS` place the score within it.
const BITS: usize = 15;
const FINE_BITS: u32 = BITS as u32 - CELLS.ilog2();
/// The fewest rows that are worth a thread of their own.
const PART: usize = 4096;
/// The vectors that are prefetched at once.
const TOUCHED: usize = 32;

/// The distinct vectors of a batch, called points, numbered so that each dominator comes before the points that it
/// dominates.
pub struct ZOrder<'a> {
    shape: &'a Shape,
    vectors: &'a [Vector<'a>],
    /// The positions in `vectors`, sorted; equal vectors by position.
    order: Vec<u32>,
    /// Where each point's run of equal vectors starts in `order`. A final entry marks the end of the last run.
    runs: Vec<u32>,
    /// For each point, one key for each dimension. Keys are below `i16::MAX`. A lower key proves a lower score, but
    /// equal keys prove nothing.
    keys: Vec<i16>,
    pub dimensions: usize,
}

/// Maps the scores of one dimension to keys whose leading bits are their quantile.
struct Quantiles {
    position: usize,
    /// Where each cell starts, and the shift that makes its extent fit the fine bits.
    starts: [u64; CELLS],
    shifts: [u8; CELLS],
}

impl Quantiles {
    fn learn(vectors: &[Vector], position: usize) -> Quantiles {
        let step = (vectors.len() / (8 * CELLS)) | 1;
        let mut sample: Vec<u64> =
            vectors.iter().step_by(step).map(|vector| vector.get(position).high()).collect();
        sample.sort_unstable();
        let quantile = |cell: usize| sample[(cell * sample.len() / CELLS).min(sample.len() - 1)];
        let shift = |cell| {
            let extent = quantile(cell + 1) - quantile(cell);
            extent.checked_ilog2().unwrap_or(0).saturating_sub(FINE_BITS - 1) as u8
        };
        Quantiles { position, starts: from_fn(quantile), shifts: from_fn(shift) }
    }

    #[inline(always)]
    fn key(&self, vector: Vector) -> i16 {
        let (value, mut cell) = (vector.get(self.position).high(), 0);
        for step in (0..CELLS.ilog2()).rev().map(|bit| 1 << bit) {
            cell += step * usize::from(self.starts[(cell + step) % CELLS] <= value);
        }
        let within = value.saturating_sub(self.starts[cell % CELLS]) >> self.shifts[cell % CELLS];
        ((cell as u64) << FINE_BITS | within.min((1 << FINE_BITS) - 1)) as i16 + i16::MIN
    }
}

/// Interleaves the leading bits of keys, as many as fit a word.
fn z_code(dimensions: usize) -> impl Fn(&[i16]) -> u64 + Sync {
    let bits = (64 / dimensions).clamp(1, BITS);
    let spread: [u64; 256] = from_fn(|byte| {
        (0..bits.min(8)).map(|bit| (byte as u64 >> bit & 1) << (bit * dimensions)).sum()
    });
    move |keys| {
        keys.iter().take(64).fold(0, |code, &key| {
            let leading = (key ^ i16::MIN) as usize >> (BITS - bits);
            code << 1
                | spread[leading & 0xff]
                | spread[leading >> 8].wrapping_shl(8 * dimensions as u32)
        })
    }
}

impl<'a> ZOrder<'a> {
    /// `vectors` must not be empty.
    pub fn new(shape: &'a Shape, vectors: &'a [Vector<'a>], threads: usize) -> ZOrder<'a> {
        let axes: Vec<_> =
            shape.dimensions().iter().map(|span| Quantiles::learn(vectors, span.start)).collect();
        let dimensions = axes.len();
        let mut keys = vec![0; vectors.len() * dimensions];

        fill_rows(threads, &mut keys, dimensions, |row, keys| {
            if row % TOUCHED == 0 {
                let ends =
                    |vector: &Vector| vector.get(0).high() ^ vector.get(vector.width() - 1).high();
                prefetch(vectors[row..].iter().take(TOUCHED).map(ends));
            }
            keys.iter_mut().zip(&axes).for_each(|(key, axis)| *key = axis.key(vectors[row]));
        });
        let keys_of = |row: u32| &keys[row as usize * dimensions..][..dimensions];
        let (mut coded, code) = (vec![(0, 0); vectors.len()], z_code(dimensions));
        fill_rows(threads, &mut coded, 1, |row, coded| {
            coded[0] = (code(keys_of(row as u32)), row as u32)
        });

        sort_in_parts(threads, &mut coded);
        let (mut runs, mut start) = (Vec::with_capacity(coded.len() + 1), 0);
        for same_code in coded.chunk_by_mut(|a, b| a.0 == b.0) {
            let exact = |entry: &(u64, u32)| vectors[entry.1 as usize];
            same_code.sort_unstable_by_key(|&(_, row)| row);
            same_code.sort_by(|a, b| exact(a).order(exact(b)));
            for equal in same_code.chunk_by(|a, b| exact(a).order(exact(b)).is_eq()) {
                runs.push(start);
                start += equal.len() as u32;
            }
        }
        let order: Vec<u32> = coded.into_iter().map(|(_, row)| row).collect();
        let mut sorted = vec![0; runs.len() * dimensions];
        fill_rows(threads, &mut sorted, dimensions, |point, keys| {
            let own = keys_of(order[runs[point] as usize]);
            keys.iter_mut().zip(own).for_each(|(to, &key)| *to = key);
        });
        runs.push(start);
        ZOrder { shape, vectors, order, runs, keys: sorted, dimensions }
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.runs.len() - 1
    }

    /// The positions of the vectors that equal a point, ascending.
    #[inline(always)]
    pub fn rows(&self, point: usize) -> &[u32] {
        &self.order[self.runs[point] as usize..self.runs[point + 1] as usize]
    }

    #[inline(always)]
    pub fn keys(&self, point: usize) -> &[i16] {
        &self.keys[point * self.dimensions..][..self.dimensions]
    }

    /// Whether point `a` dominates point `b`.
    #[inline(always)]
    pub fn dominates(&self, a: usize, b: usize) -> bool {
        let (mut at_most, mut below) = (a < b, true);
        for (a, b) in self.keys(a).iter().zip(self.keys(b)) {
            (at_most, below) = (at_most & (a <= b), below & (a < b));
        }
        let exact = |point| self.vectors[self.rows(point)[0] as usize];
        let order = || self.shape.compare_vectors(exact(a), exact(b));
        at_most && (below || order().is_some_and(|order| order.is_lt()))
    }
}

/// Has `fill` write each row of `width` cells.
fn fill_rows<T: Send>(
    threads: usize,
    cells: &mut [T],
    width: usize,
    fill: impl Fn(usize, &mut [T]) + Sync,
) {
    let mut blocks: Vec<&mut [T]> = cells.chunks_mut(PART * width).collect();
    in_parts(threads, 1, &mut blocks, |first, blocks| {
        let rows = blocks.iter_mut().flat_map(|block| block.chunks_mut(width));
        rows.zip(first * PART..).for_each(|(cells, row)| fill(row, cells));
    });
}

/// Sorts by code: splits at the median, and gives each half its share of the threads.
fn sort_in_parts(threads: usize, coded: &mut [(u64, u32)]) {
    if threads <= 1 || coded.len() < 4 * PART {
        return coded.sort_unstable_by_key(|&(code, _)| code);
    }
    let (low, _, high) = coded.select_nth_unstable_by_key(coded.len() / 2, |&(code, _)| code);
    in_parts(2, 1, &mut [low, high], |_, halves| sort_in_parts(threads / 2, halves[0]));
}
