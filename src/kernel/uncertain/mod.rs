//! Rows that are each true with a probability of their own.
//!
//! The [`threshold`] gives each row a weight, so that the filters and the skyband keep just the rows
//! that can matter. The results are then read off the band's DSG, as [`rows`] or as [`groups`].

pub mod groups;
pub mod product;
pub mod rows;
pub mod threshold;
