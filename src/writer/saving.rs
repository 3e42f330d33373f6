//! Writes each checkpoint on a thread of its own, while the feed goes on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;

use crate::checkpoint::state::Checkpoint;
use crate::checkpoint::store::CheckpointWriter;
use crate::model::{Error, ErrorKind};
use crate::runtime::control::Control;
use crate::source::position::Position;

pub struct Saver {
    /// The thread has this while it writes.
    store: Option<CheckpointWriter>,
    /// The options that checkpoints are stamped with.
    pub job: BTreeMap<String, String>,
    thread: Option<JoinHandle<Result<CheckpointWriter, Error>>>,
    /// Those of the checkpoint that the thread writes.
    positions: Vec<Position>,
}

impl Saver {
    pub fn new((store, job): (CheckpointWriter, BTreeMap<String, String>)) -> Saver {
        Saver { store: Some(store), job, thread: None, positions: Vec::new() }
    }

    /// Begins to write a `checkpoint`. The one before must have been [finished](Self::finish).
    pub fn begin(&mut self, checkpoint: Checkpoint, control: Arc<Control>) -> Result<(), Error> {
        let Some(mut store) = self.store.take() else { return Ok(()) };
        self.positions =
            checkpoint.progress.partitions.iter().map(|own| own.position.clone()).collect();
        control.is_saving.store(true, Ordering::Relaxed);
        let thread = std::thread::Builder::new().name("checkpoint".to_owned()).spawn(move || {
            let saved = store.save(checkpoint);
            control.is_saving.store(false, Ordering::Relaxed);
            saved.map(|()| store)
        });
        self.thread =
            Some(thread.map_err(|error| Error::io(format!("cannot start a thread: {error}")))?);
        Ok(())
    }

    /// The positions of a checkpoint that has been written since the last call. It `waits` for one that is under way.
    pub fn finish(&mut self, waits: bool) -> Result<Option<&[Position]>, Error> {
        let Some(thread) = self.thread.take_if(|thread| waits || thread.is_finished()) else {
            return Ok(None);
        };
        let bug = |_| {
            Error::new(ErrorKind::Bug, "writing a checkpoint panicked; this is a bug in skystream")
        };
        self.store = Some(thread.join().map_err(bug)??);
        Ok(Some(&self.positions))
    }
}

/// The directory must not be written to once its lock is gone.
impl Drop for Saver {
    fn drop(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}
