//! The checks that doubt an input: they look for rows and values that parse, but are probably not what they seem.
//! Examples are a row of totals, -9999 for "no reading", and a field that mixes `8GB` with `512`.
//!
//! A doubt is a guess, so it normally stops the job with an error that says how to settle it. Rows are left out
//! without asking only if they are proven or declared totals or repeated tweets, or if `--on-error skip` allows it.
//!
//! A worker gathers a block's `Evidence`, which is small unless something is wrong. `Memory::weigh`, in
//! `verdict.rs`, judges the evidence in input order, so the verdict does not depend on which worker parsed which
//! block. Files, queries, `compare`, lookups and Python all go through `Memory::weigh`.
//!
//! Totals in a text table are found earlier, because they must not get a row number. The reader finds them with the
//! `Ledger` of `totals.rs`.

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
