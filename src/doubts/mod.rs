//! The checks that doubt an input, each against a result that would be exact and still wrong.
//!
//! A worker gathers a block's `Evidence`, which is little unless something is amiss. The sequencer
//! weighs it in input order against its `Memory`, so no verdict depends on workers or blocks.
//! Totals take no row number, and so are found earlier, as the input is read.

pub mod comments;
pub mod evidence;
pub mod fields;
pub mod repeats;
pub mod sentinels;
pub mod times;
pub mod totals;
pub mod unit_columns;
pub mod units;
pub mod verdict;
