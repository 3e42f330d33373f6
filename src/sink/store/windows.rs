//! The tumbling windows that wait for a transaction.
//!
//! A job over finished files commits once, at its end, and may have any number of windows by then. So
//! all but the latest wait in a temporary file.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, Write};

use serde::{Deserialize, Serialize};

use super::database::{Fault, Session};
use super::table::{Line, Table};
use crate::model::Error;

/// Once this many lines are in memory, they move to the temporary file when the next window opens.
const BATCH_LINES: usize = 20_000;

/// Whole windows: the end of each, and the lines of all.
#[derive(Default, Serialize, Deserialize)]
struct Batch {
    ends: Vec<String>,
    lines: Vec<Line>,
}

#[derive(Default)]
pub struct Windows {
    latest: Batch,
    /// The file with the earlier batches, and their number.
    spool: Option<(File, usize)>,
    /// While the latest window is incomplete: the index of its first line in `latest.lines`.
    open_from: Option<usize>,
}

fn spool_failure(cause: impl std::fmt::Display) -> String {
    format!(
        "cannot keep the windows for --store in a temporary file: {cause}; set TMPDIR to a folder with room"
    )
}

fn spool_fault(cause: impl std::fmt::Display) -> Fault {
    Fault::Failed(spool_failure(cause))
}

impl Windows {
    /// The end of the latest window.
    pub fn last(&self) -> Option<&String> {
        self.latest.ends.last()
    }

    pub fn is_empty(&self) -> bool {
        self.last().is_none()
    }

    /// Begins the window that has this `end`.
    pub fn open(&mut self, end: String) -> Result<(), Error> {
        if self.latest.lines.len() >= BATCH_LINES {
            self.spill().map_err(|cause| Error::io(spool_failure(cause)))?;
        }
        self.latest.ends.push(end);
        self.open_from = Some(self.latest.lines.len());
        Ok(())
    }

    /// Marks the latest window as complete.
    pub fn close(&mut self) {
        self.open_from = None;
    }

    /// Takes out the complete windows, and leaves an incomplete one behind. A job that fails in the middle of a window
    /// must not store part of it.
    pub fn take_whole(&mut self) -> Windows {
        let mut rest = Windows::default();
        if let Some(first) = self.open_from.take() {
            rest.latest.ends.extend(self.latest.ends.pop());
            (rest.latest.lines, rest.open_from) = (self.latest.lines.split_off(first), Some(0));
        }
        std::mem::replace(self, rest)
    }

    pub fn add(&mut self, line: Line) {
        self.latest.lines.push(line);
    }

    fn spill(&mut self) -> bincode::Result<()> {
        let spool =
            self.spool.take().map_or_else(|| tempfile::tempfile().map(|file| (file, 0)), Ok)?;
        let (file, batches) = self.spool.insert(spool);
        let mut out = BufWriter::new(file);
        bincode::serialize_into(&mut out, &std::mem::take(&mut self.latest))?;
        *batches += 1;
        Ok(out.flush()?)
    }

    /// Writes each window, replacing any rows that the table has for it. Other windows are left alone, since another
    /// run may have written them. A resumed job computes the windows after its checkpoint again, and so replaces them.
    pub fn write(&self, session: &mut dyn Session, table: &Table) -> Result<(), Fault> {
        if let Some((file, batches)) = &self.spool {
            let mut reader = BufReader::new(file);
            reader.rewind().map_err(spool_fault)?;
            for _ in 0..*batches {
                let batch: Batch = bincode::deserialize_from(&mut reader).map_err(spool_fault)?;
                batch.write(session, table)?;
            }
        }
        self.latest.write(session, table)
    }
}

impl Batch {
    fn write(&self, session: &mut dyn Session, table: &Table) -> Result<(), Fault> {
        let (name, has_end) = (&session.names().table, session.dialect().has_end);
        let statement = format!("delete from {name} where {has_end}");
        for ends in self.ends.chunks(10_000) {
            session.run(&statement, &[Some(&serde_json::Value::from(ends).to_string())])?;
        }
        session.insert(table, &Vec::from_iter(&self.lines))
    }
}
