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
use crate::kernel::plan::Reach;
use crate::kernel::plan::{Filter, Removals};
use crate::model::EARLIEST;
use crate::model::Event;
use crate::operators::by_query::Asking;
use crate::operators::combine::{Arrival, combine};
use crate::operators::each::each;
use crate::operators::epochs::epochs;
use crate::operators::fan_out::fan_out;
use crate::operators::latest_by::latest_by;
use crate::operators::lattice_union::lattice_union;
use crate::operators::local_filter::local_filter;
use crate::operators::merge::merge;
use crate::operators::parse::parse;
use crate::operators::per::per;
use crate::operators::preview::sample;
use crate::operators::sls::sls;
use crate::operators::watermarks::watermarks;
use crate::operators::why::watch;
use crate::operators::write::write;
use crate::query::schema::Schema;
use crate::runtime::context::Viewer;
use crate::runtime::messages::{Barrier, Round};
use crate::runtime::stops::Stops;
use crate::source::settings::InputSettings;
use crate::writer::Writer;

/// How soon an idle worker notices that the job has been given up.
const IDLE_CHECK: Duration = Duration::from_millis(100);

/// What only one worker of a process has.
#[derive(Default)]
pub struct Resources {
    pub feed: Option<Feed>,
    pub writer: Option<Writer>,
    /// From a checkpoint: how far the job had come, and its rows.
    pub progress: Option<Progress>,
    pub restored: Vec<Event>,
}

/// Builds the dataflow, and steps it until it is done or given up. Blocks are parsed by the `shared` schema, which
/// with `-q` is the job's own.
pub fn work(
    worker: &mut Worker,
    (input, shared, schema): (&Arc<InputSettings>, &Arc<Schema>, &Arc<Schema>),
    asking: &Asking,
    resources: Resources,
) {
    let context = &asking.context;
    let Resources { feed, writer, mut progress, restored } = resources;
    let resumed = progress.as_mut().map_or((Default::default(), EARLIEST, 0), |saved| {
        (
            saved.queries.take().unwrap_or_default(),
            saved.closed,
            saved.partitions.iter().map(|partition| partition.rows).sum(),
        )
    });
    let (mut messages, mut calls) = (InputHandleVec::new(), InputHandleVec::new());
    let signals = Rc::new(Signals::default());
    let probe = worker.dataflow::<Round, _, _>(|scope| {
        let (batches, blocks) = parse(messages.to_stream(scope), (input, shared, schema), context);
        let (barriers, mut summaries) = epochs(blocks, (shared, context), progress);
        let (heard, control) = (signals.clone(), context.control.clone());
        let mut barriers = barriers.inspect(move |barrier: &Barrier| {
            heard.note(barrier);
            control.stopped_by.fetch_max(barrier.last.unwrap_or(0), Ordering::Relaxed);
        });
        if context.partitions > 1 {
            let heard = signals.clone();
            calls
                .to_stream(scope)
                .broadcast()
                .inspect(move |round: &Round| heard.note_call(*round));
        }

        let (batches, counted) = watermarks(batches, barriers.clone(), context);
        let mut outcomes = vec![counted];
        if context.viewer == Viewer::Picture
            && context.plan.removals != Removals::Any
            && !context.has_queries
        {
            outcomes.push(sample(batches.clone()));
        }
        let mut events = restored.to_stream(scope);
        let entities = schema.entities.as_ref();
        if let Some(id) = context.watched.clone().filter(|_| entities.is_none()) {
            events = events.concat(watch(batches.clone(), id, context.partitioned));
        }
        fn kept<D, O>((data, saved): (D, O), outcomes: &mut Vec<O>) -> D {
            outcomes.push(saved);
            data
        }
        // The rows of entities become rows of their own only where they can be replaced.
        let is_columnar = entities.is_some() && !context.plan.has_latest_by;
        let batches = match (&asking.queries, &context.plan.filter) {
            (Some(queries), _) => {
                let stops = Stops::new(queries.clone(), context.clone(), resumed);
                let fanned = fan_out(
                    batches,
                    (barriers, summaries),
                    (queries, context, &input.block_size),
                    (stops, context.is_live() && schema.skip_bad_rows),
                );
                (events, barriers, summaries) =
                    (events.concat(fanned.events), fanned.barriers, fanned.summaries);
                Some(kept((fanned.batches, fanned.outcomes), &mut outcomes))
            }
            _ if is_columnar => Some(batches.map(|batch| (0, batch))),
            (_, filter) => {
                events = events.concat(if let Filter::Sls(domain) = filter {
                    sls(batches, domain)
                } else {
                    local_filter(batches)
                });
                None
            }
        };
        if !is_columnar {
            if context.plan.has_latest_by {
                events = kept(latest_by(events, barriers.clone(), asking), &mut outcomes);
            }
            if schema.has_each() != (false, false) {
                events =
                    kept(each(events, barriers.clone(), schema.has_each(), context), &mut outcomes);
            }
        }
        if let Some(entities) = entities {
            let mut arrivals = events.map(Arrival::Event);
            if let Some(batches) = batches.filter(|_| is_columnar) {
                arrivals = arrivals.concat(kept(
                    combine(batches, barriers.clone(), schema, asking),
                    &mut outcomes,
                ));
            }
            events =
                kept(per(arrivals, barriers.clone(), (schema, entities), asking), &mut outcomes);
        }
        // Any of many queries may have a lattice, where a job of one could.
        let may_be_lattice =
            context.has_queries && context.plan.filter == Filter::Growing(Reach::Skyband(1));
        if may_be_lattice || matches!(context.plan.filter, Filter::Sls(_)) {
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
