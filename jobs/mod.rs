//! A job: its options, the plan that follows from them, and the dataflow that runs it.

pub mod builder;
mod checks;
mod compare;
mod connecting;
mod context;
mod dataflow;
mod emitting;
mod feeder;
mod file;
mod fingerprint;
mod folders;
mod history;
mod hosts;
mod inputs;
pub mod job;
mod leader;
mod lookups;
mod old_job;
pub mod options;
mod outputs;
mod plan;
mod pools;
mod query_file;
mod query_lines;
mod query_list;
mod query_sources;
mod reading;
mod rebuild;
mod replay;
mod resume;
pub mod run;
mod secrets;
mod serving;
mod settings;
mod side_tables;
mod storing;
pub mod stream;
mod table_archive;
mod timekeeper;
mod timing;
mod used_files;
mod values;
mod watchdog;
mod writing;

/// The job that runs when no command is given.
pub const BUNDLED: &str = include_str!("olympics.toml");
