//! Counts of what became of the rows, for warnings and the closing summary.

use std::collections::BTreeMap;
use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::clock::Tick;
use super::problem::Cause;
use super::score::Score;

/// Counts for a block, or for all so far. Checkpoints store these by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub rows: u64,
    /// Stream notices, which are not rows.
    pub notices: u64,
    /// Lines above a repeated header, which are not rows either.
    pub titles: u64,
    /// Comment lines, which are not rows. Neither are `unit_lines`, the lines of units under a header.
    #[serde(default)]
    pub comments: u64,
    #[serde(default)]
    pub unit_lines: u64,
    /// Totals that were left out.
    #[serde(default)]
    pub totals: u64,
    /// Last records that were cut off, and so left out.
    #[serde(default)]
    pub cut_off: u64,
    /// Tweets that were delivered again. They count as rows, but are not ranked.
    #[serde(default)]
    pub repeats: u64,
    /// Messages that a server has sent again. They do not count as rows.
    #[serde(default)]
    pub sent_again: u64,
    /// Messages without a value that were skipped. Those that retracted a key are in `retractions`, and also count
    /// as rows and as filtered.
    #[serde(default)]
    pub tombstones: u64,
    #[serde(default)]
    pub retractions: u64,
    /// Rows that a table of `--lookup` had nothing for.
    #[serde(default)]
    pub unmatched: u64,
    /// Rows of the old skyline that `compare` has found lost.
    #[serde(skip)]
    pub lost: u64,
    /// Rows that `--where` left out.
    pub filtered: u64,
    /// Rows left out as bad or by `--missing skip`, by cause.
    pub skipped: BTreeMap<Cause, u64>,
    /// Further rows that some queries of `--queries` have skipped for such causes.
    #[serde(default)]
    pub skipped_by_some: u64,
    /// What was wrong with the first bad row.
    pub first_bad: Option<String>,
    /// Rows that lack the value of some preference.
    pub incomplete: u64,
    /// For each of the job's fields, whether any row has it.
    pub present: Vec<bool>,
    pub preferences: Vec<Observed>,
    /// Rows that joined behind the watermark. `expired_on_arrival` counts those that had expired by then.
    pub late: u64,
    pub expired_on_arrival: u64,
    pub latest: Option<Lateness>,
}

/// Statistics of the values of one preference, for warnings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    pub rated: u64,
    pub missing: u64,
    /// How many values were times rather than numbers.
    pub times: u64,
    /// The text of the first value, and its score unless that was before a checkpoint.
    pub first: Option<String>,
    pub first_score: Option<Score>,
    /// Whether any later value got a different score from the first.
    pub varied: bool,
}

/// The row that lagged most behind the newest time before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lateness {
    pub lag: Tick,
    pub newest: Newest,
}

/// The newest time so far, and the place of the row that has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Newest {
    pub time: Tick,
    pub place: String,
    /// The newest time before that row.
    #[serde(default)]
    pub before: Option<Tick>,
    /// When the row arrived, if that was on a live input and within a minute of the row's own time.
    #[serde(default)]
    pub came: Option<Tick>,
}

impl Newest {
    pub fn new(time: Tick, place: String, before: Option<Tick>) -> Newest {
        Newest { time, place, before, came: None }
    }
}

impl Counts {
    /// Adds the counts of a later block.
    pub fn absorb(&mut self, later: Counts) {
        self.rows += later.rows;
        self.notices += later.notices;
        self.sent_again += later.sent_again;
        self.titles += later.titles;
        self.comments += later.comments;
        self.unit_lines += later.unit_lines;
        self.totals += later.totals;
        self.cut_off += later.cut_off;
        self.repeats += later.repeats;
        self.tombstones += later.tombstones;
        self.retractions += later.retractions;
        self.filtered += later.filtered;
        self.unmatched += later.unmatched;
        self.skipped_by_some += later.skipped_by_some;
        for (cause, rows) in later.skipped {
            *self.skipped.entry(cause).or_default() += rows;
        }
        self.first_bad = self.first_bad.take().or(later.first_bad);
        self.incomplete += later.incomplete;
        self.present.resize(self.present.len().max(later.present.len()), false);
        self.present.iter_mut().zip(later.present).for_each(|(present, also)| *present |= also);
        let count = self.preferences.len().max(later.preferences.len());
        self.preferences.resize(count, Observed::default());
        zip(&mut self.preferences, later.preferences).for_each(|(own, later)| own.absorb(later));
        self.late += later.late;
        self.expired_on_arrival += later.expired_on_arrival;
        let lag = |latest: &Option<Lateness>| latest.as_ref().map(|latest| latest.lag);
        if lag(&later.latest) > lag(&self.latest) {
            self.latest = later.latest;
        }
    }
}

impl Observed {
    pub fn absorb(&mut self, later: Observed) {
        self.rated += later.rated;
        self.missing += later.missing;
        self.times += later.times;
        self.varied |= later.varied;

        if self.first.is_none() {
            (self.first, self.first_score) = (later.first, later.first_score);
        } else if later.first.is_some() {
            self.varied |= self.first != later.first && self.first_score != later.first_score;
        }
    }
}
