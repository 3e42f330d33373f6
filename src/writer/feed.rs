//! The feed of one query: its changes, its snapshots or its members, as `--emit` says.

use super::members::Members;
use super::output_order::each_change;
use super::results::write_result;
use super::snapshots::Snapshot;
use crate::checkpoint::state::Held;
use crate::model::{Report, Tick};
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Entry, Label, Period};
use crate::sink::kept::KeptResult;
use crate::sink::output::Outputs;
use crate::sink::settings::Emit;

/// A feed of plain changes leaves all of this empty.
pub struct Feed {
    result: KeptResult,
    snapshot: Snapshot,
    pub members: Members,
}

impl Feed {
    /// With `--hold`, it goes on from the changes that a checkpoint has `held`.
    pub fn new(hold: Tick, held: Vec<Held>) -> Feed {
        let (result, snapshot) = Default::default();
        Feed { result, snapshot, members: Members::new(hold, held) }
    }

    pub fn bytes(&self) -> usize {
        self.result.bytes() + self.members.bytes()
    }

    /// Takes in the result that a checkpoint held. The reader of a feed that cannot be cut back is
    /// brought back to that result, `at` its label.
    pub fn begin(
        &mut self,
        restored: &mut [Report],
        at: Option<&Label>,
        threads: usize,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        self.apply(restored, sink)?;
        match (sink.settings.emit, at) {
            (Emit::Members, _) | (_, None) => Ok(()),
            (Emit::Snapshots, Some(at)) => self.write_snapshot(at, threads, sink),
            (_, Some(at)) => each_change(restored, at, |entry| sink.write(&entry)),
        }
    }

    /// Writes the changes of one report, or what they make of the snapshot, or of the members by `tick`.
    pub fn report(
        &mut self,
        parts: &mut [Report],
        (tick, at): (Tick, &Label),
        threads: usize,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        each_change(parts, at, |entry| sink.change(&entry))?;
        if self.apply(parts, sink)? {
            self.write_snapshot(at, threads, sink)?;
        }
        self.write_members(tick, at, sink)
    }

    /// Writes the changes of members that have lasted long enough by `tick`.
    pub fn write_members(
        &mut self,
        tick: Tick,
        at: &Label,
        sink: &mut Outputs,
    ) -> Result<(), Halt> {
        self.members.write(&self.result, tick, at, sink)
    }

    /// Brings the kept result up to date, if the feed needs one. Returns whether a snapshot is due.
    fn apply(&mut self, parts: &[Report], sink: &Outputs) -> Result<bool, Halt> {
        let describer = sink.describer();
        match sink.settings.emit {
            Emit::Members => self.members.apply(&mut self.result, parts, describer)?,
            Emit::Snapshots => {
                self.result.apply(parts, describer, |_, _, _| {})?;
                return Ok(self.snapshot.renew(&self.result, parts, describer));
            }
            Emit::Final | Emit::Changes => {}
        }
        Ok(false)
    }

    fn write_snapshot(&self, at: &Label, threads: usize, sink: &mut Outputs) -> Result<(), Halt> {
        let (period, mut parts) =
            (Some(&Period { from: None, at: at.clone() }), self.snapshot.parts());
        if parts.is_empty() {
            return sink.write(&Entry { period, ..Entry::new(&[], Body::Empty) });
        }
        write_result(&mut parts, period, threads, sink)
    }
}
