//! Fits a checkpoint to the processes that now run its job.

use crate::checkpoint::state::{PartitionProgress, Progress};
use crate::model::{Error, require};
use crate::source::position::Start;

/// Deals a source's splits out among `readers` processes. Files stay with the process that has
/// them, so their number cannot change.
pub fn redistribute(
    progress: &mut Progress,
    readers: usize,
    has_splits: bool,
) -> Result<(), Error> {
    let before = progress.partitions.len();
    if !has_splits {
        let message = format!(
            "the checkpoint is of {before} partitions, and partitioned files cannot be resumed with another -n; run with -n {before}"
        );
        return require(before == readers, message);
    }
    let mut all = PartitionProgress::default();
    for partition in &mut progress.partitions {
        all.position.offsets.append(&mut partition.position.offsets);
        all.position.conventions.append(&mut partition.position.conventions);
        all.newest.append(&mut partition.newest);
        all.passes.append(&mut partition.passes);
    }
    progress.partitions.resize_with(before.max(readers), Default::default);
    for (index, partition) in progress.partitions.iter_mut().enumerate().take(readers) {
        let is_own = |split: u32| split as usize % readers == index;
        partition
            .position
            .offsets
            .extend(all.position.offsets.extract_if(.., |&split, _| is_own(split as u32)));
        partition
            .position
            .conventions
            .extend(all.position.conventions.extract_if(.., |&split, _| is_own(split)));
        partition.newest.extend(all.newest.extract_if(.., |&split, _| is_own(split)));
        partition.passes.extend(all.passes.extract_if(.., |&split, _| is_own(split)));
    }
    Ok(())
}

/// How `process` goes on from what was `saved`.
pub fn start(saved: &Progress, process: usize) -> Start {
    let positions = || saved.partitions.iter().map(|partition| &partition.position);
    Start {
        position: positions().nth(process).cloned().unwrap_or_default(),
        has_offsets: positions().any(|position| !position.offsets.is_empty()),
        tumbles_in_utc: !saved.tumbles_in_zone,
        asked: None,
    }
}
