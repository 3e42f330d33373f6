//! The record of a typed row: its cells, as a row keeps them and a checkpoint stores them.

use bincode::Options;

use super::cell::Cell;
use crate::model::{Error, inert};

/// The prefixes of a typed record and of a lost one. No text record starts with either.
const CELLS: &[u8] = b"\0";
const LOST: &[u8] = b"\xfflost:";

pub fn of(cells: &[Cell]) -> Vec<u8> {
    let mut record = Vec::with_capacity(16 * cells.len() + 16);
    record.extend(CELLS);
    // Writing to memory cannot fail.
    let _ = bincode::options().serialize_into(&mut record, cells);
    record
}

/// Decodes a typed record. `None` for a text record or a lost one.
pub fn cells(record: &[u8]) -> Option<Vec<Cell<'_>>> {
    bincode::options().deserialize(record.strip_prefix(CELLS)?).ok()
}

/// The record of a row whose other columns could not be read. It holds the error message.
pub fn lost(error: &Error) -> Vec<u8> {
    [LOST, error.to_string().as_bytes()].concat()
}

/// Fails if `record` came from `lost`. The error is raised only when the row is written, because which rows are fetched
/// before then depends on the workers.
pub fn check_fetched(record: &[u8]) -> Result<(), Error> {
    record
        .strip_prefix(LOST)
        .map_or(Ok(()), |error| Err(Error::data(String::from_utf8_lossy(error))))
}

pub fn damaged(cause: &str) -> Error {
    let prefixes = ["Parquet error: ", "Parquet argument error: ", "External: "];
    let cause = inert(&prefixes.iter().fold(cause.to_owned(), |cause, old| cause.replace(old, "")));
    Error::data(format!(
        "the file is damaged, cut off, encrypted or of a type that is not read ({cause}); get it again, or write it anew"
    ))
}
