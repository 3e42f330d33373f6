//! Ranks rows that are all known at once, for a job that wants only its last result.
//!
//! In Z-order every dominator comes before what it dominates. So one pass settles each row for
//! good, and the trees that it searches only grow.

mod pairs;
mod peel;
mod probes;
pub mod rank;
mod skyband;
pub mod state;
mod tree;
mod z_order;
