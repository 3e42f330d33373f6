//! Gives each query of a pool only the members that may matter to it, so that a query holds few rows.
//!
//! A query *screens* all members with a filter, and the merge gets those that pass. They are the query's *guards*:
//! every other member is out of reach because of them. From then on, only the members that change meet the filter.
//! When a guard changes or leaves, the query screens all members again. If that is needed often while little changes,
//! the query screens more deeply, and can then lose a few guards before it must do so again.
//!
//! Queries of one form differ only in their targets. Two members with 20 reposts each are equally far from any target
//! for the reposts, so the one with fewer likes loses in all of those queries. When many queries screen at once, such
//! members are taken out first, and each query screens only the *contenders* that are left.

use std::cell::{LazyCell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;

use super::members::{Asker, Members};
use crate::kernel::batch::rank::rank;
use crate::kernel::filter::local_filter::LocalFilter;
use crate::kernel::filter::runs::Run;
use crate::kernel::plan::{Plan, Reach};
use crate::model::{
    Cells, Decimal, Error, Event, EventKind, Ranked, Row, RowStatus, ScoreTable, TextCells, Tick,
    Value, Vector, prefetch,
};
use crate::query::many::condition_index::{ConditionIndex, Matches};
use crate::query::many::pooling::aggregate_name;
use crate::runtime::context::Viewer;
use crate::runtime::messages::Outcome;
use crate::runtime::overload;
use crate::runtime::queries::{QueryForm, StandingQuery, grouped};

/// A report "changes much" if it changes at least one in this many members.
const MUCH: usize = 4;
/// The fewest queries of one form for which it pays to find the contenders first.
const CROWD: usize = 64;
/// The upper limit of `Subscriber::slack`: how many guards a query can lose without screening all members again.
const MAX_SLACK: u32 = 15;
/// Estimated bytes for an entry of `Subscriber::sent`, not counting the row itself.
const SENT_BYTES: usize = 40;

#[derive(Default)]
pub struct Subscribers {
    groups: Vec<Group>,
    /// An index of the groups' `having` conditions, by position in `groups`.
    index: ConditionIndex,
    has_newcomers: bool,
    pub bytes: usize,
}

/// The queries of one form.
struct Group {
    form: Arc<QueryForm>,
    places: Vec<usize>,
    subscribers: Vec<Subscriber>,
}

struct Subscriber {
    standing: Arc<StandingQuery>,
    /// By slot: the row that was sent to the merge for a member, and whether the member is a guard.
    sent: HashMap<u32, (Row, bool)>,
    screen: Screen,
    /// The slots that passed the last screening of all members, in ascending order. They are likely to pass again,
    /// so the next screening tries them first.
    winners: Vec<u32>,
    /// How much deeper than necessary the query screens, which is also how many guards it can then lose.
    slack: u32,
    is_new: bool,
    /// `bytes` is the size of the rows in `sent`. `told` is how much has been added to `standing.bytes` so far.
    bytes: usize,
    told: usize,
}

enum Screen {
    /// All members must be screened again.
    Due,
    /// Nothing is filtered: the merge gets every member that takes part.
    Open,
    /// The filter has seen all members. The number is how many more guards may leave before it must be rebuilt.
    Guarded(Box<LocalFilter>, u32),
}

/// One report of a pool.
pub struct Publication<'a> {
    pub members: &'a dyn Members,
    /// The slots that have changed, in ascending order.
    pub changed: &'a [u32],
    pub tick: Tick,
    /// The kind of event with which a changed member is sent: `Joins`, or `Live` when restoring a checkpoint.
    pub kind: EventKind,
}

/// Some members as a form sees them: their slots and scores, and which of them take part.
struct Judged {
    slots: Vec<u32>,
    table: ScoreTable,
    ranked: Vec<Run>,
}

impl Publication<'_> {
    fn changes_much(&self) -> bool {
        MUCH * self.changed.len() >= self.members.count()
    }
}

impl Judged {
    /// The slots of the members that may be within reach for some target, in order.
    fn contenders(&self, QueryForm { context, .. }: &QueryForm, members: &dyn Members) -> Vec<u32> {
        let Some(reach) = context.plan.screens() else { return self.slots.clone() };
        let mut classes = TextCells::new(1);
        for (at, &slot) in self.slots.iter().enumerate() {
            classes.push(|out| {
                for value in self.table.aimed_values(at) {
                    // The distance to a target depends only on the decimal value, so the decimal is the class. A
                    // value without a decimal is missing or infinite.
                    let none = (i128::from(matches!(value, Value::Missing)), i32::MAX);
                    let (digits, exponent) = value.decimal().map_or(none, Decimal::parts);
                    out.extend_from_slice(&digits.to_le_bytes());
                    out.extend_from_slice(&exponent.to_le_bytes());
                }
                out.extend_from_slice(members.key(slot));
            });
        }
        let class = |at: usize| classes.text(at, 0);
        let screen = |rows: &[Run]| {
            LocalFilter::new(context.plan.shape.clone(), reach).screen(
                &self.table,
                rows,
                Some(class),
            )
        };
        // One pass keeps the members that only later members beat. A second pass, in reverse, drops those too.
        let kept = screen(&self.ranked);
        let mut kept = screen(&Run::of(kept.into_iter().rev()));
        kept.sort_unstable();
        kept.into_iter().map(|at| self.slots[at]).collect()
    }
}

impl Subscribers {
    /// Switches to these `queries` of a `pool`. A query that was already subscribed keeps its state.
    pub fn renew(&mut self, pool: &QueryForm, queries: &[Arc<StandingQuery>]) {
        let before = self.groups.drain(..).flat_map(|group| group.subscribers);
        let mut before = HashMap::from_iter(before.map(|own| (own.standing.named.id, own)));
        let names = |form: &QueryForm| {
            Vec::from_iter(
                form.schema.aggregates().iter().map(|own| aggregate_name(own, &form.places)),
            )
        };
        let all = names(pool);
        for queries in grouped(queries.iter(), |standing| Arc::as_ptr(&standing.form)) {
            let form = queries[0].form.clone();
            let place = |name| all.iter().position(|own| *own == name).expect("the pool has it");
            let places = names(&form).into_iter().map(place).collect();
            let subscribers = Vec::from_iter(queries.into_iter().map(|standing| {
                before.remove(&standing.named.id).unwrap_or_else(|| Subscriber::new(standing))
            }));
            self.has_newcomers |= subscribers.iter().any(|subscriber| subscriber.is_new);
            self.groups.push(Group { form, places, subscribers });
        }
        self.bytes -= before.values().map(|gone| gone.bytes).sum::<usize>();
        self.index =
            ConditionIndex::new(self.groups.iter().map(|Group { form, places, .. }| {
                let having =
                    form.schema.entities.as_ref().and_then(|entities| entities.having.as_ref());
                (having.map_or(&[][..], |having| having.conjuncts()), &places[..])
            }));
    }

    /// Starts afresh, as a tumbling window has ended.
    pub fn reset(&mut self) {
        for subscriber in self.groups.iter_mut().flat_map(|group| &mut group.subscribers) {
            *subscriber = Subscriber::new(subscriber.standing.clone());
        }
        self.bytes = 0;
    }

    /// Sends the merge the events that bring each query up to date with `report`. With many queries, an error stops
    /// only the queries that it concerns, and not the job.
    pub fn publish(
        &mut self,
        report: &Publication,
        events: &mut Vec<Event>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Error> {
        let Publication { members, changed, .. } = *report;
        if !std::mem::take(&mut self.has_newcomers) && changed.is_empty() {
            return Ok(());
        }
        let fresh = Vec::from_iter(changed.iter().copied().filter(|&slot| members.is_live(slot)));
        let index = RefCell::new(&mut self.index);
        // For each group whose `having` is in the index: those of the `slots` that may pass.
        let matching = |slots: Vec<u32>| {
            let matches = members.matches(&mut index.borrow_mut(), &slots).into_iter();
            let own = |found: Matches| {
                (found.condition, Vec::from_iter(found.rows.iter().map(|&at| slots[at as usize])))
            };
            (HashMap::from_iter(matches.map(own)), slots)
        };
        let others = index.borrow().others.clone();
        let (all, fresh) = (LazyCell::new(|| matching(members.slots())), matching(fresh));
        for (group, position) in self.groups.iter_mut().zip(0..) {
            let is_indexed = others.binary_search(&position).is_err();
            let own = |(by_group, slots): &(HashMap<u32, Vec<u32>>, Vec<u32>)| match is_indexed {
                true => by_group.get(&position).cloned().unwrap_or_default(),
                false => slots.clone(),
            };
            self.bytes -= group.bytes();
            let published = group.publish(report, own(&fresh), || own(&all), events, outcomes);
            if let Err(error) = published {
                if !group.form.context.has_queries {
                    return Err(error);
                }
                let stopped =
                    |own: Subscriber| Outcome::Stopped(own.standing.named.id, error.clone());
                outcomes.extend(group.subscribers.drain(..).map(stopped));
            }
            self.bytes += group.bytes();
        }
        Ok(())
    }
}

impl Group {
    fn bytes(&self) -> usize {
        self.subscribers.iter().map(|subscriber| subscriber.bytes).sum()
    }

    /// `fresh` has the slots of the changed members that may pass the group's `having`. `all` gives the slots of
    /// all members that may pass, and is called only if a query must screen them all.
    fn publish(
        &mut self,
        report: &Publication,
        fresh: Vec<u32>,
        all: impl FnOnce() -> Vec<u32>,
        events: &mut Vec<Event>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Error> {
        self.drop_leaving(outcomes);
        let asker = Asker { form: &self.form, places: &self.places };
        let judge = |slots: Vec<u32>| {
            let (statuses, table) = report.members.judge(&asker, &slots)?;
            let ranked = Run::of((0..slots.len()).filter(|&at| statuses[at] == RowStatus::Ranked));
            Ok::<_, Error>(Judged { slots, table, ranked })
        };
        let has_fresh = !fresh.is_empty();
        let (fresh, all) = (LazyCell::new(|| judge(fresh)), LazyCell::new(|| judge(all())));
        let is_crowded = self.subscribers.len() >= CROWD && report.changes_much();
        let contenders = LazyCell::new(|| {
            judge(all.as_ref().map_err(Error::clone)?.contenders(&self.form, report.members))
        });
        let mut has_overload = false;
        for subscriber in &mut self.subscribers {
            let (before, lost) = (events.len(), subscriber.withdraw(report, events));
            events[before..].sort_unstable_by_key(|event| event.row.n());
            subscriber.plan(report, lost);
            let judged = match subscriber.screen {
                Screen::Due if is_crowded && subscriber.slack == 0 => &*contenders,
                Screen::Due => &*all,
                _ if has_fresh => &*fresh,
                _ => continue,
            };
            let wanted = subscriber.choose(report, judged.as_ref().map_err(Error::clone)?);
            let before = events.len();
            if let Err(error) = subscriber.send(report, &asker, wanted, events) {
                if !self.form.context.has_queries {
                    return Err(error);
                }
                overload::mark(&subscriber.standing, error);
                has_overload = true;
            }
            subscriber.tell(subscriber.bytes);
            // The merge takes in events most quickly in the order of their rows.
            events[before..].sort_unstable_by_key(|event| event.row.n());
        }
        if has_overload {
            self.drop_leaving(outcomes);
        }
        Ok(())
    }

    /// Drops the queries that have been stopped. The writer must learn of a stop in the first round in which the
    /// query's rows are incomplete.
    fn drop_leaving(&mut self, outcomes: &mut Vec<Outcome>) {
        for gone in self.subscribers.extract_if(.., |own| overload::is_leaving(&own.standing)) {
            let stopped = |error: &Error| Outcome::Stopped(gone.standing.named.id, error.clone());
            outcomes.extend(gone.standing.overload.get().map(stopped));
        }
    }
}

impl Subscriber {
    fn new(standing: Arc<StandingQuery>) -> Subscriber {
        Subscriber {
            standing,
            sent: HashMap::default(),
            screen: Screen::Due,
            winners: Vec::new(),
            slack: 0,
            is_new: true,
            bytes: 0,
            told: 0,
        }
    }

    /// Sets the memory that is charged to the query, rather than to its pool, to `bytes`.
    fn tell(&mut self, bytes: usize) {
        let growth = bytes as isize - std::mem::replace(&mut self.told, bytes) as isize;
        self.standing.bytes.fetch_add(growth, Ordering::Relaxed);
    }

    /// Takes back the rows of the members that have changed. Returns how many of them were guards.
    fn withdraw(
        &mut self,
        &Publication { members, changed, tick, .. }: &Publication,
        events: &mut Vec<Event>,
    ) -> u32 {
        let gone: Vec<(u32, (Row, bool))> = match changed.len() < 8 * self.sent.len() {
            true => changed.iter().filter_map(|slot| self.sent.remove_entry(slot)).collect(),
            false => self.sent.extract_if(|slot, _| changed.binary_search(slot).is_ok()).collect(),
        };
        prefetch(gone.iter().map(|(_, (row, _))| row.n()));
        let mut guards = 0;
        for (slot, (row, is_guard)) in gone {
            (self.bytes, guards) =
                (self.bytes - SENT_BYTES - row.size(), guards + u32::from(is_guard));
            let kind = EventKind::Withdrawn(tick, members.has_expired(slot));
            events.push(Event { row, kind, query: self.standing.named.id });
        }
        guards
    }

    /// How deep the query screens at this report, or `None` if the merge is to get all members.
    fn reach(&self, report: &Publication) -> Option<Reach> {
        let context = &self.standing.form.context;
        // A lone query can afford to send all members, which is fastest while few of them change. A picture needs
        // all members, because it also shows those that lose.
        let is_worth =
            context.has_queries || report.changes_much() && context.viewer != Viewer::Picture;
        if !is_worth {
            return None;
        }
        context.plan.screens().map(|reach| reach.deeper(self.slack))
    }

    /// Decides whether to screen all members again, and with how much slack, now that `lost` guards have left.
    fn plan(&mut self, report: &Publication, lost: u32) {
        let (screens, is_lone) =
            (self.reach(report).is_some(), !self.standing.form.context.has_queries);
        match &mut self.screen {
            Screen::Open if !screens => {}
            Screen::Guarded(_, spare) if lost <= *spare && !is_lone => *spare -= lost,
            _ => {
                let is_little =
                    lost <= 3 && 4 * MUCH * report.changed.len() < report.members.count();
                self.slack = if is_little && lost > 0 && !is_lone {
                    (2 * self.slack + 1).min(MAX_SLACK)
                } else {
                    0
                };
                self.screen = Screen::Due;
            }
        }
    }

    /// Screens the `judged` members, and returns the slots of those that the merge needs and does not have yet.
    fn choose(&mut self, report: &Publication, judged: &Judged) -> Vec<u32> {
        let (form, reach) = (&self.standing.form, self.reach(report));
        let screens_all = matches!(self.screen, Screen::Due);
        if screens_all {
            self.sent.values_mut().for_each(|(_, is_guard)| *is_guard = false);
            let filter =
                reach.map(|reach| LocalFilter::new(form.context.plan.shape.clone(), reach));
            self.screen =
                filter.map_or(Screen::Open, |filter| Screen::Guarded(filter.into(), self.slack));
        }
        let mut kept = match &mut self.screen {
            Screen::Guarded(filter, _) => {
                let table = judged.table.aimed_at(&self.standing.variant);
                let key = |at: usize| report.members.key(judged.slots[at]);
                // A filter that meets strong members early lets few others through.
                let winners = if screens_all { &self.winners[..] } else { &[] };
                let runs = Run::beginning_with(
                    winners.iter().filter_map(|slot| judged.slots.binary_search(slot).ok()),
                    &judged.ranked,
                );
                let kept = filter.screen(&table, &runs, form.schema.key.as_ref().map(|_| key));
                match reach {
                    Some(Reach::Skyband(k)) if form.schema.key.is_none() => {
                        band(&form.context.plan, k, &table, kept)
                    }
                    _ => kept,
                }
            }
            _ => judged.ranked.iter().flat_map(|run| run.rows()).collect(),
        };
        if screens_all && matches!(self.screen, Screen::Guarded(..)) {
            kept.sort_unstable();
            self.winners = kept.iter().map(|&at| judged.slots[at]).collect();
        }
        kept.retain(|&at| match self.sent.get_mut(&judged.slots[at]) {
            Some((_, is_guard)) => {
                *is_guard = true;
                false
            }
            None => true,
        });
        kept.into_iter().map(|at| judged.slots[at]).collect()
    }

    fn send(
        &mut self,
        report: &Publication,
        asker: &Asker,
        wanted: Vec<u32>,
        events: &mut Vec<Event>,
    ) -> Result<(), Error> {
        let (is_new, standing) = (std::mem::take(&mut self.is_new), &self.standing);
        for slots in wanted.chunks(4096) {
            let rows = report.members.rows(asker, &standing.variant, slots, report.tick)?;
            for (&slot, row) in slots.iter().zip(rows) {
                let has_changed = is_new || report.changed.binary_search(&slot).is_ok();
                let kind = if has_changed { report.kind } else { EventKind::Surfaces };
                self.bytes += SENT_BYTES + row.size();
                self.sent.insert(slot, (row.clone(), true));
                events.push(Event { row, kind, query: standing.named.id });
            }
            standing.form.context.plan.limits.check_bytes(self.bytes)?;
        }
        Ok(())
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.tell(0);
    }
}

/// Keeps the `rows` of `table` that fewer than `k` of the other `rows` dominate.
fn band(plan: &Plan, k: u32, table: &ScoreTable, mut rows: Vec<usize>) -> Vec<usize> {
    let scores = Vec::from_iter(rows.iter().map(|&row| table.vector(row)));
    let vectors = Vec::from_iter(scores.iter().map(|scores| Vector::Exact(scores)));
    let mut ranks =
        rank(&plan.shape, &vectors, Some(k as usize), usize::MAX, 1, &plan.interrupt).into_iter();
    rows.retain(|_| ranks.next() != Some(0));
    rows
}
