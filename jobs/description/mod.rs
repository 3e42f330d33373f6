//! A job as its user describes it: flags, job files and the builder. Nothing here opens a file of data.

pub mod builder;
pub(super) mod file;
pub(super) mod given;
pub mod job;
pub mod options;
pub(super) mod values;
