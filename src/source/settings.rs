//! The user's options for reading the inputs.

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
    /// The keys that lead to the records. A `*` stands for every member or element.
    pub keys: Vec<String>,
    /// Whether the path ends in `*`, so that the records may be the values of an object.
    pub takes_values: bool,
}

/// The user's options for reading the inputs. Whatever they leave open is detected from the start of each input.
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

    /// The prefix that marks a line as a comment. Such a line is never a row.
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

/// The size of a block, in bytes. With many queries, it adapts to how much memory their rows of a block take.
#[derive(Debug)]
pub struct BlockSize {
    usual: usize,
    allowed: RangeInclusive<usize>,
    now: AtomicUsize,
    /// The upper limit for `now`, which rises with the number of queries.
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

    /// The block size for input that is cut up all at once, before `adapt` can learn from any block.
    pub fn ahead(&self) -> usize {
        self.get().max(self.most.load(Ordering::Relaxed) / 16)
    }

    /// Adjusts the size after a block of `size` bytes has produced `bytes` of rows, where `room` bytes are available.
    ///
    /// The new size would just fill `room`, but it grows to at most eight times `size`.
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
    /// These settings, extended to the fields that the queries have `asked` for. Also resets the shared block size.
    pub fn with(&self, asked: &Arc<Asked>) -> InputSettings {
        let BlockSize { usual, allowed, most, .. } = &*self.block_size;
        // Every query adds a fixed cost to each block, so more queries allow larger blocks. But every query may also
        // keep all rows of a block, so blocks start smaller.
        most.store((usual * (1 + asked.queries / 250)).min(*allowed.end()), Ordering::Relaxed);
        self.block_size.set(16 * usual / (16 + asked.queries));
        InputSettings { demand: Arc::new(self.demand.with(asked.clone())), ..self.clone() }
    }
}
