//! `--store`: keeps the job's result in a database table.
//!
//! The table's contents depend only on the last report, so no log is needed. On each new connection the job writes the
//! whole result, and after that only differences, each in one transaction. With `--tumble`, each window is added to the
//! table instead.
//!
//! This file makes the lines, on the writer's thread. The [`transactor`] runs the SQL on another thread, so a slow or
//! lost database does not hold up the feed. While the database is busy, a newer result replaces the one that is
//! waiting, so the table may skip reports. Windows are never skipped: they queue up.
//!
//! The job waits for the database at its last report, and at a checkpoint if the table holds windows.

mod catalog;
pub mod database;
mod link;
pub mod table;
mod tabulator;
mod transactor;
mod windows;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use self::catalog::Claimant;
use self::link::Link;
use self::tabulator::Tabulator;
use self::transactor::{DueReport, Lines, Transactor};
use self::windows::Windows;
use super::describe::Describer;
use super::destination::{Halt, note_writing};
use super::entry::{Body, OutputLine};
use super::kinds::Kind;
use super::result_row::ResultRow;
use super::results::{Progress, Purpose, Sink, SinkState, Soundness};
use super::settings::{OutputSettings, Storage};
use crate::model::{Background, Error, QueryId, quoted};

pub struct Store {
    transactor: Background<Transactor>,
    is_given_up: Arc<AtomicBool>,
    claimant: Claimant,
    tabulator: Tabulator,
    /// The lines that have come since the last report.
    lines: Lines,
    /// With `--tumble`: the windows since the last transaction.
    windows: Windows,
    /// The latest report, while it waits for the previous transaction to finish.
    due: Option<DueReport>,
    /// For each column: the kind of all values so far.
    kinds: Vec<Kind>,
    /// The query of the last line, and how many groups that query has had in this result. The count numbers the groups.
    query: Option<QueryId>,
    groups: u64,
    /// The number of rows that had been read at the last report.
    rows: u64,
    /// Whether the table holds rows of an earlier run, which a doubtful result must not replace.
    is_guarded: bool,
    has_warned: bool,
    /// `has_reported`: a report has been accepted for storing. `has_committed`: one is known to be in the table.
    has_reported: bool,
    has_committed: bool,
}

impl Store {
    /// Connects, claims the table, and sees that it is not someone else's. Nothing is written yet.
    pub fn open(
        storage: &Storage,
        settings: &Arc<OutputSettings>,
        state: &SinkState,
    ) -> Result<Store, Error> {
        let tabulator = Tabulator::new(settings, storage.has_windows, &storage.database.naming())?;
        let claimant = Claimant { storage: storage.clone(), earlier: state.read()? };
        let mut link = Link::new(storage.clone(), settings.clone());
        let survey = link.read(|session| claimant.survey(session, &tabulator.table))?;
        let name = quoted(&storage.table);
        if storage.has_windows && claimant.earlier.is_some() && survey.table.is_none() {
            tracing::warn!(
                "the table {name} is not there, so it will lack the windows from before the checkpoint; to get them from files, delete the checkpoint"
            );
        } else if survey.has_windows && survey.has_rows && survey.owner.is_none() {
            tracing::warn!(
                "the table {name} does not say which job has made its windows; this job takes it over, and replaces the windows that it computes again"
            );
        }
        Ok(Store {
            is_guarded: survey.has_rows && !claimant.is_resumed(&survey),
            kinds: vec![Kind::Unknown; tabulator.table.columns.len()],
            is_given_up: link.is_given_up.clone(),
            transactor: Background::new(
                "store",
                Transactor::new(link, claimant.clone(), tabulator.table.clone()),
            ),
            claimant,
            tabulator,
            lines: Lines::new(),
            windows: Windows::default(),
            due: None,
            query: None,
            groups: 0,
            rows: 0,
            has_warned: false,
            has_reported: false,
            has_committed: false,
        })
    }

    /// Starts a transaction for the waiting report, unless the database is still busy. With `waits`, blocks until
    /// everything is committed.
    fn pass_on(&mut self, waits: bool) -> Result<(), Error> {
        note_writing(waits.then(Instant::now));
        let passed = self.start_work(waits).and_then(|()| self.transactor.idle(waits).map(drop));
        note_writing(None);
        passed
    }

    fn start_work(&mut self, waits: bool) -> Result<(), Error> {
        let Some(transactor) = self.transactor.idle(waits)? else { return Ok(()) };
        self.has_committed = transactor.has_written;
        if let Some(report) = self.due.take() {
            let (table, kinds) = (self.tabulator.table.clone(), self.kinds.clone());
            let windows = self.windows.take_whole();
            self.transactor.start(move |own| own.write(report, windows, (table, kinds)))
        } else if !waits && transactor.link.is_check_due() {
            self.transactor.start(Transactor::check)
        } else {
            Ok(())
        }
    }

    /// Commits what is waiting, and then disconnects, which releases the claim on the table.
    fn close(&mut self) -> Result<(), Error> {
        self.pass_on(true)?;
        if let Some(transactor) = self.transactor.idle(true)? {
            transactor.link.close();
        }
        Ok(())
    }

    fn has_windows(&self) -> bool {
        self.tabulator.table.has_windows
    }

    /// Whether a report may replace what the table holds.
    fn admits(&mut self, soundness: &Soundness) -> bool {
        match soundness {
            _ if self.has_reported => true,
            Soundness::NoRows => false,
            Soundness::Doubtful(cause) if self.is_guarded => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    let table = quoted(&self.claimant.storage.table);
                    tracing::warn!("the table {table} keeps its earlier rows while {cause}");
                }
                false
            }
            Soundness::Doubtful(_) | Soundness::Sound => true,
        }
    }
}

impl Sink for Store {
    fn takes(&self, purpose: Purpose) -> bool {
        purpose == if self.has_windows() { Purpose::Output } else { Purpose::Current }
    }

    fn write(&mut self, entry: &OutputLine, describer: &Describer) -> Result<(), Halt> {
        let end = entry.period.map(|period| &period.at.text);
        if let Some(end) = end.filter(|&end| self.windows.last() != Some(end)) {
            self.windows.open(end.clone())?;
            self.groups = 0;
        }
        let query = describer.query.as_ref().map(|named| named.id);
        if std::mem::replace(&mut self.query, query) != query {
            self.groups = 0;
        }
        self.groups += u64::from(matches!(entry.body, Body::Group(..)));
        self.tabulator.update(describer);
        self.tabulator.lines(ResultRow { entry, describer }, self.groups, |n, line, declared| {
            for ((all, value), &declared) in self.kinds.iter_mut().zip(&line).zip(declared) {
                *all = all.widened(Kind::of(value, declared));
            }
            match self.claimant.storage.has_windows {
                true => self.windows.add(line),
                false => self.lines.entry(n).or_default().push(line),
            }
        });
        Ok(())
    }

    fn report(&mut self, progress: &Progress, describer: &Describer) -> Result<(), Halt> {
        let lines = std::mem::take(&mut self.lines);
        self.windows.close();
        self.groups = 0;
        if !self.admits(&progress.soundness) {
            return Ok(());
        }
        self.tabulator.update(describer);
        (self.rows, self.has_reported) = (progress.rows, true);
        self.due = Some(DueReport { lines, at: progress.at.clone(), rows: progress.rows });
        // A job that cannot store its last result must fail before it replaces its other outputs.
        Ok(self.pass_on(progress.is_last)?)
    }

    fn flush(&mut self) -> Result<(), Halt> {
        Ok(self.pass_on(false)?)
    }

    /// Waits until all finished windows are committed, because a resumed job will not compute them again. A current
    /// result needs no wait, since a resumed job writes it in full.
    fn prepare(&mut self) -> Result<SinkState, Halt> {
        self.windows.close();
        if !self.windows.is_empty() {
            self.due = Some(DueReport { lines: Lines::new(), at: None, rows: self.rows });
            self.has_reported = true;
        }
        if self.has_windows() {
            self.pass_on(true)?;
        }
        self.start_work(false)?;
        let owner = self.has_committed.then_some(&self.claimant.storage.owner);
        Ok(SinkState::new(&owner.or(self.claimant.earlier.as_ref())))
    }

    fn finish(&mut self, _: &Describer) -> Result<(), Halt> {
        Ok(self.close()?)
    }

    /// Tries once to commit the waiting report, without waiting out an outage, and disconnects.
    fn discard(&mut self) {
        self.is_given_up.store(true, Ordering::Relaxed);
        let _ = self.close();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.is_given_up.store(true, Ordering::Relaxed);
    }
}
