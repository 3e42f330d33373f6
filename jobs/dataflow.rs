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
use crate::operators::job::Setup;
use crate::operators::job::messages::Order;
use crate::operators::job::rounds::Time;
use crate::operators::job::write::{Writer, write};
use crate::operators::job::{
    epochs::epochs, latest_by::latest_by, lattice_union::lattice_union, merge::merge, parse::parse,
    sift::sift,
};
use crate::runtime::checkpoint::Progress;

/// How soon an idle worker notices that the job has been given up.
const IDLE_CHECK: Duration = Duration::from_millis(100);

/// What the first worker of a process does beside its share. The others have nothing.
#[derive(Default)]
pub struct Duties {
    pub feed: Option<Feed>,
    pub writer: Option<Writer>,
    pub progress: Option<Progress>,
    pub restored: Restored,
}

/// Builds the dataflow, and steps it until it is done or given up.
pub fn work(worker: &mut Worker, setup: &Arc<Setup>, duties: Duties) {
    let Duties { feed, writer, progress, restored } = duties;
    let (mut packets, mut calls) = (InputHandleVec::new(), InputHandleVec::new());
    let signals = Rc::new(Signals::default());
    let probe = worker.dataflow::<Time, _, _>(|scope| {
        let (batches, digests) = parse(packets.to_stream(scope), setup);
        let (orders, minutes) = epochs(digests, setup, progress);
        let (heard, control) = (signals.clone(), setup.control.clone());
        let orders = orders.inspect(move |order: &Order| {
            heard.note(order);
            control.stopped_by.fetch_max(order.last.unwrap_or(0), Ordering::Relaxed);
        });
        if setup.partitions > 1 {
            let heard = signals.clone();
            calls.to_stream(scope).broadcast().inspect(move |round: &Time| heard.note_call(*round));
        }

        let sifted = sift(batches, orders.clone(), setup);
        let (mut events, mut outcomes) = (sifted.events, sifted.outcomes);
        if setup.schema.latest_by.is_some() {
            let (resolved, saved) = latest_by(
                events.concat(restored.before_latest_by.to_stream(scope)),
                orders.clone(),
                setup,
            );
            (events, outcomes) = (resolved, outcomes.concat(saved));
        }
        let events = events.concat(restored.before_merge.to_stream(scope));
        let results = match setup.spec.domain.clone() {
            Some(domain) => lattice_union(sifted.words, events, orders, domain, setup),
            None => merge(events, orders, setup),
        };
        write(outcomes.concat(results), minutes, setup, writer).probe().0
    });
    match feed {
        Some(feed) => Feeder::new(feed, setup.clone(), signals).run(worker, packets, calls, &probe),
        None => drop((packets, calls)),
    }
    while worker.has_dataflows() && !setup.control.has_ended() {
        worker.step_or_park(Some(IDLE_CHECK));
    }
}
