//! What every operator of one job knows.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::checkpoint::state::Progress;
use crate::doubts::evidence::Rules;
use crate::doubts::times::TimeRules;
use crate::kernel::plan::{Goal, GroupForm, Plan};
use crate::model::{Clock, Error, Tick};
use crate::query::measures::Measures;
use crate::query::schema::Schema;
use crate::runtime::control::Control;

const ACCOUNTING_STEP: usize = 1 << 16;

/// When the whole result goes to a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storing {
    Never,
    AtEnd,
    Regularly,
}

/// What every operator of one job knows.
#[derive(Clone)]
pub struct Context {
    pub plan: Plan,
    /// Whether the job has `--queries`. Each of those has a plan of its own.
    pub has_queries: bool,
    pub clock: Clock,
    /// Whether the job has one process.
    pub is_alone: bool,
    /// The worker that writes: the first process's last, since its first feeds and sequences.
    pub writer: usize,
    /// The number of processes that read.
    pub partitions: usize,
    /// Whether row numbers say which partition they are of.
    pub partitioned: bool,
    /// Whether each report's changes are wanted.
    pub tracks_changes: bool,
    /// Whether the writer keeps the result, and so must be told a checkpoint's.
    pub writer_keeps_result: bool,

    /// Whether the last result is wanted whole.
    pub emits_final: bool,
    /// Whether a program may ask for the result, and so after the end too.
    pub is_asked: bool,
    pub stores: Storing,

    /// What `measure` gives in place of rows.
    pub measures: Option<Arc<Measures>>,
    /// The id that `why` asks about.
    pub watched: Option<String>,

    /// Whether a viewer wants the current result now and then, or a picture wants the last.
    pub previews: bool,
    /// Whether a picture shows rows that lose, too.
    pub is_drawn: bool,
    pub keeps_rejects: bool,
    pub keeps_late: bool,
    pub time_rules: TimeRules,
    /// Whether rows come over time: from a pipe, a server, a followed file, a replay or a program's stream.
    pub is_live: bool,
    /// For one side of `compare`: where the old side leaves what it has learned of the values, for the new side.
    pub other_side: Option<Arc<Mutex<Option<Progress>>>>,
    /// Whether it is told when rows come behind the watermark. A last result is the same either way.
    pub counts_late: bool,
    /// After how much silence the watermark goes on with the machine's clock.
    pub patience: Tick,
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
            has_queries: false,
            partitions: 1,
            partitioned: false,
            tracks_changes: true,
            writer_keeps_result: false,

            emits_final: false,
            is_asked: false,
            stores: Storing::Never,
            watched: None,
            measures: None,
            writer: 0,
            previews: false,
            is_drawn: false,
            keeps_rejects: false,
            keeps_late: false,
            time_rules: TimeRules::default(),
            is_live: false,
            other_side: None,
            counts_late: false,
            patience: 0,
            checkpoint_every: None,
            control: Arc::default(),
        }
    }

    pub fn rules<'a>(&'a self, schema: &'a Schema) -> Rules<'a> {
        let lists_rows = schema.entities.is_none()
            && !schema.is_uncertain()
            && self.measures.is_none()
            && !matches!(
                self.plan.goal,
                Goal::Groups { form: GroupForm::Count | GroupForm::Best(_), .. }
            );
        Rules {
            schema,
            clock: &self.clock,
            times: self.time_rules,
            is_feed: !self.emits_final,
            lists_rows,
        }
    }

    /// Notes that an operator's state has gone from `*reported` bytes to `now`, and fails once the
    /// process holds too much.
    pub fn account(&self, reported: &mut usize, now: usize) -> Result<(), Error> {
        self.plan.limits.check_bytes(self.control.account(reported, now))
    }

    /// The same, once it has grown by a step, as every worker shares the total.
    pub fn account_in_steps(&self, reported: &mut usize, now: usize) -> Result<(), Error> {
        if now > *reported + ACCOUNTING_STEP { self.account(reported, now) } else { Ok(()) }
    }
}
