//! Inserts lines so that no single value can make the insert fail.
//!
//! Values that PostgreSQL is known to refuse are replaced first (see `values.rs`). If the server still refuses a batch,
//! the batch is halved until the bad line is found, and each value of that line is tested alone. A refused value gets
//! `?` for each character outside ASCII, or else becomes null. The user is warned once per column.

use std::collections::BTreeSet;

use tokio_postgres::types::Type;

use super::client::{Client, Failure, Parameter};
use super::shape::{Stored, columns};
use super::values::storable;
use crate::model::{Datum, quoted};
use crate::sink::store::database::{Fault, quoted_names};
use crate::sink::store::table::{Line, Table};

/// The most lines in one statement, and roughly the most bytes. PostgreSQL limits a message to 1 GB.
const BATCH_LINES: usize = 10_000;
const BATCH_BYTES: usize = 32 << 20;

/// The SQLSTATE classes of errors that a value can cause: bad data, and a limit such as the depth of JSON.
const OF_VALUES: &[&str] = &["22", "54"];

type Values = Vec<Option<String>>;

struct Inserter<'a> {
    client: &'a Client,
    statement: String,
    /// In the order of a line's values.
    columns: &'a [&'a Stored],
    /// The names of the columns that have been warned of.
    warned: &'a mut BTreeSet<String>,
}

pub fn insert(
    client: &Client,
    name: &str,
    table: &Table,
    lines: &[&Line],
    warned: &mut BTreeSet<String>,
) -> Result<(), Fault> {
    if lines.is_empty() {
        return Ok(());
    }
    let stored = columns(client, name)?;
    let found = table.names().map(|name| {
        let missing = || Fault::Failed(format!("the column {} has been dropped", quoted(name)));
        stored.iter().find(|column| column.name == *name).ok_or_else(missing)
    });
    let columns: Vec<&Stored> = found.collect::<Result<_, _>>()?;
    let casts = columns.iter().zip(1..).map(|(own, at)| format!("unnest(${at})::{}", own.base));
    let (names, casts) = (quoted_names(table.names()), Vec::from_iter(casts).join(", "));
    let statement = format!("insert into {name} ({names}) select {casts}");
    let mut inserter = Inserter { client, statement, columns: &columns, warned };
    let kinds = Vec::from_iter(columns.iter().map(|column| column.kind()));
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for (line, count) in lines.iter().zip(1..) {
        let values: Values =
            line.iter().zip(&kinds).map(|(cell, &kind)| storable(cell, kind)).collect();
        for ((stored, value), column) in values.iter().zip(*line).zip(&columns) {
            bytes += stored.as_ref().map_or(0, String::len);
            if stored.is_none() && *value != Datum::Missing {
                inserter.warn(column, &value.text(), "null");
            }
        }
        batch.push(values);
        if batch.len() >= BATCH_LINES || bytes >= BATCH_BYTES || count == lines.len() {
            inserter.send(&mut batch)?;
            (batch, bytes) = (Vec::new(), 0);
        }
    }
    Ok(())
}

impl Inserter<'_> {
    fn attempt(&self, batch: &[Values]) -> Result<Option<Failure>, Failure> {
        let column = |at: usize| Vec::from_iter(batch.iter().map(|line| line[at].as_deref()));
        let columns = Vec::from_iter((0..self.columns.len()).map(column));
        let arrays = columns.iter().map(|column| -> Parameter { (column, Type::TEXT_ARRAY) });
        self.client.attempt(&self.statement, &Vec::from_iter(arrays))
    }

    fn send(&mut self, batch: &mut [Values]) -> Result<(), Failure> {
        match (self.attempt(batch)?, &mut *batch) {
            (None, _) => Ok(()),
            (Some(refusal), _) if !refusal.is_of(OF_VALUES) => Err(refusal),
            (_, [line]) => {
                for (value, column) in line.iter_mut().zip(self.columns) {
                    self.mend(column, value)?;
                }
                self.attempt(batch)?.map_or(Ok(()), Err)
            }
            _ => {
                let (first, second) = batch.split_at_mut(batch.len() / 2);
                self.send(first).and_then(|()| self.send(second))
            }
        }
    }

    /// Replaces `value` if the server refuses it. Tries an ASCII version before null, since the database's encoding may
    /// just lack some characters.
    fn mend(&mut self, column: &Stored, value: &mut Option<String>) -> Result<(), Failure> {
        let is_taken = |text: &String| {
            let statement = format!("select $1::{} is null", column.full);
            self.client.attempt(&statement, &[(text, Type::TEXT)]).map(|refusal| refusal.is_none())
        };
        let Some(text) = value.clone() else { return Ok(()) };
        if !is_taken(&text)? {
            let plain = text.replace(|next: char| !next.is_ascii(), "?");
            *value = is_taken(&plain)?.then_some(plain);
            let mended = "text with ? for each character beyond ASCII";
            self.warn(column, &text, if value.is_some() { mended } else { "null" });
        }
        Ok(())
    }

    fn warn(&mut self, column: &Stored, text: &str, instead: &str) {
        if self.warned.insert(column.name.clone()) {
            let (name, text, kind) = (quoted(&column.name), quoted(text), &column.full);
            tracing::warn!(
                "PostgreSQL's column {name}, of the type {kind}, cannot hold {text}, so such values are stored as {instead}; to keep them, make it a text column of a UTF8 database"
            );
        }
    }
}
