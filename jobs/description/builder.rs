//! Describes a job in code.

use std::path::PathBuf;

use super::job::Job;
use super::options::Command;
use super::values::{Lookup, Secret};
use crate::model::Error;
use crate::net::secrets::hide;
use crate::source::typed::table::Rows;

/// Builds a [`Job`]. Any flag of the command can be set with [`option`](Self::option).
///
/// ```
/// use skystream::JobBuilder;
///
/// # let directory = tempfile::tempdir()?;
/// # let (hotels, best) = (directory.path().join("hotels.csv"), directory.path().join("best"));
/// std::fs::write(&hotels, "id,price,distance\na,60,16\nb,400,4\nc,500,8\n")?;
/// let job = JobBuilder::skyline("price min, distance min")
///     .input(&hotels)
///     .option("where", "price > 0")
///     .option("workers", 2)
///     .output(&best)
///     .build()?;
/// assert_eq!(job.run()?.rows(), 3);
/// assert_eq!(std::fs::read_to_string(&best)?, "id,price,distance\na,60,16\nb,400,4\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct JobBuilder {
    /// Holds the command and the paths. Paths bypass `options` because they need not be UTF-8.
    job: Job,
    options: Vec<(String, Secret)>,
    lookups: Vec<Lookup>,
}

impl JobBuilder {
    /// The rows that no other beats under `query`.
    pub fn skyline(query: &str) -> JobBuilder {
        JobBuilder::new(Command::Skyline, query)
    }

    /// Each row with its layer.
    pub fn layers(query: &str) -> JobBuilder {
        JobBuilder::new(Command::Layers, query)
    }

    /// The sets of `k` rows that no other such set beats.
    pub fn groups(query: &str, k: u32) -> JobBuilder {
        JobBuilder::new(Command::Groups, query).option("k", k)
    }

    /// Whether the rows with this `id` are in the skyline, and if not, what beats them.
    pub fn why(query: &str, id: &str) -> JobBuilder {
        let mut builder = JobBuilder::new(Command::Why, query);
        builder.job.target = Some(id.to_owned());
        builder
    }

    /// The size of the skyline and its hypervolume, up to a `reference` such as `"500,30"`. If `reference` is empty,
    /// the job chooses one from the final fronts.
    pub fn measure(query: &str, reference: &str) -> JobBuilder {
        let builder = JobBuilder::new(Command::Measure, query);
        if reference.is_empty() { builder } else { builder.option("reference", reference) }
    }

    /// What the skyline of the second input has lost and gained against the skyline of the first. See
    /// [`Summary::lost`](crate::Summary::lost).
    pub fn compare(query: &str) -> JobBuilder {
        JobBuilder::new(Command::Compare, query)
    }

    fn new(command: Command, query: &str) -> JobBuilder {
        let job = Job { command: Some(command), ..Job::default() };
        JobBuilder { job, options: Vec::new(), lookups: Vec::new() }.option("query", query)
    }

    /// Adds an input, to be read after those before it. Without any, standard input is read.
    pub fn input(mut self, path: impl Into<PathBuf>) -> JobBuilder {
        self.job.inputs.push(path.into());
        self
    }

    /// Writes to a file, in the format of its extension, instead of standard output.
    pub fn output(mut self, path: impl Into<PathBuf>) -> JobBuilder {
        self.job.output.path = Some(path.into());
        self
    }

    /// Sets the flag with this long name, as in `option("window", "10m")`. A flag without a value takes `true` or
    /// `false`. For a repeatable flag, call this once for each value. Setting `queries` replaces the builder's one
    /// query.
    pub fn option(mut self, name: &str, value: impl ToString) -> JobBuilder {
        self.options.push((name.to_owned(), Secret(value.to_string())));
        self
    }

    /// As `--lookup`, with a table in memory. `on` is its column, or `COLUMN = EXPR`.
    pub fn lookup(mut self, name: &str, table: Vec<Rows>, on: &str) -> JobBuilder {
        self.lookups.push(Lookup { rows: Some(table), ..Lookup::new(name, name, on) });
        self
    }

    /// As `--queries`, with a table in memory. It takes the place of the one query.
    pub fn queries(mut self, table: Vec<Rows>) -> JobBuilder {
        self.job.query_rows = Some(table);
        self.option("queries", "queries")
    }

    /// The job, ready to [`run`](Job::run).
    ///
    /// # Errors
    ///
    /// If an option is unknown, has a bad value, or does not go with the others.
    pub fn build(mut self) -> Result<Job, Error> {
        use clap::{Args, FromArgMatches};
        let flags = Job::augment_args(clap::Command::new("job"))
            .no_binary_name(true)
            .disable_help_flag(true)
            .args_override_self(true)
            .mut_args(|flag| match flag.get_num_args() == Some(0.into()) {
                true => flag.num_args(1),
                false => flag,
            });
        let arguments = self.options.iter().map(|(name, Secret(value))| {
            format!("{}{name}={value}", if name.len() == 1 { "-" } else { "--" })
        });
        let given = Vec::from_iter(self.options.iter().map(|(_, Secret(value))| value.clone()));
        let usage = |error: clap::Error| {
            let message = error.to_string();
            let cause = message.split("\nUsage:").next().unwrap_or_default();
            Error::usage(hide(cause.trim_start_matches("error: ").trim_end().to_owned(), &given))
        };
        let matches = flags.try_get_matches_from(arguments).map_err(usage)?;
        self.job.update_from_arg_matches(&matches).map_err(usage)?;
        self.job.input.lookup.append(&mut self.lookups);
        if self.job.has_queries() {
            self.job.query.preferences = None;
        }
        self.job.check().map(|()| self.job)
    }
}
