//! A job, which is its options.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::options::{
    Command, InputOptions, LongRunOptions, OutputOptions, QueryOptions, ResultOptions,
    RuntimeOptions, TimeOptions,
};
use super::values::{many, one};
use crate::checkpoint::state::Progress;
use crate::sink::caller::Caller;
use crate::sink::settings::Keeper;
use crate::source::typed::table::Rows;
use crate::writer::succession::Bequest;

/// A job, as a job file describes it: the inputs, the query, the result wanted and where it goes.
///
/// ```no_run
/// let job = skystream::Job::from_toml(r#"
///     command = "skyline"
///     inputs = ["hotels.csv"]
///     query = "price min, distance min"
///     output = "best.jsonl"
/// "#)?;
/// println!("{}", job.run()?);
/// # Ok::<(), skystream::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Job {
    #[arg(skip)]
    pub(crate) command: Option<Command>,
    #[arg(skip)]
    #[serde(deserialize_with = "many")]
    pub(crate) inputs: Vec<PathBuf>,
    /// The id that `why` asks about.
    #[arg(skip)]
    #[serde(deserialize_with = "one")]
    pub(crate) target: Option<String>,
    /// The job file that it was read from.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
    /// The program that gives the rows and takes the results, if one does.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) caller: Option<Caller>,
    /// What a program gives in place of the file of `--queries`.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) query_rows: Option<Vec<Rows>>,
    /// What takes its result, if it is one side of `compare`.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) keeper: Option<Keeper>,
    /// What the two sides of `compare` share, so that their values are judged together.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) other_side: Option<Arc<Mutex<Option<Progress>>>>,

    /// If it is the old job of a rebuild: the directory of its checkpoint, and where its result goes.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) heir: Option<(PathBuf, Sender<Bequest>)>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) query: QueryOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) result: ResultOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) time: TimeOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) input: InputOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) output: OutputOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) long_run: LongRunOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) runtime: RuntimeOptions,
}

impl Job {
    pub(crate) fn accepts_queries(&self) -> bool {
        self.output.accept_queries == Some(true)
    }

    /// Whether the job has named queries, from `--queries` or `--accept-queries`, instead of the one query of `-q`.
    pub(crate) fn has_queries(&self) -> bool {
        self.query.queries.is_some() || self.accepts_queries()
    }

    /// The checkpoint directory that the job resumes from, if any.
    pub(in crate::jobs) fn saved_in(&self) -> Option<&Path> {
        self.heir
            .as_ref()
            .map(|(directory, _)| directory)
            .or(self.long_run.checkpoint.as_ref())
            .map(PathBuf::as_path)
    }

    /// Every option that is a path.
    pub(in crate::jobs) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let OutputOptions { path, plot, store, .. } = &mut self.output;
        let others = [
            &mut self.query.queries,
            &mut self.input.rejects,
            &mut self.input.late,
            &mut self.input.cert,
            &mut self.input.key,
            &mut self.long_run.checkpoint,
            &mut self.runtime.hostfile,
        ];
        self.inputs
            .iter_mut()
            .chain(self.input.lookup.iter_mut().map(|lookup| &mut lookup.file))
            .chain([path, plot, store].into_iter().chain(others).flatten())
    }
}
