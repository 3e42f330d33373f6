//! The dataflow of a job, and the loop that drives it on each worker.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use timely::dataflow::InputHandleVec;
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Concat, Inspect, Probe, ToStream};
use timely::worker::Worker;

use super::feeder::{Feed, Feeder, Signals};
use super::resume::Restored;
use crate::checkpoint::store::Progress;
use crate::operators::context::Context;
use crate::operators::epochs::epochs;
use crate::operators::latest_by::latest_by;
use crate::operators::lattice_union::lattice_union;
use crate::operators::local_filter::sift;
use crate::operators::merge::merge;
use crate::operators::messages::Barrier;
use crate::operators::parse::parse;
use crate::operators::rounds::Time;
use crate::operators::write::{Writer, write};

/// How soon an idle worker notices that the job has been given up.
const IDLE_CHECK: Duration = Duration::from_millis(100);

/// What the first worker of a process does beside its share. The others have nothing.
#[derive(Default)]
pub struct Resources {
    pub feed: Option<Feed>,
    pub writer: Option<Writer>,
    pub progress: Option<Progress>,
    pub restored: Restored,
}

/// Builds the dataflow, and steps it until it is done or given up.
pub fn work(worker: &mut Worker, context: &Arc<Context>, resources: Resources) {
    let Resources { feed, writer, progress, restored } = resources;
    let (mut messages, mut calls) = (InputHandleVec::new(), InputHandleVec::new());
    let signals = Rc::new(Signals::default());
    let probe = worker.dataflow::<Time, _, _>(|scope| {
        let (batches, summaries) = parse(messages.to_stream(scope), context);
        let (barriers, summary) = epochs(summaries, context, progress);
        let (heard, control) = (signals.clone(), context.control.clone());
        let barriers = barriers.inspect(move |barrier: &Barrier| {
            heard.note(barrier);
            control.stopped_by.fetch_max(barrier.last.unwrap_or(0), Ordering::Relaxed);
        });
        if context.partitions > 1 {
            let heard = signals.clone();
            calls.to_stream(scope).broadcast().inspect(move |round: &Time| heard.note_call(*round));
        }

        let sifted = sift(batches, barriers.clone(), context);
        let (mut events, mut outcomes) = (sifted.events, sifted.outcomes);
        if context.schema.latest_by.is_some() {
            let (resolved, saved) = latest_by(
                events.concat(restored.before_latest_by.to_stream(scope)),
                barriers.clone(),
                context,
            );
            (events, outcomes) = (resolved, outcomes.concat(saved));
        }
        let events = events.concat(restored.before_merge.to_stream(scope));
        let results = match context.spec.domain.clone() {
            Some(domain) => lattice_union(sifted.words, events, barriers, domain, context),
            None => merge(events, barriers, context),
        };
        write(outcomes.concat(results), summary, context, writer).probe().0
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
