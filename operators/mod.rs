//! Operators for your own timely and differential dataflows.
//!
//! | trait | on | gives |
//! | --- | --- | --- |
//! | [`StreamSkyline`] | a stream that only grows | its skyline, with each worker dropping its own losers |
//! | [`Window`] | a stream | the collection of its recent items |
//! | [`Pareto`] | a collection with any retractions | its skyline, layers or groups |

mod pareto;
mod stream_skyline;
mod window;

pub(crate) mod job;

pub use pareto::Pareto;
pub use stream_skyline::StreamSkyline;
pub use window::Window;
