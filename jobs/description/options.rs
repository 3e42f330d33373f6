//! The options of a job, in groups. Each is a flag, and a key of the same name in a job file.

use std::path::PathBuf;

use clap::{ArgAction, ValueEnum};
use serde::{Deserialize, Serialize};

use super::values::{
    AllowedLateness, Beat, LeastChance, Lookup, Period, Rebuild, Room, Secret, Size, listed, many,
    one,
};
use crate::model::{AsIs, GroupAggregate, Ties};
use crate::query::scoring::preference::Missing;
use crate::sink::settings::{Emit, OutputFormat};
use crate::source::generate::Sample;
use crate::source::settings::InputFormat;

/// Defines the words that an option takes.
macro_rules! choices {
    ($name:ident: $($word:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($word),* }
    };
}
choices!(Command: Skyline, Layers, Groups, Why, Measure, Compare);

choices!(OnError: Fail, Skip);
choices!(Start: Oldest, Newest);

choices!(TimeUnit: S, Ms, Us, Ns, Spreadsheet);

/// What is better, and which rows take part.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Query", about = None)]
pub struct QueryOptions {
    /// What is better, such as 'price min, rating max'
    #[arg(
        short = 'q',
        id = "query",
        long = "query",
        value_name = "QUERY",
        allow_hyphen_values = true
    )]
    #[serde(rename = "query")]
    pub preferences: Option<String>,
    /// In place of -q: a table of many, with the columns name, query and, if wanted, where and having
    #[arg(long, value_name = "FILE")]
    pub queries: Option<PathBuf>,
    /// Name an expression, such as 'cost = 3 * input + output'; repeatable
    #[arg(long = "let", id = "let", value_name = "NAME = EXPR")]
    #[serde(rename = "let", deserialize_with = "many")]
    pub lets: Vec<String>,
    /// A separate result for each value of this, such as lang,verified or 'each(hashtags)'
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    pub by: Option<String>,
    /// Compare entities, one for each value of this, by aggregates such as avg(temp)
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    pub per: Option<String>,
    /// Keep only entities that pass, such as 'count() >= 3'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    pub having: Option<String>,
    /// Keep only rows that pass, such as "lang = 'en' and likes > 0"
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Each row is true only with this probability, from 0 to 1; needs --threshold
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    #[serde(deserialize_with = "one")]
    pub probability: Option<String>,
    /// Keep what has at least this chance of being true and unbeaten, such as 0.3
    #[arg(long, value_name = "Q", allow_hyphen_values = true)]
    #[serde(deserialize_with = "one")]
    pub threshold: Option<LeastChance>,
    /// The field that names a row [default: id, else the row number]
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    pub id: Option<String>,
    /// What to do with a missing value [default: worst]
    #[arg(long)]
    pub missing: Option<Missing>,
    /// Another spelling of a missing value, such as -200; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[serde(deserialize_with = "many")]
    pub null: Vec<String>,
}

/// What is wanted of the rows. Each of these belongs to one command.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Result", about = None)]
pub struct ResultOptions {
    /// Keep rows that fewer than K others beat [default: 1]
    #[arg(long, value_name = "K")]
    pub band: Option<u32>,
    /// Which of equal rows to show [default: all]
    #[arg(long)]
    pub ties: Option<Ties>,
    /// Also keep rows that would be on the front if they were this much better, such as 5% or 20,0
    #[arg(long, value_name = "A,B", allow_hyphen_values = true)]
    #[serde(deserialize_with = "listed")]
    pub within: Option<String>,
    /// Only the first L layers
    #[arg(long, value_name = "L")]
    pub depth: Option<u32>,
    /// Whole layers until there are at least N rows
    #[arg(long, value_name = "N")]
    pub top: Option<u32>,
    /// Give each row's direct dominators
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub parents: Option<bool>,
    /// The number of rows in a group
    #[arg(short)]
    pub k: Option<u32>,
    /// Count the groups without listing them
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub count: Option<bool>,
    /// Only the N groups that beat the most other rows, or with --probability are likeliest
    #[arg(long, value_name = "N")]
    pub best: Option<u32>,
    /// Only groups whose sums, or worst values, no other group's beat
    #[arg(long)]
    pub aggregate: Option<GroupAggregate>,
    /// Ask about this time, or this number of rows, instead of the end
    #[arg(long, value_name = "TIME")]
    #[serde(deserialize_with = "one")]
    pub at: Option<String>,
    /// The point up to which volumes are measured: a value for each preference, such as 500,30 [default: just behind the final fronts; contribution() needs one]
    #[arg(long, value_name = "A,B", allow_hyphen_values = true)]
    #[serde(deserialize_with = "listed")]
    pub reference: Option<String>,
    /// Scale each preference to the range of the final fronts
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub normalize: Option<bool>,
    /// A line for each value of this, such as generation, over the rows up to that value
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    pub along: Option<String>,
    /// By how much a row may be worse and still cover another, such as 5% or 2ms,0 [default: 0]
    #[arg(long, value_name = "A,B", allow_hyphen_values = true)]
    #[serde(deserialize_with = "listed")]
    pub tolerance: Option<String>,
}

/// Which rows are live, and when results are reported.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Time", about = None)]
pub struct TimeOptions {
    /// Report after every N rows [default: 1000]
    #[arg(long, value_name = "N")]
    pub chunk: Option<u64>,
    /// Only the last N rows are live
    #[arg(long, value_name = "N")]
    pub window_rows: Option<u64>,
    /// A row is live for this long, such as 10m
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub window: Option<Period>,
    /// One result for each period of this length, such as 5m or 1d
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub tumble: Option<Beat>,
    /// Report only at multiples of this [default: at every change]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub slide: Option<Beat>,
    /// The field with a row's time; Date,Time joins two
    #[arg(id = "time", long = "time", value_name = "FIELD")]
    #[serde(rename = "time")]
    pub field: Option<String>,
    /// How times are written, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "PATTERN")]
    pub time_format: Option<String>,
    /// The unit of epoch numbers, or a spreadsheet's day numbers [default: by their size]
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<TimeUnit>,
    /// The zone of times that name none, such as Europe/Rome [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub time_zone: Option<String>,
    /// How long to wait for rows out of order, or `all` [default: all for files, 0 for live inputs]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub lateness: Option<AllowedLateness>,
    /// A row replaces the earlier one with the same value of this field
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    pub latest_by: Option<String>,
}

/// How the inputs are read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Input", about = None)]
pub struct InputOptions {
    /// Give each row the fields of a table's row, such as 'sensors.csv on sensor' for sensors.room; repeatable
    #[arg(long, value_name = "FILE [as NAME] on COLUMN [= EXPR]")]
    #[serde(deserialize_with = "many")]
    pub lookup: Vec<Lookup>,
    /// The kind of input [default: by name and first record]
    #[arg(long)]
    pub format: Option<InputFormat>,
    /// What separates cells: one character, `tab` or `space` [default: from the header]
    #[arg(long, value_name = "CHAR")]
    pub delimiter: Option<String>,
    /// Names for the columns of an input without a header
    #[arg(long, value_name = "A,B,C")]
    #[serde(deserialize_with = "many")]
    pub columns: Vec<String>,
    /// Read 1,234 as a number between 1 and 2
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub decimal_comma: Option<bool>,
    /// Read 1,234 as a number above a thousand
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub thousands: Option<bool>,
    /// Pass over every line that begins with this, such as '#'
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub comment: Option<String>,
    /// The sheet of a workbook, or the heading of a Markdown table; '*' joins such tables [default: the first that has the fields]
    #[arg(long, value_name = "NAME")]
    #[serde(deserialize_with = "one")]
    pub sheet: Option<String>,
    /// Take a field that an input lacks, and another has, as missing
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub missing_columns: Option<bool>,
    /// Turn off checks of the input: totals, sentinels, repeats, units, comments, keys; alone, all of them
    #[arg(long, value_name = "CHECK,…", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(deserialize_with = "many")]
    pub as_is: Vec<AsIs>,
    /// The text encoding, such as windows-1252 [default: UTF-8, or by the byte order mark]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// The array in a JSON document or message that holds the rows; 'models.*' takes an object's values
    #[arg(long, value_name = "PATH")]
    pub records: Option<String>,
    /// What to do with a row that cannot be read [default: fail]
    #[arg(long, value_name = "ACTION")]
    pub on_error: Option<OnError>,
    /// Keep skipped rows in this file
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// Keep the rows that were dropped as late in this file
    #[arg(long, value_name = "FILE")]
    pub late: Option<PathBuf>,
    /// A row more than this ahead of the newest time so far is a bad row [default: the window, if also ahead of the clock]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub max_lead: Option<Period>,
    /// Where a Kafka job without a checkpoint begins; `newest` also lets Jetstream go on past a cursor that it refuses [default: oldest]
    #[arg(long, value_name = "WHERE")]
    pub start: Option<Start>,
    /// A header for an HTTP or WebSocket input, or @FILE with such lines; repeatable
    #[arg(long, value_name = "NAME: VALUE")]
    #[serde(deserialize_with = "many")]
    pub header: Vec<Secret>,
    /// A message for a WebSocket after each connection, such as a subscription, or @FILE; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[serde(deserialize_with = "many")]
    pub send: Vec<Secret>,
    /// The name of the MQTT session [default: a random one, kept in the checkpoint]
    #[arg(long, value_name = "NAME")]
    #[serde(deserialize_with = "one")]
    pub client_id: Option<String>,
    /// A client certificate for the input's server, in PEM
    #[arg(long, value_name = "FILE")]
    pub cert: Option<PathBuf>,
    /// The key of --cert, in PEM [default: in the certificate's file]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Keep reading the last input as it grows or is rotated, or ask an HTTP server again
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub follow: Option<bool>,
    /// With --follow: the time between HTTP requests [default: the answer's max-age, else 10s]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub poll: Option<Period>,
    /// Replay a recording at X times its own pace
    #[arg(long, value_name = "X")]
    pub speed: Option<f64>,
    /// Read a bundled, generated recording instead of files
    #[arg(long, value_name = "NAME")]
    pub generated: Option<Sample>,
    /// A property for the Kafka client, such as security.protocol=ssl; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    #[serde(deserialize_with = "many")]
    pub kafka: Vec<Secret>,
}

impl InputOptions {
    /// The checks that any `--as-is` turns off.
    pub fn as_is(&self) -> AsIs {
        self.as_is.iter().fold(AsIs::default(), |all, &more| all.union(more))
    }
}

/// Where results go.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Output", about = None)]
pub struct OutputOptions {
    /// Write to this file, in the format of its extension, or to kafka://HOST:PORT/TOPIC
    #[arg(short = 'o', id = "output", long = "output", value_name = "FILE")]
    #[serde(rename = "output")]
    pub path: Option<PathBuf>,
    /// Also keep the current result in a table of this SQLite file, or at postgres://… or 'host=… dbname=…'
    #[arg(long, value_name = "DATABASE")]
    pub store: Option<PathBuf>,
    /// The table of --store; in PostgreSQL it may be SCHEMA.NAME [default: front]
    #[arg(long, value_name = "NAME")]
    pub table: Option<String>,
    /// What to write [default: changes with a window or an endless input; else final]
    #[arg(long)]
    pub emit: Option<Emit>,
    /// With --emit members: report only what has lasted this long
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub hold: Option<Period>,
    /// Write only these fields or expressions of a row, typed; 'x as y' names one
    #[arg(long, value_name = "A,B", allow_hyphen_values = true)]
    #[serde(deserialize_with = "listed")]
    pub select: Option<String>,
    /// Order each key's result, such as 'likes max, time'
    #[arg(long, value_name = "ORDER", allow_hyphen_values = true)]
    #[serde(deserialize_with = "listed")]
    pub sort: Option<String>,
    /// Only the first N of each key's result
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// N rows that stand for each key's skyline: its knee, then the most different
    #[arg(long, value_name = "N")]
    pub pick: Option<usize>,
    /// How much each preference counts in --pick and compromise(), such as 3,1 [default: all 1]
    #[arg(long, value_name = "W,W", allow_hyphen_values = true)]
    #[serde(deserialize_with = "listed")]
    pub weights: Option<String>,
    /// The format [default: table on a terminal, else rows or jsonl]
    #[arg(long, value_name = "FORMAT")]
    pub to: Option<OutputFormat>,
    /// Draw the last result, as a picture (.svg) or a page to explore (.html)
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Serve a live page and the HTTP interface, such as on 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    #[serde(deserialize_with = "one")]
    pub serve: Option<String>,
    /// In place of -q: take queries over HTTP while the job runs; needs --serve and SKYSTREAM_TOKEN
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub accept_queries: Option<bool>,
    /// Keep the page up after the job has ended, until interrupted
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub keep_serving: Option<bool>,
}

/// Checkpoints and limits.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Long runs", about = None)]
pub struct LongRunOptions {
    /// Save progress here, so that the same command resumes
    #[arg(long, value_name = "DIR")]
    pub checkpoint: Option<PathBuf>,
    /// The time between checkpoints [default: 5s]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub checkpoint_every: Option<Period>,
    /// If the job differs from its checkpoint, compute its state anew; =partial does so even if rows are gone
    #[arg(long, value_name = "partial", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(deserialize_with = "one")]
    pub rebuild: Option<Rebuild>,
    /// The most disk for the window's rows, which new queries and --rebuild read; 0 keeps none [default: 1GB]
    #[arg(long, value_name = "SIZE")]
    #[serde(deserialize_with = "one")]
    pub history: Option<Room>,
    /// The most memory for a process's rows [default: 4GB]
    #[arg(long, value_name = "SIZE")]
    #[serde(deserialize_with = "one")]
    pub max_state: Option<Size>,
    /// The most groups in a report [default: 10000000]
    #[arg(long, value_name = "N")]
    pub max_groups: Option<u64>,
    /// The longest record [default: 64MB]
    #[arg(long, value_name = "SIZE")]
    #[serde(deserialize_with = "one")]
    pub max_record: Option<Size>,
}

/// Workers and processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Runtime", about = None)]
pub struct RuntimeOptions {
    /// Threads in each process [default: the cores; 1 in a cluster]
    #[arg(short, long, value_name = "N")]
    pub workers: Option<usize>,
    /// Processes in the cluster [default: the host file's length, else 1]
    #[arg(short = 'n', long, value_name = "N")]
    pub processes: Option<usize>,
    /// This process's number, from 0
    #[arg(short, long, value_name = "N")]
    pub process: Option<usize>,
    /// One host:port a line [default: localhost, from port 2101]
    #[arg(short, long, value_name = "FILE")]
    pub hostfile: Option<PathBuf>,
    /// Each process reads its own inputs
    #[arg(long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub partitioned: Option<bool>,
    /// Stop waiting for a partition or a connection that is silent this long [default: 60s]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub idle_timeout: Option<Period>,
    /// How long to wait for the other processes to start [default: 60s]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub connect_timeout: Option<Period>,
    /// How long a process may be unresponsive [default: 10s]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "one")]
    pub peer_timeout: Option<Period>,
    /// The input that a worker takes at a time; results do not depend on it [default: up to 4MiB, by -w and --max-state]
    #[arg(long, value_name = "SIZE")]
    #[serde(deserialize_with = "one")]
    pub block_size: Option<Size>,
    /// Log the plan
    #[arg(short, long, action = ArgAction::Set, num_args = 0, default_missing_value = "true")]
    pub verbose: Option<bool>,
}

impl LongRunOptions {
    pub fn may_rebuild(&self) -> bool {
        self.rebuild.is_some_and(|rebuild| rebuild != Rebuild::Never)
    }
}

/// The flags that belong to one command.
pub const OWN_FLAGS: [(Command, &[&str]); 6] = [
    (Command::Skyline, &["band", "ties", "within", "pick", "weights", "reference"]),
    (Command::Layers, &["depth", "top", "parents", "weights"]),
    (Command::Groups, &["k", "count", "best", "aggregate", "max-groups"]),
    (Command::Why, &["at", "target"]),
    (Command::Measure, &["reference", "normalize", "along"]),
    (Command::Compare, &["reference", "tolerance"]),
];

impl Command {
    /// Whether the flag with this long name goes with this command.
    pub fn takes(self, flag: &str) -> bool {
        let mut owners = OWN_FLAGS.iter().filter(|(_, flags)| flags.contains(&flag)).peekable();
        owners.peek().is_none() || owners.any(|(owner, _)| *owner == self)
    }

    pub fn takes_volumes(self) -> bool {
        matches!(self, Command::Measure | Command::Compare)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
