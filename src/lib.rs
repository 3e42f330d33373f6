//! Keeps the Pareto front (skyline) of a stream up to date, exactly, on timely dataflow.
//!
//! - [`Job`] runs whatever the `skystream` command can, from a job file.
//! - [`operators`] puts skylines, layers and groups into your own dataflow.
//! - [`Query`] and [`Score`] say what is better.

mod checkpoint;
mod cli;
#[path = "../jobs/mod.rs"]
mod jobs;
mod kernel;
mod model;
#[path = "../operators/mod.rs"]
pub mod operators;
mod query;
mod runtime;
mod sink;
mod source;

#[doc(hidden)]
pub use cli::main;
pub use jobs::Job;
pub use model::{Error, Number, Score};
pub use query::preferences::{Query, Scores};
pub use sink::summary::Summary;

/// What benchmarks need of the inside. Nothing here is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::kernel::filter::growing_skyband::{Admission, GrowingSkyband};
    pub use crate::kernel::key_state::KeyState;
    pub use crate::kernel::plan::*;
    pub use crate::kernel::sls::btg::{Btg, Domain};
    pub use crate::model::{Change, NEVER, Ranked, Reason, Score, ScoreTable, Shape, Tick, Ties};
    pub use crate::source::generate::{Distribution, Generator, discretize};
}
