//! What a job asks of the place that its results go to.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::describe::Describer;
use super::destination::Halt;
use super::entry::{OutputLine, Period};
use crate::model::{Error, ErrorKind, Explanation, Row, RowChange, Tick};

/// Why entries are being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// They are what `--emit` or `--tumble` asks for.
    Output,
    /// They are the whole current result, for a sink that keeps it. [`Sink::report`] follows them.
    Current,
}

/// How far a job has come at a report.
pub struct Progress {
    /// The report's label.
    pub at: Option<String>,
    /// The rows read.
    pub rows: u64,
    pub soundness: Soundness,
    pub is_last: bool,
}

/// Whether a result is good enough to replace an earlier job's.
pub enum Soundness {
    Sound,
    /// The input is still open, and has had no row.
    NoRows,
    /// The input is empty, or the job would fail if the input ended now. The text says why.
    Doubtful(String),
}

/// What a checkpoint keeps for one sink. Only that sink knows its form.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SinkState(Option<ciborium::Value>);

impl SinkState {
    pub fn new(state: &impl Serialize) -> SinkState {
        SinkState(ciborium::Value::serialized(state).ok())
    }

    /// Gives the default to a sink that the checkpoint has no state for.
    pub fn read<T: DeserializeOwned + Default>(&self) -> Result<T, Error> {
        self.0.as_ref().map_or(Ok(T::default()), ciborium::Value::deserialized).map_err(|_| {
            let message = "the checkpoint's state of an output cannot be read; resume with the release that wrote it, or delete the checkpoint directory to start again";
            Error::new(ErrorKind::Checkpoint, message)
        })
    }
}

/// Takes the entries of a job's reports, and keeps step with its checkpoints.
pub trait Sink: Send {
    /// Whether it is given the entries that have this `purpose`.
    fn takes(&self, purpose: Purpose) -> bool {
        purpose == Purpose::Output
    }

    fn write(&mut self, entry: &OutputLine, describer: &Describer) -> Result<(), Halt>;

    /// Writes the rows of a whole result, for which it may use `threads`.
    fn write_rows(
        &mut self,
        rows: &[&RowChange<Row>],
        period: Option<&Period>,
        describer: &Describer,
        _threads: usize,
    ) -> Result<(), Halt> {
        rows.iter().try_for_each(|row| {
            self.write(&OutputLine { period, ..OutputLine::row(row) }, describer)
        })
    }

    /// Writes what `why` has found for the rows with an id. Other sinks refuse that command.
    fn explain(&mut self, _id: &str, _found: &[Explanation], _: &Describer) -> Result<(), Halt> {
        Ok(())
    }

    /// Learns that it has had all entries up to a report.
    fn report(&mut self, _: &Progress, _: &Describer) -> Result<(), Halt> {
        Ok(())
    }

    /// Passes on what it has held back.
    fn flush(&mut self) -> Result<(), Halt> {
        Ok(())
    }

    /// Makes all so far durable. Returns what it needs to go on from here, for a checkpoint to keep.
    fn prepare(&mut self) -> Result<SinkState, Halt> {
        Ok(Default::default())
    }

    /// Learns that the checkpoint has been written. It may have had further entries since it has prepared for that.
    fn commit(&mut self) -> Result<(), Halt> {
        Ok(())
    }

    /// Takes back what the last run wrote after its checkpoint, which has made all reports up to `closed`.
    fn recover(&mut self, _closed: Option<Tick>) -> Result<(), Halt> {
        Ok(())
    }

    /// Learns that the lines from here on may have other columns, since the job has been changed.
    fn change_columns(&mut self) {}

    fn finish(&mut self, _: &Describer) -> Result<(), Halt> {
        Ok(())
    }

    /// Leaves no half of a final result behind.
    fn discard(&mut self) {}
}
