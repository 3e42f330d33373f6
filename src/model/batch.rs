//! The rows of one block, as a source gives them.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::checks::Check;
use super::chunk::LayoutId;
use super::clock::Tick;
use super::column::Column;
use super::counts::Counts;
use super::envelope::Envelope;
use super::error::{Error, Place};
use super::problem::Cause;
use super::spelling::cell::Spelling;
use super::value::{Type, Value};

/// What becomes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowStatus {
    /// The row takes part in the result.
    Ranked,
    /// `--where` leaves it out.
    Filtered,
    /// `--missing skip` leaves the row out, or it has no `--per` value.
    Incomplete,
    /// The row cannot be read.
    Bad,
    /// The row only repeats other rows: it has been delivered before, or it is their total.
    Repeated,
}

/// Typed columns of the job's fields. A field is identified by its position.
pub trait Cells {
    fn column(&self, field: usize, wanted: Type) -> Column;
    /// One value as it was written, for a message or an id.
    fn text(&self, row: usize, field: usize) -> &[u8];
    /// One value for a surviving row to keep: its text, unless the cell is a number or a boolean with its own type.
    #[inline]
    fn value(&self, row: usize, field: usize) -> Value<'_> {
        Value::Text(self.text(row, field))
    }
    /// Whether a missing value is a list without elements.
    fn is_empty_list(&self, _row: usize, _field: usize) -> bool {
        false
    }
    /// How these cells write numbers, times and missing values.
    fn spelling(&self) -> &Spelling;
}

/// The cells of an input's block, which can also give single rows whole.
pub trait InputCells: Cells + std::any::Any {
    /// The whole row, as it was read.
    fn record(&self, row: usize) -> &[u8];
    /// Where the row starts in its block.
    fn offset(&self, row: usize) -> usize;
    fn place(&self, row: usize) -> Place;
    /// How many lines the row takes in its input.
    fn lines(&self, _row: usize) -> u64 {
        1
    }
    /// The rows that stand for deletes, ascending. Such a row removes the one that it replaces, and is not ranked
    /// itself.
    fn retractions(&self) -> &[usize] {
        &[]
    }
    /// The retractions that delete all rows, or all that match the parts of the key which they have.
    fn clearings(&self) -> &[usize] {
        &[]
    }
    /// The database table that a change event belongs to. Empty for any other row.
    fn source_table(&self, _row: usize) -> &[u8] {
        &[]
    }

    /// The message that the row is from, if its input has messages.
    fn envelope(&self, _row: usize) -> Option<&Envelope> {
        None
    }
}

/// Why a row cannot be read.
#[derive(Clone, Debug)]
pub struct BadRow {
    pub row: usize,
    pub cause: Cause,
    pub message: String,
    /// The field, if the trouble is that the row has no value for it.
    pub empty_field: Option<usize>,
}

/// A line that parses as a valid row, but may be a total or a comment. It counts as a row, and its error stops the
/// job only if the row would affect the answer. Checkpoints store the field names, so do not rename them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub check: Check,
    /// The error to raise. Its place is the row's line.
    pub error: Error,
}

/// A decoded block.
pub struct Batch {
    pub cells: Rc<dyn InputCells>,
    pub bad_rows: Vec<BadRow>,
    /// The rows that are totals, and still take a row number. In a text table, totals have been blanked out instead.
    pub totals: Vec<usize>,
    pub suspects: Vec<(usize, Suspect)>,
    /// Whether its input can fall silent without having ended.
    pub is_live: bool,
    /// Whether all its rows are known to pass the condition.
    pub all_pass: bool,
    /// The number of each row, if the rows are being read again and are not consecutive. Otherwise empty.
    pub numbers: Vec<u64>,
    pub counts: Counts,
    pub layout: LayoutId,
    /// Whether the rows are posts: they have a time without `--time`, and their ids are texts.
    pub is_posts: bool,
    /// For posts: where each line starts in the block, and a hash of it.
    pub lines: Vec<(usize, u64)>,
    /// The time of every row, where rows are timed by their arrival.
    pub arrival: Option<Tick>,
    pub warning: Option<String>,
    /// What ends the job after the last row.
    pub failure: Option<Error>,
}

impl Batch {
    /// A batch of good rows, from an input that is not yet known.
    pub fn new(cells: Box<dyn InputCells>, counts: Counts) -> Batch {
        Batch {
            cells: cells.into(),
            counts,
            bad_rows: Vec::new(),
            totals: Vec::new(),
            suspects: Vec::new(),
            is_live: false,
            all_pass: false,
            numbers: Vec::new(),
            layout: LayoutId::default(),
            is_posts: false,
            lines: Vec::new(),
            arrival: None,
            warning: None,
            failure: None,
        }
    }
}
