//! The checks that doubt an input, and `--as-is`, which turns them off.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// One check. Checkpoints store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Totals,
    Sentinels,
    Repeats,
    Units,
    Comments,
    Keys,
}

const CHECKS: [Check; 6] =
    [Check::Totals, Check::Sentinels, Check::Repeats, Check::Units, Check::Comments, Check::Keys];

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// The checks that are turned off, one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AsIs(u8);

impl AsIs {
    pub const ALL: AsIs = AsIs((1 << CHECKS.len()) - 1);

    /// Whether the job runs this check.
    pub fn checks(self, check: Check) -> bool {
        self.0 & 1 << check as u8 == 0
    }

    pub fn union(self, other: AsIs) -> AsIs {
        AsIs(self.0 | other.0)
    }
}

/// Parses the comma-separated names of the checks to turn off. `true` turns off all checks, and `false` none.
impl FromStr for AsIs {
    type Err = String;

    fn from_str(text: &str) -> Result<AsIs, String> {
        let mut all = AsIs::default();
        for name in text.split(',').map(|name| name.trim().to_lowercase()) {
            match CHECKS.into_iter().find(|check| check.to_string() == name) {
                Some(check) => all.0 |= 1 << check as u8,
                None if name == "true" => all = AsIs::ALL,
                None if name == "false" => {}
                None => {
                    let names = CHECKS.map(|check| check.to_string());
                    return Err(format!("the checks are {}", names.join(", ")));
                }
            }
        }
        Ok(all)
    }
}

impl fmt::Display for AsIs {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = CHECKS.into_iter().filter(|&check| !self.checks(check));
        match *self {
            AsIs::ALL => out.write_str("true"),
            AsIs(0) => out.write_str("false"),
            _ => out.write_str(&Vec::from_iter(names.map(|check| check.to_string())).join(",")),
        }
    }
}

impl Serialize for AsIs {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
