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
/// How many benchmarks `Runs` remembers. A summary comes right after its runs, so older names are not needed.
const REMEMBERED: usize = 1000;

/// The extra columns that this check reads, if the column `names` show the input to be Google Benchmark's.
/// Empty if the job's condition, keys or preferences read `run_type` or `aggregate_name`: such a job gets every row.
pub fn columns(names: &[String], demand: &Demand) -> Vec<String> {
    let is_declared = names.iter().any(|name| name == COLUMNS[0]);
    let chooses = COLUMNS[..2].iter().any(|name| demand.tells_rows_apart_by(name));
    let is_checked = is_declared && !chooses && demand.as_is.checks(Check::Totals);
    if is_checked { COLUMNS.iter().map(|&name| name.to_owned()).collect() } else { Vec::new() }
}

/// What a row declares itself to be, with a hash of its benchmark's name.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Declared {
    Run(u64),
    /// A mean or a median.
    Typical(u64),
    OtherSummary,
}

/// What each of the first `rows` rows declares itself to be. `fields` has the positions of the [`columns`].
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

/// The name hashes of the most recent benchmarks that have had runs, newest first. Checkpoints store this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Runs(VecDeque<u64>);

impl Runs {
    /// Records the next row of the input, and returns whether it is a summary that must be left out.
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
