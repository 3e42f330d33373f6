//! The settings that all operators of one job share, and the accounting of their memory.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::checkpoint::state::Progress;
use crate::doubts::evidence::Rules;
use crate::doubts::times::TimeRules;
use crate::kernel::plan::{Goal, GroupForm, Plan};
use crate::model::{Clock, Error, Tick};
use crate::query::results::measures::Measures;
use crate::query::schema::Schema;
use crate::runtime::control::Control;

const ACCOUNTING_STEP: usize = 1 << 16;

/// When the whole result is written to the database table of `--store`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storing {
    Never,
    AtEnd,
    Regularly,
}

/// What the operators give the writer, and when.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputMode {
    /// The last result alone.
    Final,
    /// The last result, plus each report's changes for the server or a curve. The writer keeps the current result, as
    /// with `KeptChanges`.
    FinalAndChanges,
    /// Each report's changes.
    Changes,
    /// Each report's changes, which the writer applies to its own copy of the result. After a restart, the operators
    /// first send the writer the checkpoint's result. In the modes where the writer keeps no copy, the operators rank
    /// their rows whenever the whole result is wanted.
    KeptChanges,
    /// The whole result of each tumbling window.
    Windows,
}

impl OutputMode {
    pub fn tracks_changes(self) -> bool {
        !matches!(self, OutputMode::Final | OutputMode::Windows)
    }

    pub fn keeps_result(self) -> bool {
        matches!(self, OutputMode::FinalAndChanges | OutputMode::KeptChanges)
    }

    pub fn is_final(self) -> bool {
        matches!(self, OutputMode::Final | OutputMode::FinalAndChanges)
    }
}

/// How rows reach a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Supply {
    /// All rows are available from the start, as in a finished file.
    Finished,
    /// They come over time: from a pipe, a server, a followed file or a replay.
    Live,
    /// A program pushes them into a `Stream`. It may ask for the result at any time, even after the end.
    Pushed,
}

/// Who looks at the result while the job runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Viewer {
    Nobody,
    /// The panel on the terminal, which shows the current result now and then.
    Panel,
    /// The page or a plot, which shows a sample of the losing rows too.
    Picture,
}

/// What a job does about rows that come behind the watermark, apart from ranking them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LateRows {
    /// Nothing, because the last result is the same however the rows are ordered.
    Ignored,
    Counted,
    /// Late rows are counted, and those that have already expired are written to the file of `--late`.
    Kept,
}

/// Where the command `measure` turns skylines into sizes and volumes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measuring {
    /// The job has another command.
    Nowhere,
    /// As each report is made. This needs a reference that is known from the start.
    InMerge,
    /// When the input has ended. Until then the operators give rows, as they do for `skyline`.
    InWriter,
}

/// The settings that all operators of one job share.
#[derive(Clone)]
pub struct Context {
    pub plan: Plan,
    pub clock: Clock,
    pub output: OutputMode,
    pub supply: Supply,
    pub viewer: Viewer,
    pub stores: Storing,
    pub late_rows: LateRows,
    /// Whether the job has `--queries` or `--accept-queries`. Each query then has a context with its own plan.
    pub has_queries: bool,
    /// Whether rows may have times, which then decide which is the latest.
    pub has_times: bool,
    /// Whether rows are only ever written as their records, and so need not keep the query's values as texts.
    pub writes_records: bool,
    /// Whether skipped records go to the file of `--rejects`.
    pub keeps_rejects: bool,
    /// Whether row numbers name their partition.
    pub partitioned: bool,
    /// The number of processes. `partitions` is how many of them read input: all with `--partitioned`, else one.
    pub processes: usize,
    pub partitions: usize,
    /// The index of the worker that runs the writer. It is the last worker of process 0, because worker 0 already runs
    /// the feeder and the sequencer.
    pub writer: usize,
    /// The query's reference and tolerances, if it has any use for them.
    pub measures: Option<Arc<Measures>>,
    pub measuring: Measuring,
    /// The id that `why` asks about.
    pub watched: Option<String>,
    pub time_rules: TimeRules,
    /// Set only under `compare`. The job for the old input leaves its final `Progress` here. The job for the new input
    /// starts with the units, doubts and key spellings from that `Progress`.
    pub other_side: Option<Arc<Mutex<Option<Progress>>>>,
    /// How long a live input may be silent before the watermark starts to follow the machine's clock, in nanoseconds.
    pub patience: Tick,
    pub checkpoint_every: Option<Duration>,
    pub control: Arc<Control>,
}

impl Context {
    /// For a program's own dataflow, in which every time is a report of changes.
    pub fn new(plan: Plan) -> Context {
        Context {
            plan,
            clock: Clock::default(),
            output: OutputMode::Changes,
            supply: Supply::Finished,
            viewer: Viewer::Nobody,
            stores: Storing::Never,
            late_rows: LateRows::Ignored,
            has_queries: false,
            has_times: false,
            keeps_rejects: false,
            writes_records: false,
            partitioned: false,
            processes: 1,
            partitions: 1,
            writer: 0,
            measures: None,
            measuring: Measuring::Nowhere,
            watched: None,
            time_rules: TimeRules::default(),
            other_side: None,
            patience: 0,
            checkpoint_every: None,
            control: Arc::default(),
        }
    }

    /// Whether anything reads the texts of a row's values.
    pub fn shows_values(&self) -> bool {
        !self.writes_records || self.viewer != Viewer::Nobody
    }

    /// Whether the writer's copy of the result can serve `--store` and a program's request for the whole result. It
    /// cannot for counts of groups: the changes never mention a key whose count has always been 0, so the writer lacks
    /// that key's line.
    pub fn writer_has_result(&self) -> bool {
        self.output == OutputMode::KeptChanges
            && !matches!(self.plan.goal, Goal::Groups { form: GroupForm::Count, .. })
    }

    /// If the plan keeps losing rows: the tolerances that say which of them are near the front.
    pub fn nearness(&self) -> Option<&Measures> {
        self.measures.as_deref().filter(|_| self.plan.keeps_losers)
    }

    /// Whether rows come over time.
    pub fn is_live(&self) -> bool {
        self.supply != Supply::Finished
    }

    pub fn rules<'a>(&'a self, schema: &'a Schema) -> Rules<'a> {
        let lists_rows = schema.entities.is_none()
            && !schema.is_uncertain()
            && self.measuring == Measuring::Nowhere
            && !matches!(
                self.plan.goal,
                Goal::Groups { form: GroupForm::Count | GroupForm::Best(_), .. }
            );
        Rules {
            schema,
            clock: &self.clock,
            times: self.time_rules,
            is_feed: !self.output.is_final(),
            lists_rows,
        }
    }

    /// Records that an operator's state has gone from `*reported` bytes to `now` bytes, and fails if the process is
    /// over `--max-state`.
    ///
    /// With many queries, it fails only if this one state is over the limit. Otherwise whichever query happened to run
    /// would be stopped for another's memory. [`overload`](super::overload) picks the query to stop instead.
    pub fn account(&self, reported: &mut usize, now: usize) -> Result<(), Error> {
        let total = self.control.account(reported, now);
        self.plan.limits.check_bytes(if self.has_queries { now } else { total })
    }

    /// Calls `account` only once the state has grown by more than `ACCOUNTING_STEP` bytes, because all workers update
    /// the same atomic total.
    pub fn account_in_steps(&self, reported: &mut usize, now: usize) -> Result<(), Error> {
        if now > *reported + ACCOUNTING_STEP { self.account(reported, now) } else { Ok(()) }
    }
}
