//! What the user has said of the inputs.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use crate::model::Spelling;
use crate::query::demand::Asked;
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
    pub block_size: Arc<BlockSize>,
}

/// How much of an input a worker takes at a time. It follows the job's queries as they change.
#[derive(Debug)]
pub struct BlockSize {
    usual: usize,
    allowed: RangeInclusive<usize>,
    now: AtomicUsize,
}

impl BlockSize {
    pub fn new(usual: usize, allowed: RangeInclusive<usize>) -> Arc<BlockSize> {
        Arc::new(BlockSize {
            usual,
            now: usual.clamp(*allowed.start(), *allowed.end()).into(),
            allowed,
        })
    }

    pub fn get(&self) -> usize {
        self.now.load(Ordering::Relaxed)
    }
}

impl InputSettings {
    /// The same, with what many queries have `asked` for.
    pub fn with(&self, asked: &Arc<Asked>) -> InputSettings {
        let BlockSize { usual, allowed, now } = &*self.block_size;
        // Each query that a block meets costs something, and each row that it keeps takes memory.
        let larger = (usual * (1 + asked.queries / 500)).min(*allowed.end());
        now.store((larger / (1 + asked.load / 4)).max(*allowed.start()), Ordering::Relaxed);
        InputSettings { demand: Arc::new(self.demand.with(asked.clone())), ..self.clone() }
    }
}
