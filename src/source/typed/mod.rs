//! Tables of typed values: Parquet, Arrow IPC, and those that a program gives from memory.
//!
//! All are a [`Table`](table::Table). Its blocks hold slices of it in place of bytes, and a row that is
//! kept becomes a record of [`Cell`](cell::Cell)s.

pub mod arrays;
pub mod arrow;
pub mod blocks;
pub mod cell;
pub mod cells;
pub mod file;
mod format;
mod ipc;
pub mod layout;
mod pandas;
mod parquet;
mod part;
pub mod paths;
pub mod reading;
pub mod record;
pub mod stored;
pub mod table;
