//! What a database must offer. Names reach it only as quoted identifiers, and values only as parameters.

use super::table::{Kind, Line, Table};

pub struct Fault {
    pub cause: String,
    /// Whether it may pass: the server is lost, or the table is locked.
    pub is_passing: bool,
}

/// The statements that differ. `$1` is a text.
pub struct Dialect {
    pub begin: &'static str,
    /// The names of the columns of the table `$1`.
    pub columns: &'static str,
    /// Whether `n` is in the JSON array `$1`.
    pub has_number: &'static str,
    /// `at` and `$1`, as times that can be compared.
    pub times: [&'static str; 2],
    /// The time now, and `$3` as a whole number.
    pub now: &'static str,
    pub rows_read: &'static str,
    pub type_of: fn(Kind) -> &'static str,
}

pub trait Database: Send {
    fn dialect(&self) -> &'static Dialect;

    /// Runs a statement, and returns the texts in the first column of its result.
    fn run(&mut self, statement: &str, values: &[Option<&str>]) -> Result<Vec<String>, Fault>;

    fn insert(&mut self, table: &Table, lines: &[&Line]) -> Result<(), Fault>;
}
