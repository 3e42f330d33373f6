//! What a job knows of its history, apart from the rows themselves.
//!
//! A replay must number and time the rows as the job did. So the sequencer notes now and then how far it has come,
//! in a *mark*, and a replay begins at one. A mark goes once all rows before the next have expired.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::checkpoint::state::PartitionProgress;
use crate::model::{Clock, EARLIEST, Row, Tick};
use crate::source::layout::Layout;
use crate::source::position::{Keeping, Position};

/// About so many marks cover a window.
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

    /// The marks from which the history is still whole, oldest first.
    pub fn marks(&self) -> MutexGuard<'_, Vec<PartitionProgress>> {
        let mut marks = self.marks.lock().unwrap_or_else(PoisonError::into_inner);
        let first = self.first_kept.load(Ordering::Relaxed);
        let gone = marks.partition_point(|mark| mark.position.kept < first);
        marks.drain(..gone);
        marks
    }

    /// Notes the job's `progress` before a block, when every report up to `closed` has been made.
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

/// All of `progress` that a replay needs.
pub fn mark_of(progress: &PartitionProgress) -> PartitionProgress {
    let position = Position { kept: progress.position.kept, ..Position::default() };
    PartitionProgress { position, flushed: 0, ..progress.clone() }
}

/// The tick by which all rows before a `mark` have expired. A result that lacks them is whole from then on.
pub fn whole_from(mark: &PartitionProgress, clock: &Clock) -> Tick {
    let times = mark.newest.values().map(|newest| newest.time).chain(mark.ahead.values().copied());
    let last = if clock.timed { times.max() } else { (mark.rows > 0).then_some(mark.rows.into()) };
    last.map_or(EARLIEST, |last| clock.expiry(last))
}
