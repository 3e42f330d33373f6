//! Parquet.
//!
//! The reader cuts a file into slices of rows, and passes their pages on as they are stored. A worker
//! decodes the job's columns, and of the others only the pages that hold a row which it keeps.

pub mod cells;
mod durations;
pub mod file;
mod format;
mod item;
pub mod kind;
pub mod layout;
mod leaf;
mod pages;
mod slice;
mod tree;
