//! The scores of a batch's rows, by column.
//!
//! Most rows lose, so scores come in two precisions. An `Axis` has a rough `f32` cost for every row, which the
//! filter tests 64 rows at a time. `ScoreTable::vector` builds the exact scores of one row, on request. Different
//! values can have the same rough cost, as 16777216 and 16777217 do, so equal rough costs prove nothing.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use smallvec::SmallVec;

use super::column::Column;
use super::decimal::Decimal;
use super::score::{Score, ScoreList, Shape, score_list};
use super::value::Value;

/// Rows are filtered this many at a time, one to each bit of a word.
pub const GROUP: usize = 64;
/// A margin for `f32` rounding, relative to the size of a distance plus its target. It is several times the worst
/// error.
const SLACK: f32 = 1.0 / (1 << 19) as f32;
/// Beyond this size, a difference might overflow `f32`.
const LARGEST: f32 = 1e30;

/// One of a preference's few classes; 0 is best.
pub type Class = u16;

/// The ends of the interval that `around` or `between` aims at.
pub type Target = [Decimal; 2];

/// The scores under one preference, in the narrowest form that holds them. Lower is better.
pub enum ScoreColumn {
    /// For a preference with few classes.
    Classes(Vec<Class>),
    /// NaN is missing.
    Floats(Vec<f64>),
    /// Values that are scored by their distance from a target. That takes decimal arithmetic, so it is done only on
    /// request.
    Distances(Rc<Column>, Target),
    /// For all else.
    Exact(Vec<Score>),
}

impl ScoreColumn {
    /// The score of a row.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Score {
        match self {
            ScoreColumn::Classes(classes) => Score::lowest(classes[row]),
            ScoreColumn::Floats(floats) => Score::lowest(floats[row]),
            ScoreColumn::Distances(values, target) => {
                values.get(row).unwrap_or(Value::Missing).distance(target)
            }
            ScoreColumn::Exact(scores) => scores[row],
        }
    }

    /// The first `rows` values in `f32`, for an [`Axis`]. The last group is padded with infinity.
    fn rough(&self, rows: usize) -> Vec<[f32; GROUP]> {
        let mut groups = vec![[f32::INFINITY; GROUP]; rows.div_ceil(GROUP)];
        let all = &mut groups.as_flattened_mut()[..rows];
        let narrow = |all: &mut [f32], floats: &[f64]| {
            for (value, &float) in all.iter_mut().zip(floats) {
                *value = if float.is_nan() { f32::INFINITY } else { float as f32 };
            }
        };
        match self {
            ScoreColumn::Floats(floats) => narrow(all, floats),
            ScoreColumn::Distances(values, _) => {
                narrow(all, &values.floats());
                for row in values.gaps().take_while(|&row| row < rows) {
                    all[row] = f32::INFINITY;
                }
            }
            _ => (0..rows).for_each(|row| all[row] = self.get(row).coarse() as f32),
        }
        groups
    }
}

/// One dimension of a table in `f32`.
pub struct Axis<'a> {
    /// The rounded values, in groups of 64 rows. Rounding never reverses their order. A missing value is infinite.
    pub values: &'a [[f32; GROUP]],
    /// The interval that the values are to be near. Without one, less is better.
    pub target: Option<(f32, f32)>,
}

impl Axis<'_> {
    /// The rough cost of a row: its value, or its distance from the target.
    #[inline(always)]
    pub fn cost(&self, row: usize) -> f32 {
        let (value, larger) =
            (self.values[row / GROUP][row % GROUP], |a: f32, b: f32| if a > b { a } else { b });
        self.target.map_or(value, |(low, high)| larger(larger(low - value, value - high), 0.0))
    }

    /// Rounds a rough `cost` up by the possible error. A row whose rough cost exceeds the result is certain to be
    /// worse.
    #[inline]
    pub fn bound(&self, cost: f32) -> f32 {
        match self.target.map(|(low, high)| cost + low.abs().max(high.abs())) {
            None => cost,
            Some(size) if size < LARGEST => cost + size * SLACK + f32::MIN_POSITIVE,
            Some(_) => f32::INFINITY,
        }
    }
}

/// The scores of some rows. Most rows lose on their rough costs, and never have their vector put together.
pub struct ScoreTable {
    shared: Rc<Shared>,
    /// Overrides the targets of some `Distances` columns, by column position.
    targets: SmallVec<[(usize, Target); 1]>,
}

/// What the tables of queries that differ only in their targets have in common.
struct Shared {
    rows: usize,
    columns: Vec<(ScoreColumn, OnceCell<Vec<[f32; GROUP]>>)>,
    /// For each position in a vector, its column.
    layout: Vec<usize>,
    /// Empty where all rows are certain.
    probabilities: Vec<f64>,
}

impl ScoreTable {
    /// The first `rows` of `columns`, which fill the positions of a vector as `layout` says.
    /// Without `probabilities`, every row is certain.
    pub fn new(
        rows: usize,
        columns: Vec<ScoreColumn>,
        layout: Vec<usize>,
        probabilities: Vec<f64>,
    ) -> ScoreTable {
        let columns = columns.into_iter().map(|column| (column, OnceCell::new())).collect();
        let shared = Rc::new(Shared { rows, columns, layout, probabilities });
        ScoreTable { shared, targets: SmallVec::new() }
    }

    /// A table of `rows` rows with `width` scores each. `score` is called with a row and a position.
    pub fn from_fn(
        rows: usize,
        width: usize,
        score: impl Fn(usize, usize) -> Score,
        probabilities: Vec<f64>,
    ) -> ScoreTable {
        let column =
            |position| ScoreColumn::Exact((0..rows).map(|row| score(row, position)).collect());
        ScoreTable::new(rows, (0..width).map(column).collect(), (0..width).collect(), probabilities)
    }

    /// The same rows, with other `targets` for some columns.
    pub fn aimed_at(&self, targets: &[(usize, Target)]) -> ScoreTable {
        ScoreTable { shared: self.shared.clone(), targets: targets.into() }
    }

    /// The probability that a row is true.
    #[inline]
    pub fn probability(&self, row: usize) -> f64 {
        self.shared.probabilities.get(row).copied().unwrap_or(1.0)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shared.rows
    }

    #[inline]
    fn target<'a>(&'a self, column: usize, own: &'a Target) -> &'a Target {
        self.targets.iter().find(|(other, _)| *other == column).map_or(own, |(_, target)| target)
    }

    /// The exact scores of a row.
    #[inline(always)]
    pub fn vector(&self, row: usize) -> ScoreList {
        let score = |column: usize| match &self.shared.columns[column].0 {
            ScoreColumn::Distances(values, own) => {
                values.get(row).unwrap_or(Value::Missing).distance(self.target(column, own))
            }
            other => other.get(row),
        };
        score_list(self.shared.layout.len(), |position| score(self.shared.layout[position]))
    }

    /// A row's value in each column of distances.
    pub fn aimed_values(&self, row: usize) -> impl Iterator<Item = Value<'_>> {
        self.shared.columns.iter().filter_map(move |(column, _)| match column {
            ScoreColumn::Distances(values, _) => Some(values.get(row).unwrap_or(Value::Missing)),
            _ => None,
        })
    }

    /// The leading score of each dimension of `shape`, roughly.
    pub fn axes(&self, shape: &Shape) -> SmallVec<[Axis<'_>; 8]> {
        let axis = |column: usize| {
            let (scores, rough) = &self.shared.columns[column];
            let target = match scores {
                ScoreColumn::Distances(_, own) => Some(self.target(column, own)),
                _ => None,
            };
            Axis {
                values: rough.get_or_init(|| scores.rough(self.rows())),
                target: target.map(|[low, high]| (low.to_f64() as f32, high.to_f64() as f32)),
            }
        };
        shape.dimensions().iter().map(|span| axis(self.shared.layout[span.start])).collect()
    }

    /// The columns of a table whose scores are all classes.
    pub fn classes(&self) -> impl Iterator<Item = Cow<'_, [Class]>> {
        self.shared.columns.iter().map(|(column, _)| match column {
            ScoreColumn::Classes(classes) => classes[..self.rows()].into(),
            other => (0..self.rows()).map(|row| other.get(row).coarse() as Class).collect(),
        })
    }
}
