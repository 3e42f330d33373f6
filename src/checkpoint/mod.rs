//! Checkpoints: all that a job needs to go on from a barrier, at any number of workers.

mod records;
pub mod state;
pub mod store;
mod v1;
mod v2;
