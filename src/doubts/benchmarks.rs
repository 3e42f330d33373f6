//! The summaries that Google Benchmark writes among its runs, and declares with `run_type`.
//!
//! `BM_sort_stddev` is no run that took very little time, so summaries are left out. If a benchmark
//! has only summaries, its mean and its median stand for it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::model::{Check, InputCells};
use crate::query::demand::Demand;

const COLUMNS: [&str; 4] = ["run_type", "aggregate_name", "run_name", "name"];
/// A summary follows its runs, so only the last benchmarks are remembered.
const REMEMBERED: usize = 1000;

/// The columns to read as well, if an input with these `names` is Google Benchmark's. A job that
/// itself chooses rows by their kind gets all of them.
pub fn columns(names: &[String], demand: &Demand) -> Vec<String> {
    let is_declared = names.iter().any(|name| name == COLUMNS[0]);
    let chooses = COLUMNS[..2].iter().any(|name| demand.tells_rows_apart_by(name));
    let is_checked = is_declared && !chooses && demand.as_is.checks(Check::Totals);
    COLUMNS.iter().filter(|_| is_checked).map(|&name| name.to_owned()).collect()
}

/// What a row declares itself to be, with a hash of its benchmark's name.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Declared {
    Run(u64),
    /// A mean or a median.
    Typical(u64),
    OtherSummary,
}

/// What the first `rows` declare. `fields` has the positions of the [`columns`].
pub fn declared(cells: &dyn InputCells, rows: usize, fields: &[usize]) -> Vec<(usize, Declared)> {
    let Ok(fields) = <[usize; 4]>::try_from(fields) else { return Vec::new() };
    let of_row = |row| {
        let [kind, summary, benchmark, name] = fields.map(|field| cells.text(row, field));
        // Older versions write no `run_name`, and add `_mean` to the name.
        let stem = name.strip_suffix(summary).and_then(|stem| stem.strip_suffix(b"_"));
        let benchmark = if benchmark.is_empty() { stem.unwrap_or(name) } else { benchmark };
        let hash = XxHash3_64::oneshot(benchmark);
        match (kind, summary) {
            (b"iteration", _) => Some((row, Declared::Run(hash))),
            (b"aggregate", b"mean" | b"median") => Some((row, Declared::Typical(hash))),
            (b"aggregate", [_, ..]) => Some((row, Declared::OtherSummary)),
            _ => None,
        }
    };
    (0..rows).filter_map(of_row).collect()
}

/// The last benchmarks that have had runs. Checkpoints store this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Runs(VecDeque<u64>);

impl Runs {
    /// Takes in the next row, and returns whether to leave it out.
    pub fn is_summary(&mut self, row: Declared) -> bool {
        match row {
            Declared::Run(benchmark) => {
                if self.0.front() != Some(&benchmark) {
                    self.0.push_front(benchmark);
                    self.0.truncate(REMEMBERED);
                }
                false
            }
            Declared::Typical(benchmark) => self.0.contains(&benchmark),
            Declared::OtherSummary => true,
        }
    }
}
