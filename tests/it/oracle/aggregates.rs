//! `--aggregate`: the sums or worst values of every set of rows, in exact decimals.

use num_bigint::BigInt;
use serde_json::{Value, json};

use super::Oracle;
use super::lives::Fate;
use super::order::Rating;
use super::results::subsets;
use crate::scenario::Rule;

/// Enough for the least float.
const PLACES: i32 = 345;

/// The shortest decimal of a rating, times ten to the [`PLACES`].
fn exact(rating: &Rating) -> BigInt {
    let &Rating::Value(float, above) = rating else { unreachable!("missing values are skipped") };
    let power = |exponent: i32| BigInt::from(10).pow((PLACES + exponent) as u32);
    if float.fract() == 0.0 && float.abs() < 1e30 {
        return power(0) * (float as i128 + above);
    }
    let text = format!("{float:e}");
    let (digits, exponent) = text.split_once('e').unwrap();
    let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    power(exponent.parse::<i32>().unwrap() - places)
        * digits.replace('.', "").parse::<i128>().unwrap()
}

impl Oracle<'_> {
    /// In each preference, a number of which less is better.
    fn aggregate(&self, members: &[usize]) -> Vec<BigInt> {
        let of_term = |term: usize| {
            let values = members.iter().map(|&row| match &self.lives[row].fate {
                Fate::Ranked(ratings) => exact(&ratings[term]),
                fate => unreachable!("{fate:?} is in a group"),
            });
            if self.scenario.aggregate == Some("sum") {
                values.sum()
            } else {
                values.max().unwrap()
            }
        };
        (0..self.scenario.query.terms.len()).map(of_term).collect()
    }

    /// Tells whether the aggregate of a group is undominated among all sets of `k` rows.
    pub(super) fn is_kept(&self, live: &[usize], k: usize) -> impl Fn(&[usize]) -> bool {
        let sets = self.scenario.aggregate.map(|_| subsets(live, k)).unwrap_or_default();
        let all: Vec<Vec<BigInt>> = sets.iter().map(|set| self.aggregate(set)).collect();
        move |group| {
            all.is_empty() || {
                let own = self.aggregate(group);
                !all.iter()
                    .any(|other| *other != own && other.iter().zip(&own).all(|(a, b)| a <= b))
            }
        }
    }

    /// As floats.
    pub(super) fn aggregate_json(&self, members: &[usize]) -> Value {
        let value = |(cost, term): (BigInt, &crate::scenario::Term)| {
            let value = if let Rule::Max(_) = term.rule { -cost } else { cost };
            json!(format!("{value}e-{PLACES}").parse::<f64>().unwrap())
        };
        self.aggregate(members).into_iter().zip(&self.scenario.query.terms).map(value).collect()
    }
}
