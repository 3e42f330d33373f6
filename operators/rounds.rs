//! Holds an operator's input until its round is complete.
//!
//! Timely may deliver the data of several rounds interleaved. `Rounds` collects the data by round, and holds each
//! round's capabilities so that the operator can still send in that round. `at_barriers` builds on it the operator
//! that most stages use: one that sees whole rounds, in order, each with its barrier.

use std::collections::BTreeMap;

use timely::Container;
use timely::communication::Pull;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::Message;
use timely::dataflow::channels::pact::{ParallelizationContract, Pipeline};
use timely::dataflow::operators::Capability;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::generic::{InputHandleCore, OutputBuilder};
use timely::dataflow::{Stream, StreamVec};
use timely::order::TotalOrder;
use timely::progress::Timestamp;
use timely::progress::frontier::MutableAntichain;

use crate::runtime::messages::{Barrier, Outcome};

/// An output of vectors.
pub type VecOutput<T, D> = OutputBuilder<T, CapacityContainerBuilder<Vec<D>>>;

/// The input so far of each unfinished round, with one capability for each output of the operator.
pub struct Rounds<T: Timestamp, S> {
    outputs: usize,
    open: BTreeMap<T, (Vec<Capability<T>>, S)>,
}

impl<T: Timestamp + TotalOrder, S: Default> Rounds<T, S> {
    /// For an operator with this many outputs.
    pub fn new(outputs: usize) -> Rounds<T, S> {
        Rounds { outputs, open: BTreeMap::new() }
    }

    /// Drains `input`, letting `keep` put each container into its round.
    pub fn gather<C: Container, P: Pull<Message<T, C>>>(
        &mut self,
        input: &mut InputHandleCore<T, C, P>,
        mut keep: impl FnMut(&mut S, C),
    ) {
        input.for_each(|capability, container| {
            let Some(time) = capability.least() else { return };
            let held =
                || (0..self.outputs).map(|output| capability.delayed(time, output)).collect();
            let (_, stash) =
                self.open.entry(time.clone()).or_insert_with(|| (held(), S::default()));
            keep(stash, std::mem::take(container));
        });
    }

    /// The earliest round, if no input can add to it any more.
    pub fn next_complete<'a>(
        &mut self,
        frontiers: impl IntoIterator<Item = &'a MutableAntichain<T>>,
    ) -> Option<(Vec<Capability<T>>, S)> {
        let entry = self.open.first_entry()?;
        let is_open = frontiers.into_iter().any(|frontier| frontier.less_equal(entry.key()));
        (!is_open).then(|| entry.remove())
    }

    /// The earliest round as it stands, for an operator that need not wait for the rest of it.
    pub fn take_earliest(&mut self) -> Option<(Vec<Capability<T>>, S)> {
        self.open.pop_first().map(|(_, round)| round)
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The input so far of the earliest open round, provided that no earlier round can still arrive.
    pub fn current<'a>(
        &mut self,
        frontiers: impl IntoIterator<Item = &'a MutableAntichain<T>>,
    ) -> Option<&mut S> {
        let (round, (_, stash)) = self.open.iter_mut().next()?;
        (!frontiers.into_iter().any(|frontier| frontier.less_than(round))).then_some(stash)
    }
}

/// Builds an operator that calls `logic` with each round's input and barrier, in the order of rounds. Returns two
/// streams: the data that `logic` passes on, and its outcomes for the writer. If `logic` returns `false`, it is
/// called again, with the same barrier and no input, once other operators have had a turn.
///
/// A program's own dataflow has no barriers. Its rows are all at tick 0, and each round reports that tick.
pub fn at_barriers<'scope, T: Timestamp + TotalOrder, C: Container, D: 'static, R: 'static>(
    name: &str,
    input: Stream<'scope, T, C>,
    pact: impl ParallelizationContract<T, C>,
    barriers: StreamVec<'scope, T, Barrier>,
    mut logic: impl FnMut(Vec<C>, &Barrier, &mut Vec<D>, &mut Vec<Outcome<R>>) -> bool + 'static,
) -> (StreamVec<'scope, T, D>, StreamVec<'scope, T, Outcome<R>>) {
    let mut builder = OperatorBuilder::new(name.to_owned(), input.scope());
    let activator = input.scope().activator_for(builder.operator_info().address);
    let (mut input, mut barriers) =
        (builder.new_input(input, pact), builder.new_input(barriers, Pipeline));
    let ((data_output, data), (outcome_output, outcomes)) =
        (builder.new_output(), builder.new_output());
    let (mut data_output, mut outcome_output) =
        (VecOutput::from(data_output), VecOutput::from(outcome_output));
    let (mut rounds, mut paused) = (Rounds::<T, (Vec<C>, Option<Barrier>)>::new(2), None);
    builder.build(move |_| {
        move |frontiers| {
            rounds.gather(&mut input, |(containers, _), more| containers.push(more));
            rounds.gather(&mut barriers, |(_, barrier), mut one: Vec<_>| *barrier = one.pop());
            while let Some((held, (containers, barrier))) =
                paused.take().or_else(|| rounds.next_complete(frontiers))
            {
                let barrier =
                    barrier.unwrap_or_else(|| Barrier { flush: Some(0), ..Barrier::default() });
                let (mut data, mut outcomes) = (Vec::new(), Vec::new());
                let is_done = logic(containers, &barrier, &mut data, &mut outcomes);
                data_output.activate().session(&held[0]).give_container(&mut data);
                outcome_output.activate().session(&held[1]).give_container(&mut outcomes);
                if !is_done {
                    paused = Some((held, (Vec::new(), Some(barrier))));
                    return activator.activate();
                }
            }
        }
    });
    (data, outcomes)
}
