//! SQLite. A selected column has no declared type, so each value keeps its own.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};

use super::database::{Database, Dialect, Fault};
use super::table::{Kind, Line, Table, quoted_name};

static DIALECT: Dialect = Dialect {
    begin: "begin immediate",
    columns: "select name from pragma_table_info($1)",
    has_number: "n in (select value from json_each($1))",
    times: ["julianday(\"at\")", "julianday($1)"],
    now: "strftime('%Y-%m-%dT%H:%M:%fZ')",
    rows_read: "$3",
    type_of: |kind| match kind {
        Kind::Unknown | Kind::Exact => "",
        Kind::Boolean | Kind::Integer => "integer",
        Kind::Float => "real",
        Kind::Time | Kind::Json | Kind::Text => "text",
    },
};

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Fault {
        let is_passing = matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked)
        );
        Fault { cause: error.to_string(), is_passing }
    }
}

pub fn connect(path: &Path) -> Result<Box<dyn Database>, Fault> {
    let is_new = path.metadata().map_or(true, |file| file.len() == 0);
    let connection = Connection::open_with_flags(
        Path::new(".").join(path),
        OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI,
    )?;
    connection.busy_timeout(Duration::from_millis(500))?;
    // So no reader holds the job up. Someone else's file keeps its mode.
    if is_new {
        connection.pragma_update(None, "journal_mode", "wal")?;
    }
    Ok(Box::new(connection))
}

impl Database for Connection {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn run(&mut self, statement: &str, values: &[Option<&str>]) -> Result<Vec<String>, Fault> {
        let mut statement = self.prepare(statement)?;
        Ok(statement
            .query_map(params_from_iter(values), |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    fn insert(&mut self, table: &Table, lines: &[&Line]) -> Result<(), Fault> {
        let places = vec!["?"; table.columns.len()].join(", ");
        let mut statement =
            self.prepare(&format!("insert into {} values ({places})", quoted_name(&table.name)))?;
        let value = |(kind, text): &(Kind, String)| match (kind, text.parse()) {
            (Kind::Unknown, _) => Value::Null,
            (Kind::Boolean, _) => Value::Integer((text == "true").into()),
            (Kind::Integer | Kind::Float | Kind::Exact, Ok(whole)) => Value::Integer(whole),
            (Kind::Float, _) => text.parse().map_or(Value::Null, Value::Real),
            _ => Value::Text(text.clone()),
        };
        lines.iter().try_for_each(|line| {
            statement.execute(params_from_iter(line.iter().map(value))).map(drop)
        })?;
        Ok(())
    }
}
