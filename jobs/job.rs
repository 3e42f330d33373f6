//! Every option of a job. Each is a flag, and a key of the same name in a job file.

use std::path::PathBuf;

use clap::{ArgAction, ValueEnum};
use serde::{Deserialize, Serialize};

use super::values::{Lateness, Period, Size, many, one};
use crate::model::Ties;
use crate::sink::settings::OutputFormat;
use crate::source::generate::Sample;
use crate::source::schema::{Format, Missing};

/// Defines the words that an option takes.
macro_rules! choices {
    ($name:ident: $($word:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($word),* }
    };
}
choices!(Command: Skyline, Layers, Groups, Why);

choices!(OnError: Fail, Skip);
choices!(Emit: Final, Changes);
choices!(TimeUnit: S, Ms, Us, Ns);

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
    #[serde(deserialize_with = "many", alias = "input")]
    pub(crate) inputs: Vec<PathBuf>,
    /// The id that `why` asks about.
    #[arg(skip)]
    #[serde(deserialize_with = "one")]
    pub(crate) target: Option<String>,

    /// What is better, such as 'price min, rating max'
    #[arg(short, long, help_heading = "Query")]
    pub(crate) query: Option<String>,
    /// A separate result for each value of this field
    #[arg(long, value_name = "FIELD", help_heading = "Query")]
    pub(crate) by: Option<String>,
    /// Keep only rows that pass, such as "lang = 'en' and likes > 0"
    #[arg(long = "where", value_name = "EXPR", help_heading = "Query")]
    #[serde(rename = "where")]
    pub(crate) condition: Option<String>,
    /// The field that names a row [default: id, else the row number]
    #[arg(long, value_name = "FIELD", help_heading = "Query")]
    pub(crate) id: Option<String>,
    /// What to do with a missing value [default: worst]
    #[arg(long, help_heading = "Query")]
    pub(crate) missing: Option<Missing>,
    /// Another spelling of a missing value, such as -200; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Query")]
    #[serde(deserialize_with = "many")]
    pub(crate) null: Vec<String>,

    /// Keep rows that fewer than K others beat [default: 1]
    #[arg(long, value_name = "K", help_heading = "Result")]
    pub(crate) band: Option<u32>,
    /// Which of equal rows to show [default: all]
    #[arg(long, help_heading = "Result")]
    pub(crate) ties: Option<Ties>,
    /// Only the first L layers
    #[arg(long, value_name = "L", help_heading = "Result")]
    pub(crate) depth: Option<u32>,
    /// Whole layers until there are at least N rows
    #[arg(long, value_name = "N", help_heading = "Result")]
    pub(crate) top: Option<u32>,
    /// Give each row's direct dominators
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true", help_heading = "Result")]
    pub(crate) parents: Option<bool>,
    /// The number of rows in a group
    #[arg(short, help_heading = "Result")]
    pub(crate) k: Option<u32>,
    /// Count the groups without enumerator them
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true", help_heading = "Result")]
    pub(crate) count: Option<bool>,
    /// Only the N groups that beat the most other rows
    #[arg(long, value_name = "N", help_heading = "Result")]
    pub(crate) best: Option<u32>,
    /// Ask about this time, or this number of rows, instead of the end
    #[arg(long, value_name = "TIME", help_heading = "Result")]
    #[serde(deserialize_with = "one")]
    pub(crate) at: Option<String>,

    /// Report after every N rows [default: 1000]
    #[arg(long, value_name = "N", help_heading = "Time")]
    pub(crate) chunk: Option<u64>,
    /// Only the last N rows are live
    #[arg(long, value_name = "N", help_heading = "Time")]
    pub(crate) window_rows: Option<u64>,
    /// A row is live for this long, such as 10m
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    #[serde(deserialize_with = "one")]
    pub(crate) window: Option<Period>,
    /// Report only at multiples of this [default: at every change]
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    #[serde(deserialize_with = "one")]
    pub(crate) slide: Option<Period>,
    /// The field with a row's time; Date,Time joins two
    #[arg(long, value_name = "FIELD", help_heading = "Time")]
    pub(crate) time: Option<String>,
    /// How times are written, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "PATTERN", help_heading = "Time")]
    pub(crate) time_format: Option<String>,
    /// The unit of epoch numbers [default: by their size]
    #[arg(long, value_name = "UNIT", help_heading = "Time")]
    pub(crate) time_unit: Option<TimeUnit>,
    /// The zone of times that name none, such as Europe/Rome [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, help_heading = "Time")]
    pub(crate) time_zone: Option<String>,
    /// How long to wait for rows out of order, or `all` [default: 0]
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    #[serde(deserialize_with = "one")]
    pub(crate) lateness: Option<Lateness>,
    /// A row replaces the earlier one with the same value of this field
    #[arg(long, value_name = "FIELD", help_heading = "Time")]
    pub(crate) latest_by: Option<String>,

    /// The kind of input [default: by name and first record]
    #[arg(long, help_heading = "Input")]
    pub(crate) format: Option<Format>,
    /// What separates cells: one character, `tab` or `space` [default: from the header]
    #[arg(long, value_name = "CHAR", help_heading = "Input")]
    pub(crate) delimiter: Option<String>,
    /// Names for the columns of an input without a header
    #[arg(long, value_name = "A,B,C", help_heading = "Input")]
    #[serde(deserialize_with = "many")]
    pub(crate) columns: Vec<String>,
    /// Read 1,234 as a number between 1 and 2
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true", help_heading = "Input")]
    pub(crate) decimal_comma: Option<bool>,
    /// The text encoding, such as windows-1252 [default: UTF-8, or by the byte order mark]
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub(crate) encoding: Option<String>,
    /// The array in a JSON document that holds the rows
    #[arg(long, value_name = "PATH", help_heading = "Input")]
    pub(crate) records: Option<String>,
    /// What to do with a row that cannot be read [default: fail]
    #[arg(long, value_name = "ACTION", help_heading = "Input")]
    pub(crate) on_error: Option<OnError>,
    /// Keep skipped rows in this file
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub(crate) rejects: Option<PathBuf>,
    /// Keep reading the last input as it grows or is rotated
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true", help_heading = "Input")]
    pub(crate) follow: Option<bool>,
    /// Replay a recording at X times its own pace
    #[arg(long, value_name = "X", help_heading = "Input")]
    pub(crate) speed: Option<f64>,
    /// Read a bundled, generated recording instead of files
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub(crate) generated: Option<Sample>,
    /// A property for the Kafka client, such as security.protocol=ssl; repeatable
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Input")]
    #[serde(deserialize_with = "many")]
    pub(crate) kafka: Vec<String>,

    /// Write to this file, in the format of its extension, or to kafka://HOST:PORT/TOPIC
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub(crate) output: Option<PathBuf>,
    /// The last result, or each change [default: changes with a window, --follow or Kafka]
    #[arg(long, help_heading = "Output")]
    pub(crate) emit: Option<Emit>,
    /// The format [default: table on a terminal, else rows or jsonl]
    #[arg(long, value_name = "FORMAT", help_heading = "Output")]
    pub(crate) to: Option<OutputFormat>,
    /// Draw the last result
    #[arg(long, value_name = "FILE.svg", help_heading = "Output")]
    pub(crate) plot: Option<PathBuf>,
    /// Show the job on a live page, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS", help_heading = "Output")]
    #[serde(deserialize_with = "one")]
    pub(crate) serve: Option<String>,
    /// Keep the page up after the job has ended, until interrupted
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true", help_heading = "Output")]
    pub(crate) keep_serving: Option<bool>,

    /// Save progress here, so that the same command resumes
    #[arg(long, value_name = "DIR", help_heading = "Long runs")]
    pub(crate) checkpoint: Option<PathBuf>,
    /// The time between checkpoints [default: 5s]
    #[arg(long, value_name = "DURATION", help_heading = "Long runs")]
    #[serde(deserialize_with = "one")]
    pub(crate) checkpoint_every: Option<Period>,
    /// The most memory for a process's rows [default: 4GB]
    #[arg(long, value_name = "SIZE", help_heading = "Long runs")]
    #[serde(deserialize_with = "one")]
    pub(crate) max_state: Option<Size>,
    /// The most groups in a report [default: 10000000]
    #[arg(long, value_name = "N", help_heading = "Long runs")]
    pub(crate) max_groups: Option<u64>,
    /// The longest record [default: 64MB]
    #[arg(long, value_name = "SIZE", help_heading = "Long runs")]
    #[serde(deserialize_with = "one")]
    pub(crate) max_record: Option<Size>,

    /// Threads in each process [default: the cores; 1 in a cluster]
    #[arg(short, long, value_name = "N", help_heading = "Runtime")]
    pub(crate) workers: Option<usize>,
    /// Processes in the cluster [default: the host file's length, else 1]
    #[arg(short = 'n', long, value_name = "N", help_heading = "Runtime")]
    pub(crate) processes: Option<usize>,
    /// This process's number, from 0
    #[arg(short, long, value_name = "N", help_heading = "Runtime")]
    pub(crate) process: Option<usize>,
    /// One host:port a line [default: localhost, from port 2101]
    #[arg(short, long, value_name = "FILE", help_heading = "Runtime")]
    pub(crate) hostfile: Option<PathBuf>,
    /// Each process reads its own inputs
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true", help_heading = "Runtime")]
    pub(crate) partitioned: Option<bool>,
    /// Stop waiting for a partition that is silent this long [default: 60s]
    #[arg(long, value_name = "DURATION", help_heading = "Runtime")]
    #[serde(deserialize_with = "one")]
    pub(crate) idle_timeout: Option<Period>,
    /// How long to wait for the other processes to start [default: 60s]
    #[arg(long, value_name = "DURATION", help_heading = "Runtime")]
    #[serde(deserialize_with = "one")]
    pub(crate) connect_timeout: Option<Period>,
    /// How long a process may be unresponsive [default: 10s]
    #[arg(long, value_name = "DURATION", help_heading = "Runtime")]
    #[serde(deserialize_with = "one")]
    pub(crate) peer_timeout: Option<Period>,
    /// The input that a worker takes at a time; results do not depend on it [default: 1MiB, or half with -w 1]
    #[arg(long, value_name = "SIZE", help_heading = "Runtime")]
    #[serde(deserialize_with = "one")]
    pub(crate) block_size: Option<Size>,
    /// Log the plan
    #[arg(short, long, action = ArgAction::Set, num_args = 0, default_missing_value = "true", help_heading = "Runtime")]
    pub(crate) verbose: Option<bool>,
}
