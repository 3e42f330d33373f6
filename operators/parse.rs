//! Decodes and scores blocks, on whichever worker each is sent to.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::lead::RowTimes;
use super::messages::{BlockSummary, Round, SourceEvent, SourceMessage};
use super::rounds::{Rounds, VecOutput};
use crate::model::{Newest, Tick};
use crate::query::schema::Schema;
use crate::query::scored::ScoredBatch;
use crate::query::times::local_times;
use crate::source::block::Origin;
use crate::source::delivery::Delivery;
use crate::source::position::Position;
use crate::source::settings::InputSettings;

/// Returns the batches, which stay on their worker, and the messages with a summary for each block.
pub fn parse<'scope>(
    messages: StreamVec<'scope, Round, SourceMessage>,
    settings: &Arc<InputSettings>,
    lists_times: bool,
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
                            let mut summary =
                                summarize(&settings.schema, &mut scored, (opens, split, position));
                            summary.times = lists_times.then(|| RowTimes::of(&scored)).flatten();
                            batches.push(Rc::new(scored));
                            SourceEvent::Rows(Box::new(summary))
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

fn summarize(
    schema: &Schema,
    scored: &mut ScoredBatch,
    (opens, split, position): (Option<Arc<Origin>>, u32, Position),
) -> BlockSummary {
    let first_uses = std::mem::take(&mut scored.first_uses).into_iter();
    let place = |row| scored.batch.cells.place(row).to_string();
    BlockSummary {
        opens,
        split,
        position,
        rows: scored.len() as u64,
        newest: newest(scored, scored.len()),
        skippable: scored.skippable,
        first_uses: first_uses
            .map(|(row, first)| (row as u64, newest(scored, row), first))
            .collect(),
        local_times: local_times(schema, &scored.batch, &scored.times)
            .into_iter()
            .map(|(row, time)| (row, time, place(row)))
            .collect(),
        times: None,
        warning: scored.batch.warning.take(),
        failure: scored.batch.failure.take(),
    }
}

/// The newest time among the first `rows`.
fn newest(scored: &ScoredBatch, rows: usize) -> Option<Newest> {
    let times =
        scored.times.iter().take(rows).enumerate().filter_map(|(row, time)| Some(((*time)?, row)));
    let (time, row, before) =
        times.map(|(time, row)| (time, row, None)).reduce(|newest, (time, row, _)| {
            if time > newest.0 { (time, row, Some(newest.0)) } else { newest }
        })?;
    // Rows that arrive together are complete, so the arrival clock is just past them.
    let time = time + Tick::from(scored.batch.arrival.is_some());
    Some(Newest { time, before, place: scored.batch.cells.place(row).to_string() })
}
