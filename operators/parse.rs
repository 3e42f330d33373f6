//! Decodes and scores blocks, on whichever worker each is sent to.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::messages::{BlockSummary, Round, SourceEvent, SourceMessage};
use super::rounds::{Rounds, VecOutput};
use crate::model::{Newest, Tick};
use crate::query::scored::ScoredBatch;
use crate::source::block::Delivery;
use crate::source::settings::InputSettings;

/// Returns the batches, which stay on their worker, and the messages with a summary for each block.
pub fn parse<'scope>(
    messages: StreamVec<'scope, Round, SourceMessage>,
    settings: &Arc<InputSettings>,
) -> (StreamVec<'scope, Round, Rc<ScoredBatch>>, StreamVec<'scope, Round, SourceMessage>) {
    let mut builder = OperatorBuilder::new("Parse".to_owned(), messages.scope());
    let activator = messages.scope().activator_for(builder.operator_info().address);
    let mut input =
        builder.new_input(messages, Exchange::new(|message: &SourceMessage| message.worker as u64));
    let ((batch_output, batches), (digest_output, summaries)) =
        (builder.new_output(), builder.new_output());
    let (mut batch_output, mut digest_output) =
        (VecOutput::from(batch_output), VecOutput::from(digest_output));
    let (settings, mut decoders) = (settings.clone(), HashMap::default());
    let mut rounds = Rounds::<Round, Vec<SourceMessage>>::new(2);
    builder.build(move |_| {
        move |_| {
            rounds.gather(&mut input, |messages, more: Vec<SourceMessage>| messages.extend(more));
            while let Some((capabilities, mut messages)) = rounds.take_earliest() {
                let mut batches = Vec::new();
                for message in &mut messages {
                    message.event = match std::mem::replace(&mut message.event, SourceEvent::Pulse)
                    {
                        SourceEvent::Read(Delivery::Records(block, position)) => {
                            let format = block.origin.layout.format();
                            let decoder = decoders
                                .entry(block.origin.layout_id)
                                .or_insert_with(|| format.decoder(&settings));
                            let (opens, split) =
                                (block.opens.then(|| block.origin.clone()), block.split);
                            let mut scored =
                                ScoredBatch::new(&settings.schema, block.decode(decoder));
                            let (warning, failure) =
                                (scored.batch.warning.take(), scored.batch.failure.take());
                            let (rows, newest) = (scored.len() as u64, newest(&scored));
                            batches.push(Rc::new(scored));
                            SourceEvent::Rows(BlockSummary {
                                opens,
                                split,
                                rows,
                                newest,
                                position,
                                warning,
                                failure,
                            })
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

fn newest(scored: &ScoredBatch) -> Option<Newest> {
    let times = scored.times.iter().enumerate().filter_map(|(row, time)| Some(((*time)?, row)));
    let (time, row) =
        times.reduce(|newest, other| if other.0 > newest.0 { other } else { newest })?;
    // Rows that arrive together are complete, so the arrival clock is just past them.
    let time = time + Tick::from(scored.batch.arrival.is_some());
    Some(Newest { time, place: scored.batch.cells.place(row).to_string() })
}
