//! From a job's options to the settings of its outputs.

use std::path::PathBuf;
use std::sync::Arc;

use super::rerun::rerun;
use super::{emitting, storing, writing};
use crate::jobs::description::given::Given;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Command;
use crate::model::Error;
use crate::query::schema::Schema;
use crate::runtime::context::Context;
use crate::sink::destination::Target;
use crate::sink::settings::{Emit, OutputFormat, OutputSettings};
use crate::source::files::input::Input;
use crate::source::settings::InputSettings;
use crate::source::transport::{Lifetime, Source};

/// What a job writes, in which format, and where to.
pub struct Destination {
    pub command: Command,
    pub emit: Emit,
    pub target: Target,
    pub format: Option<OutputFormat>,
    /// For a feed that is not a file, and so cannot be truncated to its checkpoint: the log of the changes to retract
    /// after a crash.
    pub undo_log: Option<PathBuf>,
    is_all_or_nothing: bool,
}

impl Destination {
    pub fn new(
        job: &Job,
        command: Command,
        source: &dyn Source,
        schema: &Schema,
    ) -> Result<Destination, Error> {
        let (lifetime, checkpoint) = (source.lifetime(), job.long_run.checkpoint.as_ref());
        let is_pushed = job.caller.as_ref().is_some_and(|caller| caller.is_streaming);
        let is_endless = lifetime == Lifetime::Endless || is_pushed;
        let emit = emitting::emit(job, command, is_endless, !schema.selection.merits.is_empty())?;
        let is_all_or_nothing =
            lifetime == Lifetime::Finished && job.input.speed.is_none() && checkpoint.is_none();
        let (target, format) = writing::output(job, command, emit, is_all_or_nothing)?;
        let needs_log =
            emit != Emit::Final && job.time.tumble.is_none() && !matches!(target, Target::File(_));
        let undo_log = checkpoint.filter(|_| needs_log).map(|directory| directory.join("undo"));
        Ok(Destination { command, emit, target, format, undo_log, is_all_or_nothing })
    }
}

pub fn output_settings(
    job: &Job,
    Destination { command, emit, target, format, undo_log, is_all_or_nothing }: Destination,
    source: &dyn Source,
    schema: &Arc<Schema>,
    input: &InputSettings,
    context: &Context,
    fingerprint: &Given,
) -> Result<OutputSettings, Error> {
    let query = job.query.preferences.as_deref().unwrap_or_default().split_whitespace();
    let size = |input: &Input| input.size().filter(|_| job.input.follow != Some(true));
    let file = |flag, path: &Option<PathBuf>, is_whole| {
        path.as_ref().map(|path| writing::file(job, flag, path, is_whole)).transpose()
    };
    let inputs = source.inputs();
    Ok(OutputSettings {
        is_array: target.has_extension("json") && emit == Emit::Final && job.output.to.is_none(),
        schema: schema.clone(),
        spelling: input.spelling.clone(),
        goal: context.plan.goal,
        is_measure: command == Command::Measure,
        chooses_reference: job.result.reference.is_none(),
        normalizes: job.result.normalize == Some(true),
        has_near_rows: job.result.within.is_some(),
        rerun: Arc::new(rerun(job)),
        keeper: job.keeper.clone(),
        title: format!("{}: {}", command.name(), query.collect::<Vec<_>>().join(" ")),
        target,
        format,
        emit,
        timed: context.clock.timed,
        has_tumbling_windows: context.clock.tumbles.is_some(),
        partitioned: context.partitioned,
        rejects: file("--rejects", &job.input.rejects, false)?,
        late: file("--late", &job.input.late, false)?,
        undo_log,
        storage: storing::storage(job, command, fingerprint)?,
        is_all_or_nothing,
        health: Arc::default(),
        plot: file("--plot", &job.output.plot, true)?,
        shortlist: emitting::shortlist(job, schema, context.has_queries)?,
        has_queries: context.has_queries,
        has_comment_flag: job.input.comment.is_some(),
        panel: false,
        input_bytes: inputs.iter().map(size).sum::<Option<u64>>().filter(|_| !inputs.is_empty()),
        interrupt: context.plan.interrupt.clone(),
        signal: context.control.signal.clone(),
    })
}
