//! Writes each checkpoint on a thread of its own, while the feed goes on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::checkpoint::state::Checkpoint;
use crate::checkpoint::store::CheckpointWriter;
use crate::model::{Background, Error};
use crate::runtime::control::Control;
use crate::source::position::Position;

pub struct Saver {
    store: Background<CheckpointWriter>,
    /// The job's options, which every checkpoint records.
    pub job: BTreeMap<String, String>,
    /// The input positions in the checkpoint that is being written.
    positions: Option<Vec<Position>>,
}

impl Saver {
    pub fn new(store: CheckpointWriter, job: BTreeMap<String, String>) -> Saver {
        Saver { store: Background::new("checkpoint", store), job, positions: None }
    }

    /// Begins to write a `checkpoint`. The one before must have been [finished](Self::finish).
    pub fn begin(&mut self, checkpoint: Checkpoint, control: Arc<Control>) -> Result<(), Error> {
        let partitions = checkpoint.progress.partitions.iter();
        self.positions = Some(partitions.map(|own| own.position.clone()).collect());
        control.is_saving.store(true, Ordering::Relaxed);
        self.store.start(move |store| {
            let saved = store.save(checkpoint);
            control.is_saving.store(false, Ordering::Relaxed);
            saved
        })
    }

    /// Returns the input positions of a checkpoint that has finished since the last call, if any. With `waits`, first
    /// blocks until the checkpoint in progress has finished.
    pub fn finish(&mut self, waits: bool) -> Result<Option<Vec<Position>>, Error> {
        Ok(self.store.idle(waits)?.and_then(|_| self.positions.take()))
    }
}
