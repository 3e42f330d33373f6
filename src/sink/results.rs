//! The `Sink` trait: what a job needs from a destination of its results.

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

/// Whether a result is trustworthy enough to replace the rows that an earlier job has stored.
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

    /// Decodes the state. Returns the default if the checkpoint has no state for this sink.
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

    /// Called when the sink has been given all entries of a report.
    fn report(&mut self, _: &Progress, _: &Describer) -> Result<(), Halt> {
        Ok(())
    }

    /// Sends on whatever the sink has buffered.
    fn flush(&mut self) -> Result<(), Halt> {
        Ok(())
    }

    /// The first phase of a checkpoint: makes all output so far durable, and returns the state needed to resume here.
    fn prepare(&mut self) -> Result<SinkState, Halt> {
        Ok(Default::default())
    }

    /// The second phase: the checkpoint has been written. The sink may have received more entries since `prepare`.
    fn commit(&mut self) -> Result<(), Halt> {
        Ok(())
    }

    /// Undoes what the previous run wrote after its checkpoint. `closed` is the last tick that the checkpoint covers,
    /// if there is one.
    fn recover(&mut self, _closed: Option<Tick>) -> Result<(), Halt> {
        Ok(())
    }

    /// Called when a rebuild has changed the job, so that the following lines may have other columns.
    fn change_columns(&mut self) {}

    fn finish(&mut self, _: &Describer) -> Result<(), Halt> {
        Ok(())
    }

    /// Discards a partly written final result, where the sink can.
    fn discard(&mut self) {}
}
