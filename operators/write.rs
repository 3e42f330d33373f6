//! Gathers each round's outcomes on one worker, and hands them to the writer in the order of rounds.
//!
//! A round is normally written once it is complete, because the reports of several workers must be put in order
//! first. The output frontier passes a round only after the round has been written.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use timely::container::CapacityContainerBuilder;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Operator;

use super::rounds::Rounds;
use crate::runtime::context::Context;
use crate::runtime::messages::{Outcome, Round, RoundSummary};
use crate::sink::destination::Halt;
use crate::writer::{Gathered, Writer};

/// Writes results and checkpoints. The returned stream has no data; its frontier shows which rounds are written.
pub fn write<'scope>(
    outcomes: StreamVec<'scope, Round, Outcome>,
    summary: StreamVec<'scope, Round, RoundSummary>,
    context: &Arc<Context>,
    mut writer: Option<Writer>,
) -> StreamVec<'scope, Round, ()> {
    // Reports from a single worker come in order, and need not wait for the end of their round.
    let is_one_worker = outcomes.scope().peers() == 1
        || writer.as_ref().is_some_and(|writer| writer.sink.settings.schema.key.is_none());
    let in_order = is_one_worker && !context.has_queries;
    let (context, to) = (context.clone(), context.writer as u64);
    outcomes.binary_frontier::<_, CapacityContainerBuilder<_>, _, _, _, _>(
        summary,
        Exchange::new(move |_| to),
        Exchange::new(move |_| to),
        "Write",
        |_, _| {
            let mut rounds = Rounds::<Round, Gathered>::new(1);
            // The capabilities of a round that could not be written. Holding them keeps the frontier from
            // advancing, so no process concludes that the job has finished.
            let mut withheld = Vec::new();
            move |(outcome_input, outcome_frontier), (summary_input, summary_frontier), _| {
                rounds.gather(summary_input, |round, mut summary: Vec<RoundSummary>| {
                    round.summary = summary.pop()
                });
                let mut gathered_bytes = 0;
                rounds.gather(outcome_input, |round, outcomes: Vec<Outcome>| {
                    for outcome in outcomes {
                        match outcome {
                            Outcome::Reported(report) => {
                                gathered_bytes += report.bytes();
                                round.reports.push(report)
                            }

                            other => round.others.push(other),
                        }
                    }
                });
                let Some(open) = &mut writer else { return };
                let _writing =
                    context.control.writing.lock().unwrap_or_else(PoisonError::into_inner);
                if context.control.is_given_up.load(Ordering::Relaxed)
                    || context.plan.interrupt.is_raised()
                {
                    return;
                }
                let board = open.board.clone();
                let mut gate = board.as_ref().map(|board| board.hold());
                if let Some(newcomers) = &mut gate {
                    open.admit_listeners(newcomers);
                }
                let frontiers = [outcome_frontier, summary_frontier];
                open.waiting_bytes += gathered_bytes;
                let mut written = Ok(());
                while written.is_ok()
                    && let Some((capabilities, round)) = rounds.next_complete(frontiers)
                {
                    written = open.complete(round, &context);
                    if written.is_err() {
                        withheld.push(capabilities);
                    }
                }
                // A result restored from a checkpoint may come in several reports. It is known to be complete only
                // once an ordinary report follows, so it is not written early before then.
                if in_order
                    && written.is_ok()
                    && let Some(round) = rounds.current(frontiers)
                    && round.reports.last().is_some_and(|last| !last.is_restored())
                {
                    written = open.reports(round, &context);
                }
                let flushed = open.sink.flush().and(open.account(&context));
                if let Err(halt) = written.and(flushed) {
                    // A restart resumes from the last checkpoint, so finish a checkpoint that is under way.
                    let _ = open.commit(true);
                    open.close_board();
                    open.sink.abandon(&halt);
                    open.publish(&context);
                    context.control.end(match halt {
                        Halt::Failed(error) => Err(error),
                        _ => Ok(()),
                    });
                    writer = None;
                }
            }
        },
    )
}
