//! Operators for your own timely and differential dataflows.
//!
//! | trait | on | gives |
//! | --- | --- | --- |
//! | [`StreamSkyline`] | a stream that only grows | its skyline, with each worker dropping its own losers |
//! | [`Sls`] | the same | the same, on a lattice where the query has one |
//! | [`Window`] | a stream | the collection of its recent items |
//! | [`Pareto`] | a collection with any retractions | its skyline, layers or groups |
//! | [`Skyband`] | the same | the items that fewer than k others dominate |
//!
//! They run the filters, lattice union and merge that a [`Job`](crate::Job) runs. Each gives a
//! result for every key of [`Scores::by`](crate::Scores::by), and spreads the keys over the workers.

pub(crate) mod by_query;
mod candidates;
pub(crate) mod combine;
pub(crate) mod each;
pub(crate) mod epochs;

mod items;
mod judge;
pub(crate) mod latest_by;
mod latest_table;
pub(crate) mod lattice_union;

pub(crate) mod local_filter;
pub(crate) mod merge;
mod pareto;
pub(crate) mod parse;
pub(crate) mod pool;
pub(crate) mod preview;
mod reports;
pub(crate) mod rounds;
mod skyband;
pub(crate) mod sls;
mod stream_skyline;
pub(crate) mod watermarks;
pub(crate) mod why;
mod window;
pub(crate) mod write;

pub use pareto::Pareto;
pub use skyband::Skyband;
pub use sls::Sls;
pub use stream_skyline::StreamSkyline;
pub use window::Window;
