//! Random expressions, and their text.

use std::fmt;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::query::MOST_COLUMNS;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// A column of numbers.
    Column(usize),
    /// A column of words.
    Words(usize),
    /// One of the fields that are no column.
    Field(&'static str),
    Number(f64),
    Text(&'static str),
    True,
    /// An operator or a function, as it is typed.
    Apply(&'static str, Vec<Expr>),
    /// With one argument, or none.
    Aggregate(&'static str, Vec<Expr>),
    /// Stands for its expression by a `--let` of this name.
    Let(String, Box<Expr>),
}

/// The loosest first. `neg` is the minus of one operand.
const OPERATORS: [&[&str]; 7] = [
    &["or"],
    &["and"],
    &["not"],
    &["=", "!=", "<", "<=", ">", ">=", "is missing", "is not missing"],
    &["+", "-"],
    &["*", "/"],
    &["neg"],
];

pub fn apply<const N: usize>(name: &'static str, arguments: [Expr; N]) -> Expr {
    Expr::Apply(name, arguments.into())
}

/// A number of one row, with up to `depth` operations one upon another.
pub fn of_row(depth: u32) -> BoxedStrategy<Expr> {
    number(&row_values(), depth)
}

pub fn row_values() -> BoxedStrategy<Expr> {
    prop_oneof![
        12 => (0..MOST_COLUMNS).prop_map(Expr::Column),
        1 => Just(apply("length", [Expr::Field("sensor")])),
    ]
    .boxed()
}

pub fn aggregates() -> BoxedStrategy<Expr> {
    let names =
        select(&["sum", "avg", "min", "max", "first", "last", "count", "median", "stddev"][..]);
    let argument = prop_oneof![2 => row_values(), 1 => of_row(1)];
    let aggregate = prop_oneof![
            1 => Just(Expr::Aggregate("count", Vec::new())),
            1 => condition(&row_values(), 0).prop_map(|condition| Expr::Aggregate("count_if", vec![condition])),
    1 => prop_oneof![Just(Expr::Field("sensor")), row_values().prop_map(|value| apply("floor", [value]))].prop_map(|value| Expr::Aggregate("distinct", vec![value])),
    1 => (row_values(), select(&[0.95, 0.3, 0.0, 1.0][..])).prop_map(|(value, share)| Expr::Aggregate("quantile", vec![value, Expr::Number(share)])),
    8 => (names, argument).prop_map(|(name, argument)| Expr::Aggregate(name, vec![argument])),
        ];
    sometimes_named(aggregate)
}

pub fn number(values: &BoxedStrategy<Expr>, depth: u32) -> BoxedStrategy<Expr> {
    if depth == 0 {
        return values.clone();
    }
    let inner = number(values, depth - 1);
    let operand = prop_oneof![4 => inner.clone(), 1 => constants()].boxed();
    let call = |names: &'static [&'static str], arguments: BoxedStrategy<Vec<Expr>>| {
        (select(names), arguments).prop_map(|(name, arguments)| Expr::Apply(name, arguments))
    };
    sometimes_named(prop_oneof![
            2 => values.clone(),
            6 => call(&["+", "-", "*", "/"], vec(operand.clone(), 2).boxed()),
            2 => call(&["neg", "abs", "floor", "sqrt", "round"], vec(inner.clone(), 1).boxed()),
            2 => (0..8usize, inner).prop_map(|(form, inner)| transcendental(form, inner)),
            1 => (select(&["list_min", "list_max", "list_sum", "list_avg", "list_median", "split_part"][..]), operand.clone(), operand.clone()).prop_map(|(name, a, b)| through_text(name, [a, b])),
    2 => call(&["least", "greatest", "coalesce"], vec(operand.clone(), 2..4).boxed()),
            2 => (condition(values, depth - 1), operand.clone(), operand)
                .prop_map(|(condition, a, b)| apply("if", [condition, a, b])),
        ])
}

pub fn condition(values: &BoxedStrategy<Expr>, depth: u32) -> BoxedStrategy<Expr> {
    let left = number(values, depth.min(1));
    let right = prop_oneof![2 => constants(), 1 => values.clone()];
    let test = (select(OPERATORS[3]), left, right).prop_map(|(name, left, right)| {
        if name.starts_with("is") { apply(name, [left]) } else { apply(name, [left, right]) }
    });
    if depth == 0 {
        return test.boxed();
    }
    let inner = condition(values, depth - 1);
    sometimes_named(prop_oneof![
        3 => test,
        1 => inner.clone().prop_map(|inner| apply("not", [inner])),
        3 => (select(&["or", "or", "and"][..]), vec(inner, 2))
            .prop_map(|(name, parts)| Expr::Apply(name, parts)),
    ])
}

/// Within bounds, so that no result is infinite or too fine for the oracle's sums.
fn transcendental(form: usize, inner: Expr) -> Expr {
    let with = |name, inner, constant| apply(name, [inner, Expr::Number(constant)]);
    match form {
        0 | 1 => apply(["ln", "log10"][form], [with("+", inner, 0.37)]),
        2 => apply("exp", [with("greatest", with("least", inner, 3.0), -3.0)]),
        3..6 => with("pow", inner, [2.0, 0.5, 0.0][form - 3]),
        _ => with("round", inner, [1.0, -1.0][form - 6]),
    }
}

/// Writes two numbers into a text, and has the function `name` make one of that.
fn through_text(name: &'static str, numbers: [Expr; 2]) -> Expr {
    let [a, b] = numbers.map(|number| apply("coalesce", [number, Expr::Number(2.0)]));
    match name {
        "split_part" => apply(
            "+",
            [
                apply(
                    name,
                    [apply("concat", [a, Expr::Text("/"), b]), Expr::Text("/"), Expr::Number(2.0)],
                ),
                Expr::Number(0.0),
            ],
        ),
        _ => apply(
            name,
            [apply("concat", [Expr::Text("["), a, Expr::Text(",null,"), b, Expr::Text("]")])],
        ),
    }
}

fn constants() -> impl Strategy<Value = Expr> {
    select(&[1.0, 2.0, 0.0, 3.0, -1.0, 0.5][..]).prop_map(Expr::Number)
}

/// The name is given once the whole job is known.
fn sometimes_named(exprs: impl Strategy<Value = Expr> + 'static) -> BoxedStrategy<Expr> {
    let name = |(expr, is_named)| match expr {
        Expr::Apply(..) | Expr::Aggregate(..) if is_named => Expr::Let(String::new(), expr.into()),
        _ => expr,
    };
    (exprs, proptest::bool::weighted(0.2)).prop_map(name).boxed()
}

impl Expr {
    pub fn parts(&self) -> &[Expr] {
        match self {
            Expr::Apply(_, parts) | Expr::Aggregate(_, parts) => parts,
            Expr::Let(_, inner) => std::slice::from_ref(inner),
            _ => &[],
        }
    }

    /// All that it is made of, and then itself.
    pub fn nodes(&self) -> Vec<&Expr> {
        self.parts().iter().flat_map(Expr::nodes).chain([self]).collect()
    }

    /// In the order of [`Expr::nodes`].
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Expr)) {
        match self {
            Expr::Apply(_, parts) | Expr::Aggregate(_, parts) => {
                parts.iter_mut().for_each(|part| part.rewrite(change))
            }
            Expr::Let(_, inner) => inner.rewrite(change),
            _ => {}
        }
        change(self);
    }

    /// Whether it has no other operators, functions and aggregates than these.
    pub fn keeps_to(&self, names: &str) -> bool {
        self.nodes().into_iter().all(|node| match node {
            Expr::Apply(name, _) | Expr::Aggregate(name, _) => {
                names.split(' ').any(|allowed| allowed == *name)
            }
            _ => true,
        })
    }

    fn tightness(&self) -> usize {
        let level = match self {
            Expr::Apply(name, _) => OPERATORS.iter().position(|level| level.contains(name)),
            _ => None,
        };
        level.unwrap_or(OPERATORS.len())
    }
}

pub fn listed(exprs: &[Expr]) -> String {
    exprs.iter().map(Expr::to_string).collect::<Vec<_>>().join(", ")
}

/// With no more parentheses than it needs.
impl fmt::Display for Expr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = self.tightness();
        let part = |part: &Expr, least: usize| {
            if part.tightness() < least { format!("({part})") } else { part.to_string() }
        };
        match self {
            Expr::Column(column) | Expr::Words(column) => write!(out, "c{column}"),
            Expr::Field(name) => write!(out, "{name}"),
            Expr::Number(number) => write!(out, "{number}"),
            Expr::Text(text) => write!(out, "'{text}'"),
            Expr::True => write!(out, "true"),
            Expr::Let(name, _) => write!(out, "{name}"),
            Expr::Apply(name, parts) if own < OPERATORS.len() => match (*name, &parts[..]) {
                ("neg", [a]) => write!(out, "-{}", part(a, own + 1)),
                ("not", [a]) => write!(out, "not {}", part(a, own)),
                (_, [a, b]) => write!(out, "{} {name} {}", part(a, own), part(b, own + 1)),
                _ => write!(out, "{} {name}", part(&parts[0], own)),
            },
            Expr::Aggregate("distinct", parts) => write!(out, "count(distinct {})", parts[0]),
            Expr::Apply(name, parts) | Expr::Aggregate(name, parts) => {
                write!(out, "{name}({})", listed(parts))
            }
        }
    }
}
