//! Adapts a program's own dataflow to the job's operators: turns its items into rows, and the merge's changes back
//! into updates of a collection.
//!
//! The public traits in `operators`, except `Window`, are built on these functions. Each timestamp of the program
//! is one report.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use differential_dataflow::consolidation::consolidate;
use differential_dataflow::{AsCollection, ExchangeData, VecCollection};
use serde::{Deserialize, Serialize};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::operator::empty;
use timely::dataflow::operators::{Capability, Operator};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::candidates::{Candidates, Filters, Offer};
use super::merge::merge;
use crate::kernel::plan::{Goal, Plan, Removals};
use crate::model::{Change, Event, EventKind, Ranked, Score, ScoreTable, Vector};
use crate::query::scoring::preferences::Scores;
use crate::runtime::context::Context;
use crate::runtime::messages::Outcome;
use crate::runtime::wire::route;

/// One copy of a program's item, as a row. Equal copies differ in their number `n`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Item<D> {
    item: D,
    n: u64,
    scores: Arc<[Score]>,
    key: Box<[u8]>,
}

impl<D> Item<D> {
    fn new(item: D, n: u64, scores: &Scores) -> Item<D> {
        Item { item, n, scores: scores.vector[..].into(), key: scores.key.clone() }
    }
}

impl<D: Clone> Ranked for Item<D> {
    fn n(&self) -> u64 {
        self.n
    }

    fn vector(&self) -> Vector<'_> {
        Vector::Exact(&self.scores)
    }

    fn key(&self) -> &[u8] {
        &self.key
    }
}

/// Items of a stream, on their way through a filter.
struct ItemBatch<'a, D> {
    plan: &'a Plan,
    items: &'a [(D, Scores)],
}

impl<D> Candidates for ItemBatch<'_, D> {
    fn plan(&self) -> &Plan {
        self.plan
    }

    fn len(&self) -> usize {
        self.items.len()
    }

    fn is_keyed(&self) -> bool {
        self.items.iter().any(|(_, scores)| !scores.key.is_empty())
    }

    fn key(&self, row: usize) -> &[u8] {
        &self.items[row].1.key
    }
}

/// Makes a context whose plan fits items with the same shape of scores as `scores`.
pub fn context_of(scores: &Scores, goal: Goal, removals: Removals) -> Arc<Context> {
    Arc::new(Context::new(Plan::new(scores.shape(), goal, removals, None)))
}

/// Scores and filters the items of a stream, and gives each survivor a number that is unique across workers.
/// `context` is called once on each worker, with the scores of the first item.
pub fn filter_items<'scope, T: Timestamp + TotalOrder, D: Clone + 'static>(
    items: StreamVec<'scope, T, D>,
    context: impl Fn(&Scores) -> Arc<Context> + 'static,
    score: impl Fn(&D) -> Scores + 'static,
) -> StreamVec<'scope, T, Event<Item<D>>> {
    let mut numbers = (items.scope().index() as u64..).step_by(items.scope().peers());
    let (mut known, mut newest, mut filters, arrays) =
        (None, T::minimum(), Filters::default(), Default::default());
    items.unary(Pipeline, "LocalFilter", |_, _| {
        move |input, output| {
            input.for_each(|capability, items| {
                let scored = items.drain(..).map(|item| (score(&item), item));
                let items = Vec::from_iter(scored.map(|(scores, item)| (item, scores)));
                let Some(((_, first), time)) = items.first().zip(capability.least()) else {
                    return;
                };
                let plan = &known.get_or_insert_with(|| context(first)).plan;
                let (batch, width) = (ItemBatch { plan, items: &items }, plan.shape.width());
                let is_even = items.iter().all(|(_, scores)| scores.vector.len() == width);
                assert!(is_even, "every item needs the same number of scores");
                let score_at = |row: usize, at: usize| items[row].1.vector[at];
                let table = ScoreTable::from_fn(items.len(), width, score_at, Vec::new());
                // The filters remember the rows of later timestamps, and a row must not be dropped for losing to
                // one of those. So a batch that arrives out of order passes unfiltered.
                let rows = match newest <= *time {
                    true => filters.survivors(&batch, &Offer::of(&batch), &table, &arrays),
                    false => batch.rows().collect(),
                };
                newest = time.clone().max(newest.clone());
                let event = |(row, n): (usize, u64)| {
                    EventKind::Arrives.of(Item::new(items[row].0.clone(), n, &items[row].1))
                };
                let events = rows.into_iter().zip(&mut numbers).map(event);
                output.session(&capability).give_iterator(events);
            });
        }
    })
}

/// Each row or group of the result for `goal`, with its layer.
pub fn rank_collection<'scope, T: Timestamp + TotalOrder, D: ExchangeData, S: Into<Scores>>(
    collection: VecCollection<'scope, T, D>,
    goal: Goal,
    score: impl Fn(&D) -> S + 'static,
) -> VecCollection<'scope, T, (Vec<D>, u32)> {
    let score = Rc::new(move |item: &D| -> Scores { score(item).into() });
    let (for_routing, for_plan) = (score.clone(), score.clone());
    let by_key = Exchange::new(move |(item, ..): &(D, T, isize)| route(&for_routing(item).key));
    let events = collection.inner.unary_frontier(by_key, "Copies", |_, _| {
        let mut waiting: BTreeMap<T, (Capability<T>, Vec<_>)> = BTreeMap::new();
        // For each item: its count, which may be negative for a while, and the row numbers of its live copies.
        let (mut copies, mut numbers) = (BTreeMap::<D, (isize, Vec<u64>)>::new(), 0..);
        move |(input, frontier), output| {
            input.for_each(|capability, updates| {
                for (item, time, diff) in updates.drain(..) {
                    let held = |time: &T| (capability.delayed(time, 0), Vec::new());
                    waiting.entry(time).or_insert_with_key(held).1.push((item, diff));
                }
            });
            while let Some(entry) =
                waiting.first_entry().filter(|entry| !frontier.less_equal(entry.key()))
            {
                let (capability, mut updates) = entry.remove();
                let mut session = output.session(&capability);
                consolidate(&mut updates);
                for (item, diff) in updates {
                    let scores = score(&item);
                    let (count, mut live) = copies.remove(&item).unwrap_or_default();
                    let event = |kind: EventKind, n| kind.of(Item::new(item.clone(), n, &scores));
                    let (had, wanted) = (live.len(), (count + diff).max(0) as usize);
                    let removed = live.drain(wanted.min(had)..);
                    session.give_iterator(removed.map(|n| event(EventKind::Replaced(0), n)));
                    live.extend(numbers.by_ref().take(wanted.saturating_sub(had)));
                    let added = live.iter().skip(had);
                    session.give_iterator(added.map(|&n| event(EventKind::Arrives, n)));
                    if count + diff != 0 {
                        copies.insert(item, (count + diff, live));
                    }
                }
            }
        }
    });
    merge_items(events, move |item| context_of(&for_plan(item), goal, Removals::Any))
}

/// Merges events, and gives each row or group of the result with its layer.
pub fn merge_items<'scope, T: Timestamp + TotalOrder, D: ExchangeData>(
    events: StreamVec<'scope, T, Event<Item<D>>>,
    context: impl Fn(&D) -> Arc<Context> + 'static,
) -> VecCollection<'scope, T, (Vec<D>, u32)> {
    let barriers = empty(events.scope());
    let outcomes = merge(events, barriers, move |events| context(&events[0][0].row.item).into());
    let updates: StreamVec<'scope, T, _> = outcomes.unary(Pipeline, "Updates", |_, _| {
        |input, output| {
            input.for_each(|capability, outcomes| {
                let Some(time) = capability.least() else { return };
                let mut updates = Vec::new();
                outcomes.drain(..).for_each(|outcome| add_updates(outcome, &mut updates));
                consolidate(&mut updates);
                let timed = updates.into_iter().map(|(data, diff)| (data, time.clone(), diff));
                output.session(&capability).give_iterator(timed);
            });
        }
    });
    updates.as_collection()
}

fn add_updates<D: Ord + Clone>(
    outcome: Outcome<Item<D>>,
    updates: &mut Vec<((Vec<D>, u32), isize)>,
) {
    let diff = |enters| if enters { 1 } else { -1 };
    let changes = match outcome {
        Outcome::Reported(report) => report.changes,
        Outcome::Failed(error) => panic!("{error}"),
        _ => return,
    };
    for change in changes {
        match change {
            Change::Row(change) => {
                updates.push(((vec![change.row.item], change.layer), diff(change.enters)))
            }
            Change::Groups(change) => updates.extend(change.groups().map(|(members, _)| {
                let item = |&member: &u32| change.rows[member as usize].item.clone();
                let mut items: Vec<D> = members.iter().map(item).collect();
                items.sort();
                ((items, 1), diff(change.enters))
            })),
            _ => {}
        }
    }
}
