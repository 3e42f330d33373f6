//! `--latest-by`: each row replaces the one before it with the same value.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;

use super::rounds::at_barriers;
use crate::kernel::pending::Pending;
use crate::model::{Event, EventKind, Ranked, Row, SharedRow, Tick};
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome, Round};
use crate::runtime::wire::route;

/// What the table holds for each value, beyond its row.
const ENTRY_BYTES: usize = 80;
/// The fewest values worth a sweep for those that have expired.
const MIN_SWEEP: usize = 1024;

/// Turns arrivals into joins and replacements, on the worker of each value.
pub fn latest_by<'scope>(
    events: StreamVec<'scope, Round, Event>,
    barriers: StreamVec<'scope, Round, Barrier>,
    context: &Arc<Context>,
) -> (StreamVec<'scope, Round, Event>, StreamVec<'scope, Round, Outcome>) {
    let input = (events, Exchange::new(|event: &Event| route(event.row.latest_by())));
    let (mut latest, mut pending) = (Latest::default(), Pending::default());
    let (context, mut accounted) = (context.clone(), 0);
    at_barriers("LatestBy", input, barriers, move |arrivals, barrier, events, outcomes| {
        for event in arrivals.into_iter().flatten() {
            match event.kind {
                EventKind::Arrives => pending.push(event, ()),
                EventKind::Latest => _ = latest.install(event.row),
                _ => events.push(event),
            }
        }
        let due: Vec<SharedRow> =
            std::iter::from_fn(|| Some(pending.pop(barrier.due())?.0.row)).collect();
        for rows in due.chunks(256) {
            let values: Vec<&[u8]> = rows.iter().map(|row| row.latest_by()).collect();
            let rivals: Vec<&Row> = values
                .into_iter()
                .filter_map(|value| latest.rows.get(value).map(|row| &**row))
                .collect();
            Row::prefetch(rivals.into_iter());
            rows.iter().for_each(|row| latest.offer(row.clone(), events));
        }
        if barrier.checkpoint || latest.rows.len() >= latest.sweep_at {
            latest.sweep(barrier.closed);
        }
        if barrier.checkpoint {
            let rows = latest.rows.values().map(|row| EventKind::Latest.of(row.clone()));
            outcomes.push(Outcome::Saved(rows.chain(pending.save()).collect()));
        }
        let bytes = latest.bytes + pending.bytes();
        outcomes.extend(context.account(&mut accounted, bytes).err().map(Outcome::Failed));
        true
    })
}

/// The latest row of each value. It may have been filtered out, or have expired.
#[derive(Default)]
struct Latest {
    rows: HashMap<SmallVec<[u8; 16]>, SharedRow>,
    bytes: usize,
    sweep_at: usize,
}

impl Latest {
    /// Weighs a row against the latest of its value, if that is still live when the row joins.
    fn offer(&mut self, row: SharedRow, events: &mut Vec<Event>) {
        let (now, replaced) = (row.joins, EventKind::Replaced(row.joins));
        let rival = self.rows.get(row.latest_by()).filter(|rival| rival.expires > now);
        if rival.is_some_and(|rival| (rival.time, rival.n) > (row.time, row.n)) {
            return events.push(replaced.of(row));
        }
        if !row.is_filtered() {
            events.push(EventKind::Joins.of(row.clone()));
        }
        let old = self.install(row).filter(|old| old.expires > now && !old.is_filtered());
        events.extend(old.map(|old| replaced.of(old)));
    }

    /// Makes `row` the latest of its value, and returns the one before.
    fn install(&mut self, row: SharedRow) -> Option<SharedRow> {
        self.bytes += ENTRY_BYTES + row.size();
        let old = match self.rows.get_mut(row.latest_by()) {
            Some(latest) => Some(std::mem::replace(latest, row)),
            None => self.rows.insert(SmallVec::from_slice(row.latest_by()), row),
        };
        old.inspect(|old| self.bytes -= ENTRY_BYTES + old.size())
    }

    fn sweep(&mut self, now: Tick) {
        let expired = self.rows.extract_if(|_, row| row.expires <= now);
        self.bytes -= expired.map(|(_, row)| ENTRY_BYTES + row.size()).sum::<usize>();
        self.sweep_at = (self.rows.len() * 5 / 4).max(MIN_SWEEP);
    }
}
