//! Picks a few rows that represent a front, and says how the rows are spread over it.
//!
//! Each preference is scaled from 0 (best) to 1 (worst). The first pick is the *knee*: the row nearest to the ideal
//! point, which is 0 in every preference. Each further pick is the row farthest from its nearest earlier pick.

/// Squared distances whose relative difference is below this count as equal, since they differ only by rounding.
const TIE: f64 = 1e-12;

/// The best and the worst finite position of a front in one preference. Less is better.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Both are halved, so that the widest range is still finite.
    best: f64,
    worst: f64,
}

impl Extent {
    /// `None` is a missing value.
    pub fn of(positions: impl Iterator<Item = Option<f64>>) -> Extent {
        let mut extent = Extent { best: f64::INFINITY, worst: f64::NEG_INFINITY };
        for position in positions.flatten().filter(|at| at.is_finite()) {
            extent.best = extent.best.min(position / 2.0);
            extent.worst = extent.worst.max(position / 2.0);
        }
        extent
    }

    /// Scales a position from 0, the front's best, to 1, its worst. A row behind the front may get more than 1.
    pub fn scale(self, position: Option<f64>) -> f64 {
        match position {
            None | Some(f64::INFINITY) => 1.0,
            Some(f64::NEG_INFINITY) => 0.0,
            Some(at) if self.best < self.worst => (at / 2.0 - self.best) / (self.worst - self.best),
            Some(at) => f64::from(at / 2.0 > self.best),
        }
    }

    /// The scaled distance from one position to a worse one. Equal gaps give equal floats.
    fn gap(self, from: Option<f64>, to: Option<f64>) -> f64 {
        match from.zip(to) {
            Some((from, to)) if from.is_finite() && to.is_finite() && self.best < self.worst => {
                (to / 2.0 - from / 2.0) / (self.worst - self.best)
            }
            _ => self.scale(to) - self.scale(from),
        }
    }
}

/// NSGA-II's crowding distance of each row of a front (Deb, Pratap, Agarwal and Meyarivan, 2002). `columns` has the
/// rows' positions in each preference.
///
/// Rows that tie in a preference stand in their given order there. A preference in which all rows tie has no ends,
/// and adds nothing.
pub fn crowding(columns: &[Vec<Option<f64>>]) -> Vec<f64> {
    let rows = columns[0].len();
    if rows <= 2 {
        return vec![f64::INFINITY; rows];
    }
    let mut sums = vec![0.0; rows];
    for column in columns.iter().filter(|column| column.iter().any(|at| *at != column[0])) {
        let (extent, mut order) = (Extent::of(column.iter().copied()), Vec::from_iter(0..rows));
        let place = |row: usize| column[row].unwrap_or(f64::INFINITY);
        order.sort_by(|&a, &b| place(a).total_cmp(&place(b)));
        for &[before, row, after] in order.array_windows() {
            sums[row] += extent.gap(column[before], column[after]);
        }
        (sums[order[0]], sums[order[rows - 1]]) = (f64::INFINITY, f64::INFINITY);
    }
    sums
}

/// Each row's distance from the ideal point. Distances that differ only by rounding are made equal, so that sorting
/// by them starts with the first [`pick`].
pub fn compromises(columns: &[Vec<f64>]) -> Vec<f64> {
    let mut sums = Vec::new();
    distances(columns, |_| 0.0, &mut sums);
    let (mut order, mut least) = (Vec::from_iter(0..sums.len()), f64::NEG_INFINITY);
    order.sort_by(|&a, &b| sums[a].total_cmp(&sums[b]));
    for row in order {
        if sums[row] > least * (1.0 + TIE) {
            least = sums[row];
        }
        sums[row] = least.sqrt();
    }
    sums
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
