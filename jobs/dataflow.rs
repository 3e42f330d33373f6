//! The dataflow of a job, and the loop that drives it on each worker.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use timely::dataflow::InputHandleVec;
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Concat, Concatenate, Inspect, Probe, ToStream};
use timely::worker::Worker;

use super::feeder::{Feed, Feeder, Signals};
use crate::checkpoint::state::Progress;
use crate::kernel::plan::{Filter, Removals};
use crate::model::Event;
use crate::operators::combine::combine;
use crate::operators::each::each;
use crate::operators::epochs::epochs;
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
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Round};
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

/// Builds the dataflow, and steps it until it is done or given up.
pub fn work(
    worker: &mut Worker,
    (input, schema): (&Arc<InputSettings>, &Arc<Schema>),
    context: &Arc<Context>,
    resources: Resources,
) {
    let Resources { feed, writer, progress, restored } = resources;
    let (mut messages, mut calls) = (InputHandleVec::new(), InputHandleVec::new());
    let signals = Rc::new(Signals::default());
    let probe = worker.dataflow::<Round, _, _>(|scope| {
        let (batches, blocks) = parse(messages.to_stream(scope), (input, schema), context);
        let (barriers, summaries) = epochs(blocks, (schema, context), progress);
        let (heard, control) = (signals.clone(), context.control.clone());
        let barriers = barriers.inspect(move |barrier: &Barrier| {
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
        if context.is_drawn && context.plan.removals != Removals::Any {
            outcomes.push(sample(batches.clone()));
        }
        let mut events = restored.to_stream(scope);
        let entities = schema.entities.as_ref();
        if let Some(id) = context.watched.clone().filter(|_| entities.is_none()) {
            events = events.concat(watch(batches.clone(), id, context.partitioned));
        }
        let mut with_state = |(events, saved)| {
            outcomes.push(saved);
            events
        };
        let is_combined = entities.is_some()
            && !context.tracks_changes
            && !context.rows_leave()
            && context.clock.tumbles.is_none();
        events = events.concat(match (&context.plan.filter, entities) {
            (Filter::Sls(domain), _) => sls(batches, domain),
            (_, Some(entities)) if is_combined => {
                with_state(combine(batches, barriers.clone(), (schema, entities), context))
            }
            _ => local_filter(batches),
        });
        if context.plan.has_latest_by {
            events = with_state(latest_by(events, barriers.clone(), context));
        }
        if schema.has_each() != (false, false) && !is_combined {
            events = with_state(each(events, barriers.clone(), schema.has_each(), context));
        }
        if let Some(entities) = entities {
            events = with_state(per(events, barriers.clone(), (schema, entities), context));
        }
        if let Filter::Sls(domain) = &context.plan.filter {
            events = with_state(lattice_union(events, barriers.clone(), domain, context));
        }
        let shared = context.clone();
        outcomes.push(merge(events, barriers, move |_| shared.clone()));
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
