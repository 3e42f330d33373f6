//! Delimited text.
//!
//! The scanner is this project's own because blocks must be cut exactly where the parser ends
//! records, and because a stray quote must be an error rather than swallow the rows after it.

mod aligned;
mod below;
mod candidates;
mod comments;
mod drawn;
mod format;
pub mod go_bench;
pub mod header;
mod headings;
pub mod layout;
mod lines;
mod markdown;
pub mod page;
mod record;
mod rows;
mod scan;
