//! Filters, which drop the rows that can never be in a result.

pub mod deferred_arrivals;
pub mod growing_skyband;
pub mod key_filter;
pub mod local_filter;
mod pivot_filter;

pub mod rough_skyline;
pub mod screen;
