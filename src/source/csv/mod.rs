//! Delimited text.
//!
//! The scanner is this project's own because blocks must be cut exactly where the parser ends
//! records, and because a stray quote must be an error rather than swallow the rows after it.

mod header;
mod record;
mod rows;

pub use header::find_header;
pub use record::cell_texts;
pub use rows::{last_cut, parse};
