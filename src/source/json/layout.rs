//! The form of one JSON input.

use serde::{Deserialize, Serialize};

use crate::model::Conventions;

/// Ends each record of a document's block, in which line breaks mean nothing.
pub const RECORD_END: u8 = 0x1e;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonLayout {
    /// Whether records come from a document, and so may span lines.
    pub document: bool,
    pub tweets: bool,
    /// Whether they are Jetstream's events.
    #[serde(default)]
    pub bluesky: bool,
    /// Whether they are Debezium's.
    #[serde(default)]
    pub debezium: bool,
    /// The paths at which the first records have a list, and not a string that may spell one.
    #[serde(default)]
    pub lists: Vec<String>,
    /// Paths found in the first records, to suggest for a misspelt field.
    pub paths: Vec<String>,
    /// How many of those the first record has.
    #[serde(default)]
    pub first_paths: usize,
    /// A path that leads to many objects, to suggest for `--records`.
    pub array: Option<String>,
    /// The members of the first record whose names could also be read as expressions.
    #[serde(default)]
    pub odd_names: Vec<String>,
    #[serde(default)]
    pub conventions: Conventions,
}
