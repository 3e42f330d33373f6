//! Fits a checkpoint to the processes that now run its job.

use std::collections::BTreeMap;

use crate::checkpoint::state::Progress;
use crate::model::{Error, require};

/// Deals Kafka's partitions out among `readers` processes. Files stay with the process that has
/// them, so their number cannot change.
pub fn redistribute(progress: &mut Progress, readers: usize, is_kafka: bool) -> Result<(), Error> {
    let before = progress.partitions.len();
    if !is_kafka {
        let message = format!(
            "the checkpoint is of {before} partitions, and partitioned files cannot be resumed with another -n; run with -n {before}"
        );
        return require(before == readers, message);
    }
    let (mut offsets, mut newest) = (BTreeMap::new(), BTreeMap::new());
    for partition in &mut progress.partitions {
        offsets.append(&mut partition.position.offsets);
        newest.append(&mut partition.newest);
    }
    progress.partitions.resize_with(before.max(readers), Default::default);
    for (split, offset) in offsets {
        progress.partitions[split as usize % readers].position.offsets.insert(split, offset);
    }
    for (split, time) in newest {
        progress.partitions[split as usize % readers].newest.insert(split, time);
    }
    Ok(())
}
