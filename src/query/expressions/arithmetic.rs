//! Arithmetic on columns.
//!
//! All rows first go through a plain loop over floats. The few rows for which that may be wrong are then recomputed
//! one by one: those with a missing or unreadable value, and those whose result is NaN or at least 2⁵³ in size. So
//! `9007199254740992 + 1` is exact. Whole numbers are exact up to 64 bits, and are floats beyond that.

use smallvec::SmallVec;

use super::function::Function;
use crate::model::Value::Time;
use crate::model::{Column, EXACT_WHOLE, Number, Score, Tick, Value, Values};

/// The mean radius of the earth.
const EARTH_KM: f64 = 6371.0088;

/// Applies a function of numbers.
pub fn calculate(function: Function, arguments: &[Column]) -> Column {
    let rows = arguments[0].len();
    let floats: Option<Vec<&[f64]>> = arguments.iter().map(Column::as_floats).collect();
    let (results, redone): (Vec<f64>, Vec<usize>) = match floats {
        Some(floats) => {
            let results = in_floats(function, &floats);
            let is_doubtful = |float: &f64| !(0.0..EXACT_WHOLE).contains(&float.abs());
            let any = results.iter().fold(false, |any, float| any | is_doubtful(float));
            let doubtful =
                (0..if any { rows } else { 0 }).filter(|&row| is_doubtful(&results[row]));
            let redone = doubtful.chain(arguments.iter().flat_map(Column::gaps)).collect();
            (results, redone)
        }
        None => (vec![0.0; rows], (0..rows).collect()),
    };
    let mut column = Column::new(Values::Floats(results));
    for row in redone {
        let values: Result<SmallVec<[Value; 4]>, _> =
            arguments.iter().map(|column| column.get(row)).collect();
        column.set(row, values.map(|values| exactly(function, &values)));
    }
    column
}

fn in_floats(function: Function, columns: &[&[f64]]) -> Vec<f64> {
    #[inline(always)]
    fn pairwise(columns: &[&[f64]], function: Function) -> Vec<f64> {
        columns[0].iter().zip(columns[1]).map(|(&a, &b)| float(function, &[a, b])).collect()
    }
    // Each operator gets a loop of its own, which the compiler can vectorise.
    match function {
        Function::Add => pairwise(columns, Function::Add),
        Function::Subtract => pairwise(columns, Function::Subtract),
        Function::Multiply => pairwise(columns, Function::Multiply),
        Function::Divide => pairwise(columns, Function::Divide),
        _ => {
            let mut arguments = vec![0.0; columns.len()];
            let result = |row: usize| {
                for (argument, column) in arguments.iter_mut().zip(columns) {
                    *argument = column[row];
                }
                float(function, &arguments)
            };
            (0..columns[0].len()).map(result).collect()
        }
    }
}

/// NaN stands for a missing result.
#[inline(always)]
fn float(function: Function, arguments: &[f64]) -> f64 {
    match (function, arguments) {
        (Function::Add, &[a, b]) => a + b,
        (Function::Subtract, &[a, b]) => a - b,
        (Function::Multiply, &[a, b]) => a * b,
        (Function::Divide, &[a, b]) if b != 0.0 => a / b,
        (Function::Abs, &[x]) => x.abs(),
        (Function::Sqrt, &[x]) => x.sqrt(),
        (Function::Ln, &[x]) => x.ln(),
        (Function::Log10, &[x]) => x.log10(),
        (Function::Exp, &[x]) => x.exp(),
        (Function::Pow, &[base, exponent]) => base.powf(exponent),
        (Function::Round, &[x]) => x.round(),
        (Function::Round, &[x, decimals]) => {
            let scale = 10f64.powi(decimals.abs() as i32);
            let rounded = if decimals < 0.0 {
                (x / scale).round() * scale
            } else {
                (x * scale).round() / scale
            };
            if rounded.is_finite() { rounded } else { x }
        }
        (Function::Floor, &[x]) => x.floor(),
        (Function::Least, _) => arguments.iter().copied().fold(f64::NAN, f64::min),
        (Function::Greatest, _) => arguments.iter().copied().fold(f64::NAN, f64::max),
        (Function::DistanceKm, &[lat1, lon1, lat2, lon2]) => {
            let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
            let across = lat1.to_radians().cos() * lat2.to_radians().cos() * haversine(lon2 - lon1);
            2.0 * EARTH_KM * (haversine(lat2 - lat1) + across).clamp(0.0, 1.0).sqrt().asin()
        }
        _ => f64::NAN,
    }
}

/// Applies `function` to the values of one row. Unlike `float`, it handles missing values, times, and whole numbers
/// that a float cannot hold.
fn exactly(function: Function, values: &[Value]) -> Value<'static> {
    let present = values.iter().filter_map(|value| Some((Score::lowest(value.number()?), value)));
    let chosen = |(_, value): (Score, &Value)| value.without_text();
    let shifted = |tick: Tick, seconds: f64| {
        let nanoseconds = seconds * 1e9;
        (nanoseconds.abs() < 1e20).then(|| Time(tick + nanoseconds.round() as Tick))
    };
    let result = match (function, values) {
        (Function::Least, _) => present.min_by_key(|&(score, _)| score).map(chosen),
        (Function::Greatest, _) => present.max_by_key(|&(score, _)| score).map(chosen),
        (Function::Subtract, &[Time(a), Time(b)]) => {
            Some(Value::Number(((a - b) as f64 / 1e9).into()))
        }
        (Function::Subtract, &[Time(tick), Value::Number(by)]) => shifted(tick, -by.nearest),
        (Function::Add, &[Time(tick), Value::Number(by)] | &[Value::Number(by), Time(tick)]) => {
            shifted(tick, by.nearest)
        }
        _ => of_numbers(function, values).map(Value::Number),
    };
    result.unwrap_or(Value::Missing)
}

/// Computes exactly if all values are whole and the result fits in 64 bits, and otherwise with floats.
fn of_numbers(function: Function, values: &[Value]) -> Option<Number> {
    let whole = |value: &Value| if let Time(_) = value { None } else { value.number()?.as_whole() };
    let wholes: Option<SmallVec<[i128; 4]>> = values.iter().map(whole).collect();
    let exact = match (function, wholes.as_deref()) {
        (Function::Add, Some(&[a, b])) => Some(a + b),
        (Function::Subtract, Some(&[a, b])) => Some(a - b),
        (Function::Multiply, Some(&[a, b])) => a.checked_mul(b),
        (Function::Abs, Some(&[x])) => Some(x.abs()),
        (Function::Round | Function::Floor, Some(&[x] | &[x, 0..=i128::MAX])) => Some(x),
        _ => None,
    };
    exact.map(Number::whole).filter(|exact| exact.as_whole().is_some()).or_else(|| {
        let floats: Option<SmallVec<[f64; 4]>> = values.iter().map(|value| value.float()).collect();
        Some(float(function, &floats?)).filter(|result| !result.is_nan()).map(Number::from)
    })
}
