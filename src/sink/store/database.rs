//! What a database must offer to keep a table. Names reach it only as quoted identifiers, and values
//! only as parameters.

use super::table::{Line, Naming, Table};
use crate::sink::kinds::Kind;

/// The table that lists the tables which skystream has made. There is one beside each stored table.
pub const LIST: &str = "skystream_tables";

/// Why a statement or a connection has failed. No text holds a password.
pub enum Fault {
    /// Someone holds a lock. The job waits.
    Busy(String),
    /// The server cannot be reached. A job that has reached it before waits.
    Lost(String),
    /// Another running job keeps the table.
    Taken,
    /// The job must not write this table, which is a usage error.
    Refused(String),
    /// Waiting will not help.
    Failed(String),
}

/// The parts of statements that differ between databases. `$1` is a text.
pub struct Dialect {
    /// Whether `n` is in the JSON array `$1`.
    pub has_number: &'static str,
    /// Whether `at` is one of the times in the JSON array `$1`.
    pub has_end: &'static str,
    /// `at` and `$1`, as times that can be compared.
    pub times: [&'static str; 2],
    /// The time now.
    pub now: &'static str,
    /// `$3` as a whole number.
    pub rows_read: &'static str,
    pub type_of: fn(Kind) -> &'static str,
    /// Whether a selected column has no type, so that each value keeps its own.
    pub is_untyped: bool,
    /// Whether quoted names that differ only in case are the same name.
    pub ignores_case: bool,
}

/// What a session has made of `--table`.
#[derive(Clone, Default)]
pub struct Names {
    /// The table and its [`LIST`], each quoted for a statement.
    pub table: String,
    pub list: String,
    /// The table's name within the list.
    pub entry: String,
}

/// What is known of a table that exists.
pub struct Found {
    pub columns: Vec<String>,
    /// Whether this user may change its columns and keys.
    pub may_alter: bool,
}

/// A database that `--store` names.
pub trait Database: Send + Sync {
    /// What messages call it.
    fn name(&self) -> String;

    fn naming(&self) -> Naming;

    /// Connects, and claims `table`. The claim must end with the session, also if the process is killed.
    fn connect(&self, table: &str) -> Result<Box<dyn Session>, Fault>;
}

/// A connection that has the claim to one table. Dropping it rolls back.
pub trait Session: Send {
    fn dialect(&self) -> &'static Dialect;

    fn names(&self) -> &Names;

    /// Whether it still reaches the database, and still has its claim.
    fn is_intact(&mut self) -> bool;

    /// Starts a transaction that will write.
    fn begin(&mut self) -> Result<(), Fault>;

    /// Ends any transaction, and keeps the claim.
    fn commit(&mut self) -> Result<(), Fault>;

    /// Takes back any transaction, and keeps the claim.
    fn roll_back(&mut self) -> Result<(), Fault>;

    /// Runs a statement, and returns the texts in the first column of its result.
    fn run(&mut self, statement: &str, values: &[Option<&str>]) -> Result<Vec<String>, Fault>;

    /// Looks for the table that has this name within the list.
    fn find(&mut self, entry: &str) -> Result<Option<Found>, Fault>;

    /// Makes the table ready for values of these `kinds`, one for each column, and removes a primary
    /// key that is not the job's. The old rows are still there.
    fn fit(&mut self, table: &Table, kinds: &[Kind]) -> Result<(), Fault>;

    /// Gives the table the job's primary key, unless it has it. The new rows are there.
    fn add_key(&mut self, table: &Table) -> Result<(), Fault>;

    /// No value may make this fail, since a resumed job would meet the same value again.
    fn insert(&mut self, table: &Table, lines: &[&Line]) -> Result<(), Fault>;
}

pub fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quoted names between commas.
pub fn quoted_names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| quoted_name(name))).join(", ")
}

/// A name for an index or a key. Its start tells it from those that users have made.
pub fn index_name() -> String {
    format!("{INDEX_PREFIX}{:016x}", rand::random::<u64>())
}

pub const INDEX_PREFIX: &str = "skystream_";
