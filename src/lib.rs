//! Keeps the Pareto front (skyline) of a stream up to date, exactly, on timely dataflow.
//!
//! - [`Job`] runs whatever the `skystream` command can, from a job file.
//! - [`operators`] puts skylines, layers and groups into your own dataflow.
//! - [`Query`] and [`Score`] say what is better.

mod cli;
mod error;
#[path = "../jobs/mod.rs"]
mod jobs;
mod kernel;
#[path = "../operators/mod.rs"]
pub mod operators;
mod query;
mod runtime;
mod sink;
mod source;
mod text;

#[doc(hidden)]
pub use cli::main;
pub use error::Error;
pub use jobs::Job;
pub use kernel::score::{Number, Score};
pub use query::{Query, Scores};
pub use sink::Summary;

/// What benchmarks need of the inside. Nothing here is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::kernel::*;
    pub use crate::source::generate::{Distribution, Generator, discretize};
}
