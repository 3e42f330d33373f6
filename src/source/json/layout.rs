//! The layout of one JSON input.

use serde::{Deserialize, Serialize};

use crate::model::Conventions;

/// Ends each record in the blocks of a document, where a record may contain line breaks.
pub const RECORD_END: u8 = 0x1e;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonLayout {
    /// Whether records come from a document, and so may span lines.
    pub document: bool,
    pub tweets: bool,
    /// Whether the records are events from Bluesky's Jetstream.
    #[serde(default)]
    pub bluesky: bool,
    /// Whether the records are Debezium's change events.
    #[serde(default)]
    pub debezium: bool,
    /// The paths at which the first records have a real JSON array, as opposed to a string that may contain one.
    #[serde(default)]
    pub lists: Vec<String>,
    /// Paths found in the first records, to suggest for a misspelt field.
    pub paths: Vec<String>,
    /// How many of the leading `paths` come from the first record. It is 0 for posts and change events.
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
