//! What an expression comes to, for one row or for the rows of one entity.
//!
//! Numbers are floats throughout, since the whole numbers of a scenario's formulas stay small.

use num_bigint::BigInt;
use std::collections::BTreeSet;

use super::order::present;
use crate::scenario::{Cell, Expr, Row};

#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Missing,
    Number(f64),
    Truth(bool),
    Text(String),
    List(Vec<String>),
}

use Datum::{List, Missing, Number, Text, Truth};

impl Datum {
    pub fn text(&self) -> Cell {
        match self {
            Missing => None,
            // Adding zero takes the sign from a zero.
            Number(number) => Some((number + 0.0).to_string()),
            Truth(truth) => Some(truth.to_string()),
            Text(text) => Some(text.clone()),
            List(_) => unreachable!("a list stands only in a function"),
        }
    }

    /// To `is missing` and `coalesce`. Anywhere else, `NA` is a text.
    fn is_missing(&self) -> bool {
        *self == Missing || matches!(self, Text(text) if present(&Some(text.clone())).is_none())
    }

    fn number(&self) -> f64 {
        if let &Number(number) = self { number } else { unreachable!("{self:?} is no number") }
    }
}

/// `rows` is one row, or an entity's from first to last. `None` if a value makes a row bad.
pub fn evaluate(expr: &Expr, rows: &[&Row]) -> Option<Datum> {
    let text = |cell: &Cell| cell.clone().filter(|text| !text.is_empty()).map_or(Missing, Text);
    Some(match expr {
        &Expr::Column(column) => match present(&rows[0].values[column]) {
            Some(text) => Number(text.parse().ok()?),
            None => Missing,
        },
        &Expr::Words(column) => text(&rows[0].values[column]),
        Expr::Field("id") => Text(rows[0].id.clone()),
        Expr::Field("key") => text(&rows[0].key),
        Expr::Field("sensor") => text(&rows[0].sensor),
        Expr::Field("owner") => text(&rows[0].owner),
        Expr::Field("p") => {
            present(&rows[0].probability).map_or(Missing, |text| Number(text.parse().unwrap()))
        }
        Expr::Field("passes") => {
            present(&rows[0].passes).map_or(Missing, |text| Truth(text == "true"))
        }
        Expr::Field("tags") => rows[0].tags.clone().map_or(Missing, List),
        Expr::Field(name) => unreachable!("no row has {name}"),
        &Expr::Number(number) => Number(number),
        &Expr::Text(text) => Text(text.to_owned()),
        Expr::True => Truth(true),
        Expr::Let(_, inner) => evaluate(inner, rows)?,
        Expr::Apply(name, parts) => {
            apply(name, &parts.iter().map(|part| evaluate(part, rows)).collect::<Option<Vec<_>>>()?)
        }
        Expr::Aggregate(name, parts) => {
            let value = |&row: &&Row| evaluate(parts.first().unwrap_or(&Expr::True), &[row]);
            let values = rows.iter().map(value).collect::<Option<Vec<_>>>()?;
            match parts[..] {
                [_, Expr::Number(share)] => quantile(&values, share),
                _ => reduce(name, &values),
            }
        }
    })
}

pub fn holds(condition: &Expr, rows: &[&Row]) -> Option<bool> {
    Some(evaluate(condition, rows)? == Truth(true))
}

/// The keys under which a row counts. A missing part is empty.
pub fn keys(parts: &[Expr], row: &Row) -> Option<Vec<Vec<String>>> {
    let mut keys = vec![Vec::new()];
    for part in parts {
        let texts: BTreeSet<String> = match evaluate(part, &[row])? {
            List(elements) if elements.is_empty() => [String::new()].into(),
            List(elements) => elements.into_iter().collect(),
            value => [value.text().unwrap_or_default()].into(),
        };
        let longer = |key: &Vec<String>| {
            texts
                .iter()
                .map(|text| [&key[..], std::slice::from_ref(text)].concat())
                .collect::<Vec<_>>()
        };
        keys = keys.iter().flat_map(longer).collect();
    }
    Some(keys)
}

fn apply(name: &str, values: &[Datum]) -> Datum {
    match (name, values) {
        ("if", [condition, a, b]) => if *condition == Truth(true) { a } else { b }.clone(),
        ("coalesce", _) => {
            values.iter().find(|value| !value.is_missing()).cloned().unwrap_or(Missing)
        }
        ("least", _) => reduce("min", values),
        ("greatest", _) => reduce("max", values),
        ("is missing", [value]) => Truth(value.is_missing()),
        ("is not missing", [value]) => Truth(!value.is_missing()),
        // As in SQL, one side may settle it.
        ("or", _) if values.contains(&Truth(true)) => Truth(true),
        ("and", _) if values.contains(&Truth(false)) => Truth(false),
        _ if values.contains(&Missing) => Missing,
        ("or" | "and" | "each", [value, ..]) => value.clone(),
        ("not", [Truth(truth)]) => Truth(!truth),
        ("=", [a, b]) => Truth(a == b),
        ("!=", [a, b]) => Truth(a != b),
        ("concat", _) => Text(values.iter().filter_map(Datum::text).collect()),
        ("split_part", [Text(text), Text(separator), Number(place)]) => {
            Number(text.split(separator).nth(*place as usize - 1).unwrap().parse().unwrap())
        }
        (_, [Text(list)]) if let Some(name) = name.strip_prefix("list_") => reduce(
            name,
            &Vec::from_iter(
                list.trim_matches(['[', ']'])
                    .split(',')
                    .map(|text| text.parse().map_or(Missing, Number)),
            ),
        ),
        ("length", [Text(text)]) => Number(text.chars().count() as f64),
        ("lower", [Text(text)]) => Text(text.to_lowercase()),
        ("fold", [Text(text)]) => Text(text.to_lowercase().replace([' ', '\n'], "")),
        ("lower", [List(list)]) => List(list.iter().map(|text| text.to_lowercase()).collect()),
        ("contains", [List(list), Text(text)]) => Truth(list.contains(text)),
        _ => compute(name, &values.iter().map(Datum::number).collect::<Vec<_>>()),
    }
}

fn compute(name: &str, numbers: &[f64]) -> Datum {
    let number = match (name, numbers) {
        ("<", [a, b]) => return Truth(a < b),
        ("<=", [a, b]) => return Truth(a <= b),
        (">", [a, b]) => return Truth(a > b),
        (">=", [a, b]) => return Truth(a >= b),
        ("+", [a, b]) => a + b,
        ("-", [a, b]) => a - b,
        ("*", [a, b]) => a * b,
        ("/", [_, 0.0]) => return Missing,
        ("/", [a, b]) => a / b,
        ("neg", [a]) => -a,
        ("abs", [a]) => a.abs(),
        ("floor", [a]) => a.floor(),
        ("sqrt", [a]) => a.sqrt(),
        ("ln", [a]) => a.ln(),
        ("log10", [a]) => a.log10(),
        ("exp", [a]) => a.exp(),
        ("pow", [a, b]) => a.powf(*b),
        // Halves go away from zero.
        ("round", [a]) => a.round(),
        ("round", [a, 1.0]) => (a * 10.0).round() / 10.0,
        ("round", [a, -1.0]) => (a / 10.0).round() * 10.0,
        _ => unreachable!("{name} of {numbers:?}"),
    };
    if number.is_nan() { Missing } else { Number(number) }
}

fn reduce(name: &str, values: &[Datum]) -> Datum {
    let values: Vec<&Datum> = values.iter().filter(|&value| *value != Missing).collect();
    let numbers = || values.iter().map(|value| value.number());
    match name {
        "count" => Number(values.len() as f64),
        "count_if" => Number(values.iter().filter(|&&value| *value == Truth(true)).count() as f64),
        "distinct" => {
            Number(BTreeSet::from_iter(values.iter().map(|value| value.text())).len() as f64)
        }
        "median" => quantile(&Vec::from_iter(numbers().map(Number)), 0.5),
        _ if values.is_empty() => Missing,
        "stddev" if values.len() == 1 => Missing,
        "stddev" => {
            // Over all pairs, the squared differences add up to n (n - 1) variances.
            let fixed: Vec<BigInt> =
                numbers().map(|number| ((number * 2f64.powi(80)) as i128).into()).collect();
            let squares: BigInt = (0..fixed.len())
                .flat_map(|a| (0..a).map(move |b| (a, b)))
                .map(|(a, b)| (&fixed[a] - &fixed[b]).pow(2))
                .sum();
            let pairs = (values.len() * (values.len() - 1)) as f64;
            Number((squares.to_string().parse::<f64>().unwrap() / pairs).sqrt() / 2f64.powi(80))
        }
        "first" => values[0].clone(),
        "last" => values[values.len() - 1].clone(),
        "min" => Number(numbers().fold(f64::INFINITY, f64::min)),
        "max" => Number(numbers().fold(f64::NEG_INFINITY, f64::max)),
        "sum" => Number(exact_sum(numbers())),
        "avg" => Number(exact_sum(numbers()) / values.len() as f64),
        _ => unreachable!("no aggregate is called {name}"),
    }
}

/// As numpy's `median` and `quantile`.
fn quantile(values: &[Datum], share: f64) -> Datum {
    let mut sorted: Vec<f64> =
        values.iter().filter(|&value| *value != Missing).map(Datum::number).collect();
    sorted.sort_by(f64::total_cmp);
    let Some(last) = sorted.len().checked_sub(1) else { return Missing };
    let place = last as f64 * share;
    let (low, high, part) = (sorted[place as usize], sorted[place.ceil() as usize], place.fract());
    Number(match share {
        0.5 => (low + high) / 2.0,
        _ if part < 0.5 => low + (high - low) * part,
        _ => high - (high - low) * (1.0 - part),
    })
}

/// In fixed point, so that only the last step rounds.
fn exact_sum(numbers: impl Iterator<Item = f64>) -> f64 {
    const UNIT: f64 = (1u128 << 80) as f64;
    let fixed = |number: f64| {
        assert!((number * UNIT).fract() == 0.0 && number.abs() < 1e11, "{number} does not fit");
        (number * UNIT) as i128
    };
    numbers.map(fixed).sum::<i128>() as f64 / UNIT
}
