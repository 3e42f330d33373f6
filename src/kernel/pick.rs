//! Picks a few rows that represent a front.
//!
//! Each preference is scaled from 0 (best) to 1 (worst). The first pick is the *knee*: the row nearest to the ideal
//! point, which is 0 in every preference. Each further pick is the row farthest from its nearest earlier pick.

/// Squared distances whose relative difference is below this count as equal, since they differ only by rounding.
const TIE: f64 = 1e-12;

/// Scales one preference from 0, the best, to 1. Less is better, and `None` is missing.
pub fn scaled(positions: &[Option<f64>]) -> Vec<f64> {
    // Halved, so that the widest range is still finite.
    let finite = || positions.iter().flatten().filter(|at| at.is_finite()).map(|at| at / 2.0);
    let (best, worst) =
        (finite().fold(f64::INFINITY, f64::min), finite().fold(f64::NEG_INFINITY, f64::max));
    let scale = |position: &Option<f64>| match *position {
        None | Some(f64::INFINITY) => 1.0,
        Some(position) if position.is_finite() && best < worst => {
            (position / 2.0 - best) / (worst - best)
        }
        Some(_) => 0.0,
    };
    positions.iter().map(scale).collect()
}

/// Fills `sums` with each row's squared distance from a point. `columns` has one list of values for each
/// preference, and `point` gives the point's coordinate for a column.
pub fn distances(columns: &[Vec<f64>], point: impl Fn(&[f64]) -> f64, sums: &mut Vec<f64>) {
    sums.clear();
    sums.resize(columns[0].len(), 0.0);
    for column in columns {
        let from = point(column);
        sums.iter_mut().zip(column).for_each(|(sum, at)| *sum += (at - from) * (at - from));
    }
}

/// The positions of the first `wanted` picks. Ties go to the earlier row.
pub fn pick(columns: &[Vec<f64>], wanted: usize) -> Vec<usize> {
    let (rows, mut sums) = (columns[0].len(), Vec::new());
    distances(columns, |_| 0.0, &mut sums);
    let least = sums.iter().copied().fold(f64::INFINITY, f64::min);
    let mut picks: Vec<usize> =
        sums.iter().position(|&sum| sum <= least * (1.0 + TIE)).into_iter().collect();
    let mut nearest = vec![f64::INFINITY; rows];
    while picks.len() < wanted.min(rows)
        && let Some(&last) = picks.last()
    {
        distances(columns, |column| column[last], &mut sums);
        for (nearest, &sum) in nearest.iter_mut().zip(&sums) {
            *nearest = if sum < *nearest { sum } else { *nearest };
        }
        nearest[last] = -1.0;
        let most = nearest.iter().fold(0.0, |most, &sum| if sum > most { sum } else { most });
        picks.extend(nearest.iter().position(|&sum| sum >= most * (1.0 - TIE)));
    }
    picks
}
