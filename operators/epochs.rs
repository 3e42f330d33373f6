//! Cuts the stream into epochs, which are the spans between two reports.
//!
//! Worker 0 receives a summary of every block. Once a round is complete, the sequencer numbers the round's rows,
//! moves the watermark and decides which reports are due. Every worker gets those decisions in a `Barrier`.

use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::Broadcast;

use super::by_query::Asking;
use super::rounds::{Rounds, VecOutput};
use crate::checkpoint::state::Progress;
use crate::query::schema::Schema;

use crate::runtime::messages::{Barrier, Round, RoundSummary, SourceMessage};
use crate::runtime::sequencer::Sequencer;

/// Runs the job's only [`Sequencer`], on worker 0. Returns the barriers, which are broadcast to every worker, and
/// the round summaries, which stay on worker 0.
///
/// Everything that depends on the order of blocks is decided here, so results do not depend on which worker parsed
/// which block.
pub fn epochs<'scope>(
    summaries: StreamVec<'scope, Round, SourceMessage>,
    schema: &Arc<Schema>,
    asking: &Asking,
    resumed: Option<Progress>,
) -> (StreamVec<'scope, Round, Barrier>, StreamVec<'scope, Round, RoundSummary>) {
    let mut builder = OperatorBuilder::new("Epochs".to_owned(), summaries.scope());
    let mut input = builder.new_input(summaries, Exchange::new(|_| 0));
    let ((barrier_output, barriers), (summary_output, summary)) =
        (builder.new_output(), builder.new_output());
    let (mut barrier_output, mut summary_output) =
        (VecOutput::from(barrier_output), VecOutput::from(summary_output));
    let mut sequencer = Some(Sequencer::new(
        schema.clone(),
        asking.context.clone(),
        asking.queries.clone(),
        resumed,
    ));
    let mut rounds = Rounds::<Round, Vec<SourceMessage>>::new(2);
    builder.build(move |_| {
        move |frontiers| {
            rounds.gather(&mut input, |messages, more: Vec<SourceMessage>| messages.extend(more));
            while let Some((capabilities, messages)) = rounds.next_complete(frontiers) {
                let Some(open) = &mut sequencer else { continue };
                let mut issue = |time: Round, (barrier, summary): (Barrier, RoundSummary)| {
                    barrier_output
                        .activate()
                        .session(&capabilities[0].delayed(&time))
                        .give(barrier);
                    summary_output
                        .activate()
                        .session(&capabilities[1].delayed(&time))
                        .give(summary);
                };
                let (time, (barrier, summary)) = (*capabilities[0].time(), open.enter(messages));
                let (last, failed) = (barrier.last, summary.failure.is_some());
                issue(time, (barrier, summary));
                // The last report has a round of its own, so that no checkpoint includes it.
                if last.is_some()
                    && let Some(closing) = sequencer.take()
                    && !failed
                {
                    issue(time + 1, closing.finish(last != Some(0)));
                }
            }
        }
    });
    (barriers.broadcast(), summary)
}
