//! A connection to an SQLite file. A selected column has no declared type, so each value keeps its own.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};

use super::claim::{Claim, Pinned};
use super::journal::{enter_wal, is_ours, leave_wal};
use crate::model::Datum;
use crate::sink::kinds::Kind;
use crate::sink::store::database::{
    Dialect, Fault, Found, INDEX_PREFIX, LIST, Names, Session, index_name, quoted_name,
    quoted_names,
};
use crate::sink::store::table::{Column, Line, Table};

static DIALECT: Dialect = Dialect {
    has_number: "n in (select value from json_each($1))",
    has_end: "julianday(\"at\") in (select julianday(value) from json_each($1))",
    times: ["julianday(\"at\")", "julianday($1)"],
    now: "strftime('%Y-%m-%dT%H:%M:%fZ')",
    rows_read: "$3",
    type_of: |kind| match kind {
        Kind::Unknown | Kind::Decimal | Kind::Count => "",
        Kind::Boolean | Kind::Integer => "integer",
        Kind::Float => "real",
        Kind::Time | Kind::Json | Kind::Text => "text",
    },
    is_untyped: true,
    ignores_case: true,
};

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Fault {
        let advice = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                return Fault::Busy(error.to_string());
            }
            Some(ErrorCode::NotADatabase) => "; choose another name for --store",
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
                "; check that its folder exists, and that you may write the file and the folder"
            }
            _ => "",
        };
        Fault::Failed(format!("{error}{advice}"))
    }
}

pub struct Open {
    connection: Connection,
    /// Declared after `connection`, so that the claim is released only after the connection has closed.
    claim: Claim,
    file: Pinned,
    names: Names,
    is_ours: bool,
    is_in_wal: bool,
}

impl Open {
    pub fn new(path: &Path, table: &str) -> Result<Open, Fault> {
        // The `./` prefix makes `:memory:` an ordinary file name.
        let path = Path::new(".").join(path);
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(&path, flags)?;
        connection.busy_timeout(Duration::from_millis(500))?;
        let (file, claim) = (Pinned::new(&path), Claim::new(&path, table)?);
        let is_ours = is_ours(&connection)?;
        let is_in_wal = is_ours && enter_wal(&connection);
        // SQLite ignores case in table names, so use the existing table's spelling for its entry in the list.
        let statement =
            "select coalesce((select name from sqlite_master where name = $1 collate nocase), $1)";
        let entry = connection.query_row(statement, [table], |row| row.get(0))?;
        let names = Names { table: quoted_name(table), list: LIST.to_owned(), entry };
        Ok(Open { connection, claim, file, names, is_ours, is_in_wal })
    }

    /// Fails if the database or the lock file has been deleted or replaced. SQLite would go on writing a deleted file
    /// without an error.
    fn check(&mut self) -> Result<(), Fault> {
        if self.is_intact() {
            Ok(())
        } else {
            Err(Fault::Lost("the file has been deleted or replaced".to_owned()))
        }
    }

    fn end(&mut self, statement: &str) -> Result<(), Fault> {
        if !self.connection.is_autocommit() {
            self.connection.execute_batch(statement)?;
        }
        self.check()
    }

    /// The unique indexes that skystream has made on the table, each with its columns.
    fn keys(&mut self) -> Result<Vec<(String, Vec<String>)>, Fault> {
        let entry = self.names.entry.clone();
        let statement = "select name from pragma_index_list($1) where \"unique\"";
        let mut indexes = self.run(statement, &[Some(&entry)])?;
        indexes.retain(|index| index.starts_with(INDEX_PREFIX));
        let with_columns = |index: String| {
            let columns = self.run("select name from pragma_index_info($1)", &[Some(&index)])?;
            Ok((index, columns))
        };
        indexes.into_iter().map(with_columns).collect()
    }
}

fn value((value, column): (&Datum, &Column)) -> Value {
    match *value {
        Datum::Missing => Value::Null,
        Datum::Boolean(truth) => Value::Integer(truth.into()),
        Datum::Integer(_) if let Some(whole) = value.as_i64() => Value::Integer(whole),
        Datum::Float(float) => Value::Real(float),
        Datum::Decimal(ref digits) if let Ok(whole) = digits.parse() => Value::Integer(whole),
        Datum::Decimal(ref digits)
            if column.kind != Kind::Count && digits.parse::<i128>().is_err() =>
        {
            digits.parse().map_or(Value::Null, Value::Real)
        }
        // A whole number beyond 64 bits is text too, since a float would lose its digits.
        _ => Value::Text(value.text().into_owned()),
    }
}

impl Session for Open {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn is_intact(&mut self) -> bool {
        self.file.is_there() && self.claim.is_held()
    }

    fn begin(&mut self) -> Result<(), Fault> {
        self.check()?;
        self.is_in_wal = self.is_in_wal || self.is_ours && enter_wal(&self.connection);
        Ok(self.connection.execute_batch("begin immediate")?)
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.end("commit")
    }

    fn roll_back(&mut self) -> Result<(), Fault> {
        self.end("rollback")
    }

    fn run(&mut self, statement: &str, values: &[Option<&str>]) -> Result<Vec<String>, Fault> {
        let mut statement = self.connection.prepare(statement)?;
        let rows = statement.query_map(params_from_iter(values), |row| row.get(0))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn find(&mut self, entry: &str) -> Result<Option<Found>, Fault> {
        let columns = self.run("select name from pragma_table_info($1)", &[Some(entry)])?;
        Ok((!columns.is_empty()).then_some(Found { columns, may_alter: true }))
    }

    fn fit(&mut self, table: &Table, _: &[Kind]) -> Result<(), Fault> {
        for (index, _) in self.keys()?.iter().filter(|(_, columns)| *columns != table.key) {
            self.connection.execute(&format!("drop index {}", quoted_name(index)), [])?;
        }
        Ok(())
    }

    /// The key is a unique index, since SQLite can change a primary key only by dropping the table.
    fn add_key(&mut self, table: &Table) -> Result<(), Fault> {
        if table.key.is_empty() || !self.keys()?.is_empty() {
            return Ok(());
        }
        let (name, columns) = (&self.names.table, quoted_names(&table.key));
        let statement = format!("create unique index {} on {name} ({columns})", index_name());
        match self.connection.execute(&statement, []) {
            // If earlier windows violate the key, keep them and go without the key.
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                Ok(())
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    fn insert(&mut self, table: &Table, lines: &[&Line]) -> Result<(), Fault> {
        let (name, columns) = (&self.names.table, quoted_names(table.names()));
        let places = vec!["?"; table.columns.len()].join(", ");
        let statement = format!("insert into {name} ({columns}) values ({places})");
        let mut statement = self.connection.prepare(&statement)?;
        for line in lines {
            statement.execute(params_from_iter(line.iter().zip(&table.columns).map(value)))?;
        }
        Ok(())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if self.roll_back().is_ok() && self.is_ours {
            leave_wal(&self.connection);
        }
    }
}
