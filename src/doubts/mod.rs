//! The checks that doubt an input. A doubt is a guess: it may stop a job and ask, and it never changes the answer.
//!
//! A worker gathers a block's `Evidence`, which is little unless something is amiss. `Memory::weigh`, in
//! `verdict.rs`, judges it in input order, so no verdict depends on workers or blocks. That is the one place
//! where a doubt stops a job or skips a row, for files, queries, `compare`, lookups and Python alike.
//! Totals in a text table take no row number, so the reader adds them up with the `Ledger` of `totals.rs`.

pub mod benchmarks;
pub mod evidence;
pub mod fields;
pub mod keys;
pub mod repeats;
pub mod sentinels;
pub mod suspects;
pub mod times;
pub mod totals;
pub mod unit_columns;
pub mod units;
pub mod verdict;
