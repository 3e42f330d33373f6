//! The algorithms, on plain memory: no I/O and no timely.
//!
//! [`sls`] and the [`filter`]s see every row, and drop those that cannot matter. A [`key_state`]
//! holds the survivors of one key, ranks them by [`skyband`] or [`layers`], and says what changed
//! in its result. The [`plan`] decides which of these a job uses.

pub mod accumulator;
pub mod aggregates;
pub mod algorithm;
pub mod batch;
pub mod change_log;
pub mod dsg;

mod exact_sum;
pub mod filter;
pub mod gskyline;
pub mod hypervolume;
pub mod incremental;
pub mod index;
pub mod indicators;
pub mod key_state;
pub mod key_table;
pub mod keyed_state;
pub mod layers;
pub mod limits;
pub mod partials;
pub mod pending;
pub mod pick;
pub mod plan;
pub mod points;
pub mod quantiles;
pub mod reported;
pub mod skyband;
pub mod sls;
mod sorted_numbers;
mod spread;
pub mod uncertain;
pub mod vectors;
pub mod watched_dominators;
