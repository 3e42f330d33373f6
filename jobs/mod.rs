//! A job: its options, the plan that follows from them, and the dataflow that runs it.

mod dataflow;
mod feeder;
mod file;
mod hosts;
mod job;
mod plan;
mod reading;
mod resume;
mod run;
mod timing;
mod values;
mod writing;

pub use job::{Command, Job};
pub use run::Host;

/// The job that runs when no command is given.
pub const BUNDLED: &str = include_str!("olympics.toml");
