//! What the reader of a typed file gives.

use arrow_schema::SchemaRef;

use super::arrow::Loader;

/// Some rows of a file, which are decoded together.
pub struct Part {
    pub rows: usize,
    /// About how many bytes of the file the rows take, for showing progress.
    pub bytes: u64,
    pub load: Loader,
}

/// A file's columns, and its parts in order.
pub type FileParts = (SchemaRef, Box<dyn Iterator<Item = Result<Part, String>> + Send>);
