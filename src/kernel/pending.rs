//! A queue of events that wait for their tick.
//!
//! Events may be pushed in any order. They are popped in an order that follows from their tick, kind and row
//! number, so it does not depend on which worker's events arrived first.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};

use crate::model::{Event, EventKind, Ranked, Tick};

/// Returns events by tick. Within a tick, withdrawals come first, then arrivals, and then replacements and
/// displacements; each of these kinds is in input order. An event may have an `X` attached.
pub struct Pending<R, X = ()> {
    /// The events that were pushed in order. That is nearly all of them, and they need no heap.
    in_order: VecDeque<Waiting<R, X>>,
    others: BinaryHeap<Reverse<Waiting<R, X>>>,
    bytes: usize,
}

struct Waiting<R, X>((Tick, u8, u64), Event<R>, X);

impl<R, X> Default for Pending<R, X> {
    fn default() -> Self {
        Pending { in_order: VecDeque::new(), others: BinaryHeap::new(), bytes: 0 }
    }
}

impl<R: Ranked, X> Pending<R, X> {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, event: Event<R>, attached: X) {
        self.bytes += size_of::<Waiting<R, X>>() + event.row.size();
        let turn = match event.kind {
            EventKind::Withdrawn(..) => 0,
            EventKind::Replaced(_) | EventKind::Displaces(_) => 2,
            _ => 1,
        };
        let waiting = Waiting((event.tick(), turn, event.row.n()), event, attached);
        if self.in_order.back().is_none_or(|last| *last <= waiting) {
            self.in_order.push_back(waiting);
        } else {
            self.others.push(Reverse(waiting));
        }
    }

    pub fn next_tick(&self) -> Option<Tick> {
        self.first().map(|Waiting((tick, ..), ..)| *tick)
    }

    /// The next event, if it is due at `tick`.
    pub fn pop(&mut self, tick: Tick) -> Option<(Event<R>, X)> {
        let first = self.first().filter(|Waiting((due, ..), ..)| *due <= tick)?;
        let Waiting(_, event, attached) = match self.in_order.front() == Some(first) {
            true => self.in_order.pop_front()?,
            false => self.others.pop()?.0,
        };
        self.bytes -= size_of::<Waiting<R, X>>() + event.row.size();
        Some((event, attached))
    }

    /// Copies of the events, for a checkpoint. `Displaces` events are left out, because the lattice union produces
    /// them again after a restore.
    pub fn save(&self) -> impl Iterator<Item = Event<R>> {
        let all = self.in_order.iter().chain(self.others.iter().map(|other| &other.0));
        all.map(|waiting| waiting.1.clone())
            .filter(|event| !matches!(event.kind, EventKind::Displaces(_)))
    }

    fn first(&self) -> Option<&Waiting<R, X>> {
        self.in_order.front().into_iter().chain(self.others.peek().map(|other| &other.0)).min()
    }
}

impl<R, X> Ord for Waiting<R, X> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<R, X> PartialOrd for Waiting<R, X> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<R, X> PartialEq for Waiting<R, X> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<R, X> Eq for Waiting<R, X> {}
