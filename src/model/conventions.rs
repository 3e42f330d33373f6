//! What the start of an input settles about values that could be read in two ways.

use serde::{Deserialize, Serialize};

/// How an input writes fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    /// `1.5`.
    #[default]
    Point,
    /// `1,5`.
    Comma,
    /// Both: JSON's own numbers have a point, whatever its strings have.
    Either,
}

/// Checkpoints store this by its names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conventions {
    /// The decimal mark, if a value has proved it. The other mark then groups thousands.
    pub proven_mark: Option<DecimalMark>,
}
