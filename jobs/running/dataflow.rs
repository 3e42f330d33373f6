//! The dataflow of a job, and the loop that drives it on each worker.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use timely::dataflow::InputHandleVec;
use timely::dataflow::operators::vec::{Broadcast, Map};
use timely::dataflow::operators::{Concat, Concatenate, Inspect, Probe, ToStream};
use timely::worker::Worker;

use super::feeder::{Feed, Feeder, Signals};
use crate::checkpoint::state::Progress;
use crate::kernel::plan::{Filter, Reach, Removals};

use crate::model::Event;
use crate::operators::by_query::Asking;
use crate::operators::combine::{arrivals, combine};
use crate::operators::each::each;
use crate::operators::epochs::epochs;

use crate::operators::latest_by::latest_by;
use crate::operators::lattice_union::lattice_union;
use crate::operators::local_filter::local_filter;
use crate::operators::merge::merge;
use crate::operators::parse::parse;
use crate::operators::pool::pools;
use crate::operators::preview::sample;

use crate::operators::watermarks::watermarks;
use crate::operators::why::watch;
use crate::operators::write::write;
use crate::query::schema::Schema;
use crate::runtime::context::Viewer;
use crate::runtime::messages::{Barrier, Round};

use crate::source::settings::InputSettings;
use crate::writer::Writer;

/// How soon an idle worker notices that the job has been given up.
const IDLE_CHECK: Duration = Duration::from_millis(100);

/// What only the first worker of a process gets. The other workers get the default.
#[derive(Default)]
pub struct Resources {
    pub feed: Option<Feed>,
    /// From a checkpoint: how far the job had come, and its rows.
    pub progress: Option<Progress>,
    pub restored: Vec<Event>,
}

/// Builds the dataflow, and steps it until it is done or the job has ended. Blocks are parsed by the `shared` schema,
/// which with `-q` is the job's own schema.
pub fn work(
    worker: &mut Worker,
    input: &Arc<InputSettings>,
    shared: &Arc<Schema>,
    schema: &Arc<Schema>,
    asking: &Asking,
    Resources { feed, progress, restored }: Resources,
    writer: Option<Writer>,
) {
    let context = &asking.context;

    let (mut messages, mut calls) = (InputHandleVec::new(), InputHandleVec::new());
    let signals = Rc::new(Signals::default());
    let probe = worker.dataflow::<Round, _, _>(|scope| {
        let (batches, blocks) = parse(messages.to_stream(scope), input, shared, schema, asking);
        let (barriers, summaries) = epochs(blocks, shared, asking, progress);
        let (heard, control) = (signals.clone(), context.control.clone());
        let barriers = barriers.inspect(move |barrier: &Barrier| {
            heard.note(barrier);
            control.stopped_by.fetch_max(barrier.last.unwrap_or(0), Ordering::Relaxed);
        });
        if context.partitions > 1 {
            let (heard, calls) = (signals.clone(), calls.to_stream(scope).broadcast());
            calls.inspect(move |round: &Round| heard.note_call(*round));
        }

        let (blocks, counted) = watermarks(batches, barriers.clone(), context);
        let (survivors, entity_rows, skipped) =
            local_filter(blocks.clone(), context, &input.block_size);
        let (mut events, mut outcomes) =
            (restored.to_stream(scope).concat(survivors), vec![counted, skipped]);
        let (plan, batches) = (&context.plan, || blocks.clone().map(|block| block.batch.clone()));
        if context.viewer == Viewer::Picture
            && plan.removals != Removals::Any
            && !context.has_queries
        {
            outcomes.push(sample(batches()));
        }
        if !plan.has_entities
            && let Some(id) = context.watched.clone()
        {
            events = watch(batches(), id, context.partitioned).concat(events);
        }

        fn kept<D, O>((data, saved): (D, O), outcomes: &mut Vec<O>) -> D {
            outcomes.push(saved);
            data
        }
        if plan.has_latest_by {
            events = kept(latest_by(events, barriers.clone(), asking), &mut outcomes);
        }
        // With entities, `combine` does the work of `each`. The operator is still needed after `--latest-by`, because a
        // checkpoint of format 3 may hold rows that `combine` has not seen.
        if schema.has_each() != (false, false) && (!plan.has_entities || plan.has_latest_by) {
            events =
                kept(each(events, barriers.clone(), schema.has_each(), context), &mut outcomes);
        }
        if plan.has_pools() {
            let workers = scope.peers() as u64;
            let mut all = events.flat_map(move |event| arrivals(event, workers));
            if plan.has_entities {
                all =
                    all.concat(kept(combine(entity_rows, barriers.clone(), asking), &mut outcomes));
            }
            events = kept(pools(all, barriers.clone(), asking), &mut outcomes);
        }
        // With many queries, this is the plan under which an individual query may use a lattice.
        let may_be_lattice =
            context.has_queries && plan.filter == Filter::Growing(Reach::Skyband(1));
        if may_be_lattice || matches!(plan.filter, Filter::Sls(_)) {
            events = kept(lattice_union(events, barriers.clone(), asking), &mut outcomes);
        }
        let asking = asking.clone();
        outcomes.push(merge(events, barriers, move |_| asking.clone()));
        write(scope.concatenate(outcomes), summaries, context, writer).probe().0
    });

    match feed {
        Some(feed) => {
            Feeder::new(feed, context.clone(), signals).run(worker, messages, calls, &probe)
        }
        None => drop((messages, calls)),
    }
    while worker.has_dataflows() && !context.control.has_ended() {
        worker.step_or_park(Some(IDLE_CHECK));
    }
}
