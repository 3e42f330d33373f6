//! Workbooks.
//!
//! A sheet is written out as CSV, a line for each of its rows, and read as any other CSV is.

mod declared;
pub mod file;
pub mod layout;
mod repeats;
mod sheet;
