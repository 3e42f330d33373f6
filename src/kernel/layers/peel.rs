//! The layers of rows that are all known at once, and of which none will leave.

use super::layer::Layer;
use crate::kernel::vectors::Vectors;
use crate::model::{Ranked, Score};

/// The layer of each row, from 1. `vectors` is an empty arena of the rows' shape.
///
/// In lexicographic order every dominator comes first, so one pass places each row for good.
pub fn peel<R: Ranked>(rows: &[R], mut vectors: Vectors) -> Vec<u32> {
    let scores = |row: u32| rows[row as usize].scores();
    let mut order: Vec<(i32, u32)> =
        rows.iter().zip(0..).map(|(row, position)| (row.scores()[0].prefix(), position)).collect();
    order.sort_unstable_by_key(|&(prefix, _)| prefix);
    order
        .chunk_by_mut(|a, b| a.0 == b.0)
        .for_each(|run| run.sort_unstable_by(|a, b| scores(a.1).cmp(scores(b.1))));

    // Gathered first, so that the cache misses overlap.
    let width = vectors.shape().width();
    let mut sorted = Vec::with_capacity(rows.len() * width);
    order.iter().for_each(|&(_, row)| sorted.extend(scores(row).iter().copied()));

    let is_flat = vectors.shape().is_plain() && width == 2;
    // In two dimensions, a layer's last point speaks for it.
    let (mut lowest, mut layers): (Vec<Score>, Vec<Layer>) = Default::default();
    let mut depths = vec![0; rows.len()];
    let (mut last, mut place) = (&[][..], 0);
    for (vector, &(_, row)) in sorted.chunks_exact(width).zip(&order) {
        place = if std::mem::replace(&mut last, vector) == vector {
            place
        } else if is_flat {
            let place = lowest.partition_point(|&y| y <= vector[1]);
            lowest.resize(lowest.len().max(place + 1), Score::MISSING);
            lowest[place] = vector[1];
            place
        } else {
            let place = layers.partition_point(|layer| layer.dominates(&vectors, vector));
            layers.resize_with(layers.len().max(place + 1), || Layer::new(vectors.shape()));
            let id = vectors.add(vector);
            layers[place].insert(&vectors, id);
            place
        };
        depths[row as usize] = place as u32 + 1;
    }
    depths
}
