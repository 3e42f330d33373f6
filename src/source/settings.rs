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
    /// Debezium's change events.
    Debezium,
}

/// Where the records of a document are.
#[derive(Clone, Debug)]
pub struct RecordsPath {
    /// A `*` among them stands for each member or element.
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
    /// Whether a message's key, topic and time are kept even if the job does not read them, since a later query may.
    pub keeps_envelopes: bool,
    pub max_record: usize,
    pub block_size: Arc<BlockSize>,
}

/// How much of an input a worker takes at a time. With many queries, it follows what they keep of a block.
#[derive(Debug)]
pub struct BlockSize {
    usual: usize,
    allowed: RangeInclusive<usize>,
    now: AtomicUsize,
    /// The most that is of use to the job's queries.
    most: AtomicUsize,
}

impl BlockSize {
    pub fn new(usual: usize, allowed: RangeInclusive<usize>) -> Arc<BlockSize> {
        let now = usual.clamp(*allowed.start(), *allowed.end());
        Arc::new(BlockSize { usual, now: now.into(), most: now.into(), allowed })
    }

    pub fn get(&self) -> usize {
        self.now.load(Ordering::Relaxed)
    }

    /// Whether neither `--block-size` nor `--max-state` keeps blocks small.
    pub fn is_free(&self) -> bool {
        self.allowed.start() < self.allowed.end() && *self.allowed.end() >= 4 << 20
    }

    /// The size for rows that are all cut before any is worked on.
    pub fn ahead(&self) -> usize {
        self.get().max(self.most.load(Ordering::Relaxed) / 16)
    }

    /// Learns that a block of this `size` has made rows of so many `bytes`, where there is `room` for so many.
    pub fn adapt(&self, size: usize, bytes: usize, room: usize) {
        let fitting = (size as f64 * room as f64 / bytes.max(1) as f64) as usize;
        self.set(fitting.min(self.get().max(8 * size)));
    }

    fn set(&self, size: usize) {
        let size = size.min(self.most.load(Ordering::Relaxed)).max(*self.allowed.start());
        self.now.store(size, Ordering::Relaxed);
    }
}

impl InputSettings {
    /// The same, with what many queries have `asked` for.
    pub fn with(&self, asked: &Arc<Asked>) -> InputSettings {
        let BlockSize { usual, allowed, most, .. } = &*self.block_size;
        // Each query that a block meets costs something, and each may keep all its rows.
        most.store((usual * (1 + asked.queries / 250)).min(*allowed.end()), Ordering::Relaxed);
        self.block_size.set(16 * usual / (16 + asked.queries));
        InputSettings { demand: Arc::new(self.demand.with(asked.clone())), ..self.clone() }
    }
}
