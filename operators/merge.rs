//! Keeps each key's result up to date, on the worker that holds the key.
//!
//! Rows wait here for the report at which they join. Each report takes in all that has arrived,
//! expired or been replaced since the one before, as one batch.

use std::sync::Arc;
use std::time::Instant;

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::by_query::{Asking, ByQuery, PREVIEW_SHARE, QueryState};
use super::preview::preview;
use super::reports::{Occasion, Reporter, Schedule};
use super::rounds::at_barriers;
use super::why::Watchlist;
use crate::kernel::key_state::KeyState;
use crate::kernel::keyed_state::KeyedState;
use crate::kernel::pending::Pending;
use crate::kernel::plan::{Filter, Goal, Kernel, Removals};
use crate::model::{
    Change, EARLIEST, Error, Event, EventKind, Ranked, Reason, Report, RowChange, Score, Tick,
    prefetch,
};
use crate::query::results::gauges::{Gauges, Ruler};
use crate::runtime::context::{Context, Measuring};
use crate::runtime::messages::{Barrier, Outcome};

use crate::runtime::wire::home;

/// The batch kernel's result is sent in parts of this many rows. Such small parts can reuse the memory that ranking
/// has freed.
const PART_ROWS: usize = 4096;
/// The most rows of a round that are fetched into the cache ahead of their use.
const PREFETCHED: usize = 1024;

/// Applies `events` as each round's barrier says, and sends out the changes. `asking` is called
/// once, with the first round's events, since a program's plan follows from its first scores.
pub fn merge<'scope, T: Timestamp + TotalOrder, R: Ranked + ExchangeData>(
    events: StreamVec<'scope, T, Event<R>>,
    barriers: StreamVec<'scope, T, Barrier>,
    asking: impl Fn(&[Vec<Event<R>>]) -> Asking + 'static,
) -> StreamVec<'scope, T, Outcome<R>> {
    let (worker, mut state) = (events.scope().index(), None);
    let is_shared = events.scope().peers() > 1;
    let pact = Exchange::new(move |event: &Event<R>| if is_shared { home(event) } else { 0 });
    let logic = move |events: Vec<Vec<Event<R>>>,
                      barrier: &Barrier,
                      none: &mut Vec<Event<R>>,
                      outcomes: &mut Vec<_>| {
        let mergers = state.get_or_insert_with(|| {
            ByQuery::new(&asking(&events), move |form| Merger::new(form.context.clone(), worker))
        });
        mergers.step(events.into_iter().flatten(), barrier, none, outcomes)
    };
    at_barriers("Merge", events, pact, barriers, logic).1
}

struct Merger<R> {
    context: Arc<Context>,
    worker: usize,
    keys: KeyedState<R>,
    /// With many queries: the events of this round, which are not looked at before the query's turn. Their rows then
    /// come into the CPU cache only once.
    unread: Vec<Event<R>>,
    pending: Pending<R>,
    accounted: usize,
    schedule: Schedule,
    restoring: bool,
    is_plain_batch: bool,

    watchlist: Watchlist<R>,
    /// For `measure`, if the merge does the measuring.
    ruler: Option<Ruler>,
    gauges: Gauges,
    /// Whether the rows have changed since the last preview.
    has_changed: bool,
    next_preview: Instant,
}

impl<R: Ranked> Merger<R> {
    fn new(context: Arc<Context>, worker: usize) -> Merger<R> {
        let ruler = match (&context.measures, context.measuring) {
            (Some(measures), Measuring::InMerge) => {
                Some(Ruler::given(measures, &context.plan.interrupt))
            }
            _ => None,
        };
        Merger {
            ruler,
            is_plain_batch: context.plan.kernel == Kernel::Batch
                && context.clock.window.is_none()
                && context.plan.removals == Removals::Never,
            context,
            worker,
            keys: KeyedState::default(),
            unread: Vec::new(),
            pending: Pending::default(),
            accounted: 0,
            schedule: Schedule::new(),
            restoring: false,

            watchlist: Watchlist::new(),
            gauges: Gauges::default(),
            has_changed: false,
            next_preview: Instant::now(),
        }
    }

    fn take_in(&mut self, event: Event<R>, due: Tick) {
        match event.kind {
            EventKind::Watched(status, replaced) => {
                self.watchlist.watch(event.row, status, replaced)
            }
            EventKind::Live => {
                self.restoring = true;
                self.schedule.window_end = Some(event.row.expires());
                self.keys.insert(&self.context.plan, event.row);
            }
            // The batch kernel accepts rows in any order, so rows that are already due can skip the queue.
            EventKind::Arrives if self.is_plain_batch && event.row.joins() <= due => {
                self.keys.insert(&self.context.plan, event.row)
            }
            _ => self.pending.push(event, ()),
        }
    }
}

impl<R: Ranked> QueryState for Merger<R> {
    type In = Event<R>;
    type Out = Event<R>;
    type Row = R;

    fn admit(
        &mut self,
        events: impl Iterator<Item = Event<R>>,
        barrier: &Barrier,
        _: &mut Vec<Event<R>>,
    ) -> Result<(), Error> {
        if self.context.plan.is_frugal {
            self.unread.extend(events);
        } else {
            events.for_each(|event| self.take_in(event, barrier.due()));
        }
        Ok(())
    }

    fn run(
        &mut self,
        barrier: &Barrier,
        since: Tick,
        none: &mut Vec<Event<R>>,
        outcomes: &mut Vec<Outcome<R>>,
    ) -> Result<bool, Error> {
        let context = self.context.clone();
        let (plan, tracks_changes) = (&context.plan, context.output.tracks_changes());
        let unread = std::mem::take(&mut self.unread);
        prefetch(unread.iter().take(PREFETCHED).map(|event| event.row.n()));
        for event in unread {
            self.take_in(event, barrier.due());
        }
        if std::mem::take(&mut self.restoring) {
            self.keys.settle(|_, state| match state.incremental() {
                Some(state) if tracks_changes => state.resume(plan),
                _ => Ok(()),
            })?;
            if tracks_changes && let Some(ruler) = &self.ruler {
                for (key, state) in self.keys.iter_mut() {
                    self.gauges.update(
                        key,
                        state.ranked(plan).map(|(row, _)| (row, true)),
                        ruler,
                    )?;
                }
            }
            self.has_changed = true;
            if context.output.keeps_result() {
                outcomes.extend(self.result(EARLIEST, true)?.into_iter().map(Outcome::Reported));
            }
        }
        if !self.make_reports(&context, barrier, since, none, outcomes)? {
            return Ok(false);
        }

        let bytes =
            self.keys.bytes() + self.pending.bytes() + self.watchlist.bytes() + self.gauges.bytes;
        context.account(&mut self.accounted, bytes)?;

        if barrier.checkpoint && !plan.has_pools() {
            let live = self.keys.iter_mut().flat_map(|(_, state)| state.rows().cloned());
            outcomes.push(Outcome::SavedRows(0, EventKind::Live, live.collect()));
            outcomes
                .push(Outcome::Saved(self.pending.save().chain(self.watchlist.save()).collect()));
        }
        let now = Instant::now();
        if barrier.preview && (barrier.finish || self.has_changed && now >= self.next_preview) {
            let preview = preview(&context, &mut self.keys, barrier.finish);
            outcomes.push(Outcome::Previewed((0, self.worker), Box::new(preview)));
            (self.has_changed, self.next_preview) = (false, now + now.elapsed() * PREVIEW_SHARE);
        }
        if barrier.finish && context.watched.is_some() {
            let account = |more| context.account(&mut self.accounted, bytes + more);
            let explanations =
                self.watchlist.explain(plan, &mut self.keys, barrier.closed, account)?;
            outcomes.extend(explanations.into_iter().map(Box::new).map(Outcome::Explained));
        } else if barrier.gives_result || barrier.finish && context.output.is_final() {
            outcomes.extend(self.result(barrier.closed, false)?.into_iter().map(Outcome::Result));
        }
        Ok(true)
    }

    fn next_work(&mut self) -> Option<Tick> {
        self.next_due()
    }

    fn accounted(&mut self) -> &mut usize {
        &mut self.accounted
    }
}

impl<R: Ranked> Reporter for Merger<R> {
    fn schedule(&mut self) -> &mut Schedule {
        &mut self.schedule
    }

    fn waits(&self) -> [Option<Tick>; 2] {
        [self.pending.next_tick(), self.keys.next_expiry()]
    }

    fn advance(
        &mut self,
        tick: Tick,
        occasion: Occasion,
        barrier: &Barrier,
        _: &mut Vec<Event<R>>,
        outcomes: &mut Vec<Outcome<R>>,
    ) -> Result<usize, Error> {
        let changes = self.report(tick, occasion == Occasion::Flush, outcomes)?;
        if occasion == Occasion::WindowEnd {
            outcomes.extend(self.result(tick, false)?.into_iter().map(Outcome::Reported));
            // Start afresh for the next window, but keep the job's last window, which a picture may show.
            if tick <= barrier.closed - Tick::from(barrier.finish) {
                (self.keys, self.has_changed) = (KeyedState::default(), true);
            }
        }
        Ok(changes)
    }
}

impl<R: Ranked> Merger<R> {
    /// The whole result, as reports at `tick`. Each row carries its own key, so the rows of different keys may
    /// share a report. With `by_key`, each key of an incremental kernel gets a report of its own.
    fn result(&mut self, tick: Tick, by_key: bool) -> Result<Vec<Report<R>>, Error> {
        let (plan, mut parts, mut changes) = (&self.context.plan, Vec::new(), Vec::new());
        let part = |key: &[u8], changes| Report::new(tick, key, changes);
        for (key, state) in self.keys.iter_mut() {
            if let Some(ruler) = &self.ruler {
                for rows in state.rows_by_key(plan) {
                    let measured = match self.context.output.tracks_changes() {
                        true => self.gauges.reading(rows[0].key(), ruler),
                        false => ruler.measure(&rows)?,
                    };
                    parts.push(part(rows[0].key(), vec![Change::Measure(measured)]));
                }
                continue;
            }
            if let Some(measures) = self.context.nearness()
                && self.context.measuring == Measuring::Nowhere
            {
                let near = state
                    .rows_by_key(plan)
                    .into_iter()
                    .flat_map(|rows| measures.near_front(rows, plan));
                changes.extend(near.map(|(row, layer)| Change::Row(RowChange::shown(row, layer))));
                continue;
            }
            if plan.kernel == Kernel::Batch {
                let shown = |(row, layer)| Change::Row(RowChange::shown(row, layer));
                let mut rows = state.ranked(plan).map(shown).peekable();
                while rows.peek().is_some() {
                    parts.push(part(key, rows.by_ref().take(PART_ROWS).collect()));
                }
                continue;
            }
            state.result(plan, &mut changes)?;
            if by_key || matches!(plan.goal, Goal::Groups { .. }) {
                parts.push(part(key, std::mem::take(&mut changes)));
            }
        }
        if !changes.is_empty() {
            parts.push(part(&[], changes));
        }
        Ok(parts)
    }

    /// Applies the expiries and the pending events up to `tick`, and reports the changes if they are tracked.
    /// `extra` marks a report that is off the schedule. Returns the number of changes.
    fn report(
        &mut self,
        tick: Tick,
        extra: bool,
        outcomes: &mut Vec<Outcome<R>>,
    ) -> Result<usize, Error> {
        let (plan, tracks_changes) = (&self.context.plan, self.context.output.tracks_changes());
        self.keys.expire(tick);
        while let Some((Event { row, kind, .. }, ())) = self.pending.pop(tick) {
            match (kind, &plan.filter) {
                (EventKind::Replaced(at), _) => {
                    self.watchlist.note_replacement(&row, at);
                    if let Some(state) = self.keys.update(row.key()) {
                        state.remove(&row, Reason::Replaced);
                    }
                }
                (EventKind::Withdrawn(_, has_expired), _) => {
                    let reason = if has_expired { Reason::Expired } else { Reason::Replaced };
                    if let Some(state) = self.keys.update(row.key()) {
                        state.remove(&row, reason);
                    }
                }
                (EventKind::Displaces(node), Filter::Sls(domain)) => {
                    let scores: Vec<Score> = domain.classes(node).map(Score::lowest).collect();
                    if let Some(state) = self.keys.update(row.key()).and_then(KeyState::incremental)
                    {
                        state.remove_point(&scores);
                    }
                }
                (EventKind::Surfaces, _) => self.keys.state_for(plan, &row).surface(row),
                _ if row.expires() > tick => self.keys.insert(plan, row),
                _ => {}
            }
        }
        let (mut size, held, mut unsent) = (0, self.accounted, 0);
        self.keys.settle(|key, state| {
            self.has_changed = true;
            let mut changes = Vec::new();
            if tracks_changes && let Some(state) = state.incremental() {
                state.report(plan, &mut changes)?;
            } else {
                state.settle(plan);
            }
            if !changes.is_empty()
                && let Some(ruler) = &self.ruler
            {
                let rows = changes.iter().filter_map(Change::row).map(|own| (&own.row, own.enters));
                let has_changed = self.gauges.update(key, rows, ruler)?;
                changes.clear();
                if has_changed {
                    changes.push(Change::Measure(self.gauges.reading(key, ruler)));
                }
            }
            for change in &changes {
                size += if let Change::Groups(groups) = change { groups.members.len() } else { 1 };
            }
            if !changes.is_empty() {
                let report = Report { extra, ..Report::new(tick, key, changes) };
                unsent += report.bytes();
                outcomes.push(Outcome::Reported(report));
                self.context.account_in_steps(&mut self.accounted, held + unsent)?;
            }
            Ok(())
        })?;
        // From here on, the writer accounts for the memory of the reports.
        if self.accounted != held {
            self.context.account(&mut self.accounted, held)?;
        }
        Ok(size)
    }
}
