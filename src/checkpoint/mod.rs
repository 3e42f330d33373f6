//! Checkpoints.

pub mod store;
