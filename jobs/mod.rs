//! A job: its options, the plan that follows from them, and the dataflow that runs it.

pub mod description;
pub mod queries;
pub mod recovery;
pub mod running;
pub mod setup;
pub mod tables;

/// The job that runs when no command is given.
pub const BUNDLED: &str = include_str!("olympics.toml");
