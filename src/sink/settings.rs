//! What to write, and where.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};

use super::destination::Target;
use super::file::FileTarget;
use super::store::database::Database;
use crate::kernel::plan::Goal;
use crate::model::{Interrupt, Row, Spelling};
use crate::net::health::Health;
use crate::query::schema::Schema;
use crate::source::layout::Layout;

#[derive(Clone)]
pub struct OutputSettings {
    pub schema: Arc<Schema>,
    pub spelling: Spelling,
    pub goal: Goal,
    /// Whether the result is the size and the hypervolume of each skyline.
    pub is_measure: bool,
    /// For `measure`: whether the job has no `--reference`, and whether it has `--normalize`.
    pub chooses_reference: bool,
    pub normalizes: bool,
    /// Whether the job has `--within`.
    pub has_near_rows: bool,
    /// For a page: the command that runs this job with another query.
    pub rerun: Arc<Rerun>,
    /// Set for each side of `compare`: the channel that gets the final result instead of `target`.
    pub keeper: Option<Keeper>,
    /// The command and the query, as a title.
    pub title: String,
    pub target: Target,
    /// `None` leaves the choice between rows and JSON Lines until the inputs are known.
    pub format: Option<OutputFormat>,
    pub emit: Emit,
    pub timed: bool,
    pub has_tumbling_windows: bool,
    pub shortlist: Shortlist,
    pub partitioned: bool,
    /// Whether each line names its query.
    pub has_queries: bool,
    /// Whether `--comment` is given.
    pub has_comment_flag: bool,
    /// Whether the lines of a final result are the elements of one JSON array.
    pub is_array: bool,
    pub rejects: Option<FileTarget>,
    pub late: Option<FileTarget>,
    /// The path of the undo log, for a checkpointed feed whose target cannot be truncated, such as a pipe or a topic.
    pub undo_log: Option<PathBuf>,
    pub plot: Option<FileTarget>,
    pub storage: Option<Storage>,
    /// Whether a signal leaves the table and the `-o` file as they were. True for a job over finished files without a
    /// checkpoint, which can simply be run again.
    pub is_all_or_nothing: bool,
    pub health: Arc<Health>,
    /// Whether to show progress and the current result on the terminal.
    pub panel: bool,
    /// The size of the inputs, if it is known.
    pub input_bytes: Option<u64>,
    pub interrupt: Interrupt,
    /// The number of the signal that asks the job to stop, or 0.
    pub signal: Arc<AtomicUsize>,
}

/// A command line, cut in two where its query belongs.
#[derive(Default, Serialize)]
pub struct Rerun {
    /// Both are quoted for a POSIX shell. They are empty if the page is to show only the query.
    pub before: String,
    pub after: String,
    /// The names that `--let` has taken.
    #[serde(skip)]
    pub lets: Vec<String>,
}

/// A channel for a job's settings, the layouts of its inputs and the rows of its final result.
pub type Keeper = Sender<(Arc<OutputSettings>, Vec<Layout>, Vec<Row>)>;

/// What is written of the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Emit {
    /// The last result.
    Final,
    /// Each row that enters or leaves.
    Changes,
    /// The whole result, whenever it differs.
    Snapshots,
    /// Each id that enters or leaves.
    Members,
}

/// Which rows of each key's whole result are written.
#[derive(Clone, Default)]
pub struct Shortlist {
    pub pick: Option<usize>,
    /// One for each preference, or none where all are 1.
    pub weights: Vec<f64>,
    pub limit: Option<usize>,
}

/// The form of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OutputFormat {
    /// The winning rows as they were read, under their header.
    Rows,
    /// Aligned columns, for people.
    Table,
    /// One JSON object a line.
    Jsonl,
    /// For spreadsheets.
    Csv,
    /// A table for a pull request or a report.
    Markdown,
    /// The directed skyline graph, for Graphviz.
    Dot,
}

/// The database table of `--store`.
#[derive(Clone)]
pub struct Storage {
    pub database: Arc<dyn Database>,
    pub table: String,
    /// Whether the table accumulates tumbling windows, instead of holding the current result.
    pub has_windows: bool,
    /// The options that tell this job's windows from another job's.
    pub owner: Options,
    /// Compares an earlier owner's options with this job's, and describes the first one whose meaning differs.
    pub difference: fn(&Options, &Options) -> Option<String>,
}

/// Options by their flags' names, as text.
pub type Options = BTreeMap<String, String>;

impl OutputFormat {
    pub fn is_table(self) -> bool {
        matches!(self, OutputFormat::Table | OutputFormat::Markdown)
    }
}
