//! Checkpoints: all that a job needs to go on from a barrier, at any number of workers.

pub mod bulk;
pub mod query_log;
pub mod records;
mod segments;
pub mod state;
pub mod store;
mod v1;
mod v2;
mod v3;
