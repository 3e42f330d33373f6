//! Skyline, layers and groups of a differential collection.

use std::collections::BTreeMap;
use std::rc::Rc;

use differential_dataflow::consolidation::consolidate;
use differential_dataflow::{AsCollection, ExchangeData, VecCollection};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::{Capability, Operator};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use crate::kernel::gskyline::MAX_K;
use crate::kernel::key_state::KeyState;
use crate::kernel::plan::{Goal, GroupForm, Removals, Spec};
use crate::model::{Change, NEVER, Ranked, Reason, Score, Tick, Ties};
use crate::query::preferences::Scores;

pub(super) const SKYLINE: Goal = Goal::Skyband { k: 1, ties: Ties::All };

/// Extension trait for collections with arbitrary retractions.
///
/// Each result is kept up to date incrementally, on one worker. Copies of an item are equal rows,
/// which do not dominate each other.
///
/// ```
/// use differential_dataflow::input::Input;
/// use skystream::Score;
/// use skystream::operators::Pareto;
///
/// timely::example(|scope| {
///     let (_, hotels) = scope.new_collection_from([(4, 400), (24, 380), (14, 340)]);
///     let score = |&(distance, price): &(u32, u32)| [Score::lowest(distance), Score::lowest(price)];
///     let layers = [((4, 400), 1), ((14, 340), 1), ((24, 380), 2)];
///     hotels.clone().layers(score).assert_eq(scope.new_collection_from(layers).1);
///     let pairs = [vec![(4, 400), (14, 340)], vec![(14, 340), (24, 380)]];
///     hotels.groups(2, score).assert_eq(scope.new_collection_from(pairs).1);
/// });
/// ```
///
/// # Panics
///
/// Each operator panics if `score` does not give every item the same number of scores.
pub trait Pareto<'scope, T: Timestamp, D> {
    /// The items that no other dominates.
    fn skyline<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, D>;

    /// Every item with its layer. The skyline is layer 1.
    fn layers<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, (D, u32)>;

    /// The G-Skyline: each set of `k` items, sorted, that no other such set dominates.
    ///
    /// # Panics
    ///
    /// If `k` is not from 1 to 64, or is so large that seconds of search find no group.
    fn groups<S: Into<Scores>>(
        self,
        k: u32,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, Vec<D>>;
}

impl<'scope, T: Timestamp + TotalOrder, D: ExchangeData> Pareto<'scope, T, D>
    for VecCollection<'scope, T, D>
{
    fn skyline<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, D> {
        track(self, SKYLINE, Removals::Any, move |item| score(item).into())
            .map(|(mut members, _)| members.swap_remove(0))
    }

    fn layers<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, (D, u32)> {
        let goal = Goal::Layers { depth: None, top: None, parents: false };
        track(self, goal, Removals::Any, move |item| score(item).into())
            .map(|(mut members, layer)| (members.swap_remove(0), layer))
    }

    fn groups<S: Into<Scores>>(
        self,
        k: u32,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, Vec<D>> {
        assert!((1..=MAX_K).contains(&k), "k must be from 1 to {MAX_K}");
        track(self, Goal::Groups { k, form: GroupForm::List }, Removals::Any, move |item| {
            score(item).into()
        })
        .map(|(members, _)| members)
    }
}

/// A row or a group of the result, with its layer.
type Outcome<D> = (Vec<D>, u32);

/// Feeds the updates of each complete time to a kernel on worker 0.
pub(super) fn track<'scope, T: Timestamp + TotalOrder, D: ExchangeData>(
    collection: VecCollection<'scope, T, D>,
    goal: Goal,
    removals: Removals,
    score: impl Fn(&D) -> Scores + 'static,
) -> VecCollection<'scope, T, Outcome<D>> {
    let updates: StreamVec<'scope, T, (Outcome<D>, T, isize)> =
        collection.inner.unary_frontier(Exchange::new(|_| 0), "Pareto", |_, _| {
            let mut waiting: BTreeMap<T, Waiting<T, D>> = BTreeMap::new();
            let mut state =
                State { goal, removals, kernel: None, copies: BTreeMap::new(), next_n: 0 };
            move |(input, frontier), output| {
                input.for_each(|capability, updates| {
                    for (item, time, diff) in updates.drain(..) {
                        waiting
                            .entry(time)
                            .or_insert_with_key(|time| (capability.delayed(time, 0), Vec::new()))
                            .1
                            .push((item, diff));
                    }
                });
                while let Some(entry) =
                    waiting.first_entry().filter(|entry| !frontier.less_equal(entry.key()))
                {
                    let (time, (capability, mut updates)) = entry.remove_entry();
                    consolidate(&mut updates);
                    updates
                        .into_iter()
                        .for_each(|(item, diff)| state.update(&score(&item), item, diff));
                    output.session(&capability).give_iterator(
                        state
                            .report()
                            .into_iter()
                            .map(|(outcome, diff)| (outcome, time.clone(), diff)),
                    );
                }
            }
        });
    updates.as_collection()
}

type Waiting<T, D> = (Capability<T>, Vec<(D, isize)>);

struct Instance<D> {
    item: D,
    n: u64,
    scores: Vec<Score>,
}

impl<D> Ranked for Rc<Instance<D>> {
    fn n(&self) -> u64 {
        self.n
    }

    fn scores(&self) -> &[Score] {
        &self.scores
    }

    fn expires(&self) -> Tick {
        NEVER
    }

    fn size(&self) -> usize {
        0
    }
}

/// An item's count, which may be negative for a while, and a row for each copy.
type Copies<D> = (isize, Vec<Rc<Instance<D>>>);

struct State<D> {
    goal: Goal,
    removals: Removals,
    /// Made at the first item, which tells the shape of the scores.
    kernel: Option<(Spec, KeyState<Rc<Instance<D>>>)>,
    copies: BTreeMap<D, Copies<D>>,
    next_n: u64,
}

impl<D: Ord + Clone> State<D> {
    fn update(&mut self, scores: &Scores, item: D, diff: isize) {
        let (spec, state) = self.kernel.get_or_insert_with(|| {
            let spec = Spec {
                shape: scores.shape(),
                goal: self.goal,
                removals: self.removals,
                domain: None,
                max_groups: u64::MAX,
                max_bytes: usize::MAX,
            };
            let state = KeyState::new(&spec);
            (spec, state)
        });
        assert_eq!(
            scores.vector.len(),
            spec.shape.width(),
            "every item needs the same number of scores"
        );
        let (mut count, mut rows) = self.copies.remove(&item).unwrap_or_default();
        count += diff;
        let wanted = count.max(0) as usize;
        rows.drain(wanted.min(rows.len())..).for_each(|row| state.remove(&row, Reason::Replaced));
        while rows.len() < wanted {
            self.next_n += 1;
            let row = Rc::new(Instance {
                item: item.clone(),
                n: self.next_n,
                scores: scores.vector.clone(),
            });
            state.insert(row.clone());
            rows.push(row);
        }
        if count != 0 && self.removals == Removals::Any {
            self.copies.insert(item, (count, rows));
        }
    }

    fn report(&mut self) -> Vec<(Outcome<D>, isize)> {
        let Some((spec, state)) = &mut self.kernel else { return Vec::new() };
        let (mut changes, mut updates) = (Vec::new(), Vec::new());
        state.report(spec, &mut changes).expect("k is too large to search for groups");
        let diff = |enters| if enters { 1 } else { -1 };
        for change in changes {
            match (change, self.goal) {
                (Change::Row(change), _) => updates
                    .push(((vec![change.row.item.clone()], change.layer), diff(change.enters))),
                (Change::Groups(change), Goal::Groups { k, .. }) => {
                    updates.extend(change.members.chunks(k as usize).map(|group| {
                        let mut members: Vec<D> = group
                            .iter()
                            .map(|&member| change.rows[member as usize].item.clone())
                            .collect();
                        members.sort();
                        ((members, 1), diff(change.enters))
                    }))
                }
                _ => {}
            }
        }
        consolidate(&mut updates);
        updates
    }
}
