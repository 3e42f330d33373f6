//! How likely a row or a group is to be in a result.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::value::Value;

/// The float that is nearest to an exact chance.
// Stored as the float's bits, which for a non-negative float have the same order as the float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Chance(u64);

impl Chance {
    /// The chance of every result in a job without probabilities.
    pub const CERTAIN: Chance = Chance(1f64.to_bits());

    /// For people: three significant digits.
    pub fn brief(self) -> String {
        let rounded: f64 = format!("{:.2e}", f64::from(self)).parse().unwrap_or_default();
        Chance::from(rounded).to_string()
    }
}

impl From<f64> for Chance {
    fn from(chance: f64) -> Chance {
        Chance(chance.abs().to_bits())
    }
}

impl From<Chance> for f64 {
    fn from(chance: Chance) -> f64 {
        f64::from_bits(chance.0)
    }
}

impl fmt::Display for Chance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        Value::Number(f64::from(*self).into()).write(&mut text);
        out.write_str(&String::from_utf8_lossy(&text))
    }
}
