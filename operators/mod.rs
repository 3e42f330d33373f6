//! Operators for your own timely and differential dataflows.
//!
//! | trait | on | gives |
//! | --- | --- | --- |
//! | [`StreamSkyline`] | a stream that only grows | its skyline, with each worker dropping its own losers |
//! | [`Window`] | a stream | the collection of its recent items |
//! | [`Pareto`] | a collection with any retractions | its skyline, layers or groups |

pub(crate) mod context;
pub(crate) mod epochs;
pub(crate) mod latest_by;
pub(crate) mod lattice_union;
pub(crate) mod local_filter;
pub(crate) mod merge;
pub(crate) mod messages;
mod pareto;
pub(crate) mod parse;
pub(crate) mod rounds;
mod sequencer;
mod stream_skyline;
mod timeline;
mod why;
mod window;
pub(crate) mod write;

pub use pareto::Pareto;
pub use stream_skyline::StreamSkyline;
pub use window::Window;
