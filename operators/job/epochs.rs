//! Cuts the stream into epochs: numbers its rows, moves the watermark and calls the reports.

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::Broadcast;

use super::Setup;
use super::ledger::Ledger;
use super::messages::{Minutes, Order, Packet};
use super::parse::VecOutput;
use super::rounds::{ROUND, Rounds, Time};
use crate::runtime::checkpoint::Progress;

/// Runs the one [`Ledger`], on worker 0. Returns its orders on every worker, and its minutes there.
///
/// Since all that depends on the order of blocks is decided here, results do not depend on which
/// worker parsed which.
pub fn epochs<'scope>(
    digests: StreamVec<'scope, Time, Packet>,
    setup: &Arc<Setup>,
    resumed: Option<Progress>,
) -> (StreamVec<'scope, Time, Order>, StreamVec<'scope, Time, Minutes>) {
    let mut builder = OperatorBuilder::new("Epochs".to_owned(), digests.scope());
    let mut input = builder.new_input(digests, Exchange::new(|_| 0));
    let ((order_output, orders), (minutes_output, minutes)) =
        (builder.new_output(), builder.new_output());
    let (mut order_output, mut minutes_output) =
        (VecOutput::from(order_output), VecOutput::from(minutes_output));
    let mut ledger = Some(Ledger::new(setup.clone(), resumed));
    let mut rounds = Rounds::<Vec<Packet>>::new(2);
    builder.build(move |_| {
        move |frontiers| {
            rounds.gather(&mut input, |packets, more: Vec<Packet>| packets.extend(more));
            while let Some((capabilities, packets)) = rounds.next_complete(frontiers) {
                let Some(open) = &mut ledger else { continue };
                let mut issue = |time: Time, (order, minutes): (Order, Minutes)| {
                    order_output.activate().session(&capabilities[0].delayed(&time)).give(order);
                    minutes_output
                        .activate()
                        .session(&capabilities[1].delayed(&time))
                        .give(minutes);
                };
                let (time, (order, minutes)) = (*capabilities[0].time(), open.enter(packets));
                let (last, failed) = (order.last, minutes.failure.is_some());
                issue(time, (order, minutes));
                // The last report has a round of its own, so that no checkpoint includes it.
                if let Some(closing) = ledger.take_if(|_| last.is_some()).filter(|_| !failed) {
                    issue(time + ROUND, closing.finish(last != Some(0)));
                }
            }
        }
    });
    (orders.broadcast(), minutes)
}
