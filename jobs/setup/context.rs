//! From a job's options to the context of its operators.

use std::sync::Arc;
use std::time::Duration;

use super::deciding::{keeps_losers, measuring};
use super::outputs::Destination;
use super::timing::idle_timeout;
use crate::doubts::times::TimeRules;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Command;
use crate::jobs::description::values::Period;
use crate::kernel::plan::Plan;
use crate::model::{Clock, SECOND};
use crate::query::schema::{Schema, Timing};
use crate::runtime::cluster::membership::Membership;
use crate::runtime::context::{Context, LateRows, Measuring, OutputMode, Storing, Supply, Viewer};
use crate::runtime::control::Control;
use crate::sink::settings::{Emit, OutputFormat};
use crate::source::transport::{Lifetime, Source};

const CHECKPOINT_EVERY: Duration = Duration::from_secs(5);

pub fn supply(job: &Job, source: &dyn Source) -> Supply {
    match &job.caller {
        Some(caller) if caller.is_streaming => Supply::Pushed,
        None if source.lifetime() != Lifetime::Finished || job.input.speed.is_some() => {
            Supply::Live
        }
        _ => Supply::Finished,
    }
}

/// Whether an application can add and remove queries while the job runs.
pub fn takes_edits(job: &Job) -> bool {
    let is_stream = job.caller.as_ref().is_some_and(|caller| caller.is_streaming);
    job.accepts_queries() || is_stream && job.has_queries()
}

fn viewer(job: &Job) -> Viewer {
    if job.output.plot.is_some() || job.output.serve.is_some() {
        Viewer::Picture
    } else {
        Viewer::Nobody
    }
}

pub fn output_mode(job: &Job, destination: &Destination, supply: Supply) -> OutputMode {
    let command = destination.command;
    let (is_count, is_measure) = (job.result.count == Some(true), command == Command::Measure);
    let lists_groups = command == Command::Groups && !is_count && job.result.best.is_none();
    // Whether the writer must keep the result. With many queries it must, to retract the rows of a query that ends.
    let needs_result = job.has_queries()
        || supply == Supply::Pushed
        || job.output.serve.is_some()
        || storing(job, OutputMode::Changes, supply) == Storing::Regularly
        // A resumed feed repeats each current count or measure, because its readers may have seen later values.
        || destination.undo_log.is_some() && (is_count || is_measure)
        // After a rebuild, the first result must show each row's present probability.
        || job.long_run.may_rebuild() && job.query.probability.is_some();
    match destination.emit {
        _ if job.time.tumble.is_some() => OutputMode::Windows,
        _ if keeps_losers(job) => OutputMode::Final,
        // The server needs changes to follow the result. For a list of all groups they are avoided unless the job takes
        // edits, because tracking every group could exceed a limit.
        Emit::Final if job.output.serve.is_some() && !lists_groups => OutputMode::FinalAndChanges,
        Emit::Final if takes_edits(job) => OutputMode::FinalAndChanges,
        Emit::Final if is_measure && viewer(job) == Viewer::Picture => OutputMode::FinalAndChanges,
        Emit::Final => OutputMode::Final,
        Emit::Changes if !needs_result => OutputMode::Changes,
        Emit::Changes | Emit::Snapshots | Emit::Members => OutputMode::KeptChanges,
    }
}

fn late_rows(job: &Job, output: OutputMode) -> LateRows {
    let disorder_shows =
        !output.is_final() || job.target.is_some() || viewer(job) == Viewer::Picture;
    match job.input.late {
        Some(_) => LateRows::Kept,
        None if disorder_shows || job.time.lateness.is_some() => LateRows::Counted,
        None => LateRows::Ignored,
    }
}

fn storing(job: &Job, output: OutputMode, supply: Supply) -> Storing {
    match (&job.output.store, supply) {
        (None, _) => Storing::Never,
        _ if measuring(job) == Measuring::InWriter => Storing::AtEnd,
        // Finished files store their result once, at the end, unless the job is a feed with a checkpoint.
        (_, Supply::Finished) if output.is_final() || job.long_run.checkpoint.is_none() => {
            Storing::AtEnd
        }
        _ => Storing::Regularly,
    }
}

/// Whether rows are only ever written as their original records, so that the texts of their values need not be kept.
fn writes_records(job: &Job, destination: &Destination) -> bool {
    matches!(destination.command, Command::Skyline | Command::Layers | Command::Measure)
        && matches!(destination.format, None | Some(OutputFormat::Rows | OutputFormat::Jsonl))
        && job.long_run.checkpoint.is_none()
        && job.keeper.is_none()
        && measuring(job) != Measuring::InWriter
}

/// The parts of a [`Context`] that are decided first, because other settings depend on them.
pub struct Decisions {
    pub plan: Plan,
    pub clock: Clock,
    pub output: OutputMode,
    pub supply: Supply,
}

pub fn context(
    job: &Job,
    Decisions { plan, clock, output, supply }: Decisions,
    schema: &Schema,
    destination: &Destination,
    membership: &Membership,
    control: &Arc<Control>,
) -> Context {
    let (partitioned, tumbles) =
        (job.runtime.partitioned == Some(true), output == OutputMode::Windows);
    let has_times = clock.timed || matches!(schema.timing, Timing::Fields(_));
    let period = job.long_run.checkpoint_every.map_or(CHECKPOINT_EVERY, Period::duration);
    Context {
        plan,
        clock,
        output,
        supply,
        viewer: viewer(job),
        stores: storing(job, output, supply),
        late_rows: late_rows(job, output),
        has_queries: job.has_queries(),
        has_times,
        // Only the first process of a cluster knows what the output is.
        writes_records: membership.hosts.len() == 1 && writes_records(job, destination),
        keeps_rejects: job.input.rejects.is_some(),
        partitioned,
        processes: membership.hosts.len(),
        partitions: if partitioned { membership.hosts.len() } else { 1 },
        writer: membership.workers - 1,
        measures: schema.indicators.clone(),
        measuring: measuring(job),
        watched: job.target.clone(),
        time_rules: TimeRules {
            max_lead: job.input.max_lead.map(|lead| lead.0),
            refuses_late: tumbles && job.time.lateness.is_none() && job.input.late.is_none(),
        },
        other_side: job.other_side.clone(),
        patience: if tumbles { idle_timeout(job) } else { SECOND },
        checkpoint_every: job.long_run.checkpoint.as_ref().map(|_| period),
        control: control.clone(),
    }
}
