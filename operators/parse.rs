//! Parses and scores blocks, on whichever worker each is sent to.

use std::rc::Rc;
use std::sync::Arc;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::context::Context;
use super::messages::{BlockSummary, SourceEvent, SourceMessage};
use super::rounds::{Rounds, Time};
use crate::model::Newest;
use crate::source::batch::{Batch, Parser};
use crate::source::block::{Delivery, Position};

/// An output of vectors.
pub(super) type VecOutput<D> = OutputBuilder<Time, CapacityContainerBuilder<Vec<D>>>;

/// Returns the batches, which stay on their worker, and the messages with a summary for each block.
pub fn parse<'scope>(
    messages: StreamVec<'scope, Time, SourceMessage>,
    context: &Arc<Context>,
) -> (StreamVec<'scope, Time, Rc<Batch>>, StreamVec<'scope, Time, SourceMessage>) {
    let mut builder = OperatorBuilder::new("Parse".to_owned(), messages.scope());
    let activator = messages.scope().activator_for(builder.operator_info().address);
    let mut input =
        builder.new_input(messages, Exchange::new(|message: &SourceMessage| message.worker as u64));
    let ((batch_output, batches), (digest_output, summaries)) =
        (builder.new_output(), builder.new_output());
    let (mut batch_output, mut digest_output) =
        (VecOutput::from(batch_output), VecOutput::from(digest_output));
    let parser = Parser::new(context.schema.clone());
    let mut rounds = Rounds::<Vec<SourceMessage>>::new(2);
    builder.build(move |_| {
        move |_| {
            rounds.gather(&mut input, |messages, more: Vec<SourceMessage>| messages.extend(more));
            while let Some((capabilities, mut messages)) = rounds.take_earliest() {
                let mut batches = Vec::new();
                for message in &mut messages {
                    message.event = match std::mem::replace(&mut message.event, SourceEvent::Pulse)
                    {
                        SourceEvent::Read(Delivery::Records(block, position)) => {
                            let mut batch = parser.parse(block);
                            let summary = summary(&mut batch, position);
                            batches.push(Rc::new(batch));
                            SourceEvent::Rows(summary)
                        }
                        other => other,
                    };
                }
                let has_parsed = !batches.is_empty();
                batch_output.activate().session(&capabilities[0]).give_container(&mut batches);
                digest_output.activate().session(&capabilities[1]).give_container(&mut messages);
                // One block a turn: the other workers wait for what this one has to pass on.
                if has_parsed && !rounds.is_empty() {
                    return activator.activate();
                }
            }
        }
    });
    (batches, summaries)
}

fn summary(batch: &mut Batch, position: Position) -> BlockSummary {
    let times = batch.times.iter().enumerate().filter_map(|(row, time)| Some(((*time)?, row)));
    let newest = times.reduce(|newest, other| if other.0 > newest.0 { other } else { newest });
    // Rows that arrive together are complete, so the arrival clock is just past them.
    let newest = newest.map(|(time, row)| Newest {
        time: time + i128::from(batch.block.arrival.is_some()),
        place: batch.place(row),
    });
    let opens = batch.block.opens.then(|| batch.block.origin.clone());
    BlockSummary {
        opens,
        split: batch.block.split,
        rows: batch.len() as u64,
        newest,
        position,
        warning: batch.warning.take(),
        failure: batch.failure.take(),
    }
}
