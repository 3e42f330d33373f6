//! A row that has been commented out, and still reads as a good one.

use crate::model::{Error, Row, quoted};

/// Fails if a row of the result looks like a comment.
pub fn check_winner(row: &Row) -> Result<(), Error> {
    if !row.record().starts_with(b"# ") {
        return Ok(());
    }
    Err(Error::data(format!(
        "the result would have the row {}, which looks like a comment; pass --comment '#' if it is one, and else --as-is",
        quoted(row.record())
    )))
}
