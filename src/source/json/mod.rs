//! JSON Lines, JSON documents and Twitter recordings.

mod document;
mod paths;
mod rows;
mod survey;
mod template;
mod tweets;

pub use document::{Document, compact};
pub use rows::{JsonParser, NOT_JSON};
pub use survey::{is_document, survey};

/// Ends each record of a document's block, in which line breaks mean nothing.
pub const RECORD_END: u8 = 0x1e;
