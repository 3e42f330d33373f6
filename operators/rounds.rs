//! Timely's time in a job, and the holding of data until its round is complete.

use std::collections::BTreeMap;

use timely::Container;
use timely::communication::Pull;
use timely::dataflow::channels::Message;
use timely::dataflow::operators::Capability;
use timely::dataflow::operators::generic::InputHandleCore;
use timely::progress::frontier::MutableAntichain;

/// The round, in the high half. The low half counts steps within it, for `--latest-by`.
pub type Time = u128;

/// The distance from one round to the next.
pub const ROUND: Time = 1 << 64;

/// The start of the round that `time` lies in.
pub fn round_of(time: Time) -> Time {
    time & !(ROUND - 1)
}

/// What has arrived for each unfinished round, with the right to send in that round.
pub struct Rounds<S> {
    outputs: usize,
    open: BTreeMap<Time, (Vec<Capability<Time>>, S)>,
}

impl<S: Default> Rounds<S> {
    /// For an operator with this many outputs.
    pub fn new(outputs: usize) -> Rounds<S> {
        Rounds { outputs, open: BTreeMap::new() }
    }

    /// Drains `input`, letting `keep` put each container into its round.
    pub fn gather<C: Container, P: Pull<Message<Time, C>>>(
        &mut self,
        input: &mut InputHandleCore<Time, C, P>,
        mut keep: impl FnMut(&mut S, C),
    ) {
        input.for_each(|capability, container| {
            let Some(&time) = capability.least() else { return };
            let (held, stash) = self.open.entry(round_of(time)).or_default();
            if held.first().is_none_or(|held| *held.time() > time) {
                *held = (0..self.outputs).map(|output| capability.delayed(&time, output)).collect();
            }
            keep(stash, std::mem::take(container));
        });
    }

    /// The earliest round, if no input can add to it any more.
    pub fn next_complete<'a>(
        &mut self,
        frontiers: impl IntoIterator<Item = &'a MutableAntichain<Time>>,
    ) -> Option<(Vec<Capability<Time>>, S)> {
        let entry = self.open.first_entry()?;
        let is_open =
            frontiers.into_iter().any(|frontier| frontier.less_than(&(entry.key() + ROUND)));
        (!is_open).then(|| entry.remove())
    }

    /// The earliest round as it stands, for an operator that need not wait for the rest of it.
    pub fn take_earliest(&mut self) -> Option<(Vec<Capability<Time>>, S)> {
        self.open.pop_first().map(|(_, round)| round)
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// What the earliest round has so far, if no earlier one can still begin.
    pub fn current<'a>(
        &mut self,
        frontiers: impl IntoIterator<Item = &'a MutableAntichain<Time>>,
    ) -> Option<&mut S> {
        let (round, (_, stash)) = self.open.iter_mut().next()?;
        (!frontiers.into_iter().any(|frontier| frontier.less_than(round))).then_some(stash)
    }
}
