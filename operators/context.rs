//! What every operator of one job knows.

use std::sync::Arc;
use std::time::Duration;

use crate::kernel::plan::Plan;
use crate::model::{Clock, Error, Tick};
use crate::runtime::control::Control;

/// What every operator of one job knows.
pub struct Context {
    pub plan: Plan,
    pub clock: Clock,
    /// Whether the job has one process.
    pub is_alone: bool,
    /// The number of processes that read.
    pub partitions: usize,
    /// Whether row numbers say which partition they are of.
    pub partitioned: bool,
    /// Whether each report's changes are wanted.
    pub tracks_changes: bool,
    /// Whether the writer keeps the result, and so must be told a checkpoint's.
    pub writer_keeps_result: bool,
    /// Whether it must also be told of an entity's new values, where its groups stay the same.
    pub refreshes_groups: bool,
    /// Whether the last result is wanted whole.
    pub emits_final: bool,
    /// Whether a program may ask for the result, and so after the end too.
    pub is_asked: bool,
    /// Whether a row replaces another of the same value.
    pub has_latest_by: bool,
    /// Whether the merge is given entities, which are made anew from a checkpoint.
    pub has_entities: bool,
    /// The id that `why` asks about.
    pub watched: Option<String>,
    /// Whether losing rows are sampled for a picture.
    pub samples: bool,
    /// Whether a viewer wants the current result now and then, or a picture wants the last.
    pub previews: bool,
    pub keeps_rejects: bool,
    pub keeps_late: bool,
    /// How far a row may be ahead of the newest time before it.
    pub max_lead: Option<Tick>,
    pub skips_bad_rows: bool,
    pub checkpoint_every: Option<Duration>,
    pub control: Arc<Control>,
}

impl Context {
    /// For a dataflow of someone else's, in which every time is a report of changes.
    pub fn new(plan: Plan) -> Context {
        Context {
            plan,
            clock: Clock::default(),
            is_alone: true,
            partitions: 1,
            partitioned: false,
            tracks_changes: true,
            writer_keeps_result: false,
            refreshes_groups: false,
            emits_final: false,
            is_asked: false,
            has_latest_by: false,
            has_entities: false,
            watched: None,
            samples: false,
            previews: false,
            keeps_rejects: false,
            keeps_late: false,
            max_lead: None,
            skips_bad_rows: false,
            checkpoint_every: None,
            control: Arc::default(),
        }
    }

    /// Whether a row can stop being live before all the others do.
    pub fn rows_leave(&self) -> bool {
        self.has_latest_by || self.clock.window.is_some() && self.clock.tumbles.is_none()
    }

    /// Notes that an operator's state has gone from `*reported` bytes to `now`, and fails once the
    /// process holds too much.
    pub fn account(&self, reported: &mut usize, now: usize) -> Result<(), Error> {
        self.plan.limits.check_bytes(self.control.account(reported, now))
    }
}
