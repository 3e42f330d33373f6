//! Orders the rows of a key's result so that any prefix looks like the whole when it is plotted.
//!
//! A picture can then draw the first 2,000 rows of a much larger front, and still show the front's ends and its
//! sparse regions.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::ranked::Ranked;

/// Up to this many rows are simply sorted by layer and input order.
const FEW: usize = 8;

/// Orders rows by layer. Within one, the best and worst of each score come first, and then one row
/// from each cell of ever finer grids, so that a sparse tail is kept as surely as a dense middle.
pub fn order_by_shape<R: Ranked, T: Copy>(rows: &mut Vec<(&R, T)>, layer: impl Fn(&T) -> u32) {
    if rows.len() <= FEW {
        return rows.sort_unstable_by_key(|(row, own)| (layer(own), row.n()));
    }
    let width = rows[0].0.vector().width().clamp(1, 64);
    let value = |index: usize, score: usize| rows[index].0.vector().get(score).coarse();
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

    // In Z-order, the rows of a grid cell are neighbours. The finer the cell, the more leading bits their codes
    // share.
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
    let keyed = |(index, (row, own)): (usize, &(&R, T))| {
        (layer(own), code(index), FixedState::default().hash_one(row.n()), index)
    };
    let mut order: Vec<_> = rows.iter().enumerate().map(keyed).collect();
    order.sort_unstable();
    // The row with the lowest hash represents a cell. So a row's turn is the coarsest grid in which no row with a
    // lower hash shares its cell.
    let mut turns = vec![1; order.len()];
    let mut lowest: Vec<usize> = Vec::new();
    for (here, &(_, code, hash, _)) in order.iter().enumerate() {
        while let Some(&before) = lowest.last() {
            let is_lower = hash < order[before].2;
            let turn = &mut turns[if is_lower { before } else { here }];
            *turn = (code ^ order[before].1).leading_zeros().max(*turn);
            if !is_lower {
                break;
            }
            lowest.pop();
        }
        lowest.push(here);
    }
    for ((_, code, _, index), turn) in order.iter_mut().zip(turns) {
        let n = rows[*index].0.n();
        let is_end = ends.iter().any(|(low, high)| low.1 == n || high.1 == n);
        *code = if is_end { 0 } else { turn.into() };
    }
    order.sort_unstable();
    *rows = order.into_iter().map(|(.., index)| rows[index]).collect();
}
