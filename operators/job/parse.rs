//! Parses and scores blocks, on whichever worker each is sent to.

use std::rc::Rc;
use std::sync::Arc;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::Setup;
use super::messages::{Digest, News, Packet};
use super::rounds::{Rounds, Time};
use crate::source::batch::{Batch, Parser};
use crate::source::block::{Delivery, Position};
use crate::source::tally::Newest;

/// An output of vectors.
pub(super) type VecOutput<D> = OutputBuilder<Time, CapacityContainerBuilder<Vec<D>>>;

/// Returns the batches, which stay on their worker, and the packets with a digest for each block.
pub fn parse<'scope>(
    packets: StreamVec<'scope, Time, Packet>,
    setup: &Arc<Setup>,
) -> (StreamVec<'scope, Time, Rc<Batch>>, StreamVec<'scope, Time, Packet>) {
    let mut builder = OperatorBuilder::new("Parse".to_owned(), packets.scope());
    let activator = packets.scope().activator_for(builder.operator_info().address);
    let mut input =
        builder.new_input(packets, Exchange::new(|packet: &Packet| packet.worker as u64));
    let ((batch_output, batches), (digest_output, digests)) =
        (builder.new_output(), builder.new_output());
    let (mut batch_output, mut digest_output) =
        (VecOutput::from(batch_output), VecOutput::from(digest_output));
    let parser = Parser::new(setup.schema.clone());
    let mut rounds = Rounds::<Vec<Packet>>::new(2);
    builder.build(move |_| {
        move |_| {
            rounds.gather(&mut input, |packets, more: Vec<Packet>| packets.extend(more));
            while let Some((capabilities, mut packets)) = rounds.take_earliest() {
                let mut batches = Vec::new();
                for packet in &mut packets {
                    packet.news = match std::mem::replace(&mut packet.news, News::Pulse) {
                        News::Read(Delivery::Records(block, position)) => {
                            let mut batch = parser.parse(block);
                            let digest = digest(&mut batch, position);
                            batches.push(Rc::new(batch));
                            News::Rows(digest)
                        }
                        other => other,
                    };
                }
                let has_parsed = !batches.is_empty();
                batch_output.activate().session(&capabilities[0]).give_container(&mut batches);
                digest_output.activate().session(&capabilities[1]).give_container(&mut packets);
                // One block a turn: the other workers wait for what this one has to pass on.
                if has_parsed && !rounds.is_empty() {
                    return activator.activate();
                }
            }
        }
    });
    (batches, digests)
}

fn digest(batch: &mut Batch, position: Position) -> Digest {
    let times = batch.times.iter().enumerate().filter_map(|(row, time)| Some(((*time)?, row)));
    let newest = times.reduce(|newest, other| if other.0 > newest.0 { other } else { newest });
    // Rows that arrive together are complete, so the arrival clock is just past them.
    let newest = newest.map(|(time, row)| Newest {
        time: time + i128::from(batch.block.arrival.is_some()),
        place: batch.place(row),
    });
    let opens = batch.block.opens.then(|| batch.block.origin.clone());
    Digest {
        opens,
        lane: batch.block.lane,
        rows: batch.len() as u64,
        newest,
        position,
        warning: batch.warning.take(),
        failure: batch.failure.take(),
    }
}
