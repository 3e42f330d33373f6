//! The rows of one block.

use serde::{Deserialize, Serialize};

/// What becomes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowStatus {
    /// It takes part in the result.
    Ranked,
    /// `--where` leaves it out.
    Filtered,
    /// `--missing skip` leaves it out.
    Incomplete,
    /// It cannot be read.
    Bad,
}
