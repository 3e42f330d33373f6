//! From a job's options to what it keeps of its input, for new queries and for `--rebuild`.

use std::path::Path;
use std::sync::Arc;

use crate::jobs::description::job::Job;
use crate::jobs::queries::query_list::Joining;
use crate::model::Error;
use crate::query::schema::{Schema, Timing};
use crate::runtime::context::Context;
use crate::sink::file::{private, sync_entry};
use crate::source::position::{Keeping, Position};
use crate::source::retention::history::History;
use crate::source::transport::{Lifetime, Source};

const USUAL_BYTES: u64 = 1_000_000_000;

fn most_bytes(job: &Job) -> u64 {
    job.long_run.history.map_or(USUAL_BYTES, |size| size.0)
}

pub fn is_timed_by_arrival(schema: &Schema, context: &Context) -> bool {
    context.clock.timed && !matches!(schema.timing, Timing::Fields(_))
}

/// Whether a job can get its rows up to a `position` from its `source` again, with the same times.
pub fn can_read_again(
    source: &dyn Source,
    position: Option<&Position>,
    schema: &Schema,
    context: &Context,
) -> bool {
    source.can_read_again(position)
        && !(source.lifetime() == Lifetime::Endless && is_timed_by_arrival(schema, context))
}

pub fn keeping(job: &Job, source: &dyn Source, schema: &Schema, context: &Context) -> Keeping {
    let saves = job.long_run.checkpoint.is_some();
    let may_be_rebuilt = saves && !can_read_again(source, None, schema, context);
    let gains_queries = context.has_queries && (saves || context.is_live());
    match context.clock.window {
        _ if context.partitioned || !may_be_rebuilt && !gains_queries => Keeping::Nothing,
        Some(_) if most_bytes(job) > 0 => Keeping::Blocks,
        _ if schema.latest_by.is_some() => Keeping::LatestRows,
        _ => Keeping::Nothing,
    }
}

pub fn joining(keeping: Keeping, context: &Context) -> Joining {
    match keeping {
        Keeping::Nothing if context.clock.window.is_none() && !context.plan.has_latest_by => {
            Joining::Afresh
        }
        Keeping::Nothing => Joining::ByPool,
        _ => Joining::ByReplay,
    }
}

/// Opens or creates a file that only its owner can access, and syncs its directory entry against a power cut.
pub fn create(path: &Path) -> std::io::Result<std::fs::File> {
    private().read(true).open(path).and_then(|file| sync_entry(path).map(|()| file))
}

/// Opens the job's history. `kept` is the number of blocks that had been appended at the checkpoint, or 0.
pub fn open(job: &Job, schema: &Schema, kept: u64) -> Result<Arc<History>, Error> {
    let names = Vec::from_iter(schema.fields.iter().map(|field| &field.name));
    let stamp = format!("{names:?} {:?}", schema.selection.fields);
    History::open(job.long_run.checkpoint.as_deref(), kept, stamp, most_bytes(job), create)
        .map(Arc::new)
}
