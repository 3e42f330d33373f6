//! `--store`: a table that holds the job's result, in any database.
//!
//! The table is a function of the last report, so it needs no log. Each connection first writes the whole
//! result, and then differences, each in one transaction. With `--tumble`, the table gains each window.

mod catalog;
pub mod database;
mod link;
pub mod table;
mod tabulator;
mod windows;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::catalog::{Claimant, note_progress};
use self::database::{Fault, Session};
use self::link::Link;
use self::table::{Line, Table};
use self::tabulator::Tabulator;
use self::windows::Windows;
use super::describe::Describer;
use super::destination::Halt;
use super::entry::{Body, Entry};
use super::kinds::Kind;
use super::result_row::ResultRow;
use super::results::{Progress, Purpose, Sink, SinkState, Soundness};
use super::settings::{OutputSettings, Storage};
use crate::model::{Error, QueryId, quoted};

/// The lines of a result, by row number.
type Lines = BTreeMap<u64, Vec<Line>>;

pub struct Store {
    link: Link,
    claimant: Claimant,
    tabulator: Tabulator,
    /// The lines that have come since the last report. A job has the one kind or the other.
    lines: Lines,
    windows: Windows,
    /// The result that was last stored.
    stored: Lines,
    /// For each column: the kind of all values so far, and the kind that the table was last fitted to.
    kinds: Vec<Kind>,
    fitted: Vec<Kind>,
    /// The query of the last line, and the number of groups that it has had in this result.
    query: Option<QueryId>,
    groups: u64,
    /// The label of the last report, and the rows read by then.
    progress: (Option<String>, u64),
    /// Whether the table holds rows of an earlier run, which a doubtful result must not replace.
    is_guarded: bool,
    has_warned: bool,
    has_written: bool,
    /// Whether this run has stored a window, which it could not write again.
    has_stored_windows: bool,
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
        let (lines, windows, stored, fitted, progress) = Default::default();
        Ok(Store {
            is_guarded: survey.has_rows && !claimant.is_resumed(&survey),
            kinds: vec![Kind::Unknown; tabulator.table.columns.len()],
            link,
            claimant,
            tabulator,
            lines,
            windows,
            stored,
            fitted,
            query: None,
            groups: 0,
            progress,
            has_warned: false,
            has_written: false,
            has_stored_windows: false,
        })
    }

    /// Commits the waiting windows, or a `new` result, or else the stored result again.
    fn transact(&mut self, new: Option<Lines>) -> Result<(), Error> {
        if let Some(last) = self.windows.last() {
            self.progress.0 = Some(last.clone());
        }
        let Store { link, claimant, tabulator, windows, stored, kinds, fitted, progress, .. } =
            self;
        let (table, has_stored_windows) = (&tabulator.table, self.has_stored_windows);
        link.write(|session, is_known| {
            let survey = (!is_known).then(|| claimant.survey(session, table)).transpose()?;
            if let Some(survey) = &survey {
                if has_stored_windows && survey.table.is_none() {
                    return Err(Fault::Failed(format!(
                        "the table {} has been deleted, and the windows in it; restore it, or run the job again to start a new table",
                        quoted(&claimant.storage.table)
                    )));
                }
                claimant.furnish(session, table, kinds, survey)?;
            }
            if !is_known || kinds != fitted {
                session.fit(table, kinds)?;
            }
            let is_added_to = survey.is_none_or(|survey| table.has_windows && survey.has_windows);
            let keeps_rows = is_added_to && (table.has_windows || table.has_numbers());
            if !keeps_rows {
                empty(session)?;
                if !is_known {
                    // A column without values may take a narrower type.
                    session.fit(table, kinds)?;
                }
            }
            if table.has_windows {
                windows.write(session, table)?;
            } else {
                let before = if keeps_rows { &*stored } else { &Lines::new() };
                write_difference(session, table, before, new.as_ref().unwrap_or(stored))?;
            }
            if !is_known {
                session.add_key(table)?;
            }
            note_progress(session, table, progress.0.as_deref(), progress.1)
        })?;
        self.fitted.clone_from(&self.kinds);
        self.has_stored_windows |= std::mem::take(&mut self.windows).last().is_some();
        self.has_written = true;
        new.into_iter().for_each(|lines| self.stored = lines);
        Ok(())
    }

    fn has_windows(&self) -> bool {
        self.tabulator.table.has_windows
    }

    /// Whether a report may replace what the table holds.
    fn admits(&mut self, soundness: &Soundness) -> bool {
        match soundness {
            _ if self.has_written => true,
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

fn empty(session: &mut dyn Session) -> Result<(), Fault> {
    let name = session.names().table.clone();
    session.run(&format!("delete from {name}"), &[])?;
    if session.run(&format!("select '' from {name} limit 1"), &[])?.is_empty() {
        return Ok(());
    }
    Err(Fault::Failed(format!(
        "a policy or a trigger keeps the old rows of {name}; let this role delete them"
    )))
}

fn write_difference(
    session: &mut dyn Session,
    table: &Table,
    before: &Lines,
    now: &Lines,
) -> Result<(), Fault> {
    let gone = before.iter().filter(|&(n, lines)| now.get(n) != Some(lines));
    let gone = Vec::from_iter(gone.map(|(n, _)| n));
    if !gone.is_empty() {
        let (name, has_number) = (&session.names().table, session.dialect().has_number);
        let statement = format!("delete from {name} where {has_number}");
        session.run(&statement, &[Some(&format!("{gone:?}"))])?;
    }
    let added = now.iter().filter(|&(n, lines)| before.get(n) != Some(lines));
    session.insert(table, &Vec::from_iter(added.flat_map(|(_, lines)| lines)))
}

impl Sink for Store {
    fn takes(&self, purpose: Purpose) -> bool {
        purpose == if self.has_windows() { Purpose::Output } else { Purpose::Current }
    }

    fn write(&mut self, entry: &Entry, describer: &Describer) -> Result<(), Halt> {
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
        self.groups = 0;
        if !self.admits(&progress.soundness) {
            return Ok(());
        }
        self.tabulator.update(describer);
        let at = if self.has_windows() { self.progress.0.take() } else { progress.at.clone() };
        self.progress = (at, progress.rows);
        Ok(self.transact(Some(lines))?)
    }

    /// A job whose input is quiet still gets its claim and its table back when they are lost.
    fn flush(&mut self) -> Result<(), Halt> {
        let Store { link, claimant, tabulator, .. } = self;
        match link.is_broken() {
            false => {}
            true if self.has_written => self.transact(None)?,
            true => _ = link.read(|session| claimant.survey(session, &tabulator.table))?,
        }
        Ok(())
    }

    /// A checkpoint must not get ahead of the windows. A current result is written anew after it.
    fn prepare(&mut self) -> Result<SinkState, Halt> {
        if !self.windows.is_empty() {
            self.transact(None)?;
        }
        let owner = Some(&self.claimant.storage.owner).filter(|_| self.has_written);
        Ok(SinkState::new(&owner.or(self.claimant.earlier.as_ref())))
    }

    fn finish(&mut self, _: &Describer) -> Result<(), Halt> {
        self.link.close();
        Ok(())
    }

    fn discard(&mut self) {
        self.link.close();
    }
}
