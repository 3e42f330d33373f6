//! Tracks where a replay of the job's history can begin. The rows themselves are stored elsewhere.
//!
//! A replay must give each row the same number and time as the first pass did. So the sequencer saves its progress now
//! and then as a *mark*, and a replay starts at a mark. A mark is dropped once all rows before the next mark have
//! expired. For example, with marks at rows 0, 100 and 200, the first goes when row 100 has left the window.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::checkpoint::state::PartitionProgress;
use crate::model::{Clock, EARLIEST, Row, Tick};
use crate::source::layout::Layout;
use crate::source::position::{Keeping, Position};

/// Roughly how many marks are spread over one window.
const MARKS: u64 = 64;

/// The rows of the table of `--latest-by`, and the layouts that they have.
pub type LatestRows = (Vec<Row>, Vec<Layout>);

#[derive(Default)]
pub struct HistoryState {
    pub keeping: OnceLock<Keeping>,
    marks: Mutex<Vec<PartitionProgress>>,
    /// The number of the first block that is still kept.
    pub first_kept: AtomicU64,
    /// Where the writer leaves the latest rows for the feeder.
    latest_rows: Mutex<Option<LatestRows>>,
}

impl HistoryState {
    pub fn has_latest_rows(&self) -> bool {
        self.keeping.get() == Some(&Keeping::LatestRows)
    }

    pub fn has_blocks(&self) -> bool {
        self.keeping.get() == Some(&Keeping::Blocks)
    }

    pub fn give_latest_rows(&self, rows: LatestRows) {
        *self.latest_rows.lock().unwrap_or_else(PoisonError::into_inner) = Some(rows);
    }

    pub fn take_latest_rows(&self) -> Option<LatestRows> {
        self.latest_rows.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// The marks at which a replay can still begin, oldest first. Drops the marks whose blocks have been deleted.
    pub fn marks(&self) -> MutexGuard<'_, Vec<PartitionProgress>> {
        let mut marks = self.marks.lock().unwrap_or_else(PoisonError::into_inner);
        let first = self.first_kept.load(Ordering::Relaxed);
        let gone = marks.partition_point(|mark| mark.position.kept < first);
        marks.drain(..gone);
        marks
    }

    /// Called before each block. Adds a mark for `progress` if enough rows have passed since the last mark, and drops
    /// the expired marks. Every report up to the tick `closed` has been made.
    pub fn mark(&self, progress: &PartitionProgress, clock: &Clock, closed: Tick) {
        let mut marks = self.marks();
        let since = |mark: &PartitionProgress| progress.rows - mark.rows;
        let ends = marks.first().zip(marks.last());
        if ends.is_none_or(|(first, last)| since(last) > since(first) / MARKS) {
            marks.push(mark_of(progress));
        }
        let expired =
            marks[1..].partition_point(|mark| whole_from(mark, clock) <= closed - clock.period);
        marks.drain(..expired);
    }
}

/// A mark for `progress`. Of the input position, a mark keeps only the block's number in the history.
pub fn mark_of(progress: &PartitionProgress) -> PartitionProgress {
    let position = Position { kept: progress.position.kept, ..Position::default() };
    PartitionProgress { position, flushed: 0, ..progress.clone() }
}

/// The tick by which all rows before `mark` have expired. A replay from `mark` gives complete results from then on.
pub fn whole_from(mark: &PartitionProgress, clock: &Clock) -> Tick {
    let times = mark.newest.values().map(|newest| newest.time).chain(mark.ahead.values().copied());
    let last = if clock.timed { times.max() } else { (mark.rows > 0).then_some(mark.rows.into()) };
    last.map_or(EARLIEST, |last| clock.expiry(last))
}
