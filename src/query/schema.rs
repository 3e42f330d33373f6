//! What a job reads from each row.

use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::field::Fields;
use super::preferences::Query;
use crate::model::inert;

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
