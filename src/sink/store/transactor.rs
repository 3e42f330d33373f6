//! Runs the transactions of a stored table, and remembers what the table holds.
//!
//! Normally a transaction writes only the difference from the last stored result: it deletes the row numbers whose
//! lines have changed or gone, and inserts the new lines. The table is emptied and written in full after a new
//! connection or a fault, and every time if it has no column `n`. A table of windows keeps its earlier windows.

use std::collections::BTreeMap;

use super::catalog::{Claimant, note_progress};
use super::database::{Fault, Session};
use super::link::Link;
use super::table::{Line, Table};
use super::windows::Windows;
use crate::model::{Error, quoted};
use crate::sink::kinds::Kind;

/// The lines of a result, by row number.
pub type Lines = BTreeMap<u64, Vec<Line>>;

/// A report that is to be stored. A table of windows takes only `rows` from it.
pub struct DueReport {
    pub lines: Lines,
    /// The report's label. `rows` is the number of rows read by then.
    pub at: Option<String>,
    pub rows: u64,
}

pub struct Transactor {
    pub link: Link,
    claimant: Claimant,
    table: Table,
    /// The result that was last stored.
    stored: Lines,
    /// For each column: the kind of all values so far, and the kind that the table was last fitted to.
    kinds: Vec<Kind>,
    fitted: Vec<Kind>,
    /// The label of the last report or window, and the rows read by then.
    progress: (Option<String>, u64),
    pub has_written: bool,
    /// Whether this run has stored a window. Stored windows are not kept in memory, so dropping the table is then an
    /// error.
    has_stored_windows: bool,
}

impl Transactor {
    pub fn new(link: Link, claimant: Claimant, table: Table) -> Transactor {
        let (stored, kinds, fitted, progress, has_written, has_stored_windows) = Default::default();
        Transactor {
            link,
            claimant,
            table,
            stored,
            kinds,
            fitted,
            progress,
            has_written,
            has_stored_windows,
        }
    }

    /// Commits a `report` or some `windows`. `shape` has the table's columns, and the kind of the values in each.
    pub fn write(
        &mut self,
        report: DueReport,
        windows: Windows,
        shape: (Table, Vec<Kind>),
    ) -> Result<(), Error> {
        (self.table, self.kinds) = shape;
        let last_window = windows.last().cloned().or(self.progress.0.take());
        self.progress = (if self.table.has_windows { last_window } else { report.at }, report.rows);
        self.transact(Some(report.lines), &windows)
    }

    /// Checks an idle connection. If the claim or the table is lost, reconnects and writes the stored result again.
    pub fn check(&mut self) -> Result<(), Error> {
        let Transactor { link, claimant, table, .. } = self;
        match link.is_broken() {
            false => Ok(()),
            true if self.has_written => self.transact(None, &Windows::default()),
            true => link.read(|session| claimant.survey(session, table)).map(drop),
        }
    }

    /// Commits some `windows`, or a `new` result, or else the stored result again.
    fn transact(&mut self, new: Option<Lines>, windows: &Windows) -> Result<(), Error> {
        let Transactor { link, claimant, table, stored, kinds, fitted, progress, .. } = self;
        let has_stored_windows = self.has_stored_windows;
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
                    // Fit again: now that the table is empty, a column may take a narrower type.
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
        self.has_stored_windows |= !windows.is_empty();
        self.has_written = true;
        if let Some(lines) = new {
            self.stored = lines;
        }
        Ok(())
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
