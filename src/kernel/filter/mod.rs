//! Filters, which drop the rows that can never be in a result.

mod champions;
pub mod deferred_arrivals;
pub mod growing_skyband;
pub mod local_filter;
pub mod margin;
mod pivots;
pub mod runs;
