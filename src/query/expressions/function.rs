//! The operators and functions of expressions.

use crate::kernel::accumulator::Reduction;
use crate::kernel::accumulator::Reduction::{Avg, Max, Min, Quantile, Sum};

/// Makes a value of the values of its arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Add,
    Subtract,
    Multiply,
    Divide,
    Abs,
    Sqrt,
    Ln,
    Log10,
    Exp,
    Pow,
    Round,
    Floor,
    Least,
    Greatest,
    DistanceKm,
    If,
    Coalesce,
    Length,
    Lower,
    Fold,
    Contains,
    WithUnit,
    Concat,
    SplitPart,
    /// Its second argument is an `Expr::Pattern`.
    Extract,
    Merit(Merit),
    /// A reduction over the elements of one list, such as `list_sum`.
    OfList(Reduction),
    /// True, or else missing, for `count_if` to count.
    IfTrue,
}

/// A value that describes a row's place on its front. Only `--select` and `--sort` can use one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Merit {
    Contribution,
    Crowding,
    Compromise,
}

impl Merit {
    pub const ALL: [Merit; 3] = [Merit::Contribution, Merit::Crowding, Merit::Compromise];

    /// The position under which the cells of a result offer the value. No real field has such a position.
    pub fn field(self) -> usize {
        usize::MAX / 2 + self as usize
    }
}

/// For each function: its usage as messages show it, and its least and greatest number of arguments. The parser
/// takes the function's name from the start of the usage.
pub const FUNCTIONS: [(&str, Function, usize, usize); 29] = [
    ("abs(x)", Function::Abs, 1, 1),
    ("sqrt(x)", Function::Sqrt, 1, 1),
    ("ln(x)", Function::Ln, 1, 1),
    ("log10(x)", Function::Log10, 1, 1),
    ("exp(x)", Function::Exp, 1, 1),
    ("pow(base, exponent)", Function::Pow, 2, 2),
    ("round(x) or round(x, decimals)", Function::Round, 1, 2),
    ("floor(x)", Function::Floor, 1, 1),
    ("least(a, b, …)", Function::Least, 1, usize::MAX),
    ("greatest(a, b, …)", Function::Greatest, 1, usize::MAX),
    ("distance_km(lat1, lon1, lat2, lon2)", Function::DistanceKm, 4, 4),
    ("if(condition, then, else)", Function::If, 3, 3),
    ("coalesce(a, b, …)", Function::Coalesce, 1, usize::MAX),
    ("length(x)", Function::Length, 1, 1),
    ("lower(x)", Function::Lower, 1, 1),
    ("fold(x)", Function::Fold, 1, 1),
    ("contains(x, 'part')", Function::Contains, 2, 2),
    ("with_unit(x, unit)", Function::WithUnit, 2, 2),
    ("concat(a, b, …)", Function::Concat, 1, usize::MAX),
    ("split_part(x, '/', 3)", Function::SplitPart, 3, 3),
    ("extract(x, '([0-9]+)GB')", Function::Extract, 2, 2),
    ("contribution()", Function::Merit(Merit::Contribution), 0, 0),
    ("crowding()", Function::Merit(Merit::Crowding), 0, 0),
    ("compromise()", Function::Merit(Merit::Compromise), 0, 0),
    ("list_min(x)", Function::OfList(Min), 1, 1),
    ("list_max(x)", Function::OfList(Max), 1, 1),
    ("list_sum(x)", Function::OfList(Sum), 1, 1),
    ("list_avg(x)", Function::OfList(Avg), 1, 1),
    ("list_median(x)", Function::OfList(Quantile(0.5)), 1, 1),
];

pub const REDUCTIONS: [(&str, Reduction); 11] = [
    ("count", Reduction::Count),
    ("count_if", Reduction::Count),
    ("sum", Reduction::Sum),
    ("avg", Reduction::Avg),
    ("min", Reduction::Min),
    ("max", Reduction::Max),
    ("first", Reduction::First),
    ("last", Reduction::Last),
    ("median", Quantile(0.5)),
    ("quantile", Quantile(0.5)),
    ("stddev", Reduction::Stddev),
];
