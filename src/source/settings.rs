//! What the user has said of the inputs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::Spelling;
use crate::query::demand::Demand;

/// The kind of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum InputFormat {
    /// Delimited text.
    Csv,
    /// One JSON object a line.
    Jsonl,
    /// One JSON document.
    Json,
    /// A Twitter recording in any shape.
    Tweets,
}

/// Where the records of a document are.
#[derive(Clone, Debug)]
pub struct RecordsPath {
    pub keys: Vec<String>,
    /// Whether it ends in `*`, so that the records may be the values of an object.
    pub takes_values: bool,
}

/// What the user has said of the inputs' form. The rest is settled from the start of each.
#[derive(Clone, Debug)]
pub struct InputSettings {
    pub demand: Arc<Demand>,
    pub spelling: Spelling,
    pub format: Option<InputFormat>,
    /// Whether records are taken as they are, even if they have a known envelope.
    pub is_plain: bool,
    pub delimiter: Option<u8>,
    pub columns: Option<Vec<String>>,
    pub decimal_comma: bool,

    /// What begins a line that is never a row.
    pub comment: Option<String>,
    pub sheet: Option<String>,
    /// Whether an input may lack a field that another has.
    pub missing_columns: bool,
    /// Whether the job may have more than one input.
    pub several_inputs: bool,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub records: Option<RecordsPath>,
    pub max_record: usize,
    pub block_size: usize,
}
