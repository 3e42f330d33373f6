//! What the kernels are measured against.
//!
//! The skyline baselines get arrays of a fixed size, and keep one of equal rows. Both favour them:
//! kept whole, ties would make them quadratic.

use pareto_front::{Dominate, ParetoFront};

fn covers<T: PartialOrd, const D: usize>(a: &[T; D], b: &[T; D]) -> bool {
    a.iter().zip(b).all(|(a, b)| a <= b)
}

/// Block-nested-loop, with the self-organising window of its authors.
fn nested_loop<T: PartialOrd + Copy, const D: usize>(window: &mut Vec<[T; D]>, rows: &[[T; D]]) {
    for row in rows {
        match window.iter().position(|kept| covers(kept, row)) {
            Some(winner) => window.swap(winner, winner / 2),
            None => {
                window.retain(|kept| !covers(row, kept));
                window.push(*row);
            }
        }
    }
}

/// The SLS paper's baseline: the skyline of the last skyline and the next chunk.
pub fn chunked_nested_loop<T: PartialOrd + Copy, const D: usize>(
    rows: &[[T; D]],
    chunk: usize,
) -> usize {
    let mut window = Vec::new();
    // The last skyline needs no comparing with itself, so the window just carries on.
    rows.chunks(chunk).for_each(|chunk| nested_loop(std::hint::black_box(&mut window), chunk));
    window.len()
}

struct Point<T, const D: usize>([T; D]);

impl<T: PartialOrd, const D: usize> Dominate for Point<T, D> {
    fn dominate(&self, other: &Self) -> bool {
        covers(&self.0, &other.0)
    }
}

/// The `pareto_front` crate, given up after `seconds`.
pub fn pareto_front<T: PartialOrd + Copy, const D: usize>(
    rows: &[[T; D]],
    seconds: u64,
) -> Option<usize> {
    let (mut front, started) = (ParetoFront::new(), std::time::Instant::now());
    for chunk in rows.chunks(4096) {
        chunk.iter().for_each(|&row| _ = front.push(Point(row)));
        if started.elapsed().as_secs() >= seconds {
            return None;
        }
    }
    Some(front.len())
}

/// Hexagon in one batch: fill the lattice, then sweep it once. It has no result before the end.
pub fn hexagon<const D: usize>(rows: &[[u16; D]], maxima: [u16; D]) -> usize {
    let maxima = maxima.map(u32::from);
    let mut size = 1;
    let strides = maxima.map(|maximum| {
        size *= maximum + 1;
        size / (maximum + 1)
    });
    let mut covered = vec![false; size as usize];
    rows.iter().for_each(|row| {
        covered[row
            .iter()
            .zip(strides)
            .map(|(&class, stride)| u32::from(class) * stride)
            .sum::<u32>() as usize] = true
    });
    let mut skyline = 0;
    for node in 0..size {
        let is_dominated = strides.iter().zip(maxima).any(|(&stride, maximum)| {
            node / stride % (maximum + 1) > 0 && covered[(node - stride) as usize]
        });
        skyline += usize::from(covered[node as usize] && !is_dominated);
        covered[node as usize] |= is_dominated;
    }
    skyline
}

/// PWise (Liu and others, 2015), from nothing: sort, find the first `k` layers and their graph,
/// leave out points with `k` dominators, then grow groups point by point. Returns their number.
pub fn pwise(window: &[f64], dimensions: usize, k: usize) -> u64 {
    let mut sorted: Vec<&[f64]> = window.chunks(dimensions).collect();
    sorted.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]));
    let dominates = |a: &[f64], b: &[f64]| a.iter().zip(b).all(|(a, b)| a <= b);
    let mut layers: Vec<Vec<&[f64]>> = vec![Vec::new(); k];
    let (mut kept, mut above): (Vec<&[f64]>, Vec<Vec<usize>>) = Default::default();
    for point in sorted {
        // In two dimensions, a layer's last point speaks for it.
        let beats = |layer: &Vec<&[f64]>| {
            layer
                .iter()
                .rev()
                .take(if dimensions == 2 { 1 } else { usize::MAX })
                .any(|other| dominates(other, point))
        };
        if !beats(&layers[k - 1]) {
            let layer = layers.partition_point(beats);
            layers[layer].push(point);
            let dominators: Vec<usize> =
                (0..kept.len()).filter(|&other| dominates(kept[other], point)).take(k).collect();
            if dominators.len() < k {
                kept.push(point);
                above.push(dominators);
            }
        }
    }
    let mut below = vec![Vec::new(); kept.len()];
    above.iter().enumerate().for_each(|(point, dominators)| {
        dominators.iter().for_each(|&dominator| below[dominator].push(point))
    });
    let mut candidates = (0..kept.len()).filter(|&point| above[point].is_empty()).collect();
    grow(&mut candidates, 0, k, &below, &mut above.iter().map(Vec::len).collect::<Vec<_>>())
}

/// Visits each way to add `places` points. A point is a candidate once no dominator is `missing`.
fn grow(
    candidates: &mut Vec<usize>,
    from: usize,
    places: usize,
    below: &[Vec<usize>],
    missing: &mut [usize],
) -> u64 {
    let end = candidates.len();
    let extend = |next: usize| {
        let point = std::hint::black_box(candidates[next]);
        if places == 1 {
            return 1;
        }
        for &child in &below[point] {
            missing[child] -= 1;
            candidates.extend((missing[child] == 0).then_some(child));
        }
        let groups = grow(candidates, next + 1, places - 1, below, missing);
        below[point].iter().for_each(|&child| missing[child] += 1);
        candidates.truncate(end);
        groups
    };
    (from..end).map(extend).sum()
}
