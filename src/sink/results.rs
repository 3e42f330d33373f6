//! What a job asks of the place that its results go to.

use super::describe::Describer;
use super::destination::{Halt, Written};
use super::entry::{Entry, Period};
use crate::model::{Explanation, Row, RowChange};

/// Takes the entries of a job's reports, and keeps step with its checkpoints.
pub trait Sink: Send {
    fn write(&mut self, entry: &Entry, describer: &Describer) -> Result<(), Halt>;

    /// Writes the rows of a whole result, for which it may use `threads`.
    fn write_rows(
        &mut self,
        rows: &[&RowChange<Row>],
        period: Option<&Period>,
        describer: &Describer,
        _threads: usize,
    ) -> Result<(), Halt> {
        rows.iter().try_for_each(|row| self.write(&Entry { period, ..Entry::row(row) }, describer))
    }

    /// Writes what `why` has found for the rows with an id. Other sinks refuse that command.
    fn explain(&mut self, _id: &str, _found: &[Explanation], _: &Describer) -> Result<(), Halt> {
        Ok(())
    }

    /// Passes on what it has held back.
    fn flush(&mut self) -> Result<(), Halt> {
        Ok(())
    }

    /// Makes all so far durable. Returns its extent and its header's columns, for a checkpoint to keep.
    fn prepare(&mut self) -> Result<(Written, Option<Vec<String>>), Halt> {
        Ok(Default::default())
    }

    /// Learns that the checkpoint has been written.
    fn commit(&mut self) -> Result<(), Halt> {
        Ok(())
    }

    /// Takes back what the last run wrote after its checkpoint.
    fn recover(&mut self) -> Result<(), Halt> {
        Ok(())
    }

    fn finish(&mut self, describer: &Describer) -> Result<(), Halt>;

    /// Leaves no half of a final result behind.
    fn discard(&mut self);
}
