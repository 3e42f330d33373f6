//! Keeps the Pareto front (skyline) of a stream up to date, exactly, on timely dataflow.
//!
//! - [`Front`] holds items in memory, and gives their skyline, layers and groups.
//! - [`Job`] runs whatever the `skystream` command can, from a job file or a [`JobBuilder`]:
//!   on its own inputs, on [`Rows`] in memory, or as a [`Stream`] that rows are pushed into.
//!   A program gets the results as JSON [`Lines`], or as typed [`Values`].
//! - [`Matrix`] ranks points that are all at hand, once.
//! - [`operators`] puts skylines, layers and groups into your own dataflow.
//! - [`Query`] and [`Score`] say what is better.

mod checkpoint;
mod cli;
mod connectors;
mod doubts;
mod front;
#[path = "../jobs/mod.rs"]
mod jobs;
mod kernel;
mod matrix;
mod model;
mod net;
#[path = "../operators/mod.rs"]
pub mod operators;
mod query;
mod runtime;
mod server;
mod sink;
mod source;
mod writer;

#[doc(hidden)]
pub use cli::{main, main_with};
#[doc(hidden)]
pub use doubts::totals::label_word;
pub use front::{Front, ItemId};
pub use jobs::description::builder::JobBuilder;
pub use jobs::description::job::Job;
pub use jobs::running::stream::{Lines, Stream, Values};
pub use matrix::Matrix;
pub use model::{Datum, Error, ErrorKind, GroupAggregate, Interrupt, Number, Place, Score};
pub use query::scoring::preferences::{Query, Scores};
pub use sink::summary::Summary;
#[doc(hidden)]
pub use source::typed::arrow::ArrowTable;
pub use source::typed::cell::Cell;
pub use source::typed::table::{Rows, Table};

/// What benchmarks need of the inside. Nothing here is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::kernel::batch::rank::{FEW, rank};
    pub use crate::kernel::filter::growing_skyband::Admission;
    pub use crate::kernel::filter::local_filter::LocalFilter;
    pub use crate::kernel::filter::runs::Run;
    pub use crate::kernel::incremental::Incremental;
    pub use crate::kernel::key_state::KeyState;
    pub use crate::kernel::limits::Limits;
    pub use crate::kernel::plan::*;
    pub use crate::kernel::sls::btg::{Btg, Status};
    pub use crate::kernel::sls::domain::Domain;
    pub use crate::kernel::sls::keyed::KeyedBtg;
    pub use crate::model::{
        Change, NEVER, Ranked, Reason, Score, ScoreTable, Shape, Tick, Ties, Vector,
    };
    pub use crate::source::generate::{Distribution, Generator, discretize};
}
