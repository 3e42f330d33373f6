//! One interface over the two ways to hold rows: an incremental state for one key, or a batch for all keys.
//!
//! The plan's kernel decides which is used. A batch can only give its whole result; it cannot expire rows or report
//! changes.

use super::batch::state::Unranked;
use super::incremental::Incremental;
use super::plan::{Kernel, Plan};
use crate::model::{Change, Error, Ranked, Reason, RowChange};

/// Takes rows in and out, and gives their result.
///
/// Every call takes the job's [`Plan`], so that a million keys need not each hold one.
pub struct KeyState<R>(KeyStorage<R>);

enum KeyStorage<R> {
    Batch(Unranked<R>),
    Incremental(Box<Incremental<R>>),
}

impl<R: Ranked> KeyState<R> {
    /// No rows.
    pub fn new(plan: &Plan) -> KeyState<R> {
        KeyState(match plan.kernel {
            Kernel::Batch => KeyStorage::Batch(Unranked::new()),
            _ => KeyStorage::Incremental(Box::new(Incremental::new(plan))),
        })
    }

    /// An estimate of the memory held; 0 if there is no row.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            KeyStorage::Batch(rows) => rows.bytes(),
            KeyStorage::Incremental(state) if state.is_empty() => 0,
            KeyStorage::Incremental(state) => state.bytes(),
        }
    }

    /// The rows held: at least those that are in the result or may yet enter it.
    pub fn rows(&mut self) -> Box<dyn Iterator<Item = &R> + '_> {
        match &mut self.0 {
            KeyStorage::Batch(rows) => Box::new(rows.rows()),
            KeyStorage::Incremental(state) => Box::new(state.rows()),
        }
    }

    /// Adds a row.
    #[inline]
    pub fn insert(&mut self, row: R) {
        match &mut self.0 {
            KeyStorage::Batch(rows) => rows.insert(row),
            KeyStorage::Incremental(state) => state.insert(row),
        }
    }

    /// Adds a row that was live at the last report, though out of reach.
    pub fn surface(&mut self, row: R) {
        match &mut self.0 {
            KeyStorage::Batch(rows) => rows.insert(row),
            KeyStorage::Incremental(state) => state.surface(row),
        }
    }

    /// Removes a row, if it is held.
    pub fn remove(&mut self, row: &R, reason: Reason) {
        match &mut self.0 {
            KeyStorage::Batch(rows) => rows.remove(row),
            KeyStorage::Incremental(state) => state.remove(row, reason),
        }
    }

    /// The incremental state, which can expire rows and report changes. `None` for a batch.
    #[inline]
    pub fn incremental(&mut self) -> Option<&mut Incremental<R>> {
        if let KeyStorage::Incremental(state) = &mut self.0 { Some(state) } else { None }
    }

    /// Takes in the rows so far without a report.
    pub fn settle(&mut self, plan: &Plan) {
        match &mut self.0 {
            KeyStorage::Batch(rows) => rows.thin(plan),
            KeyStorage::Incremental(state) => state.settle(plan),
        }
    }

    /// The rows that are in the result, or that its groups are made of, each with its layer.
    pub fn ranked<'a>(&'a mut self, plan: &'a Plan) -> Box<dyn Iterator<Item = (&'a R, u32)> + 'a> {
        match &mut self.0 {
            KeyStorage::Batch(rows) => Box::new(rows.ranked(plan)),
            KeyStorage::Incremental(state) => Box::new(state.ranked(plan)),
        }
    }

    /// The [`ranked`](Self::ranked) rows, in a list for each key. Only a batch has more than one key.
    pub fn rows_by_key<'a>(&'a mut self, plan: &'a Plan) -> Vec<Vec<&'a R>> {
        let mut rows = Vec::from_iter(self.ranked(plan).map(|(row, _)| row));
        rows.sort_by_key(|row| row.key());
        rows.chunk_by(|a, b| a.key() == b.key()).map(<[_]>::to_vec).collect()
    }

    /// Appends the whole result, in no particular order.
    pub fn result(&mut self, plan: &Plan, changes: &mut Vec<Change<R>>) -> Result<(), Error> {
        match &mut self.0 {
            KeyStorage::Batch(rows) => changes.extend(
                rows.ranked(plan).map(|(row, layer)| Change::Row(RowChange::shown(row, layer))),
            ),
            KeyStorage::Incremental(state) => state.result(plan, changes)?,
        }
        Ok(())
    }
}
