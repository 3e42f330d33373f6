//! An order of a key's result, any start of which has the shape of the whole.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::row::Ranked;

/// So few rows have no shape to keep.
const FEW: usize = 8;

/// Orders rows by layer. Within one, the best and worst of each score come first, and then one row
/// from each cell of ever finer grids, so that a sparse tail is kept as surely as a dense middle.
pub fn order_by_shape<R: Ranked>(rows: &mut Vec<(&R, u32)>) {
    if rows.len() <= FEW {
        return rows.sort_unstable_by_key(|(row, layer)| (*layer, row.n()));
    }
    let width = rows[0].0.scores().len().clamp(1, 64);
    let value = |index: usize, score: usize| rows[index].0.scores()[score].coarse();
    // For each score, the lowest and the highest finite value, each with its row's number.
    let mut ends = vec![((f64::INFINITY, 0), (f64::NEG_INFINITY, 0)); width];
    for (index, (row, _)) in rows.iter().enumerate() {
        for (score, (low, high)) in ends.iter_mut().enumerate() {
            let here = (value(index, score), row.n());
            if here.0.is_finite() {
                *low = if here < *low { here } else { *low };
                *high = if here > *high { here } else { *high };
            }
        }
    }

    // In Z-order, a row opens a cell of the grid that is as fine as the bits it shares with the last.
    let bits = (64 / width).min(20);
    let code = |index: usize| {
        let mut code = 0;
        for (score, (low, high)) in ends.iter().enumerate() {
            let share = (value(index, score) - low.0) / (high.0 - low.0);
            let cell = ((share * f64::from(1 << bits)) as u64).min((1 << bits) - 1);
            (0..bits).for_each(|bit| code |= (cell >> bit & 1) << (bit * width + score));
        }
        code
    };
    let keyed = |(index, (row, layer)): (usize, &(&R, u32))| (*layer, code(index), row.n(), index);
    let mut order: Vec<_> = rows.iter().enumerate().map(keyed).collect();
    order.sort_unstable();
    let mut last = u64::MAX;
    for (_, code, n, _) in &mut order {
        let is_end = ends.iter().any(|(low, high)| low.1 == *n || high.1 == *n);
        let shared = (std::mem::replace(&mut last, *code) ^ *code).leading_zeros();
        *code = if is_end { 0 } else { 1 + u64::from(shared) };
        *n = FixedState::default().hash_one(*n);
    }
    order.sort_unstable();
    *rows = order.into_iter().map(|(.., index)| rows[index]).collect();
}
