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
    /// The server cannot be reached. The job retries if it has reached the server before, and otherwise fails.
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
    /// An SQL condition: the column `n` is in the JSON array `$1`.
    pub has_number: &'static str,
    /// An SQL condition: the column `at` is one of the times in the JSON array `$1`.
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

/// The names that a session has resolved from `--table`.
#[derive(Clone, Default)]
pub struct Names {
    /// The table and its [`LIST`], each quoted for a statement.
    pub table: String,
    pub list: String,
    /// The table's unquoted name, as its entry in the list has it.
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
    /// The database's name in messages.
    fn name(&self) -> String;

    fn naming(&self) -> Naming;

    /// Connects, and claims `table`: takes a lock that keeps other jobs from writing it. The lock must be released when
    /// the session ends, even if the process is killed.
    fn connect(&self, table: &str) -> Result<Box<dyn Session>, Fault>;
}

/// A connection that has the claim to one table. Dropping it rolls back.
pub trait Session: Send {
    fn dialect(&self) -> &'static Dialect;

    fn names(&self) -> &Names;

    /// Whether the session still reaches the database, and still holds its claim.
    fn is_intact(&mut self) -> bool;

    /// Starts a transaction that will write.
    fn begin(&mut self) -> Result<(), Fault>;

    /// Ends any transaction, and keeps the claim.
    fn commit(&mut self) -> Result<(), Fault>;

    /// Rolls back any open transaction, and keeps the claim.
    fn roll_back(&mut self) -> Result<(), Fault>;

    /// Runs a statement, and returns the texts in the first column of its result.
    fn run(&mut self, statement: &str, values: &[Option<&str>]) -> Result<Vec<String>, Fault>;

    /// Looks up a table by its unquoted name, in the form of `Names::entry`.
    fn find(&mut self, entry: &str) -> Result<Option<Found>, Fault>;

    /// Adapts the columns' types to `kinds`, which has one kind per column. Also drops a key that skystream made for
    /// another kind of result. Called before the new rows are inserted, so old rows may still be there.
    fn fit(&mut self, table: &Table, kinds: &[Kind]) -> Result<(), Fault>;

    /// Adds the job's primary key, unless the table has it. Called after the new rows are inserted.
    fn add_key(&mut self, table: &Table) -> Result<(), Fault>;

    /// Inserts `lines`. No value may make this fail, since a resumed job would meet the same value again.
    fn insert(&mut self, table: &Table, lines: &[&Line]) -> Result<(), Fault>;
}

pub fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quoted names between commas.
pub fn quoted_names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| quoted_name(name))).join(", ")
}

/// A random name for an index or a key. `INDEX_PREFIX` distinguishes it from those that users have made.
pub fn index_name() -> String {
    format!("{INDEX_PREFIX}{:016x}", rand::random::<u64>())
}

pub const INDEX_PREFIX: &str = "skystream_";
