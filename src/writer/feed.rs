//! The feed of one query: turns each report into lines of changes, a snapshot or changes of members, as `--emit` says.

use super::board::SharedResult;
use super::members::Members;
use super::output_order::each_change;
use super::results::write_result;
use super::snapshots::Snapshot;
use super::telling::Telling;
use crate::checkpoint::state::Held;
use crate::model::{Change, NEVER, Reason, Report, Row, Tick};
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Label, OutputLine, Period};
use crate::sink::output::Outputs;
use crate::sink::settings::Emit;

/// The most rows of one report that are fetched into the cache ahead of their use.
const PREFETCHED: usize = 256;

pub struct Feed {
    /// Whether the feed keeps the query's current result. If not, the other fields stay empty.
    is_kept: bool,
    pub result: SharedResult,
    snapshot: Snapshot,
    pub members: Members,
}

impl Feed {
    /// `hold` is the duration of `--hold`. `held` has the changes that `--hold` was still delaying at the checkpoint.
    pub fn new(is_kept: bool, hold: Tick, held: Vec<Held>) -> Feed {
        let (result, snapshot) = Default::default();
        Feed { is_kept, result, snapshot, members: Members::new(hold, held) }
    }

    pub fn bytes(&self) -> usize {
        self.result.lock().kept.bytes() + self.members.bytes()
    }

    /// Loads `restored`, the result at the checkpoint.
    ///
    /// `at` is the checkpoint's label, and is given only if the output has an undo log (a pipe or a topic, which cannot
    /// be truncated). The feed then writes the snapshot, count or measure again, since the undo log does not restore
    /// those.
    pub fn begin(
        &mut self,
        restored: &mut [Report],
        at: Option<&Label>,
        threads: usize,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        self.apply(restored, None, sink)?;
        match (sink.settings.emit, at) {
            (Emit::Members, _) | (_, None) => Ok(()),
            (Emit::Snapshots, Some(at)) => self.write_snapshot(at, threads, sink),
            // The undo log has already restored the rows. It can only reset a count or a measure to 0, so write their
            // values again.
            (_, Some(at)) => each_change(restored, at, |entry| match entry.body {
                Body::Count(_) | Body::Measure(..) => sink.write(&entry),
                _ => Ok(()),
            }),
        }
    }

    /// Applies one report to the kept result, and tells the listeners of `/changes`. Then writes what `--emit` asks
    /// for: the changes, a snapshot if the result looks different, or the changes of members that are due by `tick`.
    pub fn report(
        &mut self,
        parts: &mut [Report],
        tick: Tick,
        at: &Label,
        threads: usize,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        // With many queries, a report's rows have left the CPU cache by now.
        let changes = parts.iter().flat_map(|part| &part.changes).filter_map(Change::row);
        Row::prefetch(changes.take(PREFETCHED).map(|change| &change.row));
        let telling = sink
            .is_heard()
            .then(|| Telling::new(&self.result.lock().kept, parts, sink.describer()))
            .transpose()?;
        let is_new_snapshot = self.apply(parts, Some(at), sink)?;
        if let Some(telling) = telling {
            let lines = telling.lines(&self.result.lock().kept, parts, at, sink.describer())?;
            sink.tell(at, &lines);
        }
        // The kept result follows the chances of uncertain rows, but only snapshots show them changing.
        if sink.settings.schema.is_uncertain() && sink.settings.emit != Emit::Snapshots {
            parts.iter_mut().for_each(|part| part.changes.retain(|change| !is_rescoring(change)));
        }
        each_change(parts, at, |entry| sink.change(&entry))?;
        if is_new_snapshot {
            self.write_snapshot(at, threads, sink)?;
        }
        self.write_members(tick, at, sink)
    }

    /// Writes the removal of the whole result, because the query has ended. The tick `NEVER` makes every change that
    /// `--hold` delays due at once.
    pub fn end(&mut self, at: &Label, threads: usize, sink: &mut Outputs) -> Result<(), Halt> {
        // A reader who has just looked the query up still gets its last result.
        self.result.unshare();
        let mut removal = self.result.lock().kept.removal();
        self.report(&mut removal, NEVER, at, threads, sink)
    }

    /// Writes the changes of members that have lasted for `--hold` by `tick`.
    pub fn write_members(
        &mut self,
        tick: Tick,
        at: &Label,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        self.members.write(&self.result, tick, at, sink)
    }

    /// Applies a report to the kept result, if the feed keeps one. Returns whether a new snapshot must be written.
    fn apply(
        &mut self,
        parts: &[Report],
        at: Option<&Label>,
        sink: &Outputs,
    ) -> Result<bool, Halt> {
        let (describer, mut result) = (sink.describer(), self.result.lock());
        result.at = at.map(Label::value);
        if sink.settings.emit == Emit::Members {
            self.members.apply(&mut result.kept, parts, describer)?;
        } else if self.is_kept {
            result.kept.apply(parts, describer, |_, _, _| {})?;
        }
        Ok(sink.settings.emit == Emit::Snapshots
            && self.snapshot.renew(&result.kept, parts, describer)?)
    }

    fn write_snapshot(&self, at: &Label, threads: usize, sink: &mut Outputs) -> Result<(), Halt> {
        let (period, mut parts) =
            (Some(&Period { from: None, at: at.clone() }), self.snapshot.parts());
        if parts.is_empty() {
            return sink.write(&OutputLine { period, ..OutputLine::new(&[], Body::Empty) });
        }
        write_result(&mut parts, period, threads, sink)
    }
}

/// Whether an uncertain row or group stays in the result, and only its chance changes.
fn is_rescoring(change: &Change<Row>) -> bool {
    match change {
        Change::Row(change) => change.reason == Reason::Moved,
        Change::Groups(groups) => groups.is_rescored,
        _ => false,
    }
}
