//! `--store`: a table that holds the job's result.
//!
//! The table is a function of the last report, so it needs no log. Each connection first writes the whole
//! result, and then differences, each in one transaction.

mod database;
mod postgres;
mod sqlite;
pub mod table;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use self::database::{Database, Fault};
use self::table::{Kind, Line, Table, quoted_name};
use super::describe::Describer;
use super::destination::{Halt, Written, note_writing};
use super::entry::{Body, Entry};
use super::results::Sink;
use super::settings::{OutputSettings, Place, Storage};
use crate::model::QueryId;
use crate::model::{Error, Interrupt, Tick, format_time, inert, quoted, require};
use crate::net::health::Health;
use crate::net::pauses::Pauses;
use crate::net::tls::with_advice;

/// So many lines of windows wait for a transaction at most.
const MOST_WAITING: usize = 20_000;

pub struct Store {
    /// What messages call it.
    name: String,
    connect: Box<dyn Fn() -> Result<Box<dyn Database>, Fault> + Send>,
    database: Option<Box<dyn Database>>,
    table: Table,
    has_windows: bool,
    /// By row number: the lines for the next transaction, and those that the table is known to hold.
    lines: BTreeMap<u64, Vec<Line>>,
    stored: Option<BTreeMap<u64, Vec<Line>>>,
    /// The number of those lines, and of the groups in their last window.
    count: usize,
    groups: u64,
    /// The query of the last line.
    query: Option<QueryId>,
    /// The ends of their windows.
    windows: Vec<String>,
    /// The windows that end after this were written after the checkpoint.
    stale_after: Option<String>,
    /// The label of the last report, and the rows read by then.
    progress: (Option<String>, u64),
    health: Arc<Health>,
    interrupt: Interrupt,
}

/// Why a transaction is given up.
enum Setback {
    Fault(Fault),
    Refusal(Error),
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Setback {
        Setback::Fault(fault)
    }
}

impl Store {
    /// Connects, and sees that the table is not someone else's. Nothing is written yet.
    pub fn open(storage: &Storage, settings: &OutputSettings) -> Result<Store, Error> {
        let table = Table::new(storage, settings);
        let (name, connect): (_, Box<dyn Fn() -> _ + Send>) = match storage.place.clone() {
            Place::Sqlite(path) => {
                (inert(&path.to_string_lossy()), Box::new(move || sqlite::connect(&path)))
            }
            Place::Postgres(address) => {
                for name in table.columns.iter().map(|(name, _)| name).chain([&table.name]) {
                    let advice = "is too long a name for PostgreSQL; give it a shorter one, an expression with --let";
                    require(
                        name.len() <= postgres::NAME_BYTES,
                        format!("{} {advice}", quoted(name)),
                    )?;
                }
                let config = postgres::config(&address)?;
                ("PostgreSQL".to_owned(), Box::new(move || postgres::connect(&config)))
            }
        };
        let (lines, windows, progress) = Default::default();
        let (health, interrupt, has_windows) =
            (settings.health.clone(), settings.interrupt.clone(), storage.has_windows);
        let mut store = Store {
            name,
            connect,
            database: None,
            table,
            has_windows,
            lines,
            stored: None,
            count: 0,
            query: None,
            groups: 0,
            windows,
            stale_after: None,
            progress,
            health,
            interrupt,
        };
        // A server that is not there at the start is likelier a slip than an outage. A file is only ever locked.
        store.insist(matches!(storage.place, Place::Sqlite(_)), |store, database| {
            store.inspect(database).map(drop)
        })?;
        Ok(store)
    }

    pub fn has_windows(&self) -> bool {
        self.has_windows
    }

    /// Learns up to which tick a checkpoint has `closed` its windows.
    pub fn resume(&mut self, closed: Option<Tick>) {
        self.stale_after = closed.filter(|_| self.has_windows).map(|tick| format_time(tick + 1));
    }

    /// Stores the lines since the last time, as the report with the label `at`.
    pub fn report(&mut self, at: Option<String>, rows_read: u64) -> Result<(), Halt> {
        self.progress = (if self.has_windows { self.progress.0.take() } else { at }, rows_read);
        Ok(self.transact()?)
    }

    fn transact(&mut self) -> Result<(), Error> {
        if let Some(last) = self.windows.last() {
            self.progress.0 = Some(last.clone());
        }
        self.insist(true, Store::write_lines)?;
        let lines = std::mem::take(&mut self.lines);
        self.stored = Some(if self.has_windows { BTreeMap::new() } else { lines });
        (self.count, self.groups, self.windows, self.stale_after) = Default::default();
        Ok(())
    }

    /// Does `work` on a connection. If it `waits`, it does so until no passing fault stops it.
    fn insist(
        &mut self,
        waits: bool,
        work: impl Fn(&Store, &mut dyn Database) -> Result<(), Setback>,
    ) -> Result<(), Error> {
        let mut pauses = Pauses::default();
        note_writing(Some(Instant::now()));
        let outcome = loop {
            let database =
                self.database.take().map_or_else(&self.connect, Ok).map_err(Setback::from);
            let fault = match database
                .and_then(|mut database| work(self, &mut *database).map(|()| database))
            {
                Ok(database) => {
                    self.database = Some(database);
                    self.health.set("store", true);
                    break Ok(());
                }
                Err(Setback::Refusal(error)) => break Err(error.in_input(&self.name)),
                Err(Setback::Fault(fault)) => fault,
            };
            // Closing the connection has rolled back. Whether a commit got through is not known, nor whether the table is still there.
            let was_known = self.stored.take().is_some();
            let cause = with_advice(inert(&fault.cause));
            if !(waits && fault.is_passing || was_known) {
                break Err(Error::io(format!("cannot store the result in {}: {cause}", self.name)));
            }
            self.health.set("store", false);
            if pauses.count == 2 {
                tracing::warn!("waiting for {}: {cause}", self.name);
            }
            if !pauses.wait(None, || self.interrupt.is_raised()) {
                break Err(Error::interrupted());
            }
        };
        note_writing(None);
        outcome
    }

    /// Whether the table is there with the right columns; `None` if it is not there at all.
    fn inspect(&self, database: &mut dyn Database) -> Result<Option<bool>, Setback> {
        let (name, statement) = (&self.table.name, database.dialect().columns);
        let columns = database.run(statement, &[Some(name)])?;
        if columns.is_empty() {
            return Ok(None);
        }
        let has_list = !database.run(statement, &[Some("skystream_tables")])?.is_empty();
        let fits = columns.iter().eq(self.table.columns.iter().map(|(name, _)| name));
        let cause = match has_list
            && !database
                .run("select name from skystream_tables where name = $1", &[Some(name)])?
                .is_empty()
        {
            false => "is not one that skystream has made, and so is left alone",
            true if !fits && self.has_windows => "holds earlier windows under other columns",
            true => return Ok(Some(fits)),
        };
        Err(Setback::Refusal(Error::usage(format!(
            "the table {} {cause}; choose another with --table, or drop it",
            quoted(name)
        ))))
    }

    fn write_lines(&self, database: &mut dyn Database) -> Result<(), Setback> {
        let (dialect, name) = (database.dialect(), quoted_name(&self.table.name));
        database.run(dialect.begin, &[])?;
        if self.stored.is_none() {
            self.create(database)?;
        }
        let ([at, given], mut added) =
            (dialect.times, Vec::from_iter(self.lines.values().flatten()));
        if self.has_windows {
            let stale = self.stale_after.iter().map(|time| (">", time));
            for (relation, time) in stale.chain(self.windows.iter().map(|time| ("=", time))) {
                database.run(
                    &format!("delete from {name} where {at} {relation} {given}"),
                    &[Some(time)],
                )?;
            }
        } else if let Some(stored) =
            self.stored.as_ref().filter(|_| self.table.columns.iter().any(|(name, _)| name == "n"))
        {
            let gone = Vec::from_iter(
                stored
                    .iter()
                    .filter(|&(n, lines)| self.lines.get(n) != Some(lines))
                    .map(|(n, _)| n),
            );
            if !gone.is_empty() {
                database.run(
                    &format!("delete from {name} where {}", dialect.has_number),
                    &[Some(&format!("{gone:?}"))],
                )?;
            }
            added = self
                .lines
                .iter()
                .filter(|&(n, lines)| stored.get(n) != Some(lines))
                .flat_map(|(_, lines)| lines)
                .collect();
        } else {
            database.run(&format!("delete from {name}"), &[])?;
        }
        if !added.is_empty() {
            database.insert(&self.table, &added)?;
        }
        let statement = format!(
            "insert into skystream_tables values ($1, $2, {}, {}) on conflict (name) do update \
             set \"at\" = coalesce(excluded.\"at\", {}), rows_read = excluded.rows_read, updated = excluded.updated",
            dialect.rows_read,
            dialect.now,
            if self.has_windows { "skystream_tables.\"at\"" } else { "null" }
        );
        database.run(
            &statement,
            &[
                Some(&self.table.name),
                self.progress.0.as_deref(),
                Some(&self.progress.1.to_string()),
            ],
        )?;
        Ok(database.run("commit", &[]).map(drop)?)
    }

    fn create(&self, database: &mut dyn Database) -> Result<(), Setback> {
        let (type_of, name) = (database.dialect().type_of, quoted_name(&self.table.name));
        let (whole, time) = (type_of(Kind::Integer), type_of(Kind::Time));
        let found = self.inspect(database)?;
        database.run(&format!("create table if not exists skystream_tables (name text primary key, \"at\" text, rows_read {whole}, updated {time})"), &[])?;
        if found == Some(false) {
            database.run(&format!("drop table {name}"), &[])?;
        }
        if found != Some(true) {
            let columns: Vec<String> = self
                .table
                .columns
                .iter()
                .map(|(name, kind)| format!("{} {}", quoted_name(name), type_of(*kind)))
                .collect();
            database.run(&format!("create table {name} ({})", columns.join(", ")), &[])?;
            if self.has_windows {
                // Each window first deletes what an earlier run has left of it.
                let index = format!("skystream_{:016x}", rand::random::<u64>());
                database.run(
                    &format!("create index {index} on {name} ({})", database.dialect().times[0]),
                    &[],
                )?;
            }
        }
        Ok(())
    }
}

impl Sink for Store {
    fn write(&mut self, entry: &Entry, describer: &Describer) -> Result<(), Halt> {
        if let Some(period) = entry.period.filter(|period| self.windows.last() != Some(&period.at))
        {
            if self.count >= MOST_WAITING {
                self.transact()?;
            }
            self.windows.push(period.at.clone());
            self.groups = 0;
        }
        let query = describer.query.as_ref().map(|named| named.id);
        if std::mem::replace(&mut self.query, query) != query {
            self.groups = 0;
        }
        self.groups += u64::from(matches!(entry.body, Body::Group(..)));
        self.table.lines(entry, self.groups, describer, |n, line| {
            self.count += 1;
            // Windows stay in the order of their lines.
            self.lines.entry(if self.has_windows { 0 } else { n }).or_default().push(line)
        });
        Ok(())
    }

    /// A checkpoint must not get ahead of the windows. A current result is written anew after it.
    fn prepare(&mut self) -> Result<(Written, Option<Vec<String>>), Halt> {
        if !self.windows.is_empty() || self.stale_after.is_some() {
            self.transact()?;
        }
        Ok(Default::default())
    }

    fn finish(&mut self, _: &Describer) -> Result<(), Halt> {
        // Closing the last connection folds SQLite's log into the file.
        self.database = None;
        Ok(())
    }

    fn discard(&mut self) {
        self.database = None;
    }
}
