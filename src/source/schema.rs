//! What a job reads from each row, and how its inputs are written.

use serde::{Deserialize, Serialize};

use crate::kernel::sls::btg::Domain;
use crate::model::{Spelling, inert};
use crate::query::condition::Condition;
use crate::query::field::Fields;
use crate::query::preferences::Query;

/// The kind of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Delimited text.
    Csv,
    /// One JSON object a line.
    Jsonl,
    /// One JSON document.
    Json,
    /// A Twitter recording in any shape.
    Tweets,
}

/// What to do with a row that lacks a preference's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    /// Rank the value below all others.
    #[default]
    Worst,
    /// Leave the row out.
    Skip,
    /// Treat the row as a bad one.
    Error,
}

/// What the user has said of the inputs' form. The rest is settled from the start of each.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    pub format: Option<Format>,
    pub delimiter: Option<u8>,
    pub columns: Option<Vec<String>>,
    pub decimal_comma: bool,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// The keys that lead to the records of a document.
    pub records: Option<Vec<String>>,
    pub max_record: usize,
    pub block_size: usize,
}

/// Where a row's time comes from.
#[derive(Clone, Debug)]
pub enum Timing {
    /// Rows need no time.
    None,
    /// These fields, joined by spaces.
    Fields(Vec<usize>),
    /// This field in tweets. Other rows have no time of their own.
    OfTweets(usize),
}

/// The fields of a job, and the part that each plays. Parts name fields by position.
#[derive(Clone, Debug)]
pub struct Schema {
    /// The query's fields come first.
    pub fields: Fields,
    /// Fields from here on are defaults, which an input need not have.
    pub required: usize,
    pub query: Query,
    pub condition: Option<Condition>,
    pub key: Option<usize>,
    pub id: usize,
    pub latest_by: Option<usize>,
    pub timing: Timing,
    pub missing: Missing,
    pub skip_bad_rows: bool,
    pub spelling: Spelling,
    pub dialect: Dialect,
    /// Where SLS applies, rows are scored as nodes of this lattice.
    pub domain: Option<Domain>,
}

impl Schema {
    /// For an unknown field that `--where` compares with: how to write it as text instead.
    pub fn quoting_advice(&self, field: usize) -> Option<String> {
        let text = inert(&self.fields[field].name);
        self.condition
            .as_ref()?
            .compares_with(field)
            .then(|| format!("in --where, text goes in single quotes: '{text}'"))
    }

    /// The fields that hold the time of a row of the given kind.
    pub fn time_fields(&self, tweets: bool) -> &[usize] {
        match &self.timing {
            Timing::Fields(fields) => fields,
            Timing::OfTweets(field) if tweets => std::slice::from_ref(field),
            _ => &[],
        }
    }
}
